//! Explains one Node of a cluster.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use mooring_core::{
    Decision, Family, Fleet, Labels, Machine, Node, Policy, Verdict, decide, decide_in_stages, parse_ip, primary_of,
};

use super::explanation::{Explanation, WhatIf};
use super::machines::has_any;
use super::note::Note;
use crate::Snapshot;
use crate::decisions::{as_new, candidate, pins, primary};

/// A Node as `explain` is asked about it.
pub struct NodeQuestion<'a> {
    real: Node<'a>,
    pin: Option<&'a str>,
    labels: OverlaidLabels<'a>,
    policy: &'a Policy,
    policy_is_given: bool,
}

pub struct NodeExplanation<'a> {
    pub explanation: Explanation<'a>,
    pub initialised: bool,
    /// What a new Node on the same machine would get.
    pub fresh: Decision,
    pub notes: Vec<Note>,
}

struct OverlaidLabels<'a> {
    supposed: &'a BTreeMap<String, String>,
    real: &'a dyn Labels,
}

impl Labels for OverlaidLabels<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        Labels::get(self.supposed, key).or_else(|| self.real.get(key))
    }
}

impl<'a> NodeQuestion<'a> {
    /// `policy_is_given` is false if the user named no policy file or flag.
    pub fn new(real: Node<'a>, what_if: &'a WhatIf, policy: &'a Policy, policy_is_given: bool) -> Self {
        let labels = OverlaidLabels { supposed: &what_if.labels, real: real.labels };
        Self { real, pin: what_if.pin(real.pin), labels, policy, policy_is_given }
    }

    /// The Node as it is supposed to be.
    pub fn node(&self) -> Node<'_> {
        Node { pin: self.pin, labels: &self.labels, ..self.real }
    }

    /// The positions in the snapshot of the other Nodes whose machines can change the answer. Mostly there are none,
    /// which spares reading the whole cloud.
    pub fn others_that_matter(&self, snapshot: &Snapshot<'_>, machine: &Machine) -> Vec<usize> {
        let node = self.node();
        let alone = decide(&node, machine, self.policy, &self.fleet(snapshot, machine));
        let pins = pins(&node);
        // Another machine may hold a pin that this one lacks, or show one of two equal addresses to be a VIP.
        let lacks_a_pin = pins.iter().any(|&pin| !has_any(machine, &[pin]));
        let all_matter = lacks_a_pin || has_equal_addresses(machine, &pins, &alone);
        let mut positions = Vec::new();
        for (position, other) in snapshot.nodes.iter().enumerate() {
            let teaches_a_network = self.policy.learns_networks() && other.node.pin.is_some();
            if other.node.name != node.name && other.is_managed() && (all_matter || teaches_a_network) {
                positions.push(position);
            }
        }
        positions
    }

    pub fn explain(&self, snapshot: &Snapshot<'_>, machine: &'a Machine) -> NodeExplanation<'a> {
        let (node, fleet) = (self.node(), self.fleet(snapshot, machine));
        let decision = decide(&node, machine, self.policy, &fleet);
        let fresh = decide(&as_new(&node), machine, self.policy, &fleet);
        let mut notes = self.notes(snapshot, &decision, &fresh);
        let earlier_pin = self.real.pin.unwrap_or_default();
        if decide_in_stages(&node, Some(earlier_pin), machine, self.policy, &fleet).chosen.is_some() {
            notes.push(Note::Guarded(self.policy.when_for(node.labels)));
        }
        let explanation = Explanation { name: self.real.name, machine, present: Some(self.real.addresses), decision };
        NodeExplanation { explanation, initialised: node.initialised, fresh, notes }
    }

    /// The fleet with the supposed Node in place of the real one.
    fn fleet(&self, snapshot: &Snapshot<'_>, machine: &Machine) -> Fleet {
        let mut fleet = snapshot.fleet_without_machines();
        fleet.observe(&self.node(), machine);
        for (other, machine) in snapshot.found().filter(|(other, _)| other.name != self.real.name) {
            fleet.observe(&other, machine);
        }
        fleet
    }

    fn notes(&self, snapshot: &Snapshot<'_>, decision: &Decision, fresh: &Decision) -> Vec<Note> {
        let real = &self.real;
        let mut notes = Vec::new();
        let supposes_node_ip = self.pin != real.pin;
        if supposes_node_ip {
            notes.push(Note::SupposesNodeIp {
                supposed: self.pin.map(str::to_owned),
                real: real.pin.map(str::to_owned),
            });
        }
        if real.initialised {
            notes.extend(Family::BOTH.into_iter().filter_map(|family| differs_from_fresh(decision, fresh, family)));
        } else {
            notes.push(Note::Uninitialised);
        }
        if !snapshot.has_all_nodes {
            notes.push(Note::OtherNodesUnread);
        }
        if let Err(why) = &snapshot.api_endpoints {
            notes.push(Note::ApiEndpointUnread { why: why.clone() });
        }
        let is_unlisted = |ip: IpAddr| candidate(decision, ip).is_none();
        let mut own_addresses = pins(&self.node()).into_iter().chain(primary_of(real.addresses, None));
        if snapshot.gaps().ports && own_addresses.any(is_unlisted) {
            notes.push(Note::PortsUnlisted);
        }
        let would_change = real.initialised && decision.addresses().is_some_and(|planned| planned != real.addresses);
        if would_change && !self.policy_is_given && !supposes_node_ip {
            notes.push(Note::DefaultPolicy);
        }
        notes
    }
}

/// Whether one NIC has two eligible addresses of a family that the cloud's own flags do not tell apart.
fn has_equal_addresses(machine: &Machine, pins: &[IpAddr], alone: &Decision) -> bool {
    let is_eligible = |ip| alone.candidates.iter().any(|each| each.ip == ip && each.verdict != Verdict::Excluded);
    for nic in &machine.nics {
        let mut kinds_seen = HashSet::new();
        for address in &nic.addresses {
            let competes = !address.borrowed && !pins.contains(&address.ip) && is_eligible(address.ip);
            if competes && !kinds_seen.insert((Family::of(address.ip), address.public, address.primary)) {
                return true;
            }
        }
    }
    false
}

fn differs_from_fresh(decision: &Decision, fresh: &Decision, family: Family) -> Option<Note> {
    let kept = primary(decision, family)?;
    let winner = candidate(fresh, primary(fresh, family)?)?;
    (winner.ip != kept).then(|| Note::DiffersFromFresh { kept, fresh: winner.ip, reason: winner.reason.clone() })
}

/// The Node that someone meant who typed its address, its name with another domain, or a near miss.
pub fn similar_node<'a>(typed: &str, nodes: &[Node<'a>]) -> Option<&'a str> {
    let meant = match parse_ip(typed) {
        Some(ip) => nodes.iter().find(|node| node.addresses.iter().any(|entry| entry.ip() == Some(ip))),
        None => nodes.iter().find(|node| host_name(node.name) == host_name(typed)),
    };
    let names: Vec<&str> = nodes.iter().map(|node| node.name).collect();
    meant.map(|node| node.name).or_else(|| mooring_input::nearest(typed, &names))
}

fn host_name(name: &str) -> String {
    name.split('.').next().unwrap_or_default().to_lowercase()
}
