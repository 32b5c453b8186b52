//! One saved server, in any of the shapes that Nova and its clients print.

use std::net::IpAddr;

use indexmap::IndexMap;
use mooring_core::parse_ip;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::server::{Attachment, Flavor, Metadata, Server, attachments};

pub(super) const SORTED_NOTE: &str = "This output may list networks by name and not in attach order, so the controller \
     may choose another NIC. Nova's own reply to GET /servers/ID has the attach order, unless a tool sorts its keys.";
pub(super) const FLOATING_NOTE: &str = "This output does not mark floating IPs. A public address that follows a private \
     one on the same network is taken to be one.";

pub(super) fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

pub(super) const ID: &[&str] = &["id", "ID"];
const NAME: &[&str] = &["name", "Name"];
const STATUS: &[&str] = &["status", "Status"];
const ADDRESSES: &[&str] = &["addresses", "Networks"];

/// A server's fields, whose names and shapes differ between the API and versions of the command line.
pub(super) struct Fields<'a> {
    whole: &'a RawValue,
    by_key: IndexMap<String, &'a RawValue>,
}

impl<'a> Fields<'a> {
    pub fn of(whole: &'a RawValue) -> Option<Self> {
        Some(Self { whole, by_key: parse(whole)? })
    }

    pub fn raw(&self, keys: &[&str]) -> Option<&'a RawValue> {
        keys.iter().find_map(|&key| self.by_key.get(key).copied())
    }

    fn get<T: Deserialize<'a>>(&self, keys: &[&str]) -> Option<T> {
        keys.iter().find_map(|&key| parse(self.by_key.get(key)?))
    }

    pub fn text(&self, keys: &[&str]) -> Option<String> {
        self.get::<String>(keys).filter(|text| !text.is_empty())
    }

    /// Whether it is a server, whole or with only some of its fields, as `-c` leaves it.
    pub fn is_server(&self) -> bool {
        let has = |keys| self.raw(keys).is_some();
        let has_networks = self.raw(ADDRESSES).is_some_and(|addresses| !addresses.get().starts_with('['));
        let has_column = has(&["ID"]) && (has(&["Name"]) || has(&["Status"]));
        has_networks || has_column || (has(ID) && has(&["OS-EXT-STS:vm_state"]))
    }

    /// Whether it has its addresses as a client prints them, with no word on their ports or kinds.
    pub fn has_bare_addresses(&self) -> bool {
        self.raw(ADDRESSES)
            .is_some_and(|addresses| addresses.get().contains(['.', ':']) && !addresses.get().contains("\"addr\""))
    }

    /// Some clients sort the networks. A tool such as `jq -S` does too, and shows it by sorting all other keys.
    pub fn may_be_sorted(&self) -> bool {
        self.by_key.keys().is_sorted() || self.has_bare_addresses()
    }

    pub fn server(&self) -> Result<Server, (&'a RawValue, String)> {
        let cause = match self.is_of_down_cell() {
            true => "as when its cell is down",
            false => "as in a listing narrowed by -c, or without /detail",
        };
        let missing = |key| (self.whole, format!("this server has no {key}, {cause}"));
        let addresses = self.raw(ADDRESSES).ok_or_else(|| missing("addresses"))?;
        let mut notes = Vec::new();
        let attachments = read_addresses(addresses, &mut notes).map_err(|problem| (addresses, problem))?;
        let access = [["accessIPv4", "access_ipv4"], ["accessIPv6", "access_ipv6"]];
        Ok(Server {
            id: self.text(ID).ok_or_else(|| missing("id"))?,
            name: self.text(NAME).unwrap_or_default(),
            status: self.get(STATUS).ok_or_else(|| missing("status"))?,
            attachments,
            access: access.iter().filter_map(|keys| parse_ip(&self.text(keys)?)).collect(),
            zone: self.text(&["OS-EXT-AZ:availability_zone", "availability_zone", "Availability Zone"]),
            hostname: self.hostname(),
            flavor: self.flavor(),
            notes,
        })
    }

    pub fn is_of_down_cell(&self) -> bool {
        self.text(STATUS).is_some_and(|status| status == "UNKNOWN")
    }

    /// Old clients print the metadata as `a='1', hostname='n1'`.
    fn hostname(&self) -> Option<String> {
        let keys = &["metadata", "properties", "Properties"];
        let in_text = |text: String| {
            let value = text.split(", ").find_map(|item| item.strip_prefix("hostname='"))?;
            Some(value.trim_end_matches('\'').to_owned())
        };
        self.get::<Metadata>(keys).map_or_else(|| in_text(self.text(keys)?), |metadata| metadata.hostname)
    }

    /// Some clients print the flavor as `m1.small (1)`.
    fn flavor(&self) -> Flavor {
        let keys = &["flavor", "Flavor"];
        let name = |text: String| text.rsplit_once(" (").map_or(&*text, |(name, _)| name).to_owned();
        self.get(keys).unwrap_or_else(|| Flavor { id: None, original_name: self.text(keys).map(name) })
    }
}

fn read_addresses(raw: &RawValue, notes: &mut Vec<String>) -> Result<Vec<Attachment>, String> {
    let unknown_shape = || "the addresses are in no form that Nova or its client prints".to_owned();
    if let Some(records) = parse::<IndexMap<Box<str>, Vec<BareAddress>>>(raw) {
        // The API's reader passes over a bad address, which in a saved file is more likely a slip of the hand.
        records.values().flatten().try_for_each(|record| address(&record.addr).map(drop))?;
        return parse(raw).map(attachments).ok_or_else(unknown_shape);
    }
    let networks: IndexMap<String, Vec<String>> = match parse::<Option<String>>(raw) {
        Some(text) => from_text(&text.unwrap_or_default()).ok_or_else(unknown_shape)?,
        None => parse(raw).ok_or_else(unknown_shape)?,
    };
    let mut all = Vec::new();
    for (network, texts) in &networks {
        let mut attachment = Attachment::new(network, "");
        for text in texts {
            let ip = address(text)?;
            let follows_private = attachment.fixed.iter().any(|&fixed| is_private_v4(fixed));
            attachment.add(ip, ip.is_ipv4() && follows_private && !is_private_v4(ip));
        }
        all.push(attachment);
    }
    if networks.values().any(|texts| texts.iter().filter(|text| !text.contains(':')).count() > 1) {
        notes.push(FLOATING_NOTE.to_owned());
    }
    Ok(all)
}

#[derive(Deserialize)]
struct BareAddress {
    addr: String,
}

fn address(text: &str) -> Result<IpAddr, String> {
    parse_ip(text).ok_or_else(|| format!("{:?} is not an IP address", text.chars().take(60).collect::<String>()))
}

/// Old clients print `backup=10.2.0.5; private=10.1.0.5, 203.0.113.5`.
fn from_text(text: &str) -> Option<IndexMap<String, Vec<String>>> {
    let network = |part: &str| {
        let (name, addresses) = part.rsplit_once('=')?;
        Some((name.trim().to_owned(), mooring_input::split_list(addresses).map(str::to_owned).collect()))
    };
    text.split(';').filter(|part| !part.trim().is_empty()).map(network).collect()
}

fn is_private_v4(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V4(ip) if ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]))
}
