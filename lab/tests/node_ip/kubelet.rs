use std::fs;
use std::time::Duration;

use mooring_lab::kubelet::Testbed;
use mooring_lab::process::Scratch;
use mooring_lab::{Launch, repository, wait};

use crate::{assert_has, value};

const VIP: &str = "10.21.0.5";

/// The words of a systemd file's last `KEY=` line.
fn setting(file: &str, key: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join("deploy/systemd").join(file)).unwrap();
    let line = text.lines().rev().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap();
    line.split_whitespace().map(str::to_owned).collect()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn logs_work_on_one_certificate_while_a_vip_comes_and_goes() {
    let (mut bed, root) = (Testbed::start().await.unwrap(), Scratch::new("root").unwrap());
    let net = bed.machine_net.clone();
    let vip = |verb| drop(net.ip(&format!("addr {verb} {VIP}/32 dev eth1")).unwrap());

    // The shipped unit's own command line and the drop-in's own file, moved under a temporary root.
    let rooted = |word: &str| word.replace("/var/", &format!("{}/var/", root.path().display()));
    let command = setting("mooring-node-ip.service", "ExecStart");
    let toward = format!("--toward={VIP}");
    let args = command[1..].iter().map(|word| rooted(word).replace("$MOORING_NODE_IP_ARGS", &toward));
    let unit = Launch::new(args).netns(&net);
    let drop_in = "kubelet.service.d/20-mooring-node-ip.conf";
    let kubelet_flag = async || {
        assert_eq!(value(unit.clone().run().await), Testbed::REACHABLE);
        let file = fs::read_to_string(rooted(&setting(drop_in, "EnvironmentFile")[0])).unwrap();
        let (variable, flag) = file.trim().split_once('=').unwrap();
        assert!(setting(drop_in, "ExecStart").contains(&format!("${variable}")));
        flag.trim_matches('"').to_owned()
    };

    vip("add");
    let flag = kubelet_flag().await;
    bed.start_kubelet(&[&flag]).await;
    let scope = bed.scope();
    let recorder = scope.record().await;
    let metal = Launch::new(["--cloud-provider=metal", "--policy=p"]).file("p", "trustNodeIPs: [10.21.0.0/24]");
    let controller = scope.start(metal).await;
    assert_eq!(scope.wait_initialised(Testbed::NODE).await.ips(), [format!("InternalIP {}", Testbed::REACHABLE)]);
    bed.run_pod("web").await;
    assert_eq!(bed.wait_logs("web").await, "hello from web\n");

    for verb in ["del", "add", "del"] {
        vip(verb);
        assert_eq!(kubelet_flag().await, flag);
        // Longer than the kubelet's status period, after which a new address would be requested.
        wait::holds(Duration::from_secs(3), "one certificate request", async || bed.csrs().await.len() == 1).await;
        assert_eq!(bed.logs("web").await.expect_code(0).stdout, "hello from web\n");
    }
    assert_eq!(recorder.primaries(Testbed::NODE).await, [Testbed::REACHABLE]);

    // The checks above can fail: a Node that does list the VIP loses its logs and asks for another certificate.
    drop(controller);
    vip("add");
    scope.set_addresses(Testbed::NODE, &[&format!("InternalIP {VIP}")]).await;
    assert_has(&bed.logs("web").await.expect_code(1).stderr, "x509: certificate is valid for");
    wait::until("a second certificate request", async || bed.csrs().await.len() > 1).await;
}
