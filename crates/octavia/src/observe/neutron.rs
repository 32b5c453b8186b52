//! Reads what lies around a load balancer: floating IPs, security groups, ports, subnets and external networks.

use std::collections::{BTreeSet, HashMap};
use std::sync::{MutexGuard, PoisonError};

use mooring_cloud::Trouble;
use mooring_cloud::balancer::Backend;
use mooring_openstack::api::{Call, CallError, Service};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Observer, is_absent};
use crate::members;
use crate::model::{FloatingIp, FloatingNetwork, LoadBalancer, NeutronPort, Observed, SecurityGroup, Subnet};
use crate::plan::needs_floating_network;
use crate::subnet_filter::SubnetFilter;
use crate::wanted::Wanted;

/// Keeps URLs well within what proxies accept.
const IDS_IN_A_CALL: usize = 80;
const PORT_FIELDS: [&str; 4] = ["id", "security_groups", "port_security_enabled", "fixed_ips"];

fn neutron(name: &'static str, collection: &str) -> Call {
    Call::get(name, Service::NETWORK, &[collection])
}

impl Observer {
    pub(super) async fn floating_ips(
        &self,
        wanted: &Wanted<'_>,
        own: Option<&LoadBalancer>,
    ) -> Result<Vec<FloatingIp>, Trouble> {
        let call = || neutron("list_floating_ips", "floatingips");
        let mut found: Vec<FloatingIp> = Vec::new();
        if let Some(port) = own.and_then(|balancer| balancer.vip_port_id.as_ref()) {
            found = self.list_if_offered(call().query("port_id", port), "floatingips").await?;
        }
        let mut named: BTreeSet<_> = wanted.requested_ip.iter().chain(&wanted.published).copied().collect();
        named.retain(|&address| {
            let is_vip = own.is_some_and(|balancer| balancer.vip_address == Some(address));
            address.is_ipv4() && !is_vip && found.iter().all(|ip| ip.floating_ip_address != address)
        });
        if !named.is_empty() {
            let call = call().query_each("floating_ip_address", named.iter().map(ToString::to_string));
            found.extend(self.list_if_offered(call, "floatingips").await?);
        }
        Ok(found)
    }

    /// The Service's groups, and the ports in them.
    pub(super) async fn security_groups(
        &self,
        wanted: &Wanted<'_>,
    ) -> Result<(Vec<SecurityGroup>, Vec<NeutronPort>), Trouble> {
        let name = &wanted.names.security_group;
        let call = neutron("list_security_groups", "security-groups").query("name", name);
        let mut groups: Vec<SecurityGroup> = self.list_if_offered(call, "security_groups").await?;
        groups.retain(|group| group.name == *name);
        groups.sort_by(|a, b| (&a.created_at, &a.id).cmp(&(&b.created_at, &b.id)));
        let ports = self.ports_by("security_groups", groups.iter().map(|group| group.id.clone()).collect()).await?;
        Ok((groups, ports))
    }

    /// A cloud without routers or security groups has no such collection.
    async fn list_if_offered<T: DeserializeOwned>(
        &self,
        call: Call,
        collection: &'static str,
    ) -> Result<Vec<T>, CallError> {
        match self.session.list(call, collection).await {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn ports_by(&self, key: &'static str, values: Vec<String>) -> Result<Vec<NeutronPort>, CallError> {
        self.list_by(neutron("list_ports", "ports").query_each("fields", PORT_FIELDS), "ports", key, values).await
    }

    async fn list_by<T: DeserializeOwned>(
        &self,
        call: Call,
        collection: &'static str,
        key: &'static str,
        values: Vec<String>,
    ) -> Result<Vec<T>, CallError> {
        let mut found = Vec::new();
        for chunk in values.chunks(IDS_IN_A_CALL) {
            found.extend(self.session.list::<T>(call.clone().query_each(key, chunk), collection).await?);
        }
        Ok(found)
    }

    /// The subnets, ports and external network that building on needs.
    pub(super) async fn surroundings(
        &self,
        wanted: &Wanted<'_>,
        backends: &[Backend],
        own: Option<&LoadBalancer>,
        observed: &mut Observed,
    ) -> Result<(), Trouble> {
        let vip_subnet = own.and_then(|balancer| balancer.vip_subnet_id.clone());
        self.add_subnets(wanted.named_subnets().map(str::to_owned).chain(vip_subnet).collect(), observed).await?;
        let targets = members::choose(wanted, backends, observed).targets;
        self.add_subnets(targets.iter().filter_map(|target| target.subnet.clone()).collect(), observed).await?;
        if wanted.config.manage_security_groups && !observed.security_groups.is_empty() {
            let mut unread: BTreeSet<_> = targets.into_iter().filter_map(|target| target.port).collect();
            observed.ports.iter().for_each(|port| _ = unread.remove(&port.id));
            observed.ports.extend(self.ports_by("id", unread.into_iter().collect()).await?);
        }
        if own.is_some_and(|balancer| needs_floating_network(wanted, balancer, observed)) {
            observed.floating_network = self.floating_network(wanted).await?;
        }
        Ok(())
    }

    async fn add_subnets(&self, ids: BTreeSet<String>, observed: &mut Observed) -> Result<(), CallError> {
        let unread = ids.iter().filter(|id| !self.known_subnets().contains_key(*id)).cloned().collect();
        let read: Vec<Subnet> = self.list_by(neutron("list_subnets", "subnets"), "subnets", "id", unread).await?;
        let mut known = self.known_subnets();
        known.extend(read.into_iter().map(|subnet| (subnet.id.clone(), subnet)));
        observed.subnets.extend(ids.into_iter().filter_map(|id| known.get(&id).map(|subnet| (id, subnet.clone()))));
        Ok(())
    }

    fn known_subnets(&self) -> MutexGuard<'_, HashMap<String, Subnet>> {
        self.subnets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn floating_network(&self, wanted: &Wanted<'_>) -> Result<Option<FloatingNetwork>, CallError> {
        let id = match &wanted.placement.floating_network {
            Some(id) => Some(id.clone()),
            None => self.find_external_network().await?,
        };
        let Some(id) = id else { return Ok(None) };
        let mut subnets = Vec::new();
        if let Some(SubnetFilter::Matching { .. }) = wanted.placement.floating_subnets {
            subnets = self.session.list(neutron("list_subnets", "subnets").query("network_id", &id), "subnets").await?;
        }
        Ok(Some(FloatingNetwork { id, subnets }))
    }

    /// The first that may have IPv4 addresses, with those that a router of the project leads to before the others.
    async fn find_external_network(&self) -> Result<Option<String>, CallError> {
        #[derive(Deserialize)]
        struct Network {
            id: String,
            subnets: Vec<String>,
        }
        #[derive(Deserialize)]
        struct Router {
            external_gateway_info: Option<Gateway>,
        }
        #[derive(Deserialize)]
        struct Gateway {
            network_id: String,
        }
        let call = neutron("list_networks", "networks").query("router:external", "true");
        let mut networks: Vec<Network> = self.session.list(call, "networks").await?;
        if networks.is_empty() {
            return Ok(None);
        }
        let routers: Vec<Router> = self.list_if_offered(neutron("list_routers", "routers"), "routers").await?;
        let routed: BTreeSet<_> =
            routers.into_iter().filter_map(|router| Some(router.external_gateway_info?.network_id)).collect();
        networks.sort_by_key(|network| !routed.contains(&network.id));
        for Network { id, subnets } in networks {
            let count = subnets.len();
            let seen: Vec<Subnet> = self.list_by(neutron("list_subnets", "subnets"), "subnets", "id", subnets).await?;
            // Many clouds hide an external network's subnets from projects.
            if seen.len() < count || seen.iter().any(|subnet| subnet.cidr.addr().is_ipv4()) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}
