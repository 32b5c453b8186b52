//! The members that a load balancer has now, sorted by the Node that each belongs to.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use mooring_cloud::load_balancer::Backend;
use mooring_core::NodeAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PresentMember<'a> {
    /// The name of its Node. With any other name, or an empty one, it belongs to the Node that lists its address.
    pub name: &'a str,
    /// `None` if the address cannot be read.
    pub ip: Option<IpAddr>,
    pub subnet: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct PresentMembers<'a> {
    of_nodes: BTreeMap<&'a str, Vec<PresentMember<'a>>>,
    without_node: BTreeMap<&'a str, Vec<PresentMember<'a>>>,
    addresses: HashSet<IpAddr>,
}

impl<'a> PresentMembers<'a> {
    pub fn new(members: &[PresentMember<'a>], nodes: &'a [Backend]) -> Self {
        let node_names: HashSet<&str> = nodes.iter().map(|node| &*node.name).collect();
        let mut present = Self::default();
        for &member in members {
            let node_name = match node_names.get(member.name) {
                Some(&name) => Some(name),
                // Old stock controllers, and people, give members other names.
                None => member.ip.and_then(|ip| node_that_lists(ip, nodes)),
            };
            match node_name {
                Some(name) => present.of_nodes.entry(name).or_default().push(member),
                None => present.without_node.entry(member.name).or_default().push(member),
            }
            present.addresses.extend(member.ip);
        }
        present
    }

    pub fn of(&self, node: &Backend) -> &[PresentMember<'a>] {
        self.of_nodes.get(&*node.name).map_or(&[], Vec::as_slice)
    }

    /// The members that belong to no Node, by their name.
    pub fn without_node(&self) -> &BTreeMap<&'a str, Vec<PresentMember<'a>>> {
        &self.without_node
    }

    pub fn contains(&self, ip: IpAddr) -> bool {
        self.addresses.contains(&ip)
    }
}

/// Sorted, and each once. A Node has one member for each port.
pub(super) fn addresses_of(members: &[PresentMember<'_>]) -> Vec<IpAddr> {
    let mut ips: Vec<_> = members.iter().filter_map(|member| member.ip).collect();
    ips.sort_unstable();
    ips.dedup();
    ips
}

/// The addresses in the Node's status, in order.
pub(super) fn listed_addresses(node: &Backend) -> impl Iterator<Item = IpAddr> {
    node.addresses.iter().filter_map(NodeAddress::ip)
}

fn node_that_lists(ip: IpAddr, nodes: &[Backend]) -> Option<&str> {
    let node = nodes.iter().find(|node| listed_addresses(node).any(|listed| listed == ip))?;
    Some(&node.name)
}
