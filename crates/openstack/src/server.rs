//! What Nova says about a server.

use std::net::IpAddr;

use indexmap::IndexMap;
use mooring_cloud::{Trouble, TroubleKind};
use mooring_core::parse_ip;
use mooring_input::{Record, UnreadableRecord, printable};
use serde::{Deserialize, Serialize};

/// A server in a reply. One that cannot be read may still say whose it is.
#[derive(Deserialize)]
#[serde(from = "Record<ServerFields>")]
pub(crate) struct ServerRecord(Result<Server, UnreadableRecord>);

#[derive(Deserialize)]
struct ServerFields {
    id: String,
    name: String,
    status: Status,
    addresses: Option<IndexMap<Box<str>, Vec<AddressRecord>>>,
    #[serde(rename = "accessIPv4")]
    access_v4: Option<String>,
    #[serde(rename = "accessIPv6")]
    access_v6: Option<String>,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<String>,
    // A Node works without these two, so they fail by themselves.
    metadata: Option<Record<Metadata>>,
    flavor: Option<Record<Flavor>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub network: Box<str>,
    /// Empty if Nova does not say.
    pub mac: Box<str>,
    pub fixed: Vec<IpAddr>,
    pub floating: Vec<IpAddr>,
}

/// From microversion 2.47 a server has its flavor's name, and before that its id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Flavor {
    pub id: Option<String>,
    pub original_name: Option<String>,
}

/// An entry under a key of `addresses`.
#[derive(Deserialize)]
pub(crate) struct AddressRecord {
    addr: String,
    #[serde(rename = "OS-EXT-IPS:type")]
    kind: Option<String>,
    #[serde(rename = "OS-EXT-IPS-MAC:mac_addr")]
    mac: Option<String>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Metadata {
    pub hostname: Option<String>,
}

impl From<Record<ServerFields>> for ServerRecord {
    fn from(record: Record<ServerFields>) -> Self {
        Self(record.into_result().map(Server::from).or_else(|record| deleted_server(&record).ok_or(record)))
    }
}

/// The id and the status are all that a proof of deletion needs.
fn deleted_server(record: &UnreadableRecord) -> Option<Server> {
    let id = record.text("id").filter(|_| record.text("status") == Some("DELETED"))?;
    Some(Server { id: id.to_owned(), status: Status::Deleted, ..Server::default() })
}

impl From<ServerFields> for Server {
    fn from(fields: ServerFields) -> Self {
        let mut notes = Vec::new();
        let mut note = |field: &str, loss: &str| {
            let id = printable(&fields.id);
            notes.push(format!("The field {field} of server {id} cannot be read, so it gives no {loss}."));
        };
        let metadata = fields.metadata.map(Record::into_result).transpose();
        if metadata.is_err() {
            note("metadata.hostname", "Hostname");
        }
        let flavor = fields.flavor.map(Record::into_result).transpose();
        if flavor.is_err() {
            note("flavor", "instance type");
        }
        Self {
            id: fields.id,
            name: fields.name,
            status: fields.status,
            attachments: attachments(fields.addresses.unwrap_or_default()),
            access: [fields.access_v4, fields.access_v6].iter().flatten().filter_map(|text| parse_ip(text)).collect(),
            zone: fields.zone.filter(|zone| !zone.is_empty()),
            hostname: metadata.ok().flatten().and_then(|metadata| metadata.hostname),
            flavor: flavor.ok().flatten().unwrap_or_default(),
            notes,
        }
    }
}

impl ServerRecord {
    pub fn id(&self) -> Option<&str> {
        self.0.as_ref().map_or_else(|record| record.text("id"), |server| Some(server.id.as_str()))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map_or_else(|record| record.text("name"), |server| Some(server.name.as_str()))
    }

    pub fn is_deleted(&self) -> bool {
        self.0.as_ref().is_ok_and(|server| server.status == Status::Deleted)
    }

    /// The error concerns this server alone.
    pub fn read(&self) -> Result<&Server, Trouble> {
        self.0.as_ref().map_err(|record| {
            let id = record.text("id").unwrap_or("without an id");
            let cause = if record.text("status") == Some("UNKNOWN") { ", as when its cell is down" } else { "" };
            let message = format!("Nova's record of server {id} is not usable: {record}{cause}");
            Trouble::new(TroubleKind::MachineUnreadable, message)
        })
    }
}

/// The keys of `addresses` are in attach order. Ports on networks of one name share a key, and differ by MAC.
pub(crate) fn attachments(addresses: IndexMap<Box<str>, Vec<AddressRecord>>) -> Vec<Attachment> {
    let mut all = Vec::with_capacity(addresses.len());
    for (network, records) in addresses {
        let first = all.len();
        for record in records {
            let Some(ip) = parse_ip(&record.addr) else { continue };
            let mac = record.mac.unwrap_or_default();
            let known = all[first..].iter().position(|attachment: &Attachment| *attachment.mac == *mac);
            let index = known.map_or(all.len(), |index| first + index);
            if known.is_none() {
                all.push(Attachment::new(&network, &mac));
            }
            all[index].add(ip, record.kind.as_deref() == Some("floating"));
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
        list.push(ip);
    }
}

impl Server {
    /// Nova's `addresses` are a cache of Neutron's, which nothing repairs by default once it is empty.
    pub fn lists_no_address(&self) -> bool {
        self.attachments.iter().all(|attachment| attachment.fixed.is_empty())
    }

    /// Its name and id, for messages.
    pub fn title(&self) -> String {
        printable(&format!("{} ({})", self.name, self.id)).into_owned()
    }
}
