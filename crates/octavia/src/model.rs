//! What the cloud has.

mod neutron;
mod nullable;
mod octavia;

use std::collections::BTreeMap;

use mooring_input::UnreadableRecord;

pub(crate) use neutron::*;
pub(crate) use octavia::*;

/// All that a plan rests on. Parts that cannot matter for this Service just now are left empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Observed {
    /// `None` if the catalog has no Octavia.
    pub version: Option<Version>,
    /// Why Octavia's list of versions cannot be had. The version is then taken to be the first.
    pub version_trouble: Option<String>,
    /// Those that the Service's id annotation or one of its names leads to.
    pub balancers: Vec<LoadBalancer>,
    /// Those of the Service's load balancer, whoever's they are, each with its pool.
    pub listeners: Vec<Listener>,
    /// Its pools that no listener uses.
    pub idle_pools: Vec<Pool>,
    /// Those on its VIP port, and those with an address that the Service names.
    pub floating_ips: Vec<FloatingIp>,
    /// Where a new floating IP would come from.
    pub floating_network: Option<FloatingNetwork>,
    /// Those with the Service's name for its group, oldest first.
    pub security_groups: Vec<SecurityGroup>,
    /// Those in one of these groups, and those of members.
    pub ports: Vec<NeutronPort>,
    /// Those of them that cannot be read.
    pub unreadable_ports: Vec<UnreadablePort>,
    /// Those that the settings name and those that members lie on, by id.
    pub subnets: BTreeMap<String, Subnet>,
}

/// As in `the port 7 is not usable: its field fixed_ips cannot be read`.
pub(crate) fn describe_unreadable(kind: &str, record: &UnreadableRecord) -> String {
    format!(
        "the {kind} {} is not usable: {record}",
        mooring_input::printable(record.text("id").unwrap_or("with no id"))
    )
}

/// The `N` of Octavia's API version 2.N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32);

/// What one load balancer can do, given the API's version and its provider.
#[derive(Clone, Copy)]
pub(crate) struct Features {
    pub is_ovn: bool,
    pub tags: bool,
    pub timeouts: bool,
    pub flavors: bool,
    pub source_ranges: bool,
    pub zones: bool,
    pub http_monitors_on_udp: bool,
}

impl Features {
    pub fn of(Version(minor): Version, provider: &str) -> Self {
        let is_ovn = provider == "ovn";
        let since = |first| minor >= first && !is_ovn;
        Self {
            is_ovn,
            tags: minor >= 5,
            timeouts: since(1),
            flavors: since(6),
            source_ranges: since(12),
            zones: since(14),
            http_monitors_on_udp: since(16),
        }
    }
}
