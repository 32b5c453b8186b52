use mooring_lab::aws::{Eni, FakeEc2, Instance};
use mooring_lab::fake::{FakeCloud, Fault, Rule};
use mooring_lab::{Launch, NodeSpec};
use serde_json::json;

use crate::site::{STOCK_FINALIZER, Site, settled};
use crate::{assert_has, assert_in_manual, assert_snapshot, findings, items, text};

/// One Node or Service for each thing that can be wrong on bare metal, and one healthy Node.
pub async fn troubled_site() -> Site {
    let mut site = Site::new().await;
    let usual = ["healthy", "drifted", "repinned", "renumbered", "mispinned", "waiting", "unapproved", "bare", "twin"];
    for (host, name) in (11..).zip(usual) {
        site.usual_machine(name, host);
    }
    site.machine("api-vip", &["workers 10.1.0.5/24 10.1.0.31/24"]);
    site.machine("service-vip", &["workers 10.1.0.80/24 10.1.0.32/24"]);
    site.machine("guessed", &["workers 10.1.0.33/24 10.1.0.34/24"]);
    for node in [
        settled("healthy", &["10.1.0.11", "172.20.0.11"]),
        settled("drifted", &["172.20.0.12", "10.1.0.12"]),
        settled("repinned", &["172.20.0.13"]).pin("10.1.0.13"),
        settled("renumbered", &["10.1.0.99"]),
        NodeSpec::new("mispinned").pin("10.9.9.9"),
        NodeSpec::new("waiting"),
        settled("unapproved", &["10.1.0.17"]),
        settled("bare", &[]),
        settled("twin", &["10.1.0.19"]),
        settled("twin-old", &["10.1.0.19"]).ready(false),
        settled("api-vip", &["10.1.0.5"]),
        settled("service-vip", &["10.1.0.80"]),
        settled("guessed", &["10.1.0.33"]),
    ] {
        site.add(node).await;
    }
    site.set_api_endpoint("10.1.0.5").await;
    site.add_service("ingress", "10.1.0.80", &[]).await;
    site.add_service("web", "203.0.113.80", &[STOCK_FINALIZER]).await;
    site.request_certificate("csr-7xk2p", "unapproved").await;
    site
}

/// A Node's age cannot be set, so it is taken out.
fn without_ages(text: &str) -> String {
    let mut parts = text.split("Uninitialised for ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + "Uninitialised for AGE" + &part[part.find('.').unwrap()..])
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_fault_is_found_once_and_the_worst_come_first() {
    let site = troubled_site().await;
    let report = site.mooring("audit -o json").await.expect_code(1).json();
    let expected = [
        "api-vip warning PrimaryLooksLikeVIP",
        "bare error NoAddress",
        "drifted warning PrimaryDiffersFromFresh",
        "guessed warning PrimaryAddressGuessed",
        "mispinned error Uninitialised",
        "renumbered error PrimaryWouldMove",
        "repinned warning PrimaryWouldMove",
        "service-vip warning PrimaryIsServiceAddress",
        "twin error DuplicateAddress",
        "twin-old error MachineNotFound",
        "twin-old error DuplicateAddress",
        "unapproved error ServingCertificatePending",
        "waiting warning Uninitialised",
        "default/web warning NeedsStockController",
    ];
    assert_eq!(findings(&report), expected);
    assert!(items(&report["nodes"]).any(|node| *node == json!({"name": "healthy", "findings": []})));

    let output = site.mooring("audit").await.expect_code(1);
    assert_eq!(output.stderr, "");
    assert_snapshot("audit.txt", &without_ages(&output.stdout));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_manual_shows_a_real_audit() {
    let mut site = Site::new().await;
    for (host, name) in (11..).zip(["worker-1", "worker-2", "worker-3"]) {
        site.usual_machine(name, host);
    }
    site.add(settled("worker-1", &["10.1.0.11"]).pin("10.1.0.11")).await;
    site.add(settled("worker-2", &["172.20.0.12", "10.1.0.12"])).await;
    site.add(settled("worker-3", &["10.1.0.13", "172.20.0.13"])).await;
    site.request_certificate("csr-7xk2p", "worker-3").await;
    assert_snapshot("audit.json", &site.mooring("audit -o json").await.expect_code(1).stdout);
    assert_in_manual(&site.mooring("audit").await.expect_code(1).stdout);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn healthy_nodes_have_no_findings_whatever_shares_their_address() {
    let mut site = Site::new().await;
    site.usual_machine("plain", 11);
    site.machine("dual", &["workers 10.1.0.12/24 2001:db8::12/64"]);
    site.machine("pinned", &["storage 172.20.0.13/24", "workers 10.1.0.13/24 10.1.0.14/24"]);
    site.machine("holds-a-vip", &["workers 10.1.0.5/32 10.1.0.15/24"]);
    for name in ["plain", "dual", "holds-a-vip"] {
        site.add(NodeSpec::new(name)).await;
    }
    site.add(NodeSpec::new("pinned").pin("10.1.0.14")).await;
    // A lone control plane's own address, and one that k3s's ServiceLB lends to a Service.
    site.set_api_endpoint("10.1.0.11").await;
    site.add_service("ingress", "10.1.0.12", &[]).await;
    let _controller = site.start(site.launch("--cloud-provider=metal")).await;
    for node in site.nodes().await {
        site.wait_initialised(node.name()).await;
    }
    let output = site.mooring("audit").await.expect_code(0);
    assert!(output.stdout.ends_with("No findings on 4 Nodes.\n") && output.stderr.is_empty(), "{output:?}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn approving_the_newest_certificate_request_clears_the_finding() {
    let mut site = Site::new().await;
    site.usual_machine("a", 11);
    site.add(settled("a", &["10.1.0.11"])).await;
    let found = async || findings(&site.mooring("audit -o json").await.json());
    site.request_certificate("first", "a").await;
    site.kubectl(&["certificate", "deny", "first"]).await.expect_code(0);
    assert_eq!(found().await, ["a error ServingCertificateDenied"]);
    site.request_certificate("second", "a").await;
    assert_eq!(found().await, ["a error ServingCertificatePending"]);
    site.kubectl(&["certificate", "approve", "second"]).await.expect_code(0);
    assert_eq!(found().await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_initialised_node_that_mooring_would_leave_alone_says_why() {
    let mut site = Site::new().await;
    for (host, name) in (11..).zip(["annotated", "mispinned"]) {
        site.usual_machine(name, host);
    }
    site.machine("elsewhere", &["backup 172.21.0.13/24"]);
    site.machine("silent", &["workers"]);
    site.machine("unplugged", &[]);
    site.usual_machine("vague.a.example", 16);
    site.usual_machine("vague.b.example", 17);
    site.add(settled("annotated", &["10.1.0.11"]).annotation("mooring.node.cluster.x-k8s.io/node-ips", "eth0")).await;
    site.add(settled("mispinned", &["10.1.0.12"]).pin("10.9.9.9")).await;
    site.add(settled("elsewhere", &["172.21.0.13"])).await;
    for (host, name) in (14..).zip(["silent", "unplugged", "vague"]) {
        site.add(settled(name, &[&format!("10.1.0.{host}")])).await;
    }
    let audit = async |line| site.run(site.launch_under("internal: [10.1.0.0/24]", line)).await.expect_code(1);
    let expected = [
        "annotated warning InvalidAnnotation",
        "elsewhere warning NoEligibleAddress",
        "mispinned warning NodeIPRefused",
        "silent warning AddressReportIncomplete",
        "unplugged warning NoAddressReported",
        "vague error MachineUnknown",
    ];
    assert_eq!(findings(&audit("audit -o json").await.json()), expected);
    assert_snapshot("audit-left-alone.txt", &audit("audit").await.stdout);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_policy_on_trial_shows_each_node_that_it_would_move() {
    let mut site = Site::new().await;
    site.usual_machine("stays", 11);
    site.usual_machine("moves", 12);
    site.add(settled("stays", &["172.20.0.11"])).await;
    site.add(settled("moves", &["10.1.0.12"])).await;
    for (flag, words) in [
        ("network=storage", "Its primary is 10.1.0.12, but Mooring would replace it with 172.20.0.12: it matches"),
        ("!network=workers", "Its primary is 10.1.0.12, but it is ruled out by"),
    ] {
        let report = site.mooring(&format!("audit -o json --node-ips={flag}")).await.expect_code(1).json();
        assert_eq!(findings(&report), ["moves warning PrimaryWouldMove"]);
        assert_has(text(&report["nodes"][0]["findings"][0]["message"]), words);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn in_a_cloud_it_tells_a_terminated_machine_from_a_cloud_that_cannot_be_read() {
    let (site, ec2) = (Site::new().await, FakeEc2::start().await);
    for (number, (name, state)) in (1..).zip([("running", "running"), ("ended", "terminated"), ("stopped", "stopped")])
    {
        let ip = format!("10.0.1.{number}");
        let instance = Instance { state, ..Instance::new(number, [Eni::new(0, &[&ip])]) };
        ec2.put_instance(&instance);
        site.add(settled(name, &[&ip]).provider_id(&instance.provider_id()).ready(state == "running")).await;
    }
    let unnamed = Instance::new(4, [Eni::new(0, &["10.0.1.4"])]);
    ec2.put_instance(&unnamed);
    site.add(NodeSpec::new(&unnamed.private_dns_name).untainted().addresses(&["InternalIP 10.0.1.4"])).await;
    site.add(settled("hybrid", &["192.168.0.9"])).await;
    let run = async |args: &[&str]| site.run(Launch::new(args).with(ec2.launch())).await;

    let report = run(&["audit", "-o", "json"]).await.expect_code(1).json();
    assert_eq!(findings(&report), ["ended error MachineGone", "ip-10-0-1-4.ec2.internal warning NoProviderID"]);
    assert_eq!(text(&report["skipped"][0]["check"]), "foreign-nodes");
    assert_has(&run(&["explain", "ended"]).await.expect_code(1).stdout, "Left alone: Its machine was terminated");

    let denial = mooring_lab::aws::ec2_error("UnauthorizedOperation", "Not authorized.");
    ec2.server().inject(Rule::new(Fault::Reply(403, "text/xml", denial)));
    for args in [&["audit"][..], &["explain", "running"]] {
        let output = run(args).await.expect_code(2);
        assert_eq!(output.stdout, "");
        assert_has(&output.stderr, "the cloud cannot be read");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_large_cluster_is_read_in_pages_with_progress_and_one_fix_for_all() {
    let mut site = Site::new().await;
    let mut nodes = Vec::new();
    for number in 0..260 {
        let (name, host) = (format!("n{number}"), format!("{}.{}", number / 200, number % 200 + 10));
        site.machine(&name, &[&format!("workers 10.1.{host}/16"), &format!("storage 172.20.{host}/16")]);
        nodes.push(settled(&name, &[&format!("{}.{host}", if number % 10 == 9 { "172.20" } else { "10.1" })]));
    }
    futures::future::join_all(nodes.chunks(26).map(async |chunk| {
        for node in chunk {
            site.add(node.clone()).await;
        }
    }))
    .await;
    let output = site.mooring("audit").await.expect_code(1);
    assert_has(&output.stderr, "Reading 260 machines...\n");
    assert!(output.stdout.ends_with("1 warning, on 26 of 260 Nodes.\n"), "{}", output.stdout);
    assert_eq!(output.stdout.matches("prefer: [network=workers]").count(), 1, "{}", output.stdout);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_selector_narrows_the_audit_and_a_mistake_is_never_a_clean_result() {
    let mut site = Site::new().await;
    site.usual_machine("a", 11);
    site.usual_machine("b", 12);
    site.add(NodeSpec::new("b")).await;
    assert_has(&site.mooring("audit").await.expect_code(2).stderr, "pass --cloud-provider");
    site.add(settled("a", &["10.1.0.11"]).label("pool", "edge")).await;
    assert_eq!(site.mooring("audit -l pool=edge").await.expect_code(0).stdout, "No findings on 1 Node.\n");
    assert_has(&site.mooring("audit -l pool=egde").await.expect_code(2).stderr, "no Node matches");
    for args in [&["audit"][..], &["audit", "--cloud-provider=metal"], &["explain", "a"]] {
        assert_has(&site.run(Launch::new(args)).await.expect_code(2).stderr, "pass the controller's inventory");
    }
    let proxy = site.proxy().await;
    proxy.inject(Rule::new(Fault::Html(200)).on("GET", "/services"));
    assert_has(&site.run(site.launch("audit").via(&proxy)).await.expect_code(2).stderr, "cannot list services");
}
