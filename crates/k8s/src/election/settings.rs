//! Which Lease is competed for, and its timing.

use std::time::Duration;

use mooring_cloud::{Backoff, FailedTry, Retry};
use serde_json::Value;

use crate::leader::{LEADER_KEY, LeaderReport};
use crate::{ApiError, Cluster};

/// Marks a Lease that Mooring has held. client-go keeps it when it takes the Lease.
pub(super) const HAS_LED_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/has-led";

#[derive(Clone)]
pub struct ElectionSettings {
    pub namespace: String,
    pub name: String,
    /// How long others wait for a holder that has gone quiet.
    pub lease_duration: Duration,
    /// How long a holder works on after its last renewal. It must be shorter than `lease_duration`.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl ElectionSettings {
    /// Whether any replica of Mooring has ever held this Lease. It waits for the API server.
    pub async fn mooring_has_led(&self, cluster: &Cluster) -> bool {
        self.read_lease(cluster).await.is_some_and(|lease| has_led(&lease))
    }

    /// Whether its last holder was release 0.1.0, or a later one that still awaited the word to take load balancers
    /// over. It waits for the API server.
    pub async fn last_leader_awaited_takeover(&self, cluster: &Cluster) -> bool {
        self.read_lease(cluster).await.is_some_and(|lease| awaited_takeover(&lease))
    }

    async fn read_lease(&self, cluster: &Cluster) -> Option<Value> {
        let path = self.lease_path();
        let retry = Retry::new(Backoff::new(Duration::from_millis(200), self.retry_period), Duration::MAX);
        let unless_denied_or_missing = |error: &ApiError, failed: FailedTry| match error.code() {
            Some(403 | 404) => None,
            _ => Some(failed.delay),
        };
        retry.run(|| cluster.get::<Value>(&path), unless_denied_or_missing).await.ok()
    }

    /// The most that a term lasts from the sending of its renewal. The rest of the Lease's duration is a margin for
    /// writes that are still on their way.
    pub(super) fn longest_term(&self) -> Duration {
        self.renew_deadline + self.lease_duration.saturating_sub(self.renew_deadline) / 2
    }

    pub(super) fn collection_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", Cluster::escape(&self.namespace))
    }

    pub(super) fn lease_path(&self) -> String {
        format!("{}/{}", self.collection_path(), Cluster::escape(&self.name))
    }
}

fn has_led(lease: &Value) -> bool {
    lease["metadata"]["annotations"][HAS_LED_ANNOTATION] == "true"
}

fn awaited_takeover(lease: &Value) -> bool {
    // Release 0.1.0 left no mark of its own, but the API server records who last wrote each field.
    let mut writers = lease["metadata"]["managedFields"].as_array().into_iter().flatten();
    let last_renewer = writers.find(|writer| writer["fieldsV1"]["f:spec"]["f:renewTime"].is_object());
    if last_renewer.is_none_or(|writer| writer["manager"] != "mooring") {
        return false;
    }
    let report = lease["metadata"]["annotations"][LEADER_KEY].as_str().and_then(LeaderReport::parse);
    report.map_or(!has_led(lease), |report| report.awaits_takeover)
}
