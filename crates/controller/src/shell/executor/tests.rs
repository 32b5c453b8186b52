use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mooring_cloud::load_balancer::Report;
use mooring_k8s::{ClusterOptions, Metrics};
use tokio::time::{Instant, sleep};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// Its change reads for a second, and then writes.
#[derive(Default)]
struct ReadThenWrite {
    report: Report,
    lock: Option<&'static str>,
    writes: Arc<AtomicUsize>,
}

#[async_trait::async_trait]
impl Plan for ReadThenWrite {
    fn report(&self) -> &Report {
        &self.report
    }

    async fn advance(&mut self) -> Step {
        sleep(SECOND).await;
        self.writes.fetch_add(1, SeqCst);
        Step::Applied("write".to_owned())
    }

    fn upcoming_lock(&self) -> Option<String> {
        self.lock.map(str::to_owned)
    }
}

/// Its cluster is never called.
async fn executor(dry_run: bool) -> Executor {
    let _ = mooring_cloud::crypto_provider().install_default();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let text = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], \
                clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]}";
    std::fs::write(&kubeconfig, text).unwrap();
    let options = ClusterOptions { kubeconfig: Some(kubeconfig.path().into()), dry_run, ..ClusterOptions::default() };
    let metrics = Arc::new(ControllerMetrics::register(&Metrics::default()));
    Executor::new(Cluster::connect(&options).await.unwrap(), metrics)
}

fn count(executor: &Executor, result: &'static str) -> u64 {
    executor.metrics.cloud_changes.get_or_create(&[("result", result)]).get()
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_changes_nothing() {
    let (executor, mut plan) = (executor(true).await, ReadThenWrite::default());
    assert!(matches!(executor.advance(&mut plan).await, Err(ApiError::DryRun)));
    assert_eq!((plan.writes.load(SeqCst), count(&executor, "fenced")), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_change_is_made_while_the_lease_lasts_and_neither_starts_nor_goes_on_after_it() {
    let (executor, mut plan) = (executor(false).await, ReadThenWrite::default());
    executor.cluster.allow_writes_until(Instant::now() + SECOND.mul_f64(1.5));
    assert!(matches!(executor.advance(&mut plan).await, Ok(Step::Applied(_))));
    for _ in ["cut short", "not started"] {
        assert!(matches!(executor.advance(&mut plan).await, Err(ApiError::NotLeader)));
    }
    assert_eq!((plan.writes.load(SeqCst), count(&executor, "ok"), count(&executor, "fenced")), (1, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_was_frozen_between_its_read_and_its_write_does_not_write() {
    let executor = executor(false).await;
    // On waking, the read's reply and the end of the Lease are both ready, and either may be looked at first.
    for _ in 0..20 {
        let mut plan = ReadThenWrite::default();
        let writes = plan.writes.clone();
        executor.cluster.allow_writes_until(Instant::now() + SECOND * 10);
        let mut change = std::pin::pin!(executor.advance(&mut plan));
        assert!(futures::poll!(&mut change).is_pending());
        tokio::time::advance(SECOND * 60).await;
        assert!(matches!(change.await, Err(ApiError::NotLeader)));
        assert_eq!(writes.load(SeqCst), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn only_changes_that_name_the_same_lock_wait_for_each_other() {
    let executor = executor(false).await;
    for (locks, fake_seconds) in [([Some("a"), Some("a")], 2), ([Some("a"), Some("b")], 1), ([None, None], 1)] {
        let [mut first, mut second] = locks.map(|lock| ReadThenWrite { lock, ..ReadThenWrite::default() });
        let began = Instant::now();
        let (first, second) = tokio::join!(executor.advance(&mut first), executor.advance(&mut second));
        assert!(first.is_ok() && second.is_ok());
        assert_eq!(began.elapsed().as_secs(), fake_seconds, "{locks:?}");
    }
}
