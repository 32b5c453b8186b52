//! `mooring undo`: takes chosen moves back to the address on record.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use mooring_core::{Cause, primaries_of};
use mooring_inspect::words::count;
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::RequestedAction;

use crate::cli::shared::Format;
use crate::cli::values;
use crate::output::{self, BOLD, PLAIN, Table, joined};
use crate::requests::{self, Outcome, RequestArgs, Target};
use crate::{Exit, live};

#[derive(clap::Args)]
pub struct UndoArgs {
    /// The Nodes to move back
    #[arg(value_name = "NODE", required_unless_present = "all", conflicts_with = "all")]
    nodes: Vec<String>,

    /// Every Node whose last move was chosen by a setting
    #[arg(long)]
    all: bool,

    /// Only moves that are more recent than this, such as 1h
    #[arg(long, value_name = "DURATION", value_parser = values::period)]
    since: Option<Duration>,

    /// Do not ask first. Needed without a terminal
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    request: RequestArgs,
}

pub async fn run(args: UndoArgs) -> anyhow::Result<Exit> {
    let cluster = args.request.live.cluster.writable().await?;
    let nodes = args.request.live.list_nodes(&cluster).await?;
    if let Some(name) = args.nodes.iter().find(|name| nodes.iter().all(|node| *node.name != **name)) {
        return Err(live::no_such_node(name, &nodes));
    }
    let is_selected = |node: &NodeRecord| args.request.live.selects(&node.facts());
    let is_named = |node: &NodeRecord| args.nodes.iter().any(|name| **name == *node.name);
    if let Some(node) = nodes.iter().find(|node| is_named(node) && !is_selected(node)) {
        bail!(
            "the Node {} does not match --node-selector, so nothing was moved. Fix: leave out that Node or the selector",
            node.name
        );
    }
    let now = Timestamp::now();
    let mut targets = Vec::new();
    let mut preview = Table::new(&["NODE", "FROM", "BACK TO", "MOVED", "CAUSE"]);
    for node in nodes.iter().filter(|node| is_selected(node)) {
        let outcome = outcome_without_asking(node, args.since, now);
        let is_among_all = args.all && outcome.is_none();
        if !is_named(node) && !is_among_all {
            continue;
        }
        let from = primaries_of(&node.addresses);
        let record = node.last_move().filter(|_| outcome.is_none());
        if let Some(record) = record {
            let age = output::duration(now.duration_since(record.time).as_secs().try_into().unwrap_or_default());
            preview.push([
                (PLAIN, node.name.to_string()),
                (PLAIN, joined(&from)),
                (BOLD, joined(&record.from)),
                (PLAIN, format!("{age} ago")),
                (PLAIN, record.cause.code().to_owned()),
            ]);
        }
        let to = record.map_or_else(|| from.clone(), |record| record.from.clone());
        targets.push(Target {
            node: node.name.to_string(),
            uid: node.uid.to_string(),
            from,
            to,
            addresses: Vec::new(),
            outcome,
        });
    }

    let to_move = targets.iter().filter(|target| target.outcome.is_none()).count();
    if to_move > 0 {
        let preview = preview.render("") + "\n";
        match args.request.output {
            Format::Table => output::print(&preview)?,
            Format::Json if args.yes => {}
            Format::Json => anstream::stderr().write_all(preview.as_bytes())?,
        }
        if !args.yes && !is_confirmed(to_move)? {
            for target in &mut targets {
                target.outcome.get_or_insert(Outcome::left_out("Declined", "You did not confirm it".to_owned()));
            }
        }
    }
    requests::ask_and_report(&cluster, RequestedAction::Undo, targets, &args.request).await
}

/// `None` if the Node's last move can be asked back. The leader checks what takes the cloud and the running policy.
fn outcome_without_asking(node: &NodeRecord, since: Option<Duration>, now: Timestamp) -> Option<Outcome> {
    let left_out = |reason, message: &str| Some(Outcome::left_out(reason, message.to_owned()));
    let Some(record) = node.last_move() else { return left_out("NoRecord", "It has no record of a move") };
    let age: Duration = now.duration_since(record.time).try_into().unwrap_or_default();
    if primaries_of(&node.addresses) != record.to {
        left_out("Changed", "Something other than Mooring has changed its primary address since its last move")
    } else if record.cause == Cause::Undo {
        Some(Outcome::AlreadyThere)
    } else if !record.cause.is_chosen() {
        left_out("Forced", &format!("Its last move was forced by {}, so no setting is to blame", record.cause))
    } else if since.is_some_and(|since| age > since) {
        left_out("TooOld", "Its last move is older than --since")
    } else {
        None
    }
}

fn is_confirmed(nodes: usize) -> anyhow::Result<bool> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        bail!("there is no terminal to ask on, so nothing was moved. Fix: add --yes");
    }
    write!(std::io::stderr(), "Move {} back at once? [y/N] ", count(nodes, "Node"))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
