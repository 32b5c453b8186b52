//! Which address each Node gets in a pool, and when that changes.

use std::collections::BTreeSet;

use super::*;

const ON_WORKERS: [&str; 2] = ["a 10.1.0.1 workers", "b 10.1.0.2 workers"];
const ON_STORAGE: [&str; 2] = ["a 10.2.0.1 storage", "b 10.2.0.2 storage"];

fn unknown() -> Wiring {
    Wiring::Unknown("Nova is down".into())
}

#[test]
fn members_lie_on_the_member_subnet_whatever_leads_on_the_node() {
    for keys in ["subnet-id = workers", "subnet-id = storage\nmember-subnet-id = WORKERS"] {
        let mut world = World::built(&format!("{keys}\nmanage-security-groups = true"));
        assert_eq!(world.members(), ON_WORKERS, "{keys}");
        let guarded = world.cloud.state.ports.iter().filter(|port| !port.security_groups.is_empty());
        assert!(guarded.map(|port| &port.id).eq(["port-10.1.0.1", "port-10.1.0.2"]));
        world.nodes[0] = node("a", &["10.1.0.1", "10.2.0.1"]);
        assert_eq!(world.settle(), NOTHING);
    }
}

#[test]
fn a_node_s_old_member_stays_until_the_security_group_is_open_to_its_new_one() {
    let mut world = World::built("manage-security-groups = true");
    world.nodes[0] = node("a", &["10.1.0.1", "10.2.0.1"]);
    for _ in 0..3 {
        world.pass(Goal::Present, |changes| changes.retain(|change| !change.summary.starts_with("put the port")));
    }
    assert!(world.members().iter().any(|member| member == ON_STORAGE[0]), "{:?}", world.members());
    world.settle();
    assert_eq!(BTreeSet::from_iter(world.members()), [ON_WORKERS[0], ON_STORAGE[1]].map(String::from).into());
}

#[test]
fn with_no_subnet_set_each_member_is_its_node_s_primary_with_its_own_subnet() {
    let mut world = World::new("");
    world.nodes.insert(0, node("0", &["10.1.0.9"]));
    let mut new = node("new", &["10.1.0.8"]);
    new.initialised = false;
    world.nodes.push(new);
    world.settle();
    assert_eq!(world.members(), ["0 10.1.0.9 workers", ON_STORAGE[0], ON_STORAGE[1]]);
    assert_eq!(world.cloud.state.balancers[0].vip_subnet_id.as_deref(), Some("storage"));
    assert_eq!(world.notices(), NOTHING);
}

#[test]
fn the_load_balancer_s_subnet_is_detected_among_the_selected_nodes() {
    let mut world = World::new("node-selector = name=z");
    world.nodes.push(node("z", &["10.1.0.9"]));
    world.settle();
    assert_eq!(world.cloud.state.balancers[0].vip_subnet_id.as_deref(), Some("workers"));
}

#[test]
fn a_subnet_that_no_machine_is_on_is_reached_through_a_router() {
    let mut world = World::built("subnet-id = vips");
    assert_eq!(world.members(), ON_STORAGE);
    assert_eq!(world.notices(), ["LoadBalancerMemberSubnetUnset"]);
}

#[test]
fn a_machine_with_no_address_on_the_subnet_is_left_out_with_a_warning() {
    let mut world = World::built("member-subnet-id = workers");
    world.nodes[1] = node("b", &["10.2.0.2"]);
    assert_eq!(world.settle(), ["set the members for TCP port 80: remove b 10.1.0.2"]);
    assert_eq!(world.notices(), ["LoadBalancerMemberSkipped"]);
}

#[test]
fn a_subnet_that_fits_no_machine_costs_no_member() {
    let mut world = World::built("member-subnet-id = workers");
    world.annotate("member-subnet-id", "mistyped");
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.notices(), ["LoadBalancerMemberSkipped"]);
}

#[test]
fn a_renumbered_machine_replaces_one_member_and_the_others_keep_their_tuning() {
    let mut world = World::built("member-subnet-id = workers");
    world.cloud.pools().for_each(|pool| pool.members[0].tuning.weight = Some(0));
    let drained = world.cloud.state.listeners[0].members().next().cloned();
    world.nodes[1] = node("b", &["10.2.0.2", "10.1.0.42"]);
    assert!(world.plan().only_members_change);
    assert_eq!(world.settle(), ["set the members for TCP port 80: add b 10.1.0.42; remove b 10.1.0.2"]);
    assert_eq!(world.cloud.state.listeners[0].members().next().cloned(), drained);
}

#[test]
fn a_second_address_on_the_subnet_does_not_displace_the_member() {
    let mut world = World::built("member-subnet-id = workers");
    world.nodes[1] = node("b", &["10.1.0.0", "10.1.0.2"]);
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn another_spelling_of_an_address_is_the_same_member() {
    let mut world = World::new("");
    world.service.family = mooring_core::Family::V6;
    world.settle();
    world.cloud.pools().for_each(|pool| pool.members[0].address = "fd00:1:0::1".into());
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn a_change_of_the_member_subnet_alone_is_applied_and_reported_as_the_wrong_network() {
    let mut world = World::built("");
    world.annotate("member-subnet-id", "workers");
    assert!(world.plan().members.iter().all(|member| member.on_wrong_network));
    world.settle();
    assert_eq!(world.members(), ON_WORKERS);
    assert!(world.plan().members.iter().all(|member| !member.on_wrong_network));
}

#[test]
fn members_follow_labels_exclusions_and_machines_that_are_gone() {
    let changes: [fn(&mut World); 4] = [
        |world| world.annotate("node-selector", "name=a, name"),
        |world| world.nodes[1].excluded = Some("it is being deleted"),
        |world| world.nodes[1].wiring = Wiring::Gone,
        |world| drop(world.nodes.pop()),
    ];
    for change in changes {
        let mut world = World::built("");
        change(&mut world);
        assert_eq!(world.settle(), ["set the members for TCP port 80: remove b 10.2.0.2"]);
    }
}

#[test]
fn an_unknown_or_empty_answer_changes_nothing() {
    for keys in ["", "subnet-id = workers", "member-subnet-id = workers", "subnet-id = vips"] {
        for wiring in [unknown(), Wiring::Known([].into())] {
            let mut world = World::built(&format!("{keys}\nmanage-security-groups = true"));
            world.nodes.iter_mut().for_each(|node| node.wiring = wiring.clone());
            assert_eq!(world.settle(), NOTHING, "{keys}");
            assert_eq!(world.notices(), ["LoadBalancerMemberUnknown"], "{keys}");
        }
    }
}

#[test]
fn a_change_of_ports_or_protocol_during_an_outage_loses_no_member() {
    let mut world = World::built("subnet-id = workers");
    world.nodes.iter_mut().for_each(|node| node.wiring = unknown());
    world.service.ports = vec![port(Protocol::Tcp, 81)];
    world.settle();
    assert_eq!(world.cloud.state.listeners.iter().map(|listener| listener.protocol_port).collect::<Vec<_>>(), [81]);
    assert_eq!(world.members(), ON_WORKERS);
    world.annotate("proxy-protocol", "v2");
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn nothing_is_built_while_no_node_can_be_a_member() {
    let mut world = World::new("subnet-id = workers");
    world.nodes.iter_mut().for_each(|node| node.wiring = unknown());
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.notices()[0], "UnAvailableLoadBalancer");
}

#[test]
fn serial_mode_adds_a_member_before_it_removes_one() {
    let mut world = World::built("provider-requires-serial-api-calls = true");
    world.nodes[1] = node("b", &["10.2.0.42"]);
    assert_eq!(
        world.settle(),
        ["add the member b 10.2.0.42 for TCP port 80", "remove the member b 10.2.0.2 for TCP port 80"]
    );
    assert_eq!(world.members()[1], "member_b_10.2.0.42_30080 10.2.0.42 storage");
}

#[test]
fn serial_mode_makes_no_member_anew_during_an_outage() {
    let mut world = World::built("provider-requires-serial-api-calls = true");
    world.nodes.iter_mut().for_each(|node| node.wiring = unknown());
    world.service.health_check_port = Some(31_000);
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn on_a_routed_provider_network_members_have_the_load_balancer_s_subnet() {
    for (keys, subnet) in [("", "storage"), ("subnet-id = vips", "vips")] {
        let mut world = World::new(keys);
        for id in ["workers", "storage"] {
            world.cloud.state.subnets.get_mut(id).unwrap().segment_id = Some(format!("rack-of-{id}"));
        }
        world.nodes = vec![node("a", &["10.2.0.1"]), node("b", &["10.2.0.2"]), node("c", &["10.1.0.3"])];
        world.settle();
        world.nodes.push(node("d", &["10.1.0.4"]));
        world.settle();
        let expected = ["a 10.2.0.1", "b 10.2.0.2", "c 10.1.0.3", "d 10.1.0.4"].map(|node| format!("{node} {subnet}"));
        assert_eq!(world.members(), expected);
        assert!(world.plan().members.iter().all(|member| !member.on_wrong_network));
    }
}

#[test]
fn a_node_that_is_not_on_subnet_id_is_reached_through_a_router() {
    let mut world = World::built("subnet-id = workers");
    world.nodes.push(node("c", &["10.2.0.3"]));
    world.settle();
    assert_eq!(world.members(), [ON_WORKERS[0], ON_WORKERS[1], "c 10.2.0.3 workers"]);
    assert_eq!(world.notices(), NOTHING);
}

#[test]
fn members_move_to_the_member_subnet_one_at_a_time() {
    let mut world = World::built("member-subnet-id = workers");
    world.cloud.pools().flat_map(|pool| &mut pool.members).for_each(|member| member.subnet_id = Some("vips".into()));
    let steps = [
        "remove the member a 10.1.0.1 for TCP port 80, to add it again on the member subnet",
        "set the members for TCP port 80: add a 10.1.0.1",
        "remove the member b 10.1.0.2 for TCP port 80, to add it again on the member subnet",
        "set the members for TCP port 80: add b 10.1.0.2",
    ];
    assert_eq!(world.settle(), steps);
    assert_eq!(world.members(), ON_WORKERS);
}
