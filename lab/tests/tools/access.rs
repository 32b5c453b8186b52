//! Finding the cluster, and the rights that the commands need.

use std::fs;

use mooring_lab::process::Scratch;
use mooring_lab::{Launch, free_port, repository, tools};
use serde_json::{Value, json};

use crate::audit::troubled_site;
use crate::site::{Site, settled};
use crate::{assert_has, assert_snapshot, findings, items, text};

const CLEAN: &str = "No findings on 1 Node.\n";

async fn healthy_site() -> Site {
    let mut site = Site::new().await;
    site.usual_machine("a", 11);
    site.add(settled("a", &["10.1.0.11", "172.20.0.11"])).await;
    site
}

/// The rules of the ClusterRole in the manual.
async fn documented_rules(site: &Site) -> Value {
    let manual = fs::read_to_string(repository().join("docs/tasks/explain-and-audit.md")).unwrap();
    let role =
        manual.split("```yaml\n").filter_map(|rest| rest.split("```").next()).find(|b| b.contains("ClusterRole"));
    let launch =
        Launch::new(["create", "--dry-run=client", "--validate=false", "-o=json", "-f=-"]).stdin(role.unwrap());
    site.run(launch.program(tools::kubectl())).await.expect_code(0).json()["rules"].take()
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_documented_read_only_rights_give_the_whole_result_and_every_request_is_a_read() {
    let site = troubled_site().await;
    let (reader, proxy) = (site.with_rights(documented_rules(&site).await).await, site.proxy().await);
    let report = site.run(reader(site.launch("audit -o json").via(&proxy))).await.expect_code(1).json();
    assert_eq!(findings(&report), findings(&site.mooring("audit -o json").await.json()));
    assert_eq!(report["skipped"], json!([]));
    for line in ["explain api-vip", "explain waiting", "explain repinned", "explain drifted --node-ip=10.1.0.12"] {
        let output = site.run(reader(site.launch(line).via(&proxy))).await.expect_code(0);
        assert_eq!(output.stdout, site.run(site.launch(line).via(&proxy)).await.stdout, "{line}");
    }
    site.run(site.launch("audit").via(&proxy)).await.expect_code(1);
    assert!(proxy.calls() > 0);
    assert_eq!(proxy.count(|request| request.method != "GET"), 0, "not even an administrator's run writes");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_check_that_lacks_its_right_says_that_it_was_skipped() {
    let site = healthy_site().await;
    site.request_certificate("unseen", "a").await;
    let lister = site.with_rights(json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]}])).await;
    assert_snapshot("audit-skipped.txt", &site.run(lister(site.launch("audit"))).await.expect_code(0).stdout);
    let report = site.run(lister(site.launch("audit -o json"))).await.expect_code(0).json();
    let skipped: Vec<&str> = items(&report["skipped"]).map(|each| text(&each["check"])).collect();
    assert_eq!(skipped, ["api-endpoint", "services", "serving-certificates", "running-settings", "migration"]);

    let getter = site.with_rights(json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}])).await;
    assert_snapshot("explain-few-rights.txt", &site.run(getter(site.launch("explain a"))).await.expect_code(0).stdout);
    let output = site.run(getter(site.launch("audit"))).await.expect_code(2);
    assert_has(&output.stderr, "ask for the rights to get and list nodes");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_kubeconfig_is_found_as_kubectl_finds_it() {
    let site = healthy_site().await;
    let good = site.kubeconfig_for(site.token());
    let dead_server = format!("https://127.0.0.1:{}", free_port());
    let other = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "other",
        "clusters": [{"name": "other", "cluster": {"server": dead_server}}],
        "users": [{"name": "other", "user": {"token": "do-not-print"}}],
        "contexts": [{"name": "other", "context": {"cluster": "other", "user": "other"}}],
    });
    let audit = |line: &str| site.launch(line).file("good", &good).file("other", other.to_string());
    for (case, launch) in [
        ("the home folder", audit("audit").file(".kube/config", &good)),
        ("the variable over it", audit("audit").file(".kube/config", other.to_string()).env("KUBECONFIG", "good")),
        ("the flag over both", audit("audit --kubeconfig good").env("KUBECONFIG", "other")),
        ("the first file of a list", audit("audit").env("KUBECONFIG", "missing::good:other")),
        ("a context of a later file", audit("audit --context lab").env("KUBECONFIG", "other:good")),
    ] {
        let output = launch.run().await;
        assert_eq!(output.stdout, CLEAN, "{case}: {}", output.stderr);
    }
    for (line, part) in [("audit --context=other", "cannot be reached"), ("explain a --context=labb", "labb")] {
        let output = audit(line).env("KUBECONFIG", "good:other").run().await.expect_code(2);
        assert_has(&output.stderr, part);
        assert!(output.stdout.is_empty() && !output.stderr.contains("do-not-print"), "{output:?}");
    }
    let expired = audit("audit --kubeconfig good").file("good", site.kubeconfig_for("expired")).run().await;
    assert_has(&expired.expect_code(2).stderr, "401");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn kubectl_runs_it_as_a_plugin() {
    let (site, bin) = (healthy_site().await, Scratch::new("bin").unwrap());
    std::os::unix::fs::symlink(Launch::binary(), bin.path().join("kubectl-mooring")).unwrap();
    let kubectl = async |line: &str| {
        site.run(site.launch(line).program(tools::kubectl()).env("PATH", bin.path().to_string_lossy())).await
    };
    assert_eq!(kubectl("mooring --context lab audit").await.expect_code(0).stdout, CLEAN);
    assert_eq!(kubectl("mooring explain a").await.expect_code(0).stdout, site.mooring("explain a").await.stdout);
    kubectl("mooring explain a --node-ip=10.9.9.9").await.expect_code(1);
    // Flags alone would start the controller with the user's own rights.
    assert_has(&kubectl("mooring --cloud-provider=metal").await.expect_code(2).stderr, "Usage: kubectl mooring");
}
