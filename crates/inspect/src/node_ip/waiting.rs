//! Signs that a host's network is still coming up, so that a value that would do may yet be bettered.

use std::net::IpAddr;

use mooring_core::{AddressState, Family, MoveCause, Nic, NicKind, Reason, Test, Warning};

use super::ranking::{Ranking, has_routable, is_routable};

pub(super) fn reason_to_wait(ranking: &Ranking<'_>, ips: &[IpAddr]) -> Option<String> {
    let Ranking { question, decision, .. } = ranking;
    if ips == question.earlier {
        return None;
    }
    if let Some(gone) = decision.moves.iter().find(|moved| moved.cause == MoveCause::LeftMachine) {
        return Some(format!("The earlier choice {} is missing", gone.from));
    }
    if decision.warnings.iter().any(|warning| matches!(warning, Warning::PreferUnmatched { .. })) {
        return Some("No eligible address matches the preference".to_owned());
    }
    if let Some(ip) = tentative_rival(ranking, ips) {
        return Some(format!("{ip} has not passed duplicate address detection"));
    }
    let first = ranking.primaries().next()?;
    let operator_chose = question.toward.is_some() || matches!(first.reason, Reason::Won { test: Test::Order(_), .. });
    if operator_chose {
        return None;
    }
    // A router advertisement often arrives before the DHCP lease.
    if first.ip.is_ipv6() && !question.policy_sets_families() && !has_routable(ranking.nic_of(first)?, Family::V4) {
        return Some(format!("{} leads only for lack of an IPv4 address", first.ip));
    }
    unready_interface(ranking, Family::of(first.ip))
}

/// An address of a chosen family that could win once it has passed duplicate address detection.
fn tentative_rival(ranking: &Ranking<'_>, chosen: &[IpAddr]) -> Option<IpAddr> {
    let addresses = uplinks(ranking).filter(|nic| !nic.disconnected).flat_map(|nic| &nic.addresses);
    let mut tentative = addresses.filter(|address| address.state == AddressState::Tentative).map(|address| address.ip);
    tentative.find(|&ip| is_routable(ip) && chosen.iter().any(|&each| Family::of(each) == Family::of(ip)))
}

/// An interface that could win once it has an address: the default route's or, with no such route, any.
fn unready_interface(ranking: &Ranking<'_>, family: Family) -> Option<String> {
    if let Some(name) = ranking.host.default_interface(family) {
        let lacks_address = uplinks(ranking).any(|nic| nic.name == name && !has_routable(nic, family));
        return lacks_address.then(|| format!("{name} has the default route, but no {family} address"));
    }
    let nic = uplinks(ranking).find(|nic| nic.disconnected || !has_routable(nic, family))?;
    Some(format!("There is no default route, and {} is down or has no {family} address", nic.name))
}

fn uplinks<'a>(ranking: &'a Ranking<'_>) -> impl Iterator<Item = &'a Nic> {
    ranking.machine.nics.iter().filter(|nic| nic.kind == NicKind::Machine)
}
