//! What Nova says about a server.

use std::borrow::Cow;
use std::net::IpAddr;

use indexmap::IndexMap;
use mooring_core::parse_ip;
use serde::Deserialize;
use serde_json::value::RawValue;

/// A server in a reply. Most in a listing may be nobody's Node, so only what identifies it is parsed at first.
#[derive(Deserialize)]
pub(crate) struct ServerRecord<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub status: Status,
    #[serde(borrow)]
    addresses: Option<&'a RawValue>,
    #[serde(borrow, rename = "accessIPv4")]
    access_v4: Option<&'a RawValue>,
    #[serde(borrow, rename = "accessIPv6")]
    access_v6: Option<&'a RawValue>,
    #[serde(borrow, rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    flavor: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Status {
    Build,
    Deleted,
    #[serde(alias = "SHUTOFF", alias = "PAUSED", alias = "SUSPENDED")]
    #[serde(alias = "SHELVED", alias = "SHELVED_OFFLOADED", alias = "SOFT_DELETED")]
    Stopped,
    /// Also ERROR, RESCUE, UNKNOWN and the like, in which the guest may well be up.
    #[default]
    #[serde(other)]
    Running,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Server {
    pub id: String,
    pub name: String,
    pub status: Status,
    /// In the order of Nova's `addresses`.
    pub attachments: Vec<Attachment>,
    pub access: Vec<IpAddr>,
    pub zone: Option<String>,
    pub hostname: Option<String>,
    pub flavor: Flavor,
    pub notes: Vec<String>,
}

/// One port as Nova's cache has it.
#[derive(Clone, Debug)]
pub(crate) struct Attachment {
    pub network: Box<str>,
    /// Empty if Nova does not say.
    pub mac: Box<str>,
    pub fixed: Vec<IpAddr>,
    pub floating: Vec<IpAddr>,
}

/// From microversion 2.47 a server has its flavor's name, and before that its id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Flavor {
    pub id: Option<String>,
    pub original_name: Option<String>,
}

/// An entry under a key of `addresses`.
#[derive(Deserialize)]
pub(crate) struct AddressRecord<'a> {
    #[serde(borrow)]
    addr: Cow<'a, str>,
    #[serde(borrow, default, rename = "OS-EXT-IPS:type")]
    kind: Cow<'a, str>,
    #[serde(borrow, rename = "OS-EXT-IPS-MAC:mac_addr")]
    mac: Option<&'a str>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Metadata {
    pub hostname: Option<String>,
}

impl ServerRecord<'_> {
    pub fn read(&self) -> serde_json::Result<Server> {
        let text = |field| Ok(parse::<String>(field)?).map(|text| Some(text).filter(|text| !text.is_empty()));
        let access: serde_json::Result<[_; 2]> = text(self.access_v4).and_then(|v4| Ok([v4, text(self.access_v6)?]));
        Ok(Server {
            id: self.id.to_string(),
            name: self.name.to_string(),
            status: self.status,
            attachments: attachments(parse(self.addresses)?),
            access: access?.iter().flatten().filter_map(|text| parse_ip(text)).collect(),
            zone: text(self.zone)?,
            hostname: parse::<Metadata>(self.metadata)?.hostname,
            flavor: parse(self.flavor)?,
            notes: Vec::new(),
        })
    }
}

fn parse<'a, T: Deserialize<'a> + Default>(field: Option<&'a RawValue>) -> serde_json::Result<T> {
    field.map_or_else(|| Ok(T::default()), |raw| serde_json::from_str(raw.get()))
}

/// The keys of `addresses` are in attach order. Ports on networks of one name share a key, and differ by MAC.
pub(crate) fn attachments(addresses: IndexMap<Box<str>, Vec<AddressRecord<'_>>>) -> Vec<Attachment> {
    let mut all = Vec::with_capacity(addresses.len());
    for (network, records) in addresses {
        let first = all.len();
        for record in records {
            let Some(ip) = parse_ip(&record.addr) else { continue };
            let mac = record.mac.unwrap_or_default();
            let known = all[first..].iter().position(|attachment: &Attachment| *attachment.mac == *mac);
            let index = known.map_or(all.len(), |index| first + index);
            if known.is_none() {
                all.push(Attachment::new(&network, mac));
            }
            all[index].add(ip, record.kind == "floating");
        }
        // A port without addresses still takes its place in the order.
        if all.len() == first {
            all.push(Attachment::new(&network, ""));
        }
    }
    all
}

impl Attachment {
    pub fn new(network: &str, mac: &str) -> Self {
        Self { network: network.into(), mac: mac.into(), fixed: Vec::new(), floating: Vec::new() }
    }

    pub fn add(&mut self, ip: IpAddr, floating: bool) {
        let list = if floating { &mut self.floating } else { &mut self.fixed };
        // Nearly every list has one item, and thousands are held at once.
        list.reserve_exact(1);
        list.push(ip);
    }
}

impl Server {
    /// Why its addresses cannot be believed now.
    pub fn unreadable(&self) -> Option<String> {
        let Self { name, id, .. } = self;
        if self.status == Status::Build {
            return Some(format!("server {name} ({id}) is still being built"));
        }
        let is_empty = self.attachments.iter().all(|attachment| attachment.fixed.is_empty());
        is_empty.then(|| format!("Nova lists no addresses for server {name} ({id}), so its NICs have no known order"))
    }
}
