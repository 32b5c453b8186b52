//! The Prometheus registry, and the metrics of the process as a whole. Every label value comes from a closed set.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use mooring_cloud::{CallObserver, lock};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    registry: Mutex<Registry>,
    cloud_calls: Family<[(&'static str, &'static str); 2], Counter>,
    cloud_call_duration: Family<Label, Histogram>,
    stale_config: Family<Label, Gauge>,
    pub(crate) leader: Gauge,
    pub(crate) lease_held: Family<[(&'static str, String); 1], Gauge>,
    pub(crate) lease_failures: Counter,
    dropped_log_lines: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let call_duration: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 3.0, 9));
        let r = &mut registry;
        Self {
            cloud_calls: add(r, "mooring_cloud_calls", "Calls to the cloud", Family::default()),
            cloud_call_duration: add(
                r,
                "mooring_cloud_call_duration_seconds",
                "Time that a call to the cloud took",
                Family::new_with_constructor(call_duration),
            ),
            stale_config: add(
                r,
                "mooring_config_stale",
                "1 while a file is broken and its last good version is in use",
                Family::default(),
            ),
            leader: add(r, "mooring_leader", "1 while this replica runs the controllers", Gauge::default()),
            lease_held: add(
                r,
                "leader_election_master_status",
                "1 while this replica holds the named Lease",
                Family::default(),
            ),
            lease_failures: add(r, "mooring_lease_failures", "Failed calls for the Lease", Counter::default()),
            dropped_log_lines: add(
                r,
                "mooring_log_lines_dropped",
                "Log lines dropped because standard error was not being read",
                Counter::default(),
            ),
            registry: Mutex::new(registry),
        }
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    /// `input` is `policy`, `cloud-config` or `tls`.
    pub fn set_config_stale(&self, input: &'static str, stale: bool) {
        self.stale_config.get_or_create(&[("input", input)]).set(stale.into());
    }

    pub fn is_config_stale(&self, input: &'static str) -> bool {
        self.stale_config.get(&[("input", input)]).is_some_and(|stale| stale.get() > 0)
    }

    pub fn count_dropped_log_lines(&self, lines: u64) {
        self.dropped_log_lines.inc_by(lines);
    }

    /// Says that this replica runs the controllers, with or without a Lease.
    pub fn set_leading(&self) {
        self.leader.set(1);
    }

    /// Adds a controller's metric to those that are served.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        add(&mut self.registry(), name, help, metric)
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        lock(&self.registry)
    }

    pub(crate) fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry());
        text
    }
}

impl CallObserver for Metrics {
    fn observe(&self, call: &'static str, status: Option<u16>, elapsed: Duration) {
        let result = match status {
            Some(200..=299) => "ok",
            Some(429) => "throttled",
            Some(500..) => "server_error",
            Some(_) => "client_error",
            None => "no_reply",
        };
        self.cloud_calls.get_or_create(&[("call", call), ("result", result)]).inc();
        self.cloud_call_duration.get_or_create(&[("call", call)]).observe(elapsed.as_secs_f64());
    }
}
