//! Health, and who may read the metrics.

use http::Method;
use mooring_lab::fake::{Fault, Rule};
use mooring_lab::tls::Ca;
use mooring_lab::{NodeSpec, Scope};

use crate::endpoint::{Endpoint, OPEN_METRICS, answer};
use crate::replicas::{LONG_TERM, candidate};
use crate::{join, metal, rights};

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_replica_is_live_at_once_and_ready_when_it_could_take_over() {
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let outage = proxy.inject(Rule::new(Fault::Status(503)));
    let (_first, leader) =
        Endpoint::start(&scope, candidate(&scope, LONG_TERM).await.via(&proxy).arg(OPEN_METRICS)).await;
    for (path, status) in [("/healthz", 200), ("/livez?verbose", 200), ("/readyz", 503), ("/debug/pprof/", 404)] {
        assert_eq!(leader.get(path).await.0, status, "{path}");
    }
    assert_eq!(answer(leader.request(Method::HEAD, "/healthz", None)).await, (200, String::new()));
    assert_eq!(answer(leader.request(Method::POST, "/healthz", None)).await.0, 405);

    outage.lift();
    leader.wait_ready().await;
    let (_second, standby) = Endpoint::start(&scope, candidate(&scope, LONG_TERM).await.arg(OPEN_METRICS)).await;
    standby.wait_ready().await;
    for (endpoint, leads) in [(&leader, 1), (&standby, 0)] {
        assert_eq!(endpoint.get("/healthz").await, (200, "ok".to_owned()));
        endpoint.wait_metric(&format!("mooring_leader {leads}")).await;
        endpoint.wait_metric(&format!("leader_election_master_status{{name=\"{}\"}} {leads}", scope.id())).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn metrics_need_a_caller_that_the_api_server_knows_and_allows() {
    let scope = Scope::new().await;
    let (stranger, scraper) =
        (rights::token(&scope, vec![]).await, rights::token(&scope, vec![rights::read_metrics()]).await);
    let launch = metal().arg("--authentication-token-webhook-cache-ttl=1h");
    let (controller, endpoint) = Endpoint::start(&scope, launch).await;

    assert_eq!(endpoint.get("/metrics").await, (403, "system:anonymous may not get /metrics\n".to_owned()));
    assert_eq!(endpoint.get_with_token("/metrics", "made-up").await.0, 401);
    let (status, text) = endpoint.get_with_token("/metrics", &stranger).await;
    assert!(status == 403 && !text.contains("mooring_"), "{status} {text}");
    for token in [&scraper, &scraper, &scraper, scope.token()] {
        let (status, text) = endpoint.get_with_token("/metrics", token).await;
        assert!(status == 200 && text.contains("\nmooring_leader "), "{status} {text}");
    }
    let reviews = controller.requests().iter().filter(|request| request.resource == "tokenreviews").count();
    assert!(reviews <= 4, "{reviews} reviews of 4 tokens");
    assert_eq!(endpoint.get_with_token("/healthz", "made-up").await.0, 200);
}

/// The stock vSphere chart grants no reviews.
#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn without_the_right_to_review_health_works_and_metrics_stay_shut() {
    let scope = Scope::new().await;
    let launch = metal().service_account(rights::NAMESPACE, &rights::account(&scope, rights::stock()).await);
    let (controller, endpoint) = Endpoint::start(&scope, launch).await;
    endpoint.wait_ready().await;
    assert_eq!(endpoint.get("/metrics").await.0, 403);
    assert_eq!(endpoint.get_with_token("/metrics", scope.token()).await.0, 500);
    controller.wait_log("Fix: grant create on tokenreviews").await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_client_certificate_names_a_user_only_under_the_given_authority() {
    let (scope, ca) = (Scope::new().await, Ca::generate());
    let (_controller, endpoint) =
        Endpoint::start(&scope, metal().arg("--client-ca-file=ca.crt").file("ca.crt", ca.cert())).await;
    let foreign = Ca::generate().client("scraper", "system:masters");
    for (identity, status) in [
        (&ca.client("scraper", "system:monitoring"), 200),
        (&ca.client("scraper", "guests"), 403),
        (&ca.loopback(), 401),
        (&foreign, 401),
    ] {
        assert_eq!(endpoint.get_with_certificate("/metrics", identity).await.0, status);
    }
    assert_eq!(endpoint.get_with_certificate("/healthz", &foreign).await.0, 200);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_cluster_s_own_authority_counts_unless_the_lookup_is_skipped() {
    let scope = Scope::new().await;
    let read = |name| std::fs::read_to_string(scope.kubeconfig_path().with_file_name(name)).unwrap();
    let identity = mooring_lab::tls::Identity { cert: read("kubelet-client.crt"), key: read("kubelet-client.key") };
    let published = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    mooring_lab::wait::until("the authority is published", async || scope.find(published).await.is_some()).await;
    for (skip, status) in [(false, 200), (true, 401)] {
        let (_controller, endpoint) =
            Endpoint::start(&scope, metal().arg(format!("--authentication-skip-lookup={skip}"))).await;
        assert_eq!(endpoint.get_with_certificate("/metrics", &identity).await.0, status);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn open_metrics_count_nodes_and_name_none() {
    let scope = Scope::new().await;
    let (_controller, endpoint) =
        Endpoint::start(&scope, metal().arg("--authorization-always-allow-paths=/met*")).await;
    // A counter that first appears at 1 shows no increase, so an alert on it would miss the first move.
    endpoint.wait_metric("mooring_primary_address_changes_total{cause=\"pin_or_policy\"} 0").await;
    join(&scope).await;
    let moved = scope.nodes().await[0].name().to_owned();
    scope.annotate(&moved, mooring_lab::PIN_ANNOTATION, Some("10.201.0.1")).await;
    scope.add(NodeSpec::new(&scope.name("refused")).pin("192.0.2.1")).await;
    scope.add(NodeSpec::new(&scope.name("waiting"))).await;
    for sample in [
        "node_controller_cloud_provider_taint_removal_delay_seconds_count 1",
        "node_controller_initial_node_sync_delay_seconds_count 1",
        "mooring_primary_address_changes_total{cause=\"pin_or_policy\"} 1",
        "mooring_nodes_refused 1",
        "mooring_nodes_waiting 1",
    ] {
        endpoint.wait_metric(sample).await;
    }
    assert!(!endpoint.get("/metrics").await.1.contains(scope.id()));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_port_is_10258_and_a_second_controller_on_it_is_told_what_to_do() {
    let scope = Scope::new().await;
    let ip = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    let launch = metal().without("--secure-port").arg(format!("--bind-address={ip}"));
    let first = scope.start(launch.clone()).await;
    first.wait_log("Serving health and metrics").await;
    assert_eq!(Endpoint { address: format!("{ip}:10258") }.get("/healthz").await.0, 200);

    let mut second = scope.start(launch).await;
    assert_eq!(second.exited().await.code(), Some(2));
    assert_eq!(second.count_log("Fix: choose another --secure-port"), 1);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn idle_connections_and_a_huge_header_do_not_lock_out_a_probe() {
    let scope = Scope::new().await;
    let (_controller, endpoint) = Endpoint::start(&scope, metal()).await;
    let mut idle = Vec::new();
    for _ in 0..150 {
        idle.push(tokio::net::TcpStream::connect(&endpoint.address).await.unwrap());
    }
    for (size, is_served) in [(65_000, true), (65_537, false), (100_000, false), (200_000, false)] {
        let reply = endpoint.request(Method::GET, "/healthz", None).header("cookie", "a".repeat(size)).send().await;
        let status = reply.map_or(431, |response| response.status().as_u16());
        assert_eq!(status, if is_served { 200 } else { 431 }, "a head of {size} bytes");
    }
    assert_eq!(endpoint.get("/healthz").await.0, 200);
}
