//! One Node in the rollout, and its claim on the budget.

use std::sync::Arc;
use std::time::Instant;

use mooring_core::{Policy, When};
use mooring_k8s::NodeRecord;

use super::hold::MoveHold;
use super::ledger::{Halt, Ledger};
use super::wanted::{Probe, WantedMove};

/// A Node that is to move.
pub(super) struct Mover {
    pub node: Arc<NodeRecord>,
    pub wanted: WantedMove,
    pub when: When,
    pub rank: Rank,
    pub turn: Turn,
    /// A write of this turn got no answer.
    pub may_yet_land: bool,
    /// `None` until a review has held it.
    pub hold: Option<MoveHold>,
}

/// The lowest moves first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Cordoned,
    Worker,
    ControlPlane,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Turn {
    Waiting,
    Probing(Probe),
    Granted { until: Instant },
    Writing { granted_until: Instant },
}

impl Mover {
    pub fn new(node: &Arc<NodeRecord>, wanted: WantedMove, policy: &Policy) -> Self {
        let (when, rank) = (policy.when_for(&node.labels), Rank::of(node));
        Self { node: node.clone(), wanted, when, rank, turn: Turn::Waiting, may_yet_land: false, hold: None }
    }

    /// Says whether the change may bear on its turn.
    pub fn update(&mut self, node: &Arc<NodeRecord>, policy: &Policy) -> bool {
        let old = std::mem::replace(&mut self.node, node.clone());
        let may_matter = old.labels != node.labels || old.unschedulable != node.unschedulable;
        if may_matter {
            (self.when, self.rank) = (policy.when_for(&node.labels), Rank::of(node));
        }
        may_matter
    }

    /// What stops the move whatever the budget. Nothing stops an undo, which is the way out of a halt.
    pub fn gate(&self, halts: &[Halt]) -> Option<MoveHold> {
        if self.wanted.is_undo() {
            None
        } else if self.when == When::Approved && self.wanted.request.is_none() {
            Some(MoveHold::AwaitsApproval)
        } else if let Some(halt) = halts.iter().find(|halt| halt.stops(&self.node)) {
            Some(MoveHold::Halted { by: halt.node.clone() })
        } else if self.when == When::Cordoned && !self.node.unschedulable {
            Some(MoveHold::AwaitsCordon)
        } else {
            None
        }
    }

    /// A write that may yet land goes on using the budget.
    pub fn end_turn(&mut self, ledger: &mut Ledger, now: Instant) {
        self.turn = Turn::Waiting;
        if std::mem::take(&mut self.may_yet_land) && !self.wanted.is_undo() {
            ledger.add_unanswered(now);
        }
    }

    pub fn is_writing(&self) -> bool {
        matches!(self.turn, Turn::Writing { .. })
    }

    pub fn granted_until(&self) -> Option<Instant> {
        match self.turn {
            Turn::Granted { until } => Some(until),
            _ => None,
        }
    }
}

impl Rank {
    fn of(node: &NodeRecord) -> Self {
        if node.is_control_plane() {
            Self::ControlPlane
        } else if node.unschedulable {
            Self::Cordoned
        } else {
            Self::Worker
        }
    }
}

/// The places of the budget, handed out in the order of the waiting Nodes.
pub(super) struct Places {
    total: usize,
    /// By moves that have been made.
    spent: usize,
    /// By those, and by turns.
    taken: usize,
}

impl Places {
    pub fn new(total: usize, spent: usize, in_turn: usize) -> Self {
        Self { total, spent, taken: spent + in_turn }
    }

    pub fn are_spent(&self) -> bool {
        self.spent >= self.total
    }

    /// A control-plane Node moves only after an interval with no other move, which shows whether those did harm.
    pub fn take(&mut self, rank: Rank) -> bool {
        let is_free = if rank == Rank::ControlPlane { self.taken == 0 } else { self.taken < self.total };
        // Nobody passes a Node that must wait, or a control-plane Node might wait for ever.
        self.taken = if is_free { self.taken + 1 } else { self.total.max(self.taken) };
        is_free
    }
}
