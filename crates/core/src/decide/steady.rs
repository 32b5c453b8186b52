//! Keeping addresses still: when the facts are too thin to act on, and what counts as a move.

use std::net::IpAddr;
use std::time::Duration;

use super::Facts;
use super::compose::Choice;
use super::rank::Ranked;
use crate::machine::unusable_scope;
use crate::node::first_of;
use crate::policy::Role;
use crate::{
    Address, AddressState, AddressType, Candidate, Family, Hold, Move, MoveCause, Nic, NicKind, NodeAddress, Origin,
    Rule, Verdict, primary_of,
};

/// How long a new Node waits for an address that the guest is expected to report. The first choice sticks, so it
/// must not be made from half a report.
const BOOT_PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn hold(facts: &Facts<'_>, choice: &Choice<'_>) -> Option<Hold> {
    if !facts.node.initialised {
        return hold_while_booting(facts, choice);
    }
    let settled = facts.node.addresses;
    // A cloud's own list is complete, so only the loss of a primary is doubted. A guest's may lose anything.
    let watched: Vec<IpAddr> = match facts.machine.guest_agent {
        Some(_) => settled.iter().filter_map(NodeAddress::ip).collect(),
        None => {
            Family::BOTH.iter().filter_map(|&family| first_of(settled, AddressType::InternalIP, Some(family))).collect()
        }
    };
    if choice
        .leader()
        .is_some_and(|leader| primary_of(settled, None).is_some_and(|old| operator_moved(facts, old, leader)))
    {
        return None;
    }
    let still_wanted = |&ip: &IpAddr| {
        let is_internal = settled.iter().any(|entry| entry.kind == AddressType::InternalIP && entry.ip() == Some(ip));
        let family = Family::of(ip);
        let replaced = choice
            .primary(family)
            .is_some_and(|new| primary_of(settled, Some(family)) == Some(ip) && operator_moved(facts, ip, new));
        match is_internal {
            true => choice.wants(family) && facts.policy.could_want(ip, Role::Internal) && !replaced,
            false => facts.policy.could_want(ip, Role::External),
        }
    };
    watched.into_iter().filter(still_wanted).find_map(|ip| partial(facts, ip))
}

/// A pin that the report lacks is not the operator's mistake if the report is what is at fault.
pub(super) fn hold_for_missing_pin(facts: &Facts<'_>, pin: IpAddr) -> Option<Hold> {
    let Facts { node, machine, .. } = facts;
    let agent = machine.guest_agent;
    if node.settled().iter().any(|entry| entry.ip() == Some(pin)) {
        partial(facts, pin)
    } else if is_booting(facts) && machine.nics.iter().any(|nic| nic.declared.contains(&pin)) {
        Some(Hold::AwaitingDeclared { ip: pin })
    } else {
        (agent.is_some() && machine.usable_ips().is_empty()).then_some(Hold::NoAddress { agent })
    }
}

/// A report that moves a Node onto another's primary is more likely damaged than true, as when a file is cut short inside
/// an address, and acting on it would send one Node's traffic to the other. A pin says that the move is meant.
pub(super) fn hold_for_taken_primary(facts: &Facts<'_>, planned: &[NodeAddress]) -> Option<Hold> {
    Family::BOTH.into_iter().find_map(|family| {
        let from = primary_of(facts.node.settled(), Some(family))?;
        let to = primary_of(planned, Some(family)).filter(|to| *to != from && !facts.pins.contains(to))?;
        let by = facts.fleet.other_primary_holder(to, facts.node.name)?;
        Some(Hold::PrimaryTaken { from, to, by: by.to_owned() })
    })
}

fn is_booting(facts: &Facts<'_>) -> bool {
    !facts.node.initialised && facts.machine.guest_agent.is_some() && facts.node.age < BOOT_PATIENCE
}

fn hold_while_booting(facts: &Facts<'_>, choice: &Choice<'_>) -> Option<Hold> {
    if !is_booting(facts) || !facts.pins.is_empty() {
        return None;
    }
    let Facts { machine, policy, .. } = facts;
    let mut declared = machine.nics.iter().filter(|nic| !nic.disconnected).flat_map(|nic| &nic.declared);
    if let Some(&ip) = declared.find(|&&ip| !machine.shows(ip) && policy.could_want(ip, Role::Internal)) {
        return Some(Hold::AwaitingDeclared { ip });
    }
    let leader = choice.leader()?;
    let could_outrank = |&(position, nic): &(usize, &Nic)| {
        let could_match = |rule: &Rule| rule.selector.could_match_nic(position, nic);
        let best_rule = |rules: &[Rule]| rules.iter().position(could_match).unwrap_or(usize::MAX);
        let best_case = (best_rule(&policy.prefer.rules), best_rule(&policy.internal.rules), Some(position));
        !nic.disconnected && best_case < (leader.key.prefer, leader.key.role_rule, leader.key.nic)
    };
    let family = leader.entrant.family();
    let mut awaited = silent_nics(facts, family).filter(|(_, nic)| !is_configured_without(nic, family));
    let (position, nic) = awaited.find(could_outrank)?;
    Some(Hold::AwaitingNic { nic: nic.describe(position) })
}

/// Whether the guest has set this NIC up, and no address of `family` is on its way. An IPv6 address shows that only if it
/// is static, since a router advertisement often arrives before the DHCP lease.
fn is_configured_without(nic: &Nic, family: Family) -> bool {
    let shows_setup =
        |address: &Address| address.is_usable() && (address.ip.is_ipv4() || address.origin == Origin::Static);
    let is_on_its_way = |address: &Address| {
        address.state == AddressState::Tentative
            && Family::of(address.ip) == family
            && unusable_scope(address.ip).is_none()
    };
    nic.addresses.iter().any(shows_setup) && !nic.addresses.iter().any(is_on_its_way)
}

fn silent_nics<'a>(facts: &Facts<'a>, family: Family) -> impl Iterator<Item = (usize, &'a Nic)> {
    facts
        .machine
        .nics
        .iter()
        .enumerate()
        .filter(move |(_, nic)| nic.kind == NicKind::Machine && !nic.shows(Some(family)))
}

/// Holds if a published address is missing while the NIC that had it, or may have had it, shows nothing in its place.
fn partial(facts: &Facts<'_>, ip: IpAddr) -> Option<Hold> {
    let Facts { node, machine, fleet, .. } = facts;
    if machine.shows(ip) || facts.pins.contains(&ip) {
        return None;
    }
    let family = Family::of(ip);
    let own_addresses = || machine.nics.iter().filter(|nic| nic.kind != NicKind::Guest).flat_map(|nic| &nic.addresses);
    let renumbered =
        own_addresses().any(|other| other.is_usable() && other.range().is_some_and(|range| range.contains(&ip)));
    let family_vanished = !machine.nics.iter().any(|nic| nic.shows(Some(family)));
    let may_have_had_it = |&(position, nic): &(usize, &Nic)| {
        // After a restart nobody remembers the NIC, so any that fits is given the benefit of the doubt.
        let fits = || !renumbered && (machine.guest_agent.is_some() || family_vanished || !nic.shows(None));
        fleet.was_on_nic(node.name, ip, position, nic).unwrap_or_else(fits)
    };
    let (position, nic) = silent_nics(facts, family).find(may_have_had_it)?;
    Some(Hold::Partial { ip, nic: nic.describe(position), agent: machine.guest_agent })
}

/// Whether `new` would replace `old` even if `old` were on the machine: it is the pin, or the operator's first choice.
fn operator_moved(facts: &Facts<'_>, old: IpAddr, new: &Ranked<'_>) -> bool {
    if new.ip() == old {
        return false;
    }
    let first_choice = facts.policy.prefer.rules.first().filter(|_| new.key.prefer == 0);
    let passes_over_old = |rule: &Rule| match rule.selector.family() {
        Some(_) => !rule.selector.matches_ip(old),
        None => {
            new.entrant.place.nic.is_some_and(|(position, nic)| {
                facts.fleet.was_on_nic(facts.node.name, old, position, nic) == Some(false)
            }) && !silent_nics(facts, Family::of(old))
                .any(|(position, nic)| rule.selector.could_match_nic(position, nic))
        }
    };
    new.entrant.pinned || first_choice.is_some_and(passes_over_old)
}

pub(super) fn moves(
    facts: &Facts<'_>,
    choice: &Choice<'_>,
    candidates: &[Candidate],
    planned: &[NodeAddress],
) -> Vec<Move> {
    let settled = facts.node.settled();
    let reason_of = |ip| candidates.iter().find(|candidate| candidate.ip == ip);
    let chosen = |candidate: &Candidate| MoveCause::Chosen { ip: candidate.ip, reason: candidate.reason.clone() };
    let mut moves = Vec::new();
    for family in Family::BOTH {
        let to = primary_of(planned, Some(family));
        let Some(from) = primary_of(settled, Some(family)).filter(|&from| Some(from) != to) else { continue };
        let by_operator = choice.primary(family).is_some_and(|new| operator_moved(facts, from, new));
        let old = reason_of(from).filter(|_| facts.machine.shows(from));
        let cause = match (old, to.and_then(reason_of)) {
            (Some(old), _) if !by_operator && old.verdict != Verdict::Secondary => chosen(old),
            (old, Some(new)) if by_operator || old.is_some() => chosen(new),
            _ => MoveCause::LeftMachine,
        };
        moves.push(Move { from, to, cause });
    }
    if let (Some(from), to) = (primary_of(settled, None), primary_of(planned, None))
        && Some(from) != to
        && moves.iter().all(|other| other.from != from)
    {
        moves.push(Move { from, to, cause: MoveCause::LeadingFamily });
    }
    moves
}
