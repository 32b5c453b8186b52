//! All that the node controller remembers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use mooring_cloud::RepeatFilter;
use mooring_core::{Fleet, Policy};
use mooring_k8s::NodeRecord;

use super::networks::NetworkTally;
use super::survey::Survey;
use super::tracked::TrackedNode;
use super::unseen::UnseenAlarm;
use super::update::Update;
use crate::action::RequestId;
use crate::metrics::ControllerMetrics;
use crate::moves::{Probe, Rollout};
use crate::settings::NodeSettings;
use crate::time::{Now, Timers};

pub(crate) struct NodeController {
    pub(super) settings: NodeSettings,
    /// Only the Nodes that are ours. Boxed, since a map that is filled in order stays half empty.
    pub(super) nodes: BTreeMap<Arc<str>, Box<TrackedNode>>,
    pub(super) fleet: Fleet,
    pub(super) networks: NetworkTally,
    /// When the last refresh began that the cloud answered in full, under this leader or an earlier one.
    pub(super) data_time: Timestamp,
    pub(super) unseen_alarm: UnseenAlarm,
    /// Nodes with a reading to act on, which are new or for which something changed.
    pub(super) urgent: VecDeque<Arc<str>>,
    /// Nodes of a refresh whose machines the fleet has yet to be shown. Until then it has an earlier sight of them.
    pub(super) unshown: VecDeque<Arc<str>>,
    /// Nodes with a reading from a refresh. They wait for the urgent ones, and until none is unshown.
    pub(super) routine: VecDeque<Arc<str>>,
    /// Nodes whose condition or request may be out of date. They wait for the urgent and the routine ones.
    pub(super) unreported: VecDeque<Arc<str>>,
    pub(super) report_retries: Timers<Arc<str>>,
    pub(super) report_errors: RepeatFilter,
    pub(super) writes: BTreeMap<RequestId, Write>,
    /// When to read each Node's machine again.
    pub(super) rereads: Timers<Arc<str>>,
    pub(super) rollout: Rollout,
    pub(super) survey: Survey,
    /// Those that await their reply, each with its Node's name.
    pub(super) probes: BTreeMap<RequestId, (Arc<str>, Probe)>,
    started: Instant,
}

/// A request that awaits its reply.
pub(super) enum Write {
    Update(Box<Update>),
    /// The update lost a race with another client, and the Node is being read to decide again.
    ReadAfterConflict(Box<Update>),
    /// See [`super::update::withdrawal`].
    Withdrawal(Arc<NodeRecord>),
    /// See [`super::reports`].
    Report(Arc<NodeRecord>),
}

impl NodeController {
    pub fn new(
        settings: NodeSettings,
        policy: Arc<Policy>,
        data_time: Timestamp,
        metrics: &ControllerMetrics,
        now: Now,
    ) -> Self {
        metrics.cloud_data_age.set(now.wall.duration_since(data_time).unsigned_abs(), now.instant);
        Self {
            settings,
            nodes: BTreeMap::new(),
            fleet: Fleet::default(),
            networks: NetworkTally::default(),
            data_time,
            unseen_alarm: UnseenAlarm::default(),
            urgent: VecDeque::new(),
            unshown: VecDeque::new(),
            routine: VecDeque::new(),
            unreported: VecDeque::new(),
            report_retries: Timers::default(),
            report_errors: RepeatFilter::default(),
            writes: BTreeMap::new(),
            rereads: Timers::default(),
            rollout: Rollout::new(policy, now),
            survey: Survey::new(now.instant),
            probes: BTreeMap::new(),
            started: now.instant,
        }
    }

    /// Reads a Node's machine again after a delay that grows with each failure.
    pub(super) fn retry(&mut self, name: &Arc<str>, now: Now) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let interval = tracked.next_retry_interval();
        // Retries fall on a common grid rather than at random, so that those of many Nodes share one batch.
        let intervals_passed = (now.instant - self.started).div_duration_f64(interval).floor();
        self.rereads.set(name, self.started + interval.mul_f64(intervals_passed + 1.0));
    }
}
