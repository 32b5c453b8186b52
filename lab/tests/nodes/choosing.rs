//! What a new Node gets.

use serde_json::json;

use crate::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_new_node_gets_addresses_provider_id_and_labels_in_two_writes() {
    let scope = Scope::new().await;
    let (name, recorder) = (scope.name("ash"), scope.record().await);
    scope.add(NodeSpec::new(&name).taint("example.com/other")).await;
    let nics = "[{addresses: [10.1.0.34/24]}, {addresses: [10.128.0.34/24]}]";
    let machines = format!("machines: [{{name: {name}, region: ams, zone: rack-4, type: r650, nics: {nics}}}]");
    let launch = metal(&[], "{}").file("inventory.yaml", machines).args(["--node-labels", "\"team=blue\""]);
    let controller = scope.start(launch).await;

    let node = scope.wait_initialised(&name).await;
    assert_eq!(node.addresses(), ["InternalIP 10.1.0.34", "InternalIP 10.128.0.34", &format!("Hostname {name}")]);
    assert_eq!(node.provider_id(), Some(&*format!("metal://{name}")));
    assert_eq!(node.taints(), ["example.com/other"]);
    let keys = ["topology.kubernetes.io/region", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"];
    assert_eq!(keys.map(|key| node.label(key)), ["ams", "rack-4", "r650"].map(Some));
    assert_eq!(node.label("team"), Some("blue"));
    assert!(scope.wait_event(&name, "Synced").await.message.contains("on an earlier NIC than 10.128.0.34"));

    refreshes(&controller, 10).await;
    let written: Vec<_> = controller.node_writes().into_iter().map(|write| (write.resource, write.code)).collect();
    assert_eq!(written, [("nodes/status".to_owned(), 200), ("nodes".to_owned(), 200)]);
    assert_eq!(scope.events(&name).await.len(), 1);
    recorder.assert_never_untainted_without_addresses().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_pin_leads_alone_or_with_nothing_dropped() {
    let scope = Scope::new().await;
    let name = scope.name("elm");
    scope.add(NodeSpec::new(&name).pin("10.1.0.5")).await;
    let launch = metal(&[(&name, STORAGE_FIRST)], "{}");
    let mut controller = scope.start(launch.clone()).await;
    assert_eq!(scope.wait_initialised(&name).await.ips(), ["InternalIP 10.1.0.5", "ExternalIP 203.0.113.5"]);
    controller.stop().await;

    let _controller = scope.start(launch.arg("--publish=all")).await;
    let all = ["InternalIP 10.1.0.5", "InternalIP 172.20.0.5", "InternalIP 172.21.0.5", "ExternalIP 203.0.113.5"];
    scope.wait_ips(&name, &all).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn one_rule_serves_a_bare_metal_pool() {
    let scope = Scope::new().await;
    let nics =
        |n| format!("[{{addresses: [203.0.113.{n}]}}, {{addresses: [10.33.0.{n}]}}, {{addresses: [172.22.0.{n}]}}]");
    let (first, next) = (scope.name("gorse"), scope.name("next"));
    let policy = "internal: 10.33.0.0/24\nexternal: 203.0.113.0/24";
    let controller = scope.start(metal(&[(&first, &nics(30))], policy)).await;
    scope.add(NodeSpec::new(&first)).await;
    assert_eq!(scope.wait_initialised(&first).await.ips(), ["InternalIP 10.33.0.30", "ExternalIP 203.0.113.30"]);

    scope.add(NodeSpec::new(&next)).await;
    assert_eq!(scope.wait_event(&next, "MachineNotFound").await.kind, "Warning");
    controller.write_file("inventory.yaml", inventory(&[(&first, &nics(30)), (&next, &nics(31))]));
    assert_eq!(scope.wait_initialised(&next).await.ips(), ["InternalIP 10.33.0.31", "ExternalIP 203.0.113.31"]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_pin_that_the_provider_cannot_see_needs_trust_and_must_be_no_other_node_s() {
    let scope = Scope::new().await;
    let [maple, copycat] = ["maple", "copycat"].map(|short| scope.name(short));
    let machines = [(&*maple, "[{public: [198.51.100.44]}]"), (&*copycat, "[{public: [198.51.100.45]}]")];
    let before = scope.add(NodeSpec::new(&maple).pin("10.50.0.44")).await;
    let controller = scope.start(metal(&machines, "{}")).await;

    let refusal = scope.wait_event(&maple, "NodeIPRefused").await;
    for part in ["10.50.0.44", "198.51.100.44", "trustNodeIPs"] {
        assert!(refusal.kind == "Warning" && refusal.message.contains(part), "{part}: {refusal:?}");
    }
    refreshes(&controller, 3).await;
    let refused = scope.node(&maple).await;
    assert_eq!((refused.addresses(), &refused["spec"]), (before.addresses(), &before["spec"]));
    assert_eq!((refused.address_problem(), scope.events(&maple).await.len()), (Some("NodeIPRefused"), 1));

    controller.write_file("policy.yaml", "trustNodeIPs: [10.50.0.0/24]");
    assert_eq!(scope.wait_initialised(&maple).await.ips(), ["InternalIP 10.50.0.44", "ExternalIP 198.51.100.44"]);
    scope.add(NodeSpec::new(&copycat).pin("10.50.0.44")).await;
    assert!(scope.wait_event(&copycat, "NodeIPRefused").await.message.contains(&maple));
    assert!(!scope.node(&copycat).await.is_initialised());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn one_pin_on_a_dual_stack_node_gives_what_the_pool_asks_for() {
    let scope = Scope::new().await;
    let policy = "pools:
      - {nodeSelector: mode=dual, families: [ipv4, ipv6]}
      - {nodeSelector: mode=all, families: [ipv4, ipv6], publish: all}";
    let cases = [
        ("dual", "10.51.0.N", &["10.51.0.N", "2001:db8:51::N"][..]),
        ("all", "10.51.0.N", &["10.51.0.N", "2001:db8:51::N", "10.51.8.N"]),
        ("stock", "10.51.0.N", &["10.51.0.N"]),
        ("pair", "2001:db8:51::N,10.51.0.N", &["2001:db8:51::N", "10.51.0.N"]),
    ];
    let own = |text: &str, index: usize| text.replace('N', &(index + 1).to_string());
    let nics = r#"[{addresses: [10.51.0.N/24, "2001:db8:51::N/64"]}, {addresses: [10.51.8.N/24]}]"#;
    let machines: Vec<_> =
        cases.iter().enumerate().map(|(index, case)| (scope.name(case.0), own(nics, index))).collect();
    let listed: Vec<_> = machines.iter().map(|(name, nics)| (&**name, &**nics)).collect();
    let _controller = scope.start(metal(&listed, policy)).await;
    for (index, (mode, pin, expected)) in cases.into_iter().enumerate() {
        scope.add(NodeSpec::new(&scope.name(mode)).label("mode", mode).pin(&own(pin, index))).await;
        let expected: Vec<_> = expected.iter().map(|ip| format!("InternalIP {}", own(ip, index))).collect();
        assert_eq!(scope.wait_initialised(&scope.name(mode)).await.ips(), expected, "{mode}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_changed_annotation_or_pin_acts_without_a_refresh() {
    let scope = Scope::new().await;
    let (name, annotation) = (scope.name("fir"), "mooring.node.cluster.x-k8s.io/node-ips");
    scope.add(NodeSpec::new(&name).annotation(annotation, "netwrok=backup")).await;
    let launch = metal(&[(&name, STORAGE_FIRST)], "{}").arg("--node-status-update-frequency=1h");
    let _controller = scope.start(launch).await;
    assert!(scope.wait_event(&name, "InvalidAnnotation").await.message.contains("network=VALUE"));

    scope.annotate(&name, annotation, Some("network=backup")).await;
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("172.21.0.5"));
    scope.annotate(&name, mooring_lab::PIN_ANNOTATION, Some("10.1.0.5")).await;
    scope.wait_ips(&name, &["InternalIP 10.1.0.5", "ExternalIP 203.0.113.5"]).await;
    assert!(scope.wait_event(&name, "PrimaryAddressChanged").await.message.contains("from 172.21.0.5 to 10.1.0.5"));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn nodes_outside_the_selector_or_of_another_provider_are_left_alone() {
    let scope = Scope::new().await;
    let [ours, unselected, foreign] = ["ours", "unselected", "foreign"].map(|short| scope.name(short));
    scope.add(NodeSpec::new(&ours).label("site", "ams")).await;
    scope.add(NodeSpec::new(&unselected)).await;
    scope.add(NodeSpec::new(&foreign).label("site", "ams").provider_id("gce://p/z/i")).await;
    let machines = [(&*ours, "[{addresses: [10.2.0.1]}]"), (&*unselected, "[{addresses: [10.2.0.2]}]")];
    let selector = format!("--node-selector={},site in (ams)", scope.selector());
    let controller = scope.start(metal(&machines, "{}").arg(selector)).await;
    scope.wait_initialised(&ours).await;
    refreshes(&controller, 3).await;
    assert!(controller.node_writes().iter().all(|write| write.name == ours));
    assert_eq!(scope.events(&foreign).await, []);

    scope.patch_node(&unselected, json!({"metadata": {"labels": {"site": "ams"}}})).await;
    assert_eq!(scope.wait_initialised(&unselected).await.primary(), Some("10.2.0.2"));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_does_not_move_to_another_node_s_primary_but_two_may_swap() {
    let scope = Scope::new().await;
    let [ash, elm] = ["ash", "elm"].map(|short| scope.name(short));
    let (one, twelve) = ("[{addresses: [10.71.0.1]}]", "[{addresses: [10.71.0.12]}]");
    let controller = scope.start(metal(&[(&ash, one), (&elm, twelve)], "{}")).await;
    for name in [&ash, &elm] {
        scope.add(NodeSpec::new(name)).await;
        scope.wait_initialised(name).await;
    }

    controller.write_file("inventory.yaml", inventory(&[(&ash, one), (&elm, one)]));
    let held = scope.wait_event(&elm, "PrimaryAddressTaken").await;
    assert!(held.kind == "Warning" && held.message.contains(&ash), "{held:?}");
    assert_eq!(scope.node(&elm).await.primary(), Some("10.71.0.12"));

    controller.write_file("inventory.yaml", inventory(&[(&ash, twelve), (&elm, one)]));
    scope.wait_ips(&elm, &["InternalIP 10.71.0.1"]).await;
    scope.wait_ips(&ash, &["InternalIP 10.71.0.12"]).await;
}
