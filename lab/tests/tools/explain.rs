use mooring_lab::{Launch, NodeSpec};
use serde_json::{Value, json};

use crate::site::{Site, settled};
use crate::{assert_has, assert_in_manual, assert_snapshot, items, text};

fn planned(report: &Value) -> Vec<String> {
    items(&report["addresses"]).map(|entry| format!("{} {}", text(&entry["type"]), text(&entry["address"]))).collect()
}

async fn drifted_site() -> Site {
    let mut site = Site::new().await;
    site.usual_machine("worker-2", 12);
    site.add(settled("worker-2", &["172.20.0.12", "10.1.0.12"])).await;
    site
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn it_says_why_an_address_stays_and_what_a_policy_would_move() {
    let site = drifted_site().await;
    assert_snapshot("explain-kept.txt", &site.mooring("explain worker-2").await.expect_code(0).stdout);
    assert_snapshot("explain.json", &site.mooring("explain node/worker-2 -o json").await.expect_code(0).stdout);
    let output = site.run(site.launch_under("prefer: [network=workers]", "explain worker-2")).await.expect_code(0);
    assert_eq!(output.stderr, "");
    assert_in_manual(&output.stdout);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_what_if_flag_changes_the_plan_and_never_the_node() {
    let site = drifted_site().await;
    let before = site.node("worker-2").await;
    let pools = "pools: [{nodeSelector: role=edge, prefer: [nic=0]}]";
    for (flags, expected) in [
        ("", &["172.20.0.12", "10.1.0.12"][..]),
        ("--node-ip 10.1.0.12", &["10.1.0.12"]),
        ("--node-ip 10.1.0.12 --publish all", &["10.1.0.12", "172.20.0.12"]),
        ("--node-ips !network=storage", &["10.1.0.12"]),
        ("--labels role=edge", &["10.1.0.12", "172.20.0.12"]),
    ] {
        let launch = site.launch_under(pools, &format!("explain worker-2 -o json {flags}"));
        let mut expected: Vec<String> = expected.iter().map(|ip| format!("InternalIP {ip}")).collect();
        expected.push("Hostname worker-2".to_owned());
        assert_eq!(planned(&site.run(launch).await.expect_code(0).json()), expected, "{flags}");
    }
    let table = site.mooring("explain worker-2 --node-ip 10.1.0.12").await.stdout;
    assert_has(&table, "This supposes that kubelet has --node-ip=10.1.0.12. It has no --node-ip");
    assert_eq!(site.node("worker-2").await, before);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_fix_for_a_refusal_works_as_it_is_printed() {
    let mut site = Site::new().await;
    site.usual_machine("maple", 44);
    site.add(NodeSpec::new("maple").pin("10.50.0.44")).await;
    let line = "explain maple --cloud-provider=metal";
    let table = site.mooring(line).await.expect_code(1).stdout;
    assert_snapshot("explain-refused.txt", &table);
    let report = site.mooring(&format!("{line} -o json")).await.expect_code(1).json();
    assert_eq!((&report["addresses"], &report["refusal"]["code"]), (&json!([]), &json!("NodeIPRefused")));

    let policy = table.split('"').nth(1).unwrap();
    let _controller = site.start(site.launch_under(policy, "--cloud-provider=metal")).await;
    site.wait_ips("maple", &["InternalIP 10.50.0.44"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn it_plans_exactly_what_the_controller_then_writes() {
    let mut site = Site::new().await;
    site.usual_machine("pinned", 11);
    site.usual_machine("learner", 12);
    site.machine("shares-a", &["backup 172.21.0.5/24 172.21.0.31/24"]);
    site.machine("shares-b", &["backup 172.21.0.5/24 172.21.0.32/24"]);
    site.add(settled("pinned", &["172.20.0.11"]).pin("172.20.0.11")).await;
    let policy = "learnNetwork: true";
    let new = [("learner", "learnt-network"), ("shares-a", "suspected-vip"), ("shares-b", "suspected-vip")];
    for (name, _) in new {
        site.add(NodeSpec::new(name)).await;
    }
    let mut plans = Vec::new();
    for (name, reason) in new {
        let report =
            site.run(site.launch_under(policy, &format!("explain {name} -o json"))).await.expect_code(0).json();
        assert_eq!(report["candidates"][0]["reasonCode"], reason, "{name}");
        plans.push((name, planned(&report)));
    }
    let _controller = site.start(site.launch_under(policy, "--cloud-provider=metal")).await;
    for (name, plan) in plans {
        assert_eq!(site.wait_initialised(name).await.addresses(), plan);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_with_no_machine_is_flagged_and_an_unknown_name_gets_the_nearest() {
    let site = drifted_site().await;
    site.add(settled("unlisted", &["10.1.0.99"])).await;
    assert_has(&site.mooring("explain unlisted").await.expect_code(1).stdout, "The provider has no machine for it");
    assert_eq!(site.mooring("explain unlisted -o json").await.expect_code(1).json()["hold"]["code"], "MachineNotFound");
    assert_has(&site.mooring("explain worker-2 -l a=b").await.expect_code(1).stdout, "do not match --node-selector");
    for name in ["worker2", "WORKER-2.example.com", "172.20.0.12"] {
        let output = site.mooring(&format!("explain {name}")).await.expect_code(2);
        assert_has(&output.stderr, "did you mean \"worker-2\"?");
    }
    assert_has(&site.mooring("explain inventory.yaml").await.expect_code(2).stderr, "put --from before it");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn output_has_colour_on_a_terminal_and_nowhere_else() {
    let site = drifted_site().await;
    // `script` gives the command a pseudo-terminal.
    let on_terminal = |columns: u16, command: &str| {
        let line = format!("stty cols {columns} rows 50; \"$MOORING\" {command} --cloud-config=inventory.yaml");
        let launch = Launch::new(["-qec", &line, "/dev/null"]).program("script").env("TERM", "xterm");
        launch.env("MOORING", Launch::binary().to_string_lossy()).file("inventory.yaml", site.inventory())
    };
    // Progress is rewritten in place, and appears only on a slow machine.
    let shown = async |launch| site.run(launch).await.stdout.rsplit("\r\x1b[K").next().unwrap().replace("\r\n", "\n");
    for (command, coloured) in [("explain worker-2", "\x1b[32mprimary"), ("audit", "\x1b[33mwarning")] {
        let piped = site.run(site.launch(command).env("TERM", "xterm")).await.stdout;
        assert!(!piped.contains('\x1b'), "{piped:?}");
        assert_has(&shown(on_terminal(500, command)).await, coloured);
        assert_eq!(shown(on_terminal(500, command).env("NO_COLOR", "1")).await, piped);
    }
    serde_json::from_str::<Value>(&shown(on_terminal(80, "audit -o json")).await).unwrap();
    assert_snapshot("audit-80-columns.txt", &shown(on_terminal(80, "audit").env("NO_COLOR", "1")).await);
}
