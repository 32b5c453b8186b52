//! Real Nova, and VMware's simulator. The suite of each provider has more.

use mooring_lab::openstack::Project;
use mooring_lab::vsphere::{Simulator, Vm};

use crate::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_scale_down_to_nothing_on_nova_leaves_no_node() {
    let (scope, project) = tokio::join!(Scope::new(), Project::new());
    let network = project.network("workers", &["10.1.0.0/24"]).await;
    let boot = async |number: u8| {
        let name = scope.name(&format!("n{number}"));
        let server = project.boot(&name, &[&project.port(&network, &[&format!("10.1.0.1{number}")]).await]).await;
        scope.add(NodeSpec::new(&name)).await;
        scope.wait_initialised(&name).await;
        (name, server)
    };
    // With this delay, only Nova's record of the deletions can remove the Nodes in time.
    let launch = mooring_lab::openstack::launch(&project.config());
    let _controller = scope.start(launch.args(["--node-monitor-period=1s", "--node-deletion-delay=1h"])).await;
    let members = futures::future::join_all((0..6).map(boot)).await;

    futures::future::join_all(members.iter().map(|(_, server)| project.delete_server(server))).await;
    assert_eq!(scope.nodes().await.len(), 6, "a Node that is Ready stays");
    for (name, _) in &members {
        scope.set_ready(name, false).await;
    }
    wait::until("every Node to go", async || scope.nodes().await.is_empty()).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_vm_that_is_powered_off_and_then_destroyed_taints_and_then_deletes_its_node() {
    let (scope, vcenter) = tokio::join!(Scope::new(), Simulator::start());
    let vm = Vm::new(&scope.name("teak")).nic("VM Network", &["10.70.0.7/24"]);
    vcenter.put(&vm).await;
    scope.add(vm.node()).await;
    let _controller = scope.start(quick(vcenter.launch(&vcenter.section()), "1h")).await;
    scope.wait_initialised(&vm.name).await;

    vcenter.power_off(&vm).await;
    scope.set_ready(&vm.name, false).await;
    let node = scope.wait_node(&vm.name, "the shutdown taint", |node| node.has_taint(SHUTDOWN_TAINT)).await;
    assert_eq!(node.primary(), Some("10.70.0.7"));
    vcenter.destroy(&vm).await;
    scope.wait_deleted(&vm.name).await;
}
