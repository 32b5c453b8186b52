//! Compares an audit from files with the live one.

use serde_json::Value;

use crate::node::{items, text};
use crate::{Launch, Output, Scope, repository};

/// Runs a command line that the manual gives for saving a file, and returns what it printed.
pub async fn as_in_manual(line: &str, client: impl FnOnce(&[&str]) -> Launch) -> String {
    let manual = std::fs::read_to_string(repository().join("docs/tasks/explain-and-audit.md")).expect("the manual");
    assert!(manual.contains(&format!("\n{line} > ")), "the manual lacks: {line}");
    let words: Vec<&str> = line.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
    client(&words).run().await.expect_code(0).stdout
}

/// Runs a command with no cluster or credentials, on the scope's Nodes as kubectl prints them and on a listing.
pub async fn run(scope: &Scope, args: &[&str], nodes_format: &str, listing: &str) -> Output {
    let saved = scope.kubectl(&["get", "nodes", "-l", &scope.selector(), "-o", nodes_format]).await.expect_code(0);
    let files = Launch::new(["--from=nodes", "--from=machines"]).file("nodes", saved.stdout).file("machines", listing);
    Launch::new(args).with(files).run().await
}

/// Panics unless both audits give the scope's Nodes the same findings, messages and fixes. Only the live one can tell
/// whether a missing machine was deleted.
///
/// Returns the causes' codes, and the checks that only the audit from files skips.
pub async fn assert_same_audit(scope: &Scope, cloud: Launch, listing: &str) -> [Vec<String>; 2] {
    let args = ["audit", "-o", "json"];
    let live = scope.run(Launch::new(args).args(["-l", &scope.selector()]).with(cloud)).await.expect_code(1).json();
    let mut saved = Value::Null;
    for format in ["yaml", "json"] {
        saved = run(scope, &args, format, listing).await.expect_code(1).json();
        assert_eq!(items(&saved["nodes"]).count(), items(&live["nodes"]).count());
        for (from_files, live) in items(&saved["nodes"]).zip(items(&live["nodes"])) {
            let [saved_code, live_code] = [from_files, live].map(|node| node["findings"][0]["code"].as_str());
            let is_missing =
                saved_code == Some("MachineNotFound") && matches!(live_code, Some("MachineNotFound" | "MachineGone"));
            assert!(from_files == live || is_missing, "from {format}: {from_files:#}\nlive: {live:#}");
        }
    }
    let column = |list: &Value, field: &str| items(list).map(|each| text(&each[field]).to_owned()).collect();
    let mut skipped: Vec<String> = column(&saved["skipped"], "check");
    skipped.retain(|check| items(&live["skipped"]).all(|each| each["check"] != *check));
    [column(&saved["causes"], "code"), skipped]
}
