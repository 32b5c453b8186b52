//! An explanation for people to read.

use mooring_controller::preview::MoveHold;
use mooring_core::{Candidate, Decision, Machine, Node, NodeAddress, Outcome, Verdict};
use mooring_inspect::Absence;
use mooring_inspect::explain::{Explanation, NodeExplanation};
use mooring_inspect::snapshot::NodeRoutes;
use mooring_k8s::NodeRecord;

use crate::candidates;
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

pub(super) fn render_node(node: &NodeExplanation<'_>, record: &NodeRecord, own_routes: &NodeRoutes) -> String {
    let notes = node.notes.iter().map(|note| labelled(INFO, "Note:", note));
    output::sections([render(&node.explanation), moves(record), routes(own_routes), notes.collect()])
}

fn routes(own: &NodeRoutes) -> String {
    let mut text: String = own.routes.iter().map(|route| labelled(INFO, "Route:", route)).collect();
    text.extend(own.changes.iter().map(|change| labelled(CAUTION, "Change:", format!("Mooring would {change}"))));
    text.extend(own.obstacle.iter().map(|notice| problem_and_fix("No route:", &notice.problem, &notice.fix)));
    text.extend(own.outside.iter().map(|notice| labelled(CAUTION, "Warning:", &notice.problem)));
    text
}

/// What the running controller has written on the Node.
fn moves(node: &NodeRecord) -> String {
    let held = node.problem().map(|problem| {
        let label = if MoveHold::is_code(&problem.reason) { "Held:" } else { "The controller says:" };
        labelled(CAUTION, label, format!("{} ({})", problem.message, problem.reason))
    });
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
    let (headings, rows) = candidates::rows(candidates, machine);
    let mut table = Table::new(&headings);
    for (candidate, [address, nic, network, verdict, reason]) in candidates.iter().zip(rows) {
        let (text_style, verdict_style) = match candidate.verdict {
            Verdict::Primary => (BOLD, GOOD),
            Verdict::Secondary | Verdict::External => (PLAIN, INFO),
            Verdict::Unpublished | Verdict::Excluded => (DIM, DIM),
        };
        table.push([
            (text_style, address),
            (text_style, nic),
            (text_style, network),
            (verdict_style, verdict),
            (text_style, reason),
        ]);
    }
    table.render("  ")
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
