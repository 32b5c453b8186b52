use std::time::Duration;

use mooring_cloud::Need;

use crate::simulation::{CloudFault, MachineStatus, World, WriteFault, seconds};

fn with_nodes(names: &[&str]) -> World {
    let mut world = World::calm();
    names.iter().for_each(|name| _ = world.join(name));
    world.run_for(seconds(1));
    world.reads.clear();
    world.writes.clear();
    world.events.clear();
    world
}

#[test]
fn a_cluster_of_ready_nodes_costs_no_read() {
    let mut world = with_nodes(&["a", "b"]);
    world.run_for(seconds(200));
    assert!(world.reads.iter().all(|(need, _)| *need == Need::Addresses), "{:?}", world.reads);
}

#[test]
fn what_becomes_of_a_node_that_is_not_ready_follows_from_its_machine() {
    // The machine's status, and the Node's taints after 15 s and after 60 s. `None` is a deleted Node.
    for (status, soon, later) in [
        (MachineStatus::Running, Some(""), Some("")),
        (MachineStatus::Odd, Some(""), Some("")),
        (MachineStatus::Stopped, Some("shutdown"), Some("shutdown")),
        (MachineStatus::Terminated, None, None),
        (MachineStatus::Vanished, Some(""), None),
    ] {
        let mut world = with_nodes(&["a", "witness"]);
        world.set_machine_status("a", status);
        world.set_ready("a", false);
        for (wait, expected) in [(15, soon), (45, later)] {
            world.run_for(seconds(wait));
            assert_eq!(world.node("a").map(|_| world.taints("a").concat()).as_deref(), expected, "{status:?}");
        }
    }
}

#[test]
fn no_fault_of_the_cloud_deletes_a_node() {
    for fault in [CloudFault::Errors, CloudFault::Hangs, CloudFault::WrongProject] {
        let mut world = with_nodes(&["a", "b"]);
        world.set_ready("a", false);
        world.cloud.fault = Some(fault);
        world.run_for(seconds(900));
        assert_eq!(world.writes.len(), 0, "{fault:?}");
    }
}

#[test]
fn a_held_deletion_is_reported_once_and_goes_ahead_when_the_cluster_is_seen() {
    let mut world = with_nodes(&["a", "witness"]);
    world.cloud.fault = Some(CloudFault::WrongProject);
    world.set_machine_status("a", MachineStatus::Vanished);
    world.run_for(seconds(200));
    assert_eq!((world.reasons("a"), world.metrics.held_deletions.get()), (vec!["NodeDeletionHeld"], 1));
    world.cloud.fault = None;
    world.run_for(seconds(45));
    assert_eq!((world.reasons("a"), world.metrics.held_deletions.get()), (vec!["NodeDeletionHeld", "DeletingNode"], 0));
}

#[test]
fn a_new_cloud_config_starts_the_wait_for_a_missing_machine_again() {
    let mut world = with_nodes(&["a", "witness"]);
    world.set_machine_status("a", MachineStatus::Vanished);
    world.run_for(seconds(30));
    world.reload_cloud_config(true);
    world.run_for(seconds(30));
    assert!(world.node("a").is_some());
    world.run_for(seconds(15));
    assert!(world.node("a").is_none());
}

#[test]
fn a_node_that_is_ready_again_loses_its_taint_at_once_while_the_cloud_hangs() {
    let mut world = with_nodes(&["a", "b"]);
    world.set_machine_status("a", MachineStatus::Stopped);
    world.set_ready("b", false);
    world.run_for(seconds(10));
    assert_eq!(world.taints("a"), ["shutdown"]);
    world.cloud.fault = Some(CloudFault::Hangs);
    world.run_for(seconds(10));
    world.set_machine_status("a", MachineStatus::Running);
    world.run_for(Duration::from_millis(100));
    assert_eq!((world.taints("a").len(), world.reasons("a")), (0, vec!["MachineStopped", "MachineRunning"]));
}

#[test]
fn a_refused_untaint_is_reported_once_and_tried_again_while_the_cloud_hangs() {
    let mut world = with_nodes(&["a", "b"]);
    world.set_machine_status("a", MachineStatus::Stopped);
    world.set_ready("b", false);
    world.run_for(seconds(10));
    (world.cloud.fault, world.write_fault) = (Some(CloudFault::Hangs), Some((WriteFault::Forbidden, 1.0)));
    world.set_machine_status("a", MachineStatus::Running);
    world.run_for(seconds(20));
    world.write_fault = None;
    world.run_for(seconds(6));
    assert_eq!(world.reasons("a"), ["MachineStopped", "NodeUpdateFailed", "MachineRunning"]);
}

#[test]
fn a_dry_run_keeps_the_node_of_a_terminated_machine() {
    let mut world = with_nodes(&["a"]);
    world.is_dry_run = true;
    world.start_leader();
    world.set_machine_status("a", MachineStatus::Terminated);
    world.run_for(seconds(60));
    assert!(world.node("a").is_some() && world.events.is_empty());
}

#[test]
fn a_slow_write_and_a_lagging_watch_repeat_neither_the_write_nor_the_census() {
    for (status, censuses) in
        [(MachineStatus::Stopped, 0), (MachineStatus::Terminated, 0), (MachineStatus::Vanished, 1)]
    {
        let mut world = with_nodes(&["a", "witness"]);
        world.write_fault = Some((WriteFault::Slow, 1.0));
        world.watch_lag = seconds(12);
        world.set_machine_status("a", status);
        world.run_for(seconds(120));
        let of_both_nodes = world.reads.iter().filter(|read| **read == (Need::Existence, 2)).count();
        assert_eq!((world.writes.len(), of_both_nodes), (1, censuses), "{status:?}");
    }
}
