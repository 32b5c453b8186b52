//! Keeping addresses still: when the facts are too thin to act on, and what counts as a move.

use std::net::IpAddr;
use std::time::Duration;

use super::compose::Choice;
use super::facts::Facts;
use super::rank::{Ranked, UNRANKED};
use crate::address::unusable_scope;
use crate::node::first_of;
use crate::policy::Role;
use crate::{
    Address, AddressState, AddressType, Candidate, Family, Hold, Move, MoveCause, Nic, NicKind, NodeAddress, Origin,
    Rule, Verdict, primary_of,
};

/// How long a new Node waits for an address that the guest is expected to report. The first choice sticks, so it
/// must not be made from half a report.
const BOOT_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn hold(facts: &Facts<'_>, choice: &Choice<'_>) -> Option<Hold> {
    if !facts.node.initialised {
        return hold_while_booting(facts, choice);
    }
    let present = facts.node.addresses;
    if let (Some(old), Some(new)) = (primary_of(present, None), choice.first_internal())
        && operator_moved(facts, old, new)
    {
        return None;
    }
    // A cloud's own list is complete, so only the loss of a primary is doubted. A guest's may lose anything.
    let watched: Vec<IpAddr> = match facts.machine.guest_agent {
        Some(_) => present.iter().filter_map(NodeAddress::ip).collect(),
        None => {
            Family::BOTH.iter().filter_map(|&family| first_of(present, AddressType::InternalIP, Some(family))).collect()
        }
    };
    watched.into_iter().filter(|&ip| is_still_wanted(facts, choice, ip)).find_map(|ip| partial(facts, ip))
}

/// Whether the Node would keep this address of its list, if the machine showed it.
fn is_still_wanted(facts: &Facts<'_>, choice: &Choice<'_>, ip: IpAddr) -> bool {
    let present = facts.node.addresses;
    let is_internal = present.iter().any(|entry| entry.kind == AddressType::InternalIP && entry.ip() == Some(ip));
    if !is_internal {
        return facts.policy.could_want(ip, Role::External);
    }
    let family = Family::of(ip);
    if facts.keeps(ip) {
        return choice.wants(family);
    }
    let is_primary = primary_of(present, Some(family)) == Some(ip);
    let is_replaced = is_primary && choice.primary(family).is_some_and(|new| operator_moved(facts, ip, new));
    choice.wants(family) && facts.policy.could_want(ip, Role::Internal) && !is_replaced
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
    !facts.node.initialised && facts.machine.guest_agent.is_some() && facts.node.age < BOOT_TIMEOUT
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
    let best = choice.first_internal()?;
    let family = best.family();
    let (position, nic) = silent_nics(facts, family).find(|&(position, nic)| {
        !nic.disconnected && !is_configured_without(nic, family) && could_outrank(facts, position, nic, best)
    })?;
    Some(Hold::AwaitingNic { nic: nic.describe(position) })
}

/// Whether an address that this NIC has yet to show could beat the best one so far.
fn could_outrank(facts: &Facts<'_>, position: usize, nic: &Nic, best: &Ranked<'_>) -> bool {
    let could_match = |rule: &Rule| rule.selector.could_match_nic(position, nic);
    let prefer = facts.policy.prefer.rules.iter().position(could_match).unwrap_or(UNRANKED);
    let role_rule = facts.policy.internal.rules.iter().position(could_match).unwrap_or(UNRANKED);
    (prefer, role_rule, Some(position)) < (best.key.prefer, best.key.role_rule, best.key.nic)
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
    if new.address.pinned {
        return true;
    }
    if facts.keeps(old) {
        return false;
    }
    let matches_first_preference = new.key.prefer == 0;
    let Some(Rule { selector, .. }) = facts.policy.prefer.rules.first().filter(|_| matches_first_preference) else {
        return false;
    };
    if selector.family().is_some() {
        return !selector.matches_ip(old);
    }
    // The selector names a NIC or its network, so it passes over `old` only if that was on a NIC that it cannot mean.
    let Some((position, nic)) = new.address.place.nic else { return false };
    let was_on_another_nic = facts.fleet.was_on_nic(facts.node.name, old, position, nic) == Some(false);
    let may_mean_a_silent_nic =
        silent_nics(facts, Family::of(old)).any(|(position, nic)| selector.could_match_nic(position, nic));
    was_on_another_nic && !may_mean_a_silent_nic
}

pub(super) fn moves(
    facts: &Facts<'_>,
    choice: &Choice<'_>,
    candidates: &[Candidate],
    planned: &[NodeAddress],
) -> Vec<Move> {
    changed_primaries(facts.node.settled(), planned, |from, to| move_cause(facts, choice, candidates, from, to))
}

/// The moves from one list to another. `cause` is asked about each move within a family.
pub(crate) fn changed_primaries(
    settled: &[NodeAddress],
    planned: &[NodeAddress],
    cause: impl Fn(IpAddr, Option<IpAddr>) -> MoveCause,
) -> Vec<Move> {
    let mut moves = Vec::new();
    for family in Family::BOTH {
        let to = primary_of(planned, Some(family));
        let Some(from) = primary_of(settled, Some(family)).filter(|&from| Some(from) != to) else { continue };
        moves.push(Move { from, to, cause: cause(from, to) });
    }
    if let (Some(from), to) = (primary_of(settled, None), primary_of(planned, None))
        && Some(from) != to
        && moves.iter().all(|other| other.from != from)
    {
        moves.push(Move { from, to, cause: MoveCause::LeadingFamily });
    }
    moves
}

fn move_cause(
    facts: &Facts<'_>,
    choice: &Choice<'_>,
    candidates: &[Candidate],
    from: IpAddr,
    to: Option<IpAddr>,
) -> MoveCause {
    let candidate = |ip| candidates.iter().find(|candidate| candidate.ip == ip);
    let old = candidate(from).filter(|_| facts.machine.shows(from) || facts.pins.contains(&from));
    let new = to.and_then(candidate);
    let by_operator = choice.primary(Family::of(from)).is_some_and(|new| operator_moved(facts, from, new));
    let decisive = match (old, new) {
        // The old address is no InternalIP any more, and its own reason says why.
        (Some(old), _) if !by_operator && old.verdict != Verdict::Secondary => old,
        (old, Some(new)) if by_operator || old.is_some() => new,
        _ => return MoveCause::LeftMachine,
    };
    MoveCause::Chosen { ip: decisive.ip, reason: decisive.reason.clone() }
}
