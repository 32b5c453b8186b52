//! The output of `ip -j addr`, with or without `-d`, and of `ip -j route` after it.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;
use mooring_core::{Family, parse_ip};
use mooring_input::{Diagnostic, MIB, Source};
use serde::Deserialize;

use crate::facts::{Host, Link, LinkAddress, Route, address_state, everywhere};

const SIZE_LIMIT: usize = 32 * MIB;
const LINK_LIMIT: usize = 10_000;
const FIX: &str = "save the whole output of `ip -d -j addr; ip -j route`, and nothing else";

/// A link or a route. Filters such as `ip -4` and `up` leave entries with no fields at all.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    ifindex: Option<u32>,
    ifname: Option<String>,
    ifalias: String,
    address: String,
    flags: Option<Vec<String>>,
    master: Option<String>,
    link: Option<String>,
    link_netnsid: Option<i64>,
    link_type: Option<String>,
    linkinfo: LinkInfo,
    /// Only `-d` prints it.
    promiscuity: Option<u32>,
    addr_info: Vec<AddressInfo>,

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
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_ip(&text)
            .map(Self)
            .ok_or_else(|| format!("{:?} is not an address", &text[..text.floor_char_boundary(60)]))
    }
}

pub(crate) fn parse(source: &Source) -> Option<Result<Host, Diagnostic>> {
    let text = source.text();
    (text.trim_start().starts_with('[') && text.contains("\"addr_info\"")).then(|| host(source))
}

fn host(source: &Source) -> Result<Host, Diagnostic> {
    if source.text().len() > SIZE_LIMIT {
        return Err(source.error(format!("it is larger than the limit of {} MiB", SIZE_LIMIT / MIB), FIX));
    }
    let mut entries = Vec::new();
    for document in serde_json::Deserializer::from_str(source.text()).into_iter::<Vec<Entry>>() {
        let bad = |error: serde_json::Error| {
            source.error(format!("it is not as `ip -j` prints it: {error}"), FIX).at_line(error.line())
        };
        entries.extend(document.map_err(bad)?);
    }
    let mut named: Vec<(&Entry, &str)> =
        entries.iter().filter_map(|entry| Some((entry, entry.ifname.as_deref()?))).collect();
    let has_address = |entry: &Entry| entry.addr_info.iter().any(|info| info.local.is_some());
    if entries.iter().any(|entry| entry.ifname.is_none() && has_address(entry)) {
        return Err(source.error("an interface has no ifname", FIX));
    }
    if named.len() > LINK_LIMIT {
        return Err(source.error(format!("it lists more than the limit of {LINK_LIMIT} interfaces"), FIX));
    }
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
        let addresses = entry.addr_info.iter().filter_map(|info| Some(address(info.local?.0, info, source)));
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
            addresses: addresses.collect::<Result<_, _>>()?,
        });
    }

    let mut routes = Vec::new();
    let in_main_table = |entry: &&Entry| entry.table.as_deref().is_none_or(|table| table == "main");
    for entry in entries.iter().filter(|entry| entry.dst.as_deref() == Some("default")).filter(in_main_table) {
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

fn address(ip: IpAddr, info: &AddressInfo, source: &Source) -> Result<LinkAddress, Diagnostic> {
    let net = info.prefixlen.and_then(|length| IpNet::new(ip, length).ok());
    Ok(LinkAddress {
        net: net.ok_or_else(|| source.error(format!("the prefixlen of {ip} is missing or too long"), FIX))?,
        global: !matches!(info.scope.as_deref(), Some("host" | "link" | "nowhere")),
        dynamic: info.dynamic,
        secondary: info.secondary || info.nodad,
        state: address_state(info.tentative || info.dadfailed, info.temporary, info.deprecated),
    })
}
