//! A classic load balancer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub(crate) struct Classic {
    pub name: String,
    pub dns_name: String,
    pub is_internal: bool,
    pub subnets: BTreeSet<String>,
    pub groups: Vec<String>,
    /// By the port that clients use.
    pub listeners: BTreeMap<u16, ClassicListener>,
    pub check: ClassicCheck,
    pub instances: BTreeSet<Arc<str>>,
    /// The names of the policies that it has, in use or not.
    pub policies: BTreeSet<String>,
    /// Those in use, by the listener's port.
    pub listener_policies: BTreeMap<u16, Vec<String>>,
    /// Those in use, by node port.
    pub backend_policies: BTreeMap<u16, Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClassicListener {
    pub port: u16,
    pub protocol: String,
    pub node_port: u16,
    pub node_protocol: String,
    pub certificate: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClassicCheck {
    /// As in `HTTP:10256/healthz`.
    pub target: String,
    pub interval: u16,
    pub timeout: u16,
    pub healthy_threshold: u16,
    pub unhealthy_threshold: u16,
}
