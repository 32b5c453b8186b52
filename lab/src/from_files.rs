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

/// Panics unless both audits give the scope's Nodes the same findings, messages and fixes.
///
/// Returns the causes' codes, and the checks that only the audit from files skips.
pub async fn assert_same_audit(scope: &Scope, cloud: Launch, listing: &str) -> [Vec<String>; 2] {
    let args = ["audit", "-o", "json"];
    let live = scope.run(Launch::new(args).args(["-l", &scope.selector()]).with(cloud)).await.expect_code(1).json();
    let mut saved = Value::Null;
    for format in ["yaml", "json"] {
        saved = run(scope, &args, format, listing).await.expect_code(1).json();
        assert!(saved["nodes"] == live["nodes"], "from {format}: {:#}\nlive: {:#}", saved["nodes"], live["nodes"]);
    }
    let column = |list: &Value, field: &str| items(list).iter().map(|each| text(&each[field]).to_owned()).collect();
    let mut skipped: Vec<String> = column(&saved["skipped"], "check");
    skipped.retain(|check| items(&live["skipped"]).iter().all(|each| each["check"] != *check));
    [column(&saved["causes"], "code"), skipped]
}
