//! A patch that timed out, and reaches the API server all the same.

use std::time::Duration;

use mooring_lab::fake::{Fault, Rule, RuleHandle};

use crate::*;

const TWO_NICS: &str = "[{addresses: [10.33.0.5/24]}, {addresses: [10.33.9.5/24]}]";
const KEEP: &str = "publish: primary";
const MOVE: &str = "prefer: nic=0\npublish: primary";
/// Time enough for a changed policy to be read.
const LATE: Fault = Fault::LandsLate(Duration::from_secs(10));

async fn on_second_nic(scope: &Scope) -> String {
    let name = scope.name("sloe");
    let spec = NodeSpec::new(&name).untainted().provider_id(&format!("metal://{name}"));
    scope.add(spec.addresses(&["InternalIP 10.33.9.5", &format!("Hostname {name}")])).await;
    name
}

async fn all_are_refused(controller: &Controller, late: &RuleHandle) {
    let with = |code| controller.node_writes().iter().filter(|write| write.code == code).count();
    wait::value("every late patch to be refused", async || match with(409) >= late.hits() {
        true => Ok(()),
        false => Err(format!("{:?}", controller.node_writes())),
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_move_that_was_called_off_does_not_land() {
    let scope = Scope::new().await;
    let (name, proxy, recorder) = (on_second_nic(&scope).await, scope.proxy().await, scope.record().await);
    let late = proxy.inject(Rule::new(LATE).on("PATCH", "/status"));
    let controller = scope.start(metal(&[(&name, TWO_NICS)], MOVE).via(&proxy)).await;
    scope.wait_event(&name, "NodeUpdateFailed").await;
    controller.write_file("policy.yaml", KEEP);

    wait::until("a late patch", async || controller.node_writes().iter().any(|it| it.resource == "nodes/status")).await;
    assert_eq!(recorder.primaries(&name).await, ["10.33.9.5"]);
    all_are_refused(&controller, &late).await;
    assert_eq!(scope.node(&name).await["metadata"]["annotations"], serde_json::Value::Null);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_is_not_untainted_with_addresses_that_were_ruled_out_meanwhile() {
    let scope = Scope::new().await;
    let (name, proxy) = (scope.name("holly"), scope.proxy().await);
    scope.add(NodeSpec::new(&name)).await;
    let late = proxy.inject(Rule::new(LATE).when(|request| request.json()["spec"]["taints"].is_array()));
    let controller = scope.start(metal(&[(&name, TWO_NICS)], KEEP).via(&proxy)).await;
    scope.wait_event(&name, "NodeUpdateFailed").await;
    controller.write_file("policy.yaml", "exclude: [10.33.0.0/16]");

    all_are_refused(&controller, &late).await;
    assert!(!scope.node(&name).await.is_initialised());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_move_that_lands_late_is_announced_once() {
    let scope = Scope::new().await;
    let (name, proxy) = (on_second_nic(&scope).await, scope.proxy().await);
    proxy.inject(Rule::new(Fault::LandsLate(Duration::from_secs(1))).on("PATCH", "/status"));
    let controller = scope.start(metal(&[(&name, TWO_NICS)], MOVE).via(&proxy)).await;
    scope.wait_ips(&name, &["InternalIP 10.33.0.5"]).await;
    refreshes(&controller, 10).await;
    assert_eq!(controller.count_log("PrimaryAddressChanged"), 1);
    assert_eq!(controller.node_writes().iter().filter(|write| write.code == 200).count(), 1);
}
