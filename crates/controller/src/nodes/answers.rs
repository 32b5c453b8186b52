//! What to make of the provider's answers, and of its silence.

use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::{Answer, Provider, Trouble};
use tokio::time::Instant;

use super::Controller;
use super::lanes::{Lane, SILENCE};
use super::reads::{Asked, Batch, identity};
use super::tracked::{Reading, Sighting, Tracked, digest};
use crate::region::describe_other_region;
use mooring_k8s::events::Severity;

/// A new machine that the cloud does not show at the first reads is normal, and not worth a Warning.
const FAILURES_BEFORE_WARNING: u8 = 3;
const REMINDER_PERIOD: Duration = Duration::from_secs(300);
const TERMINATED: &str = "The provider says that this Node's machine was terminated";
const NOT_FOUND: &str = "The provider has no machine for this Node. \
    Fix: check the Node's name and providerID, and the project, region or inventory in the cloud config";
const SILENT: &str = "The cloud is slow to answer, or does not, so the Node waits. \
    Fix: check the cloud's API, and any proxy or firewall on the way to it";

impl Controller {
    pub(super) fn on_answers(&mut self, batch: Batch) {
        self.note_cloud_health(&batch);
        let Batch { lane, started, provider, asked, answers } = batch;
        for (asked, answer) in asked.iter().zip(&answers) {
            if let (Some(tracked), Answer::Found(machine)) = (self.awaiting(asked, started), answer) {
                self.regions.learn(&provider, &tracked.node, machine);
            }
        }
        for (asked, answer) in asked.into_iter().zip(answers) {
            if self.awaiting(&asked, started).is_none() {
                continue;
            }
            let Asked { name, for_labels, .. } = asked;
            let Some(tracked) = self.nodes.get_mut(&name) else { continue };
            if cloud_wide(&answer).is_none() {
                tracked.read_at = Some(started);
                tracked.reading = None;
                tracked.sighting = sighting(&answer, tracked);
                self.sight.note(tracked.sighting);
            }
            let node = &tracked.node;
            match answer {
                Answer::Found(machine) if self.regions.is_namesake(&provider, node, &machine) => {
                    self.on_other_region(&name, &*provider);
                }
                Answer::Found(machine) => {
                    self.fleet.observe(&node.facts(), &machine);
                    let routine = lane == Lane::Refresh && node.is_initialised();
                    tracked.reading = Some(Reading { machine, has_labels: for_labels, conflicts: 0 });
                    tracked.due = None;
                    self.ready[usize::from(routine)].push_back(name);
                }
                Answer::Unknown(trouble) => self.on_unknown(&name, &trouble),
                Answer::Gone => self.on_absent(&name, TERMINATED),
                Answer::NotFound => self.on_absent(&name, NOT_FOUND),
            }
        }
    }

    /// The Node, unless it has changed or was read again since it was asked about.
    fn awaiting(&self, asked: &Asked, started: Instant) -> Option<&Tracked> {
        let tracked = self.nodes.get(&asked.name)?;
        (identity(&tracked.node) == asked.identity && !tracked.was_read_after(started)).then_some(tracked)
    }

    fn note_cloud_health(&mut self, batch: &Batch) {
        let nodes = batch.asked.len();
        if let Some(trouble) = batch.answers.iter().find_map(cloud_wide) {
            // A read that hung may time out long after the cloud has recovered.
            let is_overtaken = batch.asked.iter().all(|asked| self.awaiting(asked, batch.started).is_none());
            let is_repeat = self
                .cloud_trouble
                .is_some_and(|(kind, logged)| kind == trouble.kind && logged.elapsed() < REMINDER_PERIOD);
            if !is_overtaken && !is_repeat {
                tracing::warn!(nodes, "The cloud cannot be read, so Nodes are left as they are: {trouble}");
                self.cloud_trouble = Some((trouble.kind, Instant::now()));
            }
        } else {
            // The late answer of a slow cloud does not end its slowness.
            let ends_silence =
                self.cloud_silence.is_some_and(|logged| logged < batch.started) && batch.started.elapsed() < SILENCE;
            if nodes > 0 && (self.cloud_trouble.is_some() || ends_silence) {
                tracing::info!("The cloud answers again");
                (self.cloud_trouble, self.cloud_silence) = (None, None);
            }
            if batch.lane == Lane::Refresh || nodes >= self.nodes.len() {
                self.shared.metrics.cloud_data_age.count_from(batch.started.into_std());
            }
        }
        if batch.lane == Lane::Refresh {
            self.shared.metrics.refreshes.inc();
            tracing::debug!(nodes, elapsed = ?batch.started.elapsed(), "Refreshed every Node");
        }
    }

    /// A read of these Nodes has had no answer since `started`. Its error may be minutes away.
    pub(super) fn on_silence(&mut self, mut names: Vec<Arc<str>>, started: Instant) {
        names.retain(|name| self.nodes.get(name).is_some_and(|tracked| !tracked.was_read_after(started)));
        if !names.is_empty() && self.cloud_silence.is_none_or(|logged| logged.elapsed() >= REMINDER_PERIOD) {
            let seconds = started.elapsed().as_secs();
            tracing::warn!(nodes = names.len(), "The cloud has not answered a read for {seconds} s");
            self.cloud_silence = Some(Instant::now());
        }
        for name in names {
            let Some(tracked) = self.nodes.get_mut(&name) else { continue };
            if !tracked.node.is_initialised() && tracked.first_report(digest(SILENT)) {
                self.record(&name, Severity::Warning, "CloudUnavailable", SILENT.to_owned());
            }
        }
    }

    fn on_other_region(&mut self, name: &Arc<str>, provider: &dyn Provider) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let message = format!(
            "{}, so a machine that only has its name is not taken for its own. \
             Fix: if the machine is the Node's, correct or remove the label, or give kubelet --provider-id",
            describe_other_region(provider, &tracked.node)
        );
        // At a start, the read that shows the label to be local may still be under way.
        let is_initialised = tracked.node.is_initialised();
        if (is_initialised || tracked.failures >= FAILURES_BEFORE_WARNING) && tracked.first_report(digest(&message)) {
            self.record(name, Severity::Warning, "NodeOfAnotherRegion", message);
        }
        if !is_initialised {
            self.retry(name);
        }
    }

    fn on_unknown(&mut self, name: &Arc<str>, trouble: &Trouble) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let (reason, worth_an_event) = match trouble.kind.is_cloud_wide() {
            // One log line speaks for all the initialised Nodes.
            true => ("CloudUnavailable", !tracked.node.is_initialised()),
            false => ("MachineUnknown", true),
        };
        let persists = tracked.failures >= FAILURES_BEFORE_WARNING || tracked.node.is_initialised();
        // The text may hold a request id, so the kind is what tells a repeat.
        if worth_an_event && persists && tracked.first_report(digest(trouble.kind)) {
            self.record(
                name,
                Severity::Warning,
                reason,
                format!("The machine cannot be read, so the Node is left as it is: {trouble}"),
            );
        }
        self.retry(name);
    }

    fn on_absent(&mut self, name: &Arc<str>, message: &str) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        tracked.unconfirmed = None;
        if tracked.node.is_initialised() {
            // Ordinary in a scale-down, and the lifecycle controller's business.
            if tracked.first_report(digest(message)) {
                tracing::info!(kind = "Node", name = &**name, "{message}");
            }
            return;
        }
        if tracked.failures >= FAILURES_BEFORE_WARNING && tracked.first_report(digest(message)) {
            self.record(name, Severity::Warning, "MachineNotFound", message.to_owned());
        }
        self.retry(name);
    }
}

fn cloud_wide(answer: &Answer) -> Option<&Trouble> {
    match answer {
        Answer::Unknown(trouble) if trouble.kind.is_cloud_wide() => Some(trouble),
        _ => None,
    }
}

fn sighting(answer: &Answer, tracked: &Tracked) -> Sighting {
    match answer {
        Answer::Found(_) | Answer::Gone => Sighting::Seen,
        // A name that is not found proves nothing, and a cloud may show a new machine late.
        Answer::NotFound if tracked.node.provider_id.is_some() && tracked.node.is_initialised() => Sighting::Missed,
        Answer::NotFound | Answer::Unknown(_) => Sighting::Unknown,
    }
}
