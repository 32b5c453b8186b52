//! What one kubelet can do to the others with its own annotations.

use super::*;

/// Gives `n001` the record of a true move of `n002`, as if made at this many seconds from now, and turns it not Ready.
fn forge(world: &mut World, ahead: u64) {
    let mut record = world.node("n002").unwrap().last_move().unwrap().clone();
    record.paced.as_mut().unwrap().time = world.now().wall + seconds(ahead);
    world.patch_node("n001", json!({"metadata": {"annotations": {RECORD_ANNOTATION: to_annotation(&record)}}}));
    world.set_ready("n001", false);
}

#[test]
fn a_forged_record_stops_nobody_or_not_for_long() {
    // How far ahead the record is dated, whether a new leader reads it, and how long the others may then take.
    for (ahead, has_new_leader, limit) in [(0, false, 125), (30, true, 200), (0, true, 3600 + 200)] {
        let mut world = fleet(4);
        world.pin("n001", address(1, 0));
        reload(&mut world, "{prefer: nic=1, moves: {budget: 1}}");
        forge(&mut world, ahead);
        if has_new_leader {
            world.start_leader();
        }
        for _ in 0..limit / 5 {
            world.run_for(seconds(5));
            forge(&mut world, ahead);
        }
        assert_eq!(moved(&world), [2, 3, 4], "{ahead} s ahead");
    }
}

#[test]
fn two_nodes_that_halt_an_earlier_leader_halt_the_next_for_good() {
    let mut world = fleet(4);
    reload(&mut world, TO_STORAGE);
    ["n001", "n002"].into_iter().for_each(|name| world.set_ready(name, false));
    world.start_leader();
    world.run_for(seconds(2 * 3600));
    assert_eq!(moved(&world), [1, 2, 3]);
}

#[test]
fn a_node_that_moves_itself_neither_halts_nor_starves_the_others() {
    let mut world = fleet(4);
    let prefer = |world: &mut World, nic: u64| {
        world.patch_node("n001", json!({"metadata": {"annotations": {PREFER_ANNOTATION: format!("nic={nic}")}}}));
    };
    reload(&mut world, "{prefer: nic=1, moves: {budget: 1}, pools: {nodeSelector: '!go', prefer: []}}");
    prefer(&mut world, 1);
    world.run_for(seconds(5));
    world.set_ready("n001", false);
    (2..=4).for_each(|number| world.patch_node(&name(number), json!({"metadata": {"labels": {"go": ""}}})));
    for step in 0..20 {
        world.run_for(seconds(10));
        prefer(&mut world, step % 2);
    }
    assert!(moved(&world).ends_with(&[2, 3, 4]));
}

#[test]
fn one_annotation_on_many_nodes_is_halted_like_a_policy() {
    let mut world = fleet(5);
    (1..=5).for_each(|number| {
        world.patch_node(&name(number), json!({"metadata": {"annotations": {PREFER_ANNOTATION: "nic=1"}}}))
    });
    world.run_for(seconds(10));
    world.set_ready("n001", false);
    world.run_for(seconds(200));
    assert_eq!((moved(&world).len(), held(&world, "MoveHalted")), (3, 2));
}
