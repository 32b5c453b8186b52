//! Calls that the cloud, or a gateway before it, refuses.

use super::*;

#[tokio::test]
async fn a_refused_create_is_followed_by_a_bare_one_so_that_ports_do_not_pile_up() {
    let site = Site::new("").await;
    site.cloud().member_quota = Some(1);
    let failures = site.reach(Goal::Present).await;
    assert!(failures.iter().all(|why| why.contains("Quota has been met")), "{failures:?}");
    assert_eq!(site.fields("ports", "device_owner").iter().filter(|owner| *owner == "Octavia").count(), 2);

    site.cloud().member_quota = None;
    assert_eq!(site.reach(Goal::Present).await, NOTHING);
    assert_eq!(site.fields("members", "name"), ["n1", "n2"]);
}

#[tokio::test]
async fn an_older_ovn_driver_s_refusal_of_source_ip_comes_with_a_fix_that_works() {
    let mut site = Site::new("lb-provider = ovn\nlb-method = SOURCE_IP").await;
    site.cloud().is_old_ovn = true;
    let failures = site.reach(Goal::Present).await;
    assert!(failures.last().unwrap().contains("Fix: set lb-method to SOURCE_IP_PORT"), "{failures:?}");
    site.service.annotations.insert("loadbalancer.openstack.org/lb-method".into(), "SOURCE_IP_PORT".into());
    assert_eq!(site.reach(Goal::Present).await, NOTHING);
    assert_eq!(site.fields("members", "name"), ["n1", "n2"]);
}

#[tokio::test]
async fn a_group_that_another_adds_to_a_port_meanwhile_stays() {
    let site = Site::new(GROUPS).await;
    site.cloud().intruder = Some("theirs");
    assert_eq!(site.reach(Goal::Present).await, NOTHING);
    assert_eq!(site.fields("ports", "security_groups")[0], json!(["theirs", site.fields("security_groups", "id")[0]]));
}

#[tokio::test]
async fn whatever_a_gateway_makes_of_the_version_list_source_ranges_hold_and_deletion_works() {
    let versions = json!({"versions": [{"id": "v2.28"}]}).to_string();
    for (fault, is_known) in [
        (Fault::Reply(300, "application/json", versions), true),
        (Fault::Html(404), false),
        (Fault::Html(403), false),
        (Fault::Html(200), false),
    ] {
        let mut site = Site::new("").await;
        site.server.inject(Rule::new(fault.clone()).when(|request| request.path() == "/load-balancer/"));
        site.service.source_ranges = vec!["192.0.2.0/24".into()];
        assert_eq!(site.reach(Goal::Present).await, NOTHING, "{fault:?}");
        assert_eq!(site.fields("listeners", "allowed_cidrs"), [json!(["192.0.2.0/24"])], "{fault:?}");
        assert_eq!(site.warnings().await.contains("version is not known"), !is_known, "{fault:?}");
        assert_eq!(site.server.count(|request| request.path() == "/load-balancer/"), 1, "{fault:?}");

        site.service.source_ranges.clear();
        assert_eq!(site.reach(Goal::Present).await, NOTHING, "{fault:?}");
        assert_eq!(site.fields("listeners", "allowed_cidrs"), [json!(["0.0.0.0/0"])], "{fault:?}");
        assert_eq!(site.reach(Goal::Absent).await, NOTHING, "{fault:?}");
        assert!(site.cloud().all("loadbalancers").is_empty(), "{fault:?}");
    }
}

#[tokio::test]
async fn a_refused_optional_call_is_not_repeated_and_stops_nothing() {
    for collection in ["/routers", "/subnets/", "/subnets?", "/security-groups"] {
        for status in [401, 403] {
            let site = Site::new("").await;
            let refusals = site.server.inject(Rule::new(Fault::Status(status)).on("GET", collection));
            assert_eq!(site.reach(Goal::Present).await, NOTHING, "{collection} {status}");
            let address = site.plan(Goal::Present).await.report().ingress.as_ref().map(ToString::to_string);
            assert_eq!(address.as_deref(), Some("203.0.113.7"), "{collection} {status}");
            // A 401 is tried once more, with a new token.
            assert!((1..=2).contains(&refusals.hits()), "{collection} {status}: {}", refusals.hits());
        }
    }
}

#[tokio::test]
async fn a_managed_group_is_never_taken_for_absent_nor_left_without_rules_unsaid() {
    let site = Site::new(GROUPS).await;
    site.server.inject(Rule::new(Fault::Status(403)).on("GET", "/subnets"));
    assert_eq!(site.reach(Goal::Present).await, NOTHING);
    assert!(site.warnings().await.contains("has no rule for it"));
    site.server.inject(Rule::new(Fault::Status(403)).on("GET", "/security-groups"));
    assert!(site.reach(Goal::Absent).await[0].contains("403"));
}

#[tokio::test]
async fn octavia_is_found_when_it_joins_the_catalog_after_the_start() {
    let site = Site::new("").await;
    site.cloud().catalog_lacks_octavia = true;
    assert!(site.plan(Goal::Present).await.report().obstacle.is_some());
    site.cloud().catalog_lacks_octavia = false;
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(61)).await;
    tokio::time::resume();
    assert_eq!(site.reach(Goal::Present).await, NOTHING);
    assert_eq!(site.fields("members", "name"), ["n1", "n2"]);
}

#[tokio::test]
async fn credentials_of_another_project_let_no_service_go_not_even_one_that_has_yet_to_show_its_load_balancer() {
    let site = Site::new("").await;
    site.reach(Goal::Present).await;
    assert_eq!((site.fields("loadbalancers", "id").len(), site.service.ingress.len()), (1, 0));
    let own_project = std::mem::take(&mut *site.cloud());
    let failures = site.reach(Goal::Absent).await;
    assert!(failures[0].contains("the credentials are for the cluster's project"), "{failures:?}");
    *site.cloud() = own_project;
    assert_eq!((site.reach(Goal::Absent).await, site.fields("loadbalancers", "id")), (vec![], vec![]));
}
