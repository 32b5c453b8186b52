//! `mooring apply`: approves the moves of a saved plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mooring_core::primaries_of;
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::RequestedAction;

use crate::Exit;
use crate::cli::shared::read_file_or_stdin;
use crate::plan::document::{self, Move, SIZE_LIMIT};
use crate::requests::{self, Outcome, RequestArgs, Target};

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// The output of mooring plan -o json, or - for standard input
    plan: PathBuf,

    #[command(flatten)]
    request: RequestArgs,
}

pub async fn run(args: ApplyArgs) -> anyhow::Result<Exit> {
    let moves = document::parse_moves(&read_file_or_stdin(&args.plan, SIZE_LIMIT)?)?;
    let live = &args.request.live;
    let cluster = live.cluster.writable().await?;
    let nodes = live.list_nodes(&cluster).await?;
    let mut unclaimed: BTreeMap<&str, &NodeRecord> = nodes.iter().map(|node| (&*node.name, node)).collect();
    let mut targets = Vec::new();
    // The controller makes the other moves without being asked.
    for planned in moves.into_iter().filter(|planned| planned.guarded) {
        let node = unclaimed.remove(&*planned.node);
        if node.is_none_or(|node| live.selects(&node.facts())) {
            let outcome = outcome_without_asking(&planned, node);
            let Move { node, uid, from, to, addresses, .. } = planned;
            targets.push(Target { node, uid, from, to, addresses, outcome });
        }
    }
    requests::ask_and_report(&cluster, RequestedAction::Approve, targets, &args.request).await
}

/// `None` if the Node is as the plan found it. The leader checks what takes the cloud and the running policy.
fn outcome_without_asking(planned: &Move, node: Option<&NodeRecord>) -> Option<Outcome> {
    let changed = |what: &str| Some(Outcome::left_out("Changed", format!("{what} since the plan was made")));
    let Some(node) = node else { return changed("The Node has been deleted") };
    let primaries = primaries_of(&node.addresses);
    if *node.uid != planned.uid {
        changed("Another Node has taken its name")
    } else if primaries == planned.to {
        Some(Outcome::AlreadyThere)
    } else if primaries != planned.from {
        changed("Its primary address has changed")
    } else if node.pin.as_deref() != planned.node_ip.as_deref() {
        changed("Kubelet's --node-ip has changed")
    } else if node.prefer.as_deref() != planned.annotation.as_deref() {
        changed("Its node-ips annotation has changed")
    } else {
        None
    }
}
