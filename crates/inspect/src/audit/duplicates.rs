//! The check for an address that several Nodes publish.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mooring_core::{Family, Node, NodeAddress, primary_of};

use super::finding::Finding;
use super::report::Report;
use crate::snapshot::NodeEntry;
use crate::words::FirstFew;

pub(super) fn check(nodes: &[NodeEntry<'_>], report: &mut Report) {
    for (ip, holders) in nodes_by_address(nodes).into_iter().filter(|(_, holders)| holders.len() > 1) {
        for node in &holders {
            let is_primary = primary_of(node.addresses, Some(Family::of(ip))) == Some(ip);
            let other_nodes = FirstFew::of(holders.iter().map(|other| other.name).filter(|&name| name != node.name));
            report.add(node.name, Finding::Duplicate { ip, is_primary, other_nodes });
        }
    }
}

fn nodes_by_address<'a>(nodes: &'a [NodeEntry<'a>]) -> BTreeMap<IpAddr, Vec<&'a Node<'a>>> {
    let mut by_address: BTreeMap<IpAddr, Vec<&Node<'_>>> = BTreeMap::new();
    for NodeEntry { node, .. } in nodes {
        for ip in node.addresses.iter().filter_map(NodeAddress::ip) {
            let holders = by_address.entry(ip).or_default();
            // One Node may list an address as both InternalIP and ExternalIP.
            if holders.last().is_none_or(|last| last.name != node.name) {
                holders.push(node);
            }
        }
    }
    by_address
}
