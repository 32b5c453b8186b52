//! What is said about a move.

use std::net::IpAddr;

use mooring_core::{Candidate, Cause, Move, MoveCause, NodeAddress};

use super::hold::MoveHold;
use super::wanted::WantedMove;

/// The Warning on a Node that halts the others.
pub(crate) const HALT_REASON: &str = "NotReadyAfterMove";
pub(crate) const HALT_MESSAGE: &str = "This Node turned not Ready within five minutes of the move of its primary address, \
    so chosen moves are halted. Fix: if the move is to blame, revert the setting and run mooring undo; \
    if not, repair or delete this Node";

/// The message of `PrimaryAddressChanged`. `added` are the addresses that the Node's list gains.
pub(crate) fn describe_move(moved: &Move, cause: Cause, candidates: &[Candidate], added: &[String]) -> String {
    let what = match moved.to {
        Some(to) => format!("The primary address moves from {} to {to}", moved.from),
        None => format!("The primary address {} is withdrawn", moved.from),
    };
    let why = match (&moved.cause, cause) {
        (MoveCause::Chosen { ip, reason }, _) => format!("because of {cause} ({ip}: {reason})"),
        (_, Cause::LeftMachine) => match candidates.iter().find(|candidate| candidate.ip == moved.from) {
            Some(old) => format!("because {} cannot be used: {}", old.ip, old.reason),
            None => format!("because {} has left the machine", moved.from),
        },
        (MoveCause::LeadingFamily, _) => format!("because of {cause}, which puts that IP family first"),
        _ => format!("because of {cause}"),
    };
    let certificate = if added.is_empty() {
        "The list gains no address, so kubelet needs no new serving certificate".to_owned()
    } else {
        format!("If kubelet requests a new serving certificate for {}, approve it", added.join(", "))
    };
    format!("{what}, {why}. {certificate}. Re-create the Node's host-network pods, which still use {}", moved.from)
}

/// Kubelet asks for a new serving certificate only if its present one lacks an address, of whatever type.
pub fn added_addresses(present: &[NodeAddress], planned: &[NodeAddress]) -> Vec<String> {
    let mut added = Vec::new();
    for NodeAddress { address, .. } in planned {
        if present.iter().all(|known| known.address != *address) && !added.contains(address) {
            added.push(address.clone());
        }
    }
    added
}

impl WantedMove {
    /// The message of the Warning and the condition.
    pub fn describe_hold(&self, hold: &MoveHold) -> String {
        let list = |ips: &[IpAddr]| ips.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
        let (from, to) = (list(&self.from), list(&self.to));
        format!("The move of the primary address from {from} to {to}, because of {}, is held. {hold}", self.cause)
    }
}

#[cfg(test)]
mod tests {
    use mooring_core::{Address, AddressState, AddressType, Fleet, Machine, Nic, Node, Policy, decide};

    use super::*;

    #[test]
    fn an_address_that_is_still_there_is_not_said_to_have_left() {
        let [old, new] = ["fd00::1", "fd00::2"].map(|ip| Address::new(ip.parse().unwrap()));
        let present = [NodeAddress::new(AddressType::InternalIP, old.ip)];
        let addresses = vec![Address { state: AddressState::Deprecated, ..old }, new];
        let machine = Machine { nics: vec![Nic { addresses, ..Nic::default() }], ..Machine::default() };
        let node = Node { initialised: true, addresses: &present, ..Node::default() };
        let decision = decide(&node, &machine, &Policy::default(), &Fleet::default());
        let message = describe_move(&decision.moves[0], Cause::LeftMachine, &decision.candidates, &[]);
        assert!(message.contains("because fd00::1 cannot be used: it is deprecated"), "{message}");
    }
}
