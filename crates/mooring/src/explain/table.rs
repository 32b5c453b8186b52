//! An explanation for people to read.

use mooring_core::{AddressType, Candidate, Decision, Machine, Node, NodeAddress, Outcome, Verdict};
use mooring_inspect::Absence;
use mooring_inspect::explain::{Explanation, NodeExplanation};
use mooring_k8s::NodeRecord;

use super::networks::{network_of, subnet_of};
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, INFO, PLAIN, Table, joined, labelled, paint};

pub(super) fn render(explanation: &Explanation<'_>) -> String {
    let Explanation { name, machine, present, decision } = explanation;
    let table = candidates(&decision.candidates, machine);
    let body = match &decision.outcome {
        Outcome::Publish(planned) => output::sections([table, outcome(*present, planned)]),
        Outcome::Hold(hold) => left_alone(labelled(CAUTION, "Waiting:", hold), &table, *present),
        Outcome::Refuse(refusal) => {
            left_alone(problem_and_fix("Refused:", &refusal.problem(), &refusal.fix()), &table, *present)
        }
    };
    output::sections([heading(name, &machine.provider_id), body, changes_and_warnings(decision)])
}

pub(super) fn render_node(node: &NodeExplanation<'_>, record: &NodeRecord) -> String {
    let notes = node.notes.iter().map(|note| labelled(INFO, "Note:", note));
    output::sections([render(&node.explanation), moves(record), notes.collect()])
}

/// What the running controller has written on the Node.
fn moves(node: &NodeRecord) -> String {
    let held =
        node.problem().map(|problem| labelled(CAUTION, "Held:", format!("{} ({})", problem.message, problem.reason)));
    let last = node.last_move().map(|moved| {
        let (from, to) = (joined(&moved.from), joined(&moved.to));
        labelled(INFO, "Last move:", format!("From {from} to {to} at {:.0}, because of {}", moved.time, moved.cause))
    });
    held.into_iter().chain(last).collect()
}

/// A Node that has no machine to decide on.
pub(super) fn absence(node: &Node<'_>, absence: &Absence) -> String {
    output::sections([
        heading(node.name, node.provider_id.unwrap_or_default()),
        problem_and_fix("Left alone:", &absence.problem(), absence.fix()),
        kept_addresses(node.addresses),
    ])
}

/// The reason comes first, or the table's verdicts would be taken for the result.
fn left_alone(reason: String, table: &str, present: Option<&[NodeAddress]>) -> String {
    let ranking = match table {
        "" => String::new(),
        table => format!("{}\n{table}", paint(BOLD, "How the machine's addresses would rank otherwise:")),
    };
    output::sections([reason, ranking, kept_addresses(present.unwrap_or_default())])
}

fn kept_addresses(present: &[NodeAddress]) -> String {
    if present.is_empty() { String::new() } else { address_list("The Node keeps:", present) }
}

fn changes_and_warnings(decision: &Decision) -> String {
    let mut text = String::new();
    for moved in &decision.moves {
        text += &labelled(CAUTION, "Change:", moved);
    }
    for warning in &decision.warnings {
        // A provider's note may end in a full stop of its own.
        text += &labelled(CAUTION, "Warning:", warning.to_string().trim_end_matches('.'));
    }
    text
}

fn heading(name: &str, provider_id: &str) -> String {
    match provider_id {
        "" => format!("{}\n", paint(BOLD, name)),
        id => format!("{}  {}\n", paint(BOLD, name), paint(DIM, id)),
    }
}

fn problem_and_fix(label: &str, problem: &str, fix: &str) -> String {
    labelled(BAD, label, problem) + &labelled(BOLD, "Fix:", fix)
}

/// Empty if there are none.
pub fn candidates(candidates: &[Candidate], machine: &Machine) -> String {
    if candidates.is_empty() {
        return String::new();
    }
    let by_subnet = only_subnets_differ(candidates, machine);
    let mut table = Table::new(&["ADDRESS", "NIC", if by_subnet { "SUBNET" } else { "NETWORK" }, "VERDICT", "REASON"]);
    for candidate in candidates {
        let network = if by_subnet { subnet_of(candidate, machine) } else { network_of(candidate, machine) };
        let (text_style, verdict_style) = match candidate.verdict {
            Verdict::Primary => (BOLD, GOOD),
            Verdict::Secondary | Verdict::External => (PLAIN, INFO),
            Verdict::Unpublished | Verdict::Excluded => (DIM, DIM),
        };
        table.push([
            (text_style, address_cell(candidate)),
            (text_style, nic_cell(candidate, machine)),
            (text_style, network.unwrap_or("-").to_owned()),
            (verdict_style, verdict_cell(candidate)),
            (text_style, candidate.reason.to_string()),
        ]);
    }
    table.render("  ")
}

fn address_cell(candidate: &Candidate) -> String {
    match candidate.prefix_len {
        Some(length) => format!("{}/{length}", candidate.ip),
        None => candidate.ip.to_string(),
    }
}

fn nic_cell(candidate: &Candidate, machine: &Machine) -> String {
    let Some(position) = candidate.nic else { return "-".to_owned() };
    let name = machine.nics.get(position).map_or("", |nic| &nic.name);
    format!("{position} {name}").trim_end().to_owned()
}

fn verdict_cell(Candidate { verdict, types, .. }: &Candidate) -> String {
    let also_external = *verdict != Verdict::External && types.contains(&AddressType::ExternalIP);
    format!("{}{}", verdict.name(), if also_external { ", external" } else { "" })
}

/// As in a VPC, where the network's name would be the same on every row.
fn only_subnets_differ(candidates: &[Candidate], machine: &Machine) -> bool {
    let mut with_subnet = candidates.iter().filter(|each| subnet_of(each, machine).is_some());
    let Some(first) = with_subnet.next() else { return false };
    let mut networks = candidates.iter().filter_map(|each| network_of(each, machine));
    let has_one_network = networks.all(|network| Some(network) == network_of(first, machine));
    let is_elsewhere =
        |other: &Candidate| other.nic != first.nic && subnet_of(other, machine) != subnet_of(first, machine);
    has_one_network && with_subnet.any(is_elsewhere)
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
    table.render_titled(title)
}

fn comparison(present: &[NodeAddress], planned: &[NodeAddress]) -> String {
    let mut table = Table::new(&["PRESENT", "PLANNED"]);
    for row in 0..present.len().max(planned.len()) {
        let (old, new) = (present.get(row), planned.get(row));
        let text = |entry: Option<&NodeAddress>| entry.map_or_else(|| "-".to_owned(), ToString::to_string);
        table.push([(PLAIN, text(old)), (if old == new { PLAIN } else { CAUTION }, text(new))]);
    }
    table.render_titled("Node addresses:")
}
