//! Subnets, zones and fixed addresses. A number is that of a known fault of the stock controller.

use mooring_lab::aws::{Account, Eni, Instance};
use serde_json::json;

use crate::site::*;

fn tag(account: &mut Account, subnet: &str, key: &str) {
    account.subnets.get_mut(&format!("subnet-{subnet}")).unwrap().tags.insert(key.to_owned(), "1".to_owned());
}

async fn chosen(annotations: &[(&str, &str)], prepare: impl FnOnce(&mut Account)) -> String {
    let site = Site::new().await;
    site.cloud.edit_account(prepare);
    site.ensure(&mut classic(1, annotations)).await;
    Vec::from_iter(site.classic().subnets).join(" ").replace("subnet-", "")
}

#[tokio::test(start_paused = true)]
async fn the_role_tag_beats_the_cluster_s_and_edge_zones_and_other_clusters_are_left_out() {
    let prepare = |account: &mut Account| {
        account.add_subnet("public-role-a", "10.0.2.0/24");
        account.add_subnet("public-ours-a", "10.0.3.0/24");
        account.add_subnet("public-ours-b", "10.0.4.0/24");
        account.add_subnet("public-theirs-c", "10.0.5.0/24");
        account.add_subnet("public-edge-a", "10.0.6.0/24").zone = "us-east-1-bos-1a".to_owned();
        tag(account, "public-role-a", "kubernetes.io/role/elb");
        tag(account, "public-ours-a", "kubernetes.io/cluster/lab");
        tag(account, "public-ours-b", "kubernetes.io/cluster/lab");
        tag(account, "public-theirs-c", "kubernetes.io/cluster/other");
    };
    assert_eq!(chosen(&[], prepare).await, "public-ours-b public-role-a");
    assert_eq!(chosen(&[("subnets", "storage-a, subnet-public-b")], prepare).await, "public-b storage-a");
}

#[tokio::test(start_paused = true)]
async fn subnet_id_is_used_only_when_every_subnet_is_another_cluster_s() {
    let site = Site::with("SubnetID = subnet-public-b").await;
    site.cloud.edit_account(|account| {
        for subnet in account.subnets.values_mut() {
            subnet.tags.insert("kubernetes.io/cluster/other".to_owned(), "shared".to_owned());
        }
    });
    site.ensure(&mut network(1, &[])).await;
    assert_eq!(site.network().subnets(), ["subnet-public-b"]);
}

#[tokio::test(start_paused = true)]
async fn a_classic_one_follows_the_annotation() {
    let site = Site::new().await;
    site.ensure(&mut classic(1, &[("internal", "true")])).await;
    site.ensure(&mut classic(1, &[("internal", "true"), ("subnets", "storage-a,private-b")])).await;
    assert_eq!(json!(site.classic().subnets), json!(["subnet-private-b", "subnet-storage-a"]));
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_internal_is_warned_of_and_changes_nothing() {
    for service in [classic, network] {
        let site = Site::new().await;
        site.ensure(&mut service(1, &[])).await;
        let synced = site.ensure(&mut service(1, &[("internal", "true")])).await;
        assert_eq!((synced.reasons(), synced.writes.len()), (vec!["LoadBalancerSettingFixed"], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn fault_12_a_zone_with_nodes_is_added_unless_addresses_are_fixed() {
    let mut site = Site::new().await;
    let (mut free, mut fixed) = (network(1, &[]), network(2, &[("eip-allocations", "eipalloc-1,eipalloc-2")]));
    site.ensure(&mut free).await;
    site.ensure(&mut fixed).await;
    site.cloud.edit_account(|account| account.add_subnet("public-c", "10.0.2.0/24").free_addresses = 100);
    let enis = [Eni::new(0, &["10.0.2.3"]).subnet("subnet-public-c")];
    site.join(&Instance { zone: "us-east-1c".to_owned(), ..Instance::new(3, enis) }).await;
    site.much_later().await;
    assert_eq!(site.ensure(&mut free).await.reasons(), NOTHING);
    assert_eq!(site.network().subnets(), ["subnet-public-a", "subnet-public-b", "subnet-public-c"]);
    let synced = site.ensure(&mut fixed).await;
    assert!(synced.warning().starts_with("The Nodes in us-east-1c get no traffic"));
    assert_eq!(synced.writes, ["RegisterTargets"]);
}

#[tokio::test(start_paused = true)]
async fn fault_13_a_new_one_avoids_full_and_needlessly_public_subnets_and_an_old_one_stays() {
    let fill = |account: &mut Account| {
        account.add_subnet("public-roomy-a", "10.0.2.0/24");
        account.subnets.get_mut("subnet-public-a").unwrap().free_addresses = 7;
    };
    assert_eq!(chosen(&[], fill).await, "public-b public-roomy-a");
    let only_storage = |account: &mut Account| drop(account.subnets.remove("subnet-private-a"));
    assert_eq!(chosen(&[("internal", "0.0.0.0/0")], only_storage).await, "private-b storage-a");

    let (mut site, mut service) = (Site::new().await, classic(1, &[]));
    site.ensure(&mut service).await;
    site.cloud.edit_account(fill);
    site.restart();
    assert_eq!(site.ensure(&mut service).await.writes, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn fault_19_fixed_addresses_pair_with_subnets_in_the_annotation_s_order() {
    for (annotations, field) in [
        ([("eip-allocations", "eipalloc-b,eipalloc-a"), ("internal", "false")], "AllocationId"),
        ([("private-ipv4-addresses", "10.0.1.9,10.0.0.9"), ("internal", "true")], "PrivateIPv4Address"),
    ] {
        let (mut site, mut service) = (Site::new().await, network(1, &annotations));
        annotate(&mut service, "subnets", "public-b,public-a");
        site.ensure(&mut service).await;
        let (in_b, in_a) = annotations[0].1.split_once(',').unwrap();
        let expected =
            json!([{"SubnetId": "subnet-public-b", field: in_b}, {"SubnetId": "subnet-public-a", field: in_a}]);
        assert_eq!(json!(site.network().subnet_mappings), expected);
        site.restart();
        assert_eq!(site.ensure(&mut service).await.reasons(), NOTHING);
    }
}
