//! What became of the requests. In the JSON, fields may be added, but none renamed or removed.

use std::net::IpAddr;

use mooring_inspect::words::count;
use serde::Serialize;

use super::target::{Outcome, Target};
use crate::output::{self, BOLD, CAUTION, INFO, PLAIN, Table, labelled};

#[derive(Serialize)]
pub(super) struct Report<'a> {
    nodes: Vec<NodeReport<'a>>,
}

#[derive(Serialize)]
struct NodeReport<'a> {
    node: &'a str,
    from: &'a [IpAddr],
    to: &'a [IpAddr],
    /// `moved`, `already-there` or `not-moved`.
    result: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
}

pub(super) fn json(targets: &[Target]) -> Report<'_> {
    Report { nodes: targets.iter().map(node_report).collect() }
}

fn node_report(target: &Target) -> NodeReport<'_> {
    let (result, reason, message) = match &target.outcome {
        Some(Outcome::Moved) => ("moved", None, None),
        Some(Outcome::AlreadyThere) => ("already-there", None, None),
        Some(Outcome::NotMoved { reason, message }) => ("not-moved", Some(&**reason), Some(&**message)),
        None => ("not-moved", None, None),
    };
    NodeReport { node: &target.node, from: &target.from, to: &target.to, result, reason, message }
}

/// Every Node that did not move is named. The message of a run of Nodes that share it is given once.
pub(super) fn table(targets: &[Target]) -> String {
    if targets.is_empty() {
        return "There is no move to make.\n".to_owned();
    }
    let reports = json(targets).nodes;
    let mut not_moved: Vec<_> = reports.iter().filter(|report| report.reason.is_some()).collect();
    not_moved.sort_by_key(|report| (report.reason, report.message));
    let mut table = Table::new(&["NOT MOVED", "REASON", "MESSAGE"]);
    for run in not_moved.chunk_by(|a, b| a.message == b.message) {
        for (position, report) in run.iter().enumerate() {
            let message = if position == 0 { report.message.unwrap_or_default() } else { "The same" };
            table.push(
                [(PLAIN, report.node), (CAUTION, report.reason.unwrap_or_default()), (PLAIN, message)]
                    .map(|(style, text)| (style, text.to_owned())),
            );
        }
    }
    let with = |outcome| targets.iter().filter(|target| target.outcome.as_ref() == Some(outcome)).count();
    let (moved, already) = (with(&Outcome::Moved), with(&Outcome::AlreadyThere));
    let mut counts = format!("{moved} of {} moved", count(targets.len(), "Node"));
    if already > 0 {
        counts += &format!(", {already} had moved already");
    }
    let mut summary = labelled(BOLD, "Result:", counts);
    if moved > 0 {
        let next =
            "Approve any new serving certificates (kubectl get csr), and re-create the moved Nodes' host-network pods";
        summary += &labelled(INFO, "Next:", next);
    }
    output::sections([if not_moved.is_empty() { String::new() } else { table.render("") }, summary])
}
