//! The contract of a cloud's load balancers.
//!
//! The service controller asks for a [`Plan`], which only reads. It then carries the plan out one change at a time
//! and asks again, until a plan has no changes. `explain`, `audit` and dry runs stop at the plan's [`Report`].

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use mooring_core::{Family, Labels, Nic, NodeAddress};
use mooring_input::Diagnostic;

use crate::{Trouble, TroubleKind};

#[async_trait]
pub trait Balancer: Send + Sync {
    /// Reads the Service's load balancer and works out what to change. It writes nothing.
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble>;

    /// The load balancers that are named for this cluster, and for none of these Services. It writes nothing.
    async fn orphans(&self, _cluster: &str, _services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        Ok(Vec::new())
    }
}

/// Stands in for a balancer whose settings are at fault. It calls no cloud, and gives every Service the fault.
pub fn misconfigured(fault: &Diagnostic) -> Arc<dyn Balancer> {
    let message = format!("the cloud config has a fault, so nothing is changed: {fault}");
    Arc::new(Misconfigured(Trouble::new(TroubleKind::Denied, message)))
}

struct Misconfigured(Trouble);

#[async_trait]
impl Balancer for Misconfigured {
    async fn plan(&self, _: &Service, _: Goal, _: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        Err(self.0.clone())
    }

    async fn orphans(&self, _: &str, _: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        Err(self.0.clone())
    }
}

/// Changes that do not depend on each other, so that any may fail or be left undone. What has to wait for one of
/// them is in the next plan.
#[async_trait]
pub trait Plan: Send {
    fn report(&self) -> &Report;

    /// Makes at most one change. It never waits for the cloud to finish one.
    async fn advance(&mut self) -> Step;

    /// What kind of change [`advance`](Self::advance) would make next. With `None` it is never held back.
    fn upcoming(&self) -> Option<Upcoming> {
        None
    }

    /// What the upcoming change shares with other plans, such as `port/ID`. Changes that name the same thing are made
    /// one at a time.
    fn upcoming_lock(&self) -> Option<String> {
        None
    }

    /// Leaves the [`upcoming`](Self::upcoming) change undone.
    fn skip(&mut self) {}

    /// Whether the change that last failed may take effect all the same, as after a timeout.
    fn failure_may_land(&self) -> bool {
        false
    }

    /// Whether the cloud, as it was read for this plan, has what an [`Upcoming::Creation`] of any plan named.
    fn has_landed(&self, _creation: &str) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Upcoming {
    /// It creates something that must not be asked for twice, named as in `the security group`. The name is kept on
    /// the Service, so it has to mean the same to a later release.
    Creation(String),
    /// It follows a change of Nodes.
    Members,
    Other,
}

/// A load balancer whose Service does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Orphan {
    /// The cloud's id of the load balancer.
    pub id: String,
    /// The Service that it is named for, as `namespace/name`.
    pub service: String,
}

impl Orphan {
    pub fn new(id: impl Into<String>, service: impl Into<String>) -> Self {
        Self { id: id.into(), service: service.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The cloud took this change.
    Applied(String),
    /// The cloud is still at work on the last change. Ask again shortly.
    Busy,
    /// One change failed. The rest of the plan may still work.
    Failed(String),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Present,
    Absent,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

/// One entry of `status.loadBalancer.ingress`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ingress {
    Hostname(String),
    /// With `proxied`, traffic from inside the cluster must pass through the load balancer too.
    Ip {
        ip: IpAddr,
        proxied: bool,
    },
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

/// What the cloud says about a Node's machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Wiring {
    Known(Arc<[Nic]>),
    /// There is no answer to trust, for this reason.
    Unknown(Arc<str>),
    Gone,
    /// The Node is another cloud's, or another region's.
    Foreign,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The cloud's id of the load balancer, if there is one.
    pub id: Option<String>,
    /// The state of a load balancer that takes no changes just now.
    pub busy: Option<String>,
    /// What stands between the plan and the goal. The plan may still hold changes that get nearer.
    pub obstacle: Option<Notice>,
    pub warnings: Vec<Notice>,
    /// In words, in order.
    pub changes: Vec<String>,
    pub only_members_change: bool,
    /// The changes clear away a failed attempt, so the next should not follow at once.
    pub starts_over: bool,
    /// The address that clients use now, if the plan takes it away.
    pub gives_up: Option<IpAddr>,
    pub members: Vec<Member>,
    /// Whether a change of Nodes' labels can change the members.
    pub reads_labels: bool,
    /// What the status should say, once that is settled.
    pub ingress: Option<Ingress>,
    /// Annotations that the Service should have, or with `None` should not.
    pub annotations: BTreeMap<&'static str, Option<String>>,
}

/// Something for the operator to hear. The text is stable, since each new one is an Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The Event's reason.
    pub reason: &'static str,
    pub problem: String,
    pub fix: String,
}

/// One Node's place in a load balancer, or a member that belongs to no Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// `None` if it is left out.
    pub address: Option<IpAddr>,
    /// The subnet's name, else its id.
    pub subnet: Option<String>,
    pub reason: String,
    /// Its addresses in the load balancer now.
    pub present: Vec<IpAddr>,
    /// One of those lies outside the subnet that members belong on.
    pub on_wrong_network: bool,
}

impl Notice {
    /// The reason of a Service that cannot be brought up to date.
    pub const SYNC_FAILED: &str = "SyncLoadBalancerFailed";
    /// The reason of a Service that asks for a feature that Mooring lacks.
    pub const UNSUPPORTED: &str = "LoadBalancerFeatureUnsupported";

    pub fn new(reason: &'static str, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason, problem: problem.into(), fix: fix.into() }
    }

    pub fn failure(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Self::SYNC_FAILED, problem, fix)
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Fix: {}", self.problem.trim_end_matches('.'), self.fix)
    }
}

impl Protocol {
    /// As Kubernetes spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
        }
    }
}

impl fmt::Display for Ingress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hostname(name) => name.fmt(f),
            Self::Ip { ip, .. } => ip.fmt(f),
        }
    }
}
