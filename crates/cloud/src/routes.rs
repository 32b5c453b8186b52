//! Internal to Mooring, with no stable interface: the contract of a cloud's routes to pods.
//!
//! A cloud reports its tables and the machines' interfaces, and carries out writes. What to write is decided elsewhere,
//! in one way for all clouds.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::IpNet;

use crate::{Refusal, Trouble};

#[async_trait]
pub trait Routes: Send + Sync {
    /// Reads every table that the cluster uses, and the machines with these providerIDs.
    async fn read(&self, provider_ids: &[String]) -> Result<Survey, Trouble>;

    /// Reads the machines that these hops lead to, whoever's they are. It gives all that the cloud shows, or an error.
    async fn hosts_behind(&self, hops: &[NextHop]) -> Result<Vec<Host>, Trouble>;

    /// How many creations, deletions or replacements in one table fit one call of [`write`](Self::write).
    fn routes_per_write(&self) -> usize;

    /// Takes one write, or a batch of one kind.
    async fn write(&self, writes: &[Write]) -> Result<(), Refusal>;
}

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Never empty.
    pub tables: Vec<Table>,
    /// One for each providerID, in order. `None` if the cloud does not show that machine, or it cannot be read.
    pub hosts: Vec<Option<Host>>,
}

/// A route table on AWS, or a router on OpenStack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub id: Arc<str>,
    /// The VPC or the subnets on which a next hop must lie.
    pub networks: Vec<Arc<str>>,
    /// Its next hops are addresses, and one destination may have several. Otherwise it has one, which is an interface.
    pub hops_are_addresses: bool,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub destination: IpNet,
    pub hop: NextHop,
    /// The cloud says that the hop is stopped or gone.
    pub is_blackhole: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NextHop {
    Address(IpAddr),
    Interface {
        id: Arc<str>,
        host: Option<Arc<str>>,
    },
    /// The first interface of the machine with this id.
    Host(Arc<str>),
    /// A gateway or the like, by its id.
    Other(Arc<str>),
}

/// A machine, as far as routes go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub id: Arc<str>,
    pub standing: Standing,
    /// In a stable order, which is the attach order where the cloud has one.
    pub interfaces: Vec<Interface>,
    /// So a call may name the machine in place of its interface.
    pub has_one_interface: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It exists, and the cloud does not say that it is this cluster's.
    #[default]
    Unmarked,
    /// It has this cluster's tag.
    Marked,
    /// It was terminated, or is a port that belongs to no machine.
    Gone,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub id: Arc<str>,
    pub addresses: Vec<InterfaceAddress>,
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InterfaceAddress {
    pub ip: IpAddr,
    /// As in [`Table::networks`].
    pub network: Arc<str>,
}

/// What the cloud does with an interface's packets for addresses that are not its own.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    Off,
    /// It drops them all.
    SourceDestinationCheck,
    /// It drops all but those of these ranges.
    AddressPairs(Vec<IpNet>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Write {
    /// With `host`, that machine has no other interface.
    DisableCheck {
        interface: Arc<str>,
        host: Option<Arc<str>>,
    },
    AddPairs {
        interface: Arc<str>,
        ranges: Vec<IpNet>,
    },
    RemovePairs {
        interface: Arc<str>,
        ranges: Vec<IpNet>,
    },
    Create {
        table: Arc<str>,
        destination: IpNet,
        hop: NextHop,
    },
    Delete {
        table: Arc<str>,
        destination: IpNet,
        hop: NextHop,
    },
    /// It leaves no moment without a route, where the cloud allows.
    Replace {
        table: Arc<str>,
        destination: IpNet,
        old: NextHop,
        hop: NextHop,
    },
}

impl Write {
    /// `None` for a write to an interface.
    pub fn table(&self) -> Option<&Arc<str>> {
        match self {
            Self::Create { table, .. } | Self::Delete { table, .. } | Self::Replace { table, .. } => Some(table),
            Self::DisableCheck { .. } | Self::AddPairs { .. } | Self::RemovePairs { .. } => None,
        }
    }

    /// As [`Plan::upcoming_lock`](crate::load_balancer::Plan::upcoming_lock). Load balancers edit the same ports.
    pub fn lock(&self) -> Option<String> {
        match self {
            Self::AddPairs { interface, .. } | Self::RemovePairs { interface, .. } => Some(format!("port/{interface}")),
            _ => None,
        }
    }
}

impl fmt::Display for NextHop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(ip) => ip.fmt(f),
            Self::Interface { id, .. } | Self::Host(id) | Self::Other(id) => f.write_str(id),
        }
    }
}

/// In words that follow "would" or "cannot".
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |ranges: &[IpNet]| ranges.iter().map(IpNet::to_string).collect::<Vec<_>>().join(" and ");
        match self {
            Self::DisableCheck { interface, .. } => write!(f, "turn off the source/destination check of {interface}"),
            Self::AddPairs { interface, ranges } => {
                write!(f, "add {} to the allowed address pairs of the port {interface}", listed(ranges))
            }
            Self::RemovePairs { interface, ranges } => {
                write!(f, "remove {} from the allowed address pairs of the port {interface}", listed(ranges))
            }
            Self::Create { table, destination, hop } => write!(f, "route {destination} to {hop} in {table}"),
            Self::Delete { table, destination, hop } => {
                write!(f, "delete the route of {destination} to {hop} in {table}")
            }
            Self::Replace { table, destination, old, hop } => {
                write!(f, "move the route of {destination} from {old} to {hop} in {table}")
            }
        }
    }
}
