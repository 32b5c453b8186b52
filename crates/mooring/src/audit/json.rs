//! An audit's result as JSON. Fields may be added, but none renamed or removed.

use std::collections::BTreeMap;

use mooring_inspect::audit;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    nodes: Vec<Subject<'a>>,
    services: Vec<Subject<'a>>,
    skipped: Vec<Skipped<'a>>,
    suggested_policy: Option<Suggestion<'a>>,
}

#[derive(Serialize)]
struct Subject<'a> {
    name: &'a str,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    severity: &'static str,
    code: &'static str,
    message: String,
    fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
}

#[derive(Serialize)]
struct Skipped<'a> {
    check: &'static str,
    reason: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Suggestion<'a> {
    policy: String,
    pinned_nodes: usize,
    reproduced: usize,
    moves: &'a [String],
}

pub(super) fn report(report: &audit::Report) -> Report<'_> {
    Report {
        nodes: subjects(&report.nodes),
        services: subjects(&report.services),
        skipped: report.skipped.iter().map(|each| Skipped { check: each.check.code(), reason: &each.reason }).collect(),
        suggested_policy: report.suggested_policy.as_ref().map(suggestion),
    }
}

fn subjects(by_name: &BTreeMap<String, Vec<audit::Finding>>) -> Vec<Subject<'_>> {
    by_name.iter().map(|(name, findings)| Subject { name, findings: findings.iter().map(finding).collect() }).collect()
}

fn finding(finding: &audit::Finding) -> Finding {
    Finding {
        severity: finding.severity().name(),
        code: finding.code(),
        message: finding.message(),
        fix: finding.fix(),
        policy: finding.policy_line().map(ToString::to_string),
    }
}

fn suggestion(audit::Suggestion { policy, pinned_nodes, reproduced, moves }: &audit::Suggestion) -> Suggestion<'_> {
    Suggestion { policy: policy.to_string(), pinned_nodes: *pinned_nodes, reproduced: *reproduced, moves }
}
