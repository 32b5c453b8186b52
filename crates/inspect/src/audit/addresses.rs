//! The check of each Node's addresses against its machine.

use std::net::IpAddr;

use mooring_core::{Candidate, Family, Fleet, Machine, Outcome, Reason, Test, Warning, primary_of};

use super::advisor::{Advisor, Policies};
use super::case::{Case, ServicesByAddress};
use super::finding::{Blocker, Difference, Finding};
use super::report::Report;
use crate::decisions::{candidate, primary};
use crate::snapshot::{Lookup, Service, Snapshot};

pub(super) fn check(snapshot: &Snapshot<'_>, policies: &Policies<'_>, report: &mut Report) {
    let services = services_by_address(snapshot.services.as_deref().unwrap_or_default());
    let mut fleet = fleet_without_gone_machines(snapshot);
    let mut cases = Vec::new();
    for (node, machine) in snapshot.found() {
        cases.push(Case::new(node, machine, policies.effective, &mut fleet, snapshot.known_api_endpoints(), &services));
    }
    let mut advisor = Advisor::new(&cases, policies, &fleet);
    for case in &cases {
        let findings = match case.node.initialised {
            true => initialised_findings(case, &services, &mut advisor),
            false => uninitialised_findings(case),
        };
        for finding in findings {
            report.add(case.node.name, finding);
        }
    }
    report.suggested_policy = advisor.into_suggestion();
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

fn uninitialised_findings(case: &Case<'_>) -> Vec<Finding> {
    let cause = match &case.planned.outcome {
        Outcome::Refuse(refusal) => Some(Blocker::Refused(refusal.clone())),
        Outcome::Hold(hold) => Some(Blocker::Held(hold.clone())),
        Outcome::Publish(addresses) => primary_of(addresses, None).map(|would_get| Blocker::NoController { would_get }),
    };
    let mut findings = Vec::from_iter(cause.map(|cause| Finding::Uninitialised { age: case.node.age, cause }));
    let guesses = case.planned.warnings.iter().filter(|warning| matches!(warning, Warning::Guess { .. }));
    findings.extend(guesses.cloned().map(Finding::Guessed));
    findings
}

fn initialised_findings(case: &Case<'_>, services: &ServicesByAddress, advisor: &mut Advisor<'_>) -> Vec<Finding> {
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
    for family in Family::BOTH {
        if let Some(present) = primary_of(case.node.addresses, Some(family))
            && primary(&case.planned, family) == Some(present)
        {
            findings.extend(check_kept_primary(case, present, services, advisor));
        }
    }
    findings
}

/// Mooring keeps a working primary even if it was badly chosen, so this compares it with what a new Node would get.
fn check_kept_primary(
    case: &Case<'_>,
    kept: IpAddr,
    services: &ServicesByAddress,
    advisor: &mut Advisor<'_>,
) -> Option<Finding> {
    let fresh = case.best_informed();
    let better = primary(fresh, Family::of(kept))?;
    if better == kept {
        let chose_it = |warning: &&Warning| matches!(warning, Warning::Guess { chosen, .. } if *chosen == kept);
        return fresh.warnings.iter().find(chose_it).cloned().map(Finding::Guessed);
    }
    match &candidate(fresh, kept)?.reason {
        Reason::Lost { test: Test::NotVip(suspicion), .. } => {
            let move_by = advisor.move_off(kept, better);
            Some(match services.get(&kept).cloned() {
                Some(service) => Finding::IsServiceAddress { primary: kept, service, better, move_by },
                None => Finding::LooksLikeVip { primary: kept, suspicion: *suspicion, better, move_by },
            })
        }
        // That the Node works with its present address is better evidence than a guess against it.
        Reason::Lost { to, test } if *to == better && test.is_guess() => None,
        _ => Some(Finding::DiffersFromFresh {
            primary: kept,
            better,
            difference: difference(case, kept, candidate(fresh, better)?),
            remedy: advisor.reconcile(case, kept, better),
        }),
    }
}

/// The networks' names say most at a glance. Where they do not tell the two apart, the reason must.
fn difference(case: &Case<'_>, kept: IpAddr, better: &Candidate) -> Difference {
    match (case.network(kept), case.network(better.ip)) {
        (Some(old), Some(new)) if old != new => {
            Difference::Networks { present: old.to_owned(), better: new.to_owned() }
        }
        _ => Difference::Reason(better.reason.clone()),
    }
}
