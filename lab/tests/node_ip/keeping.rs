use std::fs;
use std::os::unix::fs::MetadataExt;

use mooring_lab::process::Scratch;

use crate::{Host, assert_has, value};

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_earlier_choice_stays_until_it_is_invalid_or_overruled() {
    let (host, dir) = (Host::new(&["10.0.0.9/24", "10.1.0.9/24"]).await, Scratch::new("env").unwrap());
    let path = dir.write("kubelet", "# ours\nKUBELET_EXTRA_ARGS=\"--v=2\"\n").unwrap();
    let args = format!("--env-file={} --env-var=KUBELET_EXTRA_ARGS", path.display());
    host.ip("route add default via 10.1.0.1");
    assert_eq!(host.value(&args).await, "10.1.0.9");
    assert_eq!(fs::read_to_string(&path).unwrap(), "# ours\nKUBELET_EXTRA_ARGS=\"--node-ip=10.1.0.9 --v=2\"\n");
    let inode = fs::metadata(&path).unwrap().ino();

    host.ip("route replace default via 10.0.0.1");
    let output = host.run(&args).await;
    assert_has(&output.stderr, "--fresh would choose 10.0.0.9");
    assert_eq!(value(output), "10.1.0.9");
    host.switch.ip("link set eth1 down").unwrap();
    assert_eq!(host.value(&args).await, "10.1.0.9", "a pulled cable moves nothing");
    host.switch.ip("link set eth1 up").unwrap();
    host.ip("addr flush dev eth1");
    assert_has(&host.refusal(&args).await, "The earlier choice 10.1.0.9 is missing");
    assert_eq!(fs::metadata(&path).unwrap().ino(), inode, "never rewritten");

    assert_eq!(host.value(&format!("{args} --fresh")).await, "10.0.0.9");
    host.ip("addr add 10.1.0.9/24 dev eth1");
    assert_eq!(host.value(&format!("{args} --node-ips=nic=eth1")).await, "10.1.0.9");
    host.ip("addr flush dev eth1; addr add 10.1.0.77/24 dev eth1");
    let output = host.run(&format!("{args} --toward=10.1.0.1")).await;
    assert_has(&output.stderr, "moves from 10.1.0.9 to 10.1.0.77");
    assert_has(&fs::read_to_string(&path).unwrap(), "\"--node-ip=10.1.0.77 --v=2\"");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_reboot_waits_for_the_earlier_pair() {
    let (host, dir) = (Host::new(&["10.0.0.9/24"]).await, Scratch::new("env").unwrap());
    let text = "KUBELET_NODE_IP_ARGS=--node-ip=fd00::20,10.0.0.9\n";
    let path = dir.write("node-ip.env", text).unwrap();
    host.ip("addr add fd00::aaaa/64 dev eth0 valid_lft 600 preferred_lft 600");
    let mut run = host.start(&format!("--wait=5m --env-file={}", path.display()));
    run.wait_log("The earlier choice fd00::20 is missing").await;
    host.ip("addr add fd00::20/64 dev eth0");
    assert!(run.exited().await.success());
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_choice_on_a_tunnel_outlives_the_route_that_led_to_it() {
    let (host, dir) = (Host::new(&["10.0.0.9/24"]).await, Scratch::new("env").unwrap());
    let args = format!("--toward=10.99.0.1 --env-file={}/new/node-ip.env", dir.path().display());
    host.ip("link add mesh up type vxlan id 7 dstport 4789; addr add 10.8.0.2/24 dev mesh");
    host.ip("route add default via 10.0.0.1; route add 10.99.0.0/16 via 10.8.0.1");
    assert_eq!(host.value(&args).await, "10.8.0.2");
    host.ip("route del 10.99.0.0/16");
    assert_eq!(host.value(&args).await, "10.8.0.2");
}
