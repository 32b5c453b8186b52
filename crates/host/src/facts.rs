//! What the kernel says of a host's network, whichever way it was read.

use std::net::IpAddr;

use ipnet::IpNet;
use mooring_core::{AddressState, Family};

/// A host's links, addresses and routes at one moment.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub(crate) name: String,
    /// By interface index.
    pub(crate) links: Vec<Link>,
    /// Of the main table: the default routes, and those that cover `toward`.
    pub(crate) routes: Vec<Route>,
    pub(crate) toward: Option<Toward>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Link {
    pub index: u32,
    pub name: String,
    pub alias: String,
    pub mac: String,
    /// The kernel's word, such as `bond`. Hardware has none.
    pub kind: Option<String>,
    pub loopback: bool,
    /// Up, with a carrier.
    pub running: bool,
    /// The bridge or bond of which it is a port.
    pub controller: Option<u32>,
    /// The link of this namespace that it is stacked on or paired with.
    pub parent: Option<u32>,
    /// In the kernel's order.
    pub addresses: Vec<LinkAddress>,
}

#[derive(Clone, Debug)]
pub(crate) struct LinkAddress {
    pub net: IpNet,
    /// Its scope is wider than the host or the link.
    pub global: bool,
    /// It has a lifetime.
    pub dynamic: bool,
    /// IPv4: added after another of its subnet. IPv6: added without duplicate address detection. VIP managers do both.
    pub secondary: bool,
    pub state: AddressState,
}

/// One next hop of a route.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub destination: IpNet,
    pub metric: u32,
    /// `None` for a route that discards packets.
    pub link: Option<u32>,
    pub gateway: Option<IpAddr>,
    pub source: Option<IpAddr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Toward {
    pub ip: IpAddr,
    pub answer: Lookup,
}

/// The kernel's answer to where it would send a packet.
#[derive(Clone, Debug)]
pub(crate) enum Lookup {
    Via(Route),
    /// The address is this host's.
    Local,
    Unreachable,
}

impl Host {
    pub(crate) fn link(&self, index: u32) -> Option<&Link> {
        self.links.binary_search_by_key(&index, |link| link.index).ok().map(|position| &self.links[position])
    }

    pub(crate) fn ports(&self, link: &Link) -> impl Iterator<Item = &Link> {
        let index = link.index;
        self.links.iter().filter(move |port| port.controller == Some(index))
    }
}

impl Link {
    pub fn holds(&self, ip: IpAddr) -> bool {
        self.addresses.iter().any(|address| address.net.addr() == ip)
    }

    pub fn global_addresses(&self) -> impl Iterator<Item = &LinkAddress> {
        // Unlike IPv6's, a link-local IPv4 address has whatever scope it was given.
        let link_local = |ip| matches!(ip, IpAddr::V4(ip) if ip.is_link_local());
        self.addresses.iter().filter(move |address| address.global && !link_local(address.net.addr()))
    }

    pub fn has_global_address(&self) -> bool {
        self.global_addresses().next().is_some()
    }
}

impl LinkAddress {
    pub fn family(&self) -> Family {
        Family::of(self.net.addr())
    }

    /// A /32 or /128 that no DHCP server gave out.
    pub fn is_lone(&self) -> bool {
        !self.dynamic && self.net.prefix_len() == self.net.max_prefix_len()
    }
}

pub(crate) fn address_state(tentative: bool, temporary: bool, deprecated: bool) -> AddressState {
    if temporary {
        AddressState::Temporary
    } else if tentative {
        AddressState::Tentative
    } else if deprecated {
        AddressState::Deprecated
    } else {
        AddressState::Usable
    }
}

/// The destination of a default route.
pub(crate) fn everywhere(family: Family) -> IpNet {
    match family {
        Family::V4 => IpNet::V4(Default::default()),
        Family::V6 => IpNet::V6(Default::default()),
    }
}
