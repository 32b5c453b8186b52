//! The check for rules and pools of the policy that match nothing.

use std::collections::BTreeSet;

use mooring_core::{Machine, Named, Policy, Rule, Selector, Unused};

use super::finding::ClusterFinding;
use super::severity::Severity;
use crate::snapshot::{Reading, Snapshot};
use crate::words::FirstFew;

pub fn policy_findings(snapshot: &Snapshot<'_>, policy: &Policy) -> Reading<Vec<ClusterFinding>> {
    let managed = snapshot.nodes.iter().filter(|entry| entry.is_managed());
    let nodes: Vec<_> = managed.map(|entry| (entry.node, entry.found())).collect();
    let unused = if nodes.is_empty() { Vec::new() } else { policy.unused(&nodes) };
    if snapshot.is_narrowed && !unused.is_empty() {
        return Err("--node-selector leaves out Nodes that they may be for".to_owned());
    }
    let machines: Vec<&Machine> = nodes.iter().filter_map(|&(_, machine)| machine).collect();
    Ok(unused.iter().filter_map(|unused| finding(unused, &machines)).collect())
}

fn finding(unused: &Unused, machines: &[&Machine]) -> Option<ClusterFinding> {
    let (code, message, fix) = match unused {
        Unused::Rule { rule, pool: None } => {
            ("RuleMatchesNothing", format!("No machine has an address that matches {rule}"), fix_for(rule, machines))
        }
        Unused::Rule { rule, pool: Some(pool) } => (
            "RuleMatchesNothing",
            format!("No machine of the pool {pool} has an address that matches {rule}"),
            fix_for(rule, machines),
        ),
        Unused::Pool { selector, is_shadowed: true } => (
            "PoolMatchesNoNode",
            format!("Every Node that matches the pool {selector} belongs to an earlier pool"),
            "put the narrower pool first, since a Node belongs to the first that it matches".to_owned(),
        ),
        Unused::Pool { selector, .. } => (
            "PoolMatchesNoNode",
            format!("No Node matches the pool {selector}"),
            "compare its nodeSelector with kubectl get nodes --show-labels".to_owned(),
        ),
        _ => return None,
    };
    Some(ClusterFinding { severity: Severity::Warning, code, message, fix })
}

fn fix_for(rule: &Rule, machines: &[&Machine]) -> String {
    let nics = || machines.iter().flat_map(|machine| &machine.nics);
    let (key, typed, names): (_, _, BTreeSet<&str>) = match &rule.selector {
        Selector::Network(typed) => {
            ("network", typed, nics().filter_map(|nic| nic.network.as_deref()).map(Named::label).collect())
        }
        Selector::Subnet(typed) => {
            let subnets = nics().flat_map(|nic| &nic.addresses).filter_map(|address| address.subnet.as_deref());
            ("subnet", typed, subnets.map(Named::label).collect())
        }
        _ => return "compare it with the addresses that mooring explain NODE shows, or remove it".to_owned(),
    };
    let names: Vec<&str> = names.into_iter().filter(|name| !name.eq_ignore_ascii_case(typed)).collect();
    match mooring_input::nearest(typed, &names) {
        Some(meant) => format!("did you mean {key}={meant}?"),
        None if names.is_empty() => "write a range, or remove it".to_owned(),
        None => format!("name one of {}", FirstFew::of(names)),
    }
}
