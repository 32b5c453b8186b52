//! Brings one Service's load balancer to its goal, and keeps it there.

mod carrying_out;
mod telling;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mooring_cloud::Backoff;
use mooring_cloud::balancer::{Goal, Notice, Report};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Office;
use super::backends::Backends;
use super::record::Record;
use super::unconfirmed::Unconfirmed;
use crate::{ApiError, Cloud};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const POLLING: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
const LONGEST_USUAL_WAIT: Duration = Duration::from_secs(600);

/// How one comparison of the Service with its load balancer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Settled,
    Changed,
    Busy,
    /// The Service changed under a write of ours.
    Overtaken,
    Refused,
    Failed,
    /// Something other than a change of members failed, so those can go on.
    PartlyFailed,
    /// The plan holds only changes that must wait for the next retry.
    BackingOff,
    DryRun,
}

/// Work whose beginning an Event has announced.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Members,
    Ensuring,
    Deleting,
}

pub(super) struct Worker<'a> {
    office: &'a Office,
    updates: watch::Receiver<Record>,
    backends: watch::Receiver<Option<Arc<Backends>>>,
    cloud: watch::Receiver<Cloud>,
    /// The latest state, with our own writes.
    record: Record,
    /// The watch may still lag behind a write of ours.
    awaits_own_write: bool,
    /// The Service has left the API server.
    gone: bool,
    /// It has had the finalizer since it was last cleaned up, so the cloud may hold something of it.
    owes_cleanup: bool,
    work: Option<Work>,
    /// The plans carried out since the Service last settled or an input changed.
    tried: Vec<Vec<String>>,
    busy_since: Option<Instant>,
    /// Until then, after a failure, only members change. An edit of the Service or the config ends the wait.
    retry_at: Instant,
    /// A create whose result is known, although the Service may still have its annotation.
    resolved_create: Option<Unconfirmed>,
    /// The create that a Warning has told of.
    told_create: Option<Unconfirmed>,
    reads_labels: bool,
    backends_revision: u64,
    /// The Warnings that are still true, which are not repeated.
    told: Vec<(&'static str, String)>,
    /// The last plan that a dry run logged.
    logged: Vec<String>,
}

impl<'a> Worker<'a> {
    pub fn new(office: &'a Office, mut updates: watch::Receiver<Record>) -> Self {
        let record = updates.borrow_and_update().clone();
        Self {
            office,
            updates,
            backends: office.backends.subscribe(),
            cloud: office.shared.cloud.clone(),
            owes_cleanup: record.has_finalizer(),
            record,
            awaits_own_write: false,
            gone: false,
            work: None,
            tried: Vec::new(),
            busy_since: None,
            retry_at: Instant::now(),
            resolved_create: None,
            told_create: None,
            reads_labels: true,
            backends_revision: 0,
            told: Vec::new(),
            logged: Vec::new(),
        }
    }

    pub async fn run(mut self) {
        let resync = self.office.resync;
        let mut retry = Backoff::new(FIRST_RETRY, resync.clamp(FIRST_RETRY, LONGEST_RETRY));
        let mut polling = POLLING;
        loop {
            let Some(backends) = self.current_backends().await else { return };
            self.catch_up();
            let Some(goal) = self.goal() else { return };
            let outcome = self.sync(goal, &backends).await;
            drop(backends);
            self.office.shared.metrics.service_syncs.get_or_create(&[("result", outcome.label())]).inc();
            if outcome != Outcome::Busy {
                polling.reset();
                self.busy_since = None;
            }
            let delay = match outcome {
                // Nobody is left to act on the Warning.
                Outcome::Refused | Outcome::DryRun if self.gone => return,
                Outcome::Settled if goal == Goal::Absent => Duration::ZERO,
                Outcome::Settled | Outcome::DryRun => {
                    retry.reset();
                    // Workers that start together drift apart.
                    resync.mul_f64(1.0 - fastrand::f64() / 5.0)
                }
                Outcome::Changed => Duration::ZERO,
                Outcome::Busy => polling.next_delay(),
                Outcome::Overtaken => Duration::from_secs(1),
                Outcome::Refused => retry.next_delay(),
                Outcome::Failed | Outcome::PartlyFailed => {
                    let delay = retry.next_delay();
                    self.retry_at = Instant::now() + delay;
                    delay
                }
                Outcome::BackingOff => self.retry_at.saturating_duration_since(Instant::now()),
            };
            // Nodes can change every second, and must not turn a failure into a stream of retries.
            let wakes_for_nodes = outcome != Outcome::Failed;
            if self.rest(delay, wakes_for_nodes).await {
                self.tried.clear();
            }
        }
    }

    fn goal(&self) -> Option<Goal> {
        let goal = self.record.goal().filter(|_| !self.gone);
        goal.or((self.owes_cleanup && self.record.class.is_none()).then_some(Goal::Absent))
    }

    async fn current_backends(&mut self) -> Option<Arc<Backends>> {
        let backends = self.backends.wait_for(Option::is_some).await.ok()?.clone()?;
        if std::mem::replace(&mut self.backends_revision, backends.revision) != backends.revision {
            self.tried.clear();
        }
        Some(backends)
    }

    /// Takes in what the watch has seen. Returns whether that changes what is asked of us.
    fn catch_up(&mut self) -> bool {
        let left = !self.gone && self.updates.has_changed().is_err();
        self.gone |= left;
        let latest = self.updates.borrow_and_update();
        if self.awaits_own_write && latest.is_older_than(&self.record) {
            return left;
        }
        let differs = !latest.is_like(&self.record);
        (self.record, self.awaits_own_write) = (latest.clone(), false);
        self.owes_cleanup |= differs && !self.gone && self.record.has_finalizer();
        if differs || left {
            self.retry_at = Instant::now();
        }
        differs || left
    }

    /// Waits out `delay`, or less if an input changes. Returns whether one did.
    async fn rest(&mut self, delay: Duration, wakes_for_nodes: bool) -> bool {
        let until = Instant::now() + delay;
        while !self.catch_up() {
            tokio::select! {
                () = tokio::time::sleep_until(until) => return false,
                Ok(()) = self.cloud.changed() => {
                    self.retry_at = Instant::now();
                    break;
                }
                _ = self.updates.changed(), if !self.gone => {}
                Ok(()) = self.backends.changed(), if wakes_for_nodes => {
                    let revision = self.backends.borrow().as_ref().map(|backends| backends.revision);
                    if self.reads_labels || revision != Some(self.backends_revision) {
                        break;
                    }
                }
            }
        }
        true
    }

    async fn sync(&mut self, goal: Goal, backends: &Backends) -> Outcome {
        let Some(balancer) = self.cloud.borrow_and_update().balancer.clone() else { return Outcome::Failed };
        let read_at = Timestamp::now();
        let planned = {
            let _turn = self.office.turns.acquire().await;
            balancer.plan(&self.record.service, goal, &backends.list).await
        };
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(trouble) => return self.fail(goal, format!("The load balancer cannot be read: {trouble}")),
        };
        let report = plan.report().clone();
        if report.busy.is_none() {
            self.reads_labels = report.reads_labels;
            self.warn_of(goal, &report);
        }
        if self.office.shared.cluster.is_dry_run() {
            return self.log_plan(&report);
        }
        let awaited = self.awaited_create(&*plan, read_at);
        if let Some(create) = awaited.as_ref().filter(|_| report.busy.is_none()) {
            self.tell_of_create(goal, create, None);
        }
        // Even with nothing to delete, since whatever lands later would have no Service to lead to it.
        if awaited.is_some() && goal == Goal::Absent {
            self.begin(Work::Deleting);
            return Outcome::Busy;
        }
        if awaited.is_none()
            && let Err(error) = self.forget_create().await
        {
            return self.fail_to_write(goal, &error);
        }
        if let Err(error) = self.write_service(goal, &report).await {
            return self.fail_to_write(goal, &error);
        }
        match &report.busy {
            Some(state) => self.note_busy(goal, state),
            None if !report.changes.is_empty() => self.carry_out(goal, &report, &mut *plan, awaited.is_some()).await,
            None if report.obstacle.is_some() => {
                self.tried.clear();
                Outcome::Refused
            }
            None if awaited.is_some() => Outcome::Busy,
            None => self.finish(),
        }
    }

    fn fail_to_write(&mut self, goal: Goal, error: &ApiError) -> Outcome {
        if matches!(error.code(), Some(404 | 409)) {
            // After a restore of etcd, the watch's older version is the true one.
            self.awaits_own_write = false;
            return Outcome::Overtaken;
        }
        self.fail(goal, format!("The Service cannot be updated: {error}"))
    }

    /// The finalizer goes on before the cloud holds anything, and comes off only once it holds nothing.
    async fn write_service(&mut self, goal: Goal, report: &Report) -> Result<(), ApiError> {
        let cluster = &self.office.shared.cluster;
        let is_at_rest = report.busy.is_none() && report.obstacle.is_none() && report.changes.is_empty();
        match goal {
            Goal::Present if report.changes.is_empty() && report.annotations.is_empty() => {}
            Goal::Present => {
                self.awaits_own_write = true;
                self.record.write_metadata(cluster, true, &report.annotations).await?;
                self.owes_cleanup = true;
                if let Some(ingress) = &report.ingress
                    && self.record.write_ingress(cluster, Some(ingress)).await?
                {
                    self.begin(Work::Ensuring);
                }
            }
            Goal::Absent if is_at_rest => {
                if !self.gone && self.record.has_finalizer() {
                    self.awaits_own_write = true;
                    if self.record.class.is_none() && !self.record.ends_with_finalizer() {
                        self.record.write_ingress(cluster, None).await?;
                    }
                    let annotations = if self.record.deleting { &BTreeMap::new() } else { &report.annotations };
                    self.record.write_metadata(cluster, false, annotations).await?;
                    // The write that ends a Service gets no new version, so the watch's last would pass for current.
                    self.gone = self.record.deleting;
                }
                self.owes_cleanup = false;
            }
            Goal::Absent => {}
        }
        Ok(())
    }

    fn note_busy(&mut self, goal: Goal, state: &str) -> Outcome {
        if self.busy_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_USUAL_WAIT {
            let problem = format!("The load balancer has been {state} for over ten minutes");
            self.fail(goal, Notice::failure(problem, "ask the cloud's operator to look at it").to_string());
        }
        Outcome::Busy
    }
}

impl Outcome {
    fn label(self) -> &'static str {
        match self {
            Self::Settled => "settled",
            Self::Changed => "changed",
            Self::Busy | Self::BackingOff => "busy",
            Self::Overtaken => "conflict",
            Self::Refused => "refused",
            Self::Failed | Self::PartlyFailed => "failed",
            Self::DryRun => "dry_run",
        }
    }
}
