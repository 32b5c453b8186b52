//! Taking over from the stock controller removes nothing that works.

use super::*;
use crate::model::Member;

/// The stock controller makes each Node a member by its first address, and gives all of them one subnet or none.
fn left_by_stock(keys: &str, subnet: Option<&str>) -> World {
    let mut world = World::new(keys);
    world.nodes = vec![node("a", &["10.1.0.1"])];
    world.settle();
    world.nodes.push(node("b", &["10.2.0.2"]));
    for pool in world.cloud.pools() {
        pool.members[0].subnet_id = subnet.map(str::to_owned);
        let first = pool.members[0].clone();
        pool.members.push(Member { id: "second".into(), name: "b".into(), address: "10.2.0.2".into(), ..first });
    }
    world
}

const STOCK_POOLS: [(&str, Option<&str>); 5] = [
    ("subnet-id = workers", Some("workers")),
    ("subnet-id = workers", None),
    ("subnet-id = vips", Some("vips")),
    ("", Some("workers")),
    ("", None),
];

#[test]
fn a_pool_with_nodes_on_two_subnets_gets_no_write() {
    for (keys, subnet) in STOCK_POOLS {
        let mut world = left_by_stock(keys, subnet);
        assert_eq!(world.settle(), NOTHING, "{keys} {subnet:?}");
        assert!(world.plan().members.iter().all(|member| !member.on_wrong_network), "{keys} {subnet:?}");
        assert!(!world.notices().contains(&"LoadBalancerMemberSkipped"), "{keys} {subnet:?}");
    }
}

#[test]
fn a_later_batch_leaves_each_member_its_subnet() {
    for (keys, subnet) in STOCK_POOLS {
        let mut world = left_by_stock(keys, subnet);
        let before = world.members();
        world.service.health_check_port = Some(31_000);
        world.nodes.push(node("c", &["10.1.0.3"]));
        world.settle();
        assert_eq!(world.members()[..2], before, "{keys} {subnet:?}");
    }
}

#[test]
fn the_security_group_stays_open_to_the_subnet_that_the_members_keep() {
    let mut world = left_by_stock("subnet-id = vips\nmanage-security-groups = true", Some("vips"));
    world.settle();
    let rules = &world.cloud.state.security_groups[0].security_group_rules;
    assert_eq!(rules.iter().map(|rule| rule.remote_ip_prefix.as_deref()).collect::<Vec<_>>(), [Some("10.9.0.0/24")]);
}
