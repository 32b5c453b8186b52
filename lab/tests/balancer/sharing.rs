//! An owner and a guest that terminates TLS, on one load balancer.

use super::*;
use crate::octavia::{assert_has, stock_name};

const CERTIFICATE: &str = "default-tls-container-ref";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_guest_with_tls_outlives_the_owner_and_takes_the_load_balancer_along() {
    let site = Site::new().await;
    let workers = site.project.network("workers", &["10.1.0.0/24"]).await;
    let nics = [(&workers, ["10.1.0.34"].as_slice())];
    let (alder, public) = tokio::join!(site.boot("alder", &nics), site.way_out(&workers, &["203.0.113.0/24"]));
    site.join(&alder).await;
    let _controller = site.start(site.launch(&format!("floating-network-id = {}", public.id))).await;
    site.settle("owner", site.expose("owner", json!({}), json!({"ports": [port("TCP", 80, 30080)]}))).await;
    let balancer = site.balancer("owner").await;

    let reference = |name: &str| format!("http://127.0.0.1/v1/secrets/{name}");
    let ports = json!({"ports": [port("TCP", 443, 30443)]});
    site.settle("guest", site.expose("guest", json!({ID: balancer["id"]}), ports)).await;
    assert_eq!(site.ingress("guest").await, site.ingress("owner").await);
    site.settle(
        "guest",
        site.edit("guest", json!({CERTIFICATE: reference("a"), "x-forwarded-for": "true"}), json!({})),
    )
    .await;
    let lanes = site.lanes(&balancer).await;
    assert_eq!(
        lanes.iter().map(|lane| lane.protocols()).collect::<Vec<_>>(),
        ["TCP 80 to TCP", "TERMINATED_HTTPS 443 to HTTP"]
    );
    let tls = json!({"default_tls_container_ref": reference("a"), "insert_headers": {"X-Forwarded-For": "true"}});
    assert_has(&lanes[1].listener, tls);

    site.remove("owner").await;
    site.settle("guest", site.edit("guest", json!({CERTIFICATE: reference("b"), "x-forwarded-for": null}), json!({})))
        .await;
    let lane = site.only_lane(&balancer).await;
    let renewed =
        json!({"id": lanes[1].listener["id"], "default_tls_container_ref": reference("b"), "insert_headers": {}});
    assert_has(&lane.listener, renewed);
    assert_eq!(lane.targets(), ["alder 10.1.0.34:30443"]);
    assert_eq!(site.balancer("owner").await["tags"], json!([stock_name("guest")]));
    assert_eq!(site.floating_ips().await[0]["port_id"], balancer["vip_port_id"]);
    assert_eq!(site.warnings("guest").await, NOTHING);

    site.remove("guest").await;
    site.assert_nothing_is_left().await;
}
