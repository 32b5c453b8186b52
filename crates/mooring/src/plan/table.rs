//! A plan for people to read.

use std::net::IpAddr;

use mooring_core::NodeAddress;
use mooring_inspect::words::{FirstFew, count};

use super::document::{Finding, ListChange, LoadBalancer, Move, Plan};
use crate::output::{self, BAD, BOLD, CAUTION, DIM, INFO, PLAIN, Table, joined, labelled};

pub(super) fn render(plan: &Plan) -> String {
    output::sections([
        moves(&plan.moves),
        lists(&plan.lists),
        load_balancers(&plan.load_balancers),
        findings("Left as they are:", &plan.left_alone),
        findings("Warnings:", &plan.warnings),
        summary(plan),
    ])
}

fn moves(moves: &[Move]) -> String {
    if moves.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["NODE", "FROM", "TO", "CAUSE", "NEW CERTIFICATE", "WHEN"]);
    for moved in moves {
        let when = match (&moved.hold, moved.after_seconds.unwrap_or_default()) {
            (Some(hold), _) => (CAUTION, format!("held: {}", hold.code)),
            _ if !moved.guarded => (CAUTION, "at once".to_owned()),
            (None, seconds) if moved.needs_approval => (PLAIN, format!("apply + {}", output::duration(seconds))),
            (None, seconds) => (PLAIN, format!("start + {}", output::duration(seconds))),
        };
        table.push([
            (PLAIN, moved.node.clone()),
            (PLAIN, joined(&moved.from)),
            (BOLD, joined(&moved.to)),
            (PLAIN, moved.cause.code().to_owned()),
            (PLAIN, yes_or_no(&moved.new_certificate_for)),
            when,
        ]);
    }
    table.render_titled("Moves of the primary address, in order:")
}

fn yes_or_no(new_certificate_for: &[String]) -> String {
    if new_certificate_for.is_empty() { "no" } else { "yes" }.to_owned()
}

fn lists(lists: &[ListChange]) -> String {
    if lists.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["NODE", "NEW CERTIFICATE", "CHANGE"]);
    for list in lists {
        let only_in = |one: &[NodeAddress], other: &[NodeAddress], verb: &str| {
            let entries: Vec<_> = one.iter().filter(|entry| !other.contains(entry)).collect();
            (!entries.is_empty()).then(|| format!("{verb} {}", joined(&entries)))
        };
        let mut changes = Vec::from_iter((!list.initialised).then(|| "is initialised".to_owned()));
        changes.extend(only_in(&list.addresses, &list.present, "gains"));
        changes.extend(only_in(&list.present, &list.addresses, "loses"));
        let change = if changes.is_empty() { "is reordered".to_owned() } else { changes.join("; ") };
        table.push([list.node.clone(), yes_or_no(&list.new_certificate_for), change].map(|cell| (PLAIN, cell)));
    }
    table.render_titled("Address lists that change at once:")
}

fn load_balancers(load_balancers: &[LoadBalancer]) -> String {
    let address = |ip: Option<IpAddr>| ip.map_or_else(|| "-".to_owned(), |ip| ip.to_string());
    let mut table = Table::new(&["SERVICE", "NODE", "FROM", "TO"]);
    let mut problems = String::new();
    for LoadBalancer { service, members, problem } in load_balancers {
        for member in members {
            table.push(
                [service.clone(), member.node.clone(), address(member.from), address(member.to)]
                    .map(|cell| (PLAIN, cell)),
            );
        }
        if let Some(problem) = problem {
            problems += &labelled(BAD, &format!("Service {service}:"), problem.trim_end_matches('.'));
        }
    }
    let has_members = load_balancers.iter().any(|each| !each.members.is_empty());
    let members =
        if has_members { table.render_titled("Load balancer members, which follow each Node:") } else { String::new() };
    output::sections([members, problems])
}

fn findings(title: &str, findings: &[Finding]) -> String {
    if findings.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&[]);
    for Finding { note, nodes } in findings {
        table.push([(CAUTION, note.code.clone()), (PLAIN, note.message.clone())]);
        table.push([(PLAIN, String::new()), (DIM, format!("{}: {}", count(nodes.len(), "Node"), FirstFew::of(nodes)))]);
    }
    table.render_titled(title)
}

fn summary(plan: &Plan) -> String {
    let any = |test: fn(&Move) -> bool| plan.moves.iter().any(test);
    let moves = format!("{} of {} would move", plan.moves.len(), count(plan.nodes, "Node"));
    let pace = format!(", at most {} in {}", plan.budget, output::duration(plan.interval_seconds));
    let mut text = labelled(BOLD, "Plan:", moves + if any(|moved| moved.guarded) { &pace } else { "" });
    let mut holds: Vec<_> =
        plan.moves.iter().filter_map(|moved| moved.hold.as_ref()).map(|hold| (&hold.code, &hold.message)).collect();
    holds.sort_unstable();
    holds.dedup();
    for (code, message) in holds {
        text += &labelled(CAUTION, &format!("{code}:"), message);
    }
    let notes = [
        (
            any(|moved| moved.probed),
            "The controller probes each new address first, and holds the move if only the old one answers",
        ),
        (!plan.moves.is_empty(), "Host-network pods on a moved Node keep the old address until they are re-created"),
        (
            any(|moved| moved.needs_approval),
            "To approve, give the controller this policy, save the plan with -o json, and run mooring apply",
        ),
    ];
    let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note));
    text.extend(notes.chain(plan.notes.iter().map(String::as_str)).map(|note| labelled(INFO, "Note:", note)));
    text
}
