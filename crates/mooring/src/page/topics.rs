//! Each cause, with its fix and its Nodes.

use maud::{Markup, html};
use mooring_inspect::words::count;

use super::content::{Row, Topic};
use crate::output::sentence;

/// The filter shows the rest.
const NODES_NAMED: usize = 6;
/// A longer list is folded away.
const DETAILS_SHOWN: usize = 10;

pub(super) fn render(topics: &[Topic<'_>], rows: &[Row<'_>]) -> Markup {
    let mut members: Vec<Vec<&Row<'_>>> = vec![Vec::new(); topics.len()];
    for row in rows {
        for &(topic, _) in &row.remarks {
            // A dual-stack Node may have one remark for each family.
            if members[topic].last().is_none_or(|last| last.number != row.number) {
                members[topic].push(row);
            }
        }
    }
    html! {
        section #causes {
            h2 { "Causes" }
            @if topics.is_empty() { p { "There is nothing to report." } }
            @for (number, (topic, members)) in topics.iter().zip(&members).enumerate() {
                (article(number, topic, members))
            }
        }
    }
}

fn article(number: usize, topic: &Topic<'_>, members: &[&Row<'_>]) -> Markup {
    let details = html! { ul { @for detail in &topic.details { li { (detail) } } } };
    html! {
        article.(topic.mark.class()) id={ "cause-" (number) } {
            h3 {
                (topic.mark.symbol()) " " (topic.title)
                @if !members.is_empty() { " " small { (count(members.len(), "Node")) } }
            }
            p { (topic.message) @if !topic.message.ends_with(['.', '?']) { "." } }
            @if let Some(fix) = &topic.fix { p { strong { "Fix: " } (with_code(&sentence(fix))) } }
            @if let Some(file) = topic.policy_file { details { summary { "The whole policy" } pre { (file) } } }
            @if topic.details.len() > DETAILS_SHOWN {
                details { summary { "All " (topic.details.len()) } (details) }
            } @else if !topic.details.is_empty() {
                (details)
            }
            @if !members.is_empty() {
                p.members {
                    @for row in members.iter().take(NODES_NAMED) { a href=(row.link()) { (row.node.node.name) } " " }
                    @if members.len() > NODES_NAMED { "and " (members.len() - NODES_NAMED) " more " }
                    button hidden data-topic=(number) { "Show only these" }
                }
            }
        }
    }
}

/// A fix has its line of policy between backticks.
fn with_code(text: &str) -> Markup {
    html! {
        @for (position, part) in text.split('`').enumerate() {
            @if position % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
