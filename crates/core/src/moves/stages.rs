//! Splits a decision into what may be written at once and the chosen move that must wait for the guards.

use std::net::IpAddr;

use super::cause::{self, Cause};
use crate::decide::{Kept, decide_keeping};
use crate::{
    Decision, Family, Fleet, Machine, Move, MoveCause, Node, NodeAddress, Outcome, Policy, When, decide, parse_pin,
    primaries_of,
};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stages {
    /// What needs no guard: forced moves, and the rest of the list.
    pub unguarded: Decision,
    /// The cause of the moves in `unguarded`, if it has any.
    pub cause: Option<Cause>,
    /// What the Node is to get once the guards allow.
    pub chosen: Option<ChosenMove>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChosenMove {
    /// Its outcome is always to publish.
    pub decision: Decision,
    pub cause: Cause,
}

/// As [`decide`], with a chosen move set apart unless the policy says `when: immediately`.
///
/// A Node does not show that its `--node-ip` was removed. A caller that saw the value change since the addresses were
/// written passes the one before as `earlier_pin`, or an empty text if there was none.
pub fn decide_in_stages(
    node: &Node<'_>,
    earlier_pin: Option<&str>,
    machine: &Machine,
    policy: &Policy,
    fleet: &Fleet,
) -> Stages {
    let whole = decide(node, machine, policy, fleet);
    if whole.moves.is_empty() {
        return Stages { unguarded: whole, cause: None, chosen: None };
    }
    let pins = Pins::new(node, earlier_pin);
    let mut unguarded = decide_keeping(node, machine, policy, fleet, pins.kept(node));
    unguarded.warnings.clone_from(&whole.warnings);
    let forcing_cause = |moved: &Move| {
        let has_left = !machine.shows(moved.from) && !pins.present.contains(&moved.from);
        if pins.forces(moved, node) { Some(Cause::NodeIp) } else { has_left.then_some(Cause::LeftMachine) }
    };
    let causes: Vec<Option<Cause>> = unguarded.moves.iter().map(forcing_cause).collect();
    let forced_by = causes.iter().flatten().next().copied();
    let keeps_the_rest = causes.iter().all(Option::is_some);
    let is_guarded = policy.when_for(node.labels) != When::Immediately;

    if forced_by.is_some() {
        let is_all_forced = unguarded.addresses().map(primaries_of) == whole.addresses().map(primaries_of);
        if !is_guarded || !keeps_the_rest {
            // A forced move is never held, even if a chosen one cannot be parted from it.
            return Stages { unguarded: whole, cause: forced_by, chosen: None };
        } else if is_all_forced {
            return Stages { unguarded, cause: forced_by, chosen: None };
        }
    }
    let cause = cause::of_chosen_move(&whole, node, machine, policy, fleet);
    if !is_guarded {
        return Stages { unguarded: whole, cause: Some(cause), chosen: None };
    }
    if !keeps_the_rest {
        // No list has both the present primaries and the rest up to date, as when a primary is an ExternalIP.
        unguarded.outcome = Outcome::Publish(node.addresses.to_vec());
        unguarded.moves.clear();
    }
    Stages { unguarded, cause: forced_by, chosen: Some(ChosenMove { decision: whole, cause }) }
}

/// Kubelet's `--node-ip`, now and when the Node's addresses were written.
struct Pins {
    present: Vec<IpAddr>,
    earlier: Vec<IpAddr>,
}

impl Pins {
    fn new(node: &Node<'_>, earlier_pin: Option<&str>) -> Self {
        let parse = |text: Option<&str>| text.and_then(|text| parse_pin(text).ok()).unwrap_or_default();
        Self { present: parse(node.pin), earlier: parse(earlier_pin.or(node.pin)) }
    }

    fn is_new(&self, node: &Node<'_>) -> bool {
        self.present != self.earlier || Family::BOTH.iter().any(|&family| self.is_new_in(family, node))
    }

    /// Whether this family's pin has changed, or the Node's list does not lead with it yet.
    fn is_new_in(&self, family: Family, node: &Node<'_>) -> bool {
        let of_family = |ip: &IpAddr| Family::of(*ip) == family;
        let pin = self.present.iter().copied().find(of_family);
        let listed_first = node.addresses.iter().filter_map(NodeAddress::ip).find(of_family);
        pin != self.earlier.iter().copied().find(of_family) || (pin.is_some() && pin != listed_first)
    }

    fn kept(&self, node: &Node<'_>) -> Kept {
        let mut primaries = primaries_of(node.addresses);
        primaries.retain(|&primary| !self.is_new_in(Family::of(primary), node));
        Kept { primaries, pin_is_new: self.is_new(node) }
    }

    fn forces(&self, moved: &Move, node: &Node<'_>) -> bool {
        if self.is_new_in(Family::of(moved.from), node) {
            return true;
        }
        match moved.cause {
            MoveCause::LeftMachine => false,
            MoveCause::LeadingFamily => {
                let listed_first = node.addresses.iter().find_map(NodeAddress::ip);
                let first_pin = self.present.first().copied();
                moved.to == first_pin && first_pin != listed_first
            }
            // A `--node-ip` of one family makes a single-stack Node.
            _ => moved.to.is_none() && self.is_new(node),
        }
    }
}
