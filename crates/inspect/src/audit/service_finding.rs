//! One thing that an audit found about a Service, as data and in words.

use std::net::IpAddr;

use super::severity::Severity;
use crate::snapshot::{Member, MemberMove, Notice, Obstacle};
use crate::words::{FirstFew, count};

#[derive(Clone, Debug, PartialEq)]
pub enum ServiceFinding {
    NeedsStockController,
    Unreadable {
        error: String,
    },
    Obstacle(Obstacle),
    /// The load balancer has the address `wrong` for this member.
    WrongMember {
        wrong: IpAddr,
        member: Member,
    },
    MembersWouldMove(Vec<MemberMove>),
    AddressMoves {
        address: IpAddr,
    },
    Busy {
        state: String,
    },
    Differs {
        changes: Vec<String>,
    },
    Warning(Notice),
    Orphaned {
        id: String,
    },
}

impl ServiceFinding {
    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::Obstacle(Obstacle::Refused(_)) => Severity::Error,
            // A member that is merely left over keeps no Node from its traffic.
            Self::WrongMember { member, .. } if member.on_wrong_network || member.planned.is_some() => Severity::Error,
            _ => Severity::Warning,
        }
    }

    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::NeedsStockController => "NeedsStockController",
            Self::Unreadable { .. } => "LoadBalancerUnknown",
            Self::Obstacle(Obstacle::Unsupported(_)) => "LoadBalancerUnsupported",
            Self::Obstacle(Obstacle::Refused(_)) => "LoadBalancerRefused",
            Self::WrongMember { member, .. } if member.on_wrong_network => "MemberOnWrongNetwork",
            Self::WrongMember { .. } => "MemberStale",
            Self::MembersWouldMove(_) => "MembersWouldMove",
            Self::AddressMoves { .. } => "LoadBalancerAddressMoves",
            Self::Busy { .. } => "LoadBalancerBusy",
            Self::Differs { .. } => "LoadBalancerDiffers",
            Self::Warning(_) => "LoadBalancerWarning",
            Self::Orphaned { .. } => "LoadBalancerOrphaned",
        }
    }

    pub(super) fn message(&self) -> String {
        match self {
            Self::NeedsStockController => {
                "Its load balancer is the stock controller's, and Mooring manages none with this provider and config"
                    .into()
            }
            Self::Unreadable { error } => format!("The load balancer cannot be read: {error}"),
            Self::Obstacle(Obstacle::Unsupported(notice) | Obstacle::Refused(notice)) | Self::Warning(notice) => {
                notice.problem.clone()
            }
            Self::WrongMember { wrong, member } => describe_member(*wrong, member),
            Self::MembersWouldMove(moves) => {
                format!(
                    "{} would follow the Nodes' new addresses: {}",
                    count(moves.len(), "member"),
                    FirstFew::at_most(2, moves)
                )
            }
            Self::AddressMoves { address } => {
                format!("Mooring would take the address {address} from this Service, as its settings ask")
            }
            Self::Busy { state } => format!("The load balancer is {state}, so it was not checked"),
            Self::Differs { changes } => format!("Mooring would {}", changes.join(", and ")),
            Self::Orphaned { id } => {
                format!("The load balancer {id} is named for this Service, which does not exist or needs none")
            }
        }
    }

    pub(super) fn fix(&self) -> &str {
        match self {
            Self::NeedsStockController => {
                "give Mooring --controllers=*,-service, and run the stock controller beside it with \
                 --controllers=service and a lease name of its own"
            }
            Self::Unreadable { .. } => "check the credentials and the cloud",
            Self::Obstacle(Obstacle::Unsupported(notice) | Obstacle::Refused(notice)) | Self::Warning(notice) => {
                &notice.fix
            }
            Self::WrongMember { .. } | Self::Differs { .. } => {
                "run Mooring with the service controller on, which corrects it"
            }
            Self::AddressMoves { .. } => {
                "to keep it, check loadBalancerIP and whether the Service is meant to be internal"
            }
            Self::MembersWouldMove(_) => {
                "check that the load balancer reaches the new addresses; mooring plan lists them all"
            }
            Self::Busy { .. } => "audit again shortly",
            Self::Orphaned { .. } => {
                "if no other cluster in the project or account has this one's name or id, \
                 delete the load balancer, with its floating IP or its security group and target groups"
            }
        }
    }
}

fn describe_member(wrong: IpAddr, member: &Member) -> String {
    let fault = if member.on_wrong_network { "is on the wrong network" } else { "is out of date" };
    let correction = match (member.planned, &member.subnet) {
        (Some(address), Some(subnet)) => format!("it should be {address} on {subnet}"),
        (Some(address), None) => format!("it should be {address}"),
        (None, _) => format!("it should go, as {}", member.reason),
    };
    format!("The member {wrong} of {} {fault}: {correction}", member.name)
}
