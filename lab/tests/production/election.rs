//! One candidate against other holders, skewed clocks and lost answers.

use std::process::Command;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use mooring_lab::fake::{Fault, Rule};
use mooring_lab::process::Process;
use mooring_lab::{Scope, tools, wait};
use serde_json::{Value, json};

use crate::replicas::{self, LEADING, LEASES, LONG_TERM, SHORT_TERM, STANDING_BY, candidate, lease, lease_path};
use crate::{join, register};

/// A record as a holder writes it whose clock is off by this many hours.
fn foreign_record(skew_hours: i64, seconds: u64) -> Value {
    let time = format!("{:.6}", Timestamp::now() + SignedDuration::from_hours(skew_hours));
    json!({"holderIdentity": "other", "leaseDurationSeconds": seconds, "acquireTime": time, "renewTime": time})
}

/// The real kube-controller-manager as a candidate, with one controller that has nothing to do here.
fn client_go(scope: &Scope) -> Process {
    let mut command = Command::new(tools::kubernetes("kube-controller-manager").unwrap());
    command.arg("--kubeconfig").arg(scope.kubeconfig_path()).args(["--secure-port=0", "--controllers=csrcleaner"]);
    command.args(tools::no_plain_http("--port").unwrap());
    command.args(SHORT_TERM).arg(format!("--leader-elect-resource-name={}", scope.id()));
    Process::spawn("client-go-holder", &mut command).unwrap()
}

/// Waits while the holder renews for longer than a short term, and checks that it stays the holder.
async fn keeps_the_lease(scope: &Scope) {
    let holder = lease(scope).await["holderIdentity"].take();
    let unchanged = async || lease(scope).await["holderIdentity"] == holder;
    wait::holds(Duration::from_secs(13), "the holder keeps the Lease", unchanged).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn it_waits_for_a_client_go_holder_and_client_go_waits_for_it() {
    const ACQUIRED: &str = "successfully acquired lease";
    let scope = Scope::new().await;
    let mut stock = client_go(&scope);
    stock.wait_for_line(ACQUIRED).await.unwrap();
    let mut mooring = replicas::start(&scope, SHORT_TERM, STANDING_BY).await;
    let name = register(&scope).await;
    keeps_the_lease(&scope).await;
    assert_eq!(mooring.writes(), []);

    stock.kill();
    scope.wait_initialised(&name).await;
    let mut stock = client_go(&scope);
    stock.wait_for_line("attempting to acquire leader lease").await.unwrap();
    keeps_the_lease(&scope).await;
    assert!(!stock.log().contains(ACQUIRED));

    assert_eq!(mooring.stop().await.code(), Some(0));
    wait::until("client-go takes the released Lease", async || stock.log().contains(ACQUIRED)).await;
    assert_eq!(lease(&scope).await["leaseTransitions"], 2);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_live_holder_whose_clock_is_behind_keeps_the_lease_for_its_own_duration() {
    let scope = Scope::new().await;
    scope.create(LEASES, json!({"metadata": {"name": scope.id()}, "spec": foreign_record(-24, 600)})).await;
    let hasty = ["--leader-elect-lease-duration=2s", "--leader-elect-renew-deadline=1500ms", SHORT_TERM[2]];
    let mooring = replicas::start(&scope, hasty, STANDING_BY).await;
    wait::until("reads for longer than our own term", async || {
        mooring.requests().iter().filter(|request| request.resource == "leases").count() > 12
    })
    .await;
    assert_eq!(mooring.writes(), []);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_dead_holder_whose_clock_is_ahead_loses_the_lease_after_one_term_and_no_sooner() {
    let scope = Scope::new().await;
    scope.create(LEASES, json!({"metadata": {"name": scope.id()}, "spec": foreign_record(24, 600)})).await;
    let mooring = replicas::start(&scope, LONG_TERM, STANDING_BY).await;
    let before_last_renewal = Instant::now();
    scope.patch(&lease_path(&scope), json!({"spec": foreign_record(24, 3)})).await;
    mooring.wait_log(LEADING).await;
    assert!(before_last_renewal.elapsed() >= Duration::from_secs(3));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_leader_survives_lost_answers_and_a_deleted_lease_and_yields_to_a_usurper() {
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let lost = ["POST", "PUT"].map(|verb| proxy.inject(Rule::new(Fault::LoseAnswer).on(verb, "/leases").times(2)));
    let mut leader = scope.start(candidate(&scope, LONG_TERM).await.via(&proxy)).await;
    join(&scope).await;
    assert_eq!(lost.map(|rule| rule.hits()), [1, 2]);
    let identity = lease(&scope).await["holderIdentity"].take();

    scope.delete(&lease_path(&scope)).await;
    wait::until("the Lease is made again", async || scope.find(&lease_path(&scope)).await.is_some()).await;
    assert_eq!(lease(&scope).await["holderIdentity"], identity);

    scope.patch(&lease_path(&scope), json!({"spec": foreign_record(0, 600)})).await;
    assert_eq!(leader.exited().await.code(), Some(1));
    assert_eq!(leader.count_log("Lost the Lease: other has taken it"), 1);
    assert_eq!(lease(&scope).await["holderIdentity"], "other");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_dry_run_beside_the_leader_takes_no_lease_and_writes_nothing() {
    let scope = Scope::new().await;
    scope.create(LEASES, json!({"metadata": {"name": scope.id()}, "spec": foreign_record(0, 600)})).await;
    let name = register(&scope).await;
    let before = scope.node(&name).await;
    let launch = candidate(&scope, SHORT_TERM).await.arg("--dry-run").without("--secure-port");
    let mut dry = scope.start(launch).await;
    assert!(dry.wait_log("Dry run: would change the addresses").await.contains(&name));
    assert_eq!(dry.stop().await.code(), Some(0));
    assert_eq!((dry.writes(), dry.count_log("Serving")), (vec![], 0));
    assert_eq!(scope.node(&name).await, before);
}
