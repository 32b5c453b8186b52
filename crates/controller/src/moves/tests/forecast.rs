//! What `mooring plan` shows is what the controller then does.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::Answer;

use super::*;
use crate::moves::{Forecast, MoveHold, Timing, forecast};

fn plan(world: &World, text: &str) -> Forecast {
    let nodes: Vec<_> =
        world.cloud.machines.keys().map(|&number| Arc::new(world.node(&name(number)).unwrap())).collect();
    let answers: Vec<_> = nodes.iter().map(|node| world.cloud.answer(&node.query())).collect();
    let machines =
        answers.iter().map(|answer| if let Answer::Found(machine) = answer { Some(&**machine) } else { None });
    let managed: Vec<_> = nodes.iter().cloned().zip(machines).collect();
    forecast(&nodes, &managed, &Arc::new(policy(text)), Vec::new(), world.now().wall)
}

/// Cordoned, control-plane, pinned, annotated, unreadable and three-NIC Nodes, in pools of every mode.
fn mixed_fleet(seed: u64) -> World {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = fleet(random.u8(5..30));
    for number in 1..=world.cloud.machines.len() as u8 {
        let node = name(number);
        let label = |key: &str| json!({"metadata": {"labels": {key: ""}}});
        match random.u8(..12) {
            0 | 1 => world.cordon(&node, true),
            2 => world.patch_node(&node, label("node-role.kubernetes.io/control-plane")),
            3 => world.pin(&node, address(number, 0)),
            4 => world.patch_node(&node, json!({"metadata": {"annotations": {PREFER_ANNOTATION: "nic=0"}}})),
            5 => world.machine(&node).status = MachineStatus::Odd,
            6 => world.machine(&node).addresses.push(address(number, 2)),
            _ => {}
        }
        world.patch_node(&node, label(random.choice(["now", "drain", "ask", "a", "b", "c"]).unwrap()));
    }
    world.run_for(seconds(70));
    world
}

#[test]
fn the_controller_makes_the_planned_changes_in_the_planned_intervals_and_no_others() {
    for seed in 0..25 {
        let mut world = mixed_fleet(seed);
        let choice = ["prefer: nic=1", "internal: nic=1", "prefer: nic=1, publish: primary"][seed as usize % 3];
        let pools = "[{nodeSelector: now, moves: {when: immediately}}, {nodeSelector: drain, moves: {when: cordoned}}]";
        let text = format!("{{{choice}, moves: {{budget: {}}}, pools: {pools}}}", 1 + seed % 4);
        let planned = plan(&world, &text);
        let names: Vec<_> = world.cloud.machines.keys().map(|&number| name(number)).collect();
        let mut expected: BTreeMap<_, _> =
            names.iter().map(|name| (name.clone(), world.node(name).unwrap().addresses)).collect();
        let began = world.now().wall;
        world.reload_policy(policy(&text));
        world.run_for(seconds(30 * 62));

        for change in planned.changes {
            let node = world.node(&change.node.name).unwrap();
            let moved_after = node.last_move().map(|record| record.time.duration_since(began).as_secs() / 60);
            match change.timing {
                Timing::AtOnce => assert_eq!(moved_after, change.cause.map(|_| 0), "seed {seed}: {node:?}"),
                Timing::InTurn { after, .. } => {
                    assert_eq!(moved_after, Some(after.as_secs() as i64 / 60), "seed {seed}: {node:?}")
                }
                Timing::Held(hold) => {
                    assert_eq!((moved_after, &*node.problem().unwrap().reason), (None, hold.code()), "seed {seed}");
                    expected.extend(change.meanwhile.map(|list| (node.name.to_string(), list.into())));
                    continue;
                }
            }
            expected.insert(node.name.to_string(), change.addresses.into());
        }
        for (name, addresses) in expected {
            assert_eq!(world.node(&name).unwrap().addresses, addresses, "seed {seed}: {name}");
        }
    }
}

#[test]
fn a_plan_knows_of_a_halt_and_that_another_policy_would_end_it() {
    let mut world = fleet(4);
    reload(&mut world, TO_STORAGE);
    world.set_ready("n001", false);
    world.run_for(seconds(200));
    assert_eq!(plan(&world, TO_STORAGE).changes[0].timing, Timing::Held(MoveHold::Halted { by: "n001".into() }));
    let approved = plan(&world, "{prefer: nic=1, moves: {when: approved}}");
    assert_eq!(
        approved.changes[0].timing,
        Timing::InTurn { after: Duration::ZERO, is_probed: true, needs_approval: true }
    );
}
