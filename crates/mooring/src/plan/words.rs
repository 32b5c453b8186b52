//! The sentences that a plan's table and its page share.

use mooring_core::NodeAddress;
use mooring_inspect::words::count;

use super::document::{Finding, ListChange, Move, Plan};
use crate::output::{duration, joined};

pub(super) fn when(moved: &Move) -> String {
    let after = duration(moved.after_seconds.unwrap_or_default());
    match &moved.hold {
        Some(hold) => format!("held: {}", hold.code),
        None if !moved.guarded => "at once".to_owned(),
        None if moved.needs_approval => format!("apply + {after}"),
        None => format!("start + {after}"),
    }
}

pub(super) fn list_change(list: &ListChange) -> String {
    let only_in = |one: &[NodeAddress], other: &[NodeAddress], verb: &str| {
        let entries: Vec<_> = one.iter().filter(|entry| !other.contains(entry)).collect();
        (!entries.is_empty()).then(|| format!("{verb} {}", joined(&entries)))
    };
    let mut changes = Vec::from_iter((!list.initialised).then(|| "is initialised".to_owned()));
    changes.extend(only_in(&list.addresses, &list.present, "gains"));
    changes.extend(only_in(&list.present, &list.addresses, "loses"));
    if changes.is_empty() { "is reordered".to_owned() } else { changes.join("; ") }
}

pub(super) fn summary(plan: &Plan) -> String {
    let moves = format!("{} of {} would move", plan.moves.len(), count(plan.nodes, "Node"));
    let pace = format!(", at most {} in {}", plan.budget, duration(plan.interval_seconds));
    moves + if plan.moves.iter().any(|moved| moved.guarded) { &pace } else { "" }
}

pub(super) fn notes(plan: &Plan) -> Vec<String> {
    let any = |test: fn(&Move) -> bool| plan.moves.iter().any(test);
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
    notes.map(str::to_owned).chain(plan.notes.iter().cloned()).collect()
}

/// Findings whose messages differ only by their Nodes' addresses, so that each cause is said once.
pub(super) fn by_cause(findings: &[Finding]) -> impl Iterator<Item = &[Finding]> {
    findings.chunk_by(|a, b| a.note.code == b.note.code && !a.nodes.is_empty() && !b.nodes.is_empty())
}

/// The first message of a cause, which names its Node if the others have messages of their own.
pub(super) fn example(cause: &[Finding]) -> String {
    let Finding { note, nodes } = &cause[0];
    match nodes.first().filter(|_| cause.len() > 1) {
        Some(node) => format!("{node}: {}", note.message),
        None => note.message.clone(),
    }
}
