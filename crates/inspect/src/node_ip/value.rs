//! The addresses for `--node-ip`, or why the host has none that will do.

use std::net::IpAddr;

use mooring_core::{AddressState, Candidate, Family, Hold, Machine, Outcome, Verdict};

use super::ranking::Ranking;

#[derive(Debug, PartialEq, Eq)]
pub struct Unmet {
    pub problem: String,
    pub fix: &'static str,
}

/// The addresses as kubelet's flag takes them.
pub fn flag_value(ips: &[IpAddr]) -> String {
    ips.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

pub(super) fn of(ranking: &Ranking<'_>) -> Result<Vec<IpAddr>, Unmet> {
    let question = ranking.question;
    check_earlier_choice(ranking)?;
    if let Outcome::Refuse(refusal) = &ranking.decision.outcome {
        return Err(Unmet { problem: refusal.problem(), fix: "bring up the right interface, or change that setting" });
    }
    let mut ips: Vec<IpAddr> = ranking.primaries().map(|candidate| candidate.ip).collect();
    let Some(&first) = ips.first() else {
        return Err(Unmet {
            problem: "No interface that counts has an address that may be the InternalIP".to_owned(),
            fix: "see why with --explain, allow time with --wait, or name a device with --node-ips nic=NAME",
        });
    };
    if let Some(target) = question.toward
        && !question.earlier.contains(&first)
    {
        check_toward(ranking, target, Family::of(first))?;
    }
    let wants_pair = question.wants_pair();
    if wants_pair && ips.len() < 2 {
        let missing = if first.is_ipv4() { Family::V6 } else { Family::V4 };
        return Err(Unmet {
            problem: format!("Both families are asked for, but beside {first} there is no eligible {missing} address"),
            fix: "see why with --explain, allow time with --wait, or ask for one family",
        });
    }
    // A pair that the file holds stays a pair.
    if !wants_pair && question.earlier.len() < 2 {
        ips.truncate(1);
    }
    Ok(ips)
}

/// An earlier choice that may be on its way back must not be replaced.
fn check_earlier_choice(ranking: &Ranking<'_>) -> Result<(), Unmet> {
    let fix = "bring it back or allow time with --wait; to choose another, run once with --fresh";
    if let Some(ip) = ranking.question.earlier.iter().find(|&&ip| is_tentative(&ranking.machine, ip)) {
        return Err(Unmet {
            problem: format!("The earlier choice {ip} has not passed duplicate address detection"),
            fix,
        });
    }
    if let Outcome::Hold(Hold::Partial { ip, nic, .. }) = &ranking.decision.outcome {
        let problem = format!("The earlier choice {ip} is missing, and {nic} has no such address yet");
        return Err(Unmet { problem, fix });
    }
    Ok(())
}

fn is_tentative(machine: &Machine, ip: IpAddr) -> bool {
    let mut addresses = machine.nics.iter().flat_map(|nic| &nic.addresses);
    addresses.any(|address| address.ip == ip && address.state == AddressState::Tentative)
}

/// Another interface must not stand in for the one that routes to the target.
fn check_toward(ranking: &Ranking<'_>, target: IpAddr, family: Family) -> Result<(), Unmet> {
    let Some(name) = ranking.host.interface_toward() else {
        let fix = "check --toward, or allow time with --wait";
        return Err(Unmet { problem: format!("There is no route to {target}"), fix });
    };
    let is_eligible_there = |candidate: &Candidate| {
        let may_be_internal = !matches!(candidate.verdict, Verdict::Excluded | Verdict::External);
        let is_there = ranking.nic_of(candidate).is_some_and(|nic| nic.name == name);
        may_be_internal && is_there && Family::of(candidate.ip) == family
    };
    if ranking.decision.candidates.iter().any(is_eligible_there) {
        return Ok(());
    }
    Err(Unmet {
        problem: format!("{name} routes to {target}, but has no eligible address other than that one"),
        fix: "see why with --explain; if that is this host's own address, give --toward a neighbour's",
    })
}
