//! A worker's transitions, and the first half of a sync: the plan, and the writes to the Service that it calls for.

use std::time::Duration;

use jiff::Timestamp;
use mooring_cloud::load_balancer::{Goal, Notice, Plan};

use super::backends::Backends;
use super::phase::{Outcome, Phase, SyncState};
use super::reporter::Work;
use super::unconfirmed::UnconfirmedCreate;
use super::worker::Worker;
use crate::action::{Reply, Request};
use crate::controller::Context;

const LONGEST_USUAL_BUSY_TIME: Duration = Duration::from_secs(600);

impl Worker {
    pub fn on_timer(&mut self, context: &mut Context<'_>) {
        self.phase = match self.take_phase() {
            Phase::Sleeping { .. } => Phase::QueuedToPlan,
            Phase::WaitingForCloud { sync, plan, .. } => self.queue_next_change(sync, plan, context),
            other => other,
        };
    }

    pub fn on_slot(&mut self, backends: &Backends, context: &mut Context<'_>) {
        self.phase = match self.take_phase() {
            Phase::QueuedToPlan => self.start_sync(backends, context),
            Phase::QueuedToChange { sync, plan } => self.start_change(sync, plan, context),
            other => other,
        };
    }

    pub fn on_reply(&mut self, reply: Reply, context: &mut Context<'_>) {
        self.awaited_reply = None;
        self.phase = match (self.take_phase(), reply) {
            (Phase::Planning { goal, began }, Reply::Planned(Ok(plan))) => self.on_plan(goal, plan, began, context),
            (Phase::Planning { goal, .. }, Reply::Planned(Err(trouble))) => {
                self.reporter.warn_of_trouble(goal, &trouble, context);
                self.end_sync(goal, Outcome::Failed, context)
            }
            (Phase::EditingService { sync, plan, edit }, Reply::Patched(Ok(version))) => {
                let has_new_ingress = self.service.on_edited(edit, version);
                if has_new_ingress {
                    self.reporter.begin(Work::Ensuring, context);
                }
                self.edit_service(sync, plan, context)
            }
            (Phase::NotingCreate { sync, plan, edit, create }, Reply::Patched(Ok(version))) => {
                self.service.on_edited(edit, version);
                self.send_create(sync, plan, create, context)
            }
            (Phase::EditingService { sync, .. } | Phase::NotingCreate { sync, .. }, Reply::Patched(Err(error))) => {
                self.on_edit_failed(sync.goal, &error.cause, context)
            }
            (Phase::Changing { sync, kind }, Reply::CloudChanged { plan, step: Ok(step) }) => {
                self.on_change_made(sync, plan, kind, step, context)
            }
            // The Lease is lost. A create keeps its note, since it may have been cut short.
            (Phase::Changing { sync, .. }, Reply::CloudChanged { step: Err(_), .. }) => {
                self.end_sync(sync.goal, Outcome::Failed, context)
            }
            (Phase::ClearingNote { sync, plan, edit, step }, Reply::Patched(result)) => {
                // If this failed, the next sync removes the note.
                if let Ok(version) = result {
                    self.service.on_edited(edit, version);
                }
                self.count_step(sync, plan, step, false, context)
            }
            _ => unreachable!("a phase that awaits a reply gets the kind that it asked for"),
        };
    }

    fn take_phase(&mut self) -> Phase {
        std::mem::replace(&mut self.phase, Phase::Finished)
    }

    fn start_sync(&mut self, backends: &Backends, context: &mut Context<'_>) -> Phase {
        if backends.revision.nodes != self.planned_revision.nodes {
            self.recent_plans.clear();
        }
        self.planned_revision = backends.revision;
        self.has_new_config = false;
        self.catch_up(context.now.instant);
        let Some(goal) = self.service.goal() else { return Phase::Finished };
        let service = Box::new(self.service.record.for_cloud());
        self.request(Request::PlanLoadBalancer { service, goal, backends: backends.list.clone() }, context);
        Phase::Planning { goal, began: context.now.wall }
    }

    /// `began` is when the reads for the plan began.
    fn on_plan(&mut self, goal: Goal, plan: Box<dyn Plan>, began: Timestamp, context: &mut Context<'_>) -> Phase {
        let report = plan.report().clone();
        // The report on a busy load balancer says little else.
        let is_full_report = report.busy.is_none();
        if is_full_report {
            self.reads_labels = report.reads_labels;
            self.reporter.warn_of_plan(goal, &report, context);
        }
        if context.cache.is_dry_run {
            self.reporter.log_dry_run(&report);
            return self.end_sync(goal, Outcome::DryRun, context);
        }
        let awaited_create = self.awaited_create(&*plan, began);
        if let Some(create) = &awaited_create {
            if is_full_report && (goal == Goal::Absent || !plan.can_repeat_creates()) {
                self.reporter.warn_of_create(goal, create, None, context);
            }
            // Even with nothing to delete, since whatever lands later would have no Service to lead to it.
            if goal == Goal::Absent {
                self.reporter.begin(Work::Deleting, context);
                return self.end_sync(goal, Outcome::Busy, context);
            }
        }
        let sync = SyncState::new(goal, report, awaited_create.is_some(), context.now.instant);
        self.edit_service(Box::new(sync), plan, context)
    }

    /// The create that the Service has a note of, if it may still take effect.
    fn awaited_create(&mut self, plan: &dyn Plan, read_at: Timestamp) -> Option<UnconfirmedCreate> {
        let create = UnconfirmedCreate::of(&self.service.record)?;
        let is_resolved = self.resolved_create.as_ref() == Some(&create) || !create.may_still_land(plan, read_at);
        if is_resolved {
            self.resolved_create = Some(create);
            return None;
        }
        Some(create)
    }

    /// Queues the next write that the Service needs. Once there is none, it goes on to the cloud.
    fn edit_service(&mut self, sync: Box<SyncState>, plan: Box<dyn Plan>, context: &mut Context<'_>) -> Phase {
        let old_note = if sync.awaits_create { None } else { self.service.clear_create_note() };
        if let Some(edit) = old_note.or_else(|| self.service.next_edit(sync.goal, &sync.report)) {
            return Phase::EditingService { sync, plan, edit };
        }
        self.service.on_edits_done(sync.goal, &sync.report);
        let outcome = if let Some(state) = &sync.report.busy {
            self.warn_if_busy_for_long(sync.goal, state, context);
            Outcome::Busy
        } else if !sync.report.changes.is_empty() {
            return self.start_changes(sync, plan, context);
        } else if sync.report.obstacle.is_some() {
            self.recent_plans.clear();
            Outcome::Refused
        } else if sync.awaits_create {
            Outcome::Busy
        } else {
            self.recent_plans.clear();
            self.reporter.finish(context);
            Outcome::Settled
        };
        self.end_sync(sync.goal, outcome, context)
    }

    pub fn warn_if_busy_for_long(&mut self, goal: Goal, state: &str, context: &mut Context<'_>) {
        let now = context.now.instant;
        let busy_since = *self.busy_since.get_or_insert(now);
        if now - busy_since > LONGEST_USUAL_BUSY_TIME {
            let problem = format!("The load balancer has been {state} for over ten minutes");
            let notice = Notice::failure(problem, "ask the cloud's operator to look at it");
            self.reporter.warn_of_failure(goal, notice.to_string(), context);
        }
    }
}
