//! Core v1 Events, which is the group that the stock RBAC grants. Every Event is logged too.

mod backlog;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backlog::Backlog;
use jiff::Timestamp;
use mooring_cloud::Backoff;
use mooring_input::printable;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use crate::{ApiError, Cluster, NodeRecord};

const ROUTINE_BACKLOG: usize = 256;
const CONCURRENT_POSTS: usize = 4;
/// How long the API server must have had no patch from us before a routine Event goes out.
const QUIET_TIME: Duration = Duration::from_millis(25);
const LONGEST_MESSAGE: usize = 2048;
/// Posts that fail for less than this lose no Event.
const OUTAGE: Duration = Duration::from_secs(5);
/// After this, a Normal Event that could not be posted would mislead more than it tells.
const NORMAL_EVENT_LIFE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// A Normal Event that gives way to writes, and is dropped in a large burst.
    Routine,
    /// A Normal Event that is dropped only in an outage.
    Notice,
    Warning,
}

/// The object that an Event is about, and the controller that speaks.
#[derive(Clone, Debug)]
pub struct Subject {
    pub component: &'static str,
    pub kind: &'static str,
    pub namespace: Option<Box<str>>,
    pub name: Arc<str>,
    pub uid: Box<str>,
}

impl Subject {
    pub fn node(component: &'static str, node: &NodeRecord) -> Self {
        Self { component, kind: "Node", namespace: None, name: node.name.clone(), uid: node.uid.clone() }
    }
}

struct Event {
    subject: Subject,
    severity: Severity,
    reason: &'static str,
    message: String,
    time: Timestamp,
    recorded: Instant,
}

/// Queues Events. It does not look for repeats: a controller records one only when something changed.
#[derive(Clone)]
pub struct Events {
    routine: mpsc::Sender<Event>,
    important: Arc<Important>,
}

#[derive(Default)]
struct Important {
    backlog: Mutex<Backlog>,
    added: Notify,
}

pub struct EventSink {
    poster: Poster,
    routine: mpsc::Receiver<Event>,
    important: Arc<Important>,
}

struct Poster {
    cluster: Cluster,
    is_failing: AtomicBool,
}

impl Events {
    pub fn new(cluster: Cluster) -> (Self, EventSink) {
        let (routine, routine_queue) = mpsc::channel(ROUTINE_BACKLOG);
        let important = Arc::<Important>::default();
        let poster = Poster { cluster, is_failing: AtomicBool::new(false) };
        (Self { routine, important: important.clone() }, EventSink { poster, routine: routine_queue, important })
    }

    pub fn record(&self, subject: Subject, severity: Severity, reason: &'static str, message: String) {
        let event = Event::new(subject, severity, reason, &message);
        let Event { subject, message, .. } = &event;
        let (kind, namespace, name) = (subject.kind, subject.namespace.as_deref(), &*subject.name);
        match severity {
            Severity::Warning => tracing::warn!(kind, namespace, name, reason, "{message}"),
            Severity::Routine | Severity::Notice => tracing::info!(kind, namespace, name, reason, "{message}"),
        }
        if severity == Severity::Routine {
            // A full routine queue drops the Event by design, and a closed queue means that we are stopping.
            return drop(self.routine.try_send(event));
        }
        if self.important.backlog().push(event) {
            tracing::warn!("Over {} Events wait to be posted, so the oldest are logged only", backlog::CAPACITY);
        }
        self.important.added.notify_one();
    }

    /// Says which of a controller's Warnings on an object are over, by reason, so that none is posted after an outage.
    pub fn end_warnings(&self, component: &str, uid: &str, is_over: impl Fn(&str) -> bool) {
        self.important.backlog().end_warnings(component, uid, is_over);
    }
}

impl Important {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for an Event to post, and gives its number and body.
    async fn claim(&self) -> (u64, Value) {
        loop {
            let claimed = self.backlog().claim().map(|(number, event)| (number, event.to_json()));
            match claimed {
                Some(claimed) => return claimed,
                None => self.added.notified().await,
            }
        }
    }
}

impl EventSink {
    pub async fn run(self) {
        let Self { poster, routine, important } = self;
        let workers = futures::future::join_all((0..CONCURRENT_POSTS).map(|_| poster.post_important(&important)));
        tokio::join!(workers, poster.post_routine(routine));
    }
}

impl Poster {
    async fn post_routine(&self, mut queue: mpsc::Receiver<Event>) {
        while let Some(event) = queue.recv().await {
            while self.cluster.is_busy() {
                tokio::time::sleep(QUIET_TIME).await;
            }
            if event.recorded.elapsed() <= NORMAL_EVENT_LIFE {
                self.post(&event.to_json()).await;
            }
        }
    }

    /// Posts one Event after another, each until it is taken, refused or stale.
    async fn post_important(&self, queue: &Important) {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(15));
        let mut failing_since = None;
        loop {
            let (number, body) = queue.claim().await;
            while queue.backlog().contains(number) {
                let began = Instant::now();
                if self.post(&body).await == Posted::Done {
                    queue.backlog().remove(number);
                    backoff.reset();
                    failing_since = None;
                    break;
                }
                tokio::time::sleep(backoff.next_delay()).await;
                if failing_since.get_or_insert(began).elapsed() >= OUTAGE {
                    queue.backlog().drop_stale(Instant::now());
                }
            }
        }
    }

    async fn post(&self, event: &Value) -> Posted {
        let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
        let path = format!("/api/v1/namespaces/{}/events", Cluster::escape(namespace));
        let error = match self.cluster.send::<IgnoredAny>(http::Method::POST, &path, event).await {
            // On a conflict, an earlier try arrived after all.
            Ok(_) | Err(ApiError::DryRun | ApiError::Status { code: 409, .. }) => {
                if self.is_failing.swap(false, Ordering::Relaxed) {
                    tracing::info!("Events are posted again");
                }
                return Posted::Done;
            }
            Err(error) => error,
        };
        if !self.is_failing.swap(true, Ordering::Relaxed) {
            tracing::warn!("Events cannot be posted, so some may be logged only: {}", printable(&error.to_string()));
        }
        let is_refusal = matches!(error.code(), Some(400 | 402..=407 | 410..=428));
        if is_refusal { Posted::Done } else { Posted::WorthAnotherTry }
    }
}

#[derive(PartialEq, Eq)]
enum Posted {
    Done,
    WorthAnotherTry,
}

impl Event {
    fn new(subject: Subject, severity: Severity, reason: &'static str, message: &str) -> Self {
        // Messages quote clouds and annotations, and kubectl prints them as they are.
        let message = printable(message);
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
        Self { subject, severity, reason, message, time: Timestamp::now(), recorded: Instant::now() }
    }

    fn to_json(&self) -> Value {
        let Subject { component, kind, namespace, name, uid } = &self.subject;
        // A name has at most 253 characters, and each part of it ends in a letter or digit.
        let prefix = name[..name.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        let time = format!("{:.0}", self.time);
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{prefix}.{:x}{:04x}", self.time.as_nanosecond(), fastrand::u16(..)),
                "namespace": namespace.as_deref().unwrap_or("default"),
            },
            "involvedObject": {"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if self.severity == Severity::Warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": component},
            "reportingComponent": component,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_printable_and_within_its_limit() {
        let subject = Subject { component: "test", kind: "Node", namespace: None, name: "n".into(), uid: "u".into() };
        let posted = |text: &str| Event::new(subject.clone(), Severity::Warning, "Odd", text).to_json();
        assert_eq!(posted("a\x1b[2J\nb\u{202e}")["message"], "a\u{fffd}[2J\u{fffd}b\u{fffd}");
        // The replacement takes three bytes where the escape took one.
        assert_eq!(posted(&"\x1b".repeat(LONGEST_MESSAGE))["message"], "\u{fffd}".repeat(LONGEST_MESSAGE / 3));
    }
}
