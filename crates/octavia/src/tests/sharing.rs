//! Shared load balancers as the stock controller and people leave them. The simulation has Services that act at once.

use super::*;
use crate::model::Listener;

const OWNER: &str = "kube_service_c_ns_owner";
const ID: &str = "load-balancer-id";

fn listener_of(tags: &[&str], protocol: &str, port: u16) -> Listener {
    let mut listener =
        Listener { id: format!("on-{port}"), protocol: protocol.into(), protocol_port: port, ..Listener::default() };
    listener.settings.tags = Some(tags.iter().map(|&tag| tag.to_owned()).collect());
    listener
}

/// The Service is a guest that the stock controller has built for, beside the owner's listener.
fn stock_guest() -> World {
    let mut world = World::built("");
    let state = &mut world.cloud.state;
    (state.balancers[0].name, state.balancers[0].tags) = (OWNER.into(), vec![OWNER.into(), NAME.into()]);
    state.floating_ips[0].description = state.floating_ips[0].description.replace("ns/web", "ns/owner");
    state.listeners[0].default_pool.as_mut().unwrap().name = format!("pool_0_{OWNER}");
    state.listeners.push(listener_of(&[OWNER], "TERMINATED_HTTPS", 443));
    world
}

#[test]
fn a_stock_guest_is_adopted_with_no_write_whatever_the_limit_and_takes_only_its_own_along() {
    let mut world = stock_guest();
    world.keys = "max-shared-lb = 1".into();
    assert_eq!((world.settle().len(), world.notices().len()), (0, 0));
    world.reach(Goal::Absent);
    let state = &world.cloud.state;
    assert_eq!((&state.balancers[0].tags, state.floating_ips.len()), (&vec![OWNER.to_owned()], 1));
    assert_eq!(state.listeners, [listener_of(&[OWNER], "TERMINATED_HTTPS", 443)]);
    assert!(world.service.annotations.contains_key(crate::keys::ID_ANNOTATION));
}

#[test]
fn a_guest_follows_the_nodes_while_octavia_s_version_cannot_be_read() {
    let mut world = stock_guest();
    (world.cloud.state.version, world.cloud.state.version_trouble) = (Some(Version(0)), Some("404".to_owned()));
    world.nodes.push(node("new", &["10.1.0.77"]));
    assert_eq!((world.settle().len(), world.notices()), (1, vec!["LoadBalancerSettingIgnored"]));
}

#[test]
fn a_guest_from_another_cluster_renames_nothing() {
    let mut world = stock_guest();
    world.service.cluster = "other".into();
    world.service.ports = vec![port(Protocol::Tcp, 81)];
    world.keys = "max-shared-lb = 3".into();
    world.settle();
    let balancer = &world.cloud.state.balancers[0];
    assert_eq!(
        (&*balancer.name, balancer.tags.join(" ")),
        (OWNER, format!("{OWNER} {NAME} kube_service_other_ns_web"))
    );
}

#[test]
fn a_guest_that_stock_left_without_a_tag_counts_and_survives_the_owner() {
    let mut world = World::built("");
    let untagged_guest_s = listener_of(&["kube_service_c_ns_guest"], "TCP", 81);
    world.cloud.state.listeners.push(untagged_guest_s.clone());
    assert_eq!(world.notices(), NOTHING);
    world.reach(Goal::Absent);
    let state = &world.cloud.state;
    assert_eq!((&state.listeners, state.floating_ips.len()), (&vec![untagged_guest_s], 1));

    world.service.name = "third".into();
    world.annotate(ID, &state.balancers[0].id.clone());
    world.keys = "max-shared-lb = 1".into();
    assert!(world.plan().obstacle.unwrap().problem.contains("is full"));
}

#[test]
fn a_listener_that_two_services_claim_is_changed_and_deleted_by_neither() {
    let mut world = stock_guest();
    world.cloud.state.listeners[0].settings.tags = Some(vec![OWNER.into(), NAME.into()]);
    world.nodes.pop();
    assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
    world.reach(Goal::Absent);
    assert_eq!((world.cloud.state.listeners[0].tags(), world.members().len()), ([OWNER.to_owned()].as_slice(), 2));
}

#[test]
fn a_deletion_takes_listeners_of_ports_that_the_service_no_longer_has() {
    let mut world = stock_guest();
    world.cloud.state.listeners.push(listener_of(&[NAME], "HTTP", 8080));
    world.reach(Goal::Absent);
    assert_eq!(world.cloud.state.listeners.len(), 1);
}

#[test]
fn the_last_guest_deletes_only_what_was_made_for_a_service_and_holds_nothing_else() {
    type Case = (fn(&mut World), [usize; 2]);
    let cases: [Case; 5] = [
        (|_| {}, [0, 0]),
        (|world| world.annotate("keep-floatingip", "true"), [0, 1]),
        (|world| world.cloud.state.floating_ips[0].description = "bought".into(), [0, 1]),
        (|world| world.cloud.state.balancers[0].name = "by-hand".into(), [1, 1]),
        (|world| world.cloud.state.listeners.push(listener_of(&[], "TCP", 22)), [1, 1]),
    ];
    for (arrange, left) in cases {
        let mut world = stock_guest();
        world.cloud.state.balancers[0].tags = vec![NAME.into()];
        world.cloud.state.listeners.pop();
        arrange(&mut world);
        world.reach(Goal::Absent);
        assert_eq!([world.cloud.state.balancers.len(), world.cloud.state.floating_ips.len()], left);
    }
}

#[test]
fn a_guest_never_touches_a_listener_without_its_tag_or_a_load_balancer_in_error() {
    let arrangements: [fn(&mut World); 4] = [
        |world| world.cloud.state.listeners = vec![listener_of(&[], "HTTP", 80)],
        |world| world.cloud.state.version = Some(Version(4)),
        |world| world.cloud.state.floating_ips.clear(),
        |world| world.cloud.state.balancers[0].provisioning_status = Status::Error,
    ];
    for arrange in arrangements {
        let mut world = stock_guest();
        world.cloud.state.balancers[0].tags.clear();
        world.cloud.state.listeners.clear();
        arrange(&mut world);
        assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
        assert_eq!(world.reach(Goal::Absent), NOTHING);
    }
}

#[test]
fn a_copy_of_a_guest_in_another_cluster_neither_takes_nor_deletes_the_original_s_listener() {
    let mut world = stock_guest();
    world.service.ingress.clear();
    world.nodes = vec![node("a", &["10.2.0.77"])];
    assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
    assert_eq!(world.reach(Goal::Absent), NOTHING);
}

#[test]
fn an_owner_neither_moves_nor_rebuilds_what_it_shares() {
    let arrangements: [fn(&mut World); 2] = [
        |world| world.service.requested_ip = Some("203.0.113.99".into()),
        |world| {
            world.forget_marks();
            world.cloud.state.floating_ips.clear();
            world.cloud.state.balancers[0].provisioning_status = Status::Error;
        },
    ];
    for arrange in arrangements {
        let mut world = World::built("");
        world.cloud.state.balancers[0].tags.push("kube_service_c_ns_guest".into());
        arrange(&mut world);
        assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
    }
}
