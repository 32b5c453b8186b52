//! What is said about one Service in Events and in the log, each thing once.

use mooring_cloud::load_balancer::{Goal, Notice, Report};
use mooring_cloud::{RepeatFilter, Trouble};
use mooring_k8s::events::{Severity, Subject};

use super::unconfirmed::UnconfirmedCreate;
use crate::controller::Context;
use crate::service_record::ServiceRecord;

/// Work whose end gets an Event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    UpdatingMembers,
    Ensuring,
    Deleting,
}

pub(super) struct Reporter {
    subject: Subject,
    /// `namespace/name`.
    key: String,
    work: Option<Work>,
    /// The Warnings that are still true.
    warnings: RepeatFilter,
    creates: RepeatFilter,
    dry_run_plans: RepeatFilter,
    /// The latest Warning about what keeps the load balancer from settling.
    pub last_failure: Option<String>,
}

impl Reporter {
    pub fn new(record: &ServiceRecord) -> Self {
        Self {
            subject: record.subject(),
            key: record.key(),
            work: None,
            warnings: RepeatFilter::default(),
            creates: RepeatFilter::default(),
            dry_run_plans: RepeatFilter::default(),
            last_failure: None,
        }
    }

    pub fn log_dry_run(&mut self, report: &Report) {
        if report.busy.is_none() && self.dry_run_plans.is_change(&report.changes) {
            for change in &report.changes {
                tracing::info!(service = self.key, "Dry run: would {change}");
            }
        }
    }

    pub fn log_change(&self, change: &str) {
        tracing::info!(service = self.key, "Changed the load balancer: {change}");
    }

    pub fn begin(&mut self, work: Work, context: &mut Context<'_>) {
        let is_part_of_ensuring = work == Work::UpdatingMembers && self.work == Some(Work::Ensuring);
        if self.work == Some(work) || is_part_of_ensuring {
            return;
        }
        self.work = Some(work);
        match work {
            Work::UpdatingMembers => {}
            Work::Ensuring => self.announce("EnsuringLoadBalancer", "Ensuring load balancer", context),
            Work::Deleting => self.announce("DeletingLoadBalancer", "Deleting load balancer", context),
        }
    }

    pub fn finish(&mut self, context: &mut Context<'_>) {
        let (reason, message) = match self.work.take() {
            Some(Work::UpdatingMembers) => ("UpdatedLoadBalancer", "Updated load balancer with new hosts"),
            Some(Work::Ensuring) => ("EnsuredLoadBalancer", "Ensured load balancer"),
            Some(Work::Deleting) => ("DeletedLoadBalancer", "Deleted load balancer"),
            None => return,
        };
        self.announce(reason, message, context);
    }

    fn announce(&self, reason: &'static str, message: &str, context: &mut Context<'_>) {
        context.record(self.subject.clone(), Severity::Notice, reason, message.to_owned());
    }

    pub fn warn_of_plan(&mut self, goal: Goal, report: &Report, context: &mut Context<'_>) {
        let mut warnings = Vec::new();
        for notice in report.obstacle.iter().chain(&report.warnings) {
            let stops_deletion = goal == Goal::Absent && notice.reason == Notice::SYNC_FAILED;
            let reason = if stops_deletion { self.failure_reason(goal) } else { notice.reason };
            warnings.push((reason, notice.to_string()));
        }
        if let Some(obstacle) = &report.obstacle {
            self.last_failure = Some(obstacle.to_string());
        }
        // While changes remain, so may the failure that was last reported.
        if report.changes.is_empty() {
            self.warnings.keep_only(&warnings);
        }
        for (reason, message) in warnings {
            self.warn_once(reason, message, context);
        }
    }

    pub fn warn_of_failure(&mut self, goal: Goal, message: String, context: &mut Context<'_>) {
        self.last_failure = Some(message.clone());
        self.warn_once(self.failure_reason(goal), message, context);
    }

    pub fn warn_of_trouble(&mut self, goal: Goal, trouble: &Trouble, context: &mut Context<'_>) {
        let (reason, problem) = (self.failure_reason(goal), "The load balancer cannot be read");
        let message = format!("{problem}: {}", trouble.in_full());
        self.last_failure = Some(message.clone());
        // The request id differs with each try, and so is no part of what makes a repeat.
        if self.warnings.is_new((reason, trouble.to_string())) {
            context.record(self.subject.clone(), Severity::Warning, reason, message);
        }
    }

    /// `cause` is the failure that left the result unknown, which a restart forgets.
    pub fn warn_of_create(
        &mut self,
        goal: Goal,
        create: &UnconfirmedCreate,
        cause: Option<&str>,
        context: &mut Context<'_>,
    ) {
        if self.creates.is_change((&create.creates, create.sent)) {
            let cause = cause.map(|why| format!("{}. ", why.trim_end_matches('.'))).unwrap_or_default();
            self.warn_of_failure(goal, format!("{cause}{}", create.notice()), context);
        }
    }

    fn failure_reason(&self, goal: Goal) -> &'static str {
        match (goal, self.work) {
            (Goal::Absent, _) => "DeleteLoadBalancerFailed",
            (Goal::Present, Some(Work::UpdatingMembers)) => "UpdateLoadBalancerFailed",
            (Goal::Present, _) => Notice::SYNC_FAILED,
        }
    }

    fn warn_once(&mut self, reason: &'static str, message: String, context: &mut Context<'_>) {
        if self.warnings.is_new((reason, &message)) {
            context.record(self.subject.clone(), Severity::Warning, reason, message);
        }
    }
}
