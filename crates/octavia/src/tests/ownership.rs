//! What is adopted, what is deleted, and what is left alone.

use super::*;
use crate::model::{Listener, LoadBalancer};

/// As the stock controller leaves it.
fn stock() -> World {
    let mut world = World::built("manage-security-groups = true");
    world.cloud.state.balancers[0].tags = vec![NAME.into()];
    world
}

#[track_caller]
fn assert_untouched(world: &mut World, reason: &str) {
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.notices(), [reason]);
    world.reach(Goal::Absent);
    let is_the_group_s =
        |write: &Write| matches!(write, Write::SetPortInGroup { .. } | Write::DeleteSecurityGroup { .. });
    assert!(world.writes.iter().all(is_the_group_s), "{:?}", world.writes);
}

#[test]
fn names_and_tags_are_the_stock_controller_s() {
    let state = World::built("create-monitor = true\nmanage-security-groups = true").cloud.state;
    let (balancer, listener) = (&state.balancers[0], &state.listeners[0]);
    let pool = listener.default_pool.as_ref().unwrap();
    assert_eq!(balancer.name, NAME);
    assert!(balancer.tags.iter().filter(|tag| tag.starts_with("kube_service_")).eq([NAME]));
    assert_eq!(listener.tags(), [NAME]);
    let children = [&listener.name, &pool.name, &pool.healthmonitor.as_ref().unwrap().name].map(String::clone);
    assert_eq!(children, ["listener", "pool", "monitor"].map(|kind| format!("{kind}_0_{NAME}")));
    assert_eq!(state.floating_ips[0].description, "Floating IP for Kubernetes external service ns/web from cluster c");
    assert_eq!(state.security_groups[0].name, "lb-sg-12-34-ns-web");
}

#[test]
fn a_long_name_is_cut_and_still_recognised() {
    let mut world = World::new("");
    world.service.cluster = "é".repeat(200);
    world.settle();
    assert_eq!(world.cloud.state.balancers[0].name.len(), 255);
    world.reach(Goal::Absent);
    world.assert_cloud_is_empty();
}

#[test]
fn a_stock_load_balancer_that_is_right_is_adopted_with_no_write() {
    let mut world = stock();
    let (annotations, ingress) = (world.service.annotations.clone(), world.service.ingress.clone());
    assert_eq!(world.settle(), NOTHING);
    world.forget_marks();
    assert_eq!(world.settle(), NOTHING);
    assert_eq!((world.service.annotations, world.service.ingress), (annotations, ingress));
}

#[test]
fn one_with_the_legacy_name_is_kept_up_and_deleted() {
    let mut world = stock();
    (world.cloud.state.balancers[0].name, world.cloud.state.balancers[0].tags) = ("a1234".into(), Vec::new());
    assert_eq!(world.settle(), ["tag the load balancer with its Service"]);
    world.reach(Goal::Absent);
    world.assert_cloud_is_empty();
}

#[test]
fn a_namesake_of_another_cluster_is_neither_taken_nor_deleted() {
    for tag in [NAME, "mooring_service_uid_other"] {
        let mut world = stock();
        world.forget_marks();
        world.cloud.state.balancers[0].tags.push(tag.into());
        world.nodes = vec![node("a", &["10.2.0.77"])];
        assert_untouched(&mut world, Notice::SYNC_FAILED);
    }
}

#[test]
fn an_id_that_names_another_cluster_s_load_balancer_takes_nothing_over() {
    let mut world = stock();
    world.service.cluster = "other".into();
    assert!(world.plan().obstacle.unwrap().fix.contains("--cluster-name=c"));
    assert_untouched(&mut world, Notice::SYNC_FAILED);
}

#[test]
fn of_two_with_one_name_only_one_that_mooring_made_twice_is_deleted() {
    for (mut world, changes) in [(World::built(""), 1), (stock(), 0)] {
        let first = world.cloud.state.balancers[0].clone();
        world.cloud.state.balancers.push(LoadBalancer { id: "ff".into(), vip_port_id: None, ..first.clone() });
        world.forget_marks();
        assert_eq!(world.settle().len(), changes);
        assert_eq!(world.cloud.state.balancers[0], first);
    }
}

#[test]
fn a_listener_made_by_hand_stays_and_so_do_other_people_s_tags() {
    let mut world = stock();
    let by_hand = Listener { id: "x".into(), protocol: "TCP".into(), protocol_port: 22, ..Listener::default() };
    world.cloud.state.listeners[0].settings.tags = Some(vec!["billing".into()]);
    world.cloud.state.listeners.push(by_hand.clone());
    world.settle();
    assert_eq!(world.cloud.state.listeners[0].tags(), ["billing", NAME]);
    assert_eq!(world.cloud.state.listeners[1], by_hand);
    assert_eq!(world.notices(), ["LoadBalancerListenerForeign"]);
}

#[test]
fn a_floating_ip_outlives_the_service_unless_it_was_made_for_it() {
    let reasons: [fn(&mut World); 4] = [
        |world| world.annotate("keep-floatingip", "true"),
        |world| world.annotate("keep-floatingip", "Yes"),
        |world| world.cloud.state.floating_ips[0].description.clear(),
        |world| {
            let description = &mut world.cloud.state.floating_ips[0].description;
            *description = description.replace("ns/web", "ns/web2");
        },
    ];
    for keep in reasons {
        let mut world = stock();
        keep(&mut world);
        world.reach(Goal::Absent);
        assert_eq!((world.cloud.state.balancers.len(), world.cloud.state.floating_ips.len()), (0, 1));
    }
}

#[test]
fn without_an_answer_about_octavia_nothing_is_planned() {
    let mut world = stock();
    world.cloud.state.version = None;
    for goal in [Goal::Present, Goal::Absent] {
        let (changes, report) = world.plan_for(goal);
        assert!(changes.is_empty() && report.obstacle.is_some());
    }
}

/// The Service as a backup restores it, with a new UID.
fn restored() -> World {
    let mut world = World::built("");
    world.service.uid = "56-78".into();
    world.service.ingress.clear();
    world
}

#[test]
fn a_copy_in_another_cluster_neither_takes_nor_deletes_the_original_s() {
    for lost in ["none", "/load-balancer-id", "/load-balancer-address"] {
        let mut world = restored();
        world.service.annotations.retain(|key, _| !key.ends_with(lost));
        world.nodes = vec![node("a", &["10.2.0.77"])];
        assert_untouched(&mut world, Notice::SYNC_FAILED);
        assert_eq!(world.plan_for(Goal::Absent).1.obstacle, None);
    }
}

#[test]
fn a_service_restored_among_the_same_nodes_keeps_its_load_balancer_for_good() {
    let mut world = restored();
    assert_eq!(world.settle(), ["tag the load balancer with its Service"]);
    assert_eq!(world.cloud.state.balancers[0].tags, [NAME, "mooring_service_uid_56-78"]);
    world.nodes = vec![node("z", &["10.2.0.77"])];
    world.settle();
    assert_eq!(world.members(), ["z 10.2.0.77 storage"]);
}

#[test]
fn a_consent_hands_the_load_balancer_to_the_one_service_that_it_names() {
    const CONSENT: &str = "mooring.node.cluster.x-k8s.io/take-over-as";
    let mut world = restored();
    let (original, its_nodes) = (World::built("").service, world.nodes.clone());
    world.nodes = vec![node("z", &["10.2.0.77"])];
    world.annotate(CONSENT, "a-uid-from-the-backup");
    assert!(world.plan().obstacle.unwrap().fix.contains(&format!("{CONSENT}=56-78")));
    world.annotate(CONSENT, "56-78");
    world.settle();
    assert_eq!(world.members(), ["z 10.2.0.77 storage"]);

    (world.service, world.nodes, world.writes) = (original, its_nodes, Vec::new());
    assert_untouched(&mut world, Notice::SYNC_FAILED);
}
