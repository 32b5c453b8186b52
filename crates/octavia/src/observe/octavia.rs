//! Reads load balancers and their parts.

use futures::{StreamExt, TryStreamExt};
use mooring_cloud::{Trouble, TroubleKind};
use mooring_input::Record;
use mooring_openstack::api::{Call, Service, Session};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::records::{readable, readable_only, unusable};
use crate::errors::is_absent;
use crate::model::{BalancerSummary, Id, Listener, LoadBalancer, Member, Monitor, Pool, Status};
use crate::wanted::Wanted;

const CONCURRENT_POOL_READS: usize = 4;

#[derive(Default)]
pub(super) struct Contents {
    /// Each with its pool.
    pub listeners: Vec<Listener>,
    /// The pools that no listener uses.
    pub idle_pools: Vec<Pool>,
}

fn octavia(name: &'static str, path: &[&str]) -> Call {
    Call::get(name, Service::LOAD_BALANCER, &[&["lbaas"], path].concat())
}

pub(crate) async fn get_balancer(session: &Session, id: &str) -> Result<Option<LoadBalancer>, Trouble> {
    #[derive(Deserialize)]
    struct Reply {
        loadbalancer: Record<LoadBalancer>,
    }
    let found = match session.json::<Reply>(&octavia("get_load_balancer", &["loadbalancers", id])).await {
        Ok(reply) => reply.loadbalancer.into_result().map_err(|unreadable| unusable("load balancer", &unreadable))?,
        Err(error) if is_absent(&error) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    Ok((found.provisioning_status != Status::Deleted).then_some(found))
}

/// Every load balancer of the project that has a name and an id.
pub(super) async fn all_balancers(session: &Session) -> Result<Vec<BalancerSummary>, Trouble> {
    let call = octavia("list_load_balancers", &["loadbalancers"]);
    Ok(readable_only(session.list(call, "loadbalancers").await?))
}

/// The load balancers that may be the Service's. The name is always asked for, since only it shows a duplicate.
pub(super) async fn candidates(session: &Session, wanted: &Wanted<'_>) -> Result<Vec<LoadBalancer>, Trouble> {
    let mut found = balancers_named(session, &wanted.names.balancer).await?;
    if let Some(id) = &wanted.id {
        // Text that is no id names nothing, and might name another page of the API.
        let is_an_id = id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let is_found = found.iter().any(|balancer| balancer.id == *id);
        if is_an_id && !is_found {
            found.extend(get_balancer(session, id).await?);
        }
    }
    if found.is_empty() {
        found = balancers_named(session, &wanted.names.legacy).await?;
    }
    Ok(found)
}

async fn balancers_named(session: &Session, name: &str) -> Result<Vec<LoadBalancer>, Trouble> {
    let call = octavia("list_load_balancers", &["loadbalancers"]).query("name", name);
    let records = session.list(call, "loadbalancers").await?;
    let mut found: Vec<LoadBalancer> = readable("load balancer", records, "name", &[name])?;
    found.retain(|balancer| balancer.name == name && balancer.provisioning_status != Status::Deleted);
    Ok(found)
}

/// `None` if it changed while it was read, as it does when another Service shares it.
pub(super) async fn contents(
    session: &Session,
    balancer: &LoadBalancer,
    wanted: &Wanted<'_>,
) -> Result<Option<Contents>, Trouble> {
    let trouble = match read_contents(session, balancer, wanted).await {
        Ok(contents) => return Ok(Some(contents)),
        Err(trouble) => trouble,
    };
    let may_be_a_race = trouble.kind == TroubleKind::BadReply;
    let has_changed =
        may_be_a_race && get_balancer(session, &balancer.id).await.is_ok_and(|now| now.as_ref() != Some(balancer));
    if has_changed { Ok(None) } else { Err(trouble) }
}

async fn read_contents(session: &Session, balancer: &LoadBalancer, wanted: &Wanted<'_>) -> Result<Contents, Trouble> {
    let (mut listeners, mut pools) = futures::try_join!(
        children::<Listener>(session, &balancer.id, &balancer.listeners),
        children::<Pool>(session, &balancer.id, &balancer.pools),
    )?;
    // Another Service's members are none of this one's business, and a fault in them must not hold it up.
    let others = listeners.iter().filter(|listener| wanted.is_anothers(listener));
    pools.retain(|pool| others.clone().all(|listener| listener.default_pool_id.as_ref() != Some(&pool.id)));
    let reads: Vec<_> = pools.into_iter().map(|pool| with_members_and_monitor(session, pool)).collect();
    let mut pools: Vec<Pool> = futures::stream::iter(reads).buffered(CONCURRENT_POOL_READS).try_collect().await?;
    for listener in &mut listeners {
        listener.default_pool = pools.iter().find(|pool| listener.default_pool_id.as_ref() == Some(&pool.id)).cloned();
    }
    let is_default = |pool: &Pool| listeners.iter().any(|listener| listener.default_pool_id.as_ref() == Some(&pool.id));
    pools.retain(|pool| pool.listeners.is_empty() && !is_default(pool));
    Ok(Contents { listeners, idle_pools: pools })
}

/// A part that is listed by its load balancer.
trait Child: DeserializeOwned {
    const CALL: &str;
    const COLLECTION: &str;

    fn id(&self) -> &str;
}

impl Child for Listener {
    const CALL: &str = "list_listeners";
    const COLLECTION: &str = "listeners";

    fn id(&self) -> &str {
        &self.id
    }
}

impl Child for Pool {
    const CALL: &str = "list_pools";
    const COLLECTION: &str = "pools";

    fn id(&self) -> &str {
        &self.id
    }
}

/// The listing is held against the `ids` that the load balancer names, so that no filter's fault can add or hide one.
async fn children<T: Child>(session: &Session, balancer_id: &str, ids: &[Id]) -> Result<Vec<T>, Trouble> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let call = octavia(T::CALL, &[T::COLLECTION]).query("loadbalancer_id", balancer_id);
    let ids: Vec<&str> = ids.iter().map(|known| known.id.as_str()).collect();
    let records = session.list(call, T::COLLECTION).await?;
    let mut children: Vec<T> = readable(T::COLLECTION.trim_end_matches('s'), records, "id", &ids)?;
    children.retain(|child| ids.contains(&child.id()));
    if children.len() != ids.len() {
        let message = format!("its {} changed while they were read", T::COLLECTION);
        return Err(Trouble::new(TroubleKind::BadReply, message));
    }
    Ok(children)
}

async fn with_members_and_monitor(session: &Session, mut pool: Pool) -> Result<Pool, Trouble> {
    #[derive(Deserialize)]
    struct Reply {
        healthmonitor: Record<Monitor>,
    }
    let call = octavia("list_members", &["pools", &pool.id, "members"]);
    for record in session.list::<Record<Member>>(call, "members").await? {
        match record.into_result() {
            Ok(member) if member.provisioning_status == Status::Deleted => {}
            Ok(member) => pool.members.push(member),
            Err(unreadable) => pool.unreadable_members.push(unreadable),
        }
    }
    if let Some(id) = pool.healthmonitor_id.as_deref().filter(|id| !id.is_empty()) {
        let reply: Reply = session.json(&octavia("get_monitor", &["healthmonitors", id])).await?;
        pool.healthmonitor =
            Some(reply.healthmonitor.into_result().map_err(|unreadable| unusable("monitor", &unreadable))?);
    }
    Ok(pool)
}
