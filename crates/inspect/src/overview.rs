//! Every Node with its pool, its zone and its networks, for a picture of the fleet.

use std::net::IpAddr;

use mooring_core::{Decision, Machine, NicKind, Node, Policy, decide, primary_of};

use crate::snapshot::{Lookup, NodeEntry};
use crate::{Absence, Snapshot};

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// The labels by which the usual installers name a group of Nodes.
const POOL_LABELS: [&str; 7] = [
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kops.k8s.io/instancegroup",
    "magnum.openstack.org/nodegroup",
    "worker.gardener.cloud/pool",
    "node-pool",
    "pool",
];

pub struct NodeOverview<'a> {
    pub node: Node<'a>,
    /// Its pool in the policy, else its installer's group.
    pub pool: Option<String>,
    pub zone: Option<&'a str>,
    pub primary: Option<IpAddr>,
    /// `None` if it has no primary, or its machine is not known to have that.
    pub network: Option<String>,
    /// The network of the primary that the policy gives it.
    pub planned_network: Option<String>,
    /// Every network that its machine has an address on.
    pub attached: Vec<String>,
    pub explanation: Result<(&'a Machine, Decision), Absence>,
}

pub fn overview<'a>(snapshot: &Snapshot<'a>, policy: &Policy) -> Vec<NodeOverview<'a>> {
    let fleet = snapshot.fleet();
    let describe = |entry: &NodeEntry<'a>| {
        let (node, machine) = (entry.node, entry.found());
        let explanation = match machine {
            Some(machine) => Ok((machine, decide(&node, machine, policy, &fleet))),
            None => Err(Absence::of(entry, &snapshot.provider)?),
        };
        let primary = primary_of(node.addresses, None).filter(|_| node.initialised);
        let planned = explanation.as_ref().ok().and_then(|(_, decision)| primary_of(decision.addresses()?, None));
        let network_of = |ip: Option<IpAddr>| machine?.network_of(ip?);
        Some(NodeOverview {
            node,
            pool: policy.pool_for(&node, machine).map(ToString::to_string).or_else(|| installers_pool(&node)),
            zone: ZONE_LABELS.iter().find_map(|key| node.labels.get(key)).or_else(|| machine?.zone.as_deref()),
            primary,
            network: network_of(primary),
            planned_network: network_of(planned.or(primary)),
            attached: machine.map(attached_networks).unwrap_or_default(),
            explanation,
        })
    };
    snapshot.nodes.iter().filter(|entry| entry.machine != Lookup::NotSelected).filter_map(describe).collect()
}

fn installers_pool(node: &Node<'_>) -> Option<String> {
    let is_control_plane = CONTROL_PLANE_LABELS.iter().any(|key| node.labels.get(key).is_some());
    let named = POOL_LABELS.iter().find_map(|key| node.labels.get(key));
    named.or(is_control_plane.then_some("control plane")).map(str::to_owned)
}

fn attached_networks(machine: &Machine) -> Vec<String> {
    let addresses = machine.nics.iter().filter(|nic| nic.kind == NicKind::Machine).flat_map(|nic| &nic.addresses);
    let own = addresses.filter(|address| address.is_usable() && !address.public && !address.borrowed);
    let mut networks: Vec<String> = own.filter_map(|address| machine.network_of(address.ip)).collect();
    networks.sort_unstable();
    networks.dedup();
    networks
}
