//! Networks and subnets. The stock controller lists neither, so a Node must not depend on the right to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use mooring_cloud::{OptionalCall, Trouble};
use mooring_core::{Named, Origin, parse_range};
use serde::Deserialize;

use super::{Listed, Neutron, Port};
use crate::api::{Call, CallError, Service};

struct Collection {
    call: &'static str,
    path: &'static str,
    fields: &'static [&'static str],
    /// What is lost without the right to list it.
    loss: &'static str,
}

const NETWORKS: Collection = Collection {
    call: "list_networks",
    path: "networks",
    fields: &["id", "name"],
    loss: "Networks have only the names that Nova gives them",
};
const SUBNETS: Collection = Collection {
    call: "list_subnets",
    path: "subnets",
    fields: &["id", "name", "cidr", "enable_dhcp", "ipv6_address_mode"],
    loss: "Subnets cannot be selected by name, and SLAAC addresses rank like others",
};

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
    /// By id. A policy may select by these names, so a name that is missing for one pass would move addresses.
    pub unknown: HashMap<String, Trouble>,
}

#[derive(Default, Deserialize)]
struct NamedRecord {
    id: String,
    name: Option<String>,
    cidr: Option<String>,
    enable_dhcp: Option<bool>,
    ipv6_address_mode: Option<String>,
}

impl Networks {
    /// Reads those of these ports' networks and subnets that it has not read yet.
    pub async fn learn(&mut self, neutron: &Neutron, ports: &[&Port], subports: &[Port]) -> Result<(), Trouble> {
        let all: Vec<&Port> = ports.iter().copied().chain(subports).collect();
        let network_ids = new_ids(all.iter().map(|port| &port.network_id), &self.networks);
        let subnet_ids = new_ids(all.iter().flat_map(|port| &port.fixed_ips).map(|ip| &ip.subnet_id), &self.subnets);
        let (networks, subnets) = futures::try_join!(
            neutron.list_if_allowed(&NETWORKS, &neutron.permissions.list_networks, &network_ids),
            neutron.list_if_allowed(&SUBNETS, &neutron.permissions.list_subnets, &subnet_ids),
        )?;
        let networks = match networks {
            Some(listed) => listed,
            // Nova names every other network.
            None => {
                let ids = new_ids(subports.iter().map(|port| &port.network_id), &self.networks);
                self.read_by_id(neutron, &ids).await
            }
        };
        for record in self.record_for_each("network", &network_ids, networks) {
            self.networks.insert(record.id.clone(), record.named());
        }
        for record in self.record_for_each("subnet", &subnet_ids, subnets.unwrap_or_default()) {
            self.subnets.insert(record.id.clone(), record.subnet());
        }
        Ok(())
    }

    /// Why the port's network, or one of its subnets, is unknown.
    pub fn trouble_with(&self, port: &Port) -> Option<&Trouble> {
        let subnets = port.fixed_ips.iter().map(|ip| &ip.subnet_id);
        subnets.chain([&port.network_id]).find_map(|id| self.unknown.get(id))
    }

    /// The stock controller's call for the network of a subport.
    async fn read_by_id(&mut self, neutron: &Neutron, ids: &[&str]) -> Listed<NamedRecord> {
        let mut listed = Listed::default();
        for (place, id) in ids.iter().enumerate() {
            match neutron.network_if_allowed(id).await {
                Ok(record) => listed.readable.extend(record),
                Err(trouble) => {
                    self.unknown.extend(ids[place..].iter().map(|&id| (id.to_owned(), trouble.clone())));
                    break;
                }
            }
        }
        listed
    }

    fn record_for_each(&mut self, kind: &str, ids: &[&str], mut listed: Listed<NamedRecord>) -> Vec<NamedRecord> {
        let seen: BTreeSet<String> = listed.readable.iter().map(|record| record.id.clone()).collect();
        for &id in ids.iter().filter(|id| !seen.contains(**id)) {
            self.unknown.extend(listed.trouble_with(kind, id).map(|trouble| (id.to_owned(), trouble)));
            listed.readable.push(NamedRecord { id: id.to_owned(), ..NamedRecord::default() });
        }
        listed.readable
    }
}

fn new_ids<'a, T>(ids: impl Iterator<Item = &'a String>, known: &HashMap<String, T>) -> Vec<&'a str> {
    let new = ids.filter(|id| !id.is_empty() && !known.contains_key(*id)).map(String::as_str);
    new.collect::<BTreeSet<_>>().into_iter().collect()
}

impl Neutron {
    async fn list_if_allowed(
        &self,
        collection: &Collection,
        permission: &OptionalCall,
        ids: &[&str],
    ) -> Result<Option<Listed<NamedRecord>>, Trouble> {
        if ids.is_empty() || !permission.is_due() {
            return Ok(None);
        }
        let Collection { call, path, fields, loss } = *collection;
        forgive(super::list(&self.session, call, path, fields, "id", ids).await, permission, loss, path)
    }

    async fn network_if_allowed(&self, id: &str) -> Result<Option<NamedRecord>, Trouble> {
        #[derive(Deserialize)]
        struct Reply {
            network: NamedRecord,
        }
        let permission = &self.permissions.get_network;
        if !permission.is_due() {
            return Ok(None);
        }
        let reply = self.session.json::<Reply>(&Call::get("get_network", Service::NETWORK, &["networks", id])).await;
        let reply = forgive(reply, permission, "The networks of subports have no names", "networks/*")?;
        Ok(reply.map(|reply| reply.network))
    }
}

/// `None` for a refusal, which lasts and so must block no Node. Any other failure is passed on.
fn forgive<T>(
    result: Result<T, CallError>,
    permission: &OptionalCall,
    loss: &str,
    path: &str,
) -> Result<Option<T>, Trouble> {
    let error = match result {
        Ok(value) => {
            permission.succeeded();
            return Ok(Some(value));
        }
        Err(error) => error,
    };
    let is_neutron_s = error.is_fault("NeutronError");
    match error.status() {
        // Access rules answer 401, and the session has already tried a new token.
        Some(status) if status == 401 || (status == 403 && is_neutron_s) => {
            permission.refused(format_args!(
                "{loss}, because {error}. Fix: allow GET /v2.0/{path} in the credential's access rules and role"
            ));
            Ok(None)
        }
        Some(400 | 404) if is_neutron_s => Ok(None),
        _ => Err(error.into()),
    }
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
