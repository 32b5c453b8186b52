//! Leader election on a Lease, by the rules that client-go follows, with get, create and update only.
//!
//! No time in the record is ever compared with a clock. A holder's term runs from the moment we saw the record change.
//! Our own ends less than that long after we sent the renewal, so it ends first whatever the clocks say.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use aws_lc_rs::rand::SecureRandom;
use http::Method;
use mooring_cloud::Backoff;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{ApiError, Cluster, Metrics};

const RELEASE_PATIENCE: Duration = Duration::from_secs(2);
/// Marks a Lease that Mooring has held. client-go keeps it when it takes the Lease.
const HAS_LED_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/has-led";

#[derive(Clone)]
pub struct ElectionSettings {
    pub namespace: String,
    pub name: String,
    /// How long others wait for a holder that has gone quiet.
    pub lease_duration: Duration,
    /// How long a holder works on after its last renewal. It must be shorter than `lease_duration`.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl ElectionSettings {
    /// Whether any replica of Mooring has ever held this Lease. It waits for the API server.
    pub async fn mooring_has_led(&self, cluster: &Cluster) -> bool {
        let mut backoff = Backoff::new(Duration::from_millis(200), self.retry_period);
        loop {
            match cluster.get::<Value>(&self.lease_path()).await {
                Ok(lease) => return lease["metadata"]["annotations"][HAS_LED_ANNOTATION] == "true",
                Err(error) if matches!(error.code(), Some(403 | 404)) => return false,
                Err(_) => sleep(backoff.next_delay()).await,
            }
        }
    }

    /// The most that a term lasts from the sending of its renewal. The rest of the Lease's duration is a margin for
    /// writes that are still on their way.
    fn longest_term(&self) -> Duration {
        self.renew_deadline + self.lease_duration.saturating_sub(self.renew_deadline) / 2
    }

    fn collection_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", Cluster::escape(&self.namespace))
    }

    fn lease_path(&self) -> String {
        format!("{}/{}", self.collection_path(), Cluster::escape(&self.name))
    }
}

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
    /// The Lease as last read or written. It stays JSON so that fields that we do not know survive an update.
    seen: Option<Seen>,
    /// Whether a write of ours may have reached the Lease, even one that was never answered.
    may_hold: bool,
    /// When the last renewal that succeeded was sent.
    renewed_at: Instant,
    /// When this replica must stop working.
    term_end: watch::Sender<Instant>,
    last_complaint: Option<String>,
}

struct Seen {
    lease: Value,
    /// When its spec was first seen as it is now.
    since: Instant,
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
        let (identity, term_end) = (identity(), watch::Sender::new(Instant::now()));
        let election = Self {
            cluster,
            settings,
            metrics,
            identity,
            seen: None,
            may_hold: false,
            renewed_at: Instant::now(),
            term_end,
            last_complaint: None,
        };
        election.end_term();
        election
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
        let mut leader = None;
        loop {
            // Looking more often than the holder renews keeps a handover well within one period.
            let mut next = Instant::now() + self.settings.retry_period.mul_f64(0.5 + fastrand::f64() / 4.0);
            let outcome = self.try_to_lead().await;
            report(self.last_complaint.is_none());
            match outcome {
                Some(Outcome::Ours) => break,
                Some(Outcome::Held { by, until }) => {
                    if leader.as_ref() != Some(&by) {
                        tracing::info!(lease = self.lease_name(), leader = by, "Standing by");
                    }
                    (leader, next) = (Some(by), next.min(until));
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
        match tokio::time::timeout(RELEASE_PATIENCE, self.clear_holder()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("The Lease was not released, so it has to run out: {error}"),
            Err(_) => tracing::warn!("The Lease was not released, so it has to run out: no reply in time"),
        }
    }

    async fn clear_holder(&mut self) -> Result<(), ApiError> {
        while let Some(mut lease) = self.read().await?.filter(|lease| holder(lease) == self.identity) {
            lease["spec"]["holderIdentity"] = "".into();
            lease["spec"]["leaseDurationSeconds"] = 1.into();
            lease["spec"]["renewTime"] = now().into();
            match self.call(Method::PUT, Some(&lease)).await {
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
                if self.last_complaint.take().is_some() {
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
                let complaint = format!("Cannot get or renew the Lease, and will keep trying: {error}{fix}");
                if self.last_complaint.as_ref() != Some(&complaint) {
                    tracing::warn!(lease = self.lease_name(), "{complaint}");
                }
                self.last_complaint = Some(complaint);
                None
            }
        }
    }

    async fn attempt(&mut self) -> Result<Outcome, ApiError> {
        // A holder saves the read, since the resourceVersion guards its update.
        if let Some(ours) = self.seen.as_ref().map(|seen| &seen.lease).filter(|lease| holder(lease) == self.identity) {
            match self.claim(Some(ours.clone())).await {
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                result => return result,
            }
        }
        let lease = self.read().await?;
        // A Lease that was deleted still binds us, since its holder may not have noticed.
        match self.seen.as_ref().and_then(|seen| seen.other_term(&self.identity, self.settings.lease_duration)) {
            Some((by, until)) if Instant::now() < until => Ok(Outcome::Held { by: by.to_owned(), until }),
            _ => self.claim(lease).await,
        }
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
        let lease = claimed(lease, &self.identity, &self.settings);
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
            self.cluster.direct_with_second_try(method, &path, body, Some(renew_deadline / 2), longest_term).await?
        } else {
            // A term must cover two calls, its own and the next renewal. If they are slower, it is not worth taking.
            self.cluster.direct(method, &path, body, longest_term / 2).await?
        };
        let annotations = &lease["metadata"]["annotations"];
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if !lease["metadata"]["resourceVersion"].is_string() || !is_map(&lease["spec"]) || !is_map(annotations) {
            return Err(ApiError::BadReply("it is not a Lease".to_owned()));
        }
        let unchanged = self.seen.take().filter(|seen| seen.lease["spec"] == lease["spec"]);
        self.seen = Some(Seen { lease: lease.clone(), since: unchanged.map_or_else(Instant::now, |seen| seen.since) });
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

impl Seen {
    /// Who else holds the Lease, and until when. The holder's own duration counts, since it acts by that one.
    fn other_term(&self, identity: &str, fallback: Duration) -> Option<(&str, Instant)> {
        let other = Some(holder(&self.lease)).filter(|holder| !holder.is_empty() && *holder != identity)?;
        let seconds = self.lease["spec"]["leaseDurationSeconds"].as_u64().and_then(|count| u32::try_from(count).ok());
        Some((other, self.since + seconds.map_or(fallback, |seconds| Duration::from_secs(seconds.into()))))
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

fn claimed(lease: Option<Value>, identity: &str, settings: &ElectionSettings) -> Value {
    let transitions = lease.as_ref().map_or(0, |lease| {
        let before = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0);
        before.saturating_add((holder(lease) != identity).into()).min(i32::MAX.into())
    });
    let mut lease = lease.unwrap_or_else(|| json!({"metadata": {"name": settings.name}}));
    lease["metadata"]["annotations"][HAS_LED_ANNOTATION] = "true".into();
    let time = now();
    if holder(&lease) != identity {
        lease["spec"]["acquireTime"] = time.clone().into();
    }
    let spec = &mut lease["spec"];
    spec["holderIdentity"] = identity.into();
    // Rounded up, so that others never wait less than we count on.
    spec["leaseDurationSeconds"] = (settings.lease_duration.as_secs_f64().ceil() as i32).into();
    spec["leaseTransitions"] = transitions.into();
    spec["renewTime"] = time.into();
    lease
}

/// The API server takes exactly six digits after the point.
fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

/// `HOSTNAME_UUID`, as the stock controller has it.
fn identity() -> String {
    let mut bytes = [0; 16];
    if aws_lc_rs::rand::SystemRandom::new().fill(&mut bytes).is_err() {
        fastrand::fill(&mut bytes);
    }
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    format!("{}_{uuid}", rustix::system::uname().nodename().to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings() -> ElectionSettings {
        ElectionSettings {
            namespace: "kube-system".into(),
            name: "lock".into(),
            lease_duration: Duration::from_millis(2500),
            renew_deadline: Duration::from_millis(2200),
            retry_period: Duration::from_secs(1),
        }
    }

    #[test]
    fn a_takeover_counts_a_transition_and_a_renewal_does_not() {
        let theirs = json!({
            "metadata": {"resourceVersion": "7", "labels": {"a": "b"}, "annotations": {HAS_LED_ANNOTATION: "true"}},
            "spec": {"holderIdentity": "other", "leaseTransitions": 4, "acquireTime": "then", "strategy": "kept"},
        });
        let taken = claimed(Some(theirs.clone()), "us", &settings());
        assert_eq!(taken["metadata"], theirs["metadata"]);
        assert_eq!(taken["spec"]["strategy"], "kept");
        assert_eq!(taken["spec"]["leaseTransitions"], 5);
        assert_eq!(taken["spec"]["leaseDurationSeconds"], 3);
        assert_eq!(taken["spec"]["acquireTime"], taken["spec"]["renewTime"]);
        let renewed = claimed(Some(theirs), "other", &settings());
        assert_eq!(
            (&renewed["spec"]["leaseTransitions"], &renewed["spec"]["acquireTime"]),
            (&4.into(), &"then".into())
        );
    }

    #[test]
    fn a_term_is_as_long_as_its_holder_says_and_an_empty_holder_has_none() {
        let since = Instant::now();
        let term = |spec: Value| {
            let seen = Seen { lease: json!({"spec": spec}), since };
            seen.other_term("us", Duration::from_secs(15)).map(|(_, until)| (until - since).as_secs())
        };
        assert_eq!(term(json!({"holderIdentity": "other", "leaseDurationSeconds": 137})), Some(137));
        assert_eq!(term(json!({"holderIdentity": "other"})), Some(15));
        assert_eq!(term(json!({"holderIdentity": "", "leaseDurationSeconds": 137})), None);
        assert_eq!(term(json!({"holderIdentity": "us"})), None);
        assert_eq!(term(Value::Null), None);
    }
}
