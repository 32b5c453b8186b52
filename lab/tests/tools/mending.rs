//! What `audit` recommends is handed to the real controller.

use mooring_lab::NodeSpec;
use serde_json::{Value, json};

use crate::site::{Site, settled};
use crate::{assert_has, findings, items, text};

fn first_finding<'a>(report: &'a Value, name: &str) -> &'a Value {
    &items(&report["nodes"]).find(|node| node["name"] == name).unwrap()["findings"][0]
}

/// Runs the controller under a policy until these Nodes lead as given, and audits the outcome.
async fn assert_mends(site: &Site, policy: &str, primaries: &[(&str, &str)]) {
    // The guards only delay the outcome, and have a suite of their own.
    let indent = &policy[..policy.len() - policy.trim_start().len()];
    let unguarded = format!("{policy}\n{indent}moves: {{when: immediately}}");
    let _controller = site.start(site.launch_under(&unguarded, "--cloud-provider=metal")).await;
    for &(name, ip) in primaries {
        site.wait_node(name, ip, |node| node.is_initialised() && node.primary() == Some(ip)).await;
    }
    site.run(site.launch_under(policy, "audit")).await.expect_code(0);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_line_for_a_drifted_node_moves_that_node_and_no_other() {
    let mut site = Site::new().await;
    site.usual_machine("right", 11);
    site.usual_machine("drifted", 12);
    site.add(settled("right", &["10.1.0.11"])).await;
    site.add(settled("drifted", &["172.20.0.12"])).await;
    let report = site.mooring("audit -o json").await.expect_code(1).json();
    let line = text(&first_finding(&report, "drifted")["policy"]);
    assert_eq!(line, "prefer: [network=workers]");

    let recorder = site.record().await;
    assert_mends(&site, line, &[("drifted", "10.1.0.12")]).await;
    assert_eq!(recorder.primaries("right").await, ["10.1.0.11"]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_line_for_a_node_whose_peers_agree_with_it_moves_none() {
    let mut site = Site::new().await;
    site.usual_machine("drifted", 11);
    site.machine("storage-first", &["storage 172.20.0.12/24", "workers 10.1.0.12/24"]);
    site.add(settled("drifted", &["172.20.0.11"])).await;
    site.add(settled("storage-first", &["172.20.0.12"])).await;
    let report = site.mooring("audit -o json").await.expect_code(1).json();
    let line = text(&first_finding(&report, "drifted")["policy"]);
    assert_eq!(line, "prefer: [network=storage]");
    assert_mends(&site, line, &[("drifted", "172.20.0.11"), ("storage-first", "172.20.0.12")]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_line_for_a_vip_takes_it_off_the_node() {
    for (vip, code) in [("10.1.0.5/32", "PrimaryLooksLikeVIP"), ("10.1.0.5/24", "PrimaryIsServiceAddress")] {
        let mut site = Site::new().await;
        site.machine("a", &[&format!("workers {vip} 10.1.0.31/24")]);
        site.add(settled("a", &["10.1.0.5", "10.1.0.31"])).await;
        if code == "PrimaryIsServiceAddress" {
            site.add_service("ingress", "10.1.0.5", &[]).await;
        }
        let report = site.mooring("audit -o json").await.expect_code(1).json();
        assert_eq!(findings(&report), [format!("a warning {code}")]);
        assert_mends(&site, text(&first_finding(&report, "a")["policy"]), &[("a", "10.1.0.31")]).await;
        assert_eq!(site.node("a").await.ips(), ["InternalIP 10.1.0.31"]);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_policy_that_the_pins_imply_does_what_it_claims() {
    let mut site = Site::new().await;
    for (host, name) in (11..).zip(["pinned", "agrees", "differs", "new"]) {
        site.usual_machine(name, host);
    }
    site.add(settled("pinned", &["172.20.0.11"]).pin("172.20.0.11")).await;
    site.add(settled("agrees", &["172.20.0.12"])).await;
    site.add(settled("differs", &["10.1.0.13"])).await;
    let report = site.mooring("audit -o json").await.expect_code(1).json();
    let policy = "prefer: [network=storage]";
    let claim = json!({"policy": policy, "pinnedNodes": 1, "reproduced": 1, "moves": ["differs"]});
    assert_eq!(report["suggestedPolicy"], claim);
    assert_has(text(&first_finding(&report, "agrees")["fix"]), "its peers agree with the present address");

    // The block is pasted as it is printed, with its indent and its comment.
    let table = site.mooring("audit -o wide").await.stdout;
    let block = table.split_once("imply:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let recorder = site.record().await;
    site.add(NodeSpec::new("new")).await;
    assert_mends(&site, block, &[("differs", "172.20.0.13"), ("new", "172.20.0.14")]).await;
    assert_eq!(recorder.primaries("agrees").await, ["172.20.0.12"]);
    let unpinned = site.run(site.launch_under(block, "explain pinned --node-ip= -o json")).await.json();
    assert_eq!(unpinned["fresh"][0]["address"], "172.20.0.11");
}
