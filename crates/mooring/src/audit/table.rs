//! An audit's result for people to read.

use anstyle::Style;
use mooring_inspect::audit::{Cause, Report, Severity, Suggestion};
use mooring_inspect::words::{FirstFew, count};

use super::migration::Migration;
use super::read::Audit;
use super::words;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, INFO, PLAIN, Table, labelled, paint, sentence};
use crate::plan;

/// Names can be long, and three causes must fit one screen.
const OTHERS_NAMED: usize = 1;

/// Each cause once.
pub(super) fn render(audit: &Audit<'_>) -> String {
    let causes = audit.report.causes();
    // The pins add nothing if a cause recommends the same line.
    let is_recommended = |suggestion: &&Suggestion| {
        causes
            .iter()
            .any(|cause| cause.example.amendment().is_some_and(|amendment| amendment.line == suggestion.policy))
    };
    let suggested = audit.report.suggested_policy.as_ref().filter(|suggestion| !is_recommended(suggestion));
    output::sections([
        audit.settings.source.render(),
        output::sections(causes.iter().map(cause)),
        suggested.map(suggestion).unwrap_or_default(),
        audit.migration.as_ref().map(migration).unwrap_or_default(),
        ending(audit, &causes),
    ])
}

/// Each cause, and under it every Node or Service with its own message.
pub(super) fn render_wide(audit: &Audit<'_>) -> String {
    let causes = audit.report.causes();
    let in_full = |cause: &Cause<'_>| {
        let mut table = Table::new(&[]);
        for (name, finding) in &cause.findings {
            table.push([(BOLD, (*name).to_owned()), (PLAIN, finding.message())]);
        }
        let body = if cause.findings.is_empty() { paragraph(&cause.example.message()) } else { table.render("  ") };
        heading(cause) + &body + &fix(cause)
    };
    output::sections([
        audit.settings.source.render(),
        output::sections(causes.iter().map(in_full)),
        audit.report.suggested_policy.as_ref().map(suggestion).unwrap_or_default(),
        audit.migration.as_ref().map(migration_in_full).unwrap_or_default(),
        ending(audit, &causes),
    ])
}

fn cause(cause: &Cause<'_>) -> String {
    let message = sentence(&cause.example.message());
    let text = match cause.subjects() {
        [] => message,
        [only] => format!("{only}: {message}"),
        [first, others @ ..] => format!("{first}: {message} Likewise {}.", FirstFew::at_most(OTHERS_NAMED, others)),
    };
    heading(cause) + &paragraph(&text) + &fix(cause)
}

fn heading(cause: &Cause<'_>) -> String {
    let severity = cause.example.severity();
    let reach = words::reach(cause).map(|reach| format!(", {reach}")).unwrap_or_default();
    format!(
        "{} {}{reach}\n",
        paint(style(severity), format!("{}:", severity.name())),
        paint(BOLD, cause.example.code())
    )
}

fn paragraph(text: &str) -> String {
    let mut table = Table::new(&[]);
    table.push([(PLAIN, text.to_owned())]);
    table.render("  ")
}

/// It is not wrapped, so that a policy line can be copied.
fn fix(cause: &Cause<'_>) -> String {
    format!("  {} {}\n", paint(INFO, "Fix:"), paint(PLAIN, sentence(&cause.fix)))
}

fn style(severity: Severity) -> Style {
    if severity == Severity::Error { BAD } else { CAUTION }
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

fn migration(migration: &Migration) -> String {
    let mut table = Table::new(&[]);
    for (topic, text) in migration.overview() {
        table.push([(DIM, topic.to_owned()), (PLAIN, text)]);
    }
    let style = if migration.swap_is_enough == Some(true) { GOOD } else { CAUTION };
    labelled(style, "Migration:", migration.verdict()) + &table.render("  ")
}

fn migration_in_full(all: &Migration) -> String {
    let mut changes = Table::new(&[]);
    for load_balancer in &all.load_balancers {
        let members = load_balancer.members.iter().map(|member| format!("member {member}"));
        for change in load_balancer.changes.iter().cloned().chain(members) {
            changes.push([(PLAIN, load_balancer.service.clone()), (PLAIN, change)]);
        }
    }
    let load_balancers =
        if all.load_balancers.is_empty() { String::new() } else { changes.render_titled("Load balancers:") };
    output::sections([migration(all), plan::table::moves(&all.moves), plan::table::lists(&all.lists), load_balancers])
}

fn ending(audit: &Audit<'_>, causes: &[Cause<'_>]) -> String {
    let skipped = words::skipped(&audit.report).into_iter().map(|text| labelled(CAUTION, "Skipped:", text));
    let notes = words::notes(audit).into_iter().map(|text| labelled(INFO, "Note:", text));
    let summary = paint(summary_style(&audit.report, causes), words::summary(audit, causes));
    skipped.chain(notes).collect::<String>() + &summary + "\n"
}

fn summary_style(report: &Report, causes: &[Cause<'_>]) -> Style {
    match causes.first() {
        Some(worst) => style(worst.example.severity()),
        None if report.skipped.is_empty() => GOOD,
        None => PLAIN,
    }
}
