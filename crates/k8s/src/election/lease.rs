//! Reads and edits a Lease. It stays JSON, so that fields that we do not know survive an update.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::settings::{ElectionSettings, HAS_LED_ANNOTATION};
use crate::leader::{LEADER_KEY, LeaderReport};

/// The Lease as last read or written.
pub(super) struct Observed {
    pub lease: Value,
    /// When its spec was first seen as it is now.
    pub since: Instant,
}

impl Observed {
    /// Who else holds the Lease, and until when. The holder's own duration counts, since it acts by that one.
    pub fn other_term(&self, identity: &str, fallback: Duration) -> Option<(&str, Instant)> {
        let holder = holder(&self.lease);
        if holder.is_empty() || holder == identity {
            return None;
        }
        Some((holder, self.since + duration(&self.lease).unwrap_or(fallback)))
    }
}

pub(super) fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

pub(super) fn duration(lease: &Value) -> Option<Duration> {
    let seconds = u32::try_from(lease["spec"]["leaseDurationSeconds"].as_u64()?).ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// Whether the edits below can be made. Setting a field of anything but a map would panic.
pub(super) fn is_well_formed(lease: &Value) -> bool {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    let metadata = &lease["metadata"];
    metadata["resourceVersion"].is_string()
        && [&metadata["annotations"], &metadata["labels"], &lease["spec"]].into_iter().all(is_map)
}

/// The Lease as taken or renewed by `identity`. `None` gives a new one.
pub(super) fn claimed(lease: Option<Value>, identity: &str, settings: &ElectionSettings) -> Value {
    let transitions = lease.as_ref().map_or(0, |lease| transitions_after_claim(lease, identity));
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

/// The report of the last holder, unless that was another program.
pub(super) fn last_report(lease: &Value) -> Option<LeaderReport> {
    let report = LeaderReport::parse(lease["metadata"]["annotations"][LEADER_KEY].as_str()?)?;
    ["", &report.identity].contains(&holder(lease)).then_some(report)
}

pub(super) fn publish(lease: &mut Value, report: LeaderReport) {
    let metadata = &mut lease["metadata"];
    metadata["annotations"][LEADER_KEY] = report.into_annotation().unwrap_or_default().into();
    metadata["labels"][LEADER_KEY] = "true".into();
}

fn transitions_after_claim(lease: &Value, identity: &str) -> i64 {
    let before = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0);
    let after = if holder(lease) == identity { before } else { before.saturating_add(1) };
    after.min(i32::MAX.into())
}

/// The Lease with no holder.
pub(super) fn released(mut lease: Value) -> Value {
    lease["spec"]["holderIdentity"] = "".into();
    lease["spec"]["leaseDurationSeconds"] = 1.into();
    lease["spec"]["renewTime"] = now().into();
    lease
}

/// The API server takes exactly six digits after the point.
fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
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
            let seen = Observed { lease: json!({"spec": spec}), since };
            seen.other_term("us", Duration::from_secs(15)).map(|(_, until)| (until - since).as_secs())
        };
        assert_eq!(term(json!({"holderIdentity": "other", "leaseDurationSeconds": 137})), Some(137));
        assert_eq!(term(json!({"holderIdentity": "other"})), Some(15));
        assert_eq!(term(json!({"holderIdentity": "", "leaseDurationSeconds": 137})), None);
        assert_eq!(term(json!({"holderIdentity": "us"})), None);
        assert_eq!(term(Value::Null), None);
    }
}
