//! Each Node's explanation, folded until it is asked for.

use maud::{Markup, html};
use mooring_core::{Decision, Machine, Outcome};

use super::content::{Row, Topic};
use crate::candidates;
use crate::output::joined;

pub(super) fn render(rows: &[Row<'_>], topics: &[Topic<'_>]) -> Markup {
    html! {
        section #nodes {
            h2 { "Nodes" }
            p #none hidden { "No Node matches the filter." }
            @for row in rows { (node(row, topics)) "\n" }
        }
    }
}

fn node(row: &Row<'_>, topics: &[Topic<'_>]) -> Markup {
    let node = row.node;
    let topic_numbers: Vec<String> = row.remarks.iter().map(|(topic, _)| topic.to_string()).collect();
    let place: Vec<&str> = node.pool.as_deref().into_iter().chain(node.zone).collect();
    html! {
        details id={ "node-" (row.number) } data-topics=(topic_numbers.join(" ")) {
            summary {
                (row.mark.symbol())
                b { (node.node.name) }
                span { @if let Some(primary) = node.primary { (primary) } }
                span { (node.network.as_deref().unwrap_or_default()) }
                span { (place.join(" · ")) }
            }
            @for &(topic, text) in &row.remarks {
                p { a href={ "#cause-" (topic) } { (topics[topic].title) } ": " (text) "." }
            }
            @match &node.explanation {
                Ok((machine, decision)) => (explanation(machine, decision)),
                Err(absence) => p { (absence.problem()) "." },
            }
            p.present { "It has: " (joined(node.node.addresses)) }
        }
    }
}

fn explanation(machine: &Machine, decision: &Decision) -> Markup {
    let (headings, rows) = candidates::rows(&decision.candidates, machine);
    html! {
        @if !rows.is_empty() {
            @if decision.addresses().is_none() { p { "How the machine's addresses would rank otherwise:" } }
            table {
                tr { @for heading in headings { th { (heading) } } }
                @for row in &rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
        @for warning in &decision.warnings { p { "Warning: " (warning) } }
        p {
            @match &decision.outcome {
                Outcome::Publish(addresses) => { "Mooring gives it: " (joined(addresses)) }
                Outcome::Hold(hold) => { "Mooring waits: " (hold) }
                Outcome::Refuse(refusal) => { "Mooring refuses: " (refusal) }
            }
        }
    }
}
