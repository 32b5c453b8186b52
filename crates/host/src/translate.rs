//! From a host's links to a [`Machine`].

use std::net::IpAddr;
use std::sync::Arc;

use mooring_core::{Address, AddressState, Family, Machine, Named, Nic, NicKind, Origin, Rule, Selector, StockRules};

use crate::facts::{Host, Link, LinkAddress};
use crate::routes::Egress;

/// What the caller knows that bears on how the host is described.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// IPv6's default route counts ahead of IPv4's.
    pub ipv6_first: bool,
    /// Addresses that are in use. A link that holds one counts even if it is down or has lost its route.
    pub in_use: &'a [IpAddr],
}

impl View<'_> {
    fn uses(&self, link: &Link) -> bool {
        self.in_use.iter().any(|&ip| link.holds(ip))
    }
}

impl Host {
    /// NICs come in this order: the one toward the given address, those with a default route, the other uplinks by
    /// interface index, then the devices that do not count.
    pub fn machine(&self, view: &View<'_>) -> Machine {
        let families = if view.ipv6_first { [Family::V6, Family::V4] } else { [Family::V4, Family::V6] };
        let toward = self.egress_toward().filter(|egress| self.may_be_egress(egress.link));
        let egresses: Vec<Egress<'_>> =
            toward.into_iter().chain(families.into_iter().flat_map(|family| self.default_egresses(family))).collect();
        let rank_by_route = |link: &Link| egresses.iter().position(|egress| egress.link.index == link.index);

        let mut links: Vec<(&Link, NicKind)> = Vec::new();
        for link in &self.links {
            let still_used = view.uses(link) && self.may_be_egress(link);
            if rank_by_route(link).is_some() || still_used || (self.is_uplink(link) && !self.is_lower_layer(link)) {
                links.push((link, NicKind::Machine));
            } else if link.has_global_address() {
                links.push((link, NicKind::Guest));
            }
        }
        links.sort_by_key(|&(link, kind)| {
            let only_vips = link.has_global_address() && link.global_addresses().all(LinkAddress::is_lone);
            (kind == NicKind::Guest, rank_by_route(link).unwrap_or(usize::MAX), only_vips)
        });

        let to_nic = |&(link, kind): &(&Link, NicKind)| {
            let own_egresses = egresses.iter().filter(|egress| egress.link.index == link.index);
            nic(link, kind, &own_egresses.filter_map(|egress| egress.next_hop).collect::<Vec<_>>())
        };
        Machine {
            name: self.name.clone(),
            nics: links.iter().map(to_nic).collect(),
            stock_rules: Arc::new(StockRules { exclude: self.exclusions(&links, view), ..StockRules::default() }),
            ..Machine::default()
        }
    }

    fn exclusions(&self, links: &[(&Link, NicKind)], view: &View<'_>) -> Vec<Rule> {
        let address = |setting, ip: IpAddr| Rule::new(setting, Selector::Range(ip.into()));
        let mut rules: Vec<Rule> = self.toward.iter().map(|toward| address("--toward", toward.ip)).collect();
        for (position, (link, _)) in links.iter().enumerate() {
            if !link.running && !view.uses(link) {
                rules.push(Rule::new("its link being down", Selector::NicPosition(position)));
            }
            let narrow = link.addresses.iter().filter(|each| !each.global).map(|each| each.net.addr());
            let nowhere_global =
                |ip: &IpAddr| !links.iter().any(|(link, _)| link.global_addresses().any(|each| each.net.addr() == *ip));
            rules.extend(narrow.filter(nowhere_global).map(|ip| address("its host or link scope", ip)));
        }
        rules
    }
}

fn nic(link: &Link, kind: NicKind, next_hops: &[IpAddr]) -> Nic {
    let primaries = [Family::V4, Family::V6].map(|family| primaries(link, family, next_hops)).concat();
    let to_address = |(order, address): (u32, &LinkAddress)| Address {
        prefix_len: Some(address.net.prefix_len()),
        primary: primaries.contains(&address.net.addr()),
        origin: origin(address),
        state: address.state,
        order: Some(order),
        ..Address::new(address.net.addr())
    };
    let worth_showing = |(_, address): &(u32, &LinkAddress)| address.global || kind == NicKind::Machine;
    Nic {
        name: link.name.clone(),
        mac: link.mac.clone(),
        kind,
        network: (!link.alias.is_empty()).then(|| Named::new("", &link.alias)),
        addresses: (0..).zip(&link.addresses).filter(worth_showing).map(to_address).collect(),
        disconnected: !link.running,
        ..Nic::default()
    }
}

/// The addresses that the kernel sets above the link's others: in the next hop's subnet, and not secondary.
/// There are none if it sets none apart, which leaves the matter to the later tests.
fn primaries(link: &Link, family: Family, next_hops: &[IpAddr]) -> Vec<IpAddr> {
    let contends = |address: &&LinkAddress| {
        address.family() == family
            && address.state == AddressState::Usable
            && !address.is_lone()
            && origin(address) != Origin::Slaac
    };
    let mut best: Vec<&LinkAddress> = link.global_addresses().filter(contends).collect();
    let contenders = best.len();
    if let Some(hop) = next_hops.iter().find(|&hop| best.iter().any(|address| address.net.contains(hop))) {
        best.retain(|address| address.net.contains(hop));
    }
    // A lease that arrives after a VIP is secondary too.
    best.retain(|address| !address.secondary || address.dynamic);
    if best.len() == contenders { Vec::new() } else { best.iter().map(|address| address.net.addr()).collect() }
}

/// The kernel does not record who added an address, but a lifetime and the prefix length tell.
fn origin(address: &LinkAddress) -> Origin {
    match address.family() {
        _ if !address.dynamic => Origin::Static,
        Family::V6 if address.net.prefix_len() < 128 => Origin::Slaac,
        _ => Origin::Dhcp,
    }
}
