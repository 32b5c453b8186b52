//! Leader election on a Lease.

use std::sync::Arc;
use std::time::Duration;

use super::cluster::Cluster;
use super::metrics::Metrics;

pub struct ElectionSettings {
    pub namespace: String,
    pub name: String,
    /// How long others wait for a holder that has gone quiet.
    pub lease_duration: Duration,
    /// How long a holder works on after its last renewal. It must be shorter than `lease_duration`.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LeaseLost {
    #[error("it was not renewed in time")]
    Expired,
    #[error("{0} has taken it")]
    Taken(String),
}

pub struct Election(mooring_k8s::Election);

impl Election {
    /// From here on, `cluster` and its clones write only while this replica leads.
    pub fn new(cluster: Cluster, settings: ElectionSettings, metrics: Arc<Metrics>) -> Self {
        let ElectionSettings { namespace, name, lease_duration, renew_deadline, retry_period } = settings;
        let settings = mooring_k8s::ElectionSettings { namespace, name, lease_duration, renew_deadline, retry_period };
        Self(mooring_k8s::Election::new(cluster.0, settings, metrics.process.clone()))
    }

    /// Waits until this replica leads. `on_contact` is called whenever the API server has given a verdict.
    pub async fn acquire(&mut self, on_contact: impl Fn()) {
        self.0.acquire(on_contact).await;
    }

    /// Renews the Lease and runs `work`, which is never polled once the term is over, not even after a pause.
    pub async fn lead<T>(&mut self, work: impl Future<Output = T>) -> Result<T, LeaseLost> {
        self.0.lead(work).await.map_err(|lost| match lost {
            mooring_k8s::LeaseLost::Taken(holder) => LeaseLost::Taken(holder),
            _ => LeaseLost::Expired,
        })
    }

    /// Frees the Lease if it is ours, so that a standby need not wait for it to run out. All work must have stopped.
    pub async fn release(self) {
        self.0.release().await;
    }
}
