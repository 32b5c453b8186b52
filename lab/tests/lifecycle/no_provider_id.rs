//! Initialised Nodes that have no providerID.

use mooring_lab::aws::Instance;

use crate::*;

on_each_cloud!(a_stopped_machine_s_node_is_tainted_and_a_name_that_is_not_found_deletes_nothing);
async fn a_stopped_machine_s_node_is_tainted_and_a_name_that_is_not_found_deletes_nothing(site: Site) {
    let (_witness, stopped, missing) = (site.join(1, true).await, site.member(2), site.member(3));
    site.set_state(&stopped, MachineState::Stopped);
    for member in [&stopped, &missing] {
        // vCenter knows the name of a guest only while it runs.
        let needs_uuid = site.cloud.provider() == "vsphere";
        let spec = if needs_uuid { site.cloud.node(&member.machine) } else { NodeSpec::new(&member.name) };
        site.scope.add(spec.untainted().ready(false)).await;
    }
    let controller = site.start("0s").await;
    site.scope.wait_event(&stopped.name, "MachineStopped").await;
    assert_eq!(site.scope.node(&stopped.name).await.taints(), [SHUTDOWN_TAINT]);
    checks(&controller, 10).await;
    assert_eq!(deletions(&controller), [""; 0]);

    site.scope.set_ready(&stopped.name, true).await;
    site.scope.wait_node(&stopped.name, "no taint", |node| node.taints().is_empty()).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_named_after_its_instance_goes_only_if_that_is_terminated() {
    let site = Site::new(FakeEc2::start().await).await;
    let (_witness, terminated, missing) = (site.join(1, true).await, site.member(2), site.member(3));
    site.set_state(&terminated, MachineState::Terminated);
    let [terminated, missing] = [terminated, missing].map(|member| Instance::from(&member.machine).id);
    for name in [&terminated, &missing] {
        site.scope.add(NodeSpec::new(name).untainted().ready(false)).await;
    }
    let controller = site.start("0s").await;
    site.scope.wait_deleted(&terminated).await;
    checks(&controller, 10).await;
    assert_eq!(deletions(&controller), [terminated]);
}
