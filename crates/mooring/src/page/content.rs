//! What a page shows, whichever command makes it.

use std::collections::HashMap;

use maud::{Markup, html};
use mooring_inspect::overview::NodeOverview;

use crate::settings::SettingsSource;

pub struct Page<'a> {
    pub title: &'static str,
    pub summary: String,
    pub settings: &'a SettingsSource,
    pub notes: Vec<String>,
    pub placement: Placement,
    pub topics: Vec<Topic<'a>>,
    pub nodes: Vec<NodeOverview<'a>>,
}

/// Which primary puts a Node in a network's row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Present,
    Planned,
}

/// A cause of findings, or a kind of change.
pub struct Topic<'a> {
    pub mark: Mark,
    pub title: String,
    pub message: String,
    pub fix: Option<String>,
    pub policy_file: Option<&'a str>,
    /// Each Node's name, and what this means for it.
    pub nodes: Vec<(&'a str, String)>,
    pub details: Vec<String>,
}

/// The one that matters most comes first. Each has a shape of its own, so that none rests on colour.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Error,
    Move,
    Warning,
    Note,
    Fine,
}

/// One Node with all that is said about it.
pub(super) struct Row<'a> {
    /// It names the Node in links, since a name from a saved file could be any text.
    pub number: usize,
    pub node: &'a NodeOverview<'a>,
    pub mark: Mark,
    /// Each with the number of its topic.
    pub remarks: Vec<(usize, &'a str)>,
}

impl Topic<'_> {
    pub fn new(mark: Mark, title: String, message: String) -> Self {
        Self { mark, title, message, fix: None, policy_file: None, nodes: Vec::new(), details: Vec::new() }
    }
}

impl Mark {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Move => "move",
            Self::Warning => "warning",
            Self::Note => "change",
            Self::Fine => "fine",
        }
    }

    pub(super) fn symbol(self) -> Markup {
        html! { span.mark.(self.class()) role="img" aria-label=(self.class()) {} }
    }
}

impl Page<'_> {
    /// The flagged Nodes first.
    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        let mut remarks: HashMap<&str, Vec<(usize, &str)>> = HashMap::new();
        for (number, topic) in self.topics.iter().enumerate() {
            for (name, text) in &topic.nodes {
                remarks.entry(name).or_default().push((number, text));
            }
        }
        let mut rows = Vec::new();
        for (number, node) in self.nodes.iter().enumerate() {
            let remarks = remarks.remove(node.node.name).unwrap_or_default();
            let mark = remarks.iter().map(|&(topic, _)| self.topics[topic].mark).min().unwrap_or(Mark::Fine);
            rows.push(Row { number, node, mark, remarks });
        }
        rows.sort_by_key(|row| row.mark);
        rows
    }
}

impl Row<'_> {
    pub fn link(&self) -> String {
        format!("#node-{}", self.number)
    }
}
