//! Where a route leads, and where it should.

use std::net::IpAddr;

use ipnet::IpNet;
use mooring_cloud::routes::{Host, Interface, InterfaceAddress, NextHop, Route, Table};

use super::node::RouteNode;

/// The interface that a Node's range is to lead to, and how the table names it.
pub(super) struct Target<'a> {
    pub interface: &'a Interface,
    pub hop: NextHop,
}

impl Target<'_> {
    pub fn is_met_by(&self, route: &Route, host: &Host, table: &Table) -> bool {
        let has_interface = interface_behind(&route.hop, host, table).is_some_and(|own| own.id == self.interface.id);
        has_interface && (!table.hops_are_addresses || route.hop == self.hop)
    }
}

/// `None` if the hop is not on this machine.
pub(super) fn interface_behind<'a>(hop: &NextHop, host: &'a Host, table: &Table) -> Option<&'a Interface> {
    let mut interfaces = host.interfaces.iter();
    match hop {
        NextHop::Address(ip) => interfaces.find(|each| reachable(each, table).any(|address| address.ip == *ip)),
        NextHop::Interface { id, .. } => interfaces.find(|each| each.id == *id),
        NextHop::Host(id) => interfaces.next().filter(|_| host.id == *id),
        NextHop::Other(_) => None,
    }
}

/// Also true of a machine whose interfaces are gone.
pub(super) fn leads_to(hop: &NextHop, host: &Host, table: &Table) -> bool {
    let names_host = matches!(hop, NextHop::Host(id) | NextHop::Interface { host: Some(id), .. } if *id == host.id);
    names_host || interface_behind(hop, host, table).is_some()
}

/// The Node's primary address if the table reaches it. Otherwise a route that works stays where it is.
///
/// `present` are the routes for this range. With `stays`, one of those is taken before the primary too.
pub(super) fn choose<'a>(
    node: &RouteNode,
    host: &'a Host,
    table: &Table,
    range: IpNet,
    present: &[&Route],
    stays: bool,
) -> Option<Target<'a>> {
    let is_of_family = |ip: &IpAddr| ip.is_ipv4() == range.addr().is_ipv4();
    let primary = node.internal_ips.iter().find(|ip| is_of_family(ip)).or(node.internal_ips.first());
    let ranked = host.interfaces.iter().flat_map(|interface| {
        let holds_primary = interface.addresses.iter().any(|address| Some(&address.ip) == primary);
        let usable =
            reachable(interface, table).filter(|address| !table.hops_are_addresses || is_of_family(&address.ip));
        usable.map(move |&InterfaceAddress { ip, .. }| {
            let target = Target { interface, hop: hop_to(host, interface, ip, table) };
            let is_present = present.iter().any(|route| target.is_met_by(route, host, table));
            let position = node.internal_ips.iter().position(|own| *own == ip).unwrap_or(usize::MAX);
            let merits = [stays && is_present, Some(&ip) == primary, holds_primary, is_present];
            ((merits.map(|has| !has), position), target)
        })
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, target)| target)
}

fn reachable<'a>(interface: &'a Interface, table: &Table) -> impl Iterator<Item = &'a InterfaceAddress> {
    interface.addresses.iter().filter(|address| table.networks.contains(&address.network))
}

/// A machine with one interface is named as the stock controller names it.
fn hop_to(host: &Host, interface: &Interface, ip: IpAddr, table: &Table) -> NextHop {
    if table.hops_are_addresses {
        NextHop::Address(ip)
    } else if host.has_one_interface {
        NextHop::Host(host.id.clone())
    } else {
        NextHop::Interface { id: interface.id.clone(), host: Some(host.id.clone()) }
    }
}
