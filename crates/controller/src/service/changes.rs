//! The second half of a sync: the plan's changes, one at a time.

use mooring_cloud::load_balancer::{Goal, Notice, Plan, Step, Upcoming};

use super::phase::{ChangeKind, Outcome, Phase, SyncState};
use super::reporter::Work;
use super::unconfirmed::UnconfirmedCreate;
use super::worker::Worker;
use crate::action::Request;
use crate::controller::Context;

/// A plan that comes up more often than this means that the cloud ignores a change, or that someone undoes it.
const MOST_REPEATS: usize = 4;
const PLANS_REMEMBERED: usize = 64;

impl Worker {
    pub fn start_changes(&mut self, mut sync: Box<SyncState>, plan: Box<dyn Plan>, context: &mut Context<'_>) -> Phase {
        let work = match sync.goal {
            Goal::Absent => Work::Deleting,
            Goal::Present if sync.report.only_members_change => Work::UpdatingMembers,
            Goal::Present => Work::Ensuring,
        };
        self.reporter.begin(work, context);
        sync.is_backing_off = context.now.instant < self.retry_at;
        sync.restart_timeout(context.now.instant);
        Phase::QueuedToChange { sync, plan }
    }

    pub fn start_change(
        &mut self,
        mut sync: Box<SyncState>,
        mut plan: Box<dyn Plan>,
        context: &mut Context<'_>,
    ) -> Phase {
        while plan.upcoming().is_some_and(|upcoming| must_wait(&upcoming, &*plan, &sync)) {
            plan.skip();
            sync.progress.skipped_any = true;
        }
        let kind = match plan.upcoming() {
            Some(Upcoming::Creation(name)) => return self.note_create(sync, plan, name, context),
            Some(Upcoming::Members) => ChangeKind::Members,
            _ => ChangeKind::Other,
        };
        self.request(Request::ChangeCloud(plan), context);
        Phase::Changing { sync, kind }
    }

    fn note_create(
        &mut self,
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        name: String,
        context: &mut Context<'_>,
    ) -> Phase {
        let create = UnconfirmedCreate { creates: name, sent: context.now.wall };
        // If the note's write fails and lands all the same, there is no request to wait for.
        self.resolved_create = Some(create.clone());
        match self.service.note_create(&create) {
            Some(edit) => {
                self.send_edit(&edit, context);
                Phase::NotingCreate { sync, plan, edit, create }
            }
            None => self.send_create(sync, plan, create, context),
        }
    }

    pub fn send_create(
        &mut self,
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        create: UnconfirmedCreate,
        context: &mut Context<'_>,
    ) -> Phase {
        self.resolved_create = None;
        self.request(Request::ChangeCloud(plan), context);
        Phase::Changing { sync, kind: ChangeKind::Create(create) }
    }

    pub fn on_change_made(
        &mut self,
        sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        kind: ChangeKind,
        step: Step,
        context: &mut Context<'_>,
    ) -> Phase {
        let create = match kind {
            ChangeKind::Members => return self.count_step(sync, plan, step, true, context),
            ChangeKind::Other => return self.count_step(sync, plan, step, false, context),
            ChangeKind::Create(create) => create,
        };
        // The note stays on the Service for as long as the result is unknown.
        if let Step::Failed(why) = &step
            && plan.failure_may_land()
        {
            if plan.can_repeat_creates() {
                self.reporter.warn_of_failure(sync.goal, why.clone(), context);
            } else {
                self.reporter.warn_of_create(sync.goal, &create, Some(why), context);
            }
            return self.end_sync(sync.goal, Outcome::PartlyFailed, context);
        }
        self.resolved_create = Some(create);
        match self.service.clear_create_note() {
            Some(edit) => Phase::ClearingNote { sync, plan, edit, step },
            None => self.count_step(sync, plan, step, false, context),
        }
    }

    /// Adds the result of one change to the sync's progress, and goes on to the next.
    pub fn count_step(
        &mut self,
        mut sync: Box<SyncState>,
        plan: Box<dyn Plan>,
        step: Step,
        is_of_members: bool,
        context: &mut Context<'_>,
    ) -> Phase {
        let now = context.now.instant;
        match step {
            Step::Applied(change) => {
                self.reporter.log_change(&change);
                if is_of_members {
                    sync.progress.changed_members = true;
                } else {
                    sync.progress.changed_more = true;
                }
                sync.restart_timeout(now);
            }
            Step::Failed(why) => {
                sync.progress.first_failure.get_or_insert(why);
                if is_of_members {
                    sync.progress.members_failed = true;
                }
            }
            Step::Busy if now < sync.expires_at => {
                let until = now + sync.polling.next_delay_with(context.random);
                return Phase::WaitingForCloud { sync, plan, until };
            }
            // Having to wait again is no sign of a change that is being undone.
            Step::Busy if sync.progress.first_failure.is_none() => {
                self.warn_if_busy_for_long(sync.goal, "unready for its next change", context);
                return self.end_sync(sync.goal, Outcome::Busy, context);
            }
            Step::Busy | Step::Done => {
                let outcome = self.judge(&sync, context);
                return self.end_sync(sync.goal, outcome, context);
            }
        }
        self.queue_next_change(sync, plan, context)
    }

    pub fn queue_next_change(&mut self, sync: Box<SyncState>, plan: Box<dyn Plan>, context: &mut Context<'_>) -> Phase {
        // An edit of the Service ends the plan. Changes of Nodes wait for the next, or constant churn would
        // starve the last pools.
        if self.catch_up(context.now.instant) {
            self.recent_plans.clear();
            return self.end_sync(sync.goal, Outcome::Changed, context);
        }
        Phase::QueuedToChange { sync, plan }
    }

    fn judge(&mut self, sync: &SyncState, context: &mut Context<'_>) -> Outcome {
        let SyncState { goal, report, progress, .. } = sync;
        let tried_nothing = !progress.changed_members && !progress.changed_more && progress.first_failure.is_none();
        if progress.skipped_any && tried_nothing {
            return if sync.awaits_create { Outcome::Busy } else { Outcome::BackingOff };
        }
        self.recent_plans.insert(0, report.changes.clone());
        self.recent_plans.truncate(if report.starts_over { 0 } else { PLANS_REMEMBERED });
        let repeats = self.recent_plans.iter().filter(|changes| **changes == report.changes).count();
        let is_futile = repeats > MOST_REPEATS;
        // Another change may have cleared the way for one that failed, but new members do not.
        let may_work_now = progress.changed_more && !is_futile;
        if let Some(why) = &progress.first_failure
            && !may_work_now
        {
            self.reporter.warn_of_failure(*goal, why.clone(), context);
            return if progress.members_failed { Outcome::Failed } else { Outcome::PartlyFailed };
        }
        if is_futile {
            let change = report.changes.first().map_or("", String::as_str);
            let problem = format!("The load balancer does not settle: Mooring keeps having to {change}");
            let notice = Notice::failure(problem, "stop any other controller that manages it");
            self.reporter.warn_of_failure(*goal, notice.to_string(), context);
            return Outcome::PartlyFailed;
        }
        if report.starts_over { Outcome::Failed } else { Outcome::Changed }
    }
}

/// Members follow the Nodes whatever else has failed, since traffic goes to them.
fn must_wait(upcoming: &Upcoming, plan: &dyn Plan, sync: &SyncState) -> bool {
    match upcoming {
        Upcoming::Members => false,
        Upcoming::Creation(_) => sync.is_backing_off || (sync.awaits_create && !plan.can_repeat_creates()),
        _ => sync.is_backing_off,
    }
}
