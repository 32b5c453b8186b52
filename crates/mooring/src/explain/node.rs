//! `explain NODE`: one Node of a cluster.

use std::collections::BTreeMap;

use anyhow::Context;
use mooring_core::Node;
use mooring_inspect::Absence;
use mooring_inspect::explain::{Explanation, NodeQuestion, Note};
use mooring_inspect::snapshot::{NodeRoutes, Reading};
use mooring_inspect::words::count;

use super::args::ExplainArgs;
use super::{json, table};
use crate::cli::shared::Format;
use crate::live::{Progress, lacking};
use crate::sources::{Answers, Sources};
use crate::{Exit, changes, output, routes};

pub(super) async fn explain(args: &ExplainArgs, sources: &Sources, name: &str) -> anyhow::Result<Exit> {
    let position = sources.nodes.iter().position(|node| &*node.name == name).context("the Node has gone")?;
    let (what_if, settings) = (args.what_if(), &sources.settings);
    let node = sources.nodes[position].facts_at(sources.time);
    let question = NodeQuestion::new(node, &what_if, &settings.policy, settings.is_policy_known);
    sources.closing_after(answer(&question, position, sources, args.output)).await
}

async fn answer(
    question: &NodeQuestion<'_>,
    position: usize,
    sources: &Sources,
    format: Format,
) -> anyhow::Result<Exit> {
    let record = &sources.nodes[position];
    let mut answers = sources.no_answers();
    let own = Vec::from_iter(sources.entry(record, question.node(), None).is_managed().then_some(position));
    let read = Progress::default().during("Reading the machine", sources.read_machines(&own, &mut answers));
    let (read, api_endpoints) = tokio::join!(read, sources.api_endpoints());
    read?;
    let own_answer = answers[position].clone();
    let entry = sources.entry(record, question.node(), own_answer.as_ref());
    let Some(machine) = entry.found() else {
        let absence =
            Absence::of(&entry, &sources.provider_facts()).context("the provider gave no answer for the Node")?;
        return print_absence(&entry.node, &absence, format);
    };

    let others = question.others_that_matter(&sources.snapshot(&answers), machine);
    let step = format!("Reading {}", count(others.len(), "other machine"));
    Progress::default().during(&step, sources.read_machines(&others, &mut answers)).await?;
    let mut snapshot = sources.snapshot(&answers);
    snapshot.api_endpoints = api_endpoints;

    let mut explained = question.explain(&snapshot, machine);
    explained.notes.extend(members_note(&explained.explanation, sources, &answers).await);
    let routes = own_routes(&explained.explanation, sources).await.unwrap_or_else(|why| {
        explained.notes.push(Note::RoutesUnread { why });
        NodeRoutes::default()
    });
    let unknown = sources.running.leases_unread.as_ref();
    explained.notes.extend(unknown.map(|why| Note::SettingsUnread { why: why.clone() }));
    let settings = &sources.settings.source;
    match format {
        Format::Table => {
            output::print(&output::sections([settings.render(), table::render_node(&explained, record, &routes)]))?
        }
        Format::Json => output::print_json(&json::node_report(&explained, record, &routes, settings))?,
    }
    Ok(Exit::flagged_if(explained.explanation.leaves_node_alone() || routes.obstacle.is_some()))
}

/// As they would be with the addresses that the Node is to get. It has none where no routes are managed.
async fn own_routes(explanation: &Explanation<'_>, sources: &Sources) -> Reading<NodeRoutes> {
    let planned = BTreeMap::from_iter(explanation.decision.addresses().map(|addresses| (explanation.name, addresses)));
    let forecast = routes::read(sources, Some(explanation.name), &planned).await.transpose()?;
    Ok(forecast.and_then(|mut forecast| forecast.after.nodes.remove(explanation.name)).unwrap_or_default())
}

/// Load balancers are read only if the Node's primary would move.
async fn members_note(explanation: &Explanation<'_>, sources: &Sources, answers: &Answers) -> Option<Note> {
    let addresses = explanation.decision.addresses().filter(|_| !explanation.decision.moves.is_empty())?;
    if let Some(why) = sources.load_balancers_unread() {
        return Some(Note::MembersUnread { why: why.to_owned() });
    }
    let cluster = sources.cluster().filter(|_| sources.cloud.load_balancers.is_some() && sources.has_all_nodes)?;
    let planned = BTreeMap::from([(explanation.name, addresses)]);
    let services = match changes::services(sources, cluster, None, answers, planned).await {
        Ok(services) => services,
        Err(error) => return Some(Note::MembersUnread { why: lacking("list services", &error) }),
    };
    if let Some(unread) = services.iter().find(|service| changes::final_report(service).is_none()) {
        return Some(Note::MembersUnread { why: format!("the load balancer of {} cannot be read", unread.service) });
    }
    let mut moves = Vec::new();
    for service in &services {
        moves.extend(changes::member_moves(service).into_iter().map(|moved| (service.service.clone(), moved)));
    }
    (!moves.is_empty()).then_some(Note::MembersFollow(moves))
}

fn print_absence(node: &Node<'_>, absence: &Absence, format: Format) -> anyhow::Result<Exit> {
    match format {
        Format::Table => output::print(&table::absence(node, absence))?,
        Format::Json => output::print_json(&json::absence(node, absence))?,
    }
    Ok(Exit::Flagged)
}
