//! Subnets and security groups.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;

use super::common::Tags;

const ALL_PROTOCOLS: &str = "-1";

#[derive(Clone, Debug, Default)]
pub(crate) struct Subnet {
    pub id: String,
    pub zone: String,
    /// `None` if it has no IPv4 range.
    pub range: Option<IpNet>,
    pub free_addresses: u32,
    /// Its route table leads to an internet gateway.
    pub is_public: bool,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SecurityGroup {
    pub id: String,
    pub name: String,
    pub description: String,
    pub tags: Tags,
    /// Each inbound rule, with its description.
    pub rules: BTreeMap<Rule, String>,
}

/// One inbound rule, with one source. EC2 shows rules of one protocol and port as one, whoever made each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub protocol: Box<str>,
    /// For ICMP, the type and the code. A rule for all protocols has none.
    pub ports: Option<(i32, i32)>,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Range(IpNet),
    Group(Box<str>),
    PrefixList(Box<str>),
}

impl Rule {
    pub fn new(protocol: &str, ports: Option<(i32, i32)>, source: Source) -> Self {
        Self { protocol: protocol.into(), ports: ports.filter(|_| protocol != ALL_PROTOCOLS), source }
    }

    /// `protocol` is `tcp` or `udp`.
    pub fn port(protocol: &str, port: u16, range: IpNet) -> Self {
        Self::new(protocol, Some((port.into(), port.into())), Source::Range(range))
    }

    /// Lets in ICMP's "fragmentation needed", without which large replies are lost.
    pub fn path_mtu(source: Source) -> Self {
        Self::new("icmp", Some((3, 4)), source)
    }

    pub fn all_from(group: &str) -> Self {
        Self::new(ALL_PROTOCOLS, None, Source::Group(group.into()))
    }

    pub fn is_for_port(&self, port: u16) -> bool {
        self.ports == Some((port.into(), port.into()))
    }

    pub fn source_group(&self) -> Option<&str> {
        match &self.source {
            Source::Group(id) => Some(id),
            _ => None,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.protocol, self.ports) {
            (ALL_PROTOCOLS, _) => write!(f, "all traffic")?,
            (protocol, None) => write!(f, "protocol {protocol}")?,
            ("icmp", Some((kind, code))) => write!(f, "icmp {kind}/{code}")?,
            (protocol, Some((from, to))) if from == to => write!(f, "{protocol} {from}")?,
            (protocol, Some((from, to))) => write!(f, "{protocol} {from}-{to}")?,
        }
        match &self.source {
            Source::Range(range) => write!(f, " from {range}"),
            Source::Group(id) | Source::PrefixList(id) => write!(f, " from {id}"),
        }
    }
}
