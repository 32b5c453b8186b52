//! One HTML page about a fleet, which needs nothing from outside itself.
//!
//! maud escapes every value, so a name from the cloud stays text. The script only filters.

mod content;
mod fleet;
mod nodes;
mod topics;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::content::Row;
pub use self::content::{Mark, Page, Placement, Topic};

const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");
const NOTHING_FROM_OUTSIDE: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn render(page: &Page<'_>) -> String {
    let rows = page.rows();
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(NOTHING_FROM_OUTSIDE);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (header(page))
                (filters(page, &rows))
                main {
                    (fleet::render(&rows, page.placement))
                    (topics::render(&page.topics, &rows))
                    (nodes::render(&rows, &page.topics))
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    // A change of writing direction in a name could disguise what follows it, in a browser as in a terminal.
    let lines = markup.0.lines().map(mooring_input::printable);
    lines.collect::<Vec<_>>().join("\n") + "\n"
}

fn header(page: &Page<'_>) -> Markup {
    html! {
        header {
            h1 { (page.title) }
            p.summary { (page.summary) }
            @if let Some(from) = page.settings.sentence() { p.note { "Settings from " (from) "." } }
            @for warning in &page.settings.warnings { p.note { strong { "Warning: " } (warning) "." } }
            @for note in &page.notes { p.note { (note) "." } }
        }
    }
}

fn filters(page: &Page<'_>, rows: &[Row<'_>]) -> Markup {
    html! {
        search #filters hidden {
            input #text type="search" aria-label="Filter Nodes"
                placeholder="Filter by name, address, network, pool or zone";
            select #topic aria-label="Filter by cause" {
                option value="" { "All Nodes" }
                option value="flagged" { "Only flagged Nodes" }
                @for (number, topic) in page.topics.iter().enumerate().filter(|(_, topic)| !topic.nodes.is_empty()) {
                    option value=(number) { (topic.title) " (" (topic.nodes.len()) ")" }
                }
            }
            output #shown aria-live="polite" data-total=(rows.len()) {}
        }
    }
}
