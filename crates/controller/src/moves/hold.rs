//! Why a chosen move waits.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MoveHold {
    AwaitsTurn,
    AwaitsCordon,
    AwaitsApproval,
    Unreachable {
        old: SocketAddr,
        new: SocketAddr,
    },
    /// This Node turned not Ready after its own move.
    Halted {
        by: Arc<str>,
    },
    /// It had its turn, but the machine could not be read or the Node not written.
    Failed,
}

impl MoveHold {
    pub(crate) const CODES: [&str; 6] = [
        "MoveAwaitsTurn",
        "MoveAwaitsCordon",
        "MoveAwaitsApproval",
        "NewAddressUnreachable",
        "MoveHalted",
        "MoveFailed",
    ];

    /// Whether a condition's reason is that of a held move.
    pub fn is_code(reason: &str) -> bool {
        Self::CODES.contains(&reason)
    }

    /// The reason in its Warning, its condition and its metric.
    pub fn code(&self) -> &'static str {
        let [turn, cordon, approval, unreachable, halted, failed] = Self::CODES;
        match self {
            Self::AwaitsTurn => turn,
            Self::AwaitsCordon => cordon,
            Self::AwaitsApproval => approval,
            Self::Unreachable { .. } => unreachable,
            Self::Halted { .. } => halted,
            Self::Failed => failed,
        }
    }
}

/// The text is stable, since each new one is a Warning and a write.
impl fmt::Display for MoveHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AwaitsTurn => f.write_str(
                "It waits for its turn within the policy's moves.budget. If the move is not meant, revert that setting now",
            ),
            Self::AwaitsCordon => f.write_str("It waits until the Node is cordoned. Fix: drain the Node"),
            Self::AwaitsApproval => f.write_str("It waits for approval. Fix: run mooring plan, then mooring apply"),
            Self::Unreachable { old, new } => write!(
                f,
                "The controller reaches kubelet at {old} but not at {new}. Fix: if the move is meant, check the \
                 routes, the firewall and the address that kubelet listens on"
            ),
            Self::Halted { by } => write!(
                f,
                "Moves are halted, since Node {by} turned not Ready after its own. \
                 Fix: repair or delete that Node, or change the policy"
            ),
            Self::Failed => f.write_str(
                "It had its turn, but the machine could not be read or the Node not written. Fix: see the Node's Events",
            ),
        }
    }
}
