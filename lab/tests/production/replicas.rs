//! Replicas that share a Lease, and the audit log's account of who wrote when.

use jiff::Timestamp;
use mooring_lab::{Controller, Launch, Scope, wait};
use serde_json::Value;

use crate::{metal, rights};

pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
pub const LEADING: &str = "Leading";
pub const STANDING_BY: &str = "Standing by";

/// Short enough to wait for, and long enough that a loaded machine renews in time.
pub const SHORT_TERM: [&str; 3] =
    ["--leader-elect-lease-duration=12s", "--leader-elect-renew-deadline=9s", "--leader-elect-retry-period=500ms"];
/// Longer than any test waits, so a handover proves a release.
pub const LONG_TERM: [&str; 3] =
    ["--leader-elect-lease-duration=20m", "--leader-elect-renew-deadline=15m", "--leader-elect-retry-period=500ms"];

pub fn lease_path(scope: &Scope) -> String {
    format!("{LEASES}/{}", scope.id())
}

pub async fn lease(scope: &Scope) -> Value {
    scope.get(&lease_path(scope)).await["spec"].take()
}

/// A candidate for the scope's own Lease, with an account of its own that has the stock rights.
pub async fn candidate(scope: &Scope, term: [&str; 3]) -> Launch {
    metal()
        .without("--leader-elect")
        .args(term)
        .arg(format!("--leader-elect-resource-name={}", scope.id()))
        .arg(format!("--node-selector={}", scope.selector()))
        .service_account(rights::NAMESPACE, &rights::account(scope, rights::stock()).await)
}

/// Starts a candidate and waits until its log shows this role.
pub async fn start(scope: &Scope, term: [&str; 3], role: &str) -> Controller {
    let controller = scope.start(candidate(scope, term).await).await;
    controller.wait_log(role).await;
    controller
}

/// Every audit entry of every ServiceAccount.
pub fn audit_log(scope: &Scope) -> Vec<Value> {
    let log = std::fs::read(scope.kubeconfig_path().with_file_name("audit.log")).unwrap();
    let log = String::from_utf8_lossy(&log);
    log.lines().filter(|line| line.contains(scope.id())).filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Proves that the scope's replicas wrote to Nodes in this many turns, each only while the Lease was its own.
///
/// Every write counts, even one that failed or changed nothing.
pub async fn assert_one_writer_at_a_time(scope: &Scope, turns: usize) {
    let writers = wait::value("the audit log to show every turn", async || {
        Some(writers(scope)).filter(|writers| writers.len() >= turns).ok_or("too few")
    })
    .await;
    assert_eq!(writers.len(), turns, "{writers:?}");
}

fn writers(scope: &Scope) -> Vec<String> {
    let time = |entry: &Value| entry["requestReceivedTimestamp"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let mut writes = audit_log(scope);
    writes.retain(|entry| !matches!(entry["verb"].as_str(), Some("get" | "list" | "watch")));
    writes.sort_by_key(time);
    let (mut holder, mut writers) = (None, Vec::new());
    for entry in &writes {
        let user = entry["user"]["username"].as_str().unwrap();
        if entry["objectRef"]["resource"] != "leases" {
            assert_eq!(Some(user), holder, "a write by a replica that does not hold the Lease: {entry}");
            writers.extend((entry["objectRef"]["resource"] == "nodes").then(|| user.to_owned()));
        } else if entry["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300) {
            holder = Some(user);
        }
    }
    writers.dedup();
    writers
}
