//! The one place that changes a cloud.
//!
//! A change starts only while this replica holds the Lease and is no dry run, and is dropped when the Lease runs out.
//! Changes to something that plans share, such as a port, are made one at a time.
//!
//! When to try again is for the controllers to say, since a wait in here would be hidden from their tests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use mooring_cloud::load_balancer::{Plan, Step};
use mooring_cloud::lock;
use mooring_k8s::{ApiError, Cluster};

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
        let _exclusive = match plan.upcoming_lock() {
            Some(key) => Some(self.lock_for(key).lock_owned().await),
            None => None,
        };
        #[expect(clippy::disallowed_methods, reason = "this is the one place that may call it")]
        let result = self.cluster.fence(async { plan.advance().await }).await;
        let label = match &result {
            Ok(Step::Applied(_)) => "ok",
            Ok(Step::Failed(_)) => "error",
            Ok(Step::Busy | Step::Done) => return result,
            Err(_) => "fenced",
        };
        self.metrics.cloud_changes.get_or_create(&[("result", label)]).inc();
        result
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

#[cfg(test)]
mod tests;
