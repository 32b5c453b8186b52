//! Random Services, Nodes and edits, with plans that are cut short at random.

use fastrand::Rng;
use mooring_core::Family;

use super::*;
use crate::keys::INTERNAL_ANNOTATION;

const CASES: u64 = 100;

fn for_each_world(check: impl Fn(World, &mut Rng)) {
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let keys = [
            "subnet-id = workers",
            "manage-security-groups = true",
            "create-monitor = true",
            "cascade-delete = false",
            "provider-requires-serial-api-calls = true",
        ];
        let mut world = World::new(&keys.into_iter().filter(|_| rng.bool()).collect::<Vec<_>>().join("\n"));
        if rng.u8(..5) == 0 {
            world.service.family = Family::V6;
        }
        edit(&mut world, rng);
        eprintln!("seed {seed}");
        check(world, rng);
    }
}

fn edit(world: &mut World, rng: &mut Rng) {
    for _ in 0..rng.u8(1..5) {
        match rng.u8(..9) {
            0 => {
                let all = [(Protocol::Tcp, 80), (Protocol::Udp, 80), (Protocol::Tcp, 443), (Protocol::Sctp, 99)];
                world.service.ports = all.map(|(protocol, number)| port(protocol, number)).into();
                rng.shuffle(&mut world.service.ports);
                world.service.ports.truncate(rng.usize(1..4));
            }
            1 => {
                let machine = |index: u8| {
                    let host = 10 * index + rng.u8(1..3);
                    let mut ips = [format!("10.1.0.{host}"), format!("10.2.0.{host}"), format!("fd00:1::{host}")];
                    rng.shuffle(&mut ips);
                    node(&format!("n{index}"), &ips.each_ref().map(String::as_str))
                };
                world.nodes = (0..4).map(machine).collect();
                world.nodes.truncate(rng.usize(1..5));
            }
            2 => {
                let (proxy, forwarded) = rng.choice([("v1", "false"), ("false", "true"), ("false", "false")]).unwrap();
                world.annotate("proxy-protocol", proxy);
                world.annotate("x-forwarded-for", forwarded);
            }
            3 => world.service.health_check_port = rng.bool().then_some(31_000),
            4 => world.service.client_affinity = rng.bool(),
            5 => {
                world.service.source_ranges =
                    ["192.0.2.0/24", "fd00:9::/64"].map(String::from)[..2 * rng.usize(..2)].into()
            }
            6 => world.annotate(INTERNAL_ANNOTATION, &rng.bool().to_string()),
            7 => world.annotate("connection-limit", &rng.u8(..3).to_string()),
            _ => world.annotate("health-monitor-delay", &rng.u8(4..6).to_string()),
        }
    }
}

/// Some of a plan's changes, in any order, as failures and kills leave them.
fn stumble(world: &mut World, goal: Goal, rng: &mut Rng) {
    for _ in 0..rng.u8(..6) {
        world.pass(goal, |changes| {
            rng.shuffle(changes);
            changes.truncate(rng.usize(..=changes.len()));
        });
    }
}

/// What clients and Nodes see, without ids, names and order.
fn behaviour(world: &World) -> Vec<String> {
    let state = &world.cloud.state;
    let mut facts = vec![format!("{} {} {}", state.balancers.len(), state.floating_ips.len(), state.idle_pools.len())];
    for listener in &state.listeners {
        let (socket, pool) = (listener.socket(), listener.default_pool.as_ref().unwrap());
        let monitor = pool.healthmonitor.as_ref().map(|monitor| (&monitor.kind, &monitor.settings));
        facts.push(format!("{socket} {} {:?}", listener.protocol, listener.settings));
        facts.push(format!("{socket} {} {:?} {monitor:?}", pool.protocol, pool.session_persistence));
        for member in &pool.members {
            facts.push(format!(
                "{socket} {:?}",
                (&member.address, member.protocol_port, &member.subnet_id, member.monitor_port)
            ));
        }
    }
    let rules = state.security_groups.iter().flat_map(|group| &group.security_group_rules);
    facts.extend(rules.map(|rule| serde_json::json!(rule).to_string()));
    facts.extend(state.ports.iter().filter(|port| !port.security_groups.is_empty()).map(|port| port.id.clone()));
    facts.sort();
    facts
}

#[test]
fn any_history_ends_as_a_fresh_build_would_and_then_plans_nothing() {
    for_each_world(|mut world, rng| {
        for _ in 0..3 {
            stumble(&mut world, Goal::Present, rng);
            edit(&mut world, rng);
        }
        world.settle();
        let report = world.plan();
        assert!(report.changes.is_empty() && report.obstacle.is_none() && report.ingress.is_some(), "{report:?}");

        let mut fresh = World { service: world.service.clone(), nodes: world.nodes.clone(), ..World::new(&world.keys) };
        fresh.forget_marks();
        fresh.settle();
        assert_eq!(behaviour(&world), behaviour(&fresh));
    });
}

#[test]
fn deletion_from_any_state_leaves_nothing() {
    for_each_world(|mut world, rng| {
        stumble(&mut world, Goal::Present, rng);
        edit(&mut world, rng);
        stumble(&mut world, Goal::Present, rng);
        stumble(&mut world, Goal::Absent, rng);
        world.reach(Goal::Absent);
        world.assert_cloud_is_empty();
    });
}

#[test]
fn the_order_of_what_is_read_changes_nothing() {
    for_each_world(|mut world, rng| {
        world.settle();
        rng.shuffle(&mut world.nodes);
        rng.shuffle(&mut world.service.ports);
        rng.shuffle(&mut world.cloud.state.listeners);
        rng.shuffle(&mut world.cloud.state.ports);
        world.cloud.pools().for_each(|pool| rng.shuffle(&mut pool.members));
        for node in &mut world.nodes {
            let Wiring::Known(nics) = &node.wiring else { continue };
            let mut nics = nics.to_vec();
            rng.shuffle(&mut nics);
            node.wiring = Wiring::Known(nics.into());
            if world.keys.contains("subnet-id") && world.service.family == Family::V4 {
                rng.shuffle(&mut node.addresses);
            }
        }
        assert_eq!(world.settle(), NOTHING);
    });
}

#[test]
fn unknown_answers_change_nothing_and_never_leave_the_pools_empty() {
    for_each_world(|mut world, rng| {
        world.settle();
        let everyone = rng.bool();
        for node in world.nodes.iter_mut().filter(|_| everyone || rng.bool()) {
            node.wiring = Wiring::Unknown("no answer".into());
        }
        assert_eq!(world.settle(), NOTHING);

        let nodes = world.nodes.clone();
        edit(&mut world, rng);
        world.nodes = nodes;
        stumble(&mut world, Goal::Present, rng);
        world.settle();
        assert!(world.cloud.pools().count() > 0 && world.cloud.pools().all(|pool| !pool.members.is_empty()));
    });
}
