//! The Prometheus metrics.

use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::CallObserver;

use crate::ControllerMetrics;

pub struct Metrics {
    pub(super) process: Arc<mooring_k8s::Metrics>,
    pub(super) controllers: Arc<ControllerMetrics>,
}

impl Default for Metrics {
    fn default() -> Self {
        let process = Arc::new(mooring_k8s::Metrics::default());
        Self { controllers: Arc::new(ControllerMetrics::register(&process)), process }
    }
}

impl Metrics {
    /// `input` is `policy`, `cloud-config` or `tls`.
    pub fn set_config_stale(&self, input: &'static str, stale: bool) {
        self.process.set_config_stale(input, stale);
    }
}

impl CallObserver for Metrics {
    fn observe(&self, call: &'static str, status: Option<u16>, elapsed: Duration) {
        self.process.observe(call, status, elapsed);
    }
}
