//! Puts each Node's decision through the guards on moves, and acts on what the rollout says.

use std::sync::Arc;

use mooring_core::{Cause, Decision, Machine, decide_in_stages, primaries_of};
use mooring_k8s::NodeRecord;
use mooring_k8s::events::Severity;
use mooring_k8s::node::moves::MoveRecord;

use super::requests::{self, RequestAnswer};
use super::state::NodeController;
use super::update::{Decided, PlannedMove};
use crate::action::{Request, RequestId};
use crate::controller::Context;
use crate::machines::Lane;
use crate::moves::{Change, HALT_MESSAGE, HALT_REASON, MoveHold, Trade, WantedMove};

impl NodeController {
    /// What the Node is to get now: a chosen move only if it has been granted.
    pub(super) fn decide(&mut self, node: &Arc<NodeRecord>, machine: &Machine, context: &mut Context<'_>) -> Decided {
        let (facts, policy, now) = (node.facts_at(context.now.wall), &context.cache.policy, context.now.instant);
        let tracked = &self.nodes[&node.name];
        let stages = decide_in_stages(&facts, tracked.earlier_pin.as_deref(), machine, policy, &self.fleet);
        if context.cache.is_dry_run {
            let guarded_by = stages.chosen.is_some().then(|| policy.when_for(&node.labels));
            let decision = stages.chosen.map_or(stages.unguarded, |chosen| chosen.decision);
            return Decided { decision, moved: None, guarded_by };
        }
        if let Some(cause) = stages.cause {
            // The rest is decided again once this has been written.
            self.rollout.on_failure(&node.name, now);
            let mut moved = self.plan_move(node, &stages.unguarded, cause, None, context);
            moved.has_sequel = stages.chosen.is_some();
            return Decided { decision: stages.unguarded, moved: Some(moved), guarded_by: None };
        }

        let mut wanted = stages
            .chosen
            .as_ref()
            .map(|chosen| (WantedMove::new(node, &chosen.decision, chosen.cause), chosen.decision.clone()));
        if let Some(request) = tracked.open_request() {
            match requests::check(request, node, &stages, machine, &self.fleet, context) {
                Ok(requested) => wanted = Some(requested),
                Err(answer) => self.answer(&node.name, answer, context),
            }
        }
        self.rollout.want(node, wanted.as_ref().map(|(wanted, _)| wanted.clone()), now);
        match wanted.filter(|_| self.rollout.may_write(&node.name, now)) {
            Some((wanted, decision)) => {
                let moved = self.plan_move(node, &decision, wanted.cause, Some(&wanted), context);
                Decided { decision, moved: Some(moved), guarded_by: None }
            }
            None => Decided { decision: stages.unguarded, moved: None, guarded_by: None },
        }
    }

    fn plan_move(
        &self,
        node: &NodeRecord,
        decision: &Decision,
        cause: Cause,
        granted: Option<&WantedMove>,
        context: &Context<'_>,
    ) -> PlannedMove {
        let record = MoveRecord {
            from: primaries_of(&node.addresses),
            to: primaries_of(decision.addresses().unwrap_or_default()),
            cause,
            time: context.now.wall,
            paced: self.rollout.paced_move(node, granted.map(|wanted| wanted.cause), context.now),
        };
        let ends_request = granted.is_some_and(|wanted| wanted.request.is_some());
        PlannedMove { record, is_granted: granted.is_some(), ends_request, has_sequel: false }
    }

    /// Takes note of a move that has landed. `node` is as it was before.
    pub(super) fn on_moved(&mut self, node: &NodeRecord, moved: &PlannedMove, context: &mut Context<'_>) {
        let Some(latest) = self.nodes.get(&node.name).map(|tracked| tracked.node.clone()) else { return };
        if moved.is_granted {
            self.rollout.on_moved(node, moved.record.paced.as_ref(), context.now.instant);
            self.rollout.see(&latest, context.now);
        }
        let is_asked = node.move_request().is_some() && !moved.ends_request;
        // Under `when: approved`, a Node that has gone back is held again.
        let is_back = moved.record.cause == Cause::Undo;
        if moved.has_sequel || is_asked || is_back || self.rollout.wanted(&node.name).is_some() {
            context.read_machine(&node.name, Lane::Fresh);
        }
    }

    pub(super) fn review_moves(&mut self, context: &mut Context<'_>) {
        let now = context.now.instant;
        let has_survey_ended = self.survey.end_if_done(self.routine.is_empty(), now);
        if !has_survey_ended && self.rollout.next_review().is_none_or(|due| now < due) {
            return;
        }
        let was_halted = context.metrics.moves_halted.get() > 0;
        for (name, change) in self.rollout.review(self.nodes.len(), self.survey.is_over(), now) {
            self.on_change(&name, change, context);
        }
        if was_halted && !self.rollout.is_halted() {
            tracing::info!("Chosen moves are no longer halted");
        }
        context.metrics.moves_halted.set(self.rollout.is_halted().into());
        for code in MoveHold::CODES {
            let held = self.rollout.holds().filter(|hold| hold.code() == code).count();
            context.metrics.moves_held.get_or_create(&[("reason", code)]).set(held as i64);
        }
    }

    pub(super) fn on_probed(&mut self, id: RequestId, failed: Option<Trade>, context: &mut Context<'_>) {
        let Some((name, probe)) = self.probes.remove(&id) else { return };
        if let Some(change) = self.rollout.on_probed(&name, &probe, failed, context.now.instant) {
            self.on_change(&name, change, context);
        }
    }

    fn on_change(&mut self, name: &Arc<str>, change: Change, context: &mut Context<'_>) {
        match change {
            Change::Probe(probe) => {
                let id = context.request(Request::Probe(probe.clone()));
                self.probes.insert(id, (name.clone(), probe));
            }
            Change::Granted => context.read_machine(name, Lane::Fresh),
            Change::Held(hold) => self.on_held(name, &hold, context),
            Change::Halts => {
                if let Some(tracked) = self.nodes.get_mut(name) {
                    tracked.record(Severity::Warning, HALT_REASON, HALT_MESSAGE.to_owned(), context);
                }
            }
        }
    }

    fn on_held(&mut self, name: &Arc<str>, hold: &MoveHold, context: &mut Context<'_>) {
        let (Some(tracked), Some(wanted)) = (self.nodes.get_mut(name), self.rollout.wanted(name)) else { return };
        let message = wanted.describe_hold(hold);
        // A request waits only for its turn. One that outlived a longer hold would take everyone by surprise.
        if let Some(request) = wanted.request.clone().filter(|_| *hold != MoveHold::AwaitsTurn) {
            self.answer(
                name,
                RequestAnswer::refusal(request, hold.code(), format!("The move is held. {hold}")),
                context,
            );
            return;
        }
        // An earlier leader may have said it already.
        if tracked.node.problem().is_none_or(|problem| problem.message != message) {
            tracked.record(Severity::Warning, hold.code(), message, context);
        }
        self.report_later(name, context);
    }

    /// Ends the Node's request without a move.
    pub(super) fn answer(&mut self, name: &Arc<str>, answer: RequestAnswer, context: &mut Context<'_>) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        if let Some(refusal) = &answer.refusal {
            let message = format!("A request to move this Node is refused. {}", refusal.message);
            tracked.record(Severity::Warning, requests::REFUSED_REASON, message, context);
        }
        tracked.answer = Some(Box::new(answer));
        self.unreported.push_front(name.clone());
    }
}
