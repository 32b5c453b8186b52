//! The records of `ip addr` and `ip route`, whichever form they were printed in.

use std::net::IpAddr;

use ipnet::IpNet;
use mooring_core::parse_ip;
use mooring_input::{Diagnostic, Record, Source, or_default};
use serde::Deserialize;

use crate::facts::{LinkAddress, address_state};

/// For interfaces, and for default routes.
const ENTRY_LIMIT: usize = 10_000;
const WARNINGS_SHOWN: usize = 10;
pub(super) const FIX: &str = "save the whole output of `ip -d -j addr; ip -j route`, and nothing else";

/// The interfaces and default routes of a file. Nothing else is kept, since a routing table can be huge.
pub(super) struct Listing<'a> {
    pub source: &'a Source,
    pub links: Vec<Entry>,
    pub default_routes: Vec<Entry>,
    pub warnings: &'a mut Vec<Diagnostic>,
}

/// A link or a route. Filters such as `ip -4` and `up` leave entries with no fields at all.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    pub ifindex: Option<u32>,
    pub ifname: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub ifalias: String,
    #[serde(deserialize_with = "or_default")]
    pub address: String,
    pub flags: Option<Vec<String>>,
    pub master: Option<String>,
    pub link: Option<String>,
    pub link_netnsid: Option<i64>,
    pub link_type: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub linkinfo: LinkInfo,
    /// Only `-d` prints it.
    pub promiscuity: Option<u32>,
    pub addr_info: Vec<Record<AddressInfo>>,
    /// The readable ones of `addr_info`.
    #[serde(skip)]
    pub addresses: Vec<LinkAddress>,

    pub dst: Option<String>,
    pub table: Option<String>,
    pub metric: u32,
    /// Only IPv6 routes have it.
    pub pref: Option<String>,
    pub dev: Option<String>,
    pub gateway: Option<Ip>,
    pub prefsrc: Option<Ip>,
    pub nexthops: Vec<Entry>,
}

#[derive(Default, Deserialize)]
pub(super) struct LinkInfo {
    pub info_kind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AddressInfo {
    pub local: Option<Ip>,
    pub prefixlen: Option<u8>,
    pub scope: Option<String>,
    pub dynamic: bool,
    pub secondary: bool,
    pub nodad: bool,
    pub temporary: bool,
    pub tentative: bool,
    pub dadfailed: bool,
    pub deprecated: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Ip(pub IpAddr);

impl TryFrom<String> for Ip {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        parse_ip(&text).map(Self).ok_or("not an address")
    }
}

impl Listing<'_> {
    pub fn add(&mut self, entry: Entry) -> Result<(), Diagnostic> {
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
    pub fn skip(&mut self, place: &str, problem: &str) {
        if self.warnings.len() < WARNINGS_SHOWN {
            let text = self.source.text();
            let before = &text[..place.as_ptr().addr() - text.as_ptr().addr()];
            self.warnings.push(self.source.error(problem, FIX).at_line(before.matches('\n').count() + 1));
        } else if self.warnings.len() == WARNINGS_SHOWN {
            self.warnings.push(self.source.error("more is left out than these warnings show", FIX));
        }
    }
}

impl Entry {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().flatten().any(|each| each == flag)
    }

    /// Without `-d`, the kind has to be told from what else is printed.
    pub fn kind(&self, name: &str, has_ports: bool, paired: bool) -> Option<&str> {
        if self.linkinfo.info_kind.is_some() || self.promiscuity.is_some() {
            return self.linkinfo.info_kind.as_deref();
        }
        let name_starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match self.link_type.as_deref() {
            Some("loopback" | "infiniband" | "ppp") => None,
            Some(other) if other != "ether" => Some("tunnel"),
            _ if self.has_flag("MASTER") => Some("bond"),
            _ if has_ports && name != "ovs-system" => Some("bridge"),
            _ if self.link_netnsid.is_some() || paired => Some("veth"),
            _ if self.link.is_some() => Some("vlan"),
            _ if self.has_flag("NOARP") || name_starts_with(&["tap", "vxlan", "zt"]) => Some("tunnel"),
            _ => None,
        }
    }
}

impl AddressInfo {
    /// `None` if the address is missing, or its prefix length is missing or too long.
    pub fn link_address(&self) -> Option<LinkAddress> {
        Some(LinkAddress {
            net: IpNet::new(self.local?.0, self.prefixlen?).ok()?,
            global: !matches!(self.scope.as_deref(), Some("host" | "link" | "nowhere")),
            dynamic: self.dynamic,
            secondary: self.secondary || self.nodad,
            state: address_state(self.tentative || self.dadfailed, self.temporary, self.deprecated),
        })
    }
}
