//! What is remembered about one Service from sync to sync, and when the next sync starts.

use std::time::{Duration, Instant};

use mooring_cloud::Backoff;
use mooring_cloud::load_balancer::Goal;
use mooring_k8s::ApiError;
use mooring_k8s::leader::UnsettledService;

use super::backends::{Backends, Revision};
use super::phase::{Outcome, POLLING, Phase};
use super::reporter::Reporter;
use super::tracked::{Edit, TrackedService};
use super::unconfirmed::UnconfirmedCreate;
use crate::action::{Request, RequestId, is_outdated};
use crate::controller::Context;
use crate::metrics::Counted;
use crate::service_record::ServiceRecord;

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// This gives the watch time to deliver the change that our write collided with.
const DELAY_AFTER_CONFLICT: Duration = Duration::from_secs(1);

/// Brings one Service's load balancer to its goal, and keeps it there.
pub(super) struct Worker {
    pub phase: Phase,
    pub awaited_reply: Option<RequestId>,
    pub service: TrackedService,
    pub reporter: Reporter,
    resync: Duration,
    retries: Backoff,
    polling: Backoff,
    /// Until then, after a failure, only members change. An edit of the Service or the config ends the wait.
    pub retry_at: Instant,
    pub busy_since: Option<Instant>,
    failing: Option<Counted>,
    is_settled: bool,
    /// The changes of each plan carried out since the Service last settled or an input changed, newest first.
    pub recent_plans: Vec<Vec<String>>,
    /// A create whose result is known, although the Service may still have its note.
    pub resolved_create: Option<UnconfirmedCreate>,
    /// Whether the last plan said that Nodes' labels can change its members.
    pub reads_labels: bool,
    /// The backends that the last plan was made with.
    pub planned_revision: Revision,
    /// The cloud config was reloaded since the last plan began.
    pub has_new_config: bool,
}

impl Worker {
    pub fn new(record: ServiceRecord, resync: Duration, now: Instant) -> Self {
        Self {
            phase: Phase::QueuedToPlan,
            awaited_reply: None,
            reporter: Reporter::new(&record),
            service: TrackedService::new(record),
            resync,
            retries: Backoff::new(FIRST_RETRY, resync.clamp(FIRST_RETRY, LONGEST_RETRY)),
            polling: POLLING,
            retry_at: now,
            busy_since: None,
            failing: None,
            is_settled: false,
            recent_plans: Vec::new(),
            resolved_create: None,
            reads_labels: true,
            planned_revision: Revision::default(),
            has_new_config: false,
        }
    }

    /// `None` if the last sync found the load balancer as it should be.
    pub fn unsettled(&self) -> Option<UnsettledService> {
        let unsettled =
            || UnsettledService { service: self.service.record.key(), failure: self.reporter.last_failure.clone() };
        (!self.is_settled).then(unsettled)
    }

    /// Ends the worker's sleep if something that its plan rests on has changed.
    pub fn wake_if_needed(&mut self, backends: Option<&Backends>, now: Instant) {
        let Phase::Sleeping { wakes_for_nodes, .. } = self.phase else { return };
        let service_changed = self.catch_up(now);
        if self.has_new_config {
            self.retry_at = now;
        }
        let nodes_changed = wakes_for_nodes && backends.is_some_and(|backends| self.is_behind(backends.revision));
        if service_changed || self.has_new_config || nodes_changed {
            self.recent_plans.clear();
            self.phase = Phase::QueuedToPlan;
        }
    }

    fn is_behind(&self, latest: Revision) -> bool {
        let labels_changed = latest.labels != self.planned_revision.labels;
        latest.nodes != self.planned_revision.nodes || (self.reads_labels && labels_changed)
    }

    /// Takes in what the watch has seen, and returns whether that changes what is asked of us.
    pub fn catch_up(&mut self, now: Instant) -> bool {
        let has_changed = self.service.catch_up();
        if has_changed {
            self.retry_at = now;
        }
        has_changed
    }

    pub fn request(&mut self, request: Request, context: &mut Context<'_>) {
        self.awaited_reply = Some(context.request(request));
    }

    pub fn send_edit(&mut self, edit: &Edit, context: &mut Context<'_>) {
        self.request(Request::Patch(self.service.patches(edit)), context);
    }

    pub fn send_queued_edit(&mut self, context: &mut Context<'_>) {
        if let Some(patches) = self.phase.queued_edit().map(|edit| self.service.patches(edit)) {
            self.request(Request::Patch(patches), context);
        }
    }

    pub fn on_edit_failed(&mut self, goal: Goal, error: &ApiError, context: &mut Context<'_>) -> Phase {
        if is_outdated(error) {
            self.service.trust_the_watch();
            return self.end_sync(goal, Outcome::Conflict, context);
        }
        self.reporter.warn_of_failure(goal, format!("The Service cannot be updated: {error}"), context);
        self.end_sync(goal, Outcome::Failed, context)
    }

    pub fn end_sync(&mut self, goal: Goal, outcome: Outcome, context: &mut Context<'_>) -> Phase {
        context.metrics.service_syncs.get_or_create(&[("result", outcome.metric_label())]).inc();
        match outcome {
            Outcome::Refused | Outcome::Failed | Outcome::PartlyFailed => {
                self.failing = Some(Counted::new(&context.metrics.services_failing));
            }
            Outcome::Settled | Outcome::DryRun => self.failing = None,
            Outcome::Changed | Outcome::Busy | Outcome::Conflict | Outcome::BackingOff => {}
        }
        self.is_settled = matches!(outcome, Outcome::Settled | Outcome::DryRun);
        if self.is_settled {
            self.reporter.last_failure = None;
        }
        let now = context.now.instant;
        if outcome != Outcome::Busy {
            self.polling.reset();
            self.busy_since = None;
        }
        let until = match outcome {
            // Nobody is left to act on the Warning.
            Outcome::Refused | Outcome::DryRun if self.service.is_gone => return Phase::Finished,
            Outcome::Settled if goal == Goal::Absent => now,
            Outcome::Settled | Outcome::DryRun => {
                self.retries.reset();
                // Workers that start together drift apart.
                now + self.resync.mul_f64(1.0 - context.random.f64() / 5.0)
            }
            Outcome::Changed => now,
            Outcome::Busy => now + self.polling.next_delay_with(context.random),
            Outcome::Conflict => now + DELAY_AFTER_CONFLICT,
            Outcome::Refused => now + self.retries.next_delay_with(context.random),
            Outcome::Failed | Outcome::PartlyFailed => {
                self.retry_at = now + self.retries.next_delay_with(context.random);
                self.retry_at
            }
            Outcome::BackingOff => self.retry_at,
        };
        // Nodes can change every second, and must not turn a failure into a stream of retries.
        Phase::Sleeping { until, wakes_for_nodes: outcome != Outcome::Failed }
    }
}
