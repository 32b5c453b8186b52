//! Neutron's objects, as they are read and as they are sent.

use std::net::IpAddr;

use ipnet::IpNet;
use mooring_core::parse_range;
use mooring_input::UnreadableRecord;
use serde::{Deserialize, Serialize};

use super::nullable::null_as_default;
use super::octavia::LoadBalancer;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct FloatingIp {
    pub id: String,
    pub floating_ip_address: IpAddr,
    pub floating_network_id: String,
    pub port_id: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub description: String,
}

impl FloatingIp {
    pub fn is_attached_to(&self, balancer: &LoadBalancer) -> bool {
        self.port_id.is_some() && self.port_id == balancer.vip_port_id
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FloatingNetwork {
    pub id: String,
    /// Read only where the settings choose among them.
    pub subnets: Vec<Subnet>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Subnet {
    pub id: String,
    pub cidr: IpNet,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub tags: Vec<String>,
    /// Set on a routed provider network, where no port can be on subnets of two segments.
    pub segment_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct SecurityGroup {
    pub id: String,
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub created_at: String,
    pub security_group_rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    #[serde(skip_serializing)]
    pub id: String,
    pub direction: String,
    pub ethertype: String,
    pub protocol: Option<String>,
    pub port_range_min: Option<u16>,
    pub port_range_max: Option<u16>,
    pub remote_ip_prefix: Option<String>,
    #[serde(skip_serializing)]
    pub remote_group_id: Option<String>,
}

impl Rule {
    /// Whether Neutron takes the two for the same rule.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let protocol = |rule: &Self| rule.protocol.as_deref().map(str::to_ascii_lowercase);
        self.direction == other.direction
            && self.ethertype == other.ethertype
            && protocol(self) == protocol(other)
            && self.port_range_min == other.port_range_min
            && self.port_range_max == other.port_range_max
            && self.remote_group_id == other.remote_group_id
            && self.source() == other.source()
    }

    /// `None` for every source, which may be written as `0.0.0.0/0` or left out.
    fn source(&self) -> Option<IpNet> {
        let range = parse_range(self.remote_ip_prefix.as_deref()?)?;
        (range.prefix_len() > 0).then(|| range.trunc())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct NeutronPort {
    pub id: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub security_groups: Vec<String>,
    /// Absent where the cloud has no such switch, and then security groups apply.
    pub port_security_enabled: Option<bool>,
    #[serde(default)]
    pub fixed_ips: Vec<FixedIp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct FixedIp {
    pub ip_address: IpAddr,
}

/// A port that is listed and cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UnreadablePort {
    pub record: UnreadableRecord,
    /// The group that it was listed under.
    pub group: Option<String>,
}
