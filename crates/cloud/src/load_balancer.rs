//! The contract of a cloud's load balancers.
//!
//! The service controller asks for a [`Plan`], which only reads. It then carries the plan out one change at a time
//! and asks again, until a plan has no changes. `explain`, `audit` and dry runs stop at the plan's [`Report`].

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use mooring_core::{Family, Labels, NodeAddress};

use crate::Trouble;
pub use crate::balancer::{Goal, Ingress, Member, Notice, Orphan, Plan, Protocol, Report, Step, Upcoming, Wiring};

#[async_trait]
pub trait LoadBalancers: Send + Sync {
    /// Reads the Service's load balancer and works out what to change. It writes nothing.
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble>;

    /// The load balancers that are named for this cluster, and for none of these Services. It writes nothing.
    async fn orphans(&self, cluster: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble>;
}

/// The part of a Kubernetes Service that shapes its load balancer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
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

impl Service {
    /// An IPv4 Service that has no ports and asks for nothing.
    pub fn new(cluster: &str, namespace: &str, name: &str, uid: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: uid.to_owned(),
            annotations: BTreeMap::new(),
            ports: Vec::new(),
            family: Family::V4,
            dual_stack: false,
            requested_ip: None,
            source_ranges: Vec::new(),
            client_affinity: false,
            health_check_port: None,
            ingress: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// A Service's only port need not have one.
    pub name: Option<String>,
    pub protocol: Protocol,
    pub port: u16,
    pub node_port: Option<u16>,
}

impl Port {
    pub fn new(protocol: Protocol, port: u16, node_port: Option<u16>) -> Self {
        Self { name: None, protocol, port, node_port }
    }
}

/// A Node, as a possible member.
#[derive(Clone)]
#[non_exhaustive]
pub struct Backend {
    pub name: Arc<str>,
    pub provider_id: Option<String>,
    pub initialised: bool,
    /// Why Kubernetes keeps it out of every load balancer.
    pub excluded: Option<&'static str>,
    pub labels: Arc<dyn Labels + Send>,
    /// `status.addresses`.
    pub addresses: Vec<NodeAddress>,
    pub wiring: Wiring,
}

impl Backend {
    /// An initialised Node that has no addresses and is not excluded.
    pub fn new(name: Arc<str>, labels: Arc<dyn Labels + Send>, wiring: Wiring) -> Self {
        Self { name, provider_id: None, initialised: true, excluded: None, labels, addresses: Vec::new(), wiring }
    }

    /// The value of the Node's zone label, or else of the beta one.
    pub fn zone(&self) -> Option<&str> {
        const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
        ZONE_LABELS.into_iter().filter_map(|key| self.labels.get(key)).find(|zone| !zone.is_empty())
    }
}
