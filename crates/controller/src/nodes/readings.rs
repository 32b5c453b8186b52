//! What to make of the provider's answers, and of its silence.

use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::Trouble;
use mooring_k8s::NodeRecord;
use mooring_k8s::events::Severity;

use super::requests::RequestAnswer;
use super::state::NodeController;
use super::tracked::{TrackedNode, Visibility};
use super::update::Observation;
use crate::controller::Context;
use crate::machines::{Batch, Lane, MachineState, Reading};

/// A new machine that the cloud does not show at the first reads is normal, and not worth a Warning.
const FAILURES_BEFORE_WARNING: u8 = 3;
/// Someone waits for the answer to a request, but one failed read is not worth a refusal.
const FAILURES_BEFORE_REFUSAL: u8 = 2;
/// A cloud may take this long to show a new machine, and a Node that then joins as usual gets no condition.
const ABSENCE_WORTH_A_CONDITION: Duration = Duration::from_secs(30);
const UNREADABLE: &str = "The controller cannot read or find the machine, so it cannot check the address. \
    Fix: see the controller's log, and ask again";
const TERMINATED: &str = "The provider says that this Node's machine was terminated";
const NOT_FOUND: &str = "The provider has no machine for this Node. \
    Fix: check the Node's name and providerID, and the project, region or inventory in the cloud config";
const SILENT: &str = "The cloud is slow to answer, or does not, so the Node waits. \
    Fix: check the cloud's API, and any proxy or firewall on the way to it";

impl NodeController {
    pub(super) fn on_readings(&mut self, batch: &Batch, context: &mut Context<'_>) {
        let covers_every_node = batch.lane == Lane::Refresh || batch.size >= self.nodes.len();
        if batch.is_complete && covers_every_node {
            context.metrics.cloud_data_age.set(Duration::ZERO, batch.began);
            self.data_time = context.now.wall - (context.now.instant - batch.began);
        }
        self.survey.on_readings(batch);
        for reading in &batch.readings {
            self.on_reading(reading, batch, context);
        }
    }

    fn on_reading(&mut self, reading: &Reading, batch: &Batch, context: &mut Context<'_>) {
        let name = &reading.node;
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let node = tracked.node.clone();
        if reading.state.cloud_trouble().is_none() {
            tracked.observation = None;
            tracked.visibility = visibility(&reading.state, &node);
            self.unseen_alarm.note_change(tracked.visibility);
        }
        match &reading.state {
            MachineState::Found(machine) if context.cache.cloud.regions.is_namesake(&node, &machine.outline()) => {
                report_other_region(tracked, context);
            }
            MachineState::Found(machine) => {
                tracked.observation = Some(Observation {
                    machine: machine.clone(),
                    read_at: batch.began,
                    has_labels: reading.has_labels,
                    conflicts: 0,
                });
                self.rereads.cancel(name);
                let is_routine = batch.lane == Lane::Refresh && node.is_initialised();
                if is_routine && tracked.is_decided {
                    self.unshown.push_back(name.clone());
                } else {
                    tracked.show_machine_to(&mut self.fleet, context.now);
                }
                let queue = if is_routine { &mut self.routine } else { &mut self.urgent };
                queue.push_back(name.clone());
                return;
            }
            MachineState::Unknown(trouble) => report_unreadable(tracked, trouble, context),
            MachineState::Gone => report_absent(tracked, TERMINATED, context),
            MachineState::NotFound => report_absent(tracked, NOT_FOUND, context),
        }
        let is_unknown = matches!(reading.state, MachineState::Unknown(_));
        let is_worth_a_retry = is_unknown && tracked.failures < FAILURES_BEFORE_REFUSAL;
        if let Some(Ok(request)) = tracked.open_request()
            && request.accepted.is_none()
            && !is_worth_a_retry
            && !context.cache.is_dry_run
        {
            let answer = RequestAnswer::refusal(request.id.clone(), "MachineUnknown", UNREADABLE.to_owned());
            self.answer(name, answer, context);
        }
        self.rollout.on_failure(name, context.now.instant);
        // For an initialised Node, a clear answer stands until the next refresh.
        if !node.is_initialised() || is_unknown {
            self.retry(name, context.now);
        }
        self.report_later(name, context);
    }

    pub(super) fn on_silence(&mut self, names: &[Arc<str>], context: &mut Context<'_>) {
        for name in names {
            if let Some(tracked) = self.nodes.get_mut(name)
                && !tracked.node.is_initialised()
            {
                tracked.warn_once("CloudUnavailable", SILENT, context);
            }
        }
    }
}

fn visibility(state: &MachineState, node: &NodeRecord) -> Visibility {
    match state {
        MachineState::Found(_) | MachineState::Gone => Visibility::Seen,
        // A name that is not found proves nothing, and a cloud may show a new machine late.
        MachineState::NotFound if node.provider_id.is_some() && node.is_initialised() => Visibility::Missed,
        MachineState::NotFound | MachineState::Unknown(_) => Visibility::Unknown,
    }
}

fn is_worth_a_warning(tracked: &TrackedNode) -> bool {
    tracked.node.is_initialised() || tracked.failures >= FAILURES_BEFORE_WARNING
}

fn report_other_region(tracked: &mut TrackedNode, context: &mut Context<'_>) {
    // At a start, the read that shows the label to be local may still be under way.
    if is_worth_a_warning(tracked) {
        let message = format!(
            "{}, so a machine that only has its name is not taken for its own. \
             Fix: if the machine is the Node's, correct or remove the label, or give kubelet --provider-id",
            context.cache.cloud.regions.describe_other_region(&tracked.node)
        );
        tracked.warn_once("NodeOfAnotherRegion", &message, context);
        note_absence(tracked, "NodeOfAnotherRegion", message, context);
    }
}

fn report_unreadable(tracked: &mut TrackedNode, trouble: &Trouble, context: &mut Context<'_>) {
    let is_cloud_wide = trouble.kind.is_cloud_wide();
    if is_cloud_wide && tracked.node.is_initialised() {
        // The machine store's one log line speaks for all the initialised Nodes.
        return;
    }
    // The text may hold a request id, so the kind is what tells a repeat.
    if is_worth_a_warning(tracked) && tracked.said.is_new(trouble.kind) {
        let reason = if is_cloud_wide { "CloudUnavailable" } else { "MachineUnknown" };
        let message = format!("The machine cannot be read, so the Node is left as it is: {}", trouble.in_full());
        tracked.record(Severity::Warning, reason, message.clone(), context);
        if !is_cloud_wide {
            note_absence(tracked, reason, message, context);
        }
    }
}

fn report_absent(tracked: &mut TrackedNode, message: &str, context: &mut Context<'_>) {
    tracked.pending_move = None;
    if tracked.node.is_initialised() {
        // This is ordinary in a scale-down, and the lifecycle controller's business.
        if tracked.said.is_new(message) {
            tracing::info!(kind = "Node", name = &*tracked.node.name, "{message}");
        }
    } else if is_worth_a_warning(tracked) {
        tracked.warn_once("MachineNotFound", message, context);
        note_absence(tracked, "MachineNotFound", message.to_owned(), context);
    }
}

/// An initialised Node works without its machine being read, so only a new one gets the condition.
fn note_absence(tracked: &mut TrackedNode, reason: &'static str, message: String, context: &Context<'_>) {
    if !tracked.node.is_initialised() {
        tracked.set_problem(reason, message, context.now.instant + ABSENCE_WORTH_A_CONDITION);
    }
}
