//! What the controller remembers about one Node between reads.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use mooring_core::{Machine, Policy};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use super::contest::Contest;
use super::unanswered::Unanswered;
use crate::{ControllerMetrics, NodeRecord};

const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Leaves time for the read itself within the ten seconds that a waiting Node may go without one.
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(8);
/// An initialised Node has its addresses, so it need not press a cloud that is in trouble.
const LONGEST_RETRY_ONCE_INITIALISED: Duration = Duration::from_secs(64);

pub(super) struct Tracked {
    pub node: Arc<NodeRecord>,
    /// The latest answer, until it has been acted on.
    pub reading: Option<Reading>,
    /// When the read behind the latest answer began. Reads overlap, and an older one must not undo a newer.
    pub read_at: Option<Instant>,
    pub sighting: Sighting,
    pub due: Option<Instant>,
    pub failures: u8,
    pub writing: bool,
    /// The resourceVersion of our last write, until the watch has delivered it.
    pub awaited_version: Option<u64>,
    /// Our last write, while it is unknown whether it landed or yet will.
    pub unanswered: Option<Box<Unanswered>>,
    /// A digest of the addresses that the Node has, or is being given, with our consent.
    pub agreed: u64,
    /// A move that waits for a second read: its digest, and when that read may begin.
    pub unconfirmed: Option<(u64, Instant)>,
    /// Digests of the Warnings that stand, so that none is repeated.
    pub reported: Vec<u64>,
    pub contest: Contest,
    /// The gauge that counts this Node, if any does.
    counted_in: Option<Gauge>,
}

/// What the latest answer showed of the credentials' sight of the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sighting {
    Unknown,
    Seen,
    Missed,
}

pub(super) struct Reading {
    pub machine: Box<Machine>,
    /// The provider was asked for the labels too.
    pub has_labels: bool,
    /// Writes from this reading that lost a race with another client.
    pub conflicts: u8,
}

pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Tracked {
    pub fn new(node: Arc<NodeRecord>, metrics: &ControllerMetrics) -> Self {
        let mut tracked = Self {
            agreed: digest(&node.addresses),
            node,
            reading: None,
            read_at: None,
            sighting: Sighting::Unknown,
            due: None,
            failures: 0,
            writing: false,
            awaited_version: None,
            unanswered: None,
            unconfirmed: None,
            reported: Vec::new(),
            contest: Contest::default(),
            counted_in: None,
        };
        tracked.count_as_waiting(metrics);
        tracked
    }

    /// Takes the Node's new state, and says whether its machine must be read. A heartbeat never needs that.
    pub fn update(&mut self, node: Arc<NodeRecord>, policy: &Policy) -> bool {
        let old = std::mem::replace(&mut self.node, node);
        let new = &self.node;
        let initialised = (old.is_initialised(), new.is_initialised());
        let wishes_changed = old.pin != new.pin
            || old.prefer != new.prefer
            || (old.labels != new.labels && policy.pool_of(&old.labels) != policy.pool_of(&new.labels));
        // Initialisation sets the providerID, which is no news to us.
        let identity_changed =
            initialised != (false, true) && (old.provider_id != new.provider_id || old.system_uuid != new.system_uuid);
        let overwritten = initialised.1 && old.addresses != new.addresses && digest(&new.addresses) != self.agreed;
        if wishes_changed {
            self.contest.forgive();
        } else if overwritten {
            self.contest.note_other_writer();
        }
        // Without a providerID, the region label has a say in which machine is the Node's.
        let identity_changed = identity_changed || (new.provider_id.is_none() && old.region() != new.region());
        if identity_changed {
            self.reading = None;
        }
        wishes_changed || identity_changed || overwritten || initialised == (true, false)
    }

    /// Whether a read that began at `started` has been overtaken by a later one.
    pub fn was_read_after(&self, started: Instant) -> bool {
        self.read_at.is_some_and(|newer| newer > started)
    }

    /// Whether `node` shows all that we wrote. A plan made from an earlier state would repeat the write.
    pub fn is_current(&self) -> bool {
        !self.writing && self.awaited_version.is_none()
    }

    pub fn await_version(&mut self, version: &str) {
        self.awaited_version = version.parse().ok();
        self.catch_up();
    }

    /// Ends the wait for a version if the Node has reached it, and says whether it did.
    pub fn catch_up(&mut self) -> bool {
        let present = self.node.resource_version.parse().unwrap_or(u64::MAX);
        self.awaited_version.take_if(|awaited| *awaited <= present).is_some()
    }

    pub fn next_retry_step(&mut self) -> Duration {
        let (head_start, longest) =
            if self.node.is_initialised() { (3, LONGEST_RETRY_ONCE_INITIALISED) } else { (0, LONGEST_RETRY) };
        let step = FIRST_RETRY * (1 << (self.failures.min(10) + head_start));
        self.failures = self.failures.saturating_add(1);
        step.min(longest)
    }

    /// Notes a Warning, and says whether it is new.
    pub fn first_report(&mut self, digest: u64) -> bool {
        let is_new = !self.reported.contains(&digest);
        if is_new {
            self.reported.push(digest);
        }
        is_new
    }

    pub fn count_as_waiting(&mut self, metrics: &ControllerMetrics) {
        self.count_in((!self.node.is_initialised()).then_some(&metrics.nodes_waiting));
    }

    pub fn count_in(&mut self, gauge: Option<&Gauge>) {
        gauge.map(Gauge::inc);
        std::mem::replace(&mut self.counted_in, gauge.cloned()).as_ref().map(Gauge::dec);
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.count_in(None);
    }
}
