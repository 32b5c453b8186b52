//! The writes that a plan can ask for.

use std::fmt;
use std::net::IpAddr;

use crate::model::{
    Listener, ListenerSettings, Member, Monitor, MonitorSettings, NewLoadBalancer, Persistence, Pool, Rule,
};

/// A write, and what it does in words that follow "would".
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change {
    pub write: Write,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Write {
    CreateBalancer(Box<NewLoadBalancer>),
    TagBalancer {
        id: String,
        tags: Vec<String>,
    },
    DeleteBalancer {
        id: String,
        cascade: bool,
    },
    CreateListener {
        balancer: String,
        listener: Box<Listener>,
    },
    UpdateListener {
        id: String,
        settings: ListenerSettings,
    },
    DeleteListener {
        id: String,
    },
    CreatePool {
        listener: String,
        pool: Box<Pool>,
    },
    /// Each field is `None` if it stays. Some providers refuse a field even with its present value.
    UpdatePool {
        id: String,
        method: Option<String>,
        persistence: Option<Option<Persistence>>,
    },
    DeletePool {
        id: String,
    },
    SetMembers {
        pool: String,
        members: Vec<Member>,
    },
    AddMember {
        pool: String,
        member: Box<Member>,
    },
    DeleteMember {
        pool: String,
        id: String,
    },
    CreateMonitor {
        pool: String,
        monitor: Monitor,
    },
    UpdateMonitor {
        id: String,
        settings: MonitorSettings,
    },
    DeleteMonitor {
        id: String,
    },
    CreateFloatingIp(NewFloatingIp),
    /// With no port it is detached.
    MoveFloatingIp {
        id: String,
        port: Option<String>,
    },
    DeleteFloatingIp {
        id: String,
    },
    CreateSecurityGroup {
        name: String,
        description: String,
    },
    DeleteSecurityGroup {
        id: String,
    },
    CreateRule {
        group: String,
        rule: Rule,
    },
    DeleteRule {
        id: String,
    },
    SetPortInGroup {
        port: String,
        group: String,
        is_member: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewFloatingIp {
    pub network: String,
    /// Tried in turn. With none, Neutron chooses.
    pub subnets: Vec<String>,
    pub address: Option<IpAddr>,
    pub port: Option<String>,
    pub description: String,
}

impl Write {
    /// Whether it is all that a change of Nodes can call for.
    pub fn follows_nodes(&self) -> bool {
        matches!(
            self,
            Self::SetMembers { .. } | Self::AddMember { .. } | Self::DeleteMember { .. } | Self::SetPortInGroup { .. }
        )
    }

    /// The TLS certificate that it names.
    pub fn certificate(&self) -> Option<&String> {
        match self {
            Self::CreateBalancer(new) => {
                new.listeners.iter().find_map(|each| each.settings.default_tls_container_ref.as_ref())
            }
            Self::CreateListener { listener, .. } => listener.settings.default_tls_container_ref.as_ref(),
            Self::UpdateListener { settings, .. } => settings.default_tls_container_ref.as_ref(),
            _ => None,
        }
    }

    pub fn described(self, summary: impl Into<String>) -> Change {
        Change { write: self, summary: summary.into() }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}
