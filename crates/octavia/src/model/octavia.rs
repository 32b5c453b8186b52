//! Octavia's objects, as they are read and as they are sent.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mooring_core::parse_ip;
use mooring_input::UnreadableRecord;
use serde::{Deserialize, Serialize};

use super::nullable::null_as_default;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Status {
    #[default]
    Active,
    Error,
    Deleted,
    PendingCreate,
    PendingDelete,
    #[serde(other)]
    PendingUpdate,
}

impl Status {
    /// Octavia's name for a state in which it refuses changes.
    pub fn pending(self) -> Option<&'static str> {
        match self {
            Self::PendingCreate => Some("PENDING_CREATE"),
            Self::PendingUpdate => Some("PENDING_UPDATE"),
            Self::PendingDelete => Some("PENDING_DELETE"),
            Self::Active | Self::Error | Self::Deleted => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Id {
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct LoadBalancer {
    pub id: String,
    pub provisioning_status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub provider: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub created_at: String,
    pub vip_address: Option<IpAddr>,
    pub vip_port_id: Option<String>,
    pub vip_subnet_id: Option<String>,
    pub vip_network_id: Option<String>,
    pub flavor_id: Option<String>,
    pub availability_zone: Option<String>,
    pub listeners: Vec<Id>,
    pub pools: Vec<Id>,
}

/// Enough of any load balancer of the project to tell whose it is.
#[derive(Debug, Deserialize)]
pub(crate) struct BalancerSummary {
    pub id: String,
    pub name: String,
    #[serde(default, deserialize_with = "mooring_input::or_default")]
    pub provisioning_status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct NewLoadBalancer {
    pub name: String,
    pub description: String,
    pub provider: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vip_address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vip_port_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vip_subnet_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vip_network_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub availability_zone: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listener {
    #[serde(skip_serializing)]
    pub id: String,
    #[serde(skip_serializing)]
    pub provisioning_status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    pub protocol: String,
    pub protocol_port: u16,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub admin_state_up: Option<bool>,
    #[serde(flatten)]
    pub settings: ListenerSettings,
    #[serde(skip_serializing)]
    pub default_pool_id: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub default_pool: Option<Pool>,
}

/// What can change in place. When sent, `None` leaves a field as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListenerSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_limit: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_client_data: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_member_connect: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_member_data: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_tcp_inspect: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insert_headers: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_cidrs: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_tls_container_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
}

/// `TCP port 80`. Listeners that are alike in this cannot exist side by side.
pub(crate) fn socket(protocol: &str, port: u16) -> String {
    format!("{} port {port}", if matches!(protocol, "UDP" | "SCTP") { protocol } else { "TCP" })
}

impl Listener {
    pub fn tags(&self) -> &[String] {
        self.settings.tags.as_deref().unwrap_or_default()
    }

    pub fn socket(&self) -> String {
        socket(&self.protocol, self.protocol_port)
    }

    pub fn has_unreadable_members(&self) -> bool {
        self.default_pool.as_ref().is_some_and(|pool| !pool.unreadable_members.is_empty())
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.default_pool.iter().flat_map(|pool| &pool.members)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pool {
    #[serde(skip_serializing)]
    pub id: String,
    #[serde(skip_serializing)]
    pub provisioning_status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    pub protocol: String,
    pub lb_algorithm: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_persistence: Option<Persistence>,
    #[serde(default, skip_serializing)]
    pub listeners: Vec<Id>,
    #[serde(skip_serializing)]
    pub healthmonitor_id: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub healthmonitor: Option<Monitor>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    /// Members that are there and cannot be read.
    #[serde(skip)]
    pub unreadable_members: Vec<UnreadableRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Persistence {
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Monitor {
    #[serde(skip_serializing)]
    pub id: String,
    #[serde(skip_serializing)]
    pub provisioning_status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub settings: MonitorSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MonitorSettings {
    #[serde(flatten)]
    pub timing: Timing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_codes: Option<String>,
}

/// A health monitor's numbers, under Octavia's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub delay: i64,
    pub timeout: i64,
    pub max_retries: i64,
    pub max_retries_down: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    #[serde(skip_serializing)]
    pub id: String,
    #[serde(skip_serializing)]
    pub provisioning_status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    /// Text, since Octavia takes another spelling of an address for another member.
    pub address: String,
    pub protocol_port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnet_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitor_port: Option<u16>,
    #[serde(flatten)]
    pub tuning: Tuning,
}

/// What an operator may set on a member, such as to drain it. A batch resets whatever it omits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tuning {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_state_up: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitor_address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
}

impl Member {
    pub fn ip(&self) -> Option<IpAddr> {
        parse_ip(&self.address)
    }
}
