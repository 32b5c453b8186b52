use mooring_lab::{Launch, wait};

use crate::{Host, assert_has, value};

/// Two NICs, a /32 VIP ahead of the host's own address, a container bridge, and temporary IPv6.
async fn crowded_host() -> Host {
    let host = Host::new(&["10.22.0.10/24", "10.21.0.5/32"]).await;
    host.sysctl("eth1/use_tempaddr", "2");
    host.ip("addr add 10.21.0.10/24 dev eth1; route add default via 10.21.0.1");
    host.ip("addr add fd21::10/64 dev eth1 mngtmpaddr; addr add fd21::dead/64 dev eth1 preferred_lft 0");
    host.ip("link add docker0 up type bridge; addr add 10.0.0.1/16 dev docker0");
    host.ip("link add veth1 up master docker0 type veth; link add flannel.1 up type vxlan id 1 dstport 8472");
    host.ip("addr add 10.244.0.0/32 dev flannel.1");
    wait::until("a temporary address", async || host.net.ip("addr").unwrap().contains("temporary")).await;
    host
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_hosts_own_address_on_the_default_route_wins() {
    let host = crowded_host().await;
    let output = host.run("").await;
    assert_eq!(output.stderr, "");
    assert_eq!(value(output), "10.21.0.10");
    assert_eq!(host.value("--dual-stack").await, "10.21.0.10,fd21::10");
    assert_eq!(host.value("--node-ips=ipv6").await, "fd21::10");
    assert_eq!(host.value("--node-ips=10.22.0.0/24").await, "10.22.0.10");
    assert_eq!(host.value("--node-ips=!nic=eth1").await, "10.22.0.10");
    assert_eq!(host.value("--node-ips=10.0.0.0/8").await, "10.21.0.10");

    let policy = "families: [ipv6, ipv4]\npools: [{nodeSelector: role=storage, prefer: [nic=eth0]}]";
    let under_policy = async |args| value(host.launch(args).arg("--policy=p").file("p", policy).run().await);
    assert_eq!(under_policy("").await, "fd21::10,10.21.0.10");
    assert_eq!(under_policy("--labels=role=storage").await, "fd21::10,10.22.0.10");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_table_gives_each_reason_and_stays_off_standard_output() {
    let output = crowded_host().await.run("--explain").await;
    for (address, reason) in [
        ("10.21.0.5/32", "looks like a VIP"),
        ("10.22.0.10/24", "earlier NIC"),
        ("10.0.0.1/16", "a virtual device"),
        ("fd21::dead/64", "deprecated"),
        ("fd21:", "a temporary address"),
    ] {
        let fits = |line: &str| line.trim_start().starts_with(address) && line.contains(reason);
        assert!(output.stderr.lines().any(fits), "{address}: {}", output.stderr);
    }
    assert_eq!(value(output), "10.21.0.10");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn saved_ip_output_gives_the_same_verdicts_as_netlink() {
    let host = crowded_host().await;
    let rows = |table: &str| table.lines().filter(|line| line.contains('/')).map(str::to_owned).collect::<Vec<_>>();
    let live = rows(&host.run("--explain").await.stderr);
    assert!(live.len() > 8, "{live:?}");
    for addresses in ["-j addr", "-d -j addr", "-p -j addr"] {
        let saved = [addresses, "-j route", "-6 -j route"].map(|command| host.net.ip(command).unwrap()).concat();
        let output = Launch::new(["explain", "--from=-"]).stdin(saved).run().await.expect_code(0);
        assert_eq!(rows(&output.stdout), live, "{addresses}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn default_routes_go_by_metric_then_index_and_need_a_carrier() {
    let host = Host::new(&["10.0.0.9/24", "10.1.0.9/24", "10.2.0.9/24"]).await;
    let output = host.run("").await;
    assert_has(&output.stderr, "no default route");
    assert_eq!(value(output), "10.0.0.9");

    host.ip("route add default via 10.0.0.1 table 7; route add default via 10.2.0.1 metric 200");
    assert_eq!(host.value("").await, "10.2.0.9");
    host.ip("route add default metric 100 nexthop via 10.2.0.1 nexthop via 10.1.0.1");
    assert_eq!(host.value("").await, "10.1.0.9");
    host.switch.ip("link set eth1 down").unwrap();
    assert_eq!(host.value("").await, "10.2.0.9");
    assert_eq!(host.value("--node-ips=nic=eth1").await, "10.2.0.9");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_vip_with_a_real_prefix_loses_in_both_families() {
    let host = Host::new(&["10.0.0.31/24"]).await;
    host.ip("addr add 10.0.0.5/24 dev eth0; addr add fd00::31/64 dev eth0; addr add fd00::5/64 dev eth0 nodad");
    host.ip("link add vrrp.51 up link eth0 type macvlan; addr add 10.0.0.4/24 dev vrrp.51");
    let output = host.run("--dual-stack").await;
    assert_eq!(output.stderr, "");
    assert_eq!(value(output), "10.0.0.31,fd00::31");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_bridge_that_holds_the_uplink_counts() {
    let host = Host::new(&["169.254.0.2/32"]).await;
    host.ip("link add virbr0 up type bridge; addr add 10.0.0.1/24 dev virbr0");
    host.ip("link add br0 up type bridge; link set eth0 master br0; addr add 10.5.0.9/24 dev br0");
    let output = host.run("--wait").await;
    assert_eq!(output.stderr, "", "no address is awaited on a port");
    assert_eq!(value(output), "10.5.0.9");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_host_with_only_a_slash_32_or_a_peer_address_uses_it() {
    let host = Host::new(&["198.51.100.44/32"]).await;
    assert_eq!(host.value("").await, "198.51.100.44");
    host.ip("addr flush dev eth0; addr add 10.3.0.2 peer 10.3.0.1 dev eth0; route add default via 10.3.0.1");
    assert_eq!(host.value("").await, "10.3.0.2");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_ipv6_only_uplink_leads_by_its_own_default_route() {
    let host = Host::new(&["fd00::9/64", "fd01::9/64"]).await;
    host.ip("-6 route add default via fd01::1");
    assert_eq!(host.value("").await, "fd01::9");
    assert_has(&host.refusal("--dual-stack").await, "no eligible IPv4 address");

    host.ip("addr add 10.0.0.9/24 dev eth0");
    assert_eq!(host.value("").await, "fd01::9");
    host.ip("route add default via 10.0.0.1");
    assert_eq!(host.value("").await, "10.0.0.9");
    assert_eq!(host.value("--node-ips=ipv6").await, "fd01::9");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_device_that_would_not_count_does_once_it_is_named() {
    let host = Host::new(&[]).await;
    host.ip("link add overlay up type vxlan id 7 dstport 4789; addr add 10.8.0.2/24 dev overlay");
    host.ip("addr add 10.255.0.9/32 dev lo");
    assert_has(&host.refusal("").await, "--node-ips nic=NAME");
    assert_eq!(host.value("--node-ips=nic=overlay").await, "10.8.0.2");
    assert_eq!(host.value("--node-ips=nic=lo").await, "10.255.0.9");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_policy_that_leaves_nothing_is_a_refusal_and_bad_usage_is_an_error() {
    let host = Host::new(&["10.0.0.9/24"]).await;
    assert_has(&host.refusal("--node-ips=!10.0.0.0/8").await, "10.0.0.9 (it is ruled out by");
    for args in ["--node-ips=eth0", "--toward=api.example", "--wait=5", "--policy=none", "--fresh", "--env-file=."] {
        assert_eq!(host.run(args).await.expect_code(2).stdout, "", "{args}");
    }
}
