//! A plan for people to read.

use std::net::IpAddr;

use mooring_inspect::words::{FirstFew, count};

use super::document::{Finding, ListChange, LoadBalancer, Move, Plan, RouteMove};
use super::words;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, INFO, PLAIN, Table, joined, labelled};

pub(super) fn render(plan: &Plan) -> String {
    output::sections([
        plan.settings.render(),
        moves(&plan.moves),
        lists(&plan.lists),
        load_balancers(&plan.load_balancers),
        routes(&plan.routes),
        findings("Left as they are:", &plan.left_alone),
        findings("Warnings:", &plan.warnings),
        summary(plan),
    ])
}

pub fn moves(moves: &[Move]) -> String {
    if moves.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["NODE", "FROM", "TO", "CAUSE", "NEW CERTIFICATE", "WHEN"]);
    for moved in moves {
        let is_usual = moved.guarded && moved.hold.is_none();
        table.push([
            (PLAIN, moved.node.clone()),
            (PLAIN, joined(&moved.from)),
            (BOLD, joined(&moved.to)),
            (PLAIN, moved.cause.code().to_owned()),
            (PLAIN, yes_or_no(&moved.new_certificate_for)),
            (if is_usual { PLAIN } else { CAUTION }, words::when(moved)),
        ]);
    }
    table.render_titled("Moves of the primary address, in order:")
}

fn yes_or_no(new_certificate_for: &[String]) -> String {
    if new_certificate_for.is_empty() { "no" } else { "yes" }.to_owned()
}

pub fn lists(lists: &[ListChange]) -> String {
    if lists.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["NODE", "NEW CERTIFICATE", "CHANGE"]);
    for list in lists {
        let change = words::list_change(list);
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

fn routes(routes: &[RouteMove]) -> String {
    if routes.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["NODE", "POD RANGE", "FROM", "TO", "TABLE"]);
    for RouteMove { node, route } in routes {
        let from = if route.present.is_empty() { "-".to_owned() } else { joined(&route.present) };
        let to = route.planned.clone().unwrap_or_default();
        table.push(
            [node.clone(), route.destination.to_string(), from, to, route.table.clone()].map(|cell| (PLAIN, cell)),
        );
    }
    table.render_titled("Routes, which follow each Node:")
}

fn findings(title: &str, findings: &[Finding]) -> String {
    if findings.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&[]);
    for cause in words::by_cause(findings) {
        table.push([(CAUTION, cause[0].note.code.clone()), (PLAIN, words::example(cause))]);
        let nodes: Vec<&String> = cause.iter().flat_map(|finding| &finding.nodes).collect();
        if !nodes.is_empty() {
            let named = format!("{}: {}", count(nodes.len(), "Node"), FirstFew::of(&nodes));
            table.push([(PLAIN, String::new()), (DIM, named)]);
        }
    }
    table.render_titled(title)
}

fn summary(plan: &Plan) -> String {
    let mut text = labelled(BOLD, "Plan:", words::summary(plan));
    let mut holds: Vec<_> =
        plan.moves.iter().filter_map(|moved| moved.hold.as_ref()).map(|hold| (&hold.code, &hold.message)).collect();
    holds.sort_unstable();
    holds.dedup();
    for (code, message) in holds {
        text += &labelled(CAUTION, &format!("{code}:"), message);
    }
    text.extend(words::notes(plan).iter().map(|note| labelled(INFO, "Note:", note)));
    text
}
