//! Taking over from the stock controller, and leaving alone what is not ours.

use mooring_lab::NodeSpec;

use super::*;
use crate::octavia::stock_name;

/// A load balancer with the stock controller's names, tags and defaults, and the one member `alder`.
async fn build_as_stock(site: &Site, service: &str, subnet: &str, member: &str, node_port: u16) -> Value {
    let name = stock_name(service);
    let pool = json!({
        "name": format!("pool_0_{name}"),
        "protocol": "TCP",
        "lb_algorithm": "ROUND_ROBIN",
        "members": [{"name": "alder", "address": member, "protocol_port": node_port, "subnet_id": subnet}],
    });
    let listener = json!({
        "name": format!("listener_0_{name}"),
        "protocol": "TCP",
        "protocol_port": 80,
        "connection_limit": -1,
        "allowed_cidrs": ["0.0.0.0/0"],
        "tags": [name],
        "default_pool": pool,
    });
    let fields = json!({
        "name": name,
        "description": format!("Kubernetes external service default/{service} from cluster kubernetes"),
        "provider": "amphora",
        "vip_subnet_id": subnet,
        "tags": [name],
        "listeners": [listener],
    });
    let made = site.octavia(Method::POST, "loadbalancers", json!({"loadbalancer": fields})).await;
    site.wait_active(&made["loadbalancer"]["id"]).await
}

/// A Service as the stock controller leaves it.
async fn expose_as_stock(site: &Site, service: &str, balancer: &Value, address: &Value, node_port: u16) {
    let marks = json!({ID: balancer["id"], "load-balancer-address": address});
    site.expose(service, marks, json!({"ports": [port("TCP", 80, node_port)]})).await;
    let status = json!({"loadBalancer": {"ingress": [{"ip": address, "ipMode": "VIP"}]}});
    site.patch(
        &format!("{}/status", path(service)),
        json!({"metadata": {"finalizers": [FINALIZER]}, "status": status}),
    )
    .await;
}

/// The codes of the findings, each behind its Service.
async fn audit(site: &Site, keys: &str) -> Vec<String> {
    let report = site.run(Launch::new(["audit", "-o", "json"]).with(site.cloud(keys))).await.expect_code(1).json();
    let codes = |service: &Value| -> Vec<String> {
        items(&service["findings"])
            .iter()
            .map(|finding| format!("{} {}", text(&service["name"]), text(&finding["code"])))
            .collect()
    };
    items(&report["services"]).iter().flat_map(codes).collect()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn stock_load_balancers_are_adopted_in_place_and_others_are_left_alone() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.1.0.0/24"]).await;
    let storage = site.project.network("storage", &["10.128.0.0/24"]).await;
    let subnet = &workers.subnets[0];
    let nics = [(&storage, ["10.128.0.34"].as_slice()), (&workers, ["10.1.0.34"].as_slice())];
    let (alder, public) = tokio::join!(site.boot("alder", &nics), site.way_out(&workers, &["203.0.113.0/24"]));
    let (web, namesake) = tokio::join!(
        build_as_stock(&site, "web", subnet, "10.128.0.34", 30080),
        // Another cluster's, which has the same cluster name and the same Node names.
        build_as_stock(&site, "namesake", subnet, "10.1.0.99", 30081),
    );
    let description = "Floating IP for Kubernetes external service default/web from cluster kubernetes";
    let floating = json!({"floating_network_id": public.id, "port_id": web["vip_port_id"], "description": description});
    let address = site.project.create("network", "/v2.0", "floatingip", floating).await["floating_ip_address"].take();
    let node = NodeSpec::new("alder").provider_id(&format!("openstack:///{}", alder.server)).untainted();
    site.add(node.addresses(&["InternalIP 10.128.0.34", "InternalIP 10.1.0.34"])).await;
    expose_as_stock(&site, "web", &web, &address, 30080).await;
    let adopted = site.get(&path("web")).await;

    let plain = |node_port| json!({"ports": [port("TCP", 443, node_port)]});
    site.expose("namesake", json!({}), plain(30081)).await;
    site.expose("sharer", json!({ID: namesake["id"]}), plain(30082)).await;
    site.expose("classy", json!({}), json!({"ports": plain(30084)["ports"], "loadBalancerClass": "example.org/other"}))
        .await;
    let keys = format!("subnet-id = {subnet}");
    let others = ["default/namesake LoadBalancerRefused", "default/sharer LoadBalancerRefused"];
    assert_eq!(audit(&site, &keys).await, [others.as_slice(), &["default/web MemberOnWrongNetwork"]].concat());
    let explain = Launch::new(["explain", "service/web", "-o", "json"]).with(site.cloud(&keys));
    let member = json!({"node": "alder", "address": "10.1.0.34", "present": ["10.128.0.34"], "onWrongNetwork": true});
    octavia::assert_has(&site.run(explain).await.expect_code(0).json()["members"][0], member);

    let mut dry = site.start(site.launch(&keys).arg("--dry-run")).await;
    dry.wait_log("Dry run: would set the members for TCP port 80: add alder 10.1.0.34; remove alder 10.128.0.34").await;
    dry.stop().await;
    assert_eq!(dry.writes(), []);
    assert_eq!(site.gateway.take_writes(), NOTHING);

    let mut controller = site.settle("web", site.start(site.launch(&keys))).await;
    assert_eq!(site.only_lane(&web).await.targets(), ["alder 10.1.0.34:30080"]);
    site.wait_event("namesake", "was made for another cluster").await;
    site.wait_event("sharer", "has no floating IP").await;
    assert_eq!(site.gateway.take_writes(), ["PUT members"]);
    assert_eq!(site.get(&path("web")).await, adopted);
    assert_eq!(audit(&site, &keys).await, others);

    // Now it is as the stock controller leaves one that is right, with no mark of ours.
    controller.stop().await;
    assert_eq!(site.balancer("web").await["tags"], web["tags"]);
    let _controller = site.start_restless(&keys).await;
    site.gateway.wait_passes("web", 2).await;
    assert_eq!(site.ingress("web").await[0]["ip"], address);
    assert_eq!(site.events("classy").await, []);
    for name in ["namesake", "sharer"] {
        site.patch(&path(name), json!({"metadata": {"finalizers": [FINALIZER]}})).await;
        site.delete(&path(name)).await;
        patiently("the Service to go", async || site.find(&path(name)).await.map_or(Ok(()), Err)).await;
    }
    assert_eq!(site.gateway.take_writes(), NOTHING);

    site.remove("web").await;
    assert_eq!(site.gateway.take_writes(), ["DELETE floatingips", "DELETE loadbalancers"]);
    assert_eq!(site.balancers().await, [namesake]);
}
