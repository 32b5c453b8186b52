//! The load balancer contract of release 0.1.0, with adapters to and from [`load_balancer`], which new code uses.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use mooring_core::{Family, Labels, NodeAddress};
use tokio::sync::Mutex;

use crate::load_balancer::{self, LoadBalancers};
pub use crate::load_balancer::{Goal, Ingress, Member, Notice, Orphan, Plan, Protocol, Report, Step, Upcoming, Wiring};
use crate::provider::Trouble;

#[async_trait]
pub trait Balancer: Send + Sync {
    /// Reads the Service's load balancer and works out what to change. It writes nothing.
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble>;

    /// The load balancers that are named for this cluster, and for none of these Services. It writes nothing.
    async fn orphans(&self, _cluster: &str, _services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        Ok(Vec::new())
    }
}

/// The part of a Kubernetes Service that shapes its load balancer.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// `--cluster-name`.
    pub cluster: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub annotations: BTreeMap<String, String>,
    pub ports: Vec<Port>,
    /// The first of `spec.ipFamilies`.
    pub family: Family,
    pub dual_stack: bool,
    /// `spec.loadBalancerIP`, which the API server does not check.
    pub requested_ip: Option<String>,
    /// From the spec, else from the standard annotation. Empty allows every client.
    pub source_ranges: Vec<String>,
    /// `sessionAffinity: ClientIP`.
    pub client_affinity: bool,
    /// Set under `externalTrafficPolicy: Local`.
    pub health_check_port: Option<u16>,
    /// What the status says now.
    pub ingress: Vec<Ingress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub protocol: Protocol,
    pub port: u16,
    pub node_port: Option<u16>,
}

/// A Node, as a possible member.
#[derive(Clone)]
pub struct Backend {
    pub name: Arc<str>,
    pub initialised: bool,
    /// Why Kubernetes keeps it out of every load balancer.
    pub excluded: Option<&'static str>,
    pub labels: Arc<dyn Labels + Send>,
    /// `status.addresses`.
    pub addresses: Vec<NodeAddress>,
    pub wiring: Wiring,
}

/// Lets a [`Balancer`] serve where [`LoadBalancers`] are needed. It sees no port names and no providerIDs.
pub fn from_released(balancer: Arc<dyn Balancer>) -> Arc<dyn LoadBalancers> {
    Arc::new(FromReleased(balancer))
}

/// Lets [`LoadBalancers`] serve where a [`Balancer`] is needed.
///
/// A caller of the released contract holds no [`Plan::upcoming_lock`], so the changes that name one take turns here.
pub fn to_released(load_balancers: Arc<dyn LoadBalancers>) -> Arc<dyn Balancer> {
    Arc::new(ToReleased { load_balancers, lock: Arc::default() })
}

struct FromReleased(Arc<dyn Balancer>);

#[async_trait]
impl LoadBalancers for FromReleased {
    async fn plan(
        &self,
        service: &load_balancer::Service,
        goal: Goal,
        backends: &[load_balancer::Backend],
    ) -> Result<Box<dyn Plan>, Trouble> {
        let backends: Vec<_> = backends.iter().map(released_backend).collect();
        self.0.plan(&released_service(service), goal, &backends).await
    }

    async fn orphans(&self, cluster: &str, services: &[load_balancer::Service]) -> Result<Vec<Orphan>, Trouble> {
        let services: Vec<_> = services.iter().map(released_service).collect();
        self.0.orphans(cluster, &services).await
    }
}

struct ToReleased {
    load_balancers: Arc<dyn LoadBalancers>,
    lock: Arc<Mutex<()>>,
}

#[async_trait]
impl Balancer for ToReleased {
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        let backends: Vec<_> = backends.iter().map(current_backend).collect();
        let plan = self.load_balancers.plan(&current_service(service), goal, &backends).await?;
        Ok(Box::new(LockingPlan { plan, lock: self.lock.clone() }))
    }

    async fn orphans(&self, cluster: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        let services: Vec<_> = services.iter().map(current_service).collect();
        self.load_balancers.orphans(cluster, &services).await
    }
}

/// Holds the lock that all plans of one balancer share, around each change that names a lock.
struct LockingPlan {
    plan: Box<dyn Plan>,
    lock: Arc<Mutex<()>>,
}

#[async_trait]
impl Plan for LockingPlan {
    fn report(&self) -> &Report {
        self.plan.report()
    }

    async fn advance(&mut self) -> Step {
        if self.plan.upcoming_lock().is_none() {
            return self.plan.advance().await;
        }
        let _guard = self.lock.lock().await;
        self.plan.advance().await
    }

    fn upcoming(&self) -> Option<Upcoming> {
        self.plan.upcoming()
    }

    fn upcoming_lock(&self) -> Option<String> {
        self.plan.upcoming_lock()
    }

    fn skip(&mut self) {
        self.plan.skip();
    }

    fn failure_may_land(&self) -> bool {
        self.plan.failure_may_land()
    }

    fn can_repeat_creates(&self) -> bool {
        self.plan.can_repeat_creates()
    }

    fn has_landed(&self, creation: &str) -> bool {
        self.plan.has_landed(creation)
    }
}

fn released_service(service: &load_balancer::Service) -> Service {
    let port =
        |port: &load_balancer::Port| Port { protocol: port.protocol, port: port.port, node_port: port.node_port };
    Service {
        cluster: service.cluster.clone(),
        namespace: service.namespace.clone(),
        name: service.name.clone(),
        uid: service.uid.clone(),
        annotations: service.annotations.clone(),
        ports: service.ports.iter().map(port).collect(),
        family: service.family,
        dual_stack: service.dual_stack,
        requested_ip: service.requested_ip.clone(),
        source_ranges: service.source_ranges.clone(),
        client_affinity: service.client_affinity,
        health_check_port: service.health_check_port,
        ingress: service.ingress.clone(),
    }
}

fn released_backend(backend: &load_balancer::Backend) -> Backend {
    Backend {
        name: backend.name.clone(),
        initialised: backend.initialised,
        excluded: backend.excluded,
        labels: backend.labels.clone(),
        addresses: backend.addresses.clone(),
        wiring: backend.wiring.clone(),
    }
}

fn current_service(service: &Service) -> load_balancer::Service {
    let port = |port: &Port| load_balancer::Port::new(port.protocol, port.port, port.node_port);
    load_balancer::Service {
        is_new: false,
        cluster: service.cluster.clone(),
        namespace: service.namespace.clone(),
        name: service.name.clone(),
        uid: service.uid.clone(),
        annotations: service.annotations.clone(),
        ports: service.ports.iter().map(port).collect(),
        family: service.family,
        dual_stack: service.dual_stack,
        requested_ip: service.requested_ip.clone(),
        source_ranges: service.source_ranges.clone(),
        client_affinity: service.client_affinity,
        health_check_port: service.health_check_port,
        ingress: service.ingress.clone(),
    }
}

fn current_backend(backend: &Backend) -> load_balancer::Backend {
    load_balancer::Backend {
        name: backend.name.clone(),
        provider_id: None,
        initialised: backend.initialised,
        excluded: backend.excluded,
        labels: backend.labels.clone(),
        addresses: backend.addresses.clone(),
        wiring: backend.wiring.clone(),
    }
}
