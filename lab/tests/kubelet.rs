//! What the order of a Node's addresses does to a real kubelet and its pods.
//!
//! needs: kubelet

use std::time::Duration;

use mooring_lab::kubelet::Testbed;
use mooring_lab::{Launch, Node, rights, wait};

const POLICY: &str = "prefer: [network=cluster]\n";

fn metal() -> Launch {
    let (node, unreachable, reachable) = (Testbed::NODE, Testbed::UNREACHABLE, Testbed::REACHABLE);
    let inventory = format!(
        "machines:
  - name: {node}
    nics:
      - {{name: eth0, network: storage, addresses: [{unreachable}/24]}}
      - {{name: eth1, network: cluster, addresses: [{reachable}/24]}}
"
    );
    Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml"]).file("inventory.yaml", inventory)
}

fn preferring_the_reachable_network() -> Launch {
    metal().arg("--policy=policy.yaml").file("policy.yaml", POLICY)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn logs_fail_while_the_unreachable_address_leads_and_work_under_a_policy() {
    let mut bed = Testbed::start().await.unwrap();
    let scope = bed.scope();
    let [unreachable, reachable] = [Testbed::UNREACHABLE, Testbed::REACHABLE].map(|ip| format!("InternalIP {ip}"));
    assert!(!bed.start_kubelet(&[]).await.is_initialised());

    // With no policy, attach order puts the storage network first.
    let controller = scope.start(metal()).await;
    scope.wait_ips(Testbed::NODE, &[&unreachable, &reachable]).await;
    bed.run_pod("web").await;
    wait::until("a certificate request to approve", async || bed.approve_csrs().await > 0).await;
    let failure = bed.logs("web").await.expect_code(1).stderr;
    assert!(failure.contains(Testbed::UNREACHABLE) && failure.contains("network is unreachable"), "{failure}");
    drop(controller);

    let _controller = scope.start(preferring_the_reachable_network()).await;
    scope.wait_ips(Testbed::NODE, &[&reachable, &unreachable]).await;
    assert_eq!(bed.wait_logs("web").await, "hello from web\n");
    assert_eq!(bed.csrs().await.len(), 1, "reordering needs no new certificate");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_first_pod_gets_the_right_address_and_a_kubelet_restart_moves_nothing() {
    let mut bed = Testbed::start().await.unwrap();
    let scope = bed.scope();
    let recorder = scope.record().await;
    let controller = scope.start(preferring_the_reachable_network()).await;

    bed.start_kubelet(&[]).await;
    scope.wait_initialised(Testbed::NODE).await;
    // The kubelet asks for a certificate once it has seen its addresses.
    wait::until("a certificate request", async || !bed.csrs().await.is_empty()).await;
    assert_eq!(bed.run_pod("first").await["status"]["podIP"], Testbed::REACHABLE);
    assert_eq!(bed.wait_logs("first").await, "hello from first\n");

    bed.start_kubelet(&[]).await;
    assert_eq!(bed.wait_logs("first").await, "hello from first\n");
    assert_eq!(recorder.primaries(Testbed::NODE).await, [Testbed::REACHABLE]);
    recorder.assert_never_untainted_without_addresses().await;
    // A write that lost a race with the kubelet is refused and repeated.
    assert_eq!(controller.node_writes().iter().filter(|write| write.code == 200).count(), 2);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_policy_for_a_network_out_of_reach_moves_nothing_until_it_is_reachable_and_undo_goes_back() {
    let mut bed = Testbed::start().await.unwrap();
    let scope = bed.scope();
    let recorder = scope.record().await;
    let controller = scope.start(preferring_the_reachable_network()).await;
    bed.start_kubelet(&[]).await;
    scope.wait_initialised(Testbed::NODE).await;
    bed.run_pod("web").await;
    assert_eq!(bed.wait_logs("web").await, "hello from web\n");

    controller.write_file("policy.yaml", "prefer: [network=storage]\n");
    let warning = scope.wait_event(Testbed::NODE, "NewAddressUnreachable").await;
    assert!(warning.message.contains("at 10.21.0.10:10250 but not at 10.22.0.10:10250"), "{warning:?}");
    scope.wait_node(Testbed::NODE, "the condition", |node| node.address_problem().is_some()).await;
    // Longer than the kubelet's status period, in which it could have dropped the condition.
    wait::holds(Duration::from_secs(4), "logs work while the move is held", async || {
        bed.logs("web").await.code == 0 && scope.node(Testbed::NODE).await.address_problem().is_some()
    })
    .await;
    assert_eq!(recorder.primaries(Testbed::NODE).await, [Testbed::REACHABLE]);

    bed.control_net.ip(&format!("route add 10.22.0.0/24 via {}", Testbed::REACHABLE)).unwrap();
    let has_moved = |node: &Node| node.primary() == Some(Testbed::UNREACHABLE) && node.address_problem().is_none();
    scope.wait_node(Testbed::NODE, "its move", has_moved).await;
    assert_eq!(bed.wait_logs("web").await, "hello from web\n");

    controller.write_file("policy.yaml", "{}\n");
    wait::until("the reload", async || controller.count_log("Reloaded the policy") == 2).await;
    scope.run(Launch::new(["undo", Testbed::NODE, "--yes"])).await.expect_code(0);
    let primaries = recorder.primaries(Testbed::NODE).await;
    assert_eq!(primaries, [Testbed::REACHABLE, Testbed::UNREACHABLE, Testbed::REACHABLE]);
    assert_eq!(bed.wait_logs("web").await, "hello from web\n");
    assert_eq!(bed.csrs().await.len(), 1, "the Events said that no new certificate is needed");
}

/// Waits until `audit --probe` has just these causes about the kubelet.
async fn wait_probe(bed: &Testbed, launch: &Launch, expected: &[&str]) {
    wait::value(&format!("the probe to find {expected:?}"), async || {
        let report = bed.scope().run(launch.clone()).await.json();
        let codes = report["causes"].as_array().unwrap().iter().map(|cause| cause["code"].as_str().unwrap());
        let is_of_probe = |code: &&str| ["Kubelet", "Certificate", "Probe"].iter().any(|word| code.starts_with(word));
        if codes.filter(is_of_probe).eq(expected.iter().copied()) { Ok(()) } else { Err(report.to_string()) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_probe_tells_a_wrong_address_from_a_certificate_that_lacks_it_and_from_a_missing_right() {
    let mut bed = Testbed::start().await.unwrap();
    let scope = bed.scope();
    let audit = Launch::new(["audit", "--probe", "-o", "json"]).with(metal());
    let give = async |ip: &str| scope.set_addresses(Testbed::NODE, &[&format!("InternalIP {ip}")]).await;
    bed.start_kubelet(&[]).await;
    let controller = scope.start(metal()).await;
    scope.wait_node(Testbed::NODE, "Ready", |node| node.is_initialised() && node.is_ready()).await;
    drop(controller);
    wait_probe(&bed, &audit, &["KubeletUnreachable"]).await;

    give(Testbed::REACHABLE).await;
    wait_probe(&bed, &audit, &["CertificateUnusable"]).await;
    wait::until("a certificate request to approve", async || bed.approve_csrs().await > 0).await;
    wait_probe(&bed, &audit, &[]).await;

    let reader = rights::account(&scope, vec![rights::rule("", "nodes", "get list")]).await;
    wait_probe(&bed, &audit.clone().service_account(rights::NAMESPACE, &reader), &["ProbeForbidden"]).await;

    bed.machine_net.ip("address add 10.21.0.77/24 dev eth1").unwrap();
    give("10.21.0.77").await;
    wait_probe(&bed, &audit, &["CertificateLacksAddress"]).await;
}
