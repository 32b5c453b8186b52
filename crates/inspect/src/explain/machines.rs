//! Explains machines that have no Nodes, as saved files list them.

use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{Machine, Node, NodeAddress, Policy, decide};

use super::explanation::{Explanation, WhatIf};
use crate::Snapshot;
use crate::decisions::pins;

const EXAMPLES_SHOWN: usize = 20;

#[derive(Debug, PartialEq, Eq)]
pub struct NoSuchMachine {
    pub wanted: String,
    /// Some names that there are.
    pub examples: Vec<String>,
}

/// Explains the machine that is `wanted` by name or id, else those that have the supposed `--node-ip` or one of the
/// `current` addresses, else all. With `current` addresses, the Node counts as initialised.
pub fn explain_machines<'a>(
    snapshot: &Snapshot<'a>,
    wanted: Option<&str>,
    current: &'a [NodeAddress],
    what_if: &WhatIf,
    policy: &Policy,
) -> Result<Vec<Explanation<'a>>, NoSuchMachine> {
    let supposed = Node {
        initialised: !current.is_empty(),
        // A saved report will never fill in, so there is nothing to wait for.
        age: Duration::MAX,
        pin: what_if.pin(None),
        labels: &what_if.labels,
        addresses: current,
        ..Node::default()
    };
    let chosen = match wanted {
        Some(name) => named(snapshot, name)?,
        None => with_address_of(snapshot, &supposed),
    };
    let fleet = snapshot.fleet();
    let mut explanations = Vec::new();
    for (node, machine) in chosen {
        explanations.push(Explanation {
            name: &machine.name,
            machine,
            present: supposed.initialised.then_some(current),
            decision: decide(&Node { name: node.name, ..supposed }, machine, policy, &fleet),
        });
    }
    Ok(explanations)
}

fn named<'a>(snapshot: &Snapshot<'a>, wanted: &str) -> Result<Vec<(Node<'a>, &'a Machine)>, NoSuchMachine> {
    let named: Vec<_> = snapshot.found().filter(|(_, machine)| is_called(machine, wanted)).collect();
    if named.is_empty() {
        let examples = snapshot.found().take(EXAMPLES_SHOWN).map(|(_, machine)| machine.name.clone()).collect();
        return Err(NoSuchMachine { wanted: wanted.to_owned(), examples });
    }
    Ok(named)
}

fn is_called(machine: &Machine, wanted: &str) -> bool {
    let id = machine.provider_id.rsplit('/').next().unwrap_or_default();
    [&machine.name, &machine.provider_id, id].iter().any(|name| name.eq_ignore_ascii_case(wanted))
}

/// The machines that have the Node's `--node-ip` or one of its addresses. All of them, if none has.
fn with_address_of<'a>(snapshot: &Snapshot<'a>, node: &Node<'_>) -> Vec<(Node<'a>, &'a Machine)> {
    let mut ips = pins(node);
    ips.extend(node.addresses.iter().filter_map(NodeAddress::ip));
    let matching: Vec<_> = snapshot.found().filter(|(_, machine)| has_any(machine, &ips)).collect();
    if matching.is_empty() { snapshot.found().collect() } else { matching }
}

pub(super) fn has_any(machine: &Machine, ips: &[IpAddr]) -> bool {
    let on_nics = machine.nics.iter().flat_map(|nic| &nic.addresses).map(|address| &address.ip);
    on_nics.chain(&machine.public_addresses).any(|ip| ips.contains(ip))
}
