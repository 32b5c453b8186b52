//! Prometheus metrics. Every label value comes from a closed set.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use mooring_cloud::CallObserver;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    registry: Registry,
    pub(crate) taint_removal_delay: Histogram,
    pub(crate) initial_sync_delay: Histogram,
    pub(crate) nodes_waiting: Gauge,
    pub(crate) nodes_refused: Gauge,
    pub(crate) nodes_contested: Gauge,
    pub(crate) machines_unseen: Gauge,
    pub(crate) primary_changes: Family<Label, Counter>,
    pub(crate) node_writes: Family<Label, Counter>,
    pub(crate) refreshes: Counter,
    pub(crate) node_deletions: Counter,
    pub(crate) held_deletions: Gauge,
    pub(crate) service_syncs: Family<Label, Counter>,
    cloud_data_age: Gauge,
    /// When the last refresh that the cloud answered in full began. `None` while this replica reads no cloud.
    cloud_read_at: Mutex<Option<Instant>>,
    cloud_calls: Family<[(&'static str, &'static str); 2], Counter>,
    cloud_call_duration: Family<Label, Histogram>,
    stale_config: Family<Label, Gauge>,
    pub(crate) leader: Gauge,
    pub(crate) lease_held: Family<[(&'static str, String); 1], Gauge>,
    pub(crate) lease_failures: Counter,
    pub(crate) unserved_services: Gauge,
    dropped_log_lines: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let node_delay = || Histogram::new(exponential_buckets(1.0, 4.0, 6));
        let call_duration: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 3.0, 9));
        let r = &mut registry;
        Self {
            taint_removal_delay: add(
                r,
                "node_controller_cloud_provider_taint_removal_delay_seconds",
                "From a Node's creation to the removal of its taint",
                node_delay(),
            ),
            initial_sync_delay: add(
                r,
                "node_controller_initial_node_sync_delay_seconds",
                "From a Node's creation to the end of its initialisation",
                node_delay(),
            ),
            nodes_waiting: add(
                r,
                "mooring_nodes_waiting",
                "Uninitialised Nodes that are not refused",
                Gauge::default(),
            ),
            nodes_refused: add(
                r,
                "mooring_nodes_refused",
                "Nodes whose pin, annotation or policy cannot be met",
                Gauge::default(),
            ),
            nodes_contested: add(
                r,
                "mooring_nodes_contested",
                "Nodes left alone because another writer reverts their addresses",
                Gauge::default(),
            ),
            machines_unseen: add(
                r,
                "mooring_machines_unseen",
                "Ready Nodes whose machines are not found, while that is so for most of them",
                Gauge::default(),
            ),
            primary_changes: add(
                r,
                "mooring_primary_address_changes",
                "Moves of an initialised Node's primary address",
                counters("cause", &["left_machine", "pin_or_policy"]),
            ),
            node_writes: add(
                r,
                "mooring_node_writes",
                "Attempts to bring a Node up to date",
                counters("result", &["ok", "conflict", "error"]),
            ),
            refreshes: add(r, "mooring_refreshes", "Finished reads of every Node's machine", Counter::default()),
            cloud_data_age: add(
                r,
                "mooring_cloud_data_age_seconds",
                "Time since the last refresh that the cloud answered in full",
                Gauge::default(),
            ),
            node_deletions: add(
                r,
                "mooring_node_deletions",
                "Nodes deleted because their machine is gone",
                Counter::default(),
            ),
            held_deletions: add(
                r,
                "mooring_node_deletions_held",
                "Nodes kept because the cloud's word is in doubt",
                Gauge::default(),
            ),
            service_syncs: add(
                r,
                "mooring_service_syncs",
                "Comparisons of a Service with its load balancer",
                counters("result", &["settled", "changed", "busy", "conflict", "refused", "failed", "dry_run"]),
            ),
            cloud_read_at: Mutex::new(None),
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
            unserved_services: add(
                r,
                "mooring_services_unserved",
                "Services that need a load balancer controller, which Mooring lacks for this provider",
                Gauge::default(),
            ),
            dropped_log_lines: add(
                r,
                "mooring_log_lines_dropped",
                "Log lines dropped because standard error was not being read",
                Counter::default(),
            ),
            registry,
        }
    }
}

/// Each starts at zero, since a counter that first appears at 1 shows no increase to an alert.
fn counters(label: &'static str, values: &[&'static str]) -> Family<Label, Counter> {
    let family = Family::default();
    values.iter().for_each(|value| drop(family.get_or_create(&[(label, *value)])));
    family
}

fn add<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    /// `input` is `policy`, `cloud-config` or `tls`.
    pub fn set_config_stale(&self, input: &'static str, stale: bool) {
        self.stale_config.get_or_create(&[("input", input)]).set(stale.into());
    }

    pub fn count_dropped_log_lines(&self, lines: u64) {
        self.dropped_log_lines.inc_by(lines);
    }

    pub(crate) fn set_cloud_read_at(&self, time: Instant) {
        *self.cloud_read_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(time);
    }

    pub(crate) fn encode(&self) -> String {
        let read_at = *self.cloud_read_at.lock().unwrap_or_else(PoisonError::into_inner);
        self.cloud_data_age.set(read_at.map_or(0, |time| time.elapsed().as_secs().cast_signed()));
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry);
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
