//! What an explanation of a live Node adds to its decision.

use std::fmt;
use std::net::IpAddr;

use mooring_core::{Reason, When};

use crate::snapshot::MemberMove;
use crate::words::{FirstFew, count};

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    SupposesNodeIp {
        supposed: Option<String>,
        real: Option<String>,
    },
    Uninitialised,
    /// `reason` is why `fresh` would win on a new Node.
    DiffersFromFresh {
        kept: IpAddr,
        fresh: IpAddr,
        reason: Reason,
    },
    /// The move is a chosen one, and is made under this mode.
    Guarded(When),
    OtherNodesUnread,
    ApiEndpointUnread {
        why: String,
    },
    /// The addresses would change, and the cause may be that the controller's policy was not given.
    DefaultPolicy,
    SettingsUnread {
        why: String,
    },
    /// The listing may lack the address that the Node has.
    PortsUnlisted,
    /// The Services whose load balancers would follow, each with its member's move.
    MembersFollow(Vec<(String, MemberMove)>),
    MembersUnread {
        why: String,
    },
    RoutesUnread {
        why: String,
    },
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SupposesNodeIp { supposed, real } => {
                write!(
                    f,
                    "This supposes that kubelet has {}. It has {}",
                    flag(supposed.as_deref()),
                    flag(real.as_deref())
                )
            }
            Self::Uninitialised => {
                f.write_str("The Node still has the uninitialized taint, so it takes no ordinary pods")
            }
            Self::DiffersFromFresh { kept, fresh, reason } => write!(
                f,
                "{kept} stays because it is already listed first. A new Node on this machine would get {fresh}: {reason}"
            ),
            Self::Guarded(when) => {
                write!(f, "The Node keeps its primary address until the guards allow the move (when: {})", when.name())
            }
            Self::OtherNodesUnread => {
                f.write_str("You may not list Nodes, so the other Nodes' addresses and pins were not considered")
            }
            Self::ApiEndpointUnread { why } => {
                write!(f, "The cluster's API endpoints were not considered as VIPs, because {why}")
            }
            Self::DefaultPolicy => {
                f.write_str("This is the default policy. If the controller has another, pass the same flags here")
            }
            Self::SettingsUnread { why } => write!(f, "The running controller's settings are unknown, because {why}"),
            Self::PortsUnlisted => f.write_str(
                "The listing lacks subports and allowed address pairs, so this is wrong if the Node's address is one",
            ),
            Self::MembersFollow(moves) => {
                let each = moves.iter().map(|(service, moved)| format!("{service} ({moved})"));
                write!(f, "Its member would change in {}: {}", count(moves.len(), "load balancer"), FirstFew::of(each))
            }
            Self::MembersUnread { why } => write!(f, "Its load balancer members were not considered, because {why}"),
            Self::RoutesUnread { why } => write!(f, "Its routes are not shown, because {why}"),
        }
    }
}

fn flag(node_ip: Option<&str>) -> String {
    match node_ip {
        Some(value) => format!("--node-ip={value}"),
        None => "no --node-ip".to_owned(),
    }
}
