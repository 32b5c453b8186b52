use std::time::Duration;

use mooring_cloud::Need;
use mooring_core::{LabelSelector, PIN_ANNOTATION, Policy};
use serde_json::json;

use crate::settings::Settings;
use crate::simulation::{CloudFault, MachineStatus, World, WriteFault, address, policy, seconds, usual_settings};

const TO_STORAGE_AT_ONCE: &str = "{prefer: [network=storage], moves: {when: immediately}}";

/// A world in which the Node `a` is initialised, and nothing has been counted yet.
fn with_a_node() -> World {
    let mut world = World::calm();
    world.join("a");
    world.run_for(seconds(1));
    world.writes.clear();
    world.reads.clear();
    world.events.clear();
    world
}

/// The reason of the condition on the Node `a`.
fn problem(world: &World) -> Option<String> {
    world.node("a").unwrap().problem().map(|problem| problem.reason.clone())
}

#[test]
fn a_refusal_stays_on_the_node_through_an_outage_and_a_new_leader_for_one_write() {
    let mut world = with_a_node();
    world.pin("a", "10.9.9.9".parse().unwrap());
    world.run_for(seconds(4000));
    world.cloud.fault = Some(CloudFault::Errors);
    world.start_leader();
    world.run_for(seconds(200));
    world.cloud.fault = None;
    world.run_for(seconds(200));
    assert_eq!((problem(&world).as_deref(), world.writes.len()), (Some("NodeIPRefused"), 1));

    world.patch_node("a", json!({"metadata": {"annotations": null}}));
    world.run_for(seconds(200));
    assert_eq!((problem(&world), world.writes.len()), (None, 2));
}

#[test]
fn a_new_node_costs_one_read_and_two_writes_and_a_heartbeat_nothing() {
    let mut world = World::calm();
    world.join("a");
    for _ in 0..10 {
        world.run_for(seconds(1));
        world.heartbeat("a");
    }
    assert_eq!((world.ips("a"), world.taints("a")), (vec![address(1, 0), address(1, 1)], vec![]));
    assert_eq!((&*world.reads, world.writes.len()), (&[(Need::Addresses, 1)][..], 2));
    assert_eq!(world.reasons("a"), ["Synced"]);
}

#[test]
fn a_burst_of_nodes_shares_few_reads() {
    let mut world = World::calm();
    for number in 0..200 {
        world.join(&format!("n{number}"));
        world.run_for(Duration::from_millis(5));
    }
    world.run_for(seconds(5));
    assert_eq!(world.checker.tally.initialised, 200);
    assert!(world.reads.len() <= 6, "{:?}", world.reads);
}

#[test]
fn a_node_waits_tainted_with_one_warning_for_as_long_as_it_cannot_be_initialised() {
    let wrong_pin = json!({"metadata": {"annotations": {PIN_ANNOTATION: "10.9.9.9"}}});
    // The fault, the machine's status, the Node's fields, the Warning, and the gauges of waiting and refused Nodes.
    for (fault, status, fields, reason, gauges) in [
        (Some(CloudFault::Errors), MachineStatus::Running, json!({}), "CloudUnavailable", [1, 0]),
        (Some(CloudFault::Hangs), MachineStatus::Running, json!({}), "CloudUnavailable", [1, 0]),
        (None, MachineStatus::Vanished, json!({}), "MachineNotFound", [1, 0]),
        (None, MachineStatus::Terminated, json!({}), "MachineNotFound", [1, 0]),
        (None, MachineStatus::Odd, json!({}), "MachineUnknown", [1, 0]),
        (None, MachineStatus::Running, wrong_pin, "NodeIPRefused", [0, 1]),
    ] {
        let mut world = World::calm();
        world.boot("a");
        (world.cloud.fault, world.machine("a").status) = (fault, status);
        world.register("a", fields);
        world.run_for(seconds(100));
        assert_eq!(world.reasons("a"), [reason], "{fault:?}, {status:?}");
        // An outage is not the Node's fault, and would cost a write for every Node that waits.
        let condition = fault.is_none().then(|| reason.to_owned());
        assert_eq!((world.writes.len(), problem(&world)), (usize::from(condition.is_some()), condition));
        assert_eq!([world.metrics.nodes_waiting.get(), world.metrics.nodes_refused.get()], gauges, "{reason}");

        (world.cloud.fault, world.machine("a").status) = (None, MachineStatus::Running);
        world.patch_node("a", json!({"metadata": {"annotations": null}}));
        world.run_for(seconds(10));
        assert_eq!((world.taints("a"), problem(&world)), (vec![], None), "{fault:?}, {status:?}");
        assert_eq!([world.metrics.nodes_waiting.get(), world.metrics.nodes_refused.get()], [0, 0]);
    }
}

#[test]
fn a_primary_that_left_the_machine_moves_only_once_a_later_read_agrees() {
    let mut world = with_a_node();
    let new = world.renumber("a");
    world.reload_policy(Policy::default());
    world.run_for(Duration::from_millis(4900));
    assert_eq!(world.writes.len(), 0);
    world.run_for(seconds(1));
    assert_eq!((world.ips("a")[0], world.reasons("a")), (new, vec!["PrimaryAddressChanged"]));
}

#[test]
fn one_wrong_read_moves_nothing() {
    let mut world = with_a_node();
    world.machine("a").hides_first_nic = true;
    world.reload_policy(Policy::default());
    world.run_for(seconds(1));
    world.machine("a").hides_first_nic = false;
    world.run_for(seconds(100));
    assert_eq!(world.writes.len(), 0);
}

#[test]
fn a_pin_or_an_unguarded_policy_moves_the_primary_at_once() {
    let by_pin: fn(&mut World) = |world| world.pin("a", address(1, 1));
    let by_policy: fn(&mut World) = |world| world.reload_policy(policy(TO_STORAGE_AT_ONCE));
    for change in [by_pin, by_policy] {
        let mut world = with_a_node();
        world.checker.allow_primary("a", address(1, 1));
        change(&mut world);
        world.run_for(seconds(1));
        assert_eq!((world.ips("a")[0], world.writes.len()), (address(1, 1), 1));
    }
}

#[test]
fn a_lost_race_is_decided_again_without_a_second_read() {
    let mut world = World::calm();
    world.watch_lag = seconds(1);
    world.join("a");
    world.run_for(Duration::from_millis(900));
    world.heartbeat("a");
    world.run_for(Duration::from_millis(500));
    assert_eq!((world.taints("a").len(), world.reads.len(), world.writes.len()), (0, 1, 3));
}

#[test]
fn a_write_that_timed_out_is_withdrawn_once_it_is_no_longer_wanted() {
    let mut world = with_a_node();
    world.write_fault = Some((WriteFault::LandsLate, 1.0));
    world.reload_policy(policy(TO_STORAGE_AT_ONCE));
    world.run_for(Duration::from_millis(200));
    world.write_fault = None;
    world.reload_policy(Policy::default());
    world.run_for(seconds(20));
    assert_eq!((world.ips("a")[0], world.checker.tally.late_writes), (address(1, 0), 0));
    assert_eq!(world.api.objects["/api/v1/nodes/a"]["metadata"]["annotations"], json!({}));
}

#[test]
fn a_write_whose_reply_was_lost_is_announced_when_the_watch_shows_it() {
    let mut world = with_a_node();
    world.write_fault = Some((WriteFault::ReplyLost, 1.0));
    world.pin("a", address(1, 1));
    world.run_for(seconds(20));
    assert_eq!((world.reasons("a"), world.writes.len()), (vec!["NodeUpdateFailed", "PrimaryAddressChanged"], 1));
}

#[test]
fn another_writer_is_answered_twice_and_then_left_alone() {
    let mut world = with_a_node();
    for _ in 0..5 {
        world.patch_node("a", json!({"status": {"addresses": [{"type": "InternalIP", "address": address(1, 0)}]}}));
        world.run_for(seconds(10));
    }
    assert_eq!(world.reasons("a"), ["AddressesUpdated", "AddressesUpdated", "AddressConflict"]);
    assert_eq!(world.metrics.nodes_contested.get(), 1);
}

#[test]
fn credentials_that_see_no_machine_raise_one_alarm_and_change_nothing() {
    let mut world = with_a_node();
    world.join("b");
    world.run_for(seconds(1));
    world.writes.clear();
    world.cloud.fault = Some(CloudFault::WrongProject);
    world.run_for(seconds(200));
    assert_eq!((world.reasons("a"), world.metrics.machines_unseen.get()), (vec!["MachinesUnseen"], 2));
    world.cloud.fault = None;
    world.run_for(seconds(60));
    assert_eq!((world.metrics.machines_unseen.get(), world.writes.len()), (0, 0));
}

#[test]
fn a_dry_run_says_once_what_it_would_do() {
    let mut world = World::new(0);
    world.is_dry_run = true;
    world.join("a");
    world.start_leader();
    world.run_for(seconds(200));
    assert_eq!(world.reasons("a"), ["DryRun"]);
    assert!(world.last_message("a").ends_with("set the providerID fake:///1; remove the uninitialized taint"));
}

#[test]
fn nodes_of_another_cloud_or_outside_the_selector_are_not_even_read() {
    let mut world = World::new(0);
    world.settings = || Settings { node_selector: LabelSelector::parse("!other").unwrap(), ..usual_settings() };
    world.start_leader();
    world.register("foreign", json!({"spec": {"providerID": "other:///1"}}));
    world.register("unselected", json!({"metadata": {"labels": {"other": ""}}}));
    world.run_for(seconds(200));
    assert_eq!((world.reads.len(), world.writes.len(), world.events.len()), (0, 0, 0));
}
