//! The sentences that an audit's table and its page share.

use mooring_inspect::audit::{Cause, Report, Severity};
use mooring_inspect::words::count;

use super::read::Audit;

/// `38 Nodes`. `None` for a cause that is about the cluster as a whole.
pub(super) fn reach(cause: &Cause<'_>) -> Option<String> {
    match (cause.nodes.len(), cause.services.len()) {
        (0, 0) => None,
        (0, services) => Some(count(services, "Service")),
        (nodes, _) => Some(count(nodes, "Node")),
    }
}

/// One sentence for each reason.
pub(super) fn skipped(report: &Report) -> Vec<String> {
    let mut by_reason: Vec<(&str, Vec<String>)> = Vec::new();
    for skipped in &report.skipped {
        match by_reason.iter_mut().find(|(reason, _)| *reason == skipped.reason) {
            Some((_, subjects)) => subjects.push(skipped.check.subject()),
            None => by_reason.push((&skipped.reason, vec![skipped.check.subject()])),
        }
    }
    by_reason.iter().map(|(reason, subjects)| format!("{}, because {reason}", subjects.join("; "))).collect()
}

pub(super) fn notes(audit: &Audit<'_>) -> Vec<String> {
    let recommends_policy = audit.report.nodes.values().flatten().any(|finding| finding.amendment().is_some());
    let is_default = recommends_policy && !audit.settings.is_policy_known;
    Vec::from_iter(
        is_default.then(|| "This is the default policy. If the controller has one, pass --policy".to_owned()),
    )
}

/// `1 error and 2 warnings, on 40 of 500 Nodes.` It counts causes.
pub(super) fn summary(audit: &Audit<'_>, causes: &[Cause<'_>]) -> String {
    let report = &audit.report;
    let nodes = count(report.nodes.len(), "Node");
    let probed = if audit.is_probed { " Kubelets were probed." } else { "" };
    if causes.is_empty() {
        return format!("No findings on {nodes}.{probed}");
    }
    let tally = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
        let number = causes.iter().filter(|cause| cause.example.severity() == severity).count();
        (number > 0).then(|| count(number, severity.name()))
    });
    let flagged = report.nodes.values().filter(|findings| !findings.is_empty()).count();
    let services = match report.services.len() {
        0 => String::new(),
        services => format!(" and {}", count(services, "Service")),
    };
    format!("{}, on {flagged} of {nodes}{services}.{probed}", tally.collect::<Vec<_>>().join(" and "))
}
