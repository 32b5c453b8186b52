//! `explain NODE`: one Node of a running cluster.

use std::path::Path;
use std::slice;

use anyhow::{Context, anyhow};
use mooring_cloud::{Answer, ReadFiles};
use mooring_core::Node;
use mooring_inspect::Absence;
use mooring_inspect::explain::NodeQuestion;
use mooring_inspect::snapshot::{Lookup, NodeEntry};
use mooring_inspect::words::count;
use mooring_k8s::{ApiError, Cluster, NodeRecord};

use super::args::ExplainArgs;
use super::{json, table};
use crate::cli::shared::Format;
use crate::live::{self, Live, Progress};
use crate::{Exit, output};

struct Listing {
    nodes: Vec<NodeRecord>,
    /// False for a user who may not list Nodes, and so has only the one.
    is_complete: bool,
}

pub(super) async fn explain(args: &ExplainArgs, name: &str) -> anyhow::Result<Exit> {
    let policy = args.policy.load(&ReadFiles::default())?;
    let cluster = args.live.cluster().await?;
    let listed = Progress::default().during("Listing Nodes", read_nodes(&cluster, name)).await;
    let listing = listed.map_err(live::nodes_unreadable)?;
    let nodes = &listing.nodes;
    let record = nodes.iter().find(|node| &*node.name == name).ok_or_else(|| no_such_node(name, nodes))?;

    // In a cluster of several providers, the Node's own providerID still names one.
    let infer_from = |nodes| args.live.provider(nodes, args.policy.has_file());
    let provider = infer_from(slice::from_ref(record)).or_else(|_| infer_from(nodes))?;
    let live = args.live.open(&cluster, provider, false)?;
    let what_if = args.what_if();
    let question = NodeQuestion::new(record.facts(), &what_if, &policy, args.policy.is_given());
    live.closing_after(answer(&question, record, &listing, &live, args.output)).await
}

async fn read_nodes(cluster: &Cluster, name: &str) -> Result<Listing, ApiError> {
    match live::nodes(cluster).await {
        Err(error) if error.code() == Some(403) => {}
        listed => return Ok(Listing { nodes: listed?, is_complete: true }),
    }
    let nodes = match cluster.node(name).await {
        Err(error) if error.code() == Some(404) => Vec::new(),
        reply => vec![reply?],
    };
    Ok(Listing { nodes, is_complete: false })
}

fn no_such_node(name: &str, nodes: &[NodeRecord]) -> anyhow::Error {
    if Path::new(name).is_file() {
        return anyhow!("the cluster has no Node {name:?}. Fix: to read the file of that name, put --from before it");
    }
    live::no_such_node(name, nodes)
}

async fn answer(
    question: &NodeQuestion<'_>,
    record: &NodeRecord,
    listing: &Listing,
    live: &Live,
    format: Format,
) -> anyhow::Result<Exit> {
    let mut entry = live.entry(record, question.node());
    let (own_answer, api_endpoints) = tokio::join!(read_machine(live, record, &entry), live.api_endpoints());
    let own_answer = own_answer?;
    if let Some(answer) = &own_answer {
        entry.machine = live::lookup_of(answer);
    }
    let Lookup::Found(machine) = entry.machine else {
        let absence =
            Absence::of(&entry, &live.provider_facts()).context("the provider gave no answer for the Node")?;
        return print_absence(&entry.node, &absence, format);
    };

    let mut snapshot = live.snapshot(&listing.nodes);
    snapshot.has_all_nodes = listing.is_complete;
    snapshot.api_endpoints = api_endpoints;
    let others = question.others_that_matter(&snapshot, machine);
    let step = format!("Reading {}", count(others.len(), "other machine"));
    let answers = Progress::default().during(&step, live.machines(&live::pick(&listing.nodes, &others))).await?;
    live::record_answers(&mut snapshot, &others, &answers);

    let explained = question.explain(&snapshot, machine);
    match format {
        Format::Table => output::print(&table::render_node(&explained, record))?,
        Format::Json => output::print_json(&json::node_report(&explained, record))?,
    }
    Ok(Exit::flagged_if(explained.explanation.leaves_node_alone()))
}

/// `None` for a Node that the controller would not manage.
async fn read_machine(live: &Live, record: &NodeRecord, entry: &NodeEntry<'_>) -> anyhow::Result<Option<Answer>> {
    if !entry.is_managed() {
        return Ok(None);
    }
    Ok(Progress::default().during("Reading the machine", live.machines(&[record])).await?.pop())
}

fn print_absence(node: &Node<'_>, absence: &Absence, format: Format) -> anyhow::Result<Exit> {
    match format {
        Format::Table => output::print(&table::absence(node, absence))?,
        Format::Json => output::print_json(&json::absence(node, absence))?,
    }
    Ok(Exit::Flagged)
}
