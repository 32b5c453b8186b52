//! Reads what a plan for one Service rests on. Any failed read fails the whole, so that absence is never a guess.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, TryStreamExt};
use mooring_cloud::balancer::{Backend, Goal};
use mooring_cloud::{Trouble, TroubleKind};
use mooring_openstack::api::{Call, CallError, Service, Session};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::members;
use crate::model::{
    FloatingIp, FloatingNetwork, Id, Listener, LoadBalancer, Member, Monitor, NeutronPort, Observed, Pool,
    SecurityGroup, Status, Subnet, Version,
};
use crate::ownership::{self, Claim};
use crate::plan::needs_floating_network;
use crate::subnet_filter::SubnetFilter;
use crate::wanted::Wanted;

/// Keeps URLs well within what proxies accept.
const IDS_IN_A_CALL: usize = 80;
const CONCURRENT_CALLS: usize = 4;
const PORT_FIELDS: [&str; 4] = ["id", "security_groups", "port_security_enabled", "fixed_ips"];

pub(crate) struct Observer {
    session: Session,
    version: OnceCell<Version>,
    /// A subnet's range never changes.
    subnets: Mutex<HashMap<String, Subnet>>,
}

fn octavia(name: &'static str, path: &[&str]) -> Call {
    Call::get(name, Service::LOAD_BALANCER, &[&["lbaas"], path].concat())
}

fn neutron(name: &'static str, collection: &str) -> Call {
    Call::get(name, Service::NETWORK, &[collection])
}

/// A 404 from Octavia or Neutron itself, and not from a proxy in front of them.
pub(crate) fn is_absent(error: &CallError) -> bool {
    error.status() == Some(404) && (error.is_fault("faultstring") || error.is_fault("NeutronError"))
}

pub(crate) async fn get_balancer(session: &Session, id: &str) -> Result<Option<LoadBalancer>, CallError> {
    #[derive(Deserialize)]
    struct Reply {
        loadbalancer: LoadBalancer,
    }
    match session.json::<Reply>(&octavia("get_load_balancer", &["loadbalancers", id])).await {
        Ok(reply) => Ok(Some(reply.loadbalancer).filter(|found| found.provisioning_status != Status::Deleted)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

impl Observer {
    pub fn new(session: Session) -> Self {
        Self { session, version: OnceCell::new(), subnets: Mutex::default() }
    }

    pub async fn observe(&self, wanted: &Wanted<'_>, goal: Goal, backends: &[Backend]) -> Result<Observed, Trouble> {
        let mut observed = Observed::default();
        if !self.session.offers(Service::LOAD_BALANCER).await? {
            return Ok(observed);
        }
        observed.version = Some(*self.version.get_or_try_init(|| self.read_version()).await?);
        if goal == Goal::Present && wanted.refusal.is_some() {
            return Ok(observed);
        }
        observed.balancers = self.candidates(wanted).await?;
        let own = match ownership::identify(wanted, &observed.balancers) {
            Claim::Own { balancer, .. } if balancer.provisioning_status.pending().is_some() => return Ok(observed),
            Claim::Barred { .. } if goal == Goal::Present => return Ok(observed),
            Claim::Own { balancer, .. } => Some(balancer.clone()),
            Claim::Barred { .. } | Claim::Nothing => None,
        };
        let contents = async {
            match &own {
                Some(balancer) => self.contents(balancer).await,
                None => Ok(Default::default()),
            }
        };
        let (floating_ips, groups) = (self.floating_ips(wanted, own.as_ref()), self.security_groups(wanted));
        (
            (observed.listeners, observed.idle_pools),
            observed.floating_ips,
            (observed.security_groups, observed.ports),
        ) = futures::try_join!(contents, floating_ips, groups)?;
        if goal == Goal::Present {
            self.surroundings(wanted, backends, own.as_ref(), &mut observed).await?;
        }
        Ok(observed)
    }

    async fn read_version(&self) -> Result<Version, Trouble> {
        #[derive(Deserialize)]
        struct Reply {
            versions: Vec<Id>,
        }
        let reply: Reply =
            self.session.json(&Call::get("list_octavia_versions", Service::LOAD_BALANCER.root(), &[])).await?;
        let minors = reply.versions.iter().filter_map(|version| version.id.strip_prefix("v2.")?.parse().ok());
        minors
            .max()
            .map(Version)
            .ok_or_else(|| Trouble::new(TroubleKind::BadReply, "Octavia lists no version 2 of its API"))
    }

    /// Always by name first, since only that shows one that was made twice.
    async fn candidates(&self, wanted: &Wanted<'_>) -> Result<Vec<LoadBalancer>, CallError> {
        let named = async |name: &str| {
            let call = octavia("list_load_balancers", &["loadbalancers"]).query("name", name);
            let mut found: Vec<LoadBalancer> = self.session.list(call, "loadbalancers").await?;
            found.retain(|balancer| balancer.name == name && balancer.provisioning_status != Status::Deleted);
            Ok::<_, CallError>(found)
        };
        let mut found = named(&wanted.names.balancer).await?;
        // Text that is no id names nothing, and might name another page of the API.
        let is_id = |id: &&String| id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        if let Some(id) = wanted.id.as_ref().filter(is_id).filter(|id| found.iter().all(|balancer| balancer.id != **id))
        {
            found.extend(get_balancer(&self.session, id).await?);
        }
        if found.is_empty() {
            found = named(&wanted.names.legacy).await?;
        }
        Ok(found)
    }

    /// The listeners with their pools, and the pools that have no listener.
    async fn contents(&self, balancer: &LoadBalancer) -> Result<(Vec<Listener>, Vec<Pool>), Trouble> {
        let listeners =
            self.children("list_listeners", "listeners", balancer, &balancer.listeners, |listener: &Listener| {
                &listener.id
            });
        let pools = self.children("list_pools", "pools", balancer, &balancer.pools, |pool: &Pool| &pool.id);
        let (mut listeners, pools) = futures::try_join!(listeners, pools)?;
        let filling: Vec<_> = pools.into_iter().map(|pool| self.fill(pool)).collect();
        let mut pools: Vec<Pool> = futures::stream::iter(filling).buffered(CONCURRENT_CALLS).try_collect().await?;
        for listener in &mut listeners {
            listener.default_pool =
                pools.iter().find(|pool| listener.default_pool_id.as_ref() == Some(&pool.id)).cloned();
        }
        let is_default =
            |pool: &Pool| listeners.iter().any(|listener| listener.default_pool_id.as_ref() == Some(&pool.id));
        pools.retain(|pool| pool.listeners.is_empty() && !is_default(pool));
        Ok((listeners, pools))
    }

    /// Held against the ids that the load balancer itself lists, so that no filter's fault can add or hide one.
    async fn children<T: DeserializeOwned>(
        &self,
        name: &'static str,
        collection: &'static str,
        balancer: &LoadBalancer,
        ids: &[Id],
        id_of: fn(&T) -> &String,
    ) -> Result<Vec<T>, Trouble> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let call = octavia(name, &[collection]).query("loadbalancer_id", &balancer.id);
        let mut children: Vec<T> = self.session.list(call, collection).await?;
        children.retain(|child| ids.iter().any(|known| known.id == *id_of(child)));
        match children.len() == ids.len() {
            true => Ok(children),
            false => Err(Trouble::new(TroubleKind::BadReply, format!("its {collection} changed while they were read"))),
        }
    }

    async fn fill(&self, mut pool: Pool) -> Result<Pool, CallError> {
        #[derive(Deserialize)]
        struct Reply {
            healthmonitor: Monitor,
        }
        pool.members = self.session.list(octavia("list_members", &["pools", &pool.id, "members"]), "members").await?;
        pool.members.retain(|member: &Member| member.provisioning_status != Status::Deleted);
        if let Some(id) = pool.healthmonitor_id.as_deref().filter(|id| !id.is_empty()) {
            let reply: Reply = self.session.json(&octavia("get_monitor", &["healthmonitors", id])).await?;
            pool.healthmonitor = Some(reply.healthmonitor);
        }
        Ok(pool)
    }

    async fn floating_ips(&self, wanted: &Wanted<'_>, own: Option<&LoadBalancer>) -> Result<Vec<FloatingIp>, Trouble> {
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
    async fn security_groups(&self, wanted: &Wanted<'_>) -> Result<(Vec<SecurityGroup>, Vec<NeutronPort>), Trouble> {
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
    async fn surroundings(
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
