//! The output of `ip addr`, with or without `-d`, and of `ip route` after it. `json` and `text` each read one form of it
//! into a [`Listing`].

mod json;
mod text;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;
use mooring_core::{Family, parse_ip};
use mooring_input::{Diagnostic, MIB, Record, Source, or_default};
use serde::Deserialize;

use crate::facts::{Host, Link, LinkAddress, Route, address_state, everywhere};

const SIZE_LIMIT: usize = 32 * MIB;
/// For interfaces, and for default routes.
const ENTRY_LIMIT: usize = 10_000;
const WARNINGS_SHOWN: usize = 10;
const FIX: &str = "save the whole output of `ip -d -j addr; ip -j route`, and nothing else";

/// The interfaces and default routes of a file. Nothing else is kept, since a routing table can be huge.
struct Listing<'a> {
    source: &'a Source,
    links: Vec<Entry>,
    default_routes: Vec<Entry>,
    warnings: &'a mut Vec<Diagnostic>,
}

/// A link or a route. Filters such as `ip -4` and `up` leave entries with no fields at all.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    ifindex: Option<u32>,
    ifname: Option<String>,
    #[serde(deserialize_with = "or_default")]
    ifalias: String,
    #[serde(deserialize_with = "or_default")]
    address: String,
    flags: Option<Vec<String>>,
    master: Option<String>,
    link: Option<String>,
    link_netnsid: Option<i64>,
    link_type: Option<String>,
    #[serde(deserialize_with = "or_default")]
    linkinfo: LinkInfo,
    /// Only `-d` prints it.
    promiscuity: Option<u32>,
    addr_info: Vec<Record<AddressInfo>>,
    /// The readable ones of `addr_info`.
    #[serde(skip)]
    addresses: Vec<LinkAddress>,

    dst: Option<String>,
    table: Option<String>,
    metric: u32,
    /// Only IPv6 routes have it.
    pref: Option<String>,
    dev: Option<String>,
    gateway: Option<Ip>,
    prefsrc: Option<Ip>,
    nexthops: Vec<Entry>,
}

#[derive(Default, Deserialize)]
struct LinkInfo {
    info_kind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddressInfo {
    local: Option<Ip>,
    prefixlen: Option<u8>,
    scope: Option<String>,
    dynamic: bool,
    secondary: bool,
    nodad: bool,
    temporary: bool,
    tentative: bool,
    dadfailed: bool,
    deprecated: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Ip(IpAddr);

impl TryFrom<String> for Ip {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        parse_ip(&text).map(Self).ok_or("not an address")
    }
}

pub(crate) fn parse(source: &Source, warnings: &mut Vec<Diagnostic>) -> Option<Result<Host, Diagnostic>> {
    let is_json = json::recognises(source.text());
    if !is_json && !text::recognises(source.text()) {
        return None;
    }
    if source.text().len() > SIZE_LIMIT {
        return Some(Err(source.error(format!("it is larger than the limit of {} MiB", SIZE_LIMIT / MIB), FIX)));
    }
    let mut listing = Listing { source, links: Vec::new(), default_routes: Vec::new(), warnings };
    let read = if is_json { json::read(&mut listing) } else { text::read(&mut listing) };
    Some(read.and_then(|()| host(&listing)))
}

impl Listing<'_> {
    fn add(&mut self, entry: Entry) -> Result<(), Diagnostic> {
        let in_main_table = entry.table.as_deref().is_none_or(|table| table == "main");
        let (list, what) = if entry.ifname.is_some() {
            (&mut self.links, "interfaces")
        } else if entry.dst.as_deref() == Some("default") && in_main_table {
            (&mut self.default_routes, "default routes")
        } else {
            return Ok(());
        };
        if list.len() == ENTRY_LIMIT {
            return Err(self.source.error(format!("it lists more than the limit of {ENTRY_LIMIT} {what}"), FIX));
        }
        list.push(entry);
        Ok(())
    }

    /// Warns that something is left out. `place` is a slice of the source's text, and gives the line.
    fn skip(&mut self, place: &str, problem: &str) {
        if self.warnings.len() < WARNINGS_SHOWN {
            let text = self.source.text();
            let before = &text[..place.as_ptr().addr() - text.as_ptr().addr()];
            self.warnings.push(self.source.error(problem, FIX).at_line(before.matches('\n').count() + 1));
        } else if self.warnings.len() == WARNINGS_SHOWN {
            self.warnings.push(self.source.error("more is left out than these warnings show", FIX));
        }
    }
}

fn host(listing: &Listing<'_>) -> Result<Host, Diagnostic> {
    let Listing { source, links: entries, default_routes, .. } = listing;
    if entries.is_empty() {
        return Err(source.error("it lists no interface that can be read", FIX));
    }
    let mut named: Vec<(&Entry, &str)> =
        entries.iter().filter_map(|entry| Some((entry, entry.ifname.as_deref()?))).collect();
    named.sort_by_key(|(entry, _)| entry.ifindex);
    let mut indexes: HashMap<&str, u32> = HashMap::new();
    for (index, (_, name)) in (0..).zip(&named) {
        if indexes.insert(name, index).is_some() {
            return Err(source.error(format!("it lists the interface {name:?} twice"), "give one host in each file"));
        }
    }
    let index_of = |name: &Option<String>| indexes.get(name.as_deref()?).copied();
    let controllers: HashSet<&str> = entries.iter().filter_map(|entry| entry.master.as_deref()).collect();

    let mut links = Vec::new();
    for (index, &(entry, name)) in (0..).zip(&named) {
        let parent = index_of(&entry.link);
        let paired = parent.is_some_and(|parent| named[parent as usize].0.link.as_deref() == Some(name));
        links.push(Link {
            index,
            name: name.to_owned(),
            alias: entry.ifalias.clone(),
            mac: entry.address.clone(),
            kind: entry.kind(name, controllers.contains(name), paired).map(str::to_owned),
            loopback: entry.has_flag("LOOPBACK"),
            running: entry.flags.is_none() || (entry.has_flag("UP") && entry.has_flag("LOWER_UP")),
            controller: index_of(&entry.master),
            parent,
            addresses: entry.addresses.clone(),
        });
    }

    let mut routes = Vec::new();
    for entry in default_routes {
        for hop in entry.nexthops.iter().chain([entry]) {
            let (gateway, source) = (hop.gateway.map(|ip| ip.0), entry.prefsrc.map(|ip| ip.0));
            let is_ipv6 = entry.pref.is_some() || gateway.or(source).is_some_and(|ip| ip.is_ipv6());
            let destination = everywhere(if is_ipv6 { Family::V6 } else { Family::V4 });
            routes.push(Route { destination, metric: entry.metric, link: index_of(&hop.dev), gateway, source });
        }
    }
    Ok(Host { name: "host".to_owned(), links, routes, toward: None })
}

impl Entry {
    fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().flatten().any(|each| each == flag)
    }

    /// Without `-d`, the kind has to be told from what else is printed.
    fn kind(&self, name: &str, has_ports: bool, paired: bool) -> Option<&str> {
        if self.linkinfo.info_kind.is_some() || self.promiscuity.is_some() {
            return self.linkinfo.info_kind.as_deref();
        }
        let is_like = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match self.link_type.as_deref() {
            Some("loopback" | "infiniband" | "ppp") => None,
            Some(other) if other != "ether" => Some("tunnel"),
            _ if self.has_flag("MASTER") => Some("bond"),
            _ if has_ports && name != "ovs-system" => Some("bridge"),
            _ if self.link_netnsid.is_some() || paired => Some("veth"),
            _ if self.link.is_some() => Some("vlan"),
            _ if self.has_flag("NOARP") || is_like(&["tap", "vxlan", "zt"]) => Some("tunnel"),
            _ => None,
        }
    }
}

impl AddressInfo {
    /// `None` if the address is missing, or its prefix length is missing or too long.
    fn link_address(&self) -> Option<LinkAddress> {
        Some(LinkAddress {
            net: IpNet::new(self.local?.0, self.prefixlen?).ok()?,
            global: !matches!(self.scope.as_deref(), Some("host" | "link" | "nowhere")),
            dynamic: self.dynamic,
            secondary: self.secondary || self.nodad,
            state: address_state(self.tentative || self.dadfailed, self.temporary, self.deprecated),
        })
    }
}
