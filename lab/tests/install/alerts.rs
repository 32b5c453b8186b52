//! The alert rules.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use mooring_lab::process::{Process, Scratch};
use mooring_lab::{Launch, tools};
use serde_json::json;

use crate::chart::{self, helm, values};

const NONE: &str = "0x70";

/// Panics unless a scrape has a sample of every metric that a rule reads.
pub fn assert_their_metrics_are_in(scrape: &str) {
    let rules = fs::read_to_string(chart::dir().join("alerts.yaml")).unwrap();
    let expressions: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("expr:")).collect();
    assert_eq!(expressions.len(), rules.matches("- alert:").count());
    for expression in expressions {
        let (before, _) = expression.split_once("{TARGET}").expect("every rule is limited to its own release");
        let metric = before.rsplit(['(', ' ']).next().unwrap();
        assert!(scrape.lines().any(|line| line.split(['{', ' ']).next() == Some(metric)), "no {metric} in\n{scrape}");
    }
}

/// Debian's, since conda-forge's Prometheus comes without it.
fn promtool() -> PathBuf {
    let unpacked = tools::cached("promtool", &["prometheus"], |dir| {
        let downloads = Scratch::new("promtool")?;
        let script = r#"apt-get download prometheus && dpkg --extract prometheus_*.deb "$0""#;
        Process::run("install-promtool", Command::new("sh").args(["-c", script]).arg(dir).current_dir(downloads.path()))
    });
    unpacked.unwrap().join("usr/bin/promtool")
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn prometheus_fires_each_alert_on_its_fault_and_none_on_a_healthy_pair() {
    let values = values("aws", json!({"metrics": {"enabled": true, "alerts": {"enabled": true}}}));
    let args = ["template", "mooring", "--namespace=kube-system", "--show-only=templates/metrics.yaml"];
    let manifests = helm(&args, values).await.expect_code(0).stdout;
    let rules = &manifests[manifests.find("  groups:").unwrap()..];

    let series = |metric: &str, pod: &str, values: &str| {
        let series = format!(r#"{metric}{{job="mooring",namespace="kube-system",pod="{pod}"}}"#);
        json!({"series": series, "values": values})
    };
    // Each alert with its metric, and 70 minutes of that in health and in the fault.
    let faults = [
        ("MooringNoLeader", "mooring_leader", "1x70", NONE),
        ("MooringServicesUnserved", "mooring_services_unserved", NONE, "1x70"),
        ("MooringNodesWaiting", "mooring_nodes_waiting", NONE, "1x70"),
        ("MooringNodesRefused", "mooring_nodes_refused", NONE, "1x70"),
        ("MooringSecondWriter", "mooring_nodes_contested", NONE, "1x70"),
        ("MooringDeletionsHeld", "mooring_node_deletions_held", NONE, "1x70"),
        ("MooringMachinesUnseen", "mooring_machines_unseen", NONE, "3x70"),
        ("MooringCloudDataOld", "mooring_cloud_data_age_seconds", "60x70", "1000x70"),
        ("MooringConfigBroken", "mooring_config_stale", NONE, "1x70"),
        ("MooringMovesHalted", "mooring_moves_halted", "1x60 0x10", "0x68 1 1"),
        // A rollout that has taken twenty minutes so far is no cause for alarm.
        ("MooringMovesHeld", "mooring_moves_held", "0x50 200-10x19", "3x70"),
        ("MooringMovesBurst", "mooring_primary_address_changes_total", "0+0.5x70", "0x67 10 20 30"),
        ("MooringServicesFailing", "mooring_services_failing", "0x62 1x8", "0x50 1x20"),
        ("MooringRoutesFailing", "mooring_routes_failing", "0x67 1x3", "0x60 1x10"),
        ("MooringRoutesUnreadable", "mooring_routes_unreadable", "0x64 1x6", "0x55 1x15"),
        ("MooringNodesUntagged", "mooring_nodes_untagged", NONE, "1x70"),
    ];
    assert_eq!(faults.len(), rules.matches("- alert:").count());
    let case = |firing: Option<&str>| {
        let input = faults.iter().flat_map(|&(alert, metric, healthy, faulty)| {
            [
                series(metric, "leader", if firing == Some(alert) { faulty } else { healthy }),
                series(metric, "other", NONE),
            ]
        });
        let samples = firing.map(|alert| json!({"labels": format!(r#"{{alertname="{alert}"}}"#), "value": 1}));
        let expression = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
        let check = json!({"expr": expression, "eval_time": "70m", "exp_samples": Vec::from_iter(samples)});
        json!({"interval": "1m", "input_series": Vec::from_iter(input), "promql_expr_test": [check]})
    };
    let cases: Vec<_> = faults.iter().map(|fault| Some(fault.0)).chain([None]).map(case).collect();
    let tests = json!({"rule_files": ["rules.yaml"], "tests": cases});
    let promtool = Launch::new(["test", "rules", "tests.yaml"]).program(promtool());
    promtool.file("rules.yaml", rules).file("tests.yaml", tests.to_string()).run().await.expect_code(0);
}
