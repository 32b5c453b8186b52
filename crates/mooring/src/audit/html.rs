//! An audit as a page.

use mooring_inspect::audit::{Cause, Severity};
use mooring_inspect::overview::overview;

use super::read::Audit;
use super::words;
use crate::page::{self, Mark, Page, Placement, Topic};

pub(super) fn render(audit: &Audit<'_>) -> String {
    let causes = audit.report.causes();
    let mut topics: Vec<Topic<'_>> = causes.iter().map(topic).collect();
    if let Some(migration) = &audit.migration {
        let rows = migration.overview().into_iter().map(|(topic, text)| format!("{topic}: {text}"));
        let title = format!("Migration from {}", migration.workload);
        topics.push(Topic { details: rows.collect(), ..Topic::new(Mark::Note, title, migration.verdict()) });
    }
    let skipped = words::skipped(&audit.report).into_iter().map(|text| format!("Skipped: {text}"));
    page::render(&Page {
        title: "Mooring audit",
        summary: words::summary(audit, &causes),
        settings: &audit.settings.source,
        notes: skipped.chain(words::notes(audit)).collect(),
        placement: Placement::Present,
        topics,
        nodes: overview(&audit.snapshot, &audit.settings.policy),
    })
}

fn topic<'a>(cause: &Cause<'a>) -> Topic<'a> {
    let mark = if cause.example.severity() == Severity::Error { Mark::Error } else { Mark::Warning };
    let own_messages = cause.findings.iter().map(|&(name, finding)| (name, finding.message()));
    let message = match cause.subjects().first() {
        Some(first) => format!("{first}: {}", cause.example.message()),
        None => cause.example.message(),
    };
    let mut topic = Topic::new(mark, cause.example.code().to_owned(), message);
    topic.fix = Some(cause.fix.clone());
    topic.policy_file = cause.example.amendment().map(|amendment| amendment.file.as_str());
    if cause.services.is_empty() {
        topic.nodes = own_messages.collect();
    } else {
        topic.details = own_messages.skip(1).map(|(name, message)| format!("{name}: {message}")).collect();
    }
    topic
}
