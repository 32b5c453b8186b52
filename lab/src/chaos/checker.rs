//! Judges each version of each Node against what was really done to it and to its machine.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Journal;
use crate::Node;

/// The annotation with a Node's number in the fleet. Names are used again, and numbers are not.
pub(super) const NUMBER: &str = "lab.mooring.test/member";

const RECORD: &str = "mooring.node.cluster.x-k8s.io/last-move";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// A Node starts with the right primary, which moves only when its pin or the policy changes or its NIC is renumbered.
    SteadyPrimary,
    /// No Node is ever untainted without an InternalIP and a providerID.
    AddressesBeforePods,
    /// No Node is deleted whose machine exists.
    LiveNodesStay,
    /// No more chosen moves fall into any interval than the policy's budget, and each has its record.
    MoveBudget,
    /// Once the faults end, every Node comes to agree with its machine.
    Convergence,
    FlatMemory,
    /// A replica ends by itself only on losing its Lease.
    NoCrash,
    /// Once every Service has gone, the cloud holds nothing that was made for one.
    NoLeak,
    /// Traffic that reaches a machine goes on doing so, unless an operator's change to its Node or Service ends it.
    SteadyMembers,
    /// What was in the cloud before any Service stays as it was.
    ForeignUntouched,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub promise: Promise,
    pub detail: String,
}

/// What the checker has seen. It tells a run that passed from one in which nothing happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub versions: usize,
    pub initialised: usize,
    pub moves_with_cause: usize,
    pub chosen_moves: usize,
    /// By the controller.
    pub dead_nodes_deleted: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    #[default]
    Stays,
    MachineDead,
    DeletedByHand,
}

/// The policy's `moves.budget` and `moves.interval`.
#[derive(Clone, Copy)]
pub struct Pace {
    pub budget: usize,
    pub interval: SignedDuration,
}

#[derive(Default)]
struct Account {
    settled: Option<String>,
    /// The primaries for which there has been a cause since, oldest first. The controller may skip some.
    due: VecDeque<String>,
    fate: Fate,
}

#[derive(Default)]
struct State {
    accounts: HashMap<usize, Account>,
    /// While it is set, every move is a chosen one.
    pace: Option<Pace>,
    /// When each chosen move was sent, by its record, in the order in which they landed.
    chosen_moves: Vec<Timestamp>,
    violations: Vec<Violation>,
    tally: Tally,
}

/// It must be told of a cause before the cause takes effect.
#[derive(Clone)]
pub(super) struct Checker {
    state: Arc<Mutex<State>>,
    journal: Journal,
}

impl Checker {
    pub fn new(journal: Journal) -> Self {
        Self { state: Arc::default(), journal }
    }

    pub fn allow_primary(&self, number: usize, primary: IpAddr) {
        self.state().accounts.entry(number).or_default().due.push_back(primary.to_string());
    }

    pub fn set_pace(&self, pace: Option<Pace>) {
        self.state().pace = pace;
    }

    pub fn set_fate(&self, number: usize, fate: Fate) {
        self.state().accounts.entry(number).or_default().fate = fate;
    }

    /// Once all has converged, a cause that was skipped excuses no later move.
    pub fn forget_causes(&self) {
        self.state().accounts.values_mut().for_each(|account| account.due.clear());
    }

    pub fn on_version(&self, node: &Node) {
        self.state().tally.versions += 1;
        if !node.is_initialised() {
            return;
        }
        let Some(primary) = node.primary().filter(|_| node.provider_id().is_some()) else {
            return self.violate(Promise::AddressesBeforePods, format!("untainted too early: {node:?}"));
        };
        let mut state = self.state();
        let account = state.accounts.entry(number_of(node)).or_default();
        let before = account.settled.replace(primary.to_owned());
        if before.as_deref() == Some(primary) {
            return;
        }
        let Some(position) = account.due.iter().position(|due| due == primary) else {
            let detail = format!("the primary went from {before:?} to {primary}, with {:?} due: {node:?}", account.due);
            drop(state);
            return self.violate(Promise::SteadyPrimary, detail);
        };
        account.due.drain(..=position);
        state.tally.initialised += usize::from(before.is_none());
        state.tally.moves_with_cause += usize::from(before.is_some());
        if let Some(pace) = state.pace.filter(|_| before.is_some())
            && let Err(detail) = state.count_chosen_move(node, pace)
        {
            drop(state);
            self.violate(Promise::MoveBudget, detail);
        }
    }

    pub fn on_deletion(&self, node: &Node) {
        let fate = self.state().accounts.remove(&number_of(node)).unwrap_or_default().fate;
        match fate {
            Fate::Stays => self.violate(Promise::LiveNodesStay, format!("deleted while its machine exists: {node:?}")),
            Fate::MachineDead => self.state().tally.dead_nodes_deleted += 1,
            Fate::DeletedByHand => {}
        }
    }

    pub fn violate(&self, promise: Promise, detail: String) {
        let violation = Violation { promise, detail };
        self.journal.note(format_args!("VIOLATION {violation}"));
        self.state().violations.push(violation);
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.state().violations.clone()
    }

    pub fn tally(&self) -> Tally {
        self.state().tally
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    /// A move lands after its record's time and before it is seen here, so a watcher that lags raises no false alarm.
    fn count_chosen_move(&mut self, node: &Node, pace: Pace) -> Result<(), String> {
        let record = node.annotation(RECORD).and_then(|text| serde_json::from_str::<Value>(text).ok());
        let record = record.filter(|record| record["to"][0].as_str() == node.primary());
        let sent = record.and_then(|record| record["time"].as_str()?.parse().ok());
        self.chosen_moves.push(sent.ok_or_else(|| format!("a move has no record: {node:?}"))?);
        self.tally.chosen_moves += 1;
        let now = Timestamp::now();
        let recent = self.chosen_moves.iter().filter(|&&sent| now.duration_since(sent) < pace.interval).count();
        if recent > pace.budget {
            Err(format!("{recent} moves within {:#}, the last {node:?}", pace.interval))
        } else {
            Ok(())
        }
    }
}

pub(super) fn number_of(node: &Node) -> usize {
    node.annotation(NUMBER).and_then(|text| text.parse().ok()).expect("the fleet registered this Node")
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.detail)
    }
}
