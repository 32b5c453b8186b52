//! Changes to a load balancer that exists, by its Service and behind its back.

use super::*;
use crate::keys::INTERNAL_ANNOTATION;

fn delete_by_hand(world: &mut World) {
    let id = world.cloud.state.balancers[0].id.clone();
    world.cloud.apply(Write::DeleteBalancer { id, cascade: true });
}

#[test]
fn one_that_was_deleted_by_hand_comes_back_under_its_address() {
    let mut world = World::built("");
    let ingress = world.service.ingress.clone();
    delete_by_hand(&mut world);
    assert_eq!(world.notices(), ["LoadBalancerMissing"]);
    world.settle();
    assert_eq!((&world.service.ingress, world.cloud.state.floating_ips.len()), (&ingress, 1));
    assert_eq!(world.notices(), NOTHING);
}

#[test]
fn one_that_was_deleted_by_hand_leaks_neither_group_nor_address() {
    let mut world = World::built("manage-security-groups = true");
    delete_by_hand(&mut world);
    world.reach(Goal::Absent);
    world.assert_cloud_is_empty();
}

#[test]
fn a_pending_one_is_waited_for() {
    for status in [Status::PendingCreate, Status::PendingUpdate, Status::PendingDelete] {
        let mut world = World::built("");
        world.cloud.state.balancers[0].provisioning_status = status;
        world.nodes.pop();
        for goal in [Goal::Present, Goal::Absent] {
            let (changes, report) = world.plan_for(goal);
            assert!(changes.is_empty() && report.busy.is_some(), "{status:?}");
        }
    }
}

#[test]
fn one_in_error_is_made_again_only_if_it_never_served() {
    let mut world = World::new("");
    world.pass(Goal::Present, |_| {});
    world.cloud.state.balancers[0].provisioning_status = Status::Error;
    assert!(world.plan().starts_over);
    world.settle();
    assert_eq!(world.notices(), NOTHING);
    world.cloud.state.balancers[0].provisioning_status = Status::Error;
    assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
}

#[test]
fn a_new_load_balancer_ip_is_secured_before_the_old_one_goes() {
    let mut world = World::built("");
    world.service.requested_ip = Some("198.51.100.7".into());
    assert_eq!(world.plan().gives_up, Some(ip("203.0.113.2")));
    let steps = [
        "create the floating IP 198.51.100.7",
        "delete the floating IP 203.0.113.2",
        "attach the floating IP 198.51.100.7",
    ];
    assert_eq!(world.settle(), steps);
    assert_eq!(world.service.ingress, [Ingress::Ip { ip: ip("198.51.100.7"), proxied: false }]);
}

#[test]
fn a_floating_ip_in_use_elsewhere_is_not_taken() {
    let mut world = World::built("");
    let mut other = world.cloud.state.floating_ips[0].clone();
    (other.floating_ip_address, other.port_id) = (ip("198.51.100.7"), Some("elsewhere".into()));
    world.cloud.state.floating_ips.push(other);
    world.service.requested_ip = Some("198.51.100.7".into());
    assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
}

#[test]
fn an_unreadable_wish_to_be_internal_never_opens_a_way_in() {
    let mut world = World::new("");
    world.annotate(INTERNAL_ANNOTATION, "True");
    assert_eq!(world.settle(), NOTHING);
    world.annotate(INTERNAL_ANNOTATION, "true");
    world.settle();
    world.annotate(INTERNAL_ANNOTATION, "yes");
    assert_eq!((world.settle().len(), world.cloud.state.floating_ips.len()), (0, 0));
}

#[test]
fn with_no_external_network_the_address_is_the_vip() {
    let mut world = World::new("");
    world.has_external_network = false;
    world.settle();
    assert_eq!(world.service.ingress, [Ingress::Ip { ip: ip("10.2.0.102"), proxied: false }]);
    assert_eq!(world.notices(), ["LoadBalancerForcedInternal"]);
}

#[test]
fn affinity_changes_in_place() {
    let mut world = World::built("");
    for wanted in [true, false] {
        world.service.client_affinity = wanted;
        assert_eq!(world.settle(), ["update the pool for TCP port 80"]);
        assert!(world.cloud.pools().all(|pool| pool.session_persistence.is_some() == wanted));
    }
}

#[test]
fn the_old_listener_leaves_the_port_before_one_of_another_protocol_comes() {
    let mut world = World::built("");
    world.annotate("x-forwarded-for", "true");
    world.settle();
    assert_eq!((&*world.cloud.state.listeners[0].protocol, world.members().len()), ("HTTP", 2));
    assert_eq!(world.cloud.state.idle_pools, []);
}

#[test]
fn the_local_policy_gets_a_monitor_unless_monitors_are_turned_off() {
    let mut world = World::built("");
    world.service.health_check_port = Some(31_000);
    // A monitor that came first would ask the node port for /healthz, and take every member down.
    assert_eq!(
        world.settle(),
        ["set the members for TCP port 80: update a 10.2.0.1, b 10.2.0.2", "create the HTTP monitor for TCP port 80"]
    );
    world.keys = "create-monitor = false".into();
    assert_eq!(world.settle()[0], "delete the monitor for TCP port 80");
    assert_eq!(world.notices(), ["LoadBalancerMonitorMissing"]);
}

#[test]
fn source_ranges_of_the_other_family_alone_never_let_everybody_in() {
    let mut world = World::new("");
    world.service.source_ranges = vec!["fd00::/8".into()];
    assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
    world.service.source_ranges.push("192.0.2.9/24".into());
    world.settle();
    assert_eq!(world.cloud.state.listeners[0].settings.allowed_cidrs.as_deref().unwrap(), ["192.0.2.0/24"]);
}

#[test]
fn a_setting_that_only_creation_takes_is_warned_of() {
    for name in ["subnet-id", "network-id", "port-id", "flavor-id", "availability-zone", "floating-network-id"] {
        let mut world = World::built("member-subnet-id = workers");
        world.annotate(name, "vips");
        assert_eq!((world.settle().len(), world.notices()), (0, vec!["LoadBalancerSettingFixed"]), "{name}");
    }
}

#[test]
fn turning_managed_groups_off_removes_the_group() {
    let mut world = World::built("manage-security-groups = true");
    world.keys.clear();
    assert_eq!(world.settle().last().unwrap(), "delete the security group");
}
