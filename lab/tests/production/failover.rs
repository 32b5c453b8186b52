//! Two replicas, and every way for the leader to go.

use std::collections::BTreeSet;
use std::time::Duration;

use mooring_lab::fake::{Fault, Rule};
use mooring_lab::{Cluster, ClusterOptions, Controller, Scope, Signal, wait};

use crate::replicas::{
    self, LEADING, LONG_TERM, SHORT_TERM, STANDING_BY, assert_one_writer_at_a_time, candidate, lease,
};
use crate::{join, register};

/// A leader with this term that has done some work, and a standby that no loaded machine can rob of its own.
async fn pair(scope: &Scope, term: [&str; 3]) -> (Controller, Controller) {
    let leader = replicas::start(scope, term, LEADING).await;
    let standby = replicas::start(scope, LONG_TERM, STANDING_BY).await;
    join(scope).await;
    (leader, standby)
}

/// Registers a few Nodes a second until the standby leads, so that a second writer would have work. None is lost.
async fn hand_over_under_load(scope: &Scope, standby: &Controller) {
    wait::until("the standby leads", async || {
        register(scope).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        standby.count_log(LEADING) == 1
    })
    .await;
    join(scope).await;
    wait::until("every Node", async || scope.nodes().await.iter().all(|node| node.is_initialised())).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn sigterm_hands_the_lease_over_with_only_get_create_and_update() {
    let scope = Scope::new().await;
    let (mut leader, standby) = pair(&scope, LONG_TERM).await;
    let first = lease(&scope).await;
    futures::future::join_all((0..8).map(|_| register(&scope))).await;
    leader.signal(Signal::TERM);
    hand_over_under_load(&scope, &standby).await;

    assert_eq!(leader.exited().await.code(), Some(0));
    assert_one_writer_at_a_time(&scope, 2).await;
    let second = lease(&scope).await;
    assert_ne!(second["holderIdentity"], first["holderIdentity"]);
    assert_eq!((&first["leaseTransitions"], &second["leaseTransitions"]), (&0.into(), &1.into()));
    let requests = [leader.requests(), standby.requests()].concat();
    let verbs: BTreeSet<_> = requests.iter().filter(|each| each.resource == "leases").map(|each| &*each.verb).collect();
    assert_eq!(verbs, ["create", "get", "update"].into());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_standby_that_stops_leaves_the_lease_alone() {
    let scope = Scope::new().await;
    let (leader, mut standby) = pair(&scope, LONG_TERM).await;
    standby.signal(Signal::INT);
    assert_eq!(standby.exited().await.code(), Some(0));
    join(&scope).await;
    assert_eq!((standby.writes(), leader.count_log("Lost")), (vec![], 0));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn after_sigkill_the_standby_takes_over() {
    let scope = Scope::new().await;
    let (mut leader, standby) = pair(&scope, SHORT_TERM).await;
    futures::future::join_all((0..8).map(|_| register(&scope))).await;
    leader.kill();
    hand_over_under_load(&scope, &standby).await;
    assert_one_writer_at_a_time(&scope, 2).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_leader_that_wakes_from_sigstop_writes_nothing_and_exits() {
    let scope = Scope::new().await;
    let (mut leader, standby) = pair(&scope, SHORT_TERM).await;
    // A request that is frozen half sent can only be stopped by its resourceVersion, so the last one must be over.
    scope.wait_event(scope.nodes().await[0].name(), "Synced").await;
    leader.signal(Signal::STOP);
    // Every one of these Nodes waits in the frozen leader's watch, still tainted.
    hand_over_under_load(&scope, &standby).await;
    let holder = lease(&scope).await["holderIdentity"].take();

    leader.signal(Signal::CONT);
    assert_eq!(leader.exited().await.code(), Some(1));
    assert_eq!(leader.count_log("Lost the Lease: it was not renewed in time"), 1);
    join(&scope).await;
    assert_eq!(lease(&scope).await["holderIdentity"], holder);
    assert_one_writer_at_a_time(&scope, 2).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_leader_that_can_write_nodes_but_cannot_renew_stops_before_the_standby_starts() {
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let mut leader = scope.start(candidate(&scope, SHORT_TERM).await.via(&proxy)).await;
    join(&scope).await;
    let standby = replicas::start(&scope, LONG_TERM, STANDING_BY).await;

    proxy.inject(Rule::new(Fault::Hang).when(|request| request.path().contains("/leases")));
    hand_over_under_load(&scope, &standby).await;
    assert_eq!(leader.exited().await.code(), Some(1));
    assert_one_writer_at_a_time(&scope, 2).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_api_server_restart_costs_the_lease_only_if_it_outlasts_the_renew_deadline() {
    let mut cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let (patient, hasty) = (cluster.scope(), cluster.scope());
    let (mut survivor, idle) = pair(&patient, LONG_TERM).await;
    let (mut loser, mut heir) = pair(&hasty, SHORT_TERM).await;

    cluster.stop();
    assert_eq!(loser.exited().await.code(), Some(1));
    cluster.resume().await.unwrap();
    heir.wait_log(LEADING).await;
    loser.restart();
    loser.wait_log(STANDING_BY).await;
    tokio::join!(join(&patient), join(&hasty));

    survivor.wait_log("The Lease can be reached again").await;
    wait::holds(Duration::from_secs(1), "both leaders run", async || survivor.is_running() && heir.is_running()).await;
    assert_eq!(idle.writes(), []);
    assert_one_writer_at_a_time(&patient, 1).await;
    assert_one_writer_at_a_time(&hasty, 2).await;
}
