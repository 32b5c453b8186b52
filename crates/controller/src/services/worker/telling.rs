//! What a worker says in Events and in the log, each thing once.

use mooring_cloud::balancer::{Goal, Notice, Report};

use super::{Outcome, Work, Worker};
use crate::services::unconfirmed::Unconfirmed;
use mooring_k8s::events::Severity;

impl Worker<'_> {
    pub(super) fn log_plan(&mut self, report: &Report) -> Outcome {
        if report.busy.is_none() && report.changes != self.logged {
            self.logged.clone_from(&report.changes);
            for change in &report.changes {
                tracing::info!(service = self.record.key(), "Dry run: would {change}");
            }
        }
        Outcome::DryRun
    }

    pub(super) fn begin(&mut self, work: Work) {
        match (self.work, work) {
            (Some(Work::Ensuring), Work::Ensuring | Work::Members) | (Some(Work::Deleting), Work::Deleting) => return,
            (_, Work::Members) => {}
            (_, Work::Ensuring) => self.announce("EnsuringLoadBalancer", "Ensuring load balancer"),
            (_, Work::Deleting) => self.announce("DeletingLoadBalancer", "Deleting load balancer"),
        }
        self.work = Some(work);
    }

    pub(super) fn finish(&mut self) -> Outcome {
        match self.work.take() {
            Some(Work::Members) => self.announce("UpdatedLoadBalancer", "Updated load balancer with new hosts"),
            Some(Work::Ensuring) => self.announce("EnsuredLoadBalancer", "Ensured load balancer"),
            Some(Work::Deleting) => self.announce("DeletedLoadBalancer", "Deleted load balancer"),
            None => {}
        }
        self.tried.clear();
        Outcome::Settled
    }

    fn announce(&self, reason: &'static str, message: &str) {
        self.office.shared.events.record(self.record.subject(), Severity::Notice, reason, message.to_owned());
    }

    pub(super) fn warn_of(&mut self, goal: Goal, report: &Report) {
        let warning = |notice: &Notice| match notice.reason {
            Notice::SYNC_FAILED if goal == Goal::Absent => (self.failure_reason(goal), notice.to_string()),
            reason => (reason, notice.to_string()),
        };
        let warnings: Vec<_> = report.obstacle.iter().chain(&report.warnings).map(warning).collect();
        // While changes remain, so may the failure that was last told of.
        if report.changes.is_empty() {
            self.told.retain(|told| warnings.contains(told));
        }
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    pub(super) fn fail(&mut self, goal: Goal, message: String) -> Outcome {
        self.warn((self.failure_reason(goal), message));
        Outcome::Failed
    }

    /// `cause` is the failure that left the result unknown, which a restart forgets.
    pub(super) fn tell_of_create(&mut self, goal: Goal, create: &Unconfirmed, cause: Option<&String>) {
        if self.told_create.as_ref() == Some(create) {
            return;
        }
        self.told_create = Some(create.clone());
        let cause = cause.map(|why| format!("{}. ", why.trim_end_matches('.'))).unwrap_or_default();
        self.fail(goal, format!("{cause}{}", create.notice()));
    }

    fn failure_reason(&self, goal: Goal) -> &'static str {
        match (goal, self.work) {
            (Goal::Absent, _) => "DeleteLoadBalancerFailed",
            (Goal::Present, Some(Work::Members)) => "UpdateLoadBalancerFailed",
            (Goal::Present, _) => Notice::SYNC_FAILED,
        }
    }

    fn warn(&mut self, warning: (&'static str, String)) {
        /// A long outage may word each of its errors differently.
        const MOST_REMEMBERED: usize = 64;
        if !self.told.contains(&warning) {
            self.office.shared.events.record(self.record.subject(), Severity::Warning, warning.0, warning.1.clone());
            self.told.truncate(MOST_REMEMBERED);
            self.told.push(warning);
        }
    }
}
