//! A network load balancer and its parts.

use std::collections::BTreeSet;
use std::sync::Arc;

/// As a health check's port, it stands for the target group's own.
pub(crate) const TRAFFIC_PORT: &str = "traffic-port";

#[derive(Clone, Debug, Default)]
pub(crate) struct Network {
    pub name: String,
    pub arn: String,
    pub dns_name: String,
    pub is_internal: bool,
    pub state: String,
    pub placements: Vec<Placement>,
    pub groups: Vec<String>,
}

/// A network load balancer's place in one zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Placement {
    pub subnet: String,
    /// The allocation id of its Elastic IP.
    pub allocation: Option<String>,
    pub private_address: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Listener {
    pub arn: String,
    pub settings: ListenerSettings,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ListenerSettings {
    pub port: u16,
    pub protocol: String,
    pub certificate: Option<String>,
    pub tls_policy: Option<String>,
    /// The target group's ARN.
    pub target_group: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TargetGroup {
    pub name: String,
    pub arn: String,
    pub shape: GroupShape,
    pub check: GroupCheck,
    /// The ARNs of the load balancers that send to it.
    pub balancers: BTreeSet<String>,
}

/// What goes into a target group's name. A change of any of it takes a new group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupShape {
    /// The node port.
    pub port: u16,
    pub protocol: String,
    /// `instance` or `ip`.
    pub target_type: String,
    pub check_protocol: String,
    pub check_interval: u16,
}

/// The rest of a target group's health check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupCheck {
    /// A number, or [`TRAFFIC_PORT`].
    pub port: String,
    pub path: Option<String>,
    /// `None` leaves it to AWS.
    pub timeout: Option<u16>,
    pub healthy_threshold: u16,
    pub unhealthy_threshold: u16,
}

impl GroupCheck {
    pub fn port_number(&self, traffic_port: u16) -> u16 {
        self.port.parse().unwrap_or(traffic_port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    /// An instance's id, or an address.
    pub id: Arc<str>,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Healthy,
    /// It fails its checks, or has yet to pass them.
    Unproven,
}
