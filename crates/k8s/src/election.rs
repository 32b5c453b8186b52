//! Leader election on a Lease, by the rules that client-go follows, with get, create and update only.
//!
//! No time in the record is ever compared with a clock. A holder's term runs from the moment we saw the record change.
//! Our own ends less than that long after we sent the renewal, so it ends first whatever the clocks say.

mod lease;
mod record;
mod settings;

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use mooring_cloud::RepeatFilter;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use self::lease::{Observed, claimed, holder, is_well_formed, last_report, publish, released};
pub use self::record::LeaseRecord;
pub use self::settings::ElectionSettings;
use crate::leader::LeaderReport;
use crate::{ApiError, Cluster, Metrics};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LeaseLost {
    #[error("it was not renewed in time")]
    Expired,
    #[error("{0} has taken it")]
    Taken(String),
}

pub struct Election {
    cluster: Cluster,
    settings: ElectionSettings,
    metrics: Arc<Metrics>,
    identity: String,
    observed: Option<Observed>,
    /// Whether a write of ours may have reached the Lease, even one that was never answered.
    may_hold: bool,
    /// When the last renewal that succeeded was sent.
    renewed_at: Instant,
    /// When this replica must stop working.
    term_end: watch::Sender<Instant>,
    /// It is empty while the Lease can be reached.
    warnings: RepeatFilter,
    describe: Option<Box<dyn Fn() -> LeaderReport + Send + Sync>>,
    inherited_data_time: Option<Timestamp>,
}

enum Outcome {
    Ours,
    Held { by: String, until: Instant },
}

impl Election {
    /// From here on, `cluster` and its clones write only while this replica leads.
    pub fn new(cluster: Cluster, settings: ElectionSettings, metrics: Arc<Metrics>) -> Self {
        // A burst of writes takes every idle connection, and a renewal must not queue for a handshake behind it.
        let cluster = cluster.with_own_connections();
        let election = Self {
            cluster,
            settings,
            metrics,
            identity: identity(),
            observed: None,
            may_hold: false,
            renewed_at: Instant::now(),
            term_end: watch::Sender::new(Instant::now()),
            warnings: RepeatFilter::default(),
            describe: None,
            inherited_data_time: None,
        };
        election.end_term();
        election
    }

    /// Puts what `describe` gives on the Lease, at each renewal.
    #[must_use]
    pub fn publishing(self, describe: impl Fn() -> LeaderReport + Send + Sync + 'static) -> Self {
        Self { describe: Some(Box::new(describe)), ..self }
    }

    /// Once this replica leads: the time that the last leader counted the age of the cloud's data from.
    pub fn inherited_data_time(&self) -> Option<Timestamp> {
        self.inherited_data_time
    }

    /// Waits until this replica leads. `on_contact` is called whenever the API server has given a verdict.
    pub async fn acquire(&mut self, on_contact: impl Fn()) {
        let report = |could_lead: bool| {
            if could_lead {
                on_contact();
            }
        };
        self.stand_by(report).await;
    }

    /// Waits until this replica leads. After each look at the Lease, `report` hears whether it could take over.
    pub async fn stand_by(&mut self, report: impl Fn(bool)) {
        let mut leaders = RepeatFilter::default();
        loop {
            // Looking more often than the holder renews keeps a handover well within one period.
            let mut next = Instant::now() + self.settings.retry_period.mul_f64(0.5 + fastrand::f64() / 4.0);
            let outcome = self.try_to_lead().await;
            report(self.warnings.is_empty());
            match outcome {
                Some(Outcome::Ours) => break,
                Some(Outcome::Held { by, until }) => {
                    if leaders.is_change(&by) {
                        tracing::info!(lease = self.lease_name(), leader = by, "Standing by");
                    }
                    next = next.min(until);
                }
                None => {}
            }
            sleep_until(next).await;
        }
        self.show_held(true);
        tracing::info!(lease = self.lease_name(), identity = self.identity, "Leading");
    }

    /// Renews the Lease and runs `work`, which is never polled once the term is over, not even after a pause.
    pub async fn lead<T>(&mut self, work: impl Future<Output = T>) -> Result<T, LeaseLost> {
        let term_end = self.term_end.subscribe();
        let mut timer = pin!(sleep_until(*term_end.borrow()));
        let expiry = std::future::poll_fn(|context| {
            let end = *term_end.borrow();
            if timer.deadline() != end {
                timer.as_mut().reset(end);
            }
            // After a pause the clock knows before the timer does.
            if end <= Instant::now() { Poll::Ready(()) } else { timer.as_mut().poll(context) }
        });
        let result = tokio::select! {
            biased;
            () = expiry => Err(LeaseLost::Expired),
            holder = self.renew() => Err(LeaseLost::Taken(holder)),
            done = work => Ok(done),
        };
        self.end_term();
        result
    }

    /// Frees the Lease if it is ours, so that a standby need not wait for it to run out. All work must have stopped.
    pub async fn release(mut self) {
        self.end_term();
        if !self.may_hold {
            return;
        }
        match tokio::time::timeout(RELEASE_TIMEOUT, self.clear_holder()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("The Lease was not released, so it has to run out: {error}"),
            Err(_) => tracing::warn!("The Lease was not released, so it has to run out: no reply in time"),
        }
    }

    async fn clear_holder(&mut self) -> Result<(), ApiError> {
        while let Some(lease) = self.read().await?.filter(|lease| holder(lease) == self.identity) {
            match self.call(Method::PUT, Some(&released(lease))).await {
                // A renewal that was under way has landed in between.
                Err(error) if error.code() == Some(409) => {}
                result => return result.map(|_| tracing::info!(lease = self.lease_name(), "Released the Lease")),
            }
        }
        Ok(())
    }

    /// Goes on until another holds the Lease, and gives its name.
    async fn renew(&mut self) -> String {
        loop {
            sleep_until(self.renewed_at + self.settings.retry_period).await;
            match self.try_to_lead().await {
                Some(Outcome::Ours) => {}
                Some(Outcome::Held { by, .. }) => return by,
                None => sleep(self.settings.retry_period / 4).await,
            }
        }
    }

    /// `None` if the attempt settled nothing.
    async fn try_to_lead(&mut self) -> Option<Outcome> {
        match self.attempt().await {
            Ok(outcome) => {
                if !self.warnings.is_empty() {
                    self.warnings.clear();
                    tracing::info!(lease = self.lease_name(), "The Lease can be reached again");
                }
                Some(outcome)
            }
            // Another candidate was quicker, and the next read says which.
            Err(error) if error.code() == Some(409) => None,
            Err(error) => {
                self.metrics.lease_failures.inc();
                let fix = match error.code() {
                    Some(403) => ". Fix: grant get, create and update on leases in that namespace",
                    Some(404) => ". Fix: create the namespace, or correct --leader-elect-resource-namespace",
                    _ => "",
                };
                if self.warnings.is_change(error.to_string()) {
                    let lease = self.lease_name();
                    tracing::warn!(lease, "Cannot get or renew the Lease, and will keep trying: {error}{fix}");
                }
                None
            }
        }
    }

    async fn attempt(&mut self) -> Result<Outcome, ApiError> {
        // A holder saves the read, since the resourceVersion guards its update.
        if let Some(observed) = &self.observed
            && holder(&observed.lease) == self.identity
        {
            match self.claim(Some(observed.lease.clone())).await {
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                result => return result,
            }
        }
        let lease = self.read().await?;
        // A Lease that was deleted still binds us, since its holder may not have noticed.
        if let Some(observed) = &self.observed
            && let Some((by, until)) = observed.other_term(&self.identity, self.settings.lease_duration)
            && Instant::now() < until
        {
            return Ok(Outcome::Held { by: by.to_owned(), until });
        }
        self.claim(lease).await
    }

    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        match self.call(Method::GET, None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Updates the Lease, or creates it if there is none.
    async fn claim(&mut self, lease: Option<Value>) -> Result<Outcome, ApiError> {
        let method = if lease.is_some() { Method::PUT } else { Method::POST };
        if let Some(theirs) = lease.as_ref().filter(|lease| holder(lease) != self.identity) {
            self.inherited_data_time = last_report(theirs).and_then(|report| report.health.data_time);
        }
        let mut lease = claimed(lease, &self.identity, &self.settings);
        if let Some(describe) = &self.describe {
            let mut report = LeaderReport { identity: self.identity.clone(), ..describe() };
            // A leader that ends before its controllers have started must still hand the time on.
            report.health.data_time = report.health.data_time.or(self.inherited_data_time);
            publish(&mut lease, report);
        }
        let sent_at = Instant::now();
        self.may_hold = true;
        self.call(method, Some(&lease)).await?;
        self.renewed_at = sent_at;
        // Counting from the answer keeps a slow renewal from using up the time for the next.
        let from_answer = Instant::now() + self.settings.renew_deadline;
        self.set_term_end(from_answer.min(sent_at + self.settings.longest_term()));
        Ok(Outcome::Ours)
    }

    async fn call(&mut self, method: Method, body: Option<&Value>) -> Result<Value, ApiError> {
        let path = if method == Method::POST { self.settings.collection_path() } else { self.settings.lease_path() };
        let (renew_deadline, longest_term) = (self.settings.renew_deadline, self.settings.longest_term());
        let is_leading = Instant::now() < *self.term_end.borrow();
        let lease: Value = if is_leading {
            // One connection that hangs must leave time for another try, and a late answer still saves the term.
            self.cluster.call_unfenced(method, &path, body, Some(renew_deadline / 2), longest_term).await?
        } else {
            // A term must cover two calls, its own and the next renewal. If they are slower, it is not worth taking.
            self.cluster.call_unfenced(method, &path, body, None, longest_term / 2).await?
        };
        if !is_well_formed(&lease) {
            return Err(ApiError::BadReply("it is not a Lease".to_owned()));
        }
        let since = match &self.observed {
            Some(observed) if observed.lease["spec"] == lease["spec"] => observed.since,
            _ => Instant::now(),
        };
        self.observed = Some(Observed { lease: lease.clone(), since });
        Ok(lease)
    }

    fn set_term_end(&self, end: Instant) {
        self.cluster.allow_writes_until(end);
        self.term_end.send_replace(end);
    }

    fn end_term(&self) {
        self.set_term_end(Instant::now());
        self.show_held(false);
        self.metrics.leader.set(0);
    }

    fn show_held(&self, held: bool) {
        self.metrics.lease_held.get_or_create(&[("name", self.settings.name.clone())]).set(held.into());
    }

    fn lease_name(&self) -> String {
        format!("{}/{}", self.settings.namespace, self.settings.name)
    }
}

/// `HOSTNAME_UUID`, as the stock controller has it.
fn identity() -> String {
    format!("{}_{}", rustix::system::uname().nodename().to_string_lossy(), uuid::Uuid::new_v4())
}
