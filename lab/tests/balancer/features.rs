//! That Octavia takes what the keys and annotations turn into, and gives it back so that the plan comes to rest.

use super::*;
use crate::octavia::assert_has;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn keys_and_annotations_reach_octavia() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.1.0.0/24", "fd00:1::/64"]).await;
    let nics = [(&workers, ["10.1.0.34", "fd00:1::34"].as_slice())];
    let (alder, public) =
        tokio::join!(site.boot("alder", &nics), site.way_out(&workers, &["203.0.113.0/24", "198.51.100.0/24"]));
    site.join(&alder).await;
    let keys = format!(
        "monitor-delay = 7s\nmonitor-timeout = 4s\nenable-ingress-hostname = true\ncascade-delete = false\n\
         [LoadBalancerClass \"edge\"]\nfloating-network-id = {}\nfloating-subnet-id = {}",
        public.id, public.subnets[1]
    );
    let _controller = site.start(site.launch(&keys)).await;
    site.wait_initialised("alder").await;
    tokio::join!(over_tcp(&site), over_ipv6(&site, &workers.subnets[1]));
    assert_eq!(site.balancers().await, [Value::Null; 0]);
}

async fn over_tcp(site: &Site) {
    let asked = json!({
        "class": "edge",
        "proxy-protocol": "v2",
        "lb-method": "LEAST_CONNECTIONS",
        "connection-limit": "500",
        "timeout-client-data": "60000",
        "timeout-member-connect": "6000",
        "timeout-member-data": "70000",
        "timeout-tcp-inspect": "10",
        "health-monitor-max-retries": "2",
        "health-monitor-max-retries-down": "4",
        "keep-floatingip": "true",
    });
    let spec = json!({
        "ports": [port("TCP", 80, 30080)],
        "externalTrafficPolicy": "Local",
        "healthCheckNodePort": 31000,
        "sessionAffinity": "ClientIP",
        "loadBalancerSourceRanges": ["192.0.2.0/24"],
    });
    site.settle("web", site.expose("web", asked, spec)).await;
    let balancer = site.balancer("web").await;
    let lane = site.only_lane(&balancer).await;
    assert_eq!(lane.protocols(), "TCP 80 to PROXYV2");
    assert_has(
        &lane.listener,
        json!({"connection_limit": 500, "allowed_cidrs": ["192.0.2.0/24"], "timeout_tcp_inspect": 10}),
    );
    assert_has(
        &lane.listener,
        json!({"timeout_client_data": 60000, "timeout_member_connect": 6000, "timeout_member_data": 70000}),
    );
    assert_eq!(
        [&lane.pool["lb_algorithm"], &lane.pool["session_persistence"]["type"]],
        ["LEAST_CONNECTIONS", "SOURCE_IP"]
    );
    assert_eq!(lane.of_members("monitor_port"), [31000]);
    let monitor = site.monitor(&lane).await;
    assert_has(&monitor, json!({"type": "HTTP", "url_path": "/healthz", "expected_codes": "200"}));
    assert_has(&monitor, json!({"delay": 7, "timeout": 4, "max_retries": 2, "max_retries_down": 4}));
    let address = text(&site.floating_ips().await[0]["floating_ip_address"]).to_owned();
    assert!(address.starts_with("198.51.100."), "{address}");
    assert_eq!(site.ingress("web").await, json!([{"hostname": format!("{address}.nip.io")}]));

    let asked = json!({"lb-method": null, "connection-limit": null, "health-monitor-delay": "9"});
    let spec = json!({"sessionAffinity": "None", "sessionAffinityConfig": null, "loadBalancerSourceRanges": null});
    site.settle("web", site.edit("web", asked, spec)).await;
    let changed = site.only_lane(&balancer).await;
    assert_has(
        &changed.listener,
        json!({"id": lane.listener["id"], "connection_limit": -1, "allowed_cidrs": ["0.0.0.0/0"]}),
    );
    assert_has(
        &changed.pool,
        json!({"id": lane.pool["id"], "lb_algorithm": "ROUND_ROBIN", "session_persistence": null}),
    );
    assert_has(&site.monitor(&changed).await, json!({"id": monitor["id"], "delay": 9}));

    let asked = json!({"proxy-protocol": null, "x-forwarded-for": "true"});
    site.settle("web", site.edit("web", asked, json!({}))).await;
    let lane = site.only_lane(&balancer).await;
    assert_eq!((lane.protocols(), lane.targets()), ("HTTP 80 to HTTP".into(), vec!["alder 10.1.0.34:30080".into()]));
    assert_eq!(lane.listener["insert_headers"], json!({"X-Forwarded-For": "true"}));

    let internal = "service.beta.kubernetes.io/openstack-internal-load-balancer";
    site.settle("web", site.edit("web", json!({internal: "true"}), json!({}))).await;
    assert_eq!(site.ingress("web").await[0]["ip"], balancer["vip_address"]);
    assert_has(&site.floating_ips().await[0], json!({"floating_ip_address": address, "port_id": null}));
    site.settle("web", site.edit("web", json!({internal: null}), json!({"loadBalancerIP": address}))).await;
    assert_eq!(site.ingress("web").await[0]["ip"], address);

    site.remove("web").await;
    assert_eq!(site.floating_ips().await.len(), 1);
    assert_eq!(site.warnings("web").await, NOTHING);
}

async fn over_ipv6(site: &Site, subnet: &str) {
    let ports = [port("UDP", 53, 30053), port("SCTP", 3868, 30868)];
    let spec = json!({"ports": ports, "ipFamilies": ["IPv6"], "loadBalancerIP": "fd00:1::80"});
    site.settle("six", site.expose("six", json!({"enable-health-monitor": "true"}), spec)).await;
    let balancer = site.balancer("six").await;
    assert_has(&balancer, json!({"vip_address": "fd00:1::80", "vip_subnet_id": subnet}));
    assert_eq!(site.ingress("six").await[0]["ip"], "fd00:1::80");
    let mut seen = Vec::new();
    for lane in site.lanes(&balancer).await {
        seen.push(format!(
            "{}, {}, {}",
            lane.protocols(),
            text(&site.monitor(&lane).await["type"]),
            lane.targets().join(" ")
        ));
    }
    assert_eq!(
        seen,
        ["UDP 53 to UDP, UDP-CONNECT, alder fd00:1::34:30053", "SCTP 3868 to SCTP, SCTP, alder fd00:1::34:30868"]
    );
    site.remove("six").await;
    assert_eq!(site.warnings("six").await, NOTHING);
}
