//! Writes what a Node says about itself: the `AddressProblem` condition, and the answer to a request.
//!
//! These need no read of the machine, and are sent only while few other writes are under way.

use std::sync::Arc;
use std::time::Duration;

use mooring_k8s::node::moves::{
    Acceptance, MoveRequest, PROBLEM_CONDITION, REFUSAL_ANNOTATION, REQUEST_ANNOTATION, SIZE_LIMIT, to_annotation,
};
use mooring_k8s::{ApiError, NodeRecord};
use serde_json::{Value, json};

use super::requests;
use super::state::{NodeController, Write};
use super::tracked::TrackedNode;
use crate::action::{Patch, Patches, Request};
use crate::controller::Context;

/// Thousands of moves may be held at once, and the rest of the writes stay free for new Nodes.
const CONCURRENT_REPORTS: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(30);

impl NodeController {
    /// Queues the Node if what it shows is out of date.
    pub(super) fn report_later(&mut self, name: &Arc<str>, context: &Context<'_>) {
        let Some(tracked) = self.nodes.get(name) else { return };
        if let Some(problem) = tracked.problem.as_ref().filter(|problem| context.now.instant < problem.show_at) {
            self.report_retries.set(name, problem.show_at);
        }
        if self.report_patch(tracked, context).is_none() {
            return;
        }
        // A condition that is no longer true misleads more than one that is yet to come.
        if tracked.problem.is_some() || self.rollout.wanted(name).is_some() {
            self.unreported.push_back(name.clone());
        } else {
            self.unreported.push_front(name.clone());
        }
    }

    pub(super) fn send_reports(&mut self, context: &mut Context<'_>) {
        while let Some(name) = self.report_retries.pop_due(context.now.instant) {
            self.unreported.push_back(name);
        }
        context.wake_at(self.report_retries.next_due());
        let most = CONCURRENT_REPORTS.min(self.settings.concurrent_writes.div_ceil(2));
        while self.writes.len() < most
            && let Some(name) = self.unreported.pop_front()
        {
            // A Node that is not current is queued again once it is.
            let Some(tracked) = self.nodes.get(&name).filter(|tracked| tracked.is_current()) else { continue };
            let Some(patch) = self.report_patch(tracked, context) else { continue };
            let node = tracked.node.clone();
            let id = context.request(Request::Patch(Patches::of_node(&node, vec![Patch::StrategicStatus(patch)])));
            self.writes.insert(id, Write::Report(node));
            self.nodes.entry(name).and_modify(|tracked| tracked.is_writing = true);
        }
    }

    pub(super) fn on_report_failed(&mut self, name: &Arc<str>, error: &ApiError, context: &Context<'_>) {
        if self.report_errors.is_change(error.code()) {
            tracing::warn!(
                kind = "Node",
                name = &**name,
                "The Node's condition or request cannot be written, and will be tried again: {error}"
            );
        }
        self.report_retries.set(name, context.now.instant + RETRY_AFTER);
    }

    fn report_patch(&self, tracked: &TrackedNode, context: &Context<'_>) -> Option<Value> {
        if context.cache.is_dry_run {
            return None;
        }
        let annotations = answer_patch(tracked).or_else(|| self.acceptance_patch(&tracked.node, context));
        let condition = self.condition_patch(tracked, context);
        let mut patch = None;
        if let Some(annotations) = annotations {
            patch.get_or_insert(json!({}))["metadata"] = json!({"annotations": annotations});
        }
        if let Some(condition) = condition {
            patch.get_or_insert(json!({}))["status"] = json!({"conditions": [condition]});
        }
        patch
    }

    fn acceptance_patch(&self, node: &NodeRecord, context: &Context<'_>) -> Option<Value> {
        let request = node.move_request()?.ok().filter(|request| request.accepted.is_none())?;
        let is_checked = self.rollout.wanted(&node.name)?.request.as_ref() == Some(&request.id);
        let waits = is_checked && self.rollout.hold(&node.name).is_some();
        let interval_seconds = context.cache.policy.guards().interval.as_secs().try_into().unwrap_or(u32::MAX);
        let accepted = MoveRequest { accepted: Some(Acceptance { interval_seconds }), ..request.clone() };
        waits.then(|| json!({REQUEST_ANNOTATION: to_annotation(&accepted)}))
    }

    fn condition_patch(&self, tracked: &TrackedNode, context: &Context<'_>) -> Option<Value> {
        let node = &tracked.node;
        if let Some(problem) = &tracked.problem {
            let is_due = problem.show_at <= context.now.instant;
            return is_due.then(|| set_condition(node, problem.reason, &problem.message, context)).flatten();
        }
        // What an earlier leader wrote stands until this one has decided for itself.
        if !tracked.is_decided {
            return None;
        }
        let Some(wanted) = self.rollout.wanted(&node.name) else {
            return node.problem().map(|_| json!({"type": PROBLEM_CONDITION, "$patch": "delete"}));
        };
        let hold = self.rollout.hold(&node.name).filter(|_| !wanted.is_undo())?;
        set_condition(node, hold.code(), &wanted.describe_hold(hold), context)
    }
}

/// `None` if the Node says so already.
fn set_condition(node: &NodeRecord, reason: &str, message: &str, context: &Context<'_>) -> Option<Value> {
    // No more is read back, and a message that never compared equal would be written for ever.
    let message = &message[..message.floor_char_boundary(SIZE_LIMIT)];
    if node.problem().is_some_and(|problem| problem.reason == reason && problem.message == message) {
        return None;
    }
    let now = format!("{:.0}", context.now.wall);
    let mut condition = json!({
        "type": PROBLEM_CONDITION, "status": "True", "reason": reason, "message": message, "lastHeartbeatTime": now,
    });
    if node.problem().is_none() {
        condition["lastTransitionTime"] = now.into();
    }
    Some(condition)
}

fn answer_patch(tracked: &TrackedNode) -> Option<Value> {
    let answer = tracked.answer.as_ref().filter(|answer| requests::id_of(&tracked.node) == Some(&answer.request))?;
    Some(json!({REQUEST_ANNOTATION: null, REFUSAL_ANNOTATION: answer.refusal.as_ref().map(to_annotation)}))
}
