//! The router and the servers' ports, in the contract's terms.

use std::collections::HashMap;
use std::sync::Arc;

use ipnet::IpNet;
use mooring_cloud::routes::{Filter, Host, Interface, InterfaceAddress, NextHop, Route, Standing, Table};
use mooring_cloud::{Trouble, TroubleKind};
use mooring_core::{parse_ip, parse_range};
use serde::Deserialize;
use serde_json::Value;

use super::Router;
use crate::ProviderId;
use crate::api::{Call, CallError, Service};
use crate::neutron::{self, FixedIp, Listed, Trunk, null_as_default};

const PORT_FIELDS: &[&str] = &[
    "id",
    "status",
    "mac_address",
    "device_id",
    "device_owner",
    "fixed_ips",
    "allowed_address_pairs",
    "port_security_enabled",
    "trunk_details",
];

#[derive(Deserialize)]
pub(super) struct RouterRecord {
    /// Kept as they were listed, since Neutron compares them as text. `None` without the extension `extraroute`.
    pub routes: Option<Vec<Value>>,
    pub revision_number: Option<u64>,
    #[serde(default, deserialize_with = "null_as_default")]
    external_gateway_info: Gateway,
}

#[derive(Default, Deserialize)]
struct Gateway {
    #[serde(default, deserialize_with = "null_as_default")]
    external_fixed_ips: Vec<FixedIp>,
}

#[derive(Deserialize)]
pub(super) struct Port {
    id: String,
    fixed_ips: Vec<FixedIp>,
    #[serde(default, deserialize_with = "null_as_default")]
    status: String,
    #[serde(default, deserialize_with = "null_as_default")]
    mac_address: String,
    #[serde(default, deserialize_with = "null_as_default")]
    device_id: String,
    #[serde(default, deserialize_with = "null_as_default")]
    device_owner: String,
    /// `None` without the extension `allowed-address-pairs`.
    pub allowed_address_pairs: Option<Vec<Value>>,
    port_security_enabled: Option<bool>,
    #[serde(default, deserialize_with = "null_as_default")]
    trunk_details: Trunk,
    pub revision_number: Option<u64>,
}

impl Router {
    pub(super) async fn record(&self) -> Result<RouterRecord, CallError> {
        #[derive(Deserialize)]
        struct Reply {
            router: RouterRecord,
        }
        let reply: Reply =
            self.session.json(&Call::get("get_router", Service::NETWORK, &["routers", &self.id])).await?;
        Ok(reply.router)
    }

    pub(super) async fn table(&self) -> Result<Table, Trouble> {
        let id = [self.id.as_str()];
        let unusable = |problem: &str, fix: &str| {
            Trouble::new(TroubleKind::Denied, format!("the router {} {problem}. Fix: {fix}", self.id))
        };
        let (record, ports) = tokio::join!(self.record(), self.ports("list_router_ports", "device_id", &id));
        let record = record.map_err(|error| match error.status() {
            Some(404) if error.is_fault("NeutronError") => unusable("is not in this project", "correct router-id"),
            _ => error.into(),
        })?;
        let Some(routes) = &record.routes else {
            return Err(unusable("takes no routes", "ask the cloud's operator for Neutron's extension extraroute"));
        };
        let ports = ports?.all_readable("port")?;
        let fixed_ips = ports.iter().flat_map(|port| &port.fixed_ips);
        let mut networks: Vec<Arc<str>> = fixed_ips.map(|fixed| fixed.subnet_id.as_str().into()).collect();
        // With none, every next hop would look dead.
        if networks.is_empty() {
            return Err(unusable("shows no interface", "add the Nodes' subnet to it, or correct router-id"));
        }
        let outside = &record.external_gateway_info.external_fixed_ips;
        networks.extend(outside.iter().map(|fixed| fixed.subnet_id.as_str().into()));
        let routes = routes.iter().filter_map(parse_route);
        let routes = routes.map(|(destination, hop)| Route { destination, hop, is_blackhole: false }).collect();
        Ok(Table { id: self.id.as_str().into(), networks, hops_are_addresses: true, routes })
    }

    pub(super) async fn servers(&self, provider_ids: &[String]) -> Result<Vec<Option<Host>>, Trouble> {
        let ids: Vec<Option<&str>> = provider_ids.iter().map(|id| Some(ProviderId::parse(id)?.server)).collect();
        let wanted: Vec<&str> = ids.iter().flatten().copied().collect();
        let mut ports = self.ports("list_ports", "device_id", &wanted).await?;
        ports.readable.retain(|port| neutron::is_attached(&port.device_owner, &port.status));
        ports.readable.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        let subport_ids: Vec<&str> = ports.readable.iter().flat_map(Port::subport_ids).collect();
        let subports = self.ports("list_subports", "id", &subport_ids).await?;
        let subports_by_id: HashMap<&str, &Port> = subports.readable.iter().map(|port| (&*port.id, port)).collect();
        let mut by_server: HashMap<&str, Vec<&Port>> = HashMap::new();
        for port in &ports.readable {
            by_server.entry(&port.device_id).or_default().push(port);
        }
        let host = |id: &Option<&str>| {
            let id = id.filter(|id| !ports.may_lack_port_of(id))?;
            let own = by_server.get(id)?;
            let children = own.iter().flat_map(|port| port.subport_ids());
            if children.clone().any(|child| subports.trouble_with("port", child).is_some()) {
                return None;
            }
            let all = own.iter().chain(children.filter_map(|child| subports_by_id.get(child)));
            Some(Host { id: id.into(), interfaces: all.map(|port| port.interface()).collect(), ..Host::default() })
        };
        Ok(ids.iter().map(host).collect())
    }

    /// One for each port that has one of the addresses, on any network.
    pub(super) async fn holders_of(&self, hops: &[NextHop]) -> Result<Vec<Host>, Trouble> {
        let filters: Vec<String> = hops.iter().map(|hop| format!("ip_address={hop}")).collect();
        let filters: Vec<&str> = filters.iter().map(String::as_str).collect();
        let mut hosts = Vec::new();
        // An IPv6 filter is twice as long as an id.
        for filters in filters.chunks(neutron::IDS_PER_CALL / 2) {
            let ports = self.ports("list_next_hops", "fixed_ips", filters).await?.all_readable("port")?;
            hosts.extend(ports.iter().map(Port::holder));
        }
        Ok(hosts)
    }

    async fn ports(&self, name: &'static str, filter: &'static str, values: &[&str]) -> Result<Listed<Port>, Trouble> {
        Ok(neutron::list(&self.session, name, "ports", PORT_FIELDS, filter, values).await?)
    }
}

pub(super) fn parse_route(route: &Value) -> Option<(IpNet, NextHop)> {
    let destination = parse_range(route["destination"].as_str()?)?.trunc();
    Some((destination, NextHop::Address(parse_ip(route["nexthop"].as_str()?)?)))
}

impl Port {
    /// `None` for a pair with another MAC, which lets nothing of the port's own through and is somebody else's.
    pub fn range_of(&self, pair: &Value) -> Option<IpNet> {
        let has_own_mac = pair["mac_address"].as_str().is_none_or(|mac| mac.eq_ignore_ascii_case(&self.mac_address));
        parse_range(pair["ip_address"].as_str().filter(|_| has_own_mac)?).map(|range| range.trunc())
    }

    fn subport_ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.trunk_details.sub_ports.iter().map(|subport| subport.port_id.as_str())
    }

    fn interface(&self) -> Interface {
        let address = |fixed: &FixedIp| {
            Some(InterfaceAddress { ip: parse_ip(&fixed.ip_address)?, network: fixed.subnet_id.as_str().into() })
        };
        let mut addresses: Vec<_> = self.fixed_ips.iter().filter_map(address).collect();
        addresses.sort_unstable_by_key(|address| address.ip);
        let filter = match &self.allowed_address_pairs {
            Some(pairs) if self.port_security_enabled != Some(false) => {
                Filter::AddressPairs(pairs.iter().filter_map(|pair| self.range_of(pair)).collect())
            }
            _ => Filter::Off,
        };
        Interface { id: self.id.as_str().into(), addresses, filter }
    }

    fn holder(&self) -> Host {
        let is_unbound = self.device_id.is_empty() && self.device_owner.is_empty();
        Host {
            id: if self.device_id.is_empty() { &self.id } else { &self.device_id }.as_str().into(),
            standing: if is_unbound { Standing::Gone } else { Standing::Unmarked },
            interfaces: vec![self.interface()],
            has_one_interface: false,
        }
    }
}
