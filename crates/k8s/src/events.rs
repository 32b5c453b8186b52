//! Core v1 Events, which is the group that the stock RBAC grants. Every Event is logged too.

mod backlog;
mod event;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use backlog::Backlog;
use event::Event;
pub use event::{Severity, Subject};
use mooring_cloud::{Backoff, RepeatFilter, lock};
use mooring_input::printable;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use crate::{ApiError, Cluster};

const ROUTINE_BACKLOG: usize = 256;
const CONCURRENT_POSTS: usize = 4;
/// How long the API server must have had no patch from us before a routine Event goes out.
const QUIET_TIME: Duration = Duration::from_millis(25);
/// Posts that fail for less than this lose no Event.
const OUTAGE: Duration = Duration::from_secs(5);

/// Queues Events. It does not look for repeats: a controller records one only when something changed.
#[derive(Clone)]
pub struct Events {
    routine: mpsc::Sender<Event>,
    important: Arc<Important>,
}

/// The Notices and Warnings, which are posted again if that fails.
#[derive(Default)]
struct Important {
    backlog: Mutex<Backlog>,
    added: Notify,
}

/// Posts what [`Events`] has queued.
pub struct EventSink {
    poster: Poster,
    routine: mpsc::Receiver<Event>,
    important: Arc<Important>,
}

struct Poster {
    cluster: Cluster,
    /// It is empty while posts succeed.
    warnings: Mutex<RepeatFilter>,
}

impl Events {
    pub fn new(cluster: Cluster) -> (Self, EventSink) {
        let (routine, routine_queue) = mpsc::channel(ROUTINE_BACKLOG);
        let important = Arc::<Important>::default();
        let poster = Poster { cluster, warnings: Mutex::default() };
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
            let _ = self.routine.try_send(event);
            return;
        }
        let began_to_overflow = self.important.backlog().push(event);
        if began_to_overflow {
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
        lock(&self.backlog)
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
            if !event.is_expired(Instant::now()) {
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
                let first_failure = *failing_since.get_or_insert(began);
                if first_failure.elapsed() >= OUTAGE {
                    queue.backlog().drop_stale(Instant::now());
                }
            }
        }
    }

    async fn post(&self, event: &Value) -> Posted {
        let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
        let path = format!("/api/v1/namespaces/{}/events", Cluster::escape(namespace));
        match self.cluster.send::<IgnoredAny>(http::Method::POST, &path, event).await {
            // On a conflict, an earlier try arrived after all.
            Ok(_) | Err(ApiError::DryRun | ApiError::Status { code: 409, .. }) => {
                self.note_success();
                Posted::Done
            }
            Err(error) => {
                self.note_failure(&error);
                if is_final_refusal(&error) { Posted::Done } else { Posted::WorthAnotherTry }
            }
        }
    }

    fn note_success(&self) {
        let mut warnings = self.warnings();
        if !warnings.is_empty() {
            tracing::info!("Events are posted again");
            warnings.clear();
        }
    }

    /// An error may name its Event, so only the first of an outage is logged.
    fn note_failure(&self, error: &ApiError) {
        if self.warnings().is_new("outage") {
            tracing::warn!("Events cannot be posted, so some may be logged only: {}", printable(&error.to_string()));
        }
    }

    fn warnings(&self) -> MutexGuard<'_, RepeatFilter> {
        lock(&self.warnings)
    }
}

/// A client error that would only come again. A 401, a 408 and a 429 may pass.
fn is_final_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 402..=407 | 410..=428))
}

#[derive(PartialEq, Eq)]
enum Posted {
    Done,
    WorthAnotherTry,
}
