//! What the operator should hear about a value.

use std::net::IpAddr;

use mooring_core::{Candidate, Family, Reason, Test, Warning};

use super::question::Question;
use super::ranking::Ranking;
use super::value::{self, flag_value};

pub(super) fn of(ranking: &Ranking<'_>, ips: &[IpAddr], reason_to_wait: Option<&str>) -> Vec<String> {
    let decision = &ranking.decision;
    let mut warnings: Vec<String> = decision.moves.iter().map(ToString::to_string).collect();
    warnings.extend(decision.warnings.iter().filter_map(|warning| reword_for_host(warning, ips)));
    // A move or a warning of the decision already says why waiting might have helped.
    if warnings.is_empty() {
        warnings.extend(reason_to_wait.map(str::to_owned));
    }
    for chosen in ranking.primaries().filter(|candidate| ips.contains(&candidate.ip)) {
        let ip = chosen.ip;
        if let Some(nic) = ranking.nic_of(chosen).filter(|nic| nic.disconnected) {
            warnings.push(format!("{ip} is kept although {} is down", nic.name));
        }
        if ips.first() == Some(&ip) && won_by_interface_index(ranking, chosen) {
            warnings.push(format!(
                "There is no default route, so choosing {ip} was a guess. Fix: give --toward or --node-ips"
            ));
        }
    }
    if ips == ranking.question.earlier {
        warnings.extend(differs_from_fresh(ranking, ips));
    }
    warnings
}

/// The controller's fix for a guess is to set `--node-ip`, which is no help to the program that sets it.
fn reword_for_host(warning: &Warning, ips: &[IpAddr]) -> Option<String> {
    match warning {
        Warning::Guess { chosen, .. } if !ips.contains(chosen) => None,
        Warning::Guess { chosen, over, .. } => Some(format!(
            "Choosing {chosen} over {over} was a guess. \
             Fix: rule out the one that is not this host's own, as in --node-ips '!{over}'"
        )),
        other => Some(other.to_string()),
    }
}

/// With no route to put one NIC first, their order is only the kernel's numbering.
fn won_by_interface_index(ranking: &Ranking<'_>, chosen: &Candidate) -> bool {
    let has_default_route = Family::BOTH.into_iter().any(|family| ranking.host.default_interface(family).is_some());
    let won_by_nic_order = matches!(chosen.reason, Reason::Won { test: Test::NicOrder, .. });
    won_by_nic_order && !has_default_route && ranking.question.toward.is_none()
}

fn differs_from_fresh(ranking: &Ranking<'_>, kept: &[IpAddr]) -> Option<String> {
    let without_file = Question { earlier: &[], dual_stack: kept.len() == 2, ..*ranking.question };
    let fresh = value::of(&Ranking::new(&without_file, ranking.host)).ok()?;
    (fresh != kept).then(|| {
        format!("The earlier choice {} is kept; --fresh would choose {}", flag_value(kept), flag_value(&fresh))
    })
}
