//! An explanation for people to read.

use mooring_core::{AddressType, Candidate, Machine, Node, NodeAddress, Outcome, Verdict};

use super::Explanation;
use crate::live::Absence;
use crate::output::{BAD, BOLD, CAUTION, DIM, GOOD, INFO, PLAIN, Table, paint};

pub fn render(explanation: &Explanation<'_>) -> String {
    let Explanation { name, machine, present, decision } = explanation;
    let mut sections = vec![heading(name, &machine.provider_id)];
    if !decision.candidates.is_empty() {
        sections.push(candidates(&decision.candidates, machine));
    }
    sections.push(match (&decision.outcome, present) {
        (Outcome::Publish(planned), Some(present)) if planned != present => comparison(present, planned),
        (Outcome::Publish(planned), Some(_)) => address_list("Node addresses, which stay as they are:", planned),
        (Outcome::Publish(planned), None) => address_list("Node addresses:", planned),
        (Outcome::Hold(hold), _) => format!("{} {}.\n", paint(CAUTION, "Waiting:"), paint(PLAIN, hold)),
        (Outcome::Refuse(refusal), _) => problem_and_fix("Refused:", &refusal.problem(), &refusal.fix()),
    });
    if let (None, Some(present @ [_, ..])) = (decision.addresses(), present) {
        sections.push(address_list("The Node keeps:", present));
    }
    let moves = decision.moves.iter().map(|moved| ("Change:", moved.to_string()));
    let notes = moves.chain(decision.warnings.iter().map(|warning| ("Warning:", warning.to_string())));
    sections.push(
        notes
            .map(|(label, text)| format!("{} {}.\n", paint(CAUTION, label), paint(PLAIN, text.trim_end_matches('.'))))
            .collect(),
    );
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// A Node that has no machine to decide on.
pub(super) fn absence(node: &Node<'_>, Absence { problem, fix, .. }: &Absence) -> String {
    let mut sections =
        vec![heading(node.name, node.provider_id.unwrap_or_default()), problem_and_fix("Left alone:", problem, fix)];
    if !node.addresses.is_empty() {
        sections.push(address_list("The Node keeps:", node.addresses));
    }
    sections.join("\n")
}

/// A last section, to follow [`render`].
pub(super) fn notes(notes: &[String]) -> String {
    let lines: String =
        notes.iter().map(|note| format!("{} {}.\n", paint(INFO, "Note:"), paint(PLAIN, note))).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

fn heading(name: &str, provider_id: &str) -> String {
    match provider_id {
        "" => format!("{}\n", paint(BOLD, name)),
        id => format!("{}  {}\n", paint(BOLD, name), paint(DIM, id)),
    }
}

fn problem_and_fix(label: &str, problem: &str, fix: &str) -> String {
    format!("{} {}.\n{} {}.\n", paint(BAD, label), paint(PLAIN, problem), paint(BOLD, "Fix:"), paint(PLAIN, fix))
}

fn candidates(candidates: &[Candidate], machine: &Machine) -> String {
    let mut table = Table::new(&["ADDRESS", "NIC", "NETWORK", "VERDICT", "REASON"]);
    for candidate in candidates {
        let nic = candidate.nic.and_then(|position| Some((position, machine.nics.get(position)?)));
        let network = nic
            .and_then(|(_, nic)| nic.network.as_ref())
            .map(|network| network.label())
            .filter(|label| !label.is_empty());
        let (text_style, verdict_style) = match candidate.verdict {
            Verdict::Primary => (BOLD, GOOD),
            Verdict::Secondary | Verdict::External => (PLAIN, INFO),
            Verdict::Unpublished | Verdict::Excluded => (DIM, DIM),
        };
        let also_external =
            candidate.verdict != Verdict::External && candidate.types.contains(&AddressType::ExternalIP);
        table.push([
            (
                text_style,
                candidate
                    .prefix_len
                    .map_or_else(|| candidate.ip.to_string(), |length| format!("{}/{length}", candidate.ip)),
            ),
            (
                text_style,
                nic.map_or_else(
                    || "-".to_owned(),
                    |(position, nic)| format!("{position} {}", nic.name).trim_end().to_owned(),
                ),
            ),
            (text_style, network.unwrap_or("-").to_owned()),
            (verdict_style, format!("{}{}", candidate.verdict.name(), if also_external { ", external" } else { "" })),
            (text_style, candidate.reason.to_string()),
        ]);
    }
    table.render("  ")
}

fn address_list(title: &str, addresses: &[NodeAddress]) -> String {
    let mut table = Table::new(&[]);
    for entry in addresses {
        table.push([(PLAIN, entry.kind.to_string()), (PLAIN, entry.address.clone())]);
    }
    format!("{}\n{}", paint(BOLD, title), table.render("  "))
}

fn comparison(present: &[NodeAddress], planned: &[NodeAddress]) -> String {
    let mut table = Table::new(&["PRESENT", "PLANNED"]);
    for row in 0..present.len().max(planned.len()) {
        let (old, new) = (present.get(row), planned.get(row));
        let text = |entry: Option<&NodeAddress>| entry.map_or_else(|| "-".to_owned(), ToString::to_string);
        table.push([(PLAIN, text(old)), (if old == new { PLAIN } else { CAUTION }, text(new))]);
    }
    format!("{}\n{}", paint(BOLD, "Node addresses:"), table.render("  "))
}
