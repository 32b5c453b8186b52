//! The stock controller's rights are enough.

use mooring_lab::fake::FakeNic;

use super::*;

/// The paths that the stock controller calls for Nodes. The last two serve trunks alone.
const STOCK_CALLS: &[&str] =
    &["/v2.1/servers/*", "/v2.1/flavors/*", "/v2.0/ports", "/v2.0/ports/*", "/v2.0/networks/*"];

#[tokio::test]
async fn access_rules_cut_for_the_stock_controller_block_no_node() {
    let all = machines("n", 6);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.set_access_rules(&STOCK_CALLS[..3]);
    cloud.add_subport(&all[0], &FakeNic { network: "vlan".into(), addresses: vec![[10, 7, 0, 1].into()] });
    let nodes: Vec<_> = all.iter().map(joining).collect();
    for round in 0..3 {
        cloud.server().clear_log();
        for answer in provider.lookup(&nodes, Need::Addresses).await {
            assert_eq!(networks(&found(answer))[..3], ["workers", "backup", "storage"]);
        }
        // The refusals are remembered: the servers, the ports and the subports are all that is asked for.
        assert!(round == 0 || (logins(&cloud), cloud.server().calls()) == (0, 3), "{}", cloud.server().calls());
        skip(Duration::from_secs(30)).await;
    }

    cloud.set_access_rules(&["/v2.1/servers/*", "/v2.0/*"]);
    skip(Duration::from_secs(300)).await;
    assert_eq!(found(ask(&provider, joining(&all[1])).await).nics[0].addresses[0].prefix_len, Some(16));
}

#[tokio::test]
async fn a_subport_keeps_its_network_s_name_under_the_stock_controller_s_access_rules() {
    let machine = machine("n", 0);
    let (cloud, provider) = cloud_with(std::slice::from_ref(&machine)).await;
    cloud.set_access_rules(STOCK_CALLS);
    cloud.add_subport(&machine, &FakeNic { network: "vlan".into(), addresses: vec![[10, 7, 0, 1].into()] });
    assert_eq!(networks(&found(ask(&provider, settled(&machine)).await)), ["workers", "backup", "storage", "vlan"]);
}

#[tokio::test]
async fn a_catalog_that_lacks_a_service_is_read_again_after_a_minute() {
    use mooring_openstack::api::Service;

    let (cloud, _) = cloud_with(&[]).await;
    let session = with_context(&cloud.config(), Cloud::connect).unwrap().session;
    for expected in [1, 2] {
        for _ in 0..3 {
            assert!(session.offers(Service::NETWORK).await.unwrap());
            assert!(!session.offers(Service::LOAD_BALANCER).await.unwrap());
        }
        assert_eq!(logins(&cloud), expected);
        skip(Duration::from_secs(61)).await;
    }
}
