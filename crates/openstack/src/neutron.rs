//! The calls to Neutron. Each asks for many ids at once, and for only the fields that are used.

pub(crate) mod networks;

use std::collections::HashMap;
use std::sync::Arc;

use mooring_cloud::{OptionalCall, Trouble, TroubleKind};
use mooring_input::{Record, UnreadableRecord};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::api::{Call, CallError, Pages, Service, Session};
use crate::one_by_one::{self, Witness};

/// Keeps a request line near 5 kB. Web servers commonly refuse 8 kB.
pub(crate) const IDS_PER_CALL: usize = 100;

/// For one call. Its items are all held at once, beside those of other calls.
const ITEM_LIMIT: usize = 200 * IDS_PER_CALL;

const PORT_FIELDS: &[&str] = &[
    "id",
    "name",
    "status",
    "mac_address",
    "network_id",
    "device_id",
    "device_owner",
    "fixed_ips",
    "allowed_address_pairs",
    "trunk_details",
];

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Port {
    pub id: String,
    pub network_id: String,
    pub mac_address: String,
    pub fixed_ips: Vec<FixedIp>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub device_id: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub device_owner: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub allowed_address_pairs: Vec<AddressPair>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub trunk_details: Trunk,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct FixedIp {
    pub ip_address: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub subnet_id: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct AddressPair {
    /// An address or a CIDR.
    pub ip_address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Trunk {
    #[serde(default, deserialize_with = "null_as_default")]
    pub sub_ports: Vec<Subport>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct Subport {
    pub segmentation_id: Option<u32>,
    pub port_id: String,
}

pub(crate) struct Neutron {
    session: Session,
    witness: Witness,
    permissions: Permissions,
}

/// The calls that the credentials need not allow.
#[derive(Default)]
struct Permissions {
    list_networks: OptionalCall,
    list_subnets: OptionalCall,
    get_network: OptionalCall,
}

/// A listing's records.
pub(crate) struct Listed<T> {
    pub readable: Vec<T>,
    unreadable: Vec<UnreadableRecord>,
}

/// One server's ports, or why they are unknown.
pub(crate) type ServerPorts = Result<Vec<Arc<Port>>, Trouble>;

impl Neutron {
    pub fn new(session: Session) -> Self {
        Self { session, witness: Witness::default(), permissions: Permissions::default() }
    }

    /// The ports of each server, in order. It asks for each by itself if one of them may have spoilt the whole reply.
    pub async fn ports_of(&self, servers: &[&str]) -> Result<Vec<ServerPorts>, Trouble> {
        match self.list_ports(servers).await {
            Ok(listed) if listed.names_every_server() => return Ok(listed.into_servers(servers)),
            Err(error) if !one_by_one::may_concern_one_server(&error) => return Err(error.into()),
            _ => {}
        }
        let read = |index: usize| self.list_ports(&servers[index..=index]);
        // Other batches run beside this one, so it makes one call at a time.
        let results = one_by_one::read_each(servers.len(), 1, read, || self.answers_for_witness()).await;
        let all: Vec<ServerPorts> = results
            .into_iter()
            .map(|result| Ok(result?.all_readable("port")?.into_iter().map(Arc::new).collect()))
            .collect();
        let is_outage = |ports: &ServerPorts| ports.as_ref().is_err_and(|trouble| trouble.kind.is_cloud_wide());
        match all.first() {
            Some(Err(trouble)) if all.iter().all(is_outage) => Err(trouble.clone()),
            _ => Ok(all),
        }
    }

    /// Those of these ports that still exist and that the credentials can see.
    pub async fn ports_by_id(&self, ids: &[&str]) -> Result<Listed<Port>, Trouble> {
        Ok(list(&self.session, "list_subports", "ports", PORT_FIELDS, "id", ids).await?)
    }

    async fn list_ports(&self, servers: &[&str]) -> Result<Listed<Port>, CallError> {
        let listed: Listed<Port> =
            list(&self.session, "list_ports", "ports", PORT_FIELDS, "device_id", servers).await?;
        if let Some(port) = listed.readable.iter().find(|port| !port.device_id.is_empty()) {
            self.witness.set(&port.device_id);
        }
        Ok(listed)
    }

    async fn answers_for_witness(&self) -> bool {
        let Some(server) = self.witness.get() else { return false };
        self.list_ports(&[server.as_str()]).await.is_ok()
    }
}

/// With no ids it makes no call, as an empty filter would list everything.
pub(crate) async fn list<T: DeserializeOwned>(
    session: &Session,
    name: &'static str,
    collection: &'static str,
    fields: &[&str],
    filter: &'static str,
    ids: &[&str],
) -> Result<Listed<T>, CallError> {
    let mut listed = Listed::default();
    for ids in ids.chunks(IDS_PER_CALL) {
        let call = Call::get(name, Service::NETWORK, &[collection])
            .query_each(filter, ids.iter().copied())
            .query_each("fields", fields.iter().copied());
        let mut pages = Pages::new(session, call, collection);
        let most = listed.count() + ITEM_LIMIT;
        while let Some(page) = pages.fetch().await? {
            pages.read(&page, |record: Record<T>| listed.push(record))?;
            if listed.count() > most {
                let message = format!(
                    "{name} passed the limit of {ITEM_LIMIT} items for one call. \
                     Fix: ask the cloud's operator whether a gateway drops the filters or rewrites the page marker"
                );
                return Err(Trouble::new(TroubleKind::BadReply, message).into());
            }
        }
    }
    Ok(listed)
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { readable: Vec::new(), unreadable: Vec::new() }
    }
}

impl<T> Listed<T> {
    fn push(&mut self, record: Record<T>) {
        match record.into_result() {
            Ok(item) => self.readable.push(item),
            Err(record) => self.unreadable.push(record),
        }
    }

    fn count(&self) -> usize {
        self.readable.len() + self.unreadable.len()
    }

    pub fn all_readable(self, kind: &str) -> Result<Vec<T>, Trouble> {
        self.unreadable.first().map_or(Ok(self.readable), |record| Err(unusable(kind, record)))
    }

    /// Whether an unreadable record may be a port of this server.
    pub fn may_lack_port_of(&self, server: &str) -> bool {
        self.unreadable.iter().any(|record| record.text("device_id").is_none_or(|own| own == server))
    }

    /// Why an id that has no readable record is unknown, as opposed to absent. A record without an id may be any.
    pub fn trouble_with(&self, kind: &str, id: &str) -> Option<Trouble> {
        let record = self.unreadable.iter().find(|record| record.text("id").is_none_or(|own| own == id))?;
        Some(unusable(kind, record))
    }
}

/// Anyone can write a `device_id` on a port, which attaches nothing.
pub(crate) fn is_attached(device_owner: &str, status: &str) -> bool {
    device_owner.starts_with("compute:") || status == "ACTIVE"
}

impl Listed<Port> {
    fn names_every_server(&self) -> bool {
        self.readable.iter().all(|port| !port.device_id.is_empty())
            && self.unreadable.iter().all(|record| record.text("device_id").is_some())
    }

    fn into_servers(self, servers: &[&str]) -> Vec<ServerPorts> {
        let mut ports: HashMap<&str, Vec<Arc<Port>>> = servers.iter().map(|&server| (server, Vec::new())).collect();
        for port in self.readable {
            if let Some(of_server) = ports.get_mut(port.device_id.as_str()) {
                of_server.push(port.into());
            }
        }
        let of_server = |server: &&str| match self.unreadable.iter().find(|odd| odd.text("device_id") == Some(*server))
        {
            Some(record) => Err(unusable("port", record)),
            // Two Nodes can have one server, so its ports stay in the map.
            None => Ok(ports.get(*server).cloned().unwrap_or_default()),
        };
        servers.iter().map(of_server).collect()
    }
}

fn unusable(kind: &str, record: &UnreadableRecord) -> Trouble {
    let id = record.text("id").unwrap_or("without an id");
    Trouble::new(TroubleKind::MachineUnreadable, format!("Neutron's record of {kind} {id} is not usable: {record}"))
}

/// Neutron's plugins differ on whether an empty field is empty or null.
pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
