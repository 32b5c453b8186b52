//! A Service, as a load balancer sees it.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use mooring_core::Family;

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
    /// It lacks the finalizer, so no controller has begun to build for it.
    pub is_new: bool,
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
            is_new: false,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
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

impl fmt::Display for Ingress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hostname(name) => name.fmt(f),
            Self::Ip { ip, .. } => ip.fmt(f),
        }
    }
}
