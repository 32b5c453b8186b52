//! Security groups and their rules. A number is that of a known fault of the stock controller.

use mooring_cloud::load_balancer::Goal;
use mooring_lab::aws::{Eni, Instance, NODE_GROUP};

use crate::site::*;

fn instance_in(number: u64, groups: &[&str]) -> Instance {
    Instance::new(number, [Eni::new(0, &[&format!("10.10.0.{number}")]).subnet("subnet-private-a").groups(groups)])
}

#[tokio::test(start_paused = true)]
async fn a_configured_group_is_never_edited_and_its_rule_goes_with_its_last_user() {
    let site = Site::with("ElbSecurityGroup = sg-all").await;
    site.add_group("sg-all", |group| group.tag_for_cluster().allow("tcp 80 from 192.0.2.0/24", ""));
    let (mut first, mut second) = (classic(1, &[]), classic(2, &[]));
    site.ensure(&mut first).await;
    site.ensure(&mut second).await;
    assert_eq!(site.classic().groups, ["sg-all"]);
    site.delete(&mut first).await;
    assert_eq!(site.flows(&second), 2);
    site.delete(&mut second).await;
    assert_eq!(site.node_rules(), NOTHING);
    assert_eq!(site.rules("sg-all"), ["tcp 80 from 192.0.2.0/24"]);
}

#[tokio::test(start_paused = true)]
async fn the_nodes_groups_can_be_left_alone() {
    let site = Site::with("DisableSecurityGroupIngress = true").await;
    site.ensure(&mut classic(1, &[])).await;
    site.ensure(&mut network(2, &[])).await;
    assert_eq!(site.node_rules(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn its_own_group_has_the_source_ranges_and_nothing_else() {
    let (site, mut service) = (Site::new().await, classic(1, &[]));
    site.ensure(&mut service).await;
    let own = &site.classic().groups[0];
    site.cloud
        .edit_account(|account| account.groups.get_mut(own).unwrap().allow("tcp 22 from 0.0.0.0/0", "").tags.clear());
    site.much_later().await;
    service.source_ranges = vec!["192.0.2.7/24".to_owned()];
    site.ensure(&mut service).await;
    assert_eq!(site.rules(own), ["icmp 3-4 from 192.0.2.0/24", "tcp 80 from 192.0.2.0/24"]);
    assert_eq!(site.cloud.account().groups[own].tags["kubernetes.io/cluster/lab"], "owned");
}

#[tokio::test(start_paused = true)]
async fn fault_1_two_tagged_groups_get_a_warning_and_rules_stay_where_they_are() {
    let (mut site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    site.add_group("sg-0", |group| group.tag_for_cluster());
    site.join(&instance_in(3, &["sg-0", NODE_GROUP])).await;
    let synced = site.ensure(&mut service).await;
    assert_eq!(synced.reasons(), ["LoadBalancerNodeGroupAmbiguous"]);
    assert_eq!((synced.writes, site.flows(&service)), (vec!["RegisterTargets".to_owned()], 3));
}

#[tokio::test(start_paused = true)]
async fn a_node_s_only_group_is_opened_without_a_tag_and_closed_again() {
    let mut site = Site::new().await;
    site.add_group("sg-plain", |group| group);
    site.join(&instance_in(3, &["sg-plain"])).await;
    for mut service in [classic(1, &[]), network(2, &[])] {
        site.ensure(&mut service).await;
        assert_eq!(site.flows(&service), 3);
        site.delete(&mut service).await;
        assert_eq!(site.rules("sg-plain"), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn fault_6_a_rule_that_ec2_merges_with_ours_stays() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    let theirs = ["tcp 30180 from 10.0.0.0/24 monitoring", "tcp 30180 from 198.51.100.0/24"];
    site.cloud.edit_account(|account| {
        let nodes = account.groups.get_mut(NODE_GROUP).unwrap();
        nodes.allow("tcp 30180 from 10.0.0.0/24", "monitoring").allow(theirs[1], "");
    });
    service.source_ranges = vec!["192.0.2.0/24".to_owned()];
    site.ensure(&mut service).await;
    site.delete(&mut service).await;
    assert_eq!(site.node_rules(), theirs);
}

#[tokio::test(start_paused = true)]
async fn fault_7_an_extra_group_is_never_taken_for_its_own() {
    let site = Site::new().await;
    let mut service = classic(1, &[("extra-security-groups", &format!("{NODE_GROUP},sg-0"))]);
    site.add_group("sg-0", |group| group.tag_for_cluster());
    let before = site.rules(NODE_GROUP);
    site.ensure(&mut service).await;
    assert_eq!(site.classic().groups[1..], [NODE_GROUP, "sg-0"]);
    service.annotations.clear();
    site.delete(&mut service).await;
    assert_eq!((site.rules(NODE_GROUP), site.cloud.account().groups.len()), (before, 2));
}

#[tokio::test(start_paused = true)]
async fn fault_8_a_full_group_is_named_as_a_quota_and_targets_stay_current() {
    let (mut site, mut service) = (Site::new().await, network(1, &[]));
    service.source_ranges = vec!["192.0.2.0/24".to_owned(), "198.51.100.0/24".to_owned()];
    site.ensure(&mut service).await;
    service.ports.extend((1..=20).map(|port| tcp(port, 31_000 + port)));
    site.join(&instance(3)).await;
    let failure = site.sync(&mut service, Goal::Present).await.failure.unwrap();
    assert!(failure.contains("The AWS quota \"Inbound or outbound rules per security group\" is used up"), "{failure}");
    assert_eq!(site.flows(&service), 3);
    assert!(!site.node_rules().iter().any(|rule| rule.contains("0.0.0.0/0")));
}

#[tokio::test(start_paused = true)]
async fn fault_9_one_rule_stands_for_clients_and_checks() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    service.source_ranges = vec!["10.0.0.0/24".to_owned()];
    site.ensure(&mut service).await;
    assert_eq!(site.node_rules()[1..], ["tcp 30180 from 10.0.0.0/24 client=L", "tcp 30180 from 10.0.1.0/24 health=L"]);
}

#[tokio::test(start_paused = true)]
async fn fault_9_a_shared_rule_stays_while_any_load_balancer_needs_it() {
    let mut site = Site::with(SHARED).await;
    let (mut first, mut second) = (network(1, &[]), network(2, &[]));
    site.ensure(&mut first).await;
    site.ensure(&mut second).await;
    // The new leader has not seen the second Service yet.
    site.restart();
    site.delete(&mut first).await;
    assert_eq!(site.flows(&second), 2);
    assert!(site.node_rules().contains(&"icmp 3-4 from 0.0.0.0/0 mtu".to_owned()));
    assert_eq!(site.ensure(&mut second).await.writes, NOTHING);
    site.delete(&mut second).await;
    assert_eq!(site.node_rules(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn fault_16_ipv6_ranges_are_warned_of_and_never_open_the_load_balancer() {
    let (site, mut service) = (Site::new().await, classic(1, &[]));
    service.source_ranges = vec!["2001:db8::/32".to_owned()];
    assert!(site.refuse(&mut service).await.contains("IPv4"));
    service.source_ranges.push("192.0.2.0/24".to_owned());
    assert!(site.ensure(&mut service).await.warning().contains("IPv6 source ranges have no effect"));
    assert_eq!(site.rules(&site.classic().groups[0]), ["icmp 3-4 from 192.0.2.0/24", "tcp 80 from 192.0.2.0/24"]);
}
