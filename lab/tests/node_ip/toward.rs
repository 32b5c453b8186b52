use crate::{Host, assert_has};

async fn two_networks() -> Host {
    let host = Host::new(&["203.0.113.30/24", "10.33.0.30/24"]).await;
    host.ip("route add default via 203.0.113.1; addr add fd33::30/64 dev eth1");
    host
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_interface_that_routes_there_leads() {
    let host = two_networks().await;
    assert_eq!(host.value("--toward=10.33.0.1").await, "10.33.0.30");
    assert_eq!(host.value("--toward=198.51.100.1").await, "203.0.113.30");
    assert_eq!(host.value("--toward=fd33::1").await, "fd33::30");
    assert_eq!(host.value("--toward=fd33::1 --dual-stack").await, "fd33::30,10.33.0.30");

    host.ip("addr add 10.34.0.30/24 dev eth1; route add 10.99.0.0/16 via 10.34.0.1");
    assert_eq!(host.value("--toward=https://10.99.0.1:6443").await, "10.34.0.30");
    assert_eq!(host.net.ip("neigh show nud incomplete nud failed").unwrap(), "", "nothing was sent to it");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_answer_is_the_same_while_the_target_is_on_this_host() {
    let host = two_networks().await;
    host.ip("link add vrrp.51 up link eth1 type macvlan");
    for vip in ["10.33.0.5/32 dev eth1", "10.33.0.5/24 dev eth1", "10.33.0.5/32 dev lo", "10.33.0.5/25 dev vrrp.51"] {
        host.ip(&format!("addr add {vip}"));
        assert_eq!(host.value("--toward=10.33.0.5").await, "10.33.0.30", "{vip}");
        host.ip(&format!("addr del {vip}"));
    }
    host.ip("addr add fd33::5/64 dev eth1; addr flush dev eth1 to 10.33.0.0/24");
    host.ip("addr add 10.33.0.5/24 dev eth1; addr add 10.33.0.30/24 dev eth1");
    assert_eq!(host.value("--toward=fd33::5").await, "fd33::30");
    assert_eq!(host.value("--toward=10.33.0.5").await, "10.33.0.30", "the VIP came first");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn no_other_interface_stands_in() {
    let host = two_networks().await;
    host.ip("route add blackhole 10.98.0.0/16");
    assert_has(&host.refusal("--toward=10.98.0.1").await, "no route to 10.98.0.1");
    assert_has(&host.refusal("--toward=fd99::1").await, "no route to fd99::1");
    assert_has(&host.refusal("--toward=10.33.0.30").await, "eth1 routes to 10.33.0.30");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_tunnel_counts_when_it_is_the_way_there_but_the_pod_overlay_never() {
    let host = two_networks().await;
    host.ip("link add mesh up type vxlan id 7 dstport 4789; addr add 10.8.0.2/24 dev mesh");
    host.ip("link add flannel.1 up type vxlan id 1 dstport 8472; addr add 10.244.0.1/16 dev flannel.1");
    assert_eq!(host.value("--toward=10.8.0.1").await, "10.8.0.2");
    assert_has(&host.refusal("--toward=10.244.3.3").await, "flannel.1 routes to");
}
