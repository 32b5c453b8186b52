//! Reads what lies around a load balancer: floating IPs, security groups, ports, subnets and external networks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard};

use futures::{StreamExt, TryStreamExt};
use mooring_cloud::load_balancer::Backend;
use mooring_cloud::{OptionalCall, Trouble, lock};
use mooring_input::Record;
use mooring_openstack::api::{Call, CallError, Service, Session};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::records::{readable, readable_only, unusable};
use crate::errors::is_absent;
use crate::members;
use crate::model::{
    FloatingIp, FloatingNetwork, LoadBalancer, NeutronPort, Observed, SecurityGroup, Subnet, UnreadablePort,
};
use crate::plan::needs_floating_network;
use crate::subnet_filter::SubnetFilter;
use crate::wanted::Wanted;

const CONCURRENT_SUBNET_READS: usize = 4;
/// Keeps URLs well within what proxies accept.
const IDS_IN_A_CALL: usize = 80;
const PORT_FIELDS: [&str; 4] = ["id", "security_groups", "port_security_enabled", "fixed_ips"];

fn neutron(name: &'static str, collection: &str) -> Call {
    Call::get(name, Service::NETWORK, &[collection])
}

/// `None` if the credentials may not make this call, and `loss` then says in the log what that costs.
/// A call outside their access rules gets 401.
async fn optional<T>(
    state: &OptionalCall,
    loss: &str,
    call: impl Future<Output = Result<T, CallError>>,
) -> Result<Option<T>, CallError> {
    if !state.is_due() {
        return Ok(None);
    }
    match call.await {
        Err(error) if matches!(error.status(), Some(401 | 403)) => {
            state.refused(format_args!("{loss}, as {error}. Fix: allow the credentials this call"));
            Ok(None)
        }
        Err(error) => Err(error),
        Ok(reply) => {
            state.succeeded();
            Ok(Some(reply))
        }
    }
}

pub(super) struct NeutronReader {
    session: Session,
    /// A subnet's range never changes.
    subnets: Mutex<HashMap<String, Subnet>>,
    subnet_reads: OptionalCall,
    subnet_listings: OptionalCall,
    router_listings: OptionalCall,
    /// Optional only where security groups are not managed.
    group_listings: OptionalCall,
    port_listings: OptionalCall,
}

impl NeutronReader {
    pub fn new(session: Session) -> Self {
        Self {
            session,
            subnets: Mutex::default(),
            subnet_reads: OptionalCall::default(),
            subnet_listings: OptionalCall::default(),
            router_listings: OptionalCall::default(),
            group_listings: OptionalCall::default(),
            port_listings: OptionalCall::default(),
        }
    }

    pub async fn floating_ips(
        &self,
        wanted: &Wanted<'_>,
        own: Option<&LoadBalancer>,
    ) -> Result<Vec<FloatingIp>, Trouble> {
        let call = || neutron("list_floating_ips", "floatingips");
        let mut found: Vec<FloatingIp> = Vec::new();
        if let Some(port) = own.and_then(|balancer| balancer.vip_port_id.as_ref()) {
            let records = self.list_if_offered(call().query("port_id", port), "floatingips").await?;
            found = readable("floating IP", records, "port_id", &[port])?;
        }
        let mut named: BTreeSet<_> = wanted.requested_ip.iter().chain(&wanted.published).copied().collect();
        named.retain(|&address| {
            let is_vip = own.is_some_and(|balancer| balancer.vip_address == Some(address));
            address.is_ipv4() && !is_vip && found.iter().all(|ip| ip.floating_ip_address != address)
        });
        if !named.is_empty() {
            let named: Vec<String> = named.iter().map(ToString::to_string).collect();
            let records = self.list_if_offered(call().query_each("floating_ip_address", &named), "floatingips").await?;
            let asked: Vec<&str> = named.iter().map(String::as_str).collect();
            found.extend(readable("floating IP", records, "floating_ip_address", &asked)?);
        }
        Ok(found)
    }

    pub async fn security_groups(&self, wanted: &Wanted<'_>) -> Result<Vec<SecurityGroup>, Trouble> {
        let name = &wanted.names.security_group;
        let call = neutron("list_security_groups", "security-groups").query("name", name);
        let listing = self.list_if_offered(call, "security_groups");
        let records = if wanted.config.manage_security_groups {
            listing.await?
        } else {
            let loss = "Security groups that manage-security-groups once made are not deleted";
            optional(&self.group_listings, loss, listing).await?.unwrap_or_default()
        };
        let mut groups: Vec<SecurityGroup> = readable("security group", records, "name", &[name])?;
        groups.retain(|group| group.name == *name);
        groups.sort_by(|a, b| (&a.created_at, &a.id).cmp(&(&b.created_at, &b.id)));
        Ok(groups)
    }

    pub async fn add_ports_of_groups(&self, observed: &mut Observed) -> Result<(), CallError> {
        let groups: Vec<String> = observed.security_groups.iter().map(|group| group.id.clone()).collect();
        for group in groups {
            let records = self.ports_by("security_groups", vec![group.clone()]).await?;
            add_ports(observed, records, Some(&group));
        }
        Ok(())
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

    /// True too if ports may not be listed.
    pub async fn may_see_any_port(&self, ids: Vec<String>) -> Result<bool, CallError> {
        let loss = "A load balancer that the credentials cannot see is taken to be deleted";
        Ok(optional(&self.port_listings, loss, self.ports_by("id", ids)).await?.is_none_or(|ports| !ports.is_empty()))
    }

    async fn ports_by(&self, key: &'static str, values: Vec<String>) -> Result<Vec<Record<NeutronPort>>, CallError> {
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
    pub async fn add_networking(
        &self,
        wanted: &Wanted<'_>,
        backends: &[Backend],
        own: Option<&LoadBalancer>,
        observed: &mut Observed,
    ) -> Result<(), Trouble> {
        let vip_subnet = own.and_then(|balancer| balancer.vip_subnet_id.clone());
        let named = wanted.named_subnets().map(str::to_owned);
        self.add_subnets(named.chain(vip_subnet.clone()).collect(), observed).await?;
        let targets = members::choose(wanted, backends, observed, vip_subnet.as_deref()).targets;
        self.add_subnets(targets.iter().filter_map(|target| target.subnet.clone()).collect(), observed).await?;
        if wanted.config.manage_security_groups && !observed.security_groups.is_empty() {
            let mut unread: BTreeSet<_> = targets.into_iter().filter_map(|target| target.port).collect();
            for port in &observed.ports {
                unread.remove(&port.id);
            }
            add_ports(observed, self.ports_by("id", unread.into_iter().collect()).await?, None);
        }
        if own.is_some_and(|balancer| needs_floating_network(wanted, balancer, observed)) {
            observed.floating_network = self.floating_network(wanted).await?;
        }
        Ok(())
    }

    async fn add_subnets(&self, ids: BTreeSet<String>, observed: &mut Observed) -> Result<(), CallError> {
        let unread: Vec<_> = ids.iter().filter(|id| !self.known_subnets().contains_key(*id)).cloned().collect();
        let reads = futures::stream::iter(unread).map(|id| self.subnet(id));
        let read: Vec<Option<Subnet>> = reads.buffered(CONCURRENT_SUBNET_READS).try_collect().await?;
        let mut known = self.known_subnets();
        known.extend(read.into_iter().flatten().map(|subnet| (subnet.id.clone(), subnet)));
        observed.subnets.extend(ids.into_iter().filter_map(|id| known.get(&id).map(|subnet| (id, subnet.clone()))));
        Ok(())
    }

    /// By id, as the stock controller reads one. With `None` its range is unknown, which removes no member or rule.
    async fn subnet(&self, id: String) -> Result<Option<Subnet>, CallError> {
        #[derive(Deserialize)]
        struct Reply {
            subnet: Record<Subnet>,
        }
        let call = Call::get("get_subnet", Service::NETWORK, &["subnets", &id]);
        let loss = "The ranges of subnets are not known, so members are chosen without them";
        match optional(&self.subnet_reads, loss, self.session.json::<Reply>(&call)).await {
            Ok(reply) => Ok(reply.and_then(|reply| reply.subnet.into_result().ok())),
            Err(error) if error.status() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn known_subnets(&self) -> MutexGuard<'_, HashMap<String, Subnet>> {
        lock(&self.subnets)
    }

    async fn floating_network(&self, wanted: &Wanted<'_>) -> Result<Option<FloatingNetwork>, Trouble> {
        let id = match &wanted.placement.floating_network {
            Some(id) => Some(id.clone()),
            None => self.find_external_network().await?,
        };
        let Some(id) = id else { return Ok(None) };
        let mut subnets = Vec::new();
        if let Some(SubnetFilter::Matching { .. }) = wanted.placement.floating_subnets {
            let call = neutron("list_subnets", "subnets").query("network_id", &id);
            subnets = readable_only(self.session.list(call, "subnets").await?);
        }
        Ok(Some(FloatingNetwork { id, subnets }))
    }

    /// The first that may have IPv4 addresses, with those that a router of the project leads to before the others.
    async fn find_external_network(&self) -> Result<Option<String>, Trouble> {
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
        let records: Vec<Record<Network>> = self.session.list(call, "networks").await?;
        if records.is_empty() {
            return Ok(None);
        }
        let unreadable_network = records.iter().find_map(|record| record.as_result().err().cloned());
        let mut networks = readable_only(records);
        let listing = self.list_if_offered(neutron("list_routers", "routers"), "routers");
        let loss = "Floating IPs come from the first external network, whether or not a router leads to it";
        let routers: Vec<Router> =
            readable_only(optional(&self.router_listings, loss, listing).await?.unwrap_or_default());
        let routed: BTreeSet<_> =
            routers.into_iter().filter_map(|router| Some(router.external_gateway_info?.network_id)).collect();
        networks.sort_by_key(|network| !routed.contains(&network.id));
        for Network { id, subnets } in networks {
            let count = subnets.len();
            let listing = self.list_by(neutron("list_subnets", "subnets"), "subnets", "id", subnets);
            let loss = "Any external network is taken to have IPv4 addresses";
            let seen: Vec<Subnet> =
                readable_only(optional(&self.subnet_listings, loss, listing).await?.unwrap_or_default());
            // Many clouds hide an external network's subnets from projects.
            if seen.len() < count || seen.iter().any(|subnet| subnet.cidr.addr().is_ipv4()) {
                return Ok(Some(id));
            }
        }
        // With no external network, the Service would be given its internal address.
        unreadable_network.map_or(Ok(None), |unreadable| Err(unusable("external network", &unreadable)))
    }
}

/// `group` is the one that the ports were listed under.
fn add_ports(observed: &mut Observed, records: Vec<Record<NeutronPort>>, group: Option<&String>) {
    let known: HashSet<String> = observed.ports.iter().map(|port| port.id.clone()).collect();
    for record in records {
        match record.into_result() {
            Ok(port) if known.contains(&port.id) => {}
            Ok(port) => observed.ports.push(port),
            Err(record) => observed.unreadable_ports.push(UnreadablePort { record, group: group.cloned() }),
        }
    }
}
