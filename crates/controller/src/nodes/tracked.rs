//! What the controller remembers about one Node between reads.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::{RepeatFilter, digest};
use mooring_core::{Fleet, NodeAddress, Policy};
use mooring_k8s::NodeRecord;
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::node::moves::{MoveRequest, UnreadableRequest};

use super::contest::Contest;
use super::networks::OnNetwork;
use super::requests::{self, RequestAnswer};
use super::update::{Observation, Update};
use crate::action::Reasons;
use crate::controller::Context;
use crate::metrics::ControllerMetrics;
use crate::time::Now;

/// The stock controller's name as a source of Events, which dashboards may filter on.
const COMPONENT: &str = "cloud-node-controller";
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// This leaves time for the read itself within the ten seconds that a waiting Node may go without one.
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(8);
/// An initialised Node has its addresses, so it need not press a cloud that is in trouble.
const FIRST_RETRY_ONCE_INITIALISED: Duration = Duration::from_secs(2);
const LONGEST_RETRY_ONCE_INITIALISED: Duration = Duration::from_secs(64);

pub(super) struct TrackedNode {
    pub node: Arc<NodeRecord>,
    /// The machine as last read, until that has been acted on.
    pub observation: Option<Observation>,
    /// A digest of what the fleet was last shown.
    shown_to_fleet: u64,
    pub visibility: Visibility,
    /// Reads and writes in a row that did not bring the Node up to date.
    pub failures: u8,
    pub is_writing: bool,
    /// The resourceVersion of our last write, until the watch has delivered it.
    awaited_version: Option<u64>,
    pub unanswered: Option<Box<UnansweredWrite>>,
    /// A digest of the addresses that the Node has, or is being given, with our consent.
    agreed_addresses: u64,
    pub pending_move: Option<Box<PendingMove>>,
    /// Kubelet's `--node-ip` as it was for the present addresses, if it has changed since. Empty if there was none.
    pub earlier_pin: Option<Box<str>>,
    /// This leader has made a decision for it, and so knows whether it has a problem or a held move.
    pub is_decided: bool,
    pub problem: Option<Box<LastingProblem>>,
    pub network: Option<OnNetwork>,
    /// It stays until the Node shows that its request has been removed.
    pub answer: Option<Box<RequestAnswer>>,
    pub contest: Contest,
    /// What has been said about the Node and still holds.
    pub said: RepeatFilter,
    has_had_warning: bool,
    counted_as: Option<Unsettled>,
}

/// What the latest answer showed of whether the credentials see the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visibility {
    Unknown,
    Seen,
    Missed,
}

/// Why a Node is not as it should be. Each has a gauge.
#[derive(Clone, Copy)]
pub(super) enum Unsettled {
    Waiting,
    Refused,
    Contested,
}

/// Why the Node is left as it is, for its `AddressProblem` condition.
pub(super) struct LastingProblem {
    pub reason: &'static str,
    pub message: String,
    /// A problem that has passed by then is worth no write.
    pub show_at: Instant,
}

/// A write of which it is unknown whether it landed, or yet will.
pub(super) struct UnansweredWrite {
    /// The resourceVersion that the patch names. It can land for as long as the Node keeps that version.
    pub version: String,
    pub update: Update,
}

/// Primaries that have left the machine, by one read that a second has yet to confirm.
pub(super) struct PendingMove {
    pub departures: Vec<Departure>,
    /// Only a read that begins at this time or later confirms it.
    pub confirm_at: Instant,
}

#[derive(PartialEq, Eq)]
pub(super) struct Departure {
    pub from: IpAddr,
    pub to: Option<IpAddr>,
}

impl TrackedNode {
    pub fn new(node: Arc<NodeRecord>, metrics: &ControllerMetrics) -> Self {
        let mut tracked = Self {
            agreed_addresses: digest(&node.addresses),
            node,
            observation: None,
            shown_to_fleet: 0,
            visibility: Visibility::Unknown,
            failures: 0,
            is_writing: false,
            awaited_version: None,
            unanswered: None,
            pending_move: None,
            earlier_pin: None,
            is_decided: false,
            problem: None,
            network: None,
            answer: None,
            contest: Contest::default(),
            said: RepeatFilter::default(),
            has_had_warning: false,
            counted_as: None,
        };
        tracked.count_as_waiting_if_new(metrics);
        tracked
    }

    /// Takes the Node's new state, and says whether its machine must be read. A heartbeat never needs that.
    pub fn update(&mut self, node: Arc<NodeRecord>, policy: &Policy) -> bool {
        let old = std::mem::replace(&mut self.node, node);
        let new = &self.node;
        let asks_for_other_address = asks_for_other_address(&old, new, policy);
        let names_other_machine = names_other_machine(&old, new);
        let was_overwritten =
            new.is_initialised() && old.addresses != new.addresses && digest(&new.addresses) != self.agreed_addresses;
        let was_tainted_again = old.is_initialised() && !new.is_initialised();
        if old.pin != new.pin {
            self.earlier_pin.get_or_insert_with(|| old.pin.clone().unwrap_or_default());
        }
        self.answer.take_if(|answer| requests::id_of(new) != Some(&answer.request));
        // The end of a request is news only if it was withdrawn, and not if it was carried out.
        let request = requests::id_of(new);
        let changed_request = requests::id_of(&old) != request && (request.is_some() || old.addresses == new.addresses);
        if asks_for_other_address {
            self.contest.reset();
        } else if was_overwritten {
            self.contest.note_other_writer();
        }
        if names_other_machine {
            self.observation = None;
        }
        asks_for_other_address || names_other_machine || was_overwritten || was_tainted_again || changed_request
    }

    /// Does nothing if there is no observation, or the fleet has last been shown the same.
    pub fn show_machine_to(&mut self, fleet: &mut Fleet, now: Now) {
        let Some(observation) = &self.observation else { return };
        let sight = digest((observation.machine.digest(), &self.node.pin, &self.node.addresses));
        if std::mem::replace(&mut self.shown_to_fleet, sight) != sight {
            fleet.observe(&self.node.facts_at(now.wall), &observation.machine.unpack());
        }
    }

    /// The Node's request, unless it has been answered. That of a new Node waits, since there is nothing to move yet.
    pub fn open_request(&self) -> Option<Result<&MoveRequest, UnreadableRequest>> {
        self.node.move_request().filter(|_| self.answer.is_none() && self.node.is_initialised())
    }

    /// The Node's addresses now follow `decided`, which is its state when they were chosen.
    pub fn settle_pin(&mut self, decided: &NodeRecord) {
        self.earlier_pin = (decided.pin != self.node.pin).then(|| decided.pin.clone().unwrap_or_default());
    }

    /// A change of words alone does not begin the wait anew.
    pub fn set_problem(&mut self, reason: &'static str, message: String, show_at: Instant) {
        let show_at = self.problem.as_ref().map_or(show_at, |earlier| earlier.show_at.min(show_at));
        self.problem = Some(Box::new(LastingProblem { reason, message, show_at }));
    }

    pub fn agree_to(&mut self, addresses: &[NodeAddress]) {
        self.agreed_addresses = digest(addresses);
    }

    /// Whether `node` shows all that we wrote. A plan made from an earlier state would repeat the write.
    pub fn is_current(&self) -> bool {
        !self.is_writing && self.awaited_version.is_none()
    }

    pub fn await_version(&mut self, version: &str) {
        self.awaited_version = version.parse().ok();
        self.stop_waiting_if_caught_up();
    }

    pub fn stop_waiting_if_caught_up(&mut self) {
        let present = self.node.resource_version.parse().unwrap_or(u64::MAX);
        if self.awaited_version.is_some_and(|awaited| awaited <= present) {
            self.stop_waiting();
        }
    }

    pub fn stop_waiting(&mut self) {
        self.awaited_version = None;
    }

    pub fn next_retry_interval(&mut self) -> Duration {
        let (first, longest) = if self.node.is_initialised() {
            (FIRST_RETRY_ONCE_INITIALISED, LONGEST_RETRY_ONCE_INITIALISED)
        } else {
            (FIRST_RETRY, LONGEST_RETRY)
        };
        let interval = first * 2_u32.pow(self.failures.min(10).into());
        self.failures = self.failures.saturating_add(1);
        interval.min(longest)
    }

    pub fn record(&mut self, severity: Severity, reason: &'static str, message: String, context: &mut Context<'_>) {
        if severity == Severity::Warning {
            self.has_had_warning = true;
        }
        context.record(Subject::node(COMPONENT, &self.node), severity, reason, message);
    }

    pub fn warn_once(&mut self, reason: &'static str, message: &str, context: &mut Context<'_>) {
        if self.said.is_new(message) {
            self.record(Severity::Warning, reason, message.to_owned(), context);
        }
    }

    pub fn end_warnings(&self, ended: Reasons, context: &mut Context<'_>) {
        // This is called for every Node at every refresh, and most have never had one.
        if self.has_had_warning {
            context.end_warnings(Subject::node(COMPONENT, &self.node), ended);
        }
    }

    pub fn count_as_waiting_if_new(&mut self, metrics: &ControllerMetrics) {
        let state = if self.node.is_initialised() { None } else { Some(Unsettled::Waiting) };
        self.count_as(state, metrics);
    }

    /// Moves the Node from the gauge that counts it now, if any, to that of `state`.
    pub fn count_as(&mut self, state: Option<Unsettled>, metrics: &ControllerMetrics) {
        let gauge = |state| match state {
            Unsettled::Waiting => &metrics.nodes_waiting,
            Unsettled::Refused => &metrics.nodes_refused,
            Unsettled::Contested => &metrics.nodes_contested,
        };
        if let Some(old) = self.counted_as {
            gauge(old).dec();
        }
        if let Some(new) = state {
            gauge(new).inc();
        }
        self.counted_as = state;
    }
}

fn asks_for_other_address(old: &NodeRecord, new: &NodeRecord, policy: &Policy) -> bool {
    let changed_pool = old.labels != new.labels && policy.pool_of(&old.labels) != policy.pool_of(&new.labels);
    old.pin != new.pin || old.prefer != new.prefer || changed_pool
}

fn names_other_machine(old: &NodeRecord, new: &NodeRecord) -> bool {
    // Initialisation sets the providerID, which is no news to us.
    let was_just_initialised = !old.is_initialised() && new.is_initialised();
    let changed_id = old.provider_id != new.provider_id || old.system_uuid != new.system_uuid;
    // Without a providerID, the region label has a say in which machine is the Node's.
    let changed_region = new.provider_id.is_none() && old.region() != new.region();
    (changed_id && !was_just_initialised) || changed_region
}
