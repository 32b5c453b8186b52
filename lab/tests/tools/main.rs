//! `explain NODE`, `audit` and `status` on a real API server, and the hints that the controller takes from all Nodes.
//!
//! The commands read every Node, so most tests have the cluster to themselves.
//!
//! needs: kubernetes

mod access;
mod advice;
mod audit;
mod explain;
mod hints;
mod mending;
mod migration;
mod running;
mod site;

use std::fs;

use mooring_lab::repository;
use serde_json::Value;

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// Compares with a file of `snapshots`. After a change that is meant, renew them with `INSTA_UPDATE=always`.
#[track_caller]
fn assert_snapshot(name: &str, text: &str) {
    let path = repository().join("lab/tests/tools/snapshots").join(name);
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, text).unwrap();
    }
    assert!(fs::read_to_string(&path).is_ok_and(|saved| saved == text), "{} differs from:\n{text}", path.display());
}

/// The manual shows real output.
#[track_caller]
fn assert_in_manual(text: &str) {
    let read = |name| fs::read_to_string(repository().join(format!("docs/{name}.md"))).unwrap();
    let pages = ["tasks/explain-and-audit", "get-started/migrating", "tasks/status"];
    assert!(pages.map(read).iter().any(|page| page.contains(text)), "{pages:?} lack:\n{text}");
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list")).iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// An audit's findings, each as `NAME SEVERITY CODE`.
fn findings(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for subject in items(&report["nodes"]).chain(items(&report["services"])) {
        for finding in items(&subject["findings"]) {
            lines.push([&subject["name"], &finding["severity"], &finding["code"]].map(text).join(" "));
        }
    }
    lines
}
