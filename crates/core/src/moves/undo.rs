//! Whether a Node may go back to earlier primary addresses.
//!
//! A kubelet may annotate its own Node, so the addresses that are asked for are checked like any other input.

use std::fmt;
use std::net::IpAddr;

use super::stages::decide_in_stages;
use crate::decide::changed_primaries;
use crate::{
    AddressType, Decision, Fleet, Machine, Move, MoveCause, Node, NodeAddress, Outcome, Policy, When, primaries_of,
};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum UndoRefusal {
    AddressGone(IpAddr),
    AddressTaken {
        ip: IpAddr,
        by: String,
    },
    WouldMoveAgain(Box<Move>),
    /// The Node would be held or refused there, in these words.
    NotAllowed(String),
}

/// The decision that gives a Node these primaries, the leading one first, if it could then keep them.
pub fn decide_undo(
    node: &Node<'_>,
    primaries: &[IpAddr],
    machine: &Machine,
    policy: &Policy,
    fleet: &Fleet,
) -> Result<Decision, UndoRefusal> {
    let present = primaries_of(node.addresses);
    for &ip in primaries.iter().filter(|ip| !present.contains(ip)) {
        if !machine.shows(ip) {
            return Err(UndoRefusal::AddressGone(ip));
        }
        if let Some(by) = fleet.other_primary_holder(ip, node.name) {
            return Err(UndoRefusal::AddressTaken { ip, by: by.to_owned() });
        }
    }
    let mut addresses: Vec<_> = primaries.iter().map(|ip| NodeAddress::new(AddressType::InternalIP, ip)).collect();
    addresses.extend_from_slice(node.addresses);
    let stages = decide_in_stages(&Node { addresses: &addresses, ..*node }, None, machine, policy, fleet);

    let mut moves_again = stages.unguarded.moves.clone();
    if let Some(chosen) = &stages.chosen {
        let may_stay = policy.when_for(node.labels) == When::Approved && are_eligible(primaries, &chosen.decision);
        if !may_stay {
            moves_again.extend_from_slice(&chosen.decision.moves);
        }
    }
    if let Some(moved) = moves_again.into_iter().next() {
        return Err(UndoRefusal::WouldMoveAgain(Box::new(moved)));
    }
    let mut decision = stages.unguarded;
    decision.moves = match &decision.outcome {
        // A held Node's own list comes back where no proper one keeps its primaries, and this one is only supposed.
        Outcome::Publish(planned) if stages.chosen.is_some() && *planned == addresses => {
            return Err(UndoRefusal::NotAllowed("They cannot be this Node's first InternalIPs".to_owned()));
        }
        Outcome::Publish(planned) => changed_primaries(node.addresses, planned, |_, _| MoveCause::Undo),
        Outcome::Hold(hold) => return Err(UndoRefusal::NotAllowed(hold.to_string())),
        Outcome::Refuse(refusal) => return Err(UndoRefusal::NotAllowed(refusal.to_string())),
    };
    Ok(decision)
}

/// Whether the policy merely prefers other addresses, and allows these as InternalIPs.
fn are_eligible(primaries: &[IpAddr], decision: &Decision) -> bool {
    primaries.iter().all(|&ip| decision.candidates.iter().any(|each| each.ip == ip && each.may_be_internal))
}

impl UndoRefusal {
    /// A short stable name.
    pub fn code(&self) -> &'static str {
        match self {
            Self::AddressGone(_) => "AddressGone",
            Self::AddressTaken { .. } => "AddressTaken",
            Self::WouldMoveAgain(_) => "WouldMoveAgain",
            Self::NotAllowed(_) => "NotAllowed",
        }
    }
}

impl fmt::Display for UndoRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddressGone(ip) => write!(f, "{ip} is not on the machine. Fix: give it back to the machine first"),
            Self::AddressTaken { ip, by } => write!(f, "{ip} is the primary address of Node {by}"),
            Self::WouldMoveAgain(moved) => write!(
                f,
                "The running settings would move it again. {moved}. \
                 Fix: revert that setting, and wait until the controller has reloaded it"
            ),
            Self::NotAllowed(words) => f.write_str(words),
        }
    }
}
