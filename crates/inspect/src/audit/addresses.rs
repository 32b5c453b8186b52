//! The check of each Node's addresses against its machine and its peers.

use std::net::IpAddr;

use mooring_core::{Family, Fleet, Machine, Outcome, Policy, Reason, Selector, Test, Warning, decide, primary_of};

use super::advisor::Advisor;
use super::case::{Case, ServicesByAddress};
use super::finding::{Blocker, Finding};
use super::goal::{Difference, Goal, Misplacement};
use super::peers::{Peers, PeersChoice, loses_by_nic_order};
use super::pins;
use super::report::{Check, Report};
use super::selectors::Selectors;
use super::trial::{ByPrimary, Testbed};
use crate::decisions::{as_new, candidate, primary};
use crate::snapshot::{Gaps, Lookup, Service, Snapshot};
use crate::words::FirstFew;

const NOT_LISTED: &str = "the files lack them";
const MAY_BE_SORTED: &str = "the listing may sort networks by name, which Nova's own reply does not";

pub(super) fn check(snapshot: &Snapshot<'_>, policy: &Policy, report: &mut Report) {
    let services = services_by_address(snapshot.services.as_deref().unwrap_or_default());
    let gaps = snapshot.gaps();
    let mut fleet = fleet_without_gone_machines(snapshot);
    let mut cases = Vec::new();
    for (node, machine) in snapshot.found() {
        cases.push(Case::new(node, machine, policy, &mut fleet, snapshot.known_api_endpoints(), &services));
    }
    let unjudged: Vec<Case<'_>> = cases.extract_if(.., |case| gaps.ports && rests_on_ports(case)).collect();
    skip_what_the_listing_lacks(gaps, &unjudged, report);
    let selectors = Selectors::new(&cases);
    let peers_choices =
        if gaps.nic_order { ByPrimary::new() } else { peers_choices(&cases, policy, &fleet, &selectors) };

    let mut goals = Vec::new();
    for (position, case) in cases.iter().enumerate() {
        let kept = kept_primaries(case);
        let own_goals = kept.iter().filter_map(|&kept| {
            let peers = peers_choices.get(&(position, Family::of(kept)));
            let (wanted, why) = misplacement(case, kept, peers, &services, gaps)?;
            Some(Goal { case: position, present: kept, wanted, why })
        });
        goals.extend(own_goals);
        let findings = if case.node.initialised { initialised_findings(case) } else { uninitialised_findings(case) };
        for finding in findings.into_iter().chain(warnings(case, &kept, gaps)) {
            report.add(case.node.name, finding);
        }
    }
    let testbed = Testbed { cases: &cases, fleet: &fleet, peers_choices: &peers_choices };
    let remedies = Advisor { testbed, policy, selectors: &selectors }.remedies(&goals);
    for (Goal { case, present, wanted, why }, remedy) in goals.into_iter().zip(remedies) {
        report.add(cases[case].node.name, Finding::Misplaced { present, wanted, why, remedy });
    }
    report.suggested_policy = pins::suggest(&cases, policy, &fleet, &selectors);
}

/// A machine that is gone holds no address, so another Node may take the one that its Node still shows.
fn fleet_without_gone_machines(snapshot: &Snapshot<'_>) -> Fleet {
    let mut fleet = snapshot.fleet();
    for entry in &snapshot.nodes {
        let is_gone = match entry.machine {
            Lookup::Gone => true,
            Lookup::NotFound | Lookup::GoneOnSecondLook => !entry.ready,
            _ => false,
        };
        if is_gone {
            fleet.observe(&entry.node, &Machine::default());
        }
    }
    fleet
}

/// Where several Services list an address, the first is named.
fn services_by_address(services: &[Service]) -> ServicesByAddress {
    let mut by_address = ServicesByAddress::new();
    for service in services {
        for ip in service.addresses() {
            by_address.entry(ip).or_insert_with(|| service.key());
        }
    }
    by_address
}

/// Whether the Node's primary may be an allowed address pair or on a subport, or its annotation may name either.
fn rests_on_ports(case: &Case<'_>) -> bool {
    let is_unlisted = primary_of(case.node.addresses, None).is_some_and(|ip| case.machine.network_of(ip).is_none());
    let names_a_port = case.node.prefer.is_some_and(|list| list.contains("subnet") || list.contains("nic"));
    case.node.initialised && (is_unlisted || names_a_port)
}

fn skip_what_the_listing_lacks(gaps: Gaps, unjudged: &[Case<'_>], report: &mut Report) {
    if gaps.ports {
        report.skip(Check::Ports(FirstFew::of(unjudged.iter().map(|case| case.node.name))), NOT_LISTED);
    }
    if gaps.address_kinds {
        report.skip(Check::Guesses, NOT_LISTED);
    }
    if gaps.nic_order {
        report.skip(Check::NicOrder, MAY_BE_SORTED);
    }
}

fn peers_choices(cases: &[Case<'_>], policy: &Policy, fleet: &Fleet, selectors: &Selectors) -> ByPrimary<PeersChoice> {
    let peers = Peers::count(cases, selectors);
    let mut choices = ByPrimary::new();
    for (position, case) in cases.iter().enumerate() {
        for family in Family::BOTH {
            let Some(mut choice) = peers.choice(case, family, selectors) else { continue };
            if Some(choice.ip) != primary(&case.fresh, family) {
                choice.ip = best_on_network(case, &choice, policy, fleet).unwrap_or(choice.ip);
            }
            choices.insert((position, family), choice);
        }
    }
    choices
}

/// The machine may have several addresses on the peers' network.
fn best_on_network(case: &Case<'_>, choice: &PeersChoice, policy: &Policy, fleet: &Fleet) -> Option<IpAddr> {
    let preferring = policy.preferring(policy.preferred().into_iter().chain(Selector::parse(&choice.selector).ok()));
    let best = primary(&decide(&as_new(&case.node), case.machine, &preferring, fleet), Family::of(choice.ip))?;
    (case.place(best)?.position == case.place(choice.ip)?.position).then_some(best)
}

fn uninitialised_findings(case: &Case<'_>) -> Vec<Finding> {
    let cause = match &case.planned.outcome {
        Outcome::Refuse(refusal) => Some(Blocker::Refused(refusal.clone())),
        Outcome::Hold(hold) => Some(Blocker::Held(hold.clone())),
        Outcome::Publish(addresses) => primary_of(addresses, None).map(|would_get| Blocker::NoController { would_get }),
    };
    Vec::from_iter(cause.map(|cause| Finding::Uninitialised { age: case.node.age, cause }))
}

fn initialised_findings(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if primary_of(case.node.addresses, None).is_none() {
        findings.push(Finding::NoAddress);
    }
    match &case.planned.outcome {
        Outcome::Refuse(refusal) => findings.push(Finding::Refused(refusal.clone())),
        // A machine that is switched off has no addresses to report.
        Outcome::Hold(_) if case.machine.stopped => {}
        Outcome::Hold(hold) => findings.push(Finding::Held(hold.clone())),
        Outcome::Publish(_) => findings.extend(case.planned.moves.iter().cloned().map(Finding::WouldMove)),
    }
    findings
}

/// The guesses behind a primary, and the warnings about rules that only some Nodes have.
fn warnings(case: &Case<'_>, kept: &[IpAddr], gaps: Gaps) -> Vec<Finding> {
    let guessed_by = if case.node.initialised { case.best_informed() } else { &case.planned };
    let is_a_guess = |warning: &&Warning| match warning {
        // Among IPv6 addresses, the subnet's mode would settle it.
        Warning::Guess { chosen, .. } if gaps.address_kinds || (gaps.ports && chosen.is_ipv6()) => false,
        Warning::Guess { chosen, .. } => !case.node.initialised || kept.contains(chosen),
        _ => false,
    };
    let is_about_a_rule = |warning: &&Warning| match warning {
        Warning::PreferUnmatched { .. } => case.node.prefer.is_some_and(|list| !list.trim().is_empty()),
        Warning::RulesUnmatched { .. } | Warning::AmbiguousNetwork { .. } => true,
        _ => false,
    };
    let guesses = guessed_by.warnings.iter().filter(is_a_guess);
    guesses.chain(case.planned.warnings.iter().filter(is_about_a_rule)).cloned().map(Finding::Warned).collect()
}

/// The primaries that an initialised Node has, and that Mooring would leave.
fn kept_primaries(case: &Case<'_>) -> Vec<IpAddr> {
    let kept =
        |family| primary_of(case.node.addresses, Some(family)).filter(|&ip| primary(&case.planned, family) == Some(ip));
    Family::BOTH.into_iter().filter(|_| case.node.initialised).filter_map(kept).collect()
}

/// Mooring keeps a working primary even if it was badly chosen, so this compares it with what a new Node would get and
/// with what its peers have. It gives the address that the Node should have, and why.
fn misplacement(
    case: &Case<'_>,
    kept: IpAddr,
    peers: Option<&PeersChoice>,
    services: &ServicesByAddress,
    gaps: Gaps,
) -> Option<(IpAddr, Misplacement)> {
    let decision = case.best_informed();
    let fresh = primary(decision, Family::of(kept))?;
    let network = |ip| case.machine.network_of(ip);
    if fresh == kept {
        // Of two Nodes that differ, either may be the odd one.
        let peers = peers.filter(|peers| peers.ip != kept && peers.standing.leading_nodes > 1)?;
        let own = network(kept)?;
        let why = Misplacement::DiffersFromPeers {
            // Where one name covers both, the selector tells them apart.
            peers_network: network(peers.ip).filter(|theirs| *theirs != own).unwrap_or_else(|| peers.selector.clone()),
            network: own,
            peers: peers.standing.leading_nodes,
        };
        return Some((peers.ip, why));
    }
    match &candidate(decision, kept)?.reason {
        Reason::Lost { test: Test::NotVip(suspicion), .. } => {
            let service = services.get(&kept).cloned();
            Some((fresh, service.map_or(Misplacement::LooksLikeVip(*suspicion), Misplacement::IsServiceAddress)))
        }
        // That the Node works with its present address is better evidence than a guess against it.
        Reason::Lost { to, test } if *to == fresh && test.is_guess() => None,
        _ if gaps.nic_order && loses_by_nic_order(case, kept, fresh) => None,
        _ => {
            // The networks' names say most at a glance. Where they do not tell the two apart, the reason must.
            let difference = match (network(kept), network(fresh)) {
                (Some(present), Some(fresh)) if present != fresh => Difference::Networks { present, fresh },
                _ => Difference::Reason(candidate(decision, fresh)?.reason.clone()),
            };
            Some((peers.map_or(fresh, |peers| peers.ip), Misplacement::DiffersFromFresh { fresh, difference }))
        }
    }
}
