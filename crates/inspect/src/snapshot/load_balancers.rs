//! What the service controller would do to each load balancer.

use std::fmt;
use std::net::IpAddr;

pub enum LoadBalancers {
    /// Mooring manages none with this provider and config.
    NotManaged,
    /// Another controller keeps them, as these words say after "because".
    LeftToAnother(String),
    /// Each list, or why it could not be read.
    Managed { plans: Result<Vec<ServicePlan>, String>, orphans: Result<Vec<Orphan>, String> },
}

pub struct ServicePlan {
    /// As `namespace/name`.
    pub service: String,
    /// Or the cloud's error.
    pub plan: Result<LoadBalancerPlan, String>,
}

#[derive(Default)]
pub struct LoadBalancerPlan {
    pub obstacle: Option<Obstacle>,
    pub members: Vec<Member>,
    /// The address that clients use now, if the plan takes it away.
    pub gives_up: Option<IpAddr>,
    /// The state of a load balancer that takes no changes just now.
    pub busy: Option<String>,
    /// In words, in order.
    pub changes: Vec<String>,
    pub only_members_change: bool,
    pub warnings: Vec<Notice>,
    /// The members that would follow their Nodes, once those have the addresses that the policy gives them.
    pub member_moves: Vec<MemberMove>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct MemberMove {
    pub node: String,
    /// `None` if it is no member.
    pub from: Option<IpAddr>,
    pub to: Option<IpAddr>,
}

impl fmt::Display for MemberMove {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.from, self.to) {
            (Some(from), Some(to)) => write!(f, "{} from {from} to {to}", self.node),
            (None, Some(to)) => write!(f, "{} joins with {to}", self.node),
            (_, None) => write!(f, "{} leaves", self.node),
        }
    }
}

/// What keeps a load balancer from being as its Service asks.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The Service asks for a feature that Mooring lacks.
    Unsupported(Notice),
    Refused(Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub problem: String,
    pub fix: String,
}

/// One Node's place in a load balancer, or a member that belongs to no Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    /// `None` if it is to be left out.
    pub planned: Option<IpAddr>,
    pub subnet: Option<String>,
    pub reason: String,
    /// Its addresses in the load balancer now.
    pub present: Vec<IpAddr>,
    pub on_wrong_network: bool,
}

/// A load balancer that is named for a Service which does not exist, or needs none.
pub struct Orphan {
    pub id: String,
    /// As `namespace/name`.
    pub service: String,
}
