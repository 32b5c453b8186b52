//! What the tools learn from the controller that runs: its settings, and for `status` its health.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine, Fault, Rule};
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Controller, Launch, NodeSpec, Output, rights, wait};
use serde_json::{Value, json};

use crate::site::{STOCK_FINALIZER, Site, settled};
use crate::{assert_has, assert_in_manual, findings, items, text};

async fn lead(site: &Site, launch: Launch) -> Controller {
    let controller = site.start(launch.without("--leader-elect").arg("--leader-elect-retry-period=300ms")).await;
    controller.wait_log("Leading").await;
    controller
}

async fn status(site: &Site, line: &str) -> Output {
    site.run(Launch::new(line.split(' '))).await
}

async fn wait_status(site: &Site, what: &str, check: impl Fn(&Value) -> bool) -> Value {
    wait::value(what, async || {
        let seen = status(site, "status -o json").await.json();
        if check(&seen) { Ok(seen) } else { Err(seen.to_string()) }
    })
    .await
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn on_a_mended_cluster_the_tools_take_the_leaders_policy_and_follow_its_reload() {
    let mut site = Site::new().await;
    site.usual_machine("a", 11);
    site.add(settled("a", &["172.20.0.11", "10.1.0.11"])).await;
    let policy = "prefer: [network=storage] # token: hunter2\n";
    let mut controller = lead(&site, site.launch_under(policy, "--cloud-provider=metal --cluster-name=prod")).await;
    let table = site.mooring("audit").await.expect_code(0).stdout;
    let version = env!("CARGO_PKG_VERSION");
    assert_has(
        &table,
        &format!("Settings: from Mooring {version}, which leads on kube-system/cloud-controller-manager"),
    );
    assert_has(&site.mooring("explain a").await.expect_code(0).stdout, "it matches prefer: network=storage");
    assert_eq!(site.mooring("plan -o json").await.expect_code(0).json()["moves"], json!([]));
    let unaware = site.mooring("audit --ignore-controller -o json").await.expect_code(1).json();
    assert_eq!(findings(&unaware), ["a warning PrimaryDiffersFromFresh"]);
    let overridden = site.mooring("audit --node-ips=network=workers -o json").await.expect_code(1).json();
    assert_eq!(overridden["settings"]["overridden"], json!(["--node-ips"]));
    assert_eq!(findings(&overridden), ["a warning PrimaryWouldMove"]);

    let saved = site.kubectl(&["get", "nodes,leases", "--all-namespaces", "-o", "yaml"]).await.stdout;
    assert!(!saved.contains("hunter2"));
    assert_has(&site.launch("audit --from=-").stdin(saved).run().await.expect_code(0).stdout, "Settings: from Mooring");

    controller.write_file("policy.yaml", "prefer: [network=stroage]\n");
    let is_reloaded = |seen: &Value| seen["settings"]["policy"]["file"] == "prefer: [network=stroage]\n";
    assert_eq!(wait_status(&site, "the new policy", is_reloaded).await["settings"]["clusterName"], "prod");
    assert_has(&site.mooring("audit").await.expect_code(1).stdout, "mean network=storage?");
    controller.write_file("policy.yaml", "prefer: [");
    wait_status(&site, "the broken policy", |seen| seen["alarms"][0]["code"] == "ConfigStale").await;

    controller.stop().await;
    assert_has(&site.mooring("audit").await.stdout, "which last led on");
    assert_has(&status(&site, "status").await.expect_code(1).stdout, "! Leader");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn status_needs_no_cloud_and_a_refused_node_says_why_for_as_long_as_it_is_refused() {
    let mut site = Site::new().await;
    for (host, name) in (11..).zip(["worker-1", "worker-2", "worker-3", "worker-4"]) {
        site.usual_machine(name, host);
    }
    site.add(settled("worker-1", &["10.1.0.11"])).await;
    site.add(NodeSpec::new("worker-2")).await;
    site.add(settled("worker-3", &["172.20.0.13"])).await;
    site.add(NodeSpec::new("worker-4").pin("10.9.9.9")).await;
    assert_has(&status(&site, "status").await.expect_code(1).stdout, "no controller has led");

    let policy = "{prefer: [network=workers], moves: {when: approved}}";
    let _controller = lead(&site, site.launch_under(policy, "--cloud-provider=metal")).await;
    let networks = json!([{"name": "workers", "nodes": 2}, {"name": "storage", "nodes": 1}]);
    let is_told = |seen: &Value| seen["nodes"]["networks"] == networks && seen["nodes"]["problems"][1].is_object();
    let seen = wait_status(&site, "both problems", is_told).await;
    assert_has(text(&seen["nodes"]["problems"][0]["message"]), "10.9.9.9");
    let rules = vec![rights::rule("", "nodes", "list"), rights::rule("coordination.k8s.io", "leases", "get")];
    let viewer = Launch::new(["status"]).service_account(rights::NAMESPACE, &rights::account(&site, rules).await);
    let table = site.run(viewer).await.expect_code(1).stdout;
    // These rows have the host's name and ages.
    table.lines().filter(|line| !line.contains("Leader") && !line.contains("Cloud")).for_each(assert_in_manual);
    assert_has(&site.kubectl(&["describe", "node", "worker-4"]).await.stdout, "NodeIPRefused");

    site.annotate("worker-4", mooring_lab::PIN_ANNOTATION, None).await;
    site.annotate("worker-3", mooring_lab::PIN_ANNOTATION, Some("172.20.0.13")).await;
    wait_status(&site, "all to be well", |seen| seen["needsAPerson"] == false).await;
    assert_has(&status(&site, "status").await.expect_code(0).stdout, "Nothing needs a person.");
    assert_eq!(site.node("worker-4").await.address_problem(), None);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_outage_names_its_endpoint_and_request_and_the_datas_age_outlives_the_leader() {
    let (site, ec2) = (Site::new().await, FakeEc2::start().await);
    let machine = FakeMachine::new("a").nic("workers", &["10.0.1.5"]);
    ec2.put(&machine);
    site.add(ec2.node(&machine)).await;
    let launch = ec2.launch().arg("--node-status-update-frequency=1s");
    let mut first = lead(&site, launch.clone()).await;
    site.wait_initialised(&ec2.node_name(&machine)).await;

    let error = "<Response><Errors><Error><Code>Unavailable</Code><Message>Later.</Message></Error></Errors>\
        <RequestID>req-7f3a</RequestID></Response>";
    ec2.server().inject(Rule::new(Fault::Reply(503, "text/xml", error.to_owned())));
    let line = first.wait_log("The cloud cannot be read").await;
    assert!(line.contains(&format!("127.0.0.1:{}", ec2.server().port())) && line.contains("req-7f3a"), "{line}");
    let age = |seen: &Value| seen["cloud"]["dataAgeSeconds"].as_u64().unwrap_or(0);
    let before = wait_status(&site, "the data to age", |seen| age(seen) >= 8).await;
    assert_has(text(&before["cloud"]["trouble"]), "req-7f3a");
    first.stop().await;

    let _second = lead(&site, launch).await;
    assert!(age(&wait_status(&site, "the new leader", |seen| seen["cloud"].is_object()).await) >= age(&before));
    wait_status(&site, "its first failure", |seen| seen["cloud"]["answers"] == false && age(seen) >= 8).await;
    ec2.server().clear_faults();
    wait_status(&site, "the cloud to answer", |seen| seen["needsAPerson"] == false && age(seen) < 8).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn beside_a_stock_controller_that_keeps_the_load_balancers_all_is_well() {
    let (site, vcenter) = (Site::new().await, FakeVCenter::start().await);
    let machine = FakeMachine::new("a").nic("workers", &["10.0.1.5"]);
    vcenter.put(&machine);
    site.add(vcenter.node(&machine)).await;
    site.add_service("web", "203.0.113.80", &[STOCK_FINALIZER]).await;
    let mut preview = site.start(vcenter.launch().arg("--dry-run")).await;
    assert_has(&preview.wait_log("default/web").await, "WARN");
    preview.wait_log("Watching Nodes").await;
    assert_eq!(preview.stop().await.code(), Some(0));

    let beside = ["--controllers=*,-service", "--leader-elect-resource-name=mooring"];
    let _controller = lead(&site, vcenter.launch().args(beside)).await;
    site.wait_initialised(&vcenter.node_name(&machine)).await;
    let audit = Launch::new(["audit", "-o", "json"]).with(vcenter.launch());
    let alone = site.run(audit.clone()).await.expect_code(1).json();
    assert_eq!(findings(&alone), ["default/web warning NeedsStockController"]);

    site.deploy_stock("DaemonSet", &["--cloud-provider=vsphere", "--controllers=service"]).await;
    let report = site.run(audit).await.expect_code(0).json();
    assert!(items(&report["skipped"]).any(|skipped| skipped["check"] == "load-balancers"), "{report:#}");
    assert_eq!(report["migration"], Value::Null);
}
