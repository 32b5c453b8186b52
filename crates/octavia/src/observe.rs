//! Reads what a plan for one Service rests on. A failed read fails the whole, so that absence is never a guess, unless the
//! plan can do without it.

mod neutron;
mod version;

use std::collections::HashMap;
use std::sync::Mutex;

use futures::{StreamExt, TryStreamExt};
use mooring_cloud::load_balancer::{Backend, Goal};
use mooring_cloud::{OptionalCall, Trouble, TroubleKind};
use mooring_input::{Record, UnreadableRecord};
use mooring_openstack::api::{Call, CallError, Service, Session};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{
    BalancerMarks, Id, Listener, LoadBalancer, Member, Monitor, Observed, Pool, Status, Subnet, Version, describe_odd,
};
use crate::ownership::{self, Claim};
use crate::wanted::Wanted;
use version::VersionReader;

const CONCURRENT_CALLS: usize = 4;

pub(crate) struct Observer {
    session: Session,
    version: VersionReader,
    /// A subnet's range never changes.
    subnets: Mutex<HashMap<String, Subnet>>,
    subnet_reads: OptionalCall,
    subnet_listings: OptionalCall,
    router_listings: OptionalCall,
    /// Optional only where security groups are not managed.
    group_listings: OptionalCall,
}

fn octavia(name: &'static str, path: &[&str]) -> Call {
    Call::get(name, Service::LOAD_BALANCER, &[&["lbaas"], path].concat())
}

/// Whether the error is Octavia's or Neutron's, and not that of a proxy in front of them.
pub(crate) fn is_service_s_own(error: &CallError) -> bool {
    error.is_fault("faultstring") || error.is_fault("NeutronError")
}

pub(crate) fn is_absent(error: &CallError) -> bool {
    error.status() == Some(404) && is_service_s_own(error)
}

fn unusable(kind: &str, record: &UnreadableRecord) -> Trouble {
    Trouble::new(TroubleKind::BadReply, describe_odd(kind, record))
}

/// An unreadable record is passed over only if its text under `key` shows that it is none of those asked for.
fn readable<T>(kind: &str, records: Vec<Record<T>>, key: &str, asked: &[&str]) -> Result<Vec<T>, Trouble> {
    let mut items = Vec::new();
    for record in records {
        match record.into_result() {
            Ok(item) => items.push(item),
            Err(odd) if odd.text(key).is_some_and(|text| !asked.contains(&text)) => {}
            Err(odd) => return Err(unusable(kind, &odd)),
        }
    }
    Ok(items)
}

pub(crate) async fn get_balancer(session: &Session, id: &str) -> Result<Option<LoadBalancer>, Trouble> {
    #[derive(Deserialize)]
    struct Reply {
        loadbalancer: Record<LoadBalancer>,
    }
    let found = match session.json::<Reply>(&octavia("get_load_balancer", &["loadbalancers", id])).await {
        Ok(reply) => reply.loadbalancer.into_result().map_err(|odd| unusable("load balancer", &odd))?,
        Err(error) if is_absent(&error) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    Ok((found.provisioning_status != Status::Deleted).then_some(found))
}

impl Observer {
    pub fn new(session: Session) -> Self {
        Self {
            session,
            version: VersionReader::default(),
            subnets: Mutex::default(),
            subnet_reads: OptionalCall::default(),
            subnet_listings: OptionalCall::default(),
            router_listings: OptionalCall::default(),
            group_listings: OptionalCall::default(),
        }
    }

    pub async fn observe(&self, wanted: &Wanted<'_>, goal: Goal, backends: &[Backend]) -> Result<Observed, Trouble> {
        let mut observed = Observed::default();
        if !self.session.offers(Service::LOAD_BALANCER).await? {
            return Ok(observed);
        }
        // Deletion is the same in every version.
        observed.version = Some(Version(0));
        if goal == Goal::Present {
            self.version.read_into(&mut observed, &self.session).await?;
            if wanted.refusal.is_some() {
                return Ok(observed);
            }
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
        ((observed.listeners, observed.idle_pools), observed.floating_ips, observed.security_groups) =
            futures::try_join!(contents, floating_ips, groups)?;
        self.add_ports_of_groups(&mut observed).await?;
        if goal == Goal::Present {
            self.surroundings(wanted, backends, own.as_ref(), &mut observed).await?;
        }
        Ok(observed)
    }

    /// Every load balancer of the project that has a name and an id.
    pub async fn all_balancers(&self) -> Result<Vec<BalancerMarks>, Trouble> {
        if !self.session.offers(Service::LOAD_BALANCER).await? {
            return Ok(Vec::new());
        }
        let call = octavia("list_load_balancers", &["loadbalancers"]);
        let records: Vec<Record<BalancerMarks>> = self.session.list(call, "loadbalancers").await?;
        Ok(records.into_iter().filter_map(|record| record.into_result().ok()).collect())
    }

    /// Always by name first, since only that shows one that was made twice.
    async fn candidates(&self, wanted: &Wanted<'_>) -> Result<Vec<LoadBalancer>, Trouble> {
        let named = async |name: &str| {
            let call = octavia("list_load_balancers", &["loadbalancers"]).query("name", name);
            let records = self.session.list(call, "loadbalancers").await?;
            let mut found: Vec<LoadBalancer> = readable("load balancer", records, "name", &[name])?;
            found.retain(|balancer| balancer.name == name && balancer.provisioning_status != Status::Deleted);
            Ok::<_, Trouble>(found)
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
        let ids: Vec<&str> = ids.iter().map(|known| known.id.as_str()).collect();
        let records = self.session.list(call, collection).await?;
        let mut children: Vec<T> = readable(collection.trim_end_matches('s'), records, "id", &ids)?;
        children.retain(|child| ids.contains(&id_of(child).as_str()));
        match children.len() == ids.len() {
            true => Ok(children),
            false => Err(Trouble::new(TroubleKind::BadReply, format!("its {collection} changed while they were read"))),
        }
    }

    async fn fill(&self, mut pool: Pool) -> Result<Pool, Trouble> {
        #[derive(Deserialize)]
        struct Reply {
            healthmonitor: Record<Monitor>,
        }
        let call = octavia("list_members", &["pools", &pool.id, "members"]);
        for record in self.session.list::<Record<Member>>(call, "members").await? {
            match record.into_result() {
                Ok(member) if member.provisioning_status == Status::Deleted => {}
                Ok(member) => pool.members.push(member),
                Err(odd) => pool.odd_members.push(odd),
            }
        }
        if let Some(id) = pool.healthmonitor_id.as_deref().filter(|id| !id.is_empty()) {
            let reply: Reply = self.session.json(&octavia("get_monitor", &["healthmonitors", id])).await?;
            pool.healthmonitor = Some(reply.healthmonitor.into_result().map_err(|odd| unusable("monitor", &odd))?);
        }
        Ok(pool)
    }
}
