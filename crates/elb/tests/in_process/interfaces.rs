//! Nodes with several ENIs, and which Nodes become targets.

use std::time::Duration;

use mooring_cloud::load_balancer::Wiring;
use mooring_core::{AddressType, NodeAddress};
use mooring_lab::aws::{Eni, Instance};
use tokio::time::sleep;

use crate::site::*;

/// Its third Node has two ENIs with a group each, and EC2 lists the second first.
async fn site_with_two_enis() -> Site {
    let mut site = Site::new().await;
    for id in ["sg-first", "sg-second"] {
        site.add_group(id, |group| group.tag_for_cluster());
    }
    let second = Eni::new(1, &["10.20.0.3"]).subnet("subnet-storage-a").groups(&["sg-second"]);
    let first = Eni::new(0, &["10.10.0.3"]).subnet("subnet-private-a").groups(&["sg-first"]);
    site.join(&Instance::new(3, [second, first])).await;
    site
}

fn move_primary(site: &mut Site, address: &str) {
    site.nodes[2].addresses = vec![NodeAddress::new(AddressType::InternalIP, address)];
}

#[tokio::test(start_paused = true)]
async fn fault_2_the_first_eni_is_opened_and_a_primary_on_another_is_warned_of() {
    for mut service in [classic(1, &[]), network(1, &[])] {
        let mut site = site_with_two_enis().await;
        let warning = site.ensure(&mut service).await.warning();
        assert!(warning.contains("such as ip-10-10-0-3.ec2.internal") && warning.contains(TARGETS), "{warning}");
        assert_eq!((site.flows(&service), site.rules("sg-second").len()), (3, 0));
        move_primary(&mut site, "10.10.0.3");
        assert_eq!(site.ensure(&mut service).await.reasons(), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn primary_addresses_follow_a_move_and_the_old_one_stays_until_the_new_is_healthy() {
    let (mut site, mut service) = (site_with_two_enis().await, network(1, &[(TARGETS, "primary-addresses")]));
    assert_eq!(site.ensure(&mut service).await.reasons(), NOTHING);
    assert_eq!(site.targets(), ["10.10.0.1", "10.10.0.2", "10.20.0.3"]);
    assert_eq!(site.target_group().attributes["preserve_client_ip.enabled"], "true");
    assert_eq!((site.flows(&service), site.rules("sg-first").len()), (3, 0));
    sleep(Duration::from_secs(60)).await;

    move_primary(&mut site, "10.10.0.3");
    site.ensure(&mut service).await;
    assert_eq!(site.targets()[2..], ["10.10.0.3", "10.20.0.3"]);
    assert_eq!(site.rules("sg-first"), site.rules("sg-second"));
    sleep(Duration::from_secs(60)).await;
    site.ensure(&mut service).await;
    assert_eq!(site.targets()[2..], ["10.10.0.3"]);
    assert_eq!((site.flows(&service), site.rules("sg-second").len()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn the_kind_of_target_changes_under_the_same_dns_name() {
    let site = site_with_two_enis().await;
    let before = site.ensure(&mut network(1, &[])).await.report.ingress;
    for (targets, third) in [("primary-addresses", "10.20.0.3"), ("instances", &instance(3).id)] {
        assert_eq!(site.ensure(&mut network(1, &[(TARGETS, targets)])).await.report.ingress, before);
        assert_eq!(site.targets()[2], third);
    }
}

#[tokio::test(start_paused = true)]
async fn labels_choose_the_targets_and_foreign_ones_go() {
    let mut site = Site::new().await;
    site.ensure(&mut network(1, &[("target-node-labels", "name")])).await;
    assert_eq!(site.targets().len(), 2);
    site.ensure(&mut network(1, &[("target-node-labels", "name=ip-10-10-0-2.ec2.internal")])).await;
    assert_eq!(site.targets(), [instance(2).id]);
    site.nodes.remove(1);
    site.ensure(&mut network(1, &[])).await;
    assert_eq!(site.targets(), [instance(1).id]);
    assert_eq!(
        site.ensure(&mut network(1, &[("target-node-labels", "edge")])).await.reasons(),
        ["UnAvailableLoadBalancer"]
    );
}

#[tokio::test(start_paused = true)]
async fn nodes_that_cannot_be_read_keep_their_traffic_when_a_classic_one_gets_another_group() {
    let mut site = Site::new().await;
    site.add_group("sg-spare", |group| group.allow("all from 0.0.0.0/0", ""));
    site.ensure(&mut classic(1, &[])).await;
    site.nodes.iter_mut().for_each(|node| node.wiring = Wiring::Unknown("EC2 is down".into()));
    site.restart();
    let mut service = classic(1, &[("security-groups", "sg-spare")]);
    site.ensure(&mut service).await;
    assert_eq!((site.classic().groups, site.flows(&service)), (vec!["sg-spare".to_owned()], 2));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_be_read_keeps_its_place_and_an_untagged_one_gets_none() {
    let (mut site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    site.nodes[0].wiring = Wiring::Unknown("EC2 is down".into());
    site.join(&instance(3)).await;
    site.cloud.put_instance(&Instance { cluster: None, ..instance(3) });
    site.restart();
    let synced = site.ensure(&mut service).await;
    assert_eq!(synced.reasons(), ["LoadBalancerMemberUnknown", "LoadBalancerMemberSkipped"]);
    assert_eq!(synced.writes, NOTHING);
}
