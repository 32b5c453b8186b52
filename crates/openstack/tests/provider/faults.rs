//! A fault never passes for absence, or for a shorter list.

use mooring_lab::fake::{FakeNic, Fault, Rule};

use super::*;

const JSON: &str = "application/json";

fn logins(cloud: &FakeOpenStack) -> usize {
    cloud.server().count(|request| request.path().ends_with("/tokens"))
}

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
    let seen = verdicts(&provider, &nodes, Need::Existence).await;
    assert_eq!(seen, [&["Unreachable"; 4][..], &["n-4", "n-5"]].concat());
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
