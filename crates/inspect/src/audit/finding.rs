//! One thing that an audit found, as data and in words.

use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{Hold, Move, MoveCause, Reason, Refusal, Suspicion, Warning};

use super::remedy::{MoveBy, PolicyLine, Remedy};
use super::service_finding::ServiceFinding;
use super::severity::Severity;
use crate::Absence;
use crate::words::FirstFew;

/// A Node that is younger may simply not have had its turn.
const STUCK_AFTER: Duration = Duration::from_secs(60);
const SEE_EXPLAIN: &str = "see mooring explain NODE";

/// In each variant, `primary` is the address that the Node has and Mooring would keep, and `better` is the one that a
/// new Node would get.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Uninitialised { age: Duration, cause: Blocker },
    Absent(Absence),
    NoProviderId,
    NoAddress,
    Refused(Refusal),
    Held(Hold),
    Guessed(Warning),
    WouldMove(Move),
    LooksLikeVip { primary: IpAddr, suspicion: Suspicion, better: IpAddr, move_by: MoveBy },
    IsServiceAddress { primary: IpAddr, service: String, better: IpAddr, move_by: MoveBy },
    DiffersFromFresh { primary: IpAddr, better: IpAddr, difference: Difference, remedy: Remedy },
    Duplicate { ip: IpAddr, is_primary: bool, other_nodes: FirstFew },
    CertificateDenied { request: String },
    CertificatePending { request: String },
    Service(ServiceFinding),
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

/// What tells a Node's primary from the one that a new Node would get.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    Networks {
        present: String,
        better: String,
    },
    /// They are on one network, or on unnamed ones. This is why the better one wins.
    Reason(Reason),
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
            | Self::Guessed(_)
            | Self::WouldMove(_)
            | Self::LooksLikeVip { .. }
            | Self::IsServiceAddress { .. }
            | Self::DiffersFromFresh { .. }
            | Self::Duplicate { is_primary: false, .. } => Severity::Warning,
            Self::Service(finding) => finding.severity(),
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
            Self::Guessed(warning) => warning.code(),
            Self::WouldMove(_) => "PrimaryWouldMove",
            Self::LooksLikeVip { .. } => "PrimaryLooksLikeVIP",
            Self::IsServiceAddress { .. } => "PrimaryIsServiceAddress",
            Self::DiffersFromFresh { .. } => "PrimaryDiffersFromFresh",
            Self::Duplicate { .. } => "DuplicateAddress",
            Self::CertificateDenied { .. } => "ServingCertificateDenied",
            Self::CertificatePending { .. } => "ServingCertificatePending",
            Self::Service(finding) => finding.code(),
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
            Self::Guessed(warning) => warning.problem(),
            Self::WouldMove(moved) => describe_move(moved),
            Self::LooksLikeVip { primary, suspicion, better, .. } => {
                format!("The primary {primary} looks like a VIP ({suspicion}), and the machine also has {better}")
            }
            Self::IsServiceAddress { primary, service, better, .. } => {
                format!(
                    "The primary {primary} is an address of the Service {service}, and the machine also has {better}"
                )
            }
            Self::DiffersFromFresh { primary, better, difference, .. } => match difference {
                Difference::Networks { present: old, better: new } => {
                    format!("It leads with {primary} ({old}), but a new Node would get {better} ({new})")
                }
                Difference::Reason(reason) => {
                    format!("It leads with {primary}, but a new Node would get {better}: {reason}")
                }
            },
            Self::Duplicate { ip, is_primary, other_nodes } => {
                format!("Its {} {ip} is also on {other_nodes}", if *is_primary { "primary" } else { "address" })
            }
            Self::CertificateDenied { request } => describe_request(request, "was refused"),
            Self::CertificatePending { request } => describe_request(request, "waits for approval"),
            Self::Service(finding) => finding.message(),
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
            Self::Guessed(warning) => warning.fix().unwrap_or_else(|| SEE_EXPLAIN.into()),
            Self::WouldMove(Move { cause: MoveCause::LeftMachine, .. }) => {
                "let Mooring take over, then restart the Node's host-network pods".into()
            }
            Self::WouldMove(_) => {
                "if that is meant, drain the Node before takeover; if not, change the policy or kubelet's --node-ip"
                    .into()
            }
            Self::LooksLikeVip { move_by, .. } | Self::IsServiceAddress { move_by, .. } => move_by.to_string(),
            Self::DiffersFromFresh { remedy, .. } => remedy.to_string(),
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
        }
    }

    /// The line of a policy file that the fix recommends.
    pub fn policy_line(&self) -> Option<&PolicyLine> {
        match self {
            Self::LooksLikeVip { move_by, .. } | Self::IsServiceAddress { move_by, .. } => move_by.policy_line(),
            Self::DiffersFromFresh { remedy, .. } => remedy.policy_line(),
            _ => None,
        }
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
            format!("It leads with {from}, but {reason}, so Mooring would {action}")
        }
        MoveCause::Chosen { reason, .. } => format!("It leads with {from}, but Mooring would {action}: {reason}"),
        _ => format!(
            "It leads with {from}, but Mooring would {action}: kubelet's --node-ip or the policy puts that IP family first"
        ),
    }
}

fn describe_request(name: &str, state: &str) -> String {
    format!("Kubelet's certificate request {name} {state}, so kubectl logs and exec may fail")
}

/// In its largest unit, as kubectl shows an age.
fn short_age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
