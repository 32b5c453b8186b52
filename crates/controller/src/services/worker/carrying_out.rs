//! Makes a plan's changes one by one, and notes each create on the Service before it is sent.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mooring_cloud::balancer::{Goal, Notice, Plan, Report, Step, Upcoming};
use tokio::time::Instant;

use super::{Outcome, POLLING, Work, Worker};
use crate::ApiError;
use crate::services::unconfirmed::{ANNOTATION, Unconfirmed};

/// A plan that comes up more often than this means that the cloud ignores a change, or that someone undoes it.
const MOST_REPEATS: usize = 4;
const PLANS_REMEMBERED: usize = 64;
/// How long a plan is worth keeping while the cloud works on one of its changes.
const PLAN_PATIENCE: Duration = Duration::from_secs(60);

/// What became of a plan's changes.
#[derive(Default)]
struct Tally {
    held_back: bool,
    changed_members: bool,
    changed_more: bool,
    first_failure: Option<String>,
    members_failed: bool,
}

impl Worker<'_> {
    pub(super) async fn carry_out(
        &mut self,
        goal: Goal,
        report: &Report,
        plan: &mut dyn Plan,
        awaits_create: bool,
    ) -> Outcome {
        self.begin(match goal {
            Goal::Absent => Work::Deleting,
            Goal::Present if report.only_members_change => Work::Members,
            Goal::Present => Work::Ensuring,
        });
        let is_backing_off = Instant::now() < self.retry_at;
        let mut tally = Tally::default();
        let (mut polling, mut patience) = (POLLING, Instant::now() + PLAN_PATIENCE);
        loop {
            let upcoming = plan.upcoming();
            let must_wait = match upcoming {
                None | Some(Upcoming::Members) => false,
                Some(Upcoming::Creation(_)) => is_backing_off || awaits_create,
                Some(_) => is_backing_off,
            };
            if must_wait {
                plan.skip();
                tally.held_back = true;
                continue;
            }
            let is_members = upcoming == Some(Upcoming::Members);
            let turn = self.office.turns.acquire().await;
            let step = match upcoming {
                Some(Upcoming::Creation(name)) => match self.create(goal, plan, name).await {
                    Ok(step) => step,
                    Err(outcome) => return outcome,
                },
                _ => plan.advance().await,
            };
            drop(turn);
            match step {
                Step::Applied(change) => {
                    tracing::info!(service = self.record.key(), "Changed the load balancer: {change}");
                    tally.changed_members |= is_members;
                    tally.changed_more |= !is_members;
                    (polling, patience) = (POLLING, Instant::now() + PLAN_PATIENCE);
                }
                Step::Failed(why) => {
                    tally.first_failure.get_or_insert(why);
                    tally.members_failed |= is_members;
                }
                Step::Busy if Instant::now() < patience => tokio::time::sleep(polling.next_delay()).await,
                Step::Busy | Step::Done => break,
            }
            // Changes of Nodes wait for the next plan, or constant churn would starve the last pools.
            if self.catch_up() {
                self.tried.clear();
                return Outcome::Changed;
            }
        }
        let was_idle = !tally.changed_members && !tally.changed_more && tally.first_failure.is_none();
        if tally.held_back && was_idle {
            return if awaits_create { Outcome::Busy } else { Outcome::BackingOff };
        }
        self.judge(goal, report, tally)
    }

    fn judge(&mut self, goal: Goal, report: &Report, tally: Tally) -> Outcome {
        self.tried.insert(0, report.changes.clone());
        self.tried.truncate(if report.starts_over { 0 } else { PLANS_REMEMBERED });
        let is_futile = self.tried.iter().filter(|changes| **changes == report.changes).count() > MOST_REPEATS;
        match tally.first_failure {
            // Another change may have cleared the way for the one that failed, but new members do not.
            Some(why) if !tally.changed_more || is_futile => {
                self.fail(goal, why);
                if tally.members_failed { Outcome::Failed } else { Outcome::PartlyFailed }
            }
            _ if is_futile => {
                let change = report.changes.first().map_or("", String::as_str);
                let problem = format!("The load balancer does not settle: Mooring keeps having to {change}");
                self.fail(goal, Notice::failure(problem, "stop any other controller that manages it").to_string());
                Outcome::PartlyFailed
            }
            _ if report.starts_over => Outcome::Failed,
            _ => Outcome::Changed,
        }
    }

    /// An error ends the plan. The note stays on the Service only if the result is unknown, or the process dies.
    async fn create(&mut self, goal: Goal, plan: &mut dyn Plan, name: String) -> Result<Step, Outcome> {
        let create = Unconfirmed { creates: name, sent: Timestamp::now() };
        // If this write fails and lands all the same, there is no request to wait for.
        self.resolved_create = Some(create.clone());
        if let Err(error) = self.write_note(Some(&create)).await {
            return Err(self.fail_to_write(goal, &error));
        }
        let step = plan.advance().await;
        if let Step::Failed(why) = &step
            && plan.failure_may_land()
        {
            self.resolved_create = None;
            self.tell_of_create(goal, &create, Some(why));
            return Err(Outcome::PartlyFailed);
        }
        if let Err(error) = self.forget_create().await {
            tracing::debug!(service = self.record.key(), "The next pass has to remove {ANNOTATION}: {error}");
        }
        Ok(step)
    }

    /// The create that may still take effect. `read_at` is when the reads for `plan` began.
    pub(super) fn awaited_create(&mut self, plan: &dyn Plan, read_at: Timestamp) -> Option<Unconfirmed> {
        let create = Unconfirmed::of(&self.record)?;
        if self.resolved_create.as_ref() != Some(&create) && create.may_still_land(plan, read_at) {
            return Some(create);
        }
        self.resolved_create = Some(create);
        None
    }

    pub(super) async fn forget_create(&mut self) -> Result<(), ApiError> {
        if self.gone || !self.record.service.annotations.contains_key(ANNOTATION) {
            return Ok(());
        }
        self.write_note(None).await
    }

    async fn write_note(&mut self, create: Option<&Unconfirmed>) -> Result<(), ApiError> {
        let note = BTreeMap::from([(ANNOTATION, create.map(|create| serde_json::json!(create).to_string()))]);
        let has_finalizer = self.record.has_finalizer();
        self.awaits_own_write = true;
        self.record.write_metadata(&self.office.shared.cluster, has_finalizer, &note).await
    }
}
