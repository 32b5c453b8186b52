//! What must happen.

use mooring_lab::fake::{Fault, Rule};

use crate::*;

on_each_cloud!(a_stopped_machine_s_node_is_tainted_until_it_is_ready_again);
async fn a_stopped_machine_s_node_is_tainted_until_it_is_ready_again(site: Site) {
    let member = site.member(1);
    site.set_state(&member, MachineState::Stopped);
    site.scope.add(site.initialised(&member).ready(false).taint("example.com/other")).await;
    let controller = site.start("0s").await;
    site.scope.wait_event(&member.name, "MachineStopped").await;
    site.set_state(&member, MachineState::Running);
    checks(&controller, 5).await;
    assert_eq!(site.scope.node(&member.name).await.taints(), ["example.com/other", SHUTDOWN_TAINT]);

    // Clearing it needs no cloud.
    site.cloud.server().stop().await;
    site.scope.set_ready(&member.name, true).await;
    site.scope.wait_event(&member.name, "MachineRunning").await;
    assert_eq!(site.scope.node(&member.name).await.taints(), ["example.com/other"]);
}

on_each_cloud!(a_node_that_is_ready_again_is_untainted_while_a_read_of_the_cloud_hangs);
async fn a_node_that_is_ready_again_is_untainted_while_a_read_of_the_cloud_hangs(site: Site) {
    let stopped = site.join(1, false).await;
    // vSphere answers for known VMs from its watch, so only a missing one costs a call at each pass.
    site.scope.add(site.initialised(&site.member(2)).ready(false)).await;
    site.set_state(&stopped, MachineState::Stopped);
    let controller = site.start("1h").await;
    site.scope.wait_event(&stopped.name, "MachineStopped").await;
    let hang = site.cloud.server().inject(Rule::new(Fault::Hang));
    wait::until("a read to hang", async || hang.hits() > 0).await;
    let passes = controller.count_log(CHECKED);

    site.scope.set_ready(&stopped.name, true).await;
    site.scope.wait_event(&stopped.name, "MachineRunning").await;
    // One pass may have had its answers already when the hang began.
    assert!(controller.count_log(CHECKED) <= passes + 1);
    assert!(site.scope.node(&stopped.name).await.taints().is_empty());
}

on_each_cloud!(all_nodes_go_at_once_if_the_cloud_says_that_their_machines_are_gone);
async fn all_nodes_go_at_once_if_the_cloud_says_that_their_machines_are_gone(site: Site) {
    let members = futures::future::join_all((1..=20).map(|number| site.join(number, false))).await;
    let controller = site.start("1h").await;
    for member in &members {
        site.scope.wait_node(&member.name, "its address", |node| node.primary().is_some()).await;
    }
    members.iter().for_each(|member| site.set_state(member, MachineState::Terminated));
    wait::until("every Node to go", async || site.scope.nodes().await.is_empty()).await;
    let event = site.scope.wait_event(&members[0].name, "DeletingNode").await;
    assert!(event.kind == "Normal" && event.message.contains("terminated"), "{event:?}");
    assert_eq!(controller.count_log("DeletingNodeFailed"), 0);
}

on_each_cloud!(a_machine_that_left_no_trace_loses_its_node_while_the_others_are_seen);
async fn a_machine_that_left_no_trace_loses_its_node_while_the_others_are_seen(site: Site) {
    let (alive, dead) = (site.join(1, true).await, site.member(2));
    site.scope.add(site.initialised(&dead).ready(false)).await;
    let _controller = site.start("1s").await;
    assert!(site.scope.wait_event(&dead.name, "DeletingNode").await.message.contains("no longer this one"));
    assert_eq!(site.scope.nodes().await.iter().map(|node| node.name()).collect::<Vec<_>>(), [&alive.name]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_deletion_that_fails_is_reported_once_and_tried_again() {
    let site = Site::new(FakeEc2::start().await).await;
    let (dead, proxy) = (site.join(1, false).await, site.scope.proxy().await);
    site.set_state(&dead, MachineState::Terminated);
    let refused = proxy.inject(Rule::new(Fault::Status(403)).on("DELETE", "/nodes/").times(4));
    let controller = site.scope.start(quick(site.cloud.launch(), "1h").via(&proxy)).await;
    site.scope.wait_deleted(&dead.name).await;
    assert_eq!(site.scope.wait_event(&dead.name, "DeletingNodeFailed").await.kind, "Warning");
    assert_eq!((refused.hits(), controller.count_log("DeletingNodeFailed")), (4, 1));
}
