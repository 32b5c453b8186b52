//! An audit's result for people to read.

use std::collections::HashMap;

use mooring_inspect::audit::{Finding, Report, Severity, Skipped, Suggestion};
use mooring_inspect::words::{FirstFew, count};

use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, INFO, PLAIN, Table, paint};

struct Row<'a> {
    /// As `node/NAME` or `service/NAMESPACE/NAME`.
    object: String,
    finding: &'a Finding,
}

pub(super) fn render(report: &Report) -> String {
    let rows = worst_first(report);
    let skipped: String = report.skipped.iter().map(skipped_line).collect();
    output::sections([
        findings_and_fixes(&rows),
        report.suggested_policy.as_ref().map(suggestion).unwrap_or_default(),
        skipped + &summary(report, &rows),
    ])
}

fn worst_first(report: &Report) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for (kind, subjects) in [("node", &report.nodes), ("service", &report.services)] {
        for (name, findings) in subjects {
            rows.extend(findings.iter().map(|finding| Row { object: format!("{kind}/{name}"), finding }));
        }
    }
    rows.sort_by_key(|row| row.finding.severity());
    rows
}

/// Many Nodes tend to share one fix, so each is numbered and printed once.
fn findings_and_fixes(rows: &[Row<'_>]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["SEVERITY", "OBJECT", "FIX", "FINDING"]);
    let mut fixes = format!("{}\n", paint(BOLD, "Fixes:"));
    let mut labels: HashMap<String, String> = HashMap::new();
    for Row { object, finding } in rows {
        let fix = finding.fix();
        if !labels.contains_key(&fix) {
            let label = format!("[{}]", labels.len() + 1);
            // The fixes are not wrapped, so that a policy line can be copied.
            fixes += &format!("  {} {}\n", paint(INFO, &label), paint(PLAIN, sentence(&fix)));
            labels.insert(fix.clone(), label);
        }
        let severity = finding.severity();
        table.push([
            (if severity == Severity::Error { BAD } else { CAUTION }, severity.name().to_owned()),
            (BOLD, object.clone()),
            (INFO, labels[&fix].clone()),
            (PLAIN, finding.message()),
        ]);
    }
    format!("{}\n{fixes}", table.render(""))
}

/// Starts the text with a capital, and ends it with one full stop unless it is a question.
fn sentence(text: &str) -> String {
    let mut rest = text.trim_end_matches('.').chars();
    let first: String = rest.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}{}", rest.as_str(), if text.ends_with('?') { "" } else { "." })
}

fn suggestion(Suggestion { policy, pinned_nodes, reproduced, moves }: &Suggestion) -> String {
    let moved = match moves.len() {
        0 => "no Node".to_owned(),
        moved => format!("{}: {}", count(moved, "Node"), FirstFew::of(moves)),
    };
    let pinned = count(*pinned_nodes, "pinned Node");
    let effect = format!("# With no pin, {reproduced} of {pinned} would get the same address. It moves {moved}.");
    format!("{}\n  {}\n  {}\n", paint(BOLD, "The policy that the pins imply:"), paint(INFO, policy), paint(DIM, effect))
}

fn skipped_line(Skipped { check, reason }: &Skipped) -> String {
    format!("{} {}.\n", paint(CAUTION, "Skipped:"), paint(PLAIN, format!("{}, because {reason}", check.subject())))
}

fn summary(report: &Report, rows: &[Row<'_>]) -> String {
    let nodes = count(report.nodes.len(), "Node");
    let mut text = if rows.is_empty() {
        format!("{} on {nodes}.", paint(GOOD, "No findings"))
    } else {
        let flagged = report.nodes.values().filter(|findings| !findings.is_empty()).count();
        let services = match report.services.len() {
            0 => String::new(),
            services => format!(" and {}", count(services, "Service")),
        };
        format!("{}, on {flagged} of {nodes}{services}.", tally(rows))
    };
    if !report.skipped.is_empty() {
        text += &format!(" {} skipped.", count(report.skipped.len(), "check"));
    }
    text + "\n"
}

/// `2 errors and 1 warning`.
fn tally(rows: &[Row<'_>]) -> String {
    let mut parts = Vec::new();
    for (severity, style) in [(Severity::Error, BAD), (Severity::Warning, CAUTION)] {
        let number = rows.iter().filter(|row| row.finding.severity() == severity).count();
        if number > 0 {
            parts.push(paint(style, count(number, severity.name())));
        }
    }
    parts.join(" and ")
}
