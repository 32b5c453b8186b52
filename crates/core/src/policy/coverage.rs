//! The parts of a policy that apply to nothing in a cluster, as after a slip of the hand.

use super::layers::{Layer, Policy};
use crate::plan::LabelsOnceInitialised;
use crate::selector::Place;
use crate::{LabelSelector, Labels, Machine, Node, Rule, Selector};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Unused {
    /// No machine that the rule applies to has an address that matches it.
    Rule { rule: Rule, pool: Option<LabelSelector> },
    /// `is_shadowed` says that some Nodes do match it, but belong to earlier pools.
    Pool { selector: LabelSelector, is_shadowed: bool },
}

impl Policy {
    /// The selector of the pool that a Node belongs to. A new Node counts with the labels that it is about to get.
    pub fn pool_for(&self, node: &Node<'_>, machine: Option<&Machine>) -> Option<&LabelSelector> {
        with_labels(node, machine, |labels| self.pool_of(labels)).map(|position| &self.pools[position].0)
    }

    /// Every rule that chooses among a machine's addresses.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        let layers = [&self.flags, &self.file].into_iter().chain(self.pools.iter().map(|(_, layer)| layer));
        layers.flat_map(|layer| wanted_rules(layer).chain(excluding_rules(layer)))
    }

    /// `nodes` are those that the controller manages, each with its machine if that was found.
    pub fn unused(&self, nodes: &[(Node<'_>, Option<&Machine>)]) -> Vec<Unused> {
        let all_machines: Vec<&Machine> = nodes.iter().filter_map(|&(_, machine)| machine).collect();
        let mut unused = Vec::new();
        for layer in [&self.flags, &self.file] {
            unused.extend(unmatched(layer, &all_machines).map(|rule| Unused::Rule { rule, pool: None }));
        }
        let pool_of = |(node, machine): &(Node<'_>, _)| with_labels(node, *machine, |labels| self.pool_of(labels));
        let pools: Vec<Option<usize>> = nodes.iter().map(pool_of).collect();
        for (position, (selector, layer)) in self.pools.iter().enumerate() {
            if !pools.contains(&Some(position)) {
                let is_shadowed = nodes.iter().any(|(node, _)| selector.matches(node.labels));
                unused.push(Unused::Pool { selector: selector.clone(), is_shadowed });
            }
            let members = nodes.iter().zip(&pools).filter(|(_, pool)| **pool == Some(position));
            let machines: Vec<&Machine> = members.filter_map(|(&(_, machine), _)| machine).collect();
            unused.extend(unmatched(layer, &machines).map(|rule| Unused::Rule { rule, pool: Some(selector.clone()) }));
        }
        unused
    }
}

impl Selector {
    /// Whether it matches any NIC or address of the machine.
    pub fn matches_machine(&self, machine: &Machine) -> bool {
        let on_a_nic = machine.nics.iter().enumerate().any(|(position, nic)| {
            let matches = |address| self.matches(Place { nic: Some((position, nic)), address });
            self.matches_nic(position, nic) || nic.addresses.iter().any(matches)
        });
        on_a_nic || machine.public_addresses.iter().any(|&ip| self.matches_ip(ip))
    }
}

fn with_labels<T>(node: &Node<'_>, machine: Option<&Machine>, ask: impl Fn(&dyn Labels) -> T) -> T {
    match machine {
        Some(machine) => ask(&LabelsOnceInitialised::new(node, machine)),
        None => ask(node.labels),
    }
}

/// With no machine to try them on, no rule is at fault.
fn unmatched(layer: &Layer, machines: &[&Machine]) -> impl Iterator<Item = Rule> {
    // An address or a device is often excluded as a precaution, while a network is named because it is there.
    let excluded =
        excluding_rules(layer).filter(|rule| matches!(rule.selector, Selector::Network(_) | Selector::Subnet(_)));
    let matches_none = |rule: &&Rule| !machines.iter().any(|machine| rule.selector.matches_machine(machine));
    wanted_rules(layer).chain(excluded).filter(|_| !machines.is_empty()).filter(matches_none).cloned()
}

fn wanted_rules(layer: &Layer) -> impl Iterator<Item = &Rule> {
    [&layer.prefer, &layer.internal, &layer.external].into_iter().flat_map(|list| list.wanted.iter().flatten())
}

fn excluding_rules(layer: &Layer) -> impl Iterator<Item = &Rule> {
    [&layer.prefer, &layer.internal, &layer.external].into_iter().flat_map(|list| &list.excluded).chain(&layer.exclude)
}
