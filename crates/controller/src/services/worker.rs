//! Brings one Service's load balancer to its goal, and keeps it there.

mod telling;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::Backoff;
use mooring_cloud::balancer::{Goal, Notice, Plan, Report, Step};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Office;
use super::backends::Backends;
use super::record::Record;
use crate::{ApiError, Cloud};

/// A plan that comes up more often than this means that the cloud ignores a change, or that someone undoes it.
const MOST_REPEATS: usize = 4;
const PLANS_REMEMBERED: usize = 64;
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const POLLING: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
const LONGEST_USUAL_WAIT: Duration = Duration::from_secs(600);
/// How long a plan is worth keeping while the cloud works on one of its changes.
const PLAN_PATIENCE: Duration = Duration::from_secs(60);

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
                Outcome::Refused | Outcome::Failed => retry.next_delay(),
            };
            if self.rest(delay).await {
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
        differs || left
    }

    /// Waits out `delay`, or less if an input changes. Returns whether one did.
    async fn rest(&mut self, delay: Duration) -> bool {
        let until = Instant::now() + delay;
        while !self.catch_up() {
            tokio::select! {
                () = tokio::time::sleep_until(until) => return false,
                Ok(()) = self.cloud.changed() => break,
                _ = self.updates.changed(), if !self.gone => {}
                Ok(()) = self.backends.changed() => {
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
        match self.write_service(goal, &report).await {
            Ok(()) => {}
            Err(error) if matches!(error.code(), Some(404 | 409)) => {
                // After a restore of etcd, the watch's older version is the true one.
                self.awaits_own_write = false;
                return Outcome::Overtaken;
            }
            Err(error) => return self.fail(goal, format!("The Service cannot be updated: {error}")),
        }
        match &report.busy {
            Some(state) => self.note_busy(goal, state),
            None if !report.changes.is_empty() => self.carry_out(goal, &report, &mut *plan).await,
            None if report.obstacle.is_some() => {
                self.tried.clear();
                Outcome::Refused
            }
            None => self.finish(),
        }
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

    async fn carry_out(&mut self, goal: Goal, report: &Report, plan: &mut dyn Plan) -> Outcome {
        self.begin(match goal {
            Goal::Absent => Work::Deleting,
            Goal::Present if report.only_members_change => Work::Members,
            Goal::Present => Work::Ensuring,
        });
        let (mut applied, mut failure) = (false, None);
        let (mut polling, mut patience) = (POLLING, Instant::now() + PLAN_PATIENCE);
        loop {
            let step = {
                let _turn = self.office.turns.acquire().await;
                plan.advance().await
            };
            match step {
                Step::Applied(change) => {
                    tracing::info!(service = self.record.key(), "Changed the load balancer: {change}");
                    (applied, polling, patience) = (true, POLLING, Instant::now() + PLAN_PATIENCE);
                }
                Step::Failed(why) => failure = failure.or(Some(why)),
                Step::Busy if Instant::now() < patience => tokio::time::sleep(polling.next_delay()).await,
                Step::Busy | Step::Done => break,
            }
            // Changes of Nodes wait for the next plan, or constant churn would starve the last pools.
            if self.catch_up() {
                self.tried.clear();
                return Outcome::Changed;
            }
        }
        self.tried.insert(0, report.changes.clone());
        self.tried.truncate(if report.starts_over { 0 } else { PLANS_REMEMBERED });
        let is_futile = self.tried.iter().filter(|changes| **changes == report.changes).count() > MOST_REPEATS;
        match failure {
            Some(why) if !applied || is_futile => self.fail(goal, why),
            _ if is_futile => {
                let change = report.changes.first().map_or("", String::as_str);
                let problem = format!("The load balancer does not settle: Mooring keeps having to {change}");
                self.fail(goal, Notice::failure(problem, "stop any other controller that manages it").to_string())
            }
            _ if report.starts_over => Outcome::Failed,
            _ => Outcome::Changed,
        }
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
            Self::Busy => "busy",
            Self::Overtaken => "conflict",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::DryRun => "dry_run",
        }
    }
}
