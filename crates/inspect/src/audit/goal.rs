//! A primary that Mooring would keep although it is badly placed, and the address that the Node should have.

use std::net::IpAddr;

use mooring_core::{Reason, Suspicion};

pub(super) struct Goal {
    /// The position of the Node's case.
    pub case: usize,
    pub present: IpAddr,
    /// For the Node as it is, and for a new one. It is `present` if only a new Node would get the wrong address.
    pub wanted: IpAddr,
    pub why: Misplacement,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Misplacement {
    LooksLikeVip(Suspicion),
    /// The Service, as `namespace/name`.
    IsServiceAddress(String),
    DiffersFromFresh {
        fresh: IpAddr,
        difference: Difference,
    },
    DiffersFromPeers {
        network: String,
        peers_network: String,
        peers: usize,
    },
}

/// What tells a Node's primary from the one that a new Node would get.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    Networks {
        present: String,
        fresh: String,
    },
    /// They are on one network. This is why the other one wins.
    Reason(Reason),
}

impl Misplacement {
    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::LooksLikeVip(_) => "PrimaryLooksLikeVIP",
            Self::IsServiceAddress(_) => "PrimaryIsServiceAddress",
            Self::DiffersFromFresh { .. } => "PrimaryDiffersFromFresh",
            Self::DiffersFromPeers { .. } => "PrimaryDiffersFromPeers",
        }
    }

    pub(super) fn is_vip(&self) -> bool {
        matches!(self, Self::LooksLikeVip(_) | Self::IsServiceAddress(_))
    }

    pub(super) fn message(&self, present: IpAddr, wanted: IpAddr) -> String {
        match self {
            Self::LooksLikeVip(suspicion) => {
                format!("The primary {present} looks like a VIP ({suspicion}), and the machine also has {wanted}")
            }
            Self::IsServiceAddress(service) => format!(
                "The primary {present} is an address of the Service {service}, and the machine also has {wanted}"
            ),
            Self::DiffersFromFresh { fresh, difference: Difference::Networks { present: old, fresh: new } } => {
                format!("Its primary is {present} ({old}), but a new Node would get {fresh} ({new})")
            }
            Self::DiffersFromFresh { fresh, difference: Difference::Reason(reason) } => {
                format!("Its primary is {present}, but a new Node would get {fresh}: {reason}")
            }
            Self::DiffersFromPeers { network, peers_network, peers } => {
                format!(
                    "Its primary is {present} ({network}), but {peers} peers have theirs on {peers_network}, \
                     where it has {wanted}"
                )
            }
        }
    }
}
