//! From one reading of the host to a value, and whether waiting may bring a better one.

use std::net::IpAddr;
use std::sync::Arc;

use mooring_core::{
    AddressState, Candidate, Decision, Family, Hold, Machine, MoveCause, Nic, NicKind, Outcome, Reason, Test, Verdict,
    Warning,
};
use mooring_host::{Host, View};

use super::wishes::{Families, Wishes};

pub(super) struct Question<'a> {
    pub wishes: Wishes<'a>,
    pub toward: Option<IpAddr>,
    pub dual_stack: bool,
    /// The choice that the environment file holds.
    pub earlier: &'a [IpAddr],
}

pub(super) struct Choice {
    pub machine: Machine,
    pub decision: Decision,
    pub result: Result<Vec<IpAddr>, Unmet>,
    pub warnings: Vec<String>,
    /// Why a value that would do may yet be bettered.
    doubt: Option<String>,
}

pub(super) struct Unmet {
    pub problem: String,
    pub fix: String,
}

impl Choice {
    /// What `--wait` waits out.
    pub fn awaited(&self) -> Option<&str> {
        self.result.as_ref().err().map(|unmet| unmet.problem.as_str()).or(self.doubt.as_deref())
    }
}

impl Question<'_> {
    pub fn answer(&self, host: &Host) -> Choice {
        let (machine, decision) = self.decide(host);
        let result = self.value(host, &machine, &decision);
        let mut choice = Choice { machine, decision, result, warnings: Vec::new(), doubt: None };
        if let Ok(ips) = choice.result.as_deref() {
            choice.doubt = self.doubt(host, &choice, ips);
            choice.warnings = self.warnings(host, &choice, ips);
        }
        choice
    }

    fn decide(&self, host: &Host) -> (Machine, Decision) {
        let decide_with = |ipv6_first| {
            let mut machine = host.machine(&View { ipv6_first, in_use: self.earlier });
            for nic in machine.nics.iter_mut().filter(|nic| nic.kind == NicKind::Guest && self.wishes.names(nic)) {
                nic.kind = NicKind::Machine;
            }
            if self.earlier.is_empty() && self.routes_ask_for_ipv6(host, &machine) {
                Arc::make_mut(&mut machine.stock_rules).families = vec![Family::V6, Family::V4];
            }
            let decision = self.wishes.decide(&machine, self.earlier);
            (machine, decision)
        };
        // Whose default route counts depends on the leading family, which only the decision tells.
        let first = decide_with(false);
        if primaries(&first.1).next().is_some_and(|leader| leader.ip.is_ipv6()) { decide_with(true) } else { first }
    }

    fn routes_ask_for_ipv6(&self, host: &Host, machine: &Machine) -> bool {
        let only_ipv6_leads_out = || {
            host.default_interface(Family::V4).is_none()
                && host.default_interface(Family::V6).is_some()
                && machine.nics.first().is_some_and(|nic| !has_routable(nic, Family::V4))
        };
        self.toward.map_or_else(only_ipv6_leads_out, |ip| ip.is_ipv6())
    }

    fn value(&self, host: &Host, machine: &Machine, decision: &Decision) -> Result<Vec<IpAddr>, Unmet> {
        const RETURN: &str = "bring it back or allow time with --wait; to choose another, run once with --fresh";
        let is_tentative = |ip: IpAddr| {
            let mut addresses = machine.nics.iter().flat_map(|nic| &nic.addresses);
            addresses.any(|address| address.ip == ip && address.state == AddressState::Tentative)
        };
        if let Some(ip) = self.earlier.iter().find(|&&ip| is_tentative(ip)) {
            return unmet(format!("The earlier choice {ip} has not passed duplicate address detection"), RETURN);
        }
        match &decision.outcome {
            Outcome::Refuse(refusal) => {
                return unmet(refusal.problem(), "bring up the right interface, or change that setting");
            }
            Outcome::Hold(Hold::Partial { ip, nic, .. }) => {
                return unmet(format!("The earlier choice {ip} is missing, and {nic} has no such address yet"), RETURN);
            }
            Outcome::Hold(_) | Outcome::Publish(_) => {}
        }
        let mut ips: Vec<IpAddr> = primaries(decision).map(|candidate| candidate.ip).collect();
        let Some(&leader) = ips.first() else {
            return unmet(
                "No interface that counts has an address that may be the InternalIP",
                "see why with --explain, allow time with --wait, or name a device with --node-ips nic=NAME",
            );
        };
        if !self.earlier.contains(&leader) {
            self.check_toward(host, machine, decision)?;
        }
        let wants_pair = self.dual_stack || self.wishes.families() == Families::Both;
        if wants_pair && ips.len() < 2 {
            let missing = if leader.is_ipv4() { Family::V6 } else { Family::V4 };
            return unmet(
                format!("Both families are asked for, but beside {leader} there is no eligible {missing} address"),
                "see why with --explain, allow time with --wait, or ask for one family",
            );
        }
        // A pair that the file holds stays a pair.
        if !wants_pair && self.earlier.len() < 2 {
            ips.truncate(1);
        }
        Ok(ips)
    }

    /// Another interface must not stand in for the one that was asked for.
    fn check_toward(&self, host: &Host, machine: &Machine, decision: &Decision) -> Result<(), Unmet> {
        let Some(target) = self.toward else { return Ok(()) };
        let Some(name) = host.interface_toward() else {
            return unmet(format!("There is no route to {target}"), "check --toward, or allow time with --wait");
        };
        let eligible_there = |candidate: &Candidate| {
            !matches!(candidate.verdict, Verdict::Excluded | Verdict::External)
                && candidate.nic.is_some_and(|position| machine.nics[position].name == name)
        };
        let family = primaries(decision).next().map(|leader| Family::of(leader.ip));
        if decision.candidates.iter().any(|each| eligible_there(each) && Some(Family::of(each.ip)) == family) {
            return Ok(());
        }
        unmet(
            format!("{name} routes to {target}, but has no eligible address other than that one"),
            "see why with --explain; if that is this host's own address, give --toward a neighbour's",
        )
    }

    fn doubt(&self, host: &Host, choice: &Choice, ips: &[IpAddr]) -> Option<String> {
        let Choice { machine, decision, .. } = choice;
        if ips == self.earlier {
            return None;
        }
        if let Some(gone) = decision.moves.iter().find(|moved| moved.cause == MoveCause::LeftMachine) {
            return Some(format!("The earlier choice {} is missing", gone.from));
        }
        if decision.warnings.iter().any(|warning| matches!(warning, Warning::PreferUnmatched { .. })) {
            return Some("No eligible address matches the preference".to_owned());
        }
        let nics = || machine.nics.iter().filter(|nic| nic.kind == NicKind::Machine);
        let mut addresses = nics().filter(|nic| !nic.disconnected).flat_map(|nic| &nic.addresses);
        let could_be_chosen = |ip: IpAddr| is_routable(ip) && ips.iter().any(|each| each.is_ipv4() == ip.is_ipv4());
        if let Some(address) = addresses.find(|each| each.state == AddressState::Tentative && could_be_chosen(each.ip))
        {
            return Some(format!("{} has not passed duplicate address detection", address.ip));
        }
        let leader = primaries(decision).next()?;
        let family = Family::of(leader.ip);
        if self.toward.is_some() || matches!(leader.reason, Reason::Won { test: Test::Order(_), .. }) {
            return None;
        }
        // A router advertisement often arrives before the DHCP lease.
        if family == Family::V6
            && self.wishes.families() == Families::Unset
            && !machine.nics.get(leader.nic?).is_some_and(|nic| has_routable(nic, Family::V4))
        {
            return Some(format!("{} leads only for lack of an IPv4 address", leader.ip));
        }
        match host.default_interface(family) {
            Some(name) => nics()
                .find(|nic| nic.name == name && !has_routable(nic, family))
                .map(|_| format!("{name} has the default route, but no {family} address")),
            None => nics()
                .find(|nic| nic.disconnected || !has_routable(nic, family))
                .map(|nic| format!("There is no default route, and {} is down or has no {family} address", nic.name)),
        }
    }

    fn warnings(&self, host: &Host, choice: &Choice, ips: &[IpAddr]) -> Vec<String> {
        let Choice { machine, decision, .. } = choice;
        let mut warnings: Vec<String> = decision.moves.iter().map(ToString::to_string).collect();
        for warning in &decision.warnings {
            match warning {
                Warning::Guess { chosen, .. } if !ips.contains(chosen) => {}
                Warning::Guess { chosen, over, .. } => warnings.push(format!(
                    "Choosing {chosen} over {over} was a guess. \
                     Fix: rule out the one that is not this host's own, as in --node-ips '!{over}'"
                )),
                other => warnings.push(other.to_string()),
            }
        }
        if warnings.is_empty() {
            warnings.extend(choice.doubt.clone());
        }
        for chosen in primaries(decision).filter(|candidate| ips.contains(&candidate.ip)) {
            let nic = chosen.nic.map(|position| &machine.nics[position]);
            let down = nic.filter(|nic| nic.disconnected);
            warnings.extend(down.map(|nic| format!("{} is kept although {} is down", chosen.ip, nic.name)));
            let by_index = matches!(chosen.reason, Reason::Won { test: Test::NicOrder, .. })
                && self.toward.is_none()
                && [Family::V4, Family::V6].iter().all(|&family| host.default_interface(family).is_none());
            if by_index && chosen.ip == ips[0] {
                warnings.push(format!(
                    "There is no default route, so choosing {} was a guess. Fix: give --toward or --node-ips",
                    chosen.ip
                ));
            }
        }
        if ips == self.earlier {
            let pair = ips.len() == 2;
            let fresh = Question { earlier: &[], dual_stack: pair, ..*self }.answer(host).result;
            if let Some(fresh) = fresh.ok().filter(|fresh| fresh != ips) {
                let (kept, fresh) = (comma_list(ips), comma_list(&fresh));
                warnings.push(format!("The earlier choice {kept} is kept; --fresh would choose {fresh}"));
            }
        }
        warnings
    }
}

pub(super) fn comma_list(ips: &[IpAddr]) -> String {
    ips.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// The leading family's first.
fn primaries(decision: &Decision) -> impl Iterator<Item = &Candidate> {
    decision.candidates.iter().filter(|candidate| candidate.verdict == Verdict::Primary)
}

fn has_routable(nic: &Nic, family: Family) -> bool {
    nic.addresses.iter().any(|address| Family::of(address.ip) == family && is_routable(address.ip))
}

fn is_routable(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_unicast_link_local(),
    }
}

fn unmet<T>(problem: impl Into<String>, fix: &str) -> Result<T, Unmet> {
    Err(Unmet { problem: problem.into(), fix: fix.to_owned() })
}
