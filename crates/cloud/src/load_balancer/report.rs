//! What a cloud says about its load balancers.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use super::service::Ingress;

/// What a plan found, and what it would do.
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
