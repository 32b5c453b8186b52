//! A plan as a page.

use std::collections::BTreeMap;

use mooring_core::Policy;
use mooring_inspect::Snapshot;
use mooring_inspect::overview::{NodeOverview, overview};
use mooring_inspect::words::count;

use super::document::{Finding, LoadBalancer, Plan};
use super::words;
use crate::output::joined;
use crate::page::{self, Mark, Page, Placement, Topic};

pub(super) fn render(plan: &Plan, snapshot: &Snapshot<'_>, policy: &Policy) -> String {
    let nodes = overview(snapshot, policy);
    let mut topics: Vec<Topic<'_>> =
        words::by_cause(&plan.left_alone).map(|cause| of_cause(Mark::Error, cause)).collect();
    topics.extend(words::by_cause(&plan.warnings).map(|cause| of_cause(Mark::Warning, cause)));
    topics.extend(moves(plan, &nodes));
    if !plan.lists.is_empty() {
        let message = "These lists change at once, and no primary moves".to_owned();
        let nodes =
            plan.lists.iter().map(|list| (list.node.as_str(), format!("The list: it {}", words::list_change(list))));
        topics.push(Topic { nodes: nodes.collect(), ..Topic::new(Mark::Note, "Address lists".to_owned(), message) });
    }
    topics.extend(plan.load_balancers.iter().map(load_balancer));
    if !plan.routes.is_empty() {
        let message = format!("{} would follow the Nodes", count(plan.routes.len(), "route"));
        let details = plan.routes.iter().map(|moved| format!("{}: {}", moved.node, moved.route)).collect();
        topics.push(Topic { details, ..Topic::new(Mark::Note, "Routes".to_owned(), message) });
    }
    page::render(&Page {
        title: "Mooring plan",
        summary: words::summary(plan) + ".",
        settings: &plan.settings,
        notes: words::notes(plan),
        placement: Placement::Planned,
        topics,
        nodes,
    })
}

fn of_cause(mark: Mark, cause: &[Finding]) -> Topic<'_> {
    let mut topic = Topic::new(mark, cause[0].note.code.clone(), words::example(cause));
    for Finding { note, nodes } in cause {
        topic.nodes.extend(nodes.iter().map(|name| (name.as_str(), note.message.clone())));
    }
    topic
}

/// One topic for the moves that share a cause, a hold and both networks.
fn moves<'a>(plan: &'a Plan, nodes: &[NodeOverview<'_>]) -> Vec<Topic<'a>> {
    let by_name: BTreeMap<&str, &NodeOverview<'_>> = nodes.iter().map(|each| (each.node.name, each)).collect();
    let mut topics = BTreeMap::new();
    for moved in &plan.moves {
        let overview = by_name.get(moved.node.as_str());
        let from = overview.and_then(|each| each.network.as_deref()).unwrap_or("an address that has gone");
        let to = overview.and_then(|each| each.planned_network.as_deref()).unwrap_or("another address");
        let hold = moved.hold.as_ref();
        let topic =
            topics.entry((from, to, moved.cause.code(), hold.map(|hold| &hold.code))).or_insert_with(|| Topic {
                fix: hold.map(|hold| hold.message.clone()),
                ..Topic::new(
                    Mark::Move,
                    format!("From {from} to {to}"),
                    format!("The primary moves because of {}", moved.cause),
                )
            });
        let certificate = if moved.new_certificate_for.is_empty() { "" } else { ", with a new serving certificate" };
        let text =
            format!("From {} to {}, {}{certificate}", joined(&moved.from), joined(&moved.to), words::when(moved));
        topic.nodes.push((&moved.node, text));
    }
    topics.into_values().collect()
}

fn load_balancer(LoadBalancer { service, members, problem }: &LoadBalancer) -> Topic<'_> {
    let (mark, message) = match problem {
        Some(problem) => (Mark::Error, problem.clone()),
        None => (Mark::Note, format!("{} would follow the Nodes", count(members.len(), "member"))),
    };
    let details = members.iter().map(ToString::to_string).collect();
    Topic { details, ..Topic::new(mark, format!("Service {service}"), message) }
}
