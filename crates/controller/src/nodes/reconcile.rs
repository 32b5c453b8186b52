//! Acts on the latest observation of one Node's machine: decides, reports, and starts the write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_core::{MoveCause, Outcome, primary_of};
use mooring_k8s::events::Severity;

use super::requests::REFUSED_REASON;
use super::state::{NodeController, Write};
use super::tracked::{Departure, PendingMove, TrackedNode, Unsettled};
use super::update::{Update, withdrawal};
use crate::action::{Reasons, Request};
use crate::controller::Context;
use crate::moves::{HALT_REASON, MoveHold};

/// A cloud's caches can miss an address for a moment.
const CONFIRMATION_DELAY: Duration = Duration::from_secs(5);
/// A guest's report often lacks an address for a moment, as while it reboots.
const HOLD_WORTH_A_CONDITION: Duration = Duration::from_secs(30);
const CONFLICT_REASON: &str = "AddressConflict";
const CONTESTED: &str = "Another writer keeps changing this Node's addresses back, so Mooring leaves them alone for \
    30 minutes. Fix: stop the other cloud controller manager, or give it --controllers=*,-cloud-node,-cloud-node-lifecycle; \
    and check that kubelet runs with --cloud-provider=external";

/// What becomes of a Node's decision.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    /// The facts are incomplete.
    Held,
    /// The pin, annotation or policy cannot be met.
    Refused,
    UpToDate,
    DryRun,
    /// The primary has left the machine, and moves only if a read from this time on agrees.
    AwaitsConfirmation(Instant),
    /// Another writer keeps undoing our writes.
    Contested,
    Write,
}

/// Something to say about a Node for as long as it holds.
struct Condition {
    severity: Severity,
    reason: &'static str,
    message: String,
}

impl NodeController {
    pub(super) fn reconcile(&mut self, name: &Arc<str>, context: &mut Context<'_>) {
        // A Node that is not current is queued again once it is.
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.is_current()) else { return };
        tracked.show_machine_to(&mut self.fleet, context.now);
        let Some(observation) = tracked.observation.take() else { return };
        let (node, machine) = (tracked.node.clone(), observation.machine.unpack());
        let decided = self.decide(&node, &machine, context);
        let update = Update::plan(node, observation, &machine, decided, &self.settings.labels, context.now);
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        tracked.is_decided = true;

        let verdict = judge(tracked, &update, context);
        match verdict {
            Verdict::Refused => tracked.count_as(Some(Unsettled::Refused), context.metrics),
            Verdict::Contested => tracked.count_as(Some(Unsettled::Contested), context.metrics),
            _ => tracked.count_as_waiting_if_new(context.metrics),
        }
        note_problem(tracked, &update, verdict, context.now.instant);
        let addresses = if verdict == Verdict::Write { update.addresses() } else { &update.node.addresses };
        let primary = primary_of(addresses, None).filter(|_| update.node.is_initialised() || verdict == Verdict::Write);
        let network = primary.and_then(|primary| machine.network_of(primary));
        tracked.network = network.map(|network| self.networks.join(network));
        context.suppose_addresses(name, (verdict == Verdict::DryRun).then(|| update.addresses()));
        let must_withdraw = tracked.unanswered.is_some() && verdict != Verdict::Write;
        let will_write = verdict == Verdict::Write || must_withdraw;
        let held = self.rollout.hold(name).map(MoveHold::code);
        report(tracked, conditions(&update, verdict), held, will_write, context);
        tracked.is_writing = will_write;
        if must_withdraw {
            let id = context.request(Request::Patch(withdrawal(&update.node)));
            self.writes.insert(id, Write::Withdrawal(update.node.clone()));
        }
        if update.is_granted_move() {
            match verdict {
                Verdict::Write => self.rollout.on_write_sent(name),
                _ => self.rollout.on_failure(name, context.now.instant),
            }
        }
        match verdict {
            Verdict::Held | Verdict::Refused => self.retry(name, context.now),
            Verdict::AwaitsConfirmation(time) => self.rereads.set(name, time),
            // The withdrawal may fail too, and its retries must slow down.
            Verdict::UpToDate | Verdict::DryRun | Verdict::Contested if must_withdraw => {}
            Verdict::UpToDate | Verdict::DryRun | Verdict::Contested => tracked.failures = 0,
            Verdict::Write => {
                // The addresses are claimed at once, so that no other Node in this batch is given the same trusted pin.
                self.fleet.set_published(name, update.addresses());
                let id = context.request(Request::Patch(update.patches()));
                self.writes.insert(id, Write::Update(Box::new(update)));
            }
        }
        self.report_later(name, context);
    }
}

fn judge(tracked: &mut TrackedNode, update: &Update, context: &Context<'_>) -> Verdict {
    // Any verdict that does not put it back ends the wait for a confirmation.
    let earlier_move = tracked.pending_move.take();
    match update.decision.outcome {
        Outcome::Hold(_) => return Verdict::Held,
        Outcome::Refuse(_) => return Verdict::Refused,
        Outcome::Publish(_) => {}
    }
    let is_dry_run = context.cache.is_dry_run;
    // Our own mark on the Node is not worth a line in a dry run.
    let changes_mark = update.changes_labels_pending() && !is_dry_run;
    if update.writes.is_empty() && !changes_mark {
        tracked.agree_to(&update.node.addresses);
        tracked.settle_pin(&update.node);
        return Verdict::UpToDate;
    }
    if is_dry_run {
        return Verdict::DryRun;
    }
    tracked.pending_move = pending_move(earlier_move, update, context.now.instant);
    if let Some(pending) = &tracked.pending_move
        && update.observation.read_at < pending.confirm_at
    {
        return Verdict::AwaitsConfirmation(pending.confirm_at);
    }
    let replaces_addresses = update.writes.addresses.is_some() && update.node.is_initialised();
    if replaces_addresses && !tracked.contest.may_write(context.now.instant) {
        return Verdict::Contested;
    }
    tracked.agree_to(update.addresses());
    Verdict::Write
}

fn note_problem(tracked: &mut TrackedNode, update: &Update, verdict: Verdict, now: Instant) {
    match &update.decision.outcome {
        Outcome::Refuse(refusal) => tracked.set_problem(refusal.code(), refusal.to_string(), now),
        Outcome::Hold(hold) if !hold.is_routine() => {
            tracked.set_problem(hold.code(), hold.to_string(), now + HOLD_WORTH_A_CONDITION);
        }
        _ if verdict == Verdict::Contested => tracked.set_problem(CONFLICT_REASON, CONTESTED.to_owned(), now),
        _ => tracked.problem = None,
    }
}

/// One read can be wrong, so a primary that has left the machine must be seen to have left again after a delay.
fn pending_move(earlier: Option<Box<PendingMove>>, update: &Update, now: Instant) -> Option<Box<PendingMove>> {
    let left_machine = update.decision.moves.iter().filter(|moved| moved.cause == MoveCause::LeftMachine);
    let departures: Vec<_> = left_machine.map(|moved| Departure { from: moved.from, to: moved.to }).collect();
    match earlier {
        _ if departures.is_empty() => None,
        Some(pending) if pending.departures == departures => Some(pending),
        _ => Some(Box::new(PendingMove { departures, confirm_at: now + CONFIRMATION_DELAY })),
    }
}

fn conditions(update: &Update, verdict: Verdict) -> Vec<Condition> {
    let mut conditions = Vec::new();
    let mut add = |severity, reason, message| conditions.push(Condition { severity, reason, message });
    for warning in &update.decision.warnings {
        add(Severity::Warning, warning.code(), warning.to_string());
    }
    match &update.decision.outcome {
        Outcome::Hold(hold) if hold.is_routine() => add(Severity::Routine, hold.code(), hold.to_string()),
        Outcome::Hold(hold) => add(Severity::Warning, hold.code(), hold.to_string()),
        Outcome::Refuse(refusal) => add(Severity::Warning, refusal.code(), refusal.to_string()),
        Outcome::Publish(_) => {}
    }
    match verdict {
        Verdict::DryRun => add(Severity::Routine, "DryRun", update.describe_dry_run()),
        Verdict::Contested => add(Severity::Warning, CONFLICT_REASON, CONTESTED.to_owned()),
        _ => {}
    }
    conditions
}

/// Records the conditions that are new, and forgets those that have ended.
/// `held` is the reason of the Node's held move, which the rollout reports.
fn report(
    tracked: &mut TrackedNode,
    conditions: Vec<Condition>,
    held: Option<&'static str>,
    will_write: bool,
    context: &mut Context<'_>,
) {
    // These tell of something that happened, and so are never over.
    let mut still_true = vec!["PrimaryAddressChanged", "PrimaryAddressGuessed", HALT_REASON, REFUSED_REASON];
    still_true.extend(held);
    still_true.extend(conditions.iter().map(|condition| condition.reason));
    if will_write {
        // The write may fail as the last one did, and that must not be said again.
        still_true.push("NodeUpdateFailed");
    } else {
        tracked.said.keep_only(conditions.iter().map(|condition| &condition.message));
    }
    tracked.end_warnings(Reasons::AllBut(still_true), context);
    for Condition { severity, reason, message } in conditions {
        if tracked.said.is_new(&message) {
            tracked.record(severity, reason, message, context);
        }
    }
}
