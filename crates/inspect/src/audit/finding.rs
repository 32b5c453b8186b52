//! One thing that an audit found, as data and in words.

use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{Hold, Move, MoveCause, Reason, Refusal, Warning};

use super::goal::Misplacement;
use super::kubelet_finding::KubeletFinding;
use super::remedy::{Aim, Amendment, Remedy};
use super::service_finding::ServiceFinding;
use super::severity::Severity;
use crate::Absence;
use crate::snapshot::Condition;
use crate::words::{FirstFew, short_age};

/// A Node that is younger may simply not have had its turn.
pub const STUCK_AFTER: Duration = Duration::from_secs(60);
const SEE_EXPLAIN: &str = "see mooring explain NODE";
/// Reasons of the `AddressProblem` condition, each with a fix. The condition's own message has the details.
const KNOWN_ONLY_TO_THE_CONTROLLER: [(&str, &str); 4] = [
    ("AddressConflict", "leave the Node's addresses to one controller"),
    ("NewAddressUnreachable", "make the new address reachable, or change the policy back"),
    ("MoveHalted", "mend the Node that halted the moves, or change the policy back"),
    ("MoveFailed", "see mooring status, and the controller's log"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Uninitialised {
        age: Duration,
        cause: Blocker,
    },
    Absent(Absence),
    NoProviderId,
    NoAddress,
    Refused(Refusal),
    Held(Hold),
    Warned(Warning),
    WouldMove(Move),
    /// Mooring would keep `present`, although `wanted` is better.
    Misplaced {
        present: IpAddr,
        wanted: IpAddr,
        why: Misplacement,
        remedy: Remedy,
    },
    Duplicate {
        ip: IpAddr,
        is_primary: bool,
        other_nodes: FirstFew,
    },
    CertificateDenied {
        request: String,
    },
    CertificatePending {
        request: String,
    },
    /// What the running controller says on the Node.
    Reported {
        code: &'static str,
        message: String,
        fix: &'static str,
    },
    Kubelet(KubeletFinding),
    Service(ServiceFinding),
    Route(ClusterFinding),
    Cluster(ClusterFinding),
}

/// Why a Node is still uninitialised.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Absent(Absence),
    Refused(Refusal),
    Held(Hold),
    /// Nothing stands in the way, so no controller can have looked at it.
    NoController {
        would_get: IpAddr,
    },
}

/// A fault that is known by its words alone: of the policy, of the controller's deployment, or of routes.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterFinding {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub fix: String,
}

impl Finding {
    pub fn severity(&self) -> Severity {
        match self {
            Self::Uninitialised { age, cause: Blocker::Held(_) | Blocker::NoController { .. } }
                if *age < STUCK_AFTER =>
            {
                Severity::Warning
            }
            Self::Uninitialised { .. }
            | Self::Absent(_)
            | Self::NoAddress
            | Self::WouldMove(Move { cause: MoveCause::LeftMachine, .. })
            | Self::Duplicate { is_primary: true, .. }
            | Self::CertificateDenied { .. }
            | Self::CertificatePending { .. } => Severity::Error,
            Self::NoProviderId
            | Self::Refused(_)
            | Self::Held(_)
            | Self::Warned(_)
            | Self::WouldMove(_)
            | Self::Misplaced { .. }
            | Self::Reported { .. }
            | Self::Duplicate { is_primary: false, .. } => Severity::Warning,
            Self::Service(finding) => finding.severity(),
            Self::Kubelet(finding) => finding.severity(),
            Self::Route(finding) | Self::Cluster(finding) => finding.severity,
        }
    }

    /// A stable name for the kind of finding.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Uninitialised { .. } => "Uninitialised",
            Self::Absent(absence) => absence.code(),
            Self::NoProviderId => "NoProviderID",
            Self::NoAddress => "NoAddress",
            Self::Refused(refusal) => refusal.code(),
            Self::Held(hold) => hold.code(),
            Self::Warned(warning) => warning.code(),
            Self::WouldMove(_) => "PrimaryWouldMove",
            Self::Misplaced { why, .. } => why.code(),
            Self::Duplicate { .. } => "DuplicateAddress",
            Self::CertificateDenied { .. } => "ServingCertificateDenied",
            Self::CertificatePending { .. } => "ServingCertificatePending",
            Self::Service(finding) => finding.code(),
            Self::Reported { code, .. } => code,
            Self::Kubelet(finding) => finding.code(),
            Self::Route(finding) | Self::Cluster(finding) => finding.code,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Uninitialised { age, cause } => format!("Uninitialised for {}. {}", short_age(*age), cause.problem()),
            Self::Absent(absence) => absence.problem(),
            Self::NoProviderId => "It has no providerID, so it may stay when its machine is gone".to_owned(),
            Self::NoAddress => "It has no IP address, so the API server cannot reach its kubelet".to_owned(),
            Self::Refused(refusal) => refusal.problem(),
            Self::Held(hold) => hold.problem(),
            Self::Warned(warning) => warning.problem(),
            Self::WouldMove(moved) => describe_move(moved),
            Self::Misplaced { present, wanted, why, .. } => why.message(*present, *wanted),
            Self::Duplicate { ip, is_primary, other_nodes } => {
                format!("Its {} {ip} is also on {other_nodes}", if *is_primary { "primary" } else { "address" })
            }
            Self::CertificateDenied { request } => describe_request(request, "was refused"),
            Self::CertificatePending { request } => describe_request(request, "waits for approval"),
            Self::Service(finding) => finding.message(),
            Self::Reported { message, .. } => message.clone(),
            Self::Kubelet(finding) => finding.message(),
            Self::Route(finding) | Self::Cluster(finding) => finding.message.clone(),
        }
    }

    pub fn fix(&self) -> String {
        match self {
            Self::Uninitialised { cause, .. } => cause.fix(),
            Self::Absent(absence) => absence.fix().into(),
            Self::NoProviderId => "run kubelet with --cloud-provider=external, delete the Node and restart kubelet, \
                                   so that it registers anew"
                .into(),
            Self::NoAddress => "let Mooring take over; mooring explain NODE shows what it would publish".into(),
            Self::Refused(refusal) => refusal.fix(),
            Self::Held(hold) => hold.fix().unwrap_or_else(|| SEE_EXPLAIN.into()),
            Self::Warned(warning) => warning.fix().unwrap_or_else(|| SEE_EXPLAIN.into()),
            Self::WouldMove(moved) => fix_for_move(moved).into(),
            Self::Misplaced { present, wanted, why, remedy } => remedy.describe(aim(why, *present, *wanted, true)),
            Self::Duplicate { .. } => {
                "delete a Node that is left over from an old machine; add a VIP to the policy's exclude".into()
            }
            Self::CertificateDenied { .. } => {
                "read the reason with kubectl describe csr NAME; an approver may not know an address of the Node".into()
            }
            Self::CertificatePending { .. } => {
                "check the request's addresses with kubectl describe csr NAME, then kubectl certificate approve NAME"
                    .into()
            }
            Self::Service(finding) => finding.fix().into(),
            Self::Reported { fix, .. } => (*fix).into(),
            Self::Kubelet(finding) => finding.fix().into(),
            Self::Route(finding) | Self::Cluster(finding) => finding.fix.clone(),
        }
    }

    /// The fix without what is particular to one Node, so that it is the same for all with this cause.
    pub(super) fn shared_fix(&self) -> String {
        match self {
            Self::Misplaced { present, wanted, why, remedy } => remedy.describe(aim(why, *present, *wanted, false)),
            Self::Refused(Refusal::PinNotOnMachine { .. })
            | Self::Uninitialised { cause: Blocker::Refused(Refusal::PinNotOnMachine { .. }), .. } => {
                "set --node-ip to one of the machine's addresses, or add a range that the provider cannot see to \
                 trustNodeIPs"
                    .into()
            }
            Self::Held(Hold::Partial { .. }) => {
                "if an address is gone for good, detach its NIC or add it to the policy's exclude".into()
            }
            Self::Held(Hold::PrimaryTaken { .. }) => {
                "correct each machine's address in the cloud or the inventory, or delete the Node that is left over"
                    .into()
            }
            _ => self.fix(),
        }
    }

    /// The line of a policy file that the fix recommends.
    pub fn amendment(&self) -> Option<&Amendment> {
        match self {
            Self::Misplaced { remedy, .. } => remedy.amendment.as_deref(),
            _ => None,
        }
    }

    /// `None` for a condition whose cause the audit finds by itself.
    pub(super) fn of_condition(condition: Condition<'_>) -> Option<Self> {
        let &(code, fix) = KNOWN_ONLY_TO_THE_CONTROLLER.iter().find(|(code, _)| *code == condition.reason)?;
        Some(Self::Reported { code, message: condition.message.to_owned(), fix })
    }
}

fn aim(why: &Misplacement, present: IpAddr, wanted: IpAddr, names_address: bool) -> Aim {
    let address = names_address.then_some(wanted);
    if present == wanted {
        Aim::Keep
    } else if why.is_vip() {
        Aim::LeaveVip(address)
    } else {
        Aim::Move(address)
    }
}

fn fix_for_move(moved: &Move) -> &'static str {
    match &moved.cause {
        MoveCause::LeftMachine => "let Mooring move it, then restart the Node's host-network pods",
        MoveCause::Chosen { reason: Reason::Pinned | Reason::PinnedUnseen { .. }, .. } => {
            "if that is meant, drain the Node first; if not, correct kubelet's --node-ip"
        }
        _ => "if that is meant, see the rollout with mooring plan; if not, change the policy",
    }
}

impl Blocker {
    fn problem(&self) -> String {
        match self {
            Self::Absent(absence) => absence.problem(),
            Self::Refused(refusal) => refusal.problem(),
            Self::Held(hold) => hold.problem(),
            Self::NoController { would_get } => {
                format!("No controller has acted on it; Mooring would give it {would_get}")
            }
        }
    }

    fn fix(&self) -> String {
        match self {
            Self::Absent(absence) => absence.fix().into(),
            Self::Refused(refusal) => refusal.fix(),
            Self::Held(hold) => hold.fix().unwrap_or_else(|| SEE_EXPLAIN.into()),
            Self::NoController { .. } => {
                "check that a cloud controller manager runs and read its log, or let Mooring take over".into()
            }
        }
    }
}

fn describe_move(Move { from, to, cause, .. }: &Move) -> String {
    let action = match to {
        Some(to) => format!("replace it with {to}"),
        None => "withdraw it".to_owned(),
    };
    match cause {
        MoveCause::LeftMachine => format!("Its primary {from} has left the machine, so Mooring would {action}"),
        MoveCause::Chosen { ip, reason } if ip == from => {
            format!("Its primary is {from}, but {reason}, so Mooring would {action}")
        }
        MoveCause::Chosen { reason, .. } => format!("Its primary is {from}, but Mooring would {action}: {reason}"),
        _ => format!(
            "Its primary is {from}, but Mooring would {action}: kubelet's --node-ip or the policy puts that IP family first"
        ),
    }
}

fn describe_request(name: &str, state: &str) -> String {
    format!("Kubelet's certificate request {name} {state}, so kubectl logs and exec may fail")
}
