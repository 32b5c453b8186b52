//! `explain`, `audit`, `plan`, `status` and dry runs.

use mooring_lab::{Launch, aws};

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_tools_show_what_is_and_what_would_be_and_write_nothing() {
    let (scope, _cluster) = own_cluster().await;
    let cloud = fake_with_nodes(&scope).await;
    let mut controller = scope.start(cloud.launch()).await;
    expose(&scope, "classic", json!({})).await;
    expose(&scope, "network", json!({"type": "nlb", TARGETS: "primary-addresses"})).await;
    expose(&scope, "forced", json!({"type": "nlb"})).await;
    expose(&scope, "external", json!({"type": "external"})).await;
    for name in ["classic", "network", "forced"] {
        ensured(&scope, name, 1).await;
    }
    controller.stop().await;
    scope.patch(&path("forced"), json!({"metadata": {"finalizers": null}})).await;
    scope.delete(&path("forced")).await;
    annotate(&scope, "classic", json!({"connection-idle-timeout": "120"})).await;
    expose(&scope, "bad", json!({"healthcheck-port": "web"})).await;
    cloud.server().clear_log();

    let run = async |args: &[&str]| {
        scope.run(Launch::new(args).with(cloud.launch()).file("policy.yaml", "{prefer: 10.20.0.0/16}")).await
    };
    let has = |text: &str, parts: &[&str]| assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
    let explained = run(&["explain", "service/classic"]).await.expect_code(0).stdout;
    has(
        &explained,
        &["n1    10.10.0.1  10.10.0.1  subnet-private-a  the first ENI", "set ConnectionSettings.IdleTimeout=120"],
    );
    has(
        &run(&["explain", "service/bad"]).await.expect_code(1).stdout,
        &["Refused: ", "healthcheck-port has the value \"web\""],
    );
    has(&run(&["explain", "service/external"]).await.stderr, &["AWS Load Balancer Controller"]);

    let audit = run(&["audit", "-o", "json"]).await.expect_code(1).json();
    let finding = |cause: &Value| format!("{} {}", cause["code"], cause["services"][0]).replace('"', "");
    let findings: Vec<String> = audit["causes"].as_array().unwrap().iter().map(finding).collect();
    let expected = [
        "LoadBalancerRefused default/bad",
        "LoadBalancerDiffers default/classic",
        "LoadBalancerOrphaned default/forced",
    ];
    assert_eq!(findings, expected, "{audit:#}");
    has(&run(&["plan", "--policy=policy.yaml"]).await.stdout, &["default/network  n2    10.10.0.2  10.20.0.2"]);

    let mut dry_run = scope.start(cloud.launch().arg("--dry-run")).await;
    dry_run.wait_log("Dry run: would set ConnectionSettings.IdleTimeout=120").await;
    dry_run.stop().await;
    assert_eq!(aws::writes(cloud.server()), NOTHING);

    let _leader = scope.start(cloud.launch().arg("--leader-elect=true")).await;
    wait::value("status to name the bad Service", async || {
        let status = scope.run(Launch::new(["status"])).await.stdout;
        if status.contains("! Load balancers") && status.contains("default/bad") { Ok(()) } else { Err(status) }
    })
    .await;
}
