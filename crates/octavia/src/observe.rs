//! Reads what a plan for one Service rests on. Any failed read fails the whole, so that absence is never a guess.

mod neutron;

use std::collections::HashMap;
use std::sync::Mutex;

use futures::{StreamExt, TryStreamExt};
use mooring_cloud::balancer::{Backend, Goal};
use mooring_cloud::{Trouble, TroubleKind};
use mooring_openstack::api::{Call, CallError, Service, Session};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::model::{Id, Listener, LoadBalancer, Member, Monitor, Observed, Pool, Status, Subnet, Version};
use crate::ownership::{self, Claim};
use crate::wanted::Wanted;

const CONCURRENT_CALLS: usize = 4;

pub(crate) struct Observer {
    session: Session,
    version: OnceCell<Version>,
    /// A subnet's range never changes.
    subnets: Mutex<HashMap<String, Subnet>>,
}

fn octavia(name: &'static str, path: &[&str]) -> Call {
    Call::get(name, Service::LOAD_BALANCER, &[&["lbaas"], path].concat())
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
}
