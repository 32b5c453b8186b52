//! An explanation for people to read.

use mooring_core::{AddressType, Candidate, Machine, Node, NodeAddress, Outcome, Verdict};

use super::{Explanation, network_of, subnet_of};
use crate::live::Absence;
use crate::output::{BAD, BOLD, CAUTION, DIM, GOOD, INFO, PLAIN, Table, paint};

pub fn render(explanation: &Explanation<'_>) -> String {
    let Explanation { name, machine, present, decision } = explanation;
    let table = candidates(&decision.candidates, machine);
    // Where nothing is to be published, the verdicts must not be read first and taken for the result.
    let unused = |verdict: String| match table.is_empty() {
        true => [verdict, String::new()],
        false => [verdict, format!("{}\n{table}", paint(BOLD, "How the machine's addresses would rank otherwise:"))],
    };
    let mut sections = vec![heading(name, &machine.provider_id)];
    sections.extend(match &decision.outcome {
        Outcome::Publish(planned) => [table.clone(), outcome(*present, planned)],
        Outcome::Hold(hold) => unused(format!("{} {}.\n", paint(CAUTION, "Waiting:"), paint(PLAIN, hold))),
        Outcome::Refuse(refusal) => unused(problem_and_fix("Refused:", &refusal.problem(), &refusal.fix())),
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

/// Empty if there are none.
pub fn candidates(candidates: &[Candidate], machine: &Machine) -> String {
    if candidates.is_empty() {
        return String::new();
    }
    let by_subnet = only_subnets_differ(candidates, machine);
    let mut table = Table::new(&["ADDRESS", "NIC", if by_subnet { "SUBNET" } else { "NETWORK" }, "VERDICT", "REASON"]);
    for candidate in candidates {
        let nic = candidate.nic.and_then(|position| Some((position, machine.nics.get(position)?)));
        let network = if by_subnet { subnet_of(candidate, machine) } else { network_of(candidate, machine) };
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

/// As in a VPC, where the network's name would be the same on every row.
fn only_subnets_differ(candidates: &[Candidate], machine: &Machine) -> bool {
    let places: Vec<_> = candidates
        .iter()
        .filter_map(|each| Some((each.nic, network_of(each, machine), subnet_of(each, machine)?)))
        .collect();
    let Some(&(first_nic, first_network, first_subnet)) = places.first() else { return false };
    candidates.iter().filter_map(|each| network_of(each, machine)).all(|network| Some(network) == first_network)
        && places.iter().any(|&(nic, _, subnet)| nic != first_nic && subnet != first_subnet)
}

fn outcome(present: Option<&[NodeAddress]>, planned: &[NodeAddress]) -> String {
    match present {
        Some(present) if present != planned => comparison(present, planned),
        Some(_) => address_list("Node addresses, which stay as they are:", planned),
        None => address_list("Node addresses:", planned),
    }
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
