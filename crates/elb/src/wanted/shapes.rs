//! The load balancer that a Service describes.

use ipnet::IpNet;
use mooring_balance::members::NodeSelector;
use mooring_cloud::load_balancer::Notice;

use crate::model::{Attributes, ClassicCheck, ClassicListener, GroupCheck, GroupShape, Kind, Tags};

pub(crate) struct Wanted {
    pub shape: Shape,
    pub is_internal: bool,
    /// Ids or `Name` tags. With none, subnets are discovered.
    pub subnets: Vec<String>,
    /// Besides the cluster's and the Service's own.
    pub tags: Tags,
    pub selector: NodeSelector,
    /// Security groups in place of one of its own.
    pub groups: Vec<String>,
    /// Never empty.
    pub source_ranges: Vec<IpNet>,
    pub tls_policy: Option<String>,
    pub attributes: Attributes,
    pub warnings: Vec<Notice>,
    /// Values that the stock controller reads otherwise than they were likely meant. A load balancer that exists
    /// keeps the stock reading, and a new one is not built on it.
    pub doubts: Vec<Notice>,
}

pub(crate) enum Shape {
    Classic(ClassicWanted),
    Network(NetworkWanted),
}

pub(crate) struct ClassicWanted {
    pub listeners: Vec<ClassicListener>,
    pub check: ClassicCheck,
    pub extra_groups: Vec<String>,
    pub uses_proxy_protocol: bool,
}

pub(crate) struct NetworkWanted {
    pub ports: Vec<NetworkPort>,
    pub check: GroupCheck,
    pub target_type: TargetType,
    /// These two pair with the subnets by position.
    pub allocations: Vec<String>,
    pub private_addresses: Vec<String>,
    pub group_attributes: Attributes,
}

/// One listener, and its target group.
pub(crate) struct NetworkPort {
    pub port: u16,
    pub protocol: &'static str,
    pub certificate: Option<String>,
    pub group: GroupShape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetType {
    /// AWS sends to the primary address of the first ENI.
    Instances,
    PrimaryAddresses,
}

impl TargetType {
    /// As the API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Instances => "instance",
            Self::PrimaryAddresses => "ip",
        }
    }
}

impl Wanted {
    pub fn kind(&self) -> Kind {
        match self.shape {
            Shape::Classic(_) => Kind::Classic,
            Shape::Network(_) => Kind::Network,
        }
    }

    pub fn allows_every_client(&self) -> bool {
        self.source_ranges.iter().any(|range| range.prefix_len() == 0)
    }
}
