//! A fault never passes for absence, or for a shorter list.

use mooring_lab::fake::{FakeNic, Fault, Rule};

use super::*;

const JSON: &str = "application/json";

#[tokio::test]
async fn a_reply_that_is_not_the_api_s_own_is_unknown() {
    let all = machines("n", 6);
    let nodes: Vec<_> = all.iter().map(settled).collect();
    let check = async |path: &str, fault: Fault, kind: &str| {
        let (cloud, provider) = cloud_with(&all).await;
        cloud.server().inject(Rule::new(fault.clone()).on("GET", path));
        let need = if path == "/servers" { Need::Existence } else { Need::Addresses };
        let (one, many) = tokio::join!(verdicts(&provider, &nodes[..1], need), verdicts(&provider, &nodes, need));
        assert_eq!([one, many].concat(), [kind; 7], "{path} {fault:?}");
    };
    let faults = [
        (Fault::Html(404), "BadReply"),
        (Fault::Html(200), "BadReply"),
        (Fault::Reply(200, JSON, "{}".into()), "BadReply"),
        (Fault::Reply(404, JSON, r#"{"message": "No such route.", "code": "404 Not Found"}"#.into()), "BadReply"),
        (Fault::Html(403), "Denied"),
        (Fault::Status(500), "Unreachable"),
        (Fault::CutShort, "Unreachable"),
    ];
    let paths = ["/servers", "/ports", "/networks", "/subnets"];
    let checks = paths.iter().flat_map(|path| faults.iter().map(|(fault, kind)| check(path, fault.clone(), kind)));
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn a_failed_page_is_no_absence() {
    let all = machines("n", 6);
    let (cloud, provider) = cloud_with(&all).await;
    let nodes: Vec<_> = all.iter().map(settled).collect();
    cloud.fail_later_pages(true);
    assert_eq!(verdicts(&provider, &nodes, Need::Existence).await, ["n-0", "n-1", "n-2", "n-3", "n-4", "n-5"]);
    assert_eq!(verdicts(&provider, &nodes[..1], Need::Addresses).await, ["Unreachable"]);
}

#[tokio::test]
async fn pages_that_never_end_are_refused_and_links_lead_nowhere_else() {
    let (cloud, provider) = cloud_with(&[]).await;
    let elsewhere = FakeOpenStack::start().await;
    let link = format!("{}/servers?marker=a", elsewhere.server().url());
    let page = format!(r#"{{"servers": [], "servers_links": [{{"rel": "next", "href": "{link}"}}]}}"#);
    cloud.server().inject(Rule::new(Fault::Reply(200, JSON, page)).on("GET", "/servers"));
    assert_eq!(verdicts(&provider, &[named("n")], Need::Addresses).await, ["BadReply"]);
    assert_eq!(elsewhere.server().calls(), 0);
}

#[tokio::test]
async fn a_failure_on_subports_holds_only_the_nodes_that_have_some() {
    let all = machines("n", 2);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.add_subport(&all[0], &FakeNic { network: "vlan".into(), addresses: vec![[10, 7, 0, 1].into()] });
    assert_eq!(networks(&found(ask(&provider, settled(&all[0])).await)), ["workers", "backup", "storage", "vlan"]);
    cloud.server().inject(Rule::new(Fault::Status(500)).on("GET", "/ports?id="));
    let nodes: Vec<_> = all.iter().map(settled).collect();
    assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["Unreachable", "n-1"]);
}

#[tokio::test]
async fn forbidden_networks_subnets_and_flavors_block_no_node() {
    let machine = machine("n", 0);
    let (cloud, provider) = cloud_with(std::slice::from_ref(&machine)).await;
    cloud.act_old();
    let refuse = |path, status, key: &str| {
        let body = format!(r#"{{"{key}": {{"message": "No."}}}}"#);
        cloud.server().inject(Rule::new(Fault::Reply(status, JSON, body)).on("GET", path))
    };
    refuse("/networks", 403, "NeutronError");
    refuse("/subnets", 403, "NeutronError");
    let passing = refuse("/flavors", 500, "computeFault");
    let answer = found(ask(&provider, joining(&machine)).await);
    assert_eq!(networks(&answer), ["workers", "backup", "storage"]);
    assert_eq!((answer.instance_type, answer.labels_pending), (None, true));

    passing.lift();
    refuse("/flavors", 404, "itemNotFound");
    let answer = found(ask(&provider, joining(&machine)).await);
    assert_eq!((answer.instance_type.as_deref(), answer.labels_pending), (Some(FakeOpenStack::FLAVOR_ID), false));
}

#[tokio::test]
async fn an_expired_token_costs_one_login_however_many_calls_meet_it() {
    let all = machines("n", 4);
    let (cloud, provider) = cloud_with(&all).await;
    let nodes: Vec<_> = all.iter().map(settled).collect();
    for round in 1..=3 {
        assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["n-0", "n-1", "n-2", "n-3"]);
        assert_eq!(logins(&cloud), round);
        cloud.expire_credentials();
    }
}

#[tokio::test]
async fn a_bad_password_is_not_tried_on_every_lookup() {
    let (cloud, _) = cloud_with(&[]).await;
    let provider = connect(&cloud.config().replace(FakeOpenStack::PASSWORD, "hunter2"));
    for _ in 0..20 {
        let answer = format!("{:?}", ask(&provider, named("n")).await);
        assert!(answer.contains("Denied") && answer.contains("password") && !answer.contains("hunter2"), "{answer}");
    }
    assert!(logins(&cloud) <= 3);
}

#[tokio::test]
async fn a_service_that_refuses_every_token_causes_no_flood_of_logins() {
    let (cloud, provider) = cloud_with(&[]).await;
    cloud.server().inject(Rule::new(Fault::Status(401)).on("GET", "/servers"));
    for _ in 0..20 {
        assert_eq!(verdicts(&provider, &[named("n")], Need::Addresses).await, ["Denied"]);
    }
    assert!(logins(&cloud) <= 3);
}

#[tokio::test]
async fn a_wrong_region_or_endpoint_type_says_what_to_set() {
    let (cloud, _) = cloud_with(&[]).await;
    for (key, advice) in
        [("region = west", "set region to RegionOne"), ("os-endpoint-type = admin", "os-endpoint-type")]
    {
        let answer = format!("{:?}", ask(&connect(&(cloud.config() + key)), named("n")).await);
        assert!(answer.contains(advice), "{answer}");
    }
}

#[tokio::test]
async fn an_outage_ends_a_long_run_of_reads() {
    let all = machines("n", 200);
    let (cloud, provider) = cloud_with(&[]).await;
    let reads = cloud.server().inject(Rule::new(Fault::Status(500)).on("GET", "/servers/4210"));
    let nodes: Vec<_> = all.iter().map(settled).collect();
    assert_eq!(verdicts(&provider, &nodes, Need::Existence).await, ["Unreachable"; 200]);
    assert!(reads.hits() <= 16, "{}", reads.hits());
}

#[tokio::test]
async fn nodes_are_read_by_id_when_listings_fail() {
    let all = machines("n", 10);
    let names: Vec<_> = all.iter().map(|machine| machine.name.clone()).collect();
    for status in [403, 500] {
        let (cloud, provider) = cloud_with(&all).await;
        cloud.server().inject(Rule::new(Fault::Status(status)).on("GET", "/servers/detail"));
        for node in [joining, settled] {
            let nodes: Vec<_> = all.iter().map(node).collect();
            assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, names, "{status}");
        }
    }
}

#[tokio::test]
async fn a_throttled_listing_is_not_replaced_by_more_calls() {
    let all = machines("n", 10);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.server().inject(Rule::new(Fault::RetryAfter(0)).on("GET", "/servers/detail"));
    let nodes: Vec<_> = all.iter().map(settled).collect();
    assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["Throttled"; 10]);
}

#[tokio::test]
async fn servers_that_fail_while_others_answer_are_no_outage() {
    let all = machines("n", 60);
    let nodes: Vec<_> = all.iter().map(settled).collect();
    for down in [7..8, 20..50] {
        let (cloud, provider) = cloud_with(&all).await;
        cloud.refuse_partial_listings();
        all[down.clone()].iter().for_each(|machine| cloud.take_cell_down(machine));
        let verdict = |index| if down.contains(&index) { "MachineUnreadable" } else { all[index].name.as_str() };
        let expected: Vec<_> = (0..all.len()).map(verdict).collect();
        assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, expected);
        // A retry asks for the failed Nodes alone.
        assert_eq!(verdicts(&provider, &nodes[down.clone()], Need::Addresses).await, expected[down.clone()]);

        cloud.server().inject(Rule::new(Fault::Status(500)).on("GET", "/servers"));
        assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["Unreachable"; 60]);
    }
}

#[tokio::test]
async fn a_server_whose_ports_fail_a_call_holds_no_other() {
    let all = machines("n", 3);
    let (cloud, provider) = cloud_with(&all).await;
    cloud.server().inject(Rule::new(Fault::Status(500)).on("GET", &format!("device_id={}", all[1].uuid())));
    let nodes: Vec<_> = all.iter().map(settled).collect();
    assert_eq!(verdicts(&provider, &nodes, Need::Addresses).await, ["n-0", "MachineUnreadable", "n-2"]);
    assert_eq!(verdicts(&provider, &nodes[1..2], Need::Addresses).await, ["MachineUnreadable"]);
}

#[tokio::test]
async fn a_listing_with_ever_new_markers_is_refused_by_its_limit() {
    use mooring_openstack::api::{Call, Service};

    let machine = machine("n", 0);
    let (cloud, provider) = cloud_with(std::slice::from_ref(&machine)).await;
    cloud.page_ports_for_ever();
    // Without a limit on items, this ends the listing instead.
    cloud.server().inject(Rule::new(Fault::Status(500)).after(250));
    let answer = format!("{:?}", ask(&provider, settled(&machine)).await);
    assert!(answer.contains("list_ports") && answer.contains("limit of 20000 items"), "{answer}");

    let session = with_context(&cloud.config(), Cloud::connect).unwrap().session;
    let call = Call::get("list_ports", Service::NETWORK, &["ports"]).query("device_id", machine.uuid());
    let error = session.list::<serde::de::IgnoredAny>(call, "ports").await.unwrap_err().to_string();
    assert!(error.contains("list_ports") && error.contains("limit of 200000 items"), "{error}");
}

#[tokio::test]
async fn a_write_is_sent_once_and_its_error_says_whether_it_may_have_landed() {
    use mooring_openstack::api::{Call, Method, Service};

    let (cloud, _) = cloud_with(&[]).await;
    let session = with_context(&cloud.config(), Cloud::connect).unwrap().session;
    for (fault, may_have_landed) in [(Fault::LoseAnswer, true), (Fault::Html(504), true), (Fault::Status(409), false)] {
        let rule = cloud.server().inject(Rule::new(fault).on("POST", "/ports"));
        let error = session.send(&Call::new("create", Method::POST, Service::NETWORK, &["ports"])).await.unwrap_err();
        assert_eq!((error.may_have_landed(), rule.hits()), (may_have_landed, 1), "{error}");
        rule.lift();
    }
    let unsent = session.send(&Call::new("create", Method::POST, Service::LOAD_BALANCER, &["pools"])).await;
    assert!(!unsent.unwrap_err().may_have_landed());
}
