//! Gathers what the leader publishes on its Lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mooring_cloud::Connection;
use mooring_core::Policy;
use mooring_k8s::Metrics;
use mooring_k8s::leader::{Health, LeaderReport, PolicySettings};
use tokio::sync::watch;

use super::flags::Flags;
use crate::cli::shared::non_empty;

const RELOADED_INPUTS: [&str; 3] = ["policy", "cloud-config", "tls"];

/// What changes while the process runs.
pub struct Current {
    pub policy: watch::Receiver<Arc<Policy>>,
    pub cloud: watch::Receiver<Connection>,
    pub health: watch::Receiver<Health>,
    pub metrics: Arc<Metrics>,
    pub awaits_takeover: Arc<AtomicBool>,
}

/// Only named settings go into it, never a file's own text, so that it can hold no secret.
pub fn describer(flags: &Flags, current: Current) -> anyhow::Result<impl Fn() -> LeaderReport + use<>> {
    let fixed = LeaderReport {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        provider: flags.cloud_provider.descriptor().name().to_owned(),
        cluster_name: flags.cluster_name.clone(),
        controllers: flags.controllers()?.independent(),
        node_selector: flags.node_selector.as_ref().map(ToString::to_string).unwrap_or_default(),
        has_cloud_config: non_empty(flags.cloud_config.as_deref()).is_some(),
        ..LeaderReport::default()
    };
    let more = flags.more_settings()?;
    let policy_flags = flags.policy.clone();
    Ok(move || {
        let policy = PolicySettings {
            cloud_config: current.cloud.borrow().address_settings.clone(),
            ..policy_flags.to_settings(Some(current.policy.borrow().file_text()))
        };
        let stale = RELOADED_INPUTS.into_iter().filter(|input| current.metrics.is_config_stale(input));
        let awaits_takeover = current.awaits_takeover.load(Ordering::Relaxed);
        let mut controllers = fixed.controllers.clone();
        controllers.retain(|name| name != "service" || !awaits_takeover);
        let routes = more.routes.as_ref().filter(|_| current.cloud.borrow().routes.is_some());
        controllers.extend(routes.map(|_| "route".to_owned()));
        controllers.extend(more.tagging.as_ref().map(|_| "tagging".to_owned()));
        LeaderReport {
            controllers,
            cluster_cidr: routes.map(|routes| routes.range.to_string()),
            awaits_takeover,
            policy: Some(policy),
            stale_inputs: stale.map(str::to_owned).collect(),
            health: current.health.borrow().clone(),
            ..fixed.clone()
        }
    })
}
