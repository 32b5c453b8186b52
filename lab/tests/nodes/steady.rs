//! An initialised Node's addresses stay still, and move only for a reason that is given.

use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;

use crate::*;

const TWO_NICS: &str = "[{addresses: [10.32.0.5/24]}, {addresses: [10.32.9.5/24]}]";

/// A Node on which another controller has published the second NIC alone.
async fn taken_over(scope: &Scope) -> String {
    let name = scope.name("fern");
    let spec = NodeSpec::new(&name).untainted().provider_id(&format!("metal://{name}"));
    scope.add(spec.addresses(&["InternalIP 10.32.9.5"])).await;
    name
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn taking_over_a_new_nic_and_a_restart_move_nothing() {
    let scope = Scope::new().await;
    let (name, recorder) = (taken_over(&scope).await, scope.record().await);
    let mut controller = scope.start(metal(&[(&name, TWO_NICS)], "{}")).await;
    scope.wait_ips(&name, &["InternalIP 10.32.9.5", "InternalIP 10.32.0.5"]).await;

    let three_nics = TWO_NICS.replacen('[', "[{addresses: [10.0.0.1]}, ", 1);
    controller.write_file("inventory.yaml", inventory(&[(&name, &three_nics)]));
    scope.wait_ips(&name, &["InternalIP 10.32.9.5", "InternalIP 10.0.0.1", "InternalIP 10.32.0.5"]).await;
    controller.restart();
    refreshes(&controller, 10).await;
    assert_eq!(recorder.primaries(&name).await, ["10.32.9.5"]);
    assert_eq!(controller.node_writes().len(), 2);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_second_writer_is_answered_a_few_times_and_then_reported() {
    let scope = Scope::new().await;
    let name = taken_over(&scope).await;
    let launch = metal(&[(&name, TWO_NICS)], "prefer: nic=0\npublish: primary\nmoves: {when: immediately}");
    let dry = scope.start(launch.clone().arg("--dry-run")).await;
    dry.wait_log("would change the addresses from [InternalIP 10.32.9.5] to [InternalIP 10.32.0.5]").await;
    refreshes(&dry, 3).await;
    assert_eq!((dry.writes(), dry.count_log("Dry run: would")), (vec![], 1));
    drop(dry);

    let controller = scope.start(launch).await;
    for _ in 0..3 {
        scope.wait_ips(&name, &["InternalIP 10.32.0.5"]).await;
        scope.set_addresses(&name, &["InternalIP 10.32.9.5"]).await;
    }
    let event = scope.wait_event(&name, "AddressConflict").await;
    assert!(event.kind == "Warning" && event.message.contains("-cloud-node"), "{event:?}");
    refreshes(&controller, 5).await;
    assert_eq!(scope.node(&name).await.primary(), Some("10.32.9.5"));
    assert_eq!(scope.node(&name).await.address_problem(), Some("AddressConflict"));
    let writes = controller.node_writes().iter().filter(|write| write.code == 200).count();
    assert_eq!(writes, 3 + 1, "three answers and the condition");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_primary_that_left_the_machine_moves_only_after_a_second_read() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let with = |address| FakeMachine::new(&scope.name("yew")).nic("workers", &[address]);
    let (name, recorder) = (scope.name("yew"), scope.record().await);
    cloud.put(&with("10.3.0.5"));
    scope.add(cloud.node(&with("10.3.0.5"))).await;
    let controller = scope.start(quick(cloud.launch())).await;
    scope.wait_initialised(&name).await;

    // Two refreshes, of which the second began after the change, fall well within the five seconds.
    cloud.put(&with("10.3.0.99"));
    refreshes(&controller, 2).await;
    cloud.put(&with("10.3.0.6"));
    scope.wait_ips(&name, &["InternalIP 10.3.0.6"]).await;
    assert_eq!(recorder.primaries(&name).await, ["10.3.0.5", "10.3.0.6"]);
    let event = scope.wait_event(&name, "PrimaryAddressChanged").await;
    assert_eq!(
        event.message,
        "The primary address moves from 10.3.0.5 to 10.3.0.6, because 10.3.0.5 has left the machine. \
         If kubelet requests a new serving certificate for 10.3.0.6, approve it. \
         Re-create the Node's host-network pods, which still use 10.3.0.5"
    );
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn heartbeats_cost_no_cloud_call_and_no_write() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let join = async |short, address| {
        let machine = FakeMachine::new(&scope.name(short)).nic("workers", &[address]);
        cloud.put(&machine);
        scope.add(cloud.node(&machine)).await;
        scope.wait_initialised(&machine.name).await;
        machine
    };
    let controller = scope.start(cloud.launch().arg("--node-status-update-frequency=1h")).await;
    let beating = join("beating", "10.4.0.1").await;
    cloud.server().clear_log();
    for _ in 0..20 {
        scope.heartbeat(&beating.name).await;
    }
    // The watch is in order, so the controller has seen the heartbeats once this Node is initialised.
    join("marker", "10.4.0.2").await;
    let after_heartbeats = cloud.server().calls();
    cloud.server().clear_log();
    join("control", "10.4.0.3").await;
    assert_eq!(after_heartbeats, cloud.server().calls());
    assert_eq!(controller.node_writes().iter().filter(|write| write.name == beating.name).count(), 2);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_broken_edit_keeps_the_last_good_inventory() {
    let scope = Scope::new().await;
    let [first, second] = ["first", "second"].map(|short| scope.name(short));
    let machines = [(&*first, TWO_NICS), (&*second, "[{addresses: [10.32.0.6]}]")];
    let controller = scope.start(metal(&machines, "{}")).await;
    scope.add(NodeSpec::new(&first)).await;
    scope.wait_initialised(&first).await;

    controller.write_file("inventory.yaml", inventory(&machines).replace("10.32.0.6", "10.32.0.666"));
    assert!(controller.wait_log("inventory.yaml:3").await.contains("10.32.0.666"));
    scope.add(NodeSpec::new(&second)).await;
    assert_eq!(scope.wait_initialised(&second).await.primary(), Some("10.32.0.6"));
}
