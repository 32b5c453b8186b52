//! The probe, the pace, the halt and the modes.

use super::*;

#[test]
fn of_200_nodes_ten_move_a_minute_whoever_leads() {
    let mut world = fleet(200);
    world.checker.pace = Some(Pace { budget: 10, interval: seconds(60) });
    reload(&mut world, TO_STORAGE);
    assert_eq!((moved(&world), held(&world, "MoveAwaitsTurn")), ((1..=10).collect(), 190));
    world.run_for(seconds(60));
    assert_eq!(moved(&world).len(), 20);
    for _ in 0..6 {
        world.start_leader();
        world.run_for(seconds(25));
    }
    assert!((30..=40).contains(&moved(&world).len()), "{}", moved(&world).len());
    world.run_for(seconds(19 * 60));
    assert_eq!((moved(&world).len(), held(&world, "MoveAwaitsTurn"), problem(&world, 200)), (200, 0, None));
    assert_eq!(world.reasons("n200"), ["MoveAwaitsTurn", "PrimaryAddressChanged"], "a restart says nothing again");
}

#[test]
fn a_move_is_one_write_that_carries_its_record_and_its_event_says_what_follows() {
    let mut world = fleet(1);
    reload(&mut world, TO_STORAGE);
    let node = world.node("n001").unwrap();
    let record = node.last_move().unwrap();
    assert_eq!((&record.from, &record.to, record.cause), (&vec![address(1, 0)], &vec![address(1, 1)], Cause::Policy));
    assert_eq!((world.writes.len(), world.reasons("n001")), (1, vec!["PrimaryAddressChanged"]));
    assert_eq!(
        world.last_message("n001"),
        "The primary address moves from 10.0.1.1 to 10.1.1.1, because of the policy (10.1.1.1: it matches prefer: \
         network=storage, and 10.0.1.1 does not). The list gains no address, so kubelet needs no new serving \
         certificate. Re-create the Node's host-network pods, which still use 10.0.1.1"
    );
    world.pin("n001", address(1, 1));
    world.run_for(seconds(1));
    world.pin("n001", address(1, 0));
    world.run_for(seconds(1));
    let message = world.last_message("n001");
    assert!(
        message.contains("because of kubelet's --node-ip") && message.contains("certificate for 10.0.1.1, approve it")
    );
}

#[test]
fn cordoned_nodes_go_first_and_control_plane_nodes_last_and_alone() {
    let mut world = fleet(6);
    for control_plane in ["n001", "n002"] {
        world.patch_node(control_plane, json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}));
    }
    world.cordon("n006", true);
    reload(&mut world, TO_STORAGE);
    for expected in [&[3, 4, 6][..], &[3, 4, 5, 6], &[1, 3, 4, 5, 6], &[1, 2, 3, 4, 5, 6]] {
        assert_eq!(moved(&world), expected);
        world.run_for(seconds(61));
    }
}

#[test]
fn an_address_that_answers_is_never_traded_for_one_that_does_not() {
    let mut world = fleet(5);
    world.silent.extend([1, 2, 3].map(|number| address(number, 1)));
    world.silent.extend([address(5, 0), address(5, 1)]);
    reload(&mut world, TO_STORAGE);
    world.run_for(seconds(600));
    assert_eq!((moved(&world), held(&world, "NewAddressUnreachable")), (vec![4, 5], 3));
    assert_eq!(
        (world.reasons("n001"), problem(&world, 1).as_deref()),
        (vec!["NewAddressUnreachable"], Some("NewAddressUnreachable"))
    );
    assert!(world.last_message("n001").contains("reaches kubelet at 10.0.1.1:10250 but not at 10.1.1.1:10250"));
    world.silent.clear();
    world.run_for(seconds(125));
    assert_eq!((moved(&world).len(), problem(&world, 1)), (5, None));
}

#[test]
fn nothing_is_probed_for_a_new_node_a_forced_move_a_node_without_a_port_or_with_the_probe_off() {
    let mut world = fleet(0);
    world.join("n001");
    world.join_with_kubelet_port("n002");
    world.run_for(seconds(1));
    world.pin("n002", address(2, 1));
    world.checker.allow_primary("n001", address(1, 1));
    reload(&mut world, TO_STORAGE);
    world.writes.clear();
    world.join_with_kubelet_port("n003");
    world.checker.allow_primary("n003", address(3, 1));
    world.run_for(seconds(100));
    assert_eq!((moved(&world), world.writes.len()), (vec![1, 2, 3], 2));
    world.checker.allow_primary("n001", address(1, 0));
    reload(&mut world, "{prefer: network=workers, moves: {probe: false}}");
    assert_eq!((moved(&world), world.probes), (vec![2], 0));
}

#[test]
fn probes_are_few_at_a_time_and_a_new_node_does_not_wait_for_them() {
    let mut world = fleet(200);
    world.silent.extend((1..=200).map(|number| address(number, 1)));
    world.reload_policy(policy("{prefer: network=storage, moves: {budget: 100%}}"));
    world.run_for(seconds(2));
    assert_eq!(world.probes, 64);
    world.checker.allow_primary("new", address(201, 1));
    world.join("new");
    world.run_for(Duration::from_millis(200));
    assert!(world.taints("new").is_empty());
}

#[test]
fn a_node_that_turns_not_ready_halts_the_rest_until_it_recovers_is_gone_or_the_policy_changes() {
    let ends: [fn(&mut World); 3] = [
        |world| world.set_ready("n002", true),
        |world| world.delete_node("n002"),
        |world| world.reload_policy(policy("prefer: nic=1")),
    ];
    for end in ends {
        let mut world = fleet(6);
        reload(&mut world, TO_STORAGE);
        world.run_for(seconds(30));
        world.set_ready("n002", false);
        world.run_for(seconds(600));
        world.start_leader();
        reload(&mut world, "# Only a comment is new\nprefer: network=storage");
        world.run_for(seconds(600));
        assert_eq!(
            (moved(&world), world.metrics.moves_halted.get(), held(&world, "MoveHalted")),
            (vec![1, 2, 3], 1, 3)
        );
        assert_eq!(world.reasons("n002").last(), Some(&"NotReadyAfterMove"));
        assert!(world.last_message("n004").contains("since Node n002 turned not Ready"));
        end(&mut world);
        world.run_for(seconds(10));
        assert!(moved(&world).ends_with(&[4, 5, 6]) && world.metrics.moves_halted.get() == 0);
    }
}

#[test]
fn no_halt_comes_of_a_node_that_was_out_of_service_or_fails_much_later() {
    let mut world = fleet(3);
    world.cordon("n001", true);
    world.set_ready("n002", false);
    reload(&mut world, TO_STORAGE);
    world.set_ready("n001", false);
    world.run_for(seconds(300));
    world.set_ready("n003", false);
    for _leader in 0..2 {
        world.run_for(seconds(20));
        assert_eq!((moved(&world).len(), world.metrics.moves_halted.get()), (3, 0));
        world.start_leader();
    }
}

#[test]
fn a_node_that_the_last_policy_broke_does_not_halt_the_way_back() {
    let mut world = fleet(3);
    reload(&mut world, TO_STORAGE);
    reload(&mut world, "prefer: network=workers");
    world.set_ready("n001", false);
    world.run_for(seconds(60));
    assert!(moved(&world).is_empty());
}

#[test]
fn under_cordoned_a_node_moves_only_while_it_is_unschedulable() {
    let mut world = fleet(3);
    world.patch_node("n003", json!({"metadata": {"labels": {"edge": ""}}}));
    reload(
        &mut world,
        "{prefer: nic=1, moves: {when: cordoned}, pools: {nodeSelector: edge, moves: {when: immediately}}}",
    );
    assert_eq!((moved(&world), problem(&world, 1).as_deref()), (vec![3], Some("MoveAwaitsCordon")));
    world.cordon("n002", true);
    world.run_for(seconds(1));
    assert_eq!((moved(&world), problem(&world, 2), held(&world, "MoveAwaitsCordon")), (vec![2, 3], None, 1));
}

#[test]
fn a_held_node_keeps_its_list_current_follows_forced_moves_and_survives_one_wrong_read() {
    let mut world = fleet(3);
    let approved = "{prefer: 10.1.0.0/16, moves: {when: approved}}";
    reload(&mut world, approved);
    world.machine("n001").addresses.push(address(1, 2));
    world.machine("n002").hides_first_nic = true;
    world.reload_policy(policy(approved));
    world.run_for(seconds(2));
    world.machine("n002").hides_first_nic = false;
    world.machine("n003").hides_first_nic = true;
    world.run_for(seconds(100));
    assert_eq!((world.ips("n001"), moved(&world)), ([0, 1, 2].map(|nic| address(1, nic)).to_vec(), vec![3]));
    assert_eq!(world.node("n003").unwrap().last_move().unwrap().cause, Cause::LeftMachine);
    assert!(world.last_message("n003").contains("because 10.0.3.1 has left the machine"));
    assert_eq!((problem(&world, 2).as_deref(), problem(&world, 3)), (Some("MoveAwaitsApproval"), None));
}

#[test]
fn removing_the_pin_forces_the_move_that_follows() {
    let mut world = fleet(1);
    world.pin("n001", address(1, 0));
    reload(&mut world, "{prefer: nic=1, moves: {when: approved}}");
    world.patch_node("n001", json!({"metadata": {"annotations": null}}));
    world.run_for(seconds(1));
    assert_eq!((moved(&world), world.node("n001").unwrap().last_move().unwrap().cause), (vec![1], Cause::NodeIp));
}

#[test]
fn reverting_the_policy_ends_the_holds_and_leaves_no_condition() {
    let mut world = fleet(5);
    reload(&mut world, TO_STORAGE);
    world.kill_leader();
    world.policy = Default::default();
    world.start_leader();
    world.run_for(seconds(200));
    assert_eq!((moved(&world), held(&world, "MoveAwaitsTurn")), (vec![1, 2, 3], 0));
    assert_eq!(world.api.objects["/api/v1/nodes/n005"]["status"]["conditions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_node_whose_turn_fails_lets_the_next_one_go() {
    let mut world = fleet(2);
    reload(&mut world, "{prefer: nic=1, moves: {when: cordoned, budget: 1}}");
    world.machine("n001").status = MachineStatus::Odd;
    ["n001", "n002"].into_iter().for_each(|name| world.cordon(name, true));
    world.run_for(seconds(5));
    assert_eq!((moved(&world), problem(&world, 1).as_deref()), (vec![2], Some("MoveFailed")));
}

#[test]
fn a_condition_that_cannot_be_written_is_tried_again_slowly_and_the_warning_still_comes() {
    let mut world = fleet(1);
    world.write_fault = Some((WriteFault::Forbidden, 1.0));
    reload(&mut world, "{prefer: nic=1, moves: {when: approved}}");
    world.run_for(seconds(290));
    assert!(world.writes.len() <= 16 && world.reasons("n001") == ["MoveAwaitsApproval"], "{}", world.writes.len());
    world.write_fault = None;
    world.run_for(seconds(31));
    assert_eq!(problem(&world, 1).as_deref(), Some("MoveAwaitsApproval"));
}

#[test]
fn a_dry_run_shows_the_move_and_neither_probes_nor_writes() {
    let mut world = fleet(1);
    (world.is_dry_run, world.policy) = (true, policy(TO_STORAGE).into());
    world.start_leader();
    world.run_for(seconds(100));
    assert_eq!((world.reasons("n001"), world.probes, world.writes.len()), (vec!["DryRun"], 0, 0));
    assert!(world.last_message("n001").ends_with("The move would be guarded (when: paced)"));
}

#[test]
fn once_the_network_is_mended_the_rest_are_said_to_wait_for_their_turn() {
    let mut world = fleet(9);
    world.silent.extend((1..=9).map(|number| address(number, 1)));
    reload(&mut world, TO_STORAGE);
    world.run_for(seconds(5));
    assert_eq!(held(&world, "NewAddressUnreachable"), 9);
    world.silent.clear();
    world.run_for(seconds(20));
    assert_eq!((moved(&world).len(), held(&world, "MoveAwaitsTurn")), (3, 6));
}

#[test]
fn moves_land_although_every_write_times_out_first() {
    let mut world = fleet(5);
    world.checker.pace = Some(Pace { budget: 3, interval: seconds(60) });
    world.write_fault = Some((WriteFault::LandsLate, 1.0));
    reload(&mut world, TO_STORAGE);
    assert_eq!(moved(&world), [1, 2, 3]);
    world.run_for(seconds(80));
    assert_eq!(moved(&world).len(), 5);
}

#[test]
fn steering_the_broken_node_back_by_its_annotation_does_not_end_the_halt() {
    let mut world = fleet(4);
    reload(&mut world, TO_STORAGE);
    world.set_ready("n001", false);
    world.patch_node("n001", json!({"metadata": {"annotations": {PREFER_ANNOTATION: "nic=0"}}}));
    world.run_for(seconds(200));
    assert_eq!(problem(&world, 4).as_deref(), Some("MoveHalted"));
}

#[test]
fn another_writer_of_the_primary_is_answered_at_the_pace_and_then_reported() {
    let mut world = fleet(1);
    world.checker.allow_primary("n001", address(1, 1));
    reload(&mut world, TO_STORAGE);
    for _ in 0..3 {
        assert_eq!(moved(&world), [1]);
        world.checker.allow_primary("n001", address(1, 0));
        world.patch_node("n001", json!({"status": {"addresses": [{"type": "InternalIP", "address": address(1, 0)}]}}));
        world.run_for(seconds(300));
    }
    assert!(moved(&world).is_empty() && world.reasons("n001").contains(&"AddressConflict"));
    assert_eq!(world.metrics.nodes_contested.get(), 1);
}

#[test]
fn a_write_that_may_yet_land_uses_the_budget_after_its_turn_has_ended() {
    let mut world = fleet(2);
    world.write_fault = Some((WriteFault::LandsLate, 1.0));
    world.reload_policy(policy("{prefer: nic=1, moves: {budget: 1}}"));
    world.run_for(seconds(1));
    world.write_fault = None;
    world.delete_node("n001");
    world.run_for(seconds(100));
    assert!(moved(&world).is_empty());
    world.run_for(seconds(30));
    assert_eq!(moved(&world), [2]);
}
