//! From creation to deletion, with no subnet or external network in the config.

use super::*;
use crate::octavia::{assert_has, stock_name};

const KEYS: &str = "manage-security-groups = true";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_load_balancer_follows_its_service_and_the_nodes_and_leaves_nothing_behind() {
    let site = Site::on_the_shared_cluster().await;
    let workers = site.project.network("zeta-workers", &["10.1.0.0/24"]).await;
    let storage = site.project.network("alpha-storage", &["10.128.0.0/24"]).await;
    let boot = async |name, first, second| site.boot(name, &[(&workers, &[first]), (&storage, &[second])]).await;
    let (alder, birch, _) = tokio::join!(
        boot("alder", "10.1.0.34", "10.128.0.34"),
        boot("birch", "10.1.0.35", "10.128.0.35"),
        site.way_out(&workers, &["203.0.113.0/24"]),
    );
    site.join(&alder).await;
    // With this flag it has only the rights of Kubernetes' own role for a service controller.
    let mut controller = site.start(site.launch(KEYS).arg("--use-service-account-credentials")).await;
    site.wait_initialised("alder").await;

    site.settle("web", site.expose("web", json!({}), json!({"ports": [port("TCP", 80, 30080)]}))).await;
    let (balancer, service) = (site.balancer("web").await, site.get(&path("web")).await);
    let description = "Kubernetes external service default/web from cluster kubernetes";
    assert_has(&balancer, json!({"vip_subnet_id": workers.subnets[0], "description": description}));
    assert!(items(&balancer["tags"]).contains(&stock_name("web").into()));
    let floating = site.floating_ips().await.remove(0);
    assert_has(
        &floating,
        json!({"port_id": balancer["vip_port_id"], "description": format!("Floating IP for {description}")}),
    );
    let mut ingress = json!([{"ip": floating["floating_ip_address"]}]);
    // An older API server drops it.
    if mooring_lab::tools::kubernetes_minor().unwrap() >= 30 {
        ingress[0]["ipMode"] = "VIP".into();
    }
    assert_eq!(site.ingress("web").await, ingress);
    assert_eq!(service["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(service["metadata"]["annotations"][ID], balancer["id"]);
    let lane = site.only_lane(&balancer).await;
    assert_has(
        &lane.listener,
        json!({"name": format!("listener_0_{}", stock_name("web")), "tags": [stock_name("web")]}),
    );
    assert_eq!(lane.targets(), ["alder 10.1.0.34:30080"]);
    let group = site.security_groups().await.remove(0);
    assert_eq!(group["name"], format!("lb-sg-{}-default-web", text(&service["metadata"]["uid"])));
    assert_eq!(rules(&site).await, ["tcp 30080 from 10.1.0.0/24"]);
    assert!(site.is_in_group(&alder.ports[0], &group).await && !site.is_in_group(&alder.ports[1], &group).await);

    site.settle("web", site.join(&birch)).await;
    let grown = site.only_lane(&balancer).await;
    assert_eq!(grown.targets(), ["alder 10.1.0.34:30080", "birch 10.1.0.35:30080"]);
    assert_eq!(grown.of_members("subnet_id"), [workers.subnets[0].as_str(); 2]);
    assert_eq!(grown.members[0]["id"], lane.members[0]["id"]);
    assert!(site.is_in_group(&birch.ports[0], &group).await);

    site.settle("web", site.edit("web", json!({}), json!({"ports": [port("UDP", 53, 30053)]}))).await;
    let lane = site.only_lane(&balancer).await;
    assert_eq!(lane.protocols(), "UDP 53 to UDP");
    assert_eq!(lane.targets(), ["alder 10.1.0.34:30053", "birch 10.1.0.35:30053"]);
    assert_eq!(rules(&site).await, ["udp 30053 from 10.1.0.0/24"]);

    // Each pass also reads the machines again, and the gateway turns Neutron's order of ports about.
    controller.stop().await;
    site.gateway.take_writes();
    let events = site.events("web").await;
    let controller = site.start_restless(KEYS).await;
    site.gateway.wait_passes("web", 10).await;
    assert_eq!(site.gateway.take_writes(), NOTHING);
    // A busy lab can take over 10 s to answer the first read. That, and nothing else, earns one Warning.
    let was_slow = controller.count_log("The cloud has not answered a read") > 0;
    let mut events_after = site.events("web").await;
    let warned = was_slow && events_after.last().is_some_and(|event| event.reason == "LoadBalancerMemberUnknown");
    if warned {
        events_after.pop();
    }
    let slow_start_warnings = usize::from(warned);
    assert_eq!(events_after, events);
    assert_eq!(controller.writes().len(), slow_start_warnings, "{:?}", controller.writes());

    let member = format!("pools/{}/members/{}", text(&lane.pool["id"]), text(&lane.members[0]["id"]));
    site.settle("web", site.octavia(Method::DELETE, &member, Value::Null)).await;
    assert_eq!(site.only_lane(&balancer).await.targets(), lane.targets());
    let (floating, detached) =
        (format!("/v2.0/floatingips/{}", text(&floating["id"])), json!({"floatingip": {"port_id": null}}));
    site.settle("web", site.project.call(Method::PUT, "network", &floating, detached)).await;
    assert_eq!(site.gateway.take_writes(), ["PUT members", "PUT floatingips"]);

    site.settle("web", site.delete_node("alder")).await;
    assert_eq!(site.only_lane(&balancer).await.targets(), ["birch 10.1.0.35:30053"]);
    assert!(!site.is_in_group(&alder.ports[0], &group).await);
    assert_eq!(site.ingress("web").await, ingress);

    site.remove("web").await;
    site.assert_nothing_is_left().await;
    let warnings = site.warnings("web").await;
    assert_eq!(warnings.len(), slow_start_warnings, "{warnings:?}");
    let reasons: Vec<_> = site.events("web").await.into_iter().map(|event| event.reason).collect();
    assert_eq!(reasons[..3], ["EnsuringLoadBalancer", "EnsuredLoadBalancer", "UpdatedLoadBalancer"]);
    assert_eq!(reasons[reasons.len() - 2..], ["DeletingLoadBalancer", "DeletedLoadBalancer"]);
}

async fn rules(site: &Site) -> Vec<String> {
    let describe = |rule: &Value| {
        format!("{} {} from {}", text(&rule["protocol"]), rule["port_range_min"], text(&rule["remote_ip_prefix"]))
    };
    items(&site.security_groups().await[0]["security_group_rules"]).iter().map(describe).collect()
}
