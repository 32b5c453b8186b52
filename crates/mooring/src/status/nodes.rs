//! What the Nodes themselves show: which wait, are refused or are held, and where their primaries are.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use mooring_controller::preview::MoveHold;
use mooring_core::{Address, primary_of};
use mooring_inspect::audit::STUCK_AFTER;
use mooring_k8s::NodeRecord;
use mooring_k8s::leader::NetworkCount;
use serde::Serialize;

const REFUSALS: [&str; 3] = ["NodeIPRefused", "InvalidAnnotation", "NoEligibleAddress"];
const NO_CONDITION: &str = "Uninitialised";
/// The sizes of the ranges that stand in for networks: IPv4, then IPv6.
const RANGE_LENGTHS: [u8; 2] = [16, 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Refused,
    Contested,
    Waiting,
    Held,
}

/// The Nodes that are in one state for one reason.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Problem {
    pub state: State,
    pub reason: String,
    /// That of the first Node's condition.
    pub message: Option<String>,
    pub nodes: Vec<String>,
    pub needs_a_person: bool,
}

pub(super) fn problems(nodes: &[&NodeRecord], now: Timestamp) -> Vec<Problem> {
    let mut problems = BTreeMap::new();
    for node in nodes {
        let condition = node.problem();
        let reason = condition.map_or(NO_CONDITION, |condition| &condition.reason);
        let state = match reason {
            _ if condition.is_none() && node.is_initialised() => continue,
            _ if REFUSALS.contains(&reason) => State::Refused,
            "AddressConflict" => State::Contested,
            _ if node.is_initialised() => State::Held,
            _ => State::Waiting,
        };
        let ends_by_itself = match condition {
            Some(_) => reason == MoveHold::AwaitsTurn.code(),
            None => node.facts_at(now).age < STUCK_AFTER,
        };
        let problem = problems.entry((ends_by_itself, state, reason)).or_insert_with(|| Problem {
            state,
            reason: reason.to_owned(),
            message: condition.map(|condition| condition.message.clone()),
            nodes: Vec::new(),
            needs_a_person: !ends_by_itself,
        });
        problem.nodes.push(node.name.to_string());
    }
    problems.into_values().collect()
}

/// Only the leader knows the networks' names, so without one the primaries are counted by range.
pub(super) fn by_range(nodes: &[&NodeRecord]) -> Vec<NetworkCount> {
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for primary in
        nodes.iter().filter(|node| node.is_initialised()).filter_map(|node| primary_of(&node.addresses, None))
    {
        let prefix_len = Some(RANGE_LENGTHS[usize::from(primary.is_ipv6())]);
        if let Some(range) = (Address { prefix_len, ..Address::new(primary) }).range() {
            *counts.entry(range).or_default() += 1;
        }
    }
    let mut ranges: Vec<_> =
        counts.into_iter().map(|(range, nodes)| NetworkCount { name: range.to_string(), nodes }).collect();
    ranges.sort_by_key(|range| Reverse(range.nodes));
    ranges
}
