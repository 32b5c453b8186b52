//! Members on a subnet that is not the one that the Nodes lead with.

use super::*;

const PREFER: &str = "mooring.node.cluster.x-k8s.io/node-ips";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn members_change_only_when_a_machine_is_renumbered() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.90.0.0/24"]).await;
    let frontend = site.project.network("frontend", &["172.24.0.0/24"]).await;
    let willow = async |n: u8| {
        let (first, second) = (format!("10.90.0.1{n}"), format!("172.24.0.1{n}"));
        site.boot(&format!("willow-{n}"), &[(&workers, &[&first]), (&frontend, &[&second])]).await
    };
    let inland = async { site.boot("inland", &[(&workers, &["10.90.0.20"])]).await };
    let machines: [_; 4] = tokio::join!(willow(1), willow(2), willow(3), inland).into();
    for machine in &machines {
        site.join(machine).await;
    }
    let keys =
        format!("internal-lb = true\nsubnet-id = {}\nmember-subnet-id = {}", workers.subnets[0], frontend.subnets[0]);
    let launch = site.launch(&keys).arg("--node-status-update-frequency=3s");
    let recorder = site.record().await;
    let mut controller = site.start(launch).await;
    site.settle("web", site.expose("web", json!({}), json!({"ports": [port("TCP", 80, 30080)]}))).await;
    let balancer = site.balancer("web").await;
    let before = site.only_lane(&balancer).await;
    assert_eq!(
        before.targets(),
        ["willow-1 172.24.0.11:30080", "willow-2 172.24.0.12:30080", "willow-3 172.24.0.13:30080"]
    );
    assert_eq!(before.of_members("subnet_id"), [frontend.subnets[0].as_str(); 3]);
    assert_eq!(site.ingress("web").await[0]["ip"], balancer["vip_address"]);
    assert_eq!(site.gateway.take_writes(), ["POST loadbalancers"]);
    let skipped = site.wait_event("web", "LoadBalancerMemberSkipped").await;
    assert!(skipped.message.contains("frontend-0 are left out: inland"), "{skipped:?}");

    let explained =
        site.run(Launch::new(["explain", "service/web"]).with(site.cloud(&keys))).await.expect_code(0).stdout;
    let row =
        |node: &str| explained.lines().find(|line| line.trim_start().starts_with(node)).expect(&explained).to_owned();
    assert!(
        row("willow-2").contains("172.24.0.12") && row("willow-2").contains("address on the member subnet"),
        "{explained}"
    );
    assert!(row("inland").contains("no IPv4 address on the member subnet frontend-0"), "{explained}");

    for machine in &machines[..3] {
        site.set_ready(&machine.name, false).await;
    }
    site.annotate("willow-1", PREFER, Some("network=frontend")).await;
    site.wait_ips("willow-1", &["InternalIP 172.24.0.11", "InternalIP 10.90.0.11"]).await;

    // A controller that starts during an outage of Nova has only the pool to go by.
    let outage = site.gateway.inject(Rule::new(Fault::Html(503)).on("GET", "/servers"));
    controller.restart();
    site.wait_event("web", "LoadBalancerMemberUnknown").await;
    outage.lift();
    assert_eq!(site.gateway.take_writes(), NOTHING);

    let renumbered = json!({"fixed_ips": [{"ip_address": "172.24.0.42"}]});
    site.settle("web", site.project.update_port(&machines[1].ports[1], renumbered)).await;
    let after = site.only_lane(&balancer).await;
    assert_eq!(
        after.targets(),
        ["willow-1 172.24.0.11:30080", "willow-2 172.24.0.42:30080", "willow-3 172.24.0.13:30080"]
    );
    let kept: Vec<_> = before.members.iter().zip(&after.members).map(|(old, new)| old["id"] == new["id"]).collect();
    assert_eq!(kept, [true, false, true]);
    assert_eq!(site.gateway.take_writes(), ["PUT members"]);
    assert_eq!(recorder.primaries("willow-2").await, ["10.90.0.12"]);
    assert_eq!(recorder.primaries("willow-3").await, ["10.90.0.13"]);

    site.settle("web", site.edit("web", json!({}), json!({"type": "NodePort"}))).await;
    site.assert_nothing_is_left().await;
    let service = site.get(&path("web")).await;
    assert!(
        service["metadata"]["finalizers"].is_null() && service["metadata"]["annotations"][ID].is_null(),
        "{service}"
    );
}
