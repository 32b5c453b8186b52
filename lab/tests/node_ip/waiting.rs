use mooring_lab::Controller;

use crate::{Host, assert_has, value};

async fn last_line(mut run: Controller) -> String {
    assert!(run.exited().await.success(), "{}", run.log());
    run.log().lines().last().unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_static_nic_does_not_win_while_the_other_awaits_its_lease() {
    let host = Host::new(&["10.22.0.10/24", "169.254.0.2/32"]).await;
    let runs =
        ["", "--node-ips=10.21.0.0/24", "--toward=10.21.0.1"].map(|args| host.start(&format!("--wait=5m {args}")));
    for run in &runs {
        run.wait_log("Waiting").await;
    }
    host.ip("route add default dev eth1; addr add 10.21.0.10/24 dev eth1 valid_lft 600 preferred_lft 600");
    for run in runs {
        assert_eq!(last_line(run).await, "10.21.0.10");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn both_families_are_awaited_through_duplicate_address_detection() {
    let host = Host::new(&["10.0.0.9/24"]).await;
    let policy = "families: [ipv4, ipv6]";
    let run = Controller::start(host.launch("--wait=5m --policy=p").file("p", policy));
    run.wait_log("no eligible IPv6 address").await;

    host.sysctl("eth0/accept_dad", "1");
    host.sysctl("eth0/dad_transmits", "200");
    host.ip("addr add fd00::bad/64 dev eth0");
    assert_has(&host.refusal("--dual-stack --explain").await, "tentative");
    host.sysctl("eth0/dad_transmits", "1");
    host.ip("addr del fd00::bad/64 dev eth0; addr add fd00::9/64 dev eth0");
    assert_eq!(last_line(run).await, "10.0.0.9,fd00::9");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn at_the_limit_a_need_fails_and_a_preference_gives_way() {
    let host = Host::new(&["10.0.0.9/24"]).await;
    assert_has(&host.refusal("--wait=300ms --dual-stack").await, "no eligible IPv6 address");
    let output = host.run("--wait=300ms --node-ips=10.7.0.0/16").await;
    assert_has(&output.stderr, "No eligible address matches");
    assert_eq!(value(output), "10.0.0.9");
}
