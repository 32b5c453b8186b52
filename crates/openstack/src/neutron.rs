//! The calls to Neutron. Each asks for many ids at once, and for only the fields that are used.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use mooring_cloud::Trouble;
use mooring_core::{Named, Origin, parse_range};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::api::{Call, CallError, Service, Session};

/// Keeps a request line near 5 kB. Web servers commonly refuse 8 kB.
pub(crate) const IDS_PER_CALL: usize = 100;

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
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub status: String,
    #[serde(default, deserialize_with = "or_default")]
    pub device_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub device_owner: String,
    #[serde(default, deserialize_with = "or_default")]
    pub allowed_address_pairs: Vec<AddressPair>,
    #[serde(default, deserialize_with = "or_default")]
    pub trunk_details: Trunk,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct FixedIp {
    pub ip_address: String,
    #[serde(default, deserialize_with = "or_default")]
    pub subnet_id: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct AddressPair {
    /// An address or a CIDR.
    pub ip_address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Trunk {
    #[serde(default, deserialize_with = "or_default")]
    pub sub_ports: Vec<Subport>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) struct Subport {
    pub segmentation_id: Option<u32>,
    pub port_id: String,
}

pub(crate) struct Subnet {
    pub named: Arc<Named>,
    pub prefix_len: Option<u8>,
    pub origin: Origin,
}

/// The networks and subnets that one lookup has read. One that the credentials cannot see has an id alone.
#[derive(Default)]
pub(crate) struct Networks {
    pub networks: HashMap<String, Arc<Named>>,
    pub subnets: HashMap<String, Subnet>,
}

#[derive(Deserialize)]
struct NamedRecord {
    id: String,
    name: Option<String>,
    cidr: Option<String>,
    enable_dhcp: Option<bool>,
    ipv6_address_mode: Option<String>,
}

pub(crate) async fn ports_of(session: &Session, servers: &[&str]) -> Result<Vec<Port>, Trouble> {
    Ok(list(session, "list_ports", "ports", PORT_FIELDS, "device_id", servers).await?)
}

/// Those of these ports that still exist and that the credentials can see.
pub(crate) async fn ports_by_id(session: &Session, ids: &[&str]) -> Result<Vec<Port>, Trouble> {
    Ok(list(session, "list_subports", "ports", PORT_FIELDS, "id", ids).await?)
}

impl Networks {
    /// Reads those of these ports' networks and subnets that it has not read yet.
    pub async fn learn(&mut self, session: &Session, ports: &[&Port]) -> Result<(), Trouble> {
        let networks = new_ids(ports.iter().map(|port| &port.network_id), &self.networks);
        let subnets = new_ids(ports.iter().flat_map(|port| &port.fixed_ips).map(|ip| &ip.subnet_id), &self.subnets);
        let subnet_fields = &["id", "name", "cidr", "enable_dhcp", "ipv6_address_mode"];
        let (network_records, subnet_records) = futures::try_join!(
            visible(session, "list_networks", "networks", &["id", "name"], &networks),
            visible(session, "list_subnets", "subnets", subnet_fields, &subnets),
        )?;
        self.networks.extend(network_records.into_iter().map(|record| (record.id.clone(), record.named())));
        self.subnets.extend(subnet_records.into_iter().map(|record| (record.id.clone(), record.subnet())));
        Ok(())
    }
}

fn new_ids<'a, T>(ids: impl Iterator<Item = &'a String>, known: &HashMap<String, T>) -> Vec<&'a str> {
    let new = ids.filter(|id| !id.is_empty() && !known.contains_key(*id)).map(String::as_str);
    new.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A record for each id. Neutron's own refusal lasts, so it blocks no Node. Any other failure is passed on, since a
/// policy may select by these names, and a name missing for one pass would move addresses.
async fn visible(
    session: &Session,
    name: &'static str,
    collection: &'static str,
    fields: &[&str],
    ids: &[&str],
) -> Result<Vec<NamedRecord>, Trouble> {
    let mut records: Vec<NamedRecord> = match list(session, name, collection, fields, "id", ids).await {
        Err(error) if matches!(error.status(), Some(400 | 403 | 404)) && error.is_fault("NeutronError") => Vec::new(),
        result => result?,
    };
    let seen: BTreeSet<String> = records.iter().map(|record| record.id.clone()).collect();
    let bare = |id: &&str| NamedRecord {
        id: (*id).to_owned(),
        name: None,
        cidr: None,
        enable_dhcp: None,
        ipv6_address_mode: None,
    };
    records.extend(ids.iter().filter(|id| !seen.contains(**id)).map(bare));
    Ok(records)
}

/// With no ids it makes no call, as an empty filter would list everything.
async fn list<T: DeserializeOwned>(
    session: &Session,
    name: &'static str,
    collection: &'static str,
    fields: &[&str],
    filter: &'static str,
    ids: &[&str],
) -> Result<Vec<T>, CallError> {
    let mut items = Vec::new();
    for ids in ids.chunks(IDS_PER_CALL) {
        let call = Call::get(name, Service::NETWORK, &[collection])
            .query_each(filter, ids.iter().copied())
            .query_each("fields", fields.iter().copied());
        items.append(&mut session.list(call, collection).await?);
    }
    Ok(items)
}

impl NamedRecord {
    fn named(self) -> Arc<Named> {
        Named::new(self.id, self.name.unwrap_or_default())
    }

    fn subnet(self) -> Subnet {
        let origin = match (self.ipv6_address_mode.as_deref(), self.enable_dhcp) {
            (Some("slaac" | "dhcpv6-stateless"), _) => Origin::Slaac,
            (_, Some(true)) => Origin::Dhcp,
            (_, Some(false)) => Origin::Static,
            (_, None) => Origin::Unknown,
        };
        let prefix_len = self.cidr.as_deref().and_then(parse_range).map(|range| range.prefix_len());
        Subnet { named: self.named(), prefix_len, origin }
    }
}

/// Neutron's plugins differ on whether an empty field is empty or null.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
