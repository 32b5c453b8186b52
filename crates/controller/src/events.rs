//! Core v1 Events, which is the group that the stock RBAC grants. Every Event is logged too.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use mooring_cloud::Backoff;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;

use crate::{ApiError, Cluster, NodeRecord};

const ROUTINE_BACKLOG: usize = 256;
const CONCURRENT_POSTS: usize = 4;
/// How long the API server must have had no patch from us before a routine Event goes out.
const QUIET_TIME: Duration = Duration::from_millis(25);
const LONGEST_MESSAGE: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// A Normal Event that gives way to writes, and is dropped in a large burst.
    Routine,
    /// A Normal Event that is never dropped.
    Notice,
    Warning,
}

/// The object that an Event is about, and the controller that speaks.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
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
}

/// Queues Events. It does not look for repeats: a controller records one only when something changed.
#[derive(Clone)]
pub(crate) struct Events {
    routine: mpsc::Sender<Event>,
    important: mpsc::UnboundedSender<Event>,
}

pub(crate) struct EventSink {
    cluster: Cluster,
    routine: mpsc::Receiver<Event>,
    important: mpsc::UnboundedReceiver<Event>,
}

impl Events {
    pub fn new(cluster: Cluster) -> (Self, EventSink) {
        let (routine, routine_queue) = mpsc::channel(ROUTINE_BACKLOG);
        let (important, important_queue) = mpsc::unbounded_channel();
        (Self { routine, important }, EventSink { cluster, routine: routine_queue, important: important_queue })
    }

    pub fn record(&self, subject: Subject, severity: Severity, reason: &'static str, mut message: String) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let (kind, namespace, name) = (subject.kind, subject.namespace.as_deref(), &*subject.name);
        match severity {
            Severity::Warning => tracing::warn!(kind, namespace, name, reason, "{message}"),
            Severity::Routine | Severity::Notice => tracing::info!(kind, namespace, name, reason, "{message}"),
        }
        let event = Event { subject, severity, reason, message, time: Timestamp::now() };
        // A full routine queue drops the Event by design, and a closed queue means that we are stopping.
        match severity {
            Severity::Routine => drop(self.routine.try_send(event)),
            Severity::Notice | Severity::Warning => drop(self.important.send(event)),
        }
    }
}

impl EventSink {
    pub async fn run(self) {
        let Self { cluster, mut routine, mut important } = self;
        let important = futures::stream::poll_fn(|context| important.poll_recv(context));
        let important = important.for_each_concurrent(CONCURRENT_POSTS, |event| post_until_taken(&cluster, event));
        let routine = async {
            while let Some(event) = routine.recv().await {
                while cluster.is_busy() {
                    tokio::time::sleep(QUIET_TIME).await;
                }
                if let Err(error) = post(&cluster, &event.to_json()).await {
                    tracing::debug!(reason = event.reason, "An Event was dropped: {error}");
                }
            }
        };
        tokio::join!(important, routine);
    }
}

async fn post_until_taken(cluster: &Cluster, event: Event) {
    let body = event.to_json();
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(15));
    while let Err(error) = post(cluster, &body).await {
        match error.code() {
            // An earlier try arrived after all.
            Some(409) => return,
            Some(400 | 402..=407 | 410..=428) => {
                return tracing::warn!(reason = event.reason, "An Event cannot be recorded: {error}");
            }
            _ => tokio::time::sleep(backoff.next_delay()).await,
        }
    }
}

async fn post(cluster: &Cluster, event: &serde_json::Value) -> Result<(), ApiError> {
    let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
    let path = format!("/api/v1/namespaces/{}/events", Cluster::escape(namespace));
    match cluster.send::<IgnoredAny>(http::Method::POST, &path, event).await {
        Ok(_) | Err(ApiError::DryRun) => Ok(()),
        Err(error) => Err(error),
    }
}

impl Event {
    fn to_json(&self) -> serde_json::Value {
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
