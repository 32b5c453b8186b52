//! The policy that kubelets' `--node-ip` imply.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use mooring_core::{Family, Fleet, Node, Policy, Reason, Selector, Verdict, decide};

use super::case::Case;
use super::selectors::Selectors;
use crate::decisions::{as_new, primary};

/// The `prefer` of the pins' networks, the most used first.
#[derive(Debug, PartialEq, Eq)]
pub struct Suggestion {
    pub policy: String,
    pub pinned_nodes: usize,
    /// How many of those would get their pin from this policy alone.
    pub reproduced: usize,
    /// The Nodes whose primary it would move.
    pub moves: Vec<String>,
}

pub(super) fn suggest(cases: &[Case<'_>], policy: &Policy, fleet: &Fleet, selectors: &Selectors) -> Option<Suggestion> {
    let pinned: Vec<&Case<'_>> = cases.iter().filter(|case| pins_on_nics(case).next().is_some()).collect();
    let preferred = most_pinned_first(&pinned, selectors);
    if preferred.is_empty() {
        return None;
    }
    let policy = policy.preferring(preferred);
    let reproduces_pins = |case: &Case<'_>| {
        let unpinned = decide(&Node { pin: None, ..as_new(&case.node) }, case.machine, &policy, fleet);
        pins_on_nics(case).all(|pin| primary(&unpinned, Family::of(pin)) == Some(pin))
    };
    let adds_a_move = |case: &&Case<'_>| {
        let is_planned_anyway = |to| case.planned.moves.iter().any(|planned| planned.to == to);
        decide(&case.node, case.machine, &policy, fleet).moves.iter().any(|moved| !is_planned_anyway(moved.to))
    };
    Some(Suggestion {
        policy: policy.prefer_line()?,
        pinned_nodes: pinned.len(),
        reproduced: pinned.iter().filter(|case| reproduces_pins(case)).count(),
        moves: cases.iter().filter(adds_a_move).map(|case| case.node.name.to_owned()).collect(),
    })
}

/// The selectors of the pins' networks, by how many Nodes use each.
fn most_pinned_first(pinned: &[&Case<'_>], selectors: &Selectors) -> Vec<Selector> {
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for case in pinned {
        // A dual-stack Node with both pins on one network counts once.
        let own: HashSet<String> = pins_on_nics(case).filter_map(|pin| selectors.widest_for(case, pin)).collect();
        for selector in own {
            *uses.entry(selector).or_default() += 1;
        }
    }
    let mut by_use = Vec::from_iter(uses);
    by_use.sort_by_key(|&(_, nodes)| Reverse(nodes));
    by_use.iter().filter_map(|(text, _)| Selector::parse(text).ok()).collect()
}

/// The primaries that come from kubelet's `--node-ip`, and that the provider lists on a NIC.
fn pins_on_nics(case: &Case<'_>) -> impl Iterator<Item = IpAddr> {
    let pinned = case.planned.candidates.iter().filter(|each| each.reason == Reason::Pinned);
    pinned.filter(|each| each.verdict == Verdict::Primary && each.nic.is_some()).map(|each| each.ip)
}
