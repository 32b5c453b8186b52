//! An API server that is slow, and connections to it that are dead.

use std::time::Duration;

use mooring_lab::{ApiRelay, HungWebhook, NodeSpec, Scope, wait};

use crate::replicas::{SHORT_TERM, candidate};
use crate::{join, metal};

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_is_initialised_behind_a_webhook_that_never_answers() {
    let scope = Scope::new().await;
    let webhook = HungWebhook::install(&scope, Duration::from_secs(30), &scope.selector()).await;
    let _leader = scope.start(candidate(&scope, SHORT_TERM).await).await;
    // It has its addresses, so that the test waits for one write and not two.
    let name = scope.name("a");
    let addresses = ["InternalIP 10.204.0.1", &format!("Hostname {name}")];
    scope.add(NodeSpec::new(&name).pin("10.204.0.1").addresses(&addresses)).await;
    scope.wait_initialised(&name).await;
    assert_eq!(webhook.reviews(), 1);
    webhook.remove().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn more_nodes_than_are_written_at_once_wait_out_a_webhook_side_by_side() {
    let scope = Scope::new().await;
    let webhook = HungWebhook::install(&scope, Duration::from_secs(30), &scope.selector()).await;
    for number in 1..=40 {
        scope.add(NodeSpec::new(&scope.name(&format!("n{number}"))).pin(&format!("10.204.1.{number}"))).await;
    }
    let controller = scope.start(metal()).await;
    wait::until("a write for every Node", async || webhook.reviews() >= 40).await;
    assert_eq!(controller.node_writes().len(), 0, "the last ones waited for the first to end");
    webhook.remove().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn silent_connections_are_replaced() {
    let scope = Scope::new().await;
    let relay = ApiRelay::start(&scope).await;
    let controller = scope.start(metal().via_relay(&relay)).await;
    join(&scope).await;
    relay.silence_open_connections();
    join(&scope).await;
    assert_eq!(controller.count_log("Watching Nodes"), 1, "it listed again");
}
