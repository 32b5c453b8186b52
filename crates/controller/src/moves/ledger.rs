//! The chosen moves that have been made: how much of the budget they use, and whether one of them halts the rest.
//!
//! A kubelet can write a record on its own Node. So a leader believes the moves that it made itself, and reads records
//! only for those of the leaders before it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::PacedMove;

use crate::time::Now;

/// A Node that turns not Ready this soon after its move halts the others.
const WATCH_TIME: Duration = Duration::from_secs(5 * 60);
/// The API server gives up on a write after a minute, and a record has the time at which its write was sent.
const LONGEST_WRITE: Duration = Duration::from_secs(60);
/// Two leaders' clocks may differ by this much. A record from further in the future counts as absent.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);
/// How long one Node halts the others on the word of its own record alone.
const LONGEST_UNWITNESSED_HALT: Duration = Duration::from_secs(3600);

pub(super) struct Ledger {
    /// The latest of each Node.
    moves: BTreeMap<Arc<str>, Entry>,
    /// When moves landed, or may, that `moves` lacks: those of deleted Nodes, and writes that got no answer.
    others: Vec<Instant>,
    started: Now,
}

struct Entry {
    paced: PacedMove,
    /// The write had landed by this time.
    landed_at: Instant,
    /// This leader made the move.
    is_witnessed: bool,
    /// The Node's `node-ips` annotation, if that asked for the move.
    annotation: Option<Box<str>>,
    health: Health,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    /// Whatever becomes of the Node halts nothing.
    Unwatched,
    Watched,
    /// It turned not Ready within [`WATCH_TIME`], and still is.
    Broken,
}

/// A Node that turned not Ready after its move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Halt {
    pub node: Arc<str>,
    /// If its own annotation moved it, it halts only the Nodes with the same one, or any kubelet could halt them all.
    only_annotation: Option<Box<str>>,
}

impl Halt {
    pub fn stops(&self, node: &NodeRecord) -> bool {
        self.only_annotation.is_none() || self.only_annotation == node.prefer
    }
}

impl Ledger {
    pub fn new(started: Now) -> Self {
        Self { moves: BTreeMap::new(), others: Vec::new(), started }
    }

    /// Takes in a Node's latest state, and says whether that changed anything here.
    pub fn see(&mut self, node: &NodeRecord, policy: &str, now: Now) -> bool {
        let was_inherited = self.inherit(node, policy, now).is_some();
        let Some(entry) = self.moves.get_mut(&node.name) else { return false };
        let before = entry.health;
        entry.health = match before {
            Health::Broken if node.ready => Health::Watched,
            Health::Watched if !node.ready && entry.is_to_blame(node, now.instant) => Health::Broken,
            same => same,
        };
        was_inherited || entry.health != before
    }

    /// Reads the record of an earlier leader's move. Such a write may still land after this leader's start.
    fn inherit(&mut self, node: &NodeRecord, policy: &str, now: Now) -> Option<()> {
        let paced = node.last_move()?.paced.as_ref()?;
        let is_news =
            self.moves.get(&node.name).is_none_or(|known| !known.is_witnessed && known.paced.time < paced.time);
        let is_from_before = paced.time.duration_since(self.started.wall) <= CLOCK_SKEW;
        let may_have_just_landed = now.instant <= self.started.instant + LONGEST_WRITE;
        if !is_news || !is_from_before || !may_have_just_landed {
            return None;
        }
        let age: Duration = now.wall.duration_since(paced.time).try_into().unwrap_or_default();
        let landed_at = now.instant.checked_sub(age.saturating_sub(LONGEST_WRITE))?;
        let mut entry = Entry::new(node, paced.clone(), landed_at);
        entry.is_witnessed = false;
        if paced.policy != policy {
            entry.health = Health::Unwatched;
        }
        self.moves.insert(node.name.clone(), entry);
        Some(())
    }

    /// `node` is as it was before the move.
    pub fn add(&mut self, node: &NodeRecord, paced: PacedMove, now: Instant) {
        self.moves.insert(node.name.clone(), Entry::new(node, paced, now));
    }

    /// A move whose write got no answer uses the budget, since it may yet land.
    pub fn add_unanswered(&mut self, now: Instant) {
        self.others.push(now + LONGEST_WRITE);
    }

    pub fn forget(&mut self, name: &str) {
        self.others.extend(self.moves.remove(name).map(|entry| entry.landed_at));
    }

    /// The operator has changed the policy, and so has answered the present halts.
    pub fn dismiss_halts(&mut self) {
        for entry in self.moves.values_mut().filter(|entry| entry.health == Health::Broken) {
            entry.health = Health::Unwatched;
        }
    }

    pub fn latest(&self, name: &str) -> Option<&PacedMove> {
        self.moves.get(name).map(|entry| &entry.paced)
    }

    /// A Node's record holds one move, so it must not make two in one interval.
    pub fn has_moved_within(&self, name: &str, interval: Duration, now: Instant) -> bool {
        self.moves.get(name).is_some_and(|entry| now < entry.landed_at + interval)
    }

    /// When each move that uses the budget now will stop doing so.
    pub fn budget_in_use(&mut self, interval: Duration, now: Instant) -> Vec<Instant> {
        self.others.retain(|&landed_at| now < landed_at + interval);
        let landings = self.moves.values().map(|entry| &entry.landed_at).chain(&self.others);
        landings.map(|&landed_at| landed_at + interval).filter(|&end| now < end).collect()
    }

    pub fn halts(&self, now: Instant) -> Vec<Halt> {
        let mut broken: Vec<_> = self.moves.iter().filter(|(_, entry)| entry.health == Health::Broken).collect();
        if let [(_, only)] = broken[..]
            && !only.is_witnessed
            && only.landed_at + LONGEST_UNWITNESSED_HALT <= now
        {
            broken.clear();
        }
        let halt =
            |(name, entry): (&Arc<str>, &Entry)| Halt { node: name.clone(), only_annotation: entry.annotation.clone() };
        broken.into_iter().map(halt).collect()
    }
}

impl Entry {
    fn new(node: &NodeRecord, paced: PacedMove, landed_at: Instant) -> Self {
        Self {
            landed_at,
            is_witnessed: true,
            annotation: paced.by_annotation.then(|| node.prefer.clone().unwrap_or_default()),
            health: if paced.was_in_service { Health::Watched } else { Health::Unwatched },
            paced,
        }
    }

    /// For a Node that is not Ready. If it turned so before this leader's time, its condition says when.
    fn is_to_blame(&self, node: &NodeRecord, now: Instant) -> bool {
        let turned_soon = |since| (self.paced.time.duration_until(since)).unsigned_abs() <= WATCH_TIME;
        match node.not_ready_since() {
            Some(since) if !self.is_witnessed => turned_soon(since),
            _ => now <= self.landed_at + WATCH_TIME,
        }
    }
}
