//! One Event, and the object that it becomes.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mooring_input::printable;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::NodeRecord;

const LONGEST_MESSAGE: usize = 2048;
/// After this, a Normal Event that could not be posted would mislead more than it tells.
const NORMAL_EVENT_LIFE: Duration = Duration::from_secs(30);
/// The API server forgets an Event after an hour by default.
const WARNING_LIFE: Duration = Duration::from_secs(3600);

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

pub(super) struct Event {
    pub subject: Subject,
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
    time: Timestamp,
    recorded: Instant,
}

impl Event {
    pub fn new(subject: Subject, severity: Severity, reason: &'static str, message: &str) -> Self {
        // Messages quote clouds and annotations, and kubectl prints them as they are.
        let message = printable(message);
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
        Self { subject, severity, reason, message, time: Timestamp::now(), recorded: Instant::now() }
    }

    /// Whether it is too late to post it.
    pub fn is_expired(&self, now: Instant) -> bool {
        let life = if self.severity == Severity::Warning { WARNING_LIFE } else { NORMAL_EVENT_LIFE };
        now - self.recorded > life
    }

    pub fn to_json(&self) -> Value {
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
