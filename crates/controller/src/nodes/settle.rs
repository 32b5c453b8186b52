//! Acting on one Node's reading: decide, say what must be said, and start the write.

use std::sync::Arc;
use std::time::Duration;

use mooring_core::{Decision, Move, MoveCause, NodeAddress, Outcome, Writes, decide, missing_labels, plan_writes};
use tokio::time::Instant;

use super::Controller;
use super::tracked::{Reading, Tracked, digest};
use super::unanswered::Unanswered;
use super::write::{Done, Failure, Job};
use crate::{ApiError, NodeRecord};
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::store::Change;

/// The stock controller's name as a source of Events, which dashboards may filter on.
const COMPONENT: &str = "cloud-node-controller";
/// A cloud's caches can miss an address for a moment.
const CONFIRMATION_DELAY: Duration = Duration::from_secs(5);
const CONFLICTS_PER_READING: u8 = 10;
const CONTESTED: &str = "Another writer keeps changing this Node's addresses back, so Mooring leaves them alone for \
    30 minutes. Fix: stop the other cloud controller manager, or give it --controllers=*,-cloud-node,-cloud-node-lifecycle; \
    and check that kubelet runs with --cloud-provider=external";

/// What to do about a Node once its decision is made.
enum Step {
    Rest,
    Retry,
    ConfirmAt(Instant),
    Write(Writes),
}

/// Something to say about a Node for as long as it holds.
type Standing = (Severity, &'static str, String);

impl Controller {
    pub(super) fn settle(&mut self, name: &Arc<str>) {
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.is_current()) else { return };
        let Some(reading) = tracked.reading.take() else { return };
        let node = tracked.node.clone();
        let decision = decide(&node.facts(), &reading.machine, &self.shared.policy.borrow(), &self.fleet);
        let metrics = &self.shared.metrics;
        let mut standing: Vec<Standing> =
            decision.warnings.iter().map(|each| (Severity::Warning, each.code(), each.to_string())).collect();
        tracked.count_as_waiting(metrics);
        let unconfirmed = tracked.unconfirmed.take();
        let labels_pending = labels_stay_pending(&node, &reading);
        let step = match &decision.outcome {
            Outcome::Hold(hold) => {
                let severity = if hold.is_routine() { Severity::Routine } else { Severity::Warning };
                standing.push((severity, hold.code(), hold.to_string()));
                Step::Retry
            }
            Outcome::Refuse(refusal) => {
                standing.push((Severity::Warning, refusal.code(), refusal.to_string()));
                tracked.count_in(Some(&metrics.nodes_refused));
                Step::Retry
            }
            Outcome::Publish(addresses) => {
                let writes = wanted_writes(&node, &reading, addresses, &self.settings.labels);
                if writes.is_empty() && (labels_pending == node.labels_pending || self.shared.cluster.is_dry_run()) {
                    tracked.agreed = digest(&node.addresses);
                    Step::Rest
                } else if self.shared.cluster.is_dry_run() {
                    standing.push((Severity::Routine, "DryRun", describe_dry_run(&node.addresses, &writes, &decision)));
                    Step::Rest
                } else if let Some(time) = awaits_confirmation(tracked, unconfirmed, &decision.moves) {
                    Step::ConfirmAt(time)
                } else if writes.addresses.is_some()
                    && node.is_initialised()
                    && !tracked.contest.may_write(Instant::now())
                {
                    standing.push((Severity::Warning, "AddressConflict", CONTESTED.to_owned()));
                    tracked.count_in(Some(&metrics.nodes_contested));
                    Step::Rest
                } else {
                    // Claimed at once, so that no other Node in this batch can be given the same trusted pin.
                    self.fleet.set_published(name, addresses);
                    tracked.agreed = digest(addresses);
                    Step::Write(writes)
                }
            }
        };
        let has_unanswered_write = tracked.unanswered.is_some();
        let will_write = matches!(step, Step::Write(_));
        self.report(name, standing, will_write || has_unanswered_write);
        if !will_write {
            self.withdraw_unanswered(name);
        }
        match step {
            // The withdrawal may fail too, and its retries must slow down.
            Step::Rest if has_unanswered_write => {}
            Step::Rest => self.nodes.get_mut(name).into_iter().for_each(|tracked| tracked.failures = 0),
            Step::Retry => self.retry(name),
            Step::ConfirmAt(time) => self.read_again_at(name, time),
            Step::Write(writes) => self.start_write(Job { node, writes, labels_pending, decision, reading }),
        }
    }

    /// Records what is newly so. What no longer holds is forgotten, unless a write may yet fail the same way again.
    fn report(&mut self, name: &str, standing: Vec<Standing>, about_to_write: bool) {
        self.end_warnings(name, |reason| match reason {
            // They tell of something that happened, and so are never over.
            "PrimaryAddressChanged" | "PrimaryAddressGuessed" => false,
            "NodeUpdateFailed" => !about_to_write,
            _ => standing.iter().all(|(_, stands, _)| *stands != reason),
        });
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let digests: Vec<u64> = standing.iter().map(|(_, _, message)| digest(message)).collect();
        tracked.reported.retain(|old| about_to_write || digests.contains(old));
        let new: Vec<Standing> =
            standing.into_iter().filter(|(_, _, message)| tracked.first_report(digest(message))).collect();
        for (severity, reason, message) in new {
            self.record(name, severity, reason, message);
        }
    }

    pub(super) fn record(&self, name: &str, severity: Severity, reason: &'static str, message: String) {
        if let Some(tracked) = self.nodes.get(name) {
            self.shared.events.record(Subject::node(COMPONENT, &tracked.node), severity, reason, message);
        }
    }

    pub(super) fn end_warnings(&self, name: &str, is_over: impl Fn(&str) -> bool) {
        if let Some(tracked) = self.nodes.get(name) {
            self.shared.events.end_warnings(COMPONENT, &tracked.node.uid, is_over);
        }
    }

    fn start_write(&mut self, job: Job) {
        if let Some(tracked) = self.nodes.get_mut(&job.node.name) {
            tracked.writing = true;
            self.writes.spawn(job.run(self.shared.cluster.clone()));
        }
    }

    pub(super) fn on_written(&mut self, Done { job, result }: Done) {
        let name = job.node.name.clone();
        let label = match &result {
            Ok(_) => "ok",
            Err(Failure::Conflict(_)) => "conflict",
            Err(Failure::Unanswered { .. } | Failure::Error(_)) => "error",
        };
        self.shared.metrics.node_writes.get_or_create(&[("result", label)]).inc();
        let Some(tracked) = self.nodes.get_mut(&name).filter(|tracked| tracked.node.uid == job.node.uid) else {
            return;
        };
        tracked.writing = false;
        match result {
            Ok(version) => {
                tracked.await_version(&version);
                tracked.unanswered = None;
                self.announce(&job.node, &job.writes, &job.decision);
            }
            Err(Failure::Conflict(latest)) if job.reading.conflicts < CONFLICTS_PER_READING => {
                tracked.reading.get_or_insert(Reading { conflicts: job.reading.conflicts + 1, ..job.reading });
                self.on_change(Change::Updated(latest));
            }
            Err(Failure::Conflict(_)) => self.retry(&name),
            Err(Failure::Unanswered { version, error }) => {
                let Job { node, writes, decision, .. } = job;
                let first_patch_landed = *version != *node.resource_version;
                if first_patch_landed {
                    tracked.await_version(&version);
                }
                tracked.unanswered = Some(Box::new(Unanswered { version, node, writes, decision }));
                self.on_write_error(&name, &error);
            }
            Err(Failure::Error(error)) => self.on_write_error(&name, &error),
        }
        self.after_write(name);
    }

    pub(super) fn on_write_error(&mut self, name: &Arc<str>, error: &ApiError) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        if error.code() != Some(404) && tracked.first_report(digest(error.code())) {
            self.record(name, Severity::Warning, "NodeUpdateFailed", format!("The Node cannot be updated: {error}"));
        }
        self.retry(name);
    }

    /// Takes up what the watch and the reads brought while the Node was being written.
    pub(super) fn after_write(&mut self, name: Arc<str>) {
        self.resolve_unanswered(&name);
        if self.nodes.get(&name).is_some_and(|tracked| tracked.reading.is_some()) {
            self.ready[0].push_front(name);
        }
    }

    /// Says what a write that has landed did to `node`.
    pub(super) fn announce(&mut self, node: &NodeRecord, writes: &Writes, decision: &Decision) {
        self.end_warnings(&node.name, |reason| reason == "NodeUpdateFailed");
        let Some(tracked) = self.nodes.get_mut(&node.name) else { return };
        let metrics = &self.shared.metrics;
        tracked.failures = 0;
        tracked.unconfirmed = None;
        tracked.count_in(None);
        let addresses = list(decision.addresses().unwrap_or_default());
        if writes.addresses.is_some() {
            tracked.contest.note_write(Instant::now());
        }
        if writes.remove_taint {
            let delay = node.facts().age.as_secs_f64();
            metrics.taint_removal_delay.observe(delay);
            metrics.initial_sync_delay.observe(delay);
            let why = decision.candidates.first().map(|first| format!(". {} leads: {}", first.ip, first.reason));
            self.record(
                &node.name,
                Severity::Routine,
                "Synced",
                format!("Node synced with {addresses}{}", why.unwrap_or_default()),
            );
        } else if writes.addresses.is_some() && decision.moves.is_empty() {
            self.record(
                &node.name,
                Severity::Routine,
                "AddressesUpdated",
                format!("The addresses are now {addresses}"),
            );
        }
        for moved in &decision.moves {
            let (severity, cause) = match moved.cause {
                MoveCause::LeftMachine => (Severity::Warning, "left_machine"),
                _ => (Severity::Notice, "pin_or_policy"),
            };
            self.shared.metrics.primary_changes.get_or_create(&[("cause", cause)]).inc();
            self.record(&node.name, severity, "PrimaryAddressChanged", moved.to_string());
        }
    }
}

fn wanted_writes(
    node: &NodeRecord,
    reading: &Reading,
    addresses: &[NodeAddress],
    own_labels: &[(String, String)],
) -> Writes {
    let mut writes = plan_writes(&node.facts(), &reading.machine, addresses, own_labels);
    if node.labels_pending && node.is_initialised() {
        // What the plan copies from the Node's older labels comes before what the cloud says.
        let mut missing = missing_labels(&node.labels, &reading.machine);
        missing.retain(|(key, _)| writes.labels.iter().all(|(planned, _)| planned != key));
        writes.labels.extend(missing);
    }
    writes
}

/// Whether the Node still lacks labels once this reading is written. Only initialisation can begin that.
fn labels_stay_pending(node: &NodeRecord, reading: &Reading) -> bool {
    let awaits_labels = node.labels_pending || !node.is_initialised();
    awaits_labels && (reading.machine.labels_pending || !reading.has_labels)
}

/// A primary that has left the machine moves only once a read that began five seconds later agrees.
/// Gives the time at which to make that read, if it is still needed.
fn awaits_confirmation(tracked: &mut Tracked, earlier: Option<(u64, Instant)>, moves: &[Move]) -> Option<Instant> {
    let departures: Vec<_> =
        moves.iter().filter(|each| each.cause == MoveCause::LeftMachine).map(|each| (each.from, each.to)).collect();
    if departures.is_empty() {
        return None;
    }
    let seen = digest(departures);
    let (_, time) = *tracked
        .unconfirmed
        .insert(earlier.filter(|(same, _)| *same == seen).unwrap_or((seen, Instant::now() + CONFIRMATION_DELAY)));
    (tracked.read_at < Some(time)).then_some(time)
}

fn describe_dry_run(present: &[NodeAddress], writes: &Writes, decision: &Decision) -> String {
    let mut parts = Vec::new();
    parts.extend(
        writes
            .addresses
            .iter()
            .map(|planned| format!("change the addresses from [{}] to [{}]", list(present), list(planned))),
    );
    parts.extend(writes.provider_id.iter().map(|id| format!("set the providerID {id}")));
    parts.extend(writes.labels.iter().map(|(key, value)| format!("set the label {key}={value}")));
    parts.extend(writes.remove_taint.then(|| "remove the uninitialized taint".to_owned()));
    let moves: String = decision.moves.iter().map(|moved| format!(". {moved}")).collect();
    format!("Dry run: would {}{moves}", parts.join("; "))
}

fn list(addresses: &[NodeAddress]) -> String {
    addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
