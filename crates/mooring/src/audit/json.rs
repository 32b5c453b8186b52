//! An audit's result as JSON. Fields may be added, but none renamed or removed.

use std::collections::BTreeMap;

use mooring_inspect::audit;
use serde::Serialize;

use super::migration::Migration;
use super::read::Audit;
use crate::settings::SettingsSource;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    settings: &'a SettingsSource,
    causes: Vec<Cause<'a>>,
    nodes: Vec<Subject<'a>>,
    services: Vec<Subject<'a>>,
    skipped: Vec<Skipped<'a>>,
    suggested_policy: Option<Suggestion<'a>>,
    migration: Option<&'a Migration>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cause<'a> {
    /// The message is that of the first Node or Service, and the fix is for all.
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_moves: Option<&'a [String]>,
    nodes: Vec<&'a str>,
    services: Vec<&'a str>,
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

pub(super) fn report<'a>(audit: &'a Audit<'_>) -> Report<'a> {
    let report = &audit.report;
    Report {
        settings: &audit.settings.source,
        causes: report.causes().into_iter().map(cause).collect(),
        migration: audit.migration.as_ref(),
        nodes: subjects(&report.nodes),
        services: subjects(&report.services),
        skipped: report.skipped.iter().map(|each| Skipped { check: each.check.code(), reason: &each.reason }).collect(),
        suggested_policy: report.suggested_policy.as_ref().map(suggestion),
    }
}

fn cause(audit::Cause { example, fix, nodes, services, .. }: audit::Cause<'_>) -> Cause<'_> {
    let amendment = example.amendment();
    Cause {
        finding: Finding { fix, ..finding(example) },
        policy_file: amendment.map(|amendment| amendment.file.as_str()),
        policy_moves: amendment.map(|amendment| amendment.moves.as_slice()),
        nodes,
        services,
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
        // Scripts put this line at the top level, so a pool's is only in its cause's `policyFile`.
        policy: finding
            .amendment()
            .filter(|amendment| amendment.pool.is_none())
            .map(|amendment| amendment.line.clone()),
    }
}

fn suggestion(audit::Suggestion { policy, pinned_nodes, reproduced, moves }: &audit::Suggestion) -> Suggestion<'_> {
    Suggestion { policy: policy.to_string(), pinned_nodes: *pinned_nodes, reproduced: *reproduced, moves }
}
