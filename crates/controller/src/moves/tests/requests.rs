//! What `mooring apply` and `mooring undo` ask.

use super::*;

#[test]
fn approvals_move_exactly_those_nodes_at_the_usual_pace() {
    let mut world = fleet(6);
    reload(&mut world, "{prefer: nic=1, moves: {when: approved}}");
    [2, 3, 4, 5].into_iter().for_each(|number| approve(&mut world, number));
    world.run_for(seconds(5));
    assert_eq!((moved(&world), refusal(&world, 2)), (vec![2, 3, 4], None));
    let waiting = world.node("n005").unwrap();
    assert_eq!(waiting.move_request().unwrap().unwrap().accepted.unwrap().interval_seconds, 60);
    world.start_leader();
    world.run_for(seconds(200));
    assert_eq!((moved(&world), held(&world, "MoveAwaitsApproval")), (vec![2, 3, 4, 5], 2));
}

#[test]
fn a_withdrawn_approval_moves_nothing() {
    let mut world = fleet(2);
    reload(&mut world, "{prefer: nic=1, moves: {when: approved, budget: 1}}");
    [1, 2].into_iter().for_each(|number| approve(&mut world, number));
    world.run_for(seconds(5));
    world.patch_node("n002", json!({"metadata": {"annotations": {REQUEST_ANNOTATION: null}}}));
    world.run_for(seconds(100));
    assert_eq!((moved(&world), problem(&world, 2).as_deref()), (vec![1], Some("MoveAwaitsApproval")));
}

#[test]
fn a_request_that_cannot_be_carried_out_is_removed_with_its_reason() {
    let cases: [(&str, Change); 8] = [
        ("NotAsPlanned", |world| world.machine("n001").addresses.push(address(1, 2))),
        ("NotAsPlanned", |world| world.reload_policy(policy("{}"))),
        ("MoveAwaitsCordon", |world| world.reload_policy(policy("{prefer: nic=1, moves: {when: cordoned}}"))),
        ("NewAddressUnreachable", |world| world.silent.extend([address(1, 1)])),
        ("MachineUnknown", |world| world.cloud.fault = Some(CloudFault::Errors)),
        ("MachineUnknown", |world| world.machine("n001").status = MachineStatus::Vanished),
        ("Expired", |world| {
            world.kill_leader();
            world.run_for(seconds(1000));
            world.start_leader();
        }),
        ("Unreadable", |world| {
            world.patch_node("n001", json!({"metadata": {"annotations": {REQUEST_ANNOTATION: "yes"}}}))
        }),
    ];
    for (reason, change) in cases {
        let mut world = fleet(1);
        reload(&mut world, "{prefer: nic=1, moves: {when: approved}}");
        approve(&mut world, 1);
        change(&mut world);
        world.run_for(seconds(20));
        assert_eq!((refusal(&world, 1).as_deref(), moved(&world)), (Some(reason), vec![]));
        assert_eq!(
            world.reasons("n001").iter().filter(|reason| **reason == "MoveRequestRefused").count(),
            1,
            "{reason}"
        );
    }
}

#[test]
fn an_undo_is_unpaced_passes_a_halt_and_does_not_refill_the_budget() {
    let mut world = fleet(8);
    reload(&mut world, "{prefer: nic=1, moves: {when: approved}}");
    (1..=6).for_each(|number| approve(&mut world, number));
    world.run_for(seconds(65));
    world.set_ready("n004", false);
    (1..=6).for_each(|number| undo(&mut world, number));
    world.run_for(seconds(2));
    assert_eq!(
        (moved(&world), refusal(&world, 1), problem(&world, 1).as_deref()),
        (vec![], None, Some("MoveAwaitsApproval"))
    );
    assert_eq!(world.node("n001").unwrap().last_move().unwrap().cause, Cause::Undo);

    world.set_ready("n004", true);
    world.start_leader();
    approve(&mut world, 8);
    world.run_for(seconds(40));
    assert_eq!((moved(&world), problem(&world, 8).as_deref()), (vec![], Some("MoveAwaitsTurn")));
}

#[test]
fn an_undo_is_refused_where_the_node_could_not_stay() {
    let cases: [(&str, Change); 3] = [
        ("WouldMoveAgain", |_| {}),
        ("AddressGone", |world| {
            world.reload_policy(policy("{}"));
            world.machine("n001").hides_first_nic = true;
        }),
        ("NewAddressUnreachable", |world| {
            world.reload_policy(policy("{}"));
            world.silent.insert(address(1, 0));
        }),
    ];
    for (reason, change) in cases {
        let mut world = fleet(1);
        reload(&mut world, TO_STORAGE);
        change(&mut world);
        undo(&mut world, 1);
        world.run_for(seconds(10));
        assert_eq!((refusal(&world, 1).as_deref(), moved(&world), problem(&world, 1)), (Some(reason), vec![1], None));
    }
}

#[test]
fn a_request_cannot_give_a_node_an_address_that_it_may_not_have() {
    for (wanted, pin) in [(address(2, 0), None), (address(1, 2), None), (address(1, 1), Some(address(1, 0)))] {
        for action in [RequestedAction::Undo, RequestedAction::Approve] {
            let mut world = fleet(2);
            world.machine("n001").addresses.push(address(1, 2));
            pin.into_iter().for_each(|pin| world.pin("n001", pin));
            reload(&mut world, "{exclude: network=backup, moves: {when: approved}}");
            world.ask("n001", action, &[wanted]);
            world.run_for(seconds(10));
            assert!(refusal(&world, 1).is_some() && world.ips("n001")[0] == address(1, 0), "{wanted}");
        }
    }
}
