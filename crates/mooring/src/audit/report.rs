//! An audit's result, for people and as JSON. JSON fields may be added, but none renamed or removed.

use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};

use super::finding::{Finding, Severity};
use super::mend::Suggestion;
use crate::Exit;
use crate::cli::shared::Format;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, INFO, PLAIN, Table, count, paint};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    /// Every Node that was looked at.
    nodes: Subjects,
    /// Only the Services with findings.
    services: Subjects,
    skipped: Vec<Skipped>,
    suggested_policy: Option<Suggestion>,
}

#[derive(Default)]
struct Subjects(BTreeMap<String, Vec<Entry>>);

#[derive(Serialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub finding: Finding,
    /// The line of a policy file that the fix recommends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
}

#[derive(Serialize)]
struct Skipped {
    check: &'static str,
    #[serde(skip)]
    what: String,
    reason: String,
}

impl From<Finding> for Entry {
    fn from(finding: Finding) -> Self {
        Self { finding, policy: None }
    }
}

impl Serialize for Subjects {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Subject<'a> {
            name: &'a str,
            findings: &'a [Entry],
        }
        serializer.collect_seq(self.0.iter().map(|(name, findings)| Subject { name, findings }))
    }
}

impl Report {
    pub fn new<'a>(nodes: impl Iterator<Item = &'a str>) -> Self {
        Self { nodes: Subjects(nodes.map(|name| (name.to_owned(), Vec::new())).collect()), ..Self::default() }
    }

    /// A finding about a Node that is not being audited is dropped.
    pub fn add(&mut self, node: &str, entry: impl Into<Entry>) {
        if let Some(entries) = self.nodes.0.get_mut(node) {
            insert_worst_first(entries, entry.into());
        }
    }

    pub fn add_for_service(&mut self, service: String, finding: Finding) {
        insert_worst_first(self.services.0.entry(service).or_default(), finding.into());
    }

    pub fn skip(&mut self, check: &'static str, what: &str, reason: String) {
        self.skipped.push(Skipped { check, what: what.to_owned(), reason });
    }

    pub fn suggest(&mut self, suggestion: Option<Suggestion>) {
        self.suggested_policy = suggestion;
    }

    pub fn print(&self, format: Format) -> anyhow::Result<Exit> {
        let findings = self.worst_first();
        match format {
            Format::Table => output::print(&self.render(&findings))?,
            Format::Json => output::print_json(self)?,
        }
        Ok(if findings.is_empty() { Exit::Fine } else { Exit::Flagged })
    }

    fn worst_first(&self) -> Vec<(String, &Finding)> {
        let mut findings = Vec::new();
        for (kind, subjects) in [("node", &self.nodes), ("service", &self.services)] {
            for (name, entries) in &subjects.0 {
                findings.extend(entries.iter().map(|entry| (format!("{kind}/{name}"), &entry.finding)));
            }
        }
        findings.sort_by_key(|(_, finding)| finding.severity);
        findings
    }

    fn render(&self, findings: &[(String, &Finding)]) -> String {
        let skipped = self.skipped.iter().map(|Skipped { what, reason, .. }| {
            format!("{} {}.\n", paint(CAUTION, "Skipped:"), paint(PLAIN, format!("{what}, because {reason}")))
        });
        let sections = [
            findings_and_fixes(findings),
            self.suggested_policy.as_ref().map(suggestion).unwrap_or_default(),
            skipped.chain([self.summary(findings)]).collect(),
        ];
        sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn summary(&self, findings: &[(String, &Finding)]) -> String {
        let errors = findings.iter().filter(|(_, finding)| finding.severity == Severity::Error).count();
        let tallies = [(BAD, errors, "error"), (CAUTION, findings.len() - errors, "warning")];
        let tallies: Vec<String> =
            tallies.iter().filter(|(_, n, _)| *n > 0).map(|&(style, n, noun)| paint(style, count(n, noun))).collect();
        let nodes = count(self.nodes.0.len(), "Node");
        let mut text = if findings.is_empty() {
            format!("{} on {nodes}.", paint(GOOD, "No findings"))
        } else {
            let flagged = self.nodes.0.values().filter(|entries| !entries.is_empty()).count();
            let services = match self.services.0.len() {
                0 => String::new(),
                services => format!(" and {}", count(services, "Service")),
            };
            format!("{}, on {flagged} of {nodes}{services}.", tallies.join(" and "))
        };
        if !self.skipped.is_empty() {
            text += &format!(" {} skipped.", count(self.skipped.len(), "check"));
        }
        text + "\n"
    }
}

fn insert_worst_first(entries: &mut Vec<Entry>, entry: Entry) {
    entries.insert(entries.partition_point(|other| other.finding.severity <= entry.finding.severity), entry);
}

/// Many Nodes tend to share one fix, so each is numbered and printed once.
fn findings_and_fixes(findings: &[(String, &Finding)]) -> String {
    if findings.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["SEVERITY", "OBJECT", "FIX", "FINDING"]);
    let mut fixes = format!("{}\n", paint(BOLD, "Fixes:"));
    let mut numbers: HashMap<&str, String> = HashMap::new();
    for (subject, finding) in findings {
        let next = format!("[{}]", numbers.len() + 1);
        let number = numbers.entry(&finding.fix).or_insert_with(|| {
            // Not wrapped, so that a policy line can be copied.
            fixes += &format!("  {} {}\n", paint(INFO, &next), paint(PLAIN, sentence(&finding.fix)));
            next
        });
        let (style, severity) = match finding.severity {
            Severity::Error => (BAD, "error"),
            Severity::Warning => (CAUTION, "warning"),
        };
        let cells = [(style, severity), (BOLD, subject), (INFO, number), (PLAIN, &finding.message)];
        table.push(cells.map(|(style, text)| (style, text.to_owned())));
    }
    format!("{}\n{fixes}", table.render(""))
}

fn sentence(text: &str) -> String {
    let mut rest = text.trim_end_matches('.').chars();
    let first: String = rest.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}{}", rest.as_str(), if text.ends_with('?') { "" } else { "." })
}

fn suggestion(Suggestion { policy, pinned_nodes, reproduced, moves, .. }: &Suggestion) -> String {
    let moved = match moves.len() {
        0 => "no Node".to_owned(),
        moved => format!("{}: {}", count(moved, "Node"), output::some_of(moves)),
    };
    let pinned = count(*pinned_nodes, "pinned Node");
    let effect = format!("# With no pin, {reproduced} of {pinned} would get the same address. It moves {moved}.");
    format!("{}\n  {}\n  {}\n", paint(BOLD, "The policy that the pins imply:"), paint(INFO, policy), paint(DIM, effect))
}
