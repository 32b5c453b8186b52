//! The controllers' Prometheus metrics. Every label value comes from a closed set.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mooring_cloud::lock;
use mooring_k8s::Metrics;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::moves::MoveHold;

type Label = [(&'static str, &'static str); 1];

pub struct ControllerMetrics {
    pub(crate) taint_removal_delay: Histogram,
    pub(crate) initial_sync_delay: Histogram,
    pub(crate) nodes_waiting: Gauge,
    pub(crate) nodes_refused: Gauge,
    pub(crate) nodes_contested: Gauge,
    pub(crate) machines_unseen: Gauge,
    pub(crate) primary_changes: Family<Label, Counter>,
    pub(crate) moves_held: Family<Label, Gauge>,
    pub(crate) moves_halted: Gauge,
    pub(crate) node_writes: Family<Label, Counter>,
    pub(crate) refreshes: Counter,
    pub(crate) cloud_data_age: Age,
    pub(crate) node_deletions: Counter,
    pub(crate) held_deletions: Gauge,
    pub(crate) service_syncs: Family<Label, Counter>,
    pub(crate) services_failing: Gauge,
    pub(crate) cloud_changes: Family<Label, Counter>,
    pub(crate) unserved_services: Gauge,
    pub(crate) route_syncs: Family<Label, Counter>,
    pub(crate) routes_failing: Gauge,
    pub(crate) routes_unreadable: Gauge,
    pub(crate) nodes_untagged: Gauge,
}

impl ControllerMetrics {
    /// Call it once, at the start, so that a standby serves the same series as the leader.
    pub fn register(registry: &Metrics) -> Self {
        let node_delay = || Histogram::new(exponential_buckets(1.0, 4.0, 6));
        Self {
            taint_removal_delay: registry.register(
                "node_controller_cloud_provider_taint_removal_delay_seconds",
                "From a Node's creation to the removal of its taint",
                node_delay(),
            ),
            initial_sync_delay: registry.register(
                "node_controller_initial_node_sync_delay_seconds",
                "From a Node's creation to the end of its initialisation",
                node_delay(),
            ),
            nodes_waiting: registry.register(
                "mooring_nodes_waiting",
                "Uninitialised Nodes that are not refused",
                Gauge::default(),
            ),
            nodes_refused: registry.register(
                "mooring_nodes_refused",
                "Nodes whose --node-ip, annotation or policy cannot be met",
                Gauge::default(),
            ),
            nodes_contested: registry.register(
                "mooring_nodes_contested",
                "Nodes left alone because another writer reverts their addresses",
                Gauge::default(),
            ),
            machines_unseen: registry.register(
                "mooring_machines_unseen",
                "Ready Nodes whose machines are not found, while that is so for most of them",
                Gauge::default(),
            ),
            primary_changes: registry.register(
                "mooring_primary_address_changes",
                "Moves of an initialised Node's primary address",
                series("cause", &["left_machine", "pin_or_policy"]),
            ),
            moves_held: registry.register(
                "mooring_moves_held",
                "Chosen moves of a primary address that wait for a guard",
                series("reason", &MoveHold::CODES),
            ),
            moves_halted: registry.register(
                "mooring_moves_halted",
                "1 while a Node that turned not Ready after its move halts the others",
                Gauge::default(),
            ),
            node_writes: registry.register(
                "mooring_node_writes",
                "Attempts to bring a Node up to date",
                series("result", &["ok", "conflict", "error"]),
            ),
            refreshes: registry.register(
                "mooring_refreshes",
                "Finished reads of every Node's machine",
                Counter::default(),
            ),
            cloud_data_age: registry.register(
                "mooring_cloud_data_age_seconds",
                "Time since the last refresh that the cloud answered in full",
                Age::default(),
            ),
            node_deletions: registry.register(
                "mooring_node_deletions",
                "Nodes deleted because their machine is gone",
                Counter::default(),
            ),
            held_deletions: registry.register(
                "mooring_node_deletions_held",
                "Nodes kept because the cloud's word is in doubt",
                Gauge::default(),
            ),
            service_syncs: registry.register(
                "mooring_service_syncs",
                "Comparisons of a Service with its load balancer",
                series("result", &["settled", "changed", "busy", "conflict", "refused", "failed", "dry_run"]),
            ),
            services_failing: registry.register(
                "mooring_services_failing",
                "Services whose load balancer has not settled since a sync failed or was refused",
                Gauge::default(),
            ),
            cloud_changes: registry.register(
                "mooring_cloud_changes",
                "Attempts to change something in the cloud",
                series("result", &["ok", "error", "fenced"]),
            ),
            unserved_services: registry.register(
                "mooring_services_unserved",
                "Services that need a load balancer controller, which Mooring lacks for this provider",
                Gauge::default(),
            ),
            route_syncs: registry.register(
                "mooring_route_syncs",
                "Comparisons of the route tables with the Nodes",
                series("result", &["settled", "changed", "failed", "dry_run"]),
            ),
            routes_failing: registry.register(
                "mooring_routes_failing",
                "Nodes with a route that cannot be made or put right",
                Gauge::default(),
            ),
            routes_unreadable: registry.register(
                "mooring_routes_unreadable",
                "1 while the route tables cannot be read",
                Gauge::default(),
            ),
            nodes_untagged: registry.register(
                "mooring_nodes_untagged",
                "Nodes whose machines the cloud refuses to tag",
                Gauge::default(),
            ),
        }
    }
}

/// Each starts at zero, since a counter that first appears at 1 shows no increase to an alert.
fn series<M: Default>(label: &'static str, values: &[&'static str]) -> Family<Label, M> {
    let family = Family::default();
    values.iter().for_each(|value| drop(family.get_or_create(&[(label, *value)])));
    family
}

/// Counts as one in a gauge until it is dropped.
pub(crate) struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// A gauge of the seconds since some moment, worked out at each scrape. It is zero until it is set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Age(Arc<Mutex<Option<KnownAge>>>);

/// An `Instant` cannot lie before the machine's start, and the last leader's data can.
#[derive(Clone, Copy, Debug)]
struct KnownAge {
    age: Duration,
    at: Instant,
}

impl Age {
    pub fn set(&self, age: Duration, at: Instant) {
        *lock(&self.0) = Some(KnownAge { age, at });
    }
}

impl EncodeMetric for Age {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let age = lock(&self.0).map_or(Duration::ZERO, |known| known.age + known.at.elapsed());
        encoder.encode_gauge(&age.as_secs().cast_signed())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}
