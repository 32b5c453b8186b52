//! The one place that changes a cloud.
//!
//! A change starts only while this replica holds the Lease and is no dry run, and is dropped when the Lease runs out.
//! Changes to something that plans share, such as a port, are made one at a time.
//!
//! When to try again is for the controllers to say, since a wait in here would be hidden from their tests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use mooring_cloud::load_balancer::{Plan, Step};
use mooring_cloud::{Connection, Refusal, RefusalKind, Trouble, TroubleKind, lock};
use mooring_k8s::{ApiError, Cluster};
use tokio::sync::OwnedMutexGuard;

use crate::action::CloudWrite;
use crate::metrics::ControllerMetrics;

type Lock = tokio::sync::Mutex<()>;

pub(super) struct Executor {
    cluster: Cluster,
    /// A lock lasts only while a change holds it or waits for it.
    locks: Mutex<HashMap<String, Weak<Lock>>>,
    metrics: Arc<ControllerMetrics>,
}

impl Executor {
    pub fn new(cluster: Cluster, metrics: Arc<ControllerMetrics>) -> Self {
        Self { cluster, locks: Mutex::default(), metrics }
    }

    /// Makes the plan's next change.
    pub async fn advance(&self, plan: &mut dyn Plan) -> Result<Step, ApiError> {
        let _exclusive = self.hold(plan.upcoming_lock()).await;
        #[expect(clippy::disallowed_methods, reason = "this is the one place that may call it")]
        let result = self.cluster.fence(async { plan.advance().await }).await;
        let label = match &result {
            Ok(Step::Applied(_)) => "ok",
            Ok(Step::Failed(_)) => "error",
            Ok(Step::Busy | Step::Done) => return result,
            Err(_) => "fenced",
        };
        self.count(label);
        result
    }

    pub async fn write(&self, write: &CloudWrite, cloud: &Connection) -> Result<(), Refusal> {
        let _exclusive = self.hold(write.lock()).await;
        let result = self.cluster.fence(send(write, cloud)).await;
        self.count(match &result {
            Ok(Ok(())) => "ok",
            Ok(Err(_)) => "error",
            Err(_) => "fenced",
        });
        result.unwrap_or_else(|fenced| Err(Refusal::new(RefusalKind::Outage, fenced)))
    }

    async fn hold(&self, key: Option<String>) -> Option<OwnedMutexGuard<()>> {
        Some(self.lock_for(key?).lock_owned().await)
    }

    fn count(&self, result: &'static str) {
        self.metrics.cloud_changes.get_or_create(&[("result", result)]).inc();
    }

    fn lock_for(&self, key: String) -> Arc<Lock> {
        let mut locks = lock(&self.locks);
        locks.retain(|_, lock| lock.strong_count() > 0);
        if let Some(lock) = locks.get(&key).and_then(Weak::upgrade) {
            return lock;
        }
        let lock = Arc::default();
        locks.insert(key, Arc::downgrade(&lock));
        lock
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the one place that may call them")]
pub(crate) async fn send(write: &CloudWrite, cloud: &Connection) -> Result<(), Refusal> {
    match write {
        CloudWrite::Routes(writes) => cloud.routes.as_ref().ok_or_else(not_configured)?.write(writes).await,
        CloudWrite::Tags(write) => cloud.tagger.as_ref().ok_or_else(not_configured)?.write(write).await,
    }
}

/// For a request that a reload of the cloud config has overtaken.
pub(super) fn not_configured() -> Trouble {
    Trouble::new(TroubleKind::Denied, "the cloud config turns this job off")
}

#[cfg(test)]
mod tests;
