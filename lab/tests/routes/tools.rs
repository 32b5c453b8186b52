//! `explain`, `audit`, `plan`, `status` and dry runs.

use mooring_lab::aws::{self, FakeEc2, Instance};
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::{Cluster, ClusterOptions};

use super::*;

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(parts.iter().all(|part| words.contains(part)), "{parts:?} in {text}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_tools_take_the_leader_s_pod_network_and_show_what_is_and_what_would_be() {
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let (scope, cloud) = (cluster.scope(), FakeEc2::with_vpc().await);
    let mut enis = Vec::new();
    for host in 1..=5 {
        let machine = FakeMachine::new(&format!("n{host}"))
            .nic("workers", &[&format!("10.10.0.{host}")])
            .nic("storage", &[&format!("10.20.0.{host}")]);
        cloud.put(&machine);
        let instance = Instance::from(&machine);
        enis.push([0, 1].map(|nic| instance.enis[nic].id(&instance.id)));
        let node = cloud.node(&machine).provider_id(&cloud.provider_id(&machine));
        scope.add(node.pod_ranges(&[&format!("10.244.{host}.0/24")])).await;
    }
    cloud.edit_account(|account| {
        account.add_route_table("rtb-pods").route("10.244.5.0/24", "igw-1");
    });
    let launch = cloud.launch().args([NO_SERVICES, "--cluster-cidr=10.244.0.0/16"]);
    let mut leader = scope.start(launch.clone().arg("--leader-elect=true")).await;
    wait::value("status to name the Node", async || {
        let status = scope.run(Launch::new(["status"])).await.stdout;
        let is_there =
            status.contains("4 Nodes routed in rtb-pods; 1 failing") && status.contains("n5: A route in rtb-pods");
        if is_there && status.contains("! Routes") { Ok(()) } else { Err(status) }
    })
    .await;
    leader.kill();

    cloud.edit_account(|account| {
        let table = account.route_tables.get_mut("rtb-pods").unwrap();
        table.route("10.244.3.0/24", &enis[2][1]).route("10.244.7.0/24", "eni-gone");
        table.routes.remove(&"10.244.2.0/24".parse().unwrap());
        account.unchecked_enis.remove(&enis[3][0]);
    });
    cloud.server().clear_log();
    let run = async |args: &[&str]| {
        scope.run(Launch::new(args).with(cloud.launch()).file("policy.yaml", "{prefer: 10.20.0.0/16}")).await
    };
    let explained = run(&["explain", "n1"]).await.expect_code(0).stdout;
    assert_has(&explained, &[&format!("Route: 10.244.1.0/24 goes to {} in rtb-pods", enis[0][0])]);
    let explained = run(&["explain", "n2", "-o", "json"]).await.expect_code(0).json();
    assert_eq!(explained["routes"]["changes"], json!([format!("route 10.244.2.0/24 to {} in rtb-pods", enis[1][0])]));
    assert_has(
        &run(&["explain", "n5"]).await.expect_code(1).stdout,
        &["No route: A route in rtb-pods", "delete that route"],
    );

    let audit = run(&["audit", "-o", "json"]).await.expect_code(1).json();
    let finding = |cause: &Value| format!("{} {}", text(&cause["code"]), text(&cause["nodes"][0]));
    let mut findings: Vec<String> = list(&audit["causes"]).iter().map(finding).collect();
    findings.sort();
    let expected = ["RouteBlocked n5", "RouteFiltered n4", "RouteLeftOver ", "RouteMissing n2", "RouteOffPrimary n3"];
    assert_eq!(findings, expected, "{audit:#}");
    let planned = run(&["plan", "--policy=policy.yaml"]).await.stdout;
    assert_has(&planned, &[&format!("n1 10.244.1.0/24 {} {} rtb-pods", enis[0][0], enis[0][1])]);

    let mut dry_run = scope.start(launch.arg("--dry-run")).await;
    dry_run.wait_log("Dry run: would delete the route of 10.244.7.0/24 to eni-gone in rtb-pods").await;
    dry_run.wait_log("Dry run: would route 10.244.2.0/24").await;
    dry_run.stop().await;
    assert_eq!((aws::writes(cloud.server()).len(), dry_run.writes().len()), (0, 0));
}
