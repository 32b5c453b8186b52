//! Labels that cannot be read when a Node is initialised.

use mooring_lab::fake::{FakeCloud, FakeMachine, Fault, Rule};
use mooring_lab::openstack::FakeOpenStack;
use serde_json::json;

use crate::*;

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const REGION: &str = "topology.kubernetes.io/region";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn labels_that_could_not_be_read_are_added_after_a_restart() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let [new, old] = [("new", "10.6.0.1"), ("old", "10.6.0.2")]
        .map(|(short, address)| FakeMachine::new(&scope.name(short)).nic("workers", &[address]));
    [&new, &old].iter().for_each(|machine| cloud.put(machine));
    scope.add(cloud.node(&new)).await;
    let taken_over = cloud.node(&old).untainted().provider_id(&cloud.provider_id(&old));
    scope.add(taken_over.addresses(&["InternalIP 10.6.0.2"])).await;
    // An old Nova gives a flavor's name only in a call of its own.
    cloud.act_old();
    let failing = cloud.server().inject(Rule::new(Fault::Status(500)).on("GET", "/flavors"));

    let mut controller = scope.start(quick(cloud.launch())).await;
    assert_eq!(scope.wait_initialised(&new.name).await.label(INSTANCE_TYPE), None);
    scope.patch_node(&new.name, json!({"metadata": {"labels": {REGION: "by-hand"}}})).await;
    controller.restart();
    refreshes(&controller, 3).await;
    assert_eq!(controller.node_writes().len(), 2);

    failing.lift();
    refreshes(&controller, 2).await;
    let node = scope.wait_node(&new.name, "its type", |node| node.label(INSTANCE_TYPE).is_some()).await;
    assert_eq!((node.label(INSTANCE_TYPE), node.label(REGION)), (Some(FakeOpenStack::FLAVOR_NAME), Some("by-hand")));
    assert_eq!(node["metadata"]["annotations"], json!(null));

    controller.restart();
    cloud.server().clear_log();
    refreshes(&controller, 3).await;
    assert_eq!(controller.node_writes().len(), 3);
    assert_eq!(cloud.server().count(|request| request.path().contains("/flavors")), 0);
}
