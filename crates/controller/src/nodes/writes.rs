//! What follows from the result of a write to a Node.

use std::sync::Arc;

use mooring_core::Cause;
use mooring_k8s::events::Severity;
use mooring_k8s::{ApiError, NodeRecord};

use super::state::{NodeController, Write};
use super::tracked::{TrackedNode, UnansweredWrite};
use super::update::{Observation, Update, list};
use crate::action::{PatchError, Reasons, Reply, Request, RequestId, is_outdated};
use crate::controller::Context;
use crate::machines::identity;
use crate::moves::{added_addresses, describe_move};

/// After this many lost races the machine is read again, since the observation is getting old.
const CONFLICTS_PER_OBSERVATION: u8 = 10;

/// How the writes of an [`Update`] ended.
enum UpdateResult {
    Written {
        version: String,
    },
    /// The Node changed meanwhile, and this is its state now.
    Conflict(Arc<NodeRecord>),
    Refused(ApiError),
    /// The patch may have landed, or may yet.
    Unanswered(PatchError),
}

impl NodeController {
    pub(super) fn on_reply(&mut self, id: RequestId, reply: Reply, context: &mut Context<'_>) {
        let Some(write) = self.writes.remove(&id) else { return };
        match (write, reply) {
            (Write::Update(update), Reply::Patched(Err(error))) if error.cause.code() == Some(409) => {
                // The watch may lag in a burst, so the Node is read directly.
                let id = context.request(Request::GetNode(update.node.name.clone()));
                self.writes.insert(id, Write::ReadAfterConflict(update));
            }
            (Write::Update(update), Reply::Patched(patched)) => {
                let result = match patched {
                    Ok(version) => UpdateResult::Written { version },
                    Err(error) if is_refusal(&error.cause) => UpdateResult::Refused(error.cause),
                    Err(error) => UpdateResult::Unanswered(error),
                };
                self.on_updated(*update, result, context);
            }
            (Write::ReadAfterConflict(update), Reply::Node(read)) => {
                self.on_updated(*update, read.map_or_else(UpdateResult::Refused, UpdateResult::Conflict), context);
            }
            (Write::Withdrawal(node), Reply::Patched(patched)) => self.on_withdrawn(&node, patched, context),
            (Write::Report(node), Reply::Patched(patched)) => self.on_reported(&node, patched, context),
            _ => unreachable!("each request has one kind of reply"),
        }
    }

    fn on_updated(&mut self, update: Update, result: UpdateResult, context: &mut Context<'_>) {
        let label = match result {
            UpdateResult::Written { .. } => "ok",
            UpdateResult::Conflict(_) => "conflict",
            UpdateResult::Refused(_) | UpdateResult::Unanswered(_) => "error",
        };
        context.metrics.node_writes.get_or_create(&[("result", label)]).inc();
        let (node, name) = (update.node.clone(), update.node.name.clone());
        self.tell_rollout_if_unwritten(&update, &result, context);
        let Some(tracked) = self.end_write(&update.node) else { return };
        match result {
            UpdateResult::Written { version } => {
                tracked.await_version(&version);
                tracked.unanswered = None;
                self.on_landed(&update, context);
            }
            UpdateResult::Conflict(latest) => {
                let is_same_machine =
                    latest.uid == update.node.uid && identity(&tracked.node) == identity(&update.node);
                let conflicts = update.observation.conflicts + 1;
                if is_same_machine && conflicts <= CONFLICTS_PER_OBSERVATION {
                    // A newer observation may have come meanwhile.
                    tracked.observation.get_or_insert(Observation { conflicts, ..update.observation });
                } else {
                    self.retry(&name, context.now);
                }
            }
            UpdateResult::Refused(error) => {
                report_failure(tracked, &error, context);
                self.retry(&name, context.now);
            }
            UpdateResult::Unanswered(PatchError { version, cause }) => {
                let first_patch_landed = *version != *update.node.resource_version;
                if first_patch_landed {
                    tracked.await_version(&version);
                }
                tracked.unanswered = Some(Box::new(UnansweredWrite { version, update }));
                report_failure(tracked, &cause, context);
                self.retry(&name, context.now);
            }
        }
        self.resume(&node, context);
    }

    fn tell_rollout_if_unwritten(&mut self, update: &Update, result: &UpdateResult, context: &Context<'_>) {
        if !update.is_granted_move() {
            return;
        }
        let (name, now) = (&update.node.name, context.now.instant);
        let is_gone = self.nodes.get(name).is_none_or(|tracked| tracked.node.uid != update.node.uid);
        match result {
            // Deleting the Node has ended its turn, and counted the write that was under way.
            _ if is_gone => {}
            UpdateResult::Written { .. } => {}
            UpdateResult::Conflict(_) => self.rollout.on_write_conflict(name, now),
            UpdateResult::Refused(_) => self.rollout.on_failure(name, now),
            UpdateResult::Unanswered(_) => self.rollout.on_write_unanswered(name, now),
        }
    }

    fn on_landed(&mut self, update: &Update, context: &mut Context<'_>) {
        if let Some(tracked) = self.nodes.get_mut(&update.node.name) {
            announce(tracked, update, context);
        }
        if let Some(moved) = &update.moved {
            self.on_moved(&update.node, moved, context);
        }
    }

    fn on_reported(&mut self, node: &NodeRecord, patched: Result<String, PatchError>, context: &mut Context<'_>) {
        let Some(tracked) = self.end_write(node) else { return };
        match patched {
            Ok(version) => tracked.await_version(&version),
            Err(error) if is_outdated(&error.cause) => {}
            Err(error) => self.on_report_failed(&node.name, &error.cause, context),
        }
        self.resume(node, context);
    }

    fn on_withdrawn(&mut self, node: &NodeRecord, patched: Result<String, PatchError>, context: &mut Context<'_>) {
        let Some(tracked) = self.end_write(node) else { return };
        match patched {
            Ok(version) => {
                tracked.unanswered = None;
                tracked.await_version(&version);
                tracing::info!(kind = "Node", name = &*node.name, "Withdrew a write that got no answer");
            }
            Err(error) if is_outdated(&error.cause) => {}
            Err(error) => {
                report_failure(tracked, &error.cause, context);
                self.retry(&node.name, context.now);
            }
        }
        self.resume(node, context);
    }

    /// `None` if the Node that was written has gone since.
    fn end_write(&mut self, written: &NodeRecord) -> Option<&mut TrackedNode> {
        let tracked = self.nodes.get_mut(&written.name).filter(|tracked| tracked.node.uid == written.uid)?;
        tracked.is_writing = false;
        Some(tracked)
    }

    /// Takes up what the watch and the reads brought while the Node was being written.
    fn resume(&mut self, written: &NodeRecord, context: &mut Context<'_>) {
        let name = &written.name;
        self.resolve_unanswered_write(name, context);
        let Some(tracked) = self.nodes.get(name) else { return };
        if tracked.observation.is_some() {
            self.urgent.push_front(name.clone());
        }
        // After a failure with no news, the next try must wait for the retry.
        if tracked.node.resource_version != written.resource_version {
            self.report_later(name, context);
        }
    }

    /// Once the Node has a later version than the patch names, that patch has either landed or never will.
    pub(super) fn resolve_unanswered_write(&mut self, name: &str, context: &mut Context<'_>) {
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.is_current()) else { return };
        let present_version = &*tracked.node.resource_version;
        let Some(write) = tracked.unanswered.take_if(|write| write.version != present_version) else { return };
        if write.update.has_landed_on(&tracked.node) {
            self.on_landed(&write.update, context);
        }
    }
}

/// Whether the write is known not to have been made. A timeout or a server error may come from a proxy on the way.
fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(400..=407 | 409..=499))
}

fn report_failure(tracked: &mut TrackedNode, error: &ApiError, context: &mut Context<'_>) {
    let is_deleted = error.code() == Some(404);
    if !is_deleted && tracked.said.is_new(error.code()) {
        tracked.record(Severity::Warning, "NodeUpdateFailed", format!("The Node cannot be updated: {error}"), context);
    }
}

/// Says what an update that has landed did to the Node.
fn announce(tracked: &mut TrackedNode, update: &Update, context: &mut Context<'_>) {
    let Update { node, writes, decision, .. } = update;
    tracked.end_warnings(Reasons::Only("NodeUpdateFailed"), context);
    tracked.failures = 0;
    tracked.pending_move = None;
    tracked.settle_pin(node);
    tracked.count_as(None, context.metrics);
    if writes.addresses.is_some() {
        tracked.contest.note_write(context.now.instant);
    }
    let addresses = list(update.addresses());
    if writes.remove_taint {
        let delay = node.facts_at(context.now.wall).age.as_secs_f64();
        context.metrics.taint_removal_delay.observe(delay);
        context.metrics.initial_sync_delay.observe(delay);
        let why = decision.candidates.first().map(|first| format!(". {} comes first: {}", first.ip, first.reason));
        let message = format!("Node synced with {addresses}{}", why.unwrap_or_default());
        tracked.record(Severity::Routine, "Synced", message, context);
    } else if writes.addresses.is_some() && decision.moves.is_empty() {
        tracked.record(Severity::Routine, "AddressesUpdated", format!("The addresses are now {addresses}"), context);
    }
    let Some(cause) = update.moved.as_ref().map(|moved| moved.record.cause) else { return };
    let (severity, label) = match cause {
        Cause::LeftMachine => (Severity::Warning, "left_machine"),
        _ => (Severity::Notice, "pin_or_policy"),
    };
    let added = added_addresses(&node.addresses, update.addresses());
    for moved in &decision.moves {
        context.metrics.primary_changes.get_or_create(&[("cause", label)]).inc();
        tracked.record(
            severity,
            "PrimaryAddressChanged",
            describe_move(moved, cause, &decision.candidates, &added),
            context,
        );
    }
}
