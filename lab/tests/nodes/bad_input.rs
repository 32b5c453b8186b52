//! Start-up stops at a bad file, with its name, the line and the fix.

use crate::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_bad_policy_or_inventory_stops_start_up() {
    let scope = Scope::new().await;
    for (file, text, expected) in [
        ("policy.yaml", "publish: all\nprefr: [nic=1]\n", &["policy.yaml:2", "prefr", "prefer"][..]),
        ("policy.yaml", "\nprefer: [10.0.0.0/33]\n", &["policy.yaml:2", "10.0.0.0/33", "CIDR"]),
        ("policy.yaml", "prefer:\n  - !10.0.0.5\n", &["policy.yaml:2", "in quotes"]),
        ("policy.yaml", "publish: most\n", &["policy.yaml:1", "most", "interfaces"]),
        ("inventory.yaml", "machines:\n  - name: a\n    nicks: []\n", &["inventory.yaml:3", "nicks", "nics"]),
        ("inventory.yaml", "machines:\n  - name: a\n  - name: a\n", &["inventory.yaml:3"]),
    ] {
        let launch = metal(&[("a", STORAGE_FIRST)], "{}").file(file, text).arg("--secure-port=0");
        let output = scope.run(launch).await.expect_code(2);
        for part in expected {
            assert!(output.stderr.contains(part), "{part} is not in {}", output.stderr);
        }
        assert!(output.stderr.to_lowercase().contains("fix:") && output.stdout.is_empty(), "{output:?}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn files_as_windows_saves_them_read_like_clean_ones() {
    let scope = Scope::new().await;
    let name = scope.name("birch");
    scope.add(NodeSpec::new(&name)).await;
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "  \r\n"));
    let machines = windows(&inventory(&[(&name.to_uppercase(), STORAGE_FIRST)]));
    let policy = windows("Prefer: Network = Machines\nPublish: Primary\n");
    let _controller = scope.start(metal(&[], &policy).file("inventory.yaml", machines)).await;
    assert_eq!(scope.wait_initialised(&name).await.ips(), ["InternalIP 10.1.0.5", "ExternalIP 203.0.113.5"]);
}
