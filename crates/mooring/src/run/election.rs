//! The stock flags of leader election.

use std::time::Duration;

use anyhow::ensure;
use mooring_k8s::ElectionSettings;

use crate::cli::values::{self, GoFlag};

#[derive(clap::Args)]
#[command(next_help_heading = "Leader election")]
pub struct ElectionFlags {
    /// Work only while holding the Lease
    #[arg(long, go_bool = true)]
    leader_elect: bool,

    /// How long a standby waits for a leader that has gone quiet
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::duration)]
    leader_elect_lease_duration: Duration,

    /// How long the leader works on after its last renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    leader_elect_renew_deadline: Duration,

    /// How often the Lease is renewed
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = values::duration)]
    leader_elect_retry_period: Duration,

    /// The kind of lock, which must be leases
    #[arg(long, value_name = "KIND", default_value = "leases")]
    leader_elect_resource_lock: String,

    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = "cloud-controller-manager")]
    leader_elect_resource_name: String,

    /// The Lease's namespace
    #[arg(long, value_name = "NAME", default_value = "kube-system")]
    leader_elect_resource_namespace: String,
}

impl ElectionFlags {
    /// `namespace/name`, if there is an election.
    pub fn lease(&self) -> Option<String> {
        self.leader_elect
            .then(|| format!("{}/{}", self.leader_elect_resource_namespace, self.leader_elect_resource_name))
    }

    /// `None` if there is no election.
    pub fn settings(&self) -> anyhow::Result<Option<ElectionSettings>> {
        if !self.leader_elect {
            return Ok(None);
        }
        let (lease_duration, renew_deadline, retry_period) =
            (self.leader_elect_lease_duration, self.leader_elect_renew_deadline, self.leader_elect_retry_period);
        ensure!(
            self.leader_elect_resource_lock.eq_ignore_ascii_case("leases"),
            "--leader-elect-resource-lock: only a Lease can be the lock. Fix: write leases, or leave the flag out"
        );
        ensure!(
            lease_duration > renew_deadline,
            "--leader-elect-lease-duration ({lease_duration:?}) would let a standby start while the leader still \
             works. Fix: make it longer than --leader-elect-renew-deadline ({renew_deadline:?})"
        );
        ensure!(
            !retry_period.is_zero() && renew_deadline.as_secs_f64() > retry_period.as_secs_f64() * 1.2,
            "--leader-elect-retry-period ({retry_period:?}) leaves no time to renew. Fix: make it more than zero, and \
             --leader-elect-renew-deadline ({renew_deadline:?}) more than 1.2 times as long"
        );
        Ok(Some(ElectionSettings {
            namespace: object_name("--leader-elect-resource-namespace", &self.leader_elect_resource_namespace)?,
            name: object_name("--leader-elect-resource-name", &self.leader_elect_resource_name)?,
            lease_duration,
            renew_deadline,
            retry_period,
        }))
    }
}

fn object_name(flag: &str, name: &str) -> anyhow::Result<String> {
    let is_part = |part: &str| {
        let fits = part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        fits && !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')
    };
    ensure!(
        name.len() <= 253 && name.split('.').all(is_part),
        "{flag}: {name:?} cannot name an object. Fix: use lower-case letters and digits, with - or . between them"
    );
    Ok(name.to_owned())
}
