//! Whose turn it is to move.
//!
//! ```text
//! Waiting ─ the guards allow ─▶ Probing ─ the new address answers ─▶ Granted ─ a fresh read agrees ─▶ Writing
//! ```
//!
//! A turn uses one place of the budget from its start. One that ends without a move sends the Node to the back.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_core::{Cause, Policy};
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::PacedMove;

use super::hold::MoveHold;
use super::ledger::{Halt, Ledger};
use super::mover::{Mover, Places, Turn};
use super::wanted::{Probe, Trade, WantedMove};
use crate::time::Now;

/// It bounds the probes, and keeps a large budget or an undo from granting more than can be written in time.
const CONCURRENT_TURNS: usize = 64;
/// A granted move must be under way within this time, so that its probe is recent and its place is not blocked.
const GRANT_TIME: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(120);
/// A review looks at every waiting Node, so changes are gathered for it.
const GATHERING_TIME: Duration = Duration::from_millis(100);
/// Some halts end with time alone.
const REVIEW_DURING_HALT: Duration = Duration::from_secs(60);

pub(crate) struct Rollout {
    policy: Arc<Policy>,
    fingerprint: String,
    ledger: Ledger,
    movers: BTreeMap<Arc<str>, Mover>,
    /// They outlast the move that was wanted, or a Node could keep the first place by changing its mind.
    setbacks: BTreeMap<Arc<str>, Setback>,
    /// As of the last review.
    halts: Vec<Halt>,
    /// It includes those whose result is no longer wanted.
    probes_running: usize,
    review_at: Option<Instant>,
}

struct Setback {
    count: u32,
    retry_at: Instant,
    /// `None` if the turn ended for a reason that speaks for itself.
    hold: Option<MoveHold>,
    /// The move that `hold` and `retry_at` are about.
    wanted: WantedMove,
}

/// What a review finds for a Node that waits.
enum Verdict {
    MayStart,
    Held(MoveHold),
    /// Not every Node has been decided, so the order is not known yet.
    TooEarly,
}

/// What a review asks of its caller.
pub(crate) enum Change {
    /// Answer with [`Rollout::on_probed`].
    Probe(Probe),
    /// Read the machine again. [`Rollout::may_write`] now allows the move.
    Granted,
    /// The move is held for a new reason.
    Held(MoveHold),
    /// This Node has begun to halt the others.
    Halts,
}

impl Rollout {
    pub fn new(policy: Arc<Policy>, now: Now) -> Self {
        Self {
            fingerprint: policy.fingerprint(),
            policy,
            ledger: Ledger::new(now),
            movers: BTreeMap::new(),
            setbacks: BTreeMap::new(),
            halts: Vec::new(),
            probes_running: 0,
            review_at: None,
        }
    }

    pub fn set_policy(&mut self, policy: Arc<Policy>, now: Instant) {
        let fingerprint = policy.fingerprint();
        if fingerprint == self.fingerprint {
            return;
        }
        for mover in self.movers.values_mut() {
            mover.when = policy.when_for(&mover.node.labels);
            if !mover.is_writing() {
                mover.end_turn(&mut self.ledger, now);
            }
        }
        (self.policy, self.fingerprint) = (policy, fingerprint);
        self.ledger.dismiss_halts();
        self.setbacks.clear();
        self.review_soon(now);
    }

    /// Takes in a Node's latest state.
    pub fn see(&mut self, node: &Arc<NodeRecord>, now: Now) {
        let mut matters = self.ledger.see(node, &self.fingerprint, now);
        if let Some(mover) = self.movers.get_mut(&node.name) {
            matters |= mover.update(node, &self.policy);
        }
        if matters {
            self.review_soon(now.instant);
        }
    }

    pub fn forget(&mut self, name: &str, now: Instant) {
        let mover = self.movers.remove(name);
        if mover.is_some() || self.ledger.latest(name).is_some() {
            self.review_soon(now);
        }
        if let Some(mut mover) = mover {
            mover.may_yet_land |= mover.is_writing();
            mover.end_turn(&mut self.ledger, now);
        }
        self.setbacks.remove(name);
        self.ledger.forget(name);
        self.halts.retain(|halt| *halt.node != *name);
    }

    /// Says which move the Node is to make by its latest decision, if any.
    pub fn want(&mut self, node: &Arc<NodeRecord>, wanted: Option<WantedMove>, now: Instant) {
        if self.movers.get(&node.name).map(|mover| &mover.wanted) == wanted.as_ref() {
            return;
        }
        self.end_turn(&node.name, None, now);
        self.movers.remove(&node.name);
        if let Some(wanted) = wanted {
            self.movers.insert(node.name.clone(), Mover::new(node, wanted, &self.policy));
        }
        self.review_soon(now);
    }

    pub fn wanted(&self, name: &str) -> Option<&WantedMove> {
        self.movers.get(name).map(|mover| &mover.wanted)
    }

    pub fn hold(&self, name: &str) -> Option<&MoveHold> {
        self.movers.get(name)?.hold.as_ref()
    }

    pub fn holds(&self) -> impl Iterator<Item = &MoveHold> {
        self.movers.values().filter_map(|mover| mover.hold.as_ref())
    }

    pub fn is_halted(&self) -> bool {
        !self.halts.is_empty()
    }

    /// `failed` is a trade whose old address answered and whose new one did not.
    pub fn on_probed(&mut self, name: &Arc<str>, probe: &Probe, failed: Option<Trade>, now: Instant) -> Option<Change> {
        self.probes_running -= 1;
        self.review_soon(now);
        let mover = self.movers.get_mut(name).filter(|mover| mover.turn == Turn::Probing(probe.clone()))?;
        let Some(Trade { old, new }) = failed else {
            mover.turn = Turn::Granted { until: now + GRANT_TIME };
            return Some(Change::Granted);
        };
        let [old, new] = [old, new].map(|ip| SocketAddr::new(ip, probe.port.get()));
        self.end_turn(name, Some(MoveHold::Unreachable { old, new }), now);
        None
    }

    /// The guards are checked once more, since the last review may be a moment old.
    pub fn may_write(&self, name: &str, now: Instant) -> bool {
        self.movers.get(name).is_some_and(|mover| {
            matches!(mover.turn, Turn::Granted { until } if now < until)
                && mover.gate(&self.present_halts(now)).is_none()
        })
    }

    /// What the record of a move made now is to say about the budget. Only a granted chosen move uses it.
    pub fn paced_move(&self, node: &NodeRecord, granted: Option<Cause>, now: Now) -> Option<PacedMove> {
        match granted {
            Some(cause) if cause.is_chosen() => Some(PacedMove {
                time: now.wall,
                policy: self.fingerprint.clone(),
                was_in_service: node.ready && !node.unschedulable,
                by_annotation: cause == Cause::Annotation,
            }),
            _ => self.ledger.latest(&node.name).cloned(),
        }
    }

    pub fn on_write_sent(&mut self, name: &str) {
        if let Some(mover) = self.movers.get_mut(name)
            && let Turn::Granted { until } = mover.turn
        {
            mover.turn = Turn::Writing { granted_until: until };
        }
    }

    /// The write lost a race with another client, and is about to be planned again.
    pub fn on_write_conflict(&mut self, name: &str, now: Instant) {
        if let Some(mover) = self.movers.get_mut(name)
            && let Turn::Writing { granted_until } = mover.turn
        {
            mover.turn = Turn::Granted { until: granted_until };
            self.review_soon(now);
        }
    }

    /// The turn goes on, since withdrawing a write that is merely slow would let no move land.
    pub fn on_write_unanswered(&mut self, name: &str, now: Instant) {
        if let Some(mover) = self.movers.get_mut(name) {
            mover.may_yet_land = true;
        }
        self.on_write_conflict(name, now);
    }

    /// The Node's machine could not be read, or the Node not written. That matters only during its turn.
    pub fn on_failure(&mut self, name: &Arc<str>, now: Instant) {
        self.end_turn(name, Some(MoveHold::Failed), now);
    }

    /// A granted move has landed. `node` is as it was before.
    pub fn on_moved(&mut self, node: &NodeRecord, paced: Option<&PacedMove>, now: Instant) {
        if let Some(paced) = paced.filter(|paced| self.ledger.latest(&node.name) != Some(paced)) {
            self.ledger.add(node, paced.clone(), now);
        }
        self.movers.remove(&node.name);
        self.setbacks.remove(&node.name);
        self.review_soon(now);
    }

    fn end_turn(&mut self, name: &Arc<str>, hold: Option<MoveHold>, now: Instant) {
        let Some(mover) = self.movers.get_mut(name).filter(|mover| mover.turn != Turn::Waiting) else { return };
        mover.end_turn(&mut self.ledger, now);
        let earlier = self.setbacks.get(name).map_or(0, |setback| setback.count);
        let delay = LONGEST_RETRY.min(FIRST_RETRY * 2_u32.pow(earlier.min(8)));
        let setback =
            Setback { count: earlier.saturating_add(1), retry_at: now + delay, hold, wanted: mover.wanted.clone() };
        self.setbacks.insert(name.clone(), setback);
        self.review_soon(now);
    }

    fn review_soon(&mut self, now: Instant) {
        let time = now + GATHERING_TIME;
        self.review_at = Some(self.review_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// When to call [`review`](Self::review).
    pub fn next_review(&self) -> Option<Instant> {
        self.review_at
    }

    /// A Node that an earlier policy moved, and that the present one moves away again, says nothing against it.
    fn present_halts(&self, now: Instant) -> Vec<Halt> {
        let mut halts = self.ledger.halts(now);
        halts.retain(|halt| self.has_moved_under_this_policy(&halt.node) || self.wanted(&halt.node).is_none());
        halts
    }

    fn has_moved_under_this_policy(&self, name: &str) -> bool {
        self.ledger.latest(name).is_some_and(|paced| paced.policy == self.fingerprint)
    }

    /// Starts the turns that the guards allow, and finds the reason why each other Node waits.
    ///
    /// `nodes` is the number that a share is taken of. Without `may_start`, only an undo gets a turn.
    pub fn review(&mut self, nodes: usize, may_start: bool, now: Instant) -> Vec<(Arc<str>, Change)> {
        let mut changes = self.review_halts(now);
        self.end_stale_turns(now);
        let guards = self.policy.guards();
        let in_use = self.ledger.budget_in_use(guards.interval, now);
        let in_turn = || self.movers.values().filter(|mover| mover.turn != Turn::Waiting);
        let chosen_in_turn = in_turn().filter(|mover| !mover.wanted.is_undo()).count();
        let mut turns = in_turn().count().max(self.probes_running);
        let mut places = may_start.then(|| Places::new(guards.budget(nodes), in_use.len(), chosen_in_turn));

        for name in self.waiting_in_order() {
            match self.judge(&self.movers[&name], places.as_mut(), now) {
                // The end of each turn and probe brings a review, at which the next can start.
                Verdict::MayStart if turns >= CONCURRENT_TURNS => {}
                Verdict::MayStart => {
                    turns += 1;
                    changes.push((name.clone(), self.start_turn(&name, now)));
                }
                Verdict::Held(hold) => {
                    let mover = self.movers.get_mut(&name).expect("a review removes no Node");
                    if mover.hold.replace(hold.clone()).as_ref() != Some(&hold) {
                        changes.push((name, Change::Held(hold)));
                    }
                }
                Verdict::TooEarly => {}
            }
        }
        self.review_at = self.next_change(in_use, now);
        changes
    }

    /// `places` is `None` while no chosen move may start.
    fn judge(&self, mover: &Mover, places: Option<&mut Places>, now: Instant) -> Verdict {
        let name = &mover.node.name;
        if let Some(hold) = mover.gate(&self.halts) {
            return Verdict::Held(hold);
        }
        let setback = self.setbacks.get(name).filter(|setback| setback.wanted == mover.wanted);
        if let Some(Setback { retry_at, hold: Some(hold), .. }) = setback
            && now < *retry_at
        {
            return Verdict::Held(hold.clone());
        }
        if mover.wanted.is_undo() {
            return Verdict::MayStart;
        }
        let Some(places) = places else { return Verdict::TooEarly };
        if !self.ledger.has_moved_within(name, self.policy.guards().interval, now) && places.take(mover.rank) {
            return Verdict::MayStart;
        }
        // While the places go round among turns that fail, the last failure is still the truest reason.
        let last_failure = setback.and_then(|setback| setback.hold.clone()).filter(|_| !places.are_spent());
        Verdict::Held(last_failure.unwrap_or(MoveHold::AwaitsTurn))
    }

    /// When time alone may next change a review's result. `budget_returns` are the times at which places come free.
    fn next_change(&self, budget_returns: Vec<Instant>, now: Instant) -> Option<Instant> {
        let mut times = Vec::from_iter(self.is_halted().then_some(now + REVIEW_DURING_HALT));
        if !self.movers.is_empty() {
            times.extend(budget_returns);
            times.extend(self.setbacks.values().map(|setback| setback.retry_at));
            times.extend(self.movers.values().filter_map(Mover::granted_until));
        }
        times.into_iter().filter(|&time| now < time).min()
    }

    fn review_halts(&mut self, now: Instant) -> Vec<(Arc<str>, Change)> {
        let halts = self.present_halts(now);
        let new = halts.iter().filter(|halt| !self.halts.contains(halt));
        let changes = new.map(|halt| (halt.node.clone(), Change::Halts)).collect();
        self.halts = halts;
        changes
    }

    fn end_stale_turns(&mut self, now: Instant) {
        let mut ended = Vec::new();
        for (name, mover) in self.movers.iter().filter(|(_, mover)| mover.turn != Turn::Waiting && !mover.is_writing())
        {
            if mover.gate(&self.halts).is_some() {
                ended.push((name.clone(), None));
            } else if mover.granted_until().is_some_and(|until| until <= now) {
                ended.push((name.clone(), Some(MoveHold::Failed)));
            }
        }
        for (name, hold) in ended {
            self.end_turn(&name, hold, now);
        }
    }

    /// Nodes that have had a turn under this policy come last, so that none can starve the others. Ties go by name.
    fn waiting_in_order(&self) -> Vec<Arc<str>> {
        let mut waiting: Vec<_> = self.movers.iter().filter(|(_, mover)| mover.turn == Turn::Waiting).collect();
        waiting.sort_by_cached_key(|&(name, mover)| {
            let setbacks = self.setbacks.get(name).map_or(0, |setback| setback.count);
            (self.has_moved_under_this_policy(name), setbacks, mover.rank)
        });
        waiting.into_iter().map(|(name, _)| name.clone()).collect()
    }

    fn start_turn(&mut self, name: &str, now: Instant) -> Change {
        let mover = self.movers.get_mut(name).expect("a review removes no Node");
        let Some(probe) = mover.wanted.probe(&mover.node).filter(|_| self.policy.guards().probe) else {
            mover.turn = Turn::Granted { until: now + GRANT_TIME };
            return Change::Granted;
        };
        self.probes_running += 1;
        mover.turn = Turn::Probing(probe.clone());
        Change::Probe(probe)
    }
}
