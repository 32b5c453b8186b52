//! The decision for one Node: which addresses it gets, or why it is left alone.

mod compose;
mod fallback;
mod names;
mod rank;
mod roles;
mod steady;

use std::net::IpAddr;

use compose::Choice;
use roles::Entrant;

use crate::policy::Effective;
use crate::selector::Place;
use crate::{
    Address, Decision, Exclusion, Fleet, Hold, Machine, Node, Outcome, Policy, Reason, Refusal, Selector, Warning,
    parse_pin,
};

/// Everything that one decision rests on.
struct Facts<'a> {
    node: &'a Node<'a>,
    machine: &'a Machine,
    policy: Effective,
    fleet: &'a Fleet,
    pins: Vec<IpAddr>,
}

/// An address that is on none of the machine's NICs: an access IP, or an accepted pin that the cloud does not list.
struct Extra {
    address: Address,
    nic: Option<usize>,
    unseen_pin: bool,
}

/// Chooses a Node's addresses.
pub fn decide(node: &Node<'_>, machine: &Machine, policy: &Policy, fleet: &Fleet) -> Decision {
    let policy = match Effective::new(policy, node, machine) {
        Ok(policy) => policy,
        Err(refusal) => {
            // The candidates are still worth showing.
            let unannotated = decide(&Node { prefer: None, ..*node }, machine, policy, fleet);
            return Decision {
                outcome: Outcome::Refuse(refusal),
                moves: Vec::new(),
                warnings: Vec::new(),
                ..unannotated
            };
        }
    };
    let mut facts = Facts { node, machine, policy, fleet, pins: Vec::new() };
    facts.policy.fallback_families = fallback::families(&facts);
    let access_ip = |&ip| Extra { address: Address { public: true, ..Address::new(ip) }, nic: None, unseen_pin: false };
    let mut extras: Vec<Extra> = machine.public_addresses.iter().map(access_ip).collect();
    let pin_refusal = match accept_pins(&facts) {
        Ok((pins, unseen)) => {
            facts.pins = pins;
            extras.extend(unseen);
            None
        }
        Err(refusal) => Some(refusal),
    };

    let entrants = roles::entrants(&facts, &extras);
    let choice = Choice::new(&facts, &entrants);
    let candidates = choice.candidates();
    let outcome = outcome(&facts, &entrants, &choice, pin_refusal);
    let mut decision = Decision { outcome, candidates, warnings: ambiguous_networks(&facts), moves: Vec::new() };
    if let Outcome::Publish(addresses) = &decision.outcome {
        decision.moves = steady::moves(&facts, &choice, &decision.candidates, addresses);
        decision.warnings.extend(choice_warnings(&facts, &entrants, &choice));
        decision.warnings.extend(fallback::warnings(&facts, &choice));
        decision.warnings.extend(names::warnings(&facts));
    }
    decision.warnings.extend(machine.notes.iter().cloned().map(Warning::Provider));
    decision
}

/// Checks each pin against every address of the machine, before any filter.
fn accept_pins(facts: &Facts<'_>) -> Result<(Vec<IpAddr>, Vec<Extra>), Refusal> {
    let Facts { node, machine, .. } = facts;
    let pins = node.pin.map(parse_pin).transpose()?.unwrap_or_default();
    let mut unseen = Vec::new();
    for &pin in &pins {
        if let Some(why) = roles::scope_exclusion(pin) {
            return Err(Refusal::UnusablePin { pin, why });
        }
        let listed = machine.nics.iter().flat_map(|nic| &nic.addresses).any(|address| address.ip == pin);
        if listed || machine.public_addresses.contains(&pin) {
            continue;
        }
        let nic = machine.nics.iter().position(|nic| nic.pinnable.iter().any(|range| range.contains(&pin)));
        // The cloud does not vouch for this address, so a kubelet could name any: it must not take another's.
        if let Some(holder) = facts.fleet.other_holder(pin, node.name) {
            return Err(Refusal::PinTaken { pin, by: holder.to_owned(), addresses: machine.usable_ips() });
        }
        if nic.is_none() && !facts.policy.trusts_pin(pin) {
            return Err(Refusal::PinNotOnMachine { pin, addresses: machine.usable_ips() });
        }
        unseen.push(Extra { address: Address::new(pin), nic, unseen_pin: true });
    }
    Ok((pins, unseen))
}

fn outcome(facts: &Facts<'_>, entrants: &[Entrant<'_>], choice: &Choice<'_>, pin_refusal: Option<Refusal>) -> Outcome {
    let hold = match &pin_refusal {
        None => steady::hold(facts, choice),
        Some(Refusal::PinNotOnMachine { pin, .. }) => steady::hold_for_missing_pin(facts, *pin),
        Some(_) => None,
    };
    if let Some(hold) = hold {
        return Outcome::Hold(hold);
    }
    if let Some(refusal) = pin_refusal {
        return Outcome::Refuse(refusal);
    }
    let addresses = choice.addresses();
    let has_ip = addresses.iter().any(|entry| entry.ip().is_some());
    let by_policy = |entrant: &Entrant<'_>| Some((entrant.ip(), entrant.policy_exclusion()?.clone()));
    let mut ruled_out: Vec<(IpAddr, Exclusion)> = entrants.iter().filter_map(by_policy).collect();
    ruled_out.sort_by_key(|(ip, _)| *ip);
    // ExternalIPs alone will do only where the machine has nothing else, or the pin asks for one.
    let external_suffices = !facts.pins.is_empty() || ruled_out.is_empty();
    if choice.leader().is_some() || (has_ip && external_suffices) {
        steady::hold_for_taken_primary(facts, &addresses).map_or(Outcome::Publish(addresses), Outcome::Hold)
    } else if ruled_out.is_empty() {
        Outcome::Hold(Hold::NoAddress { agent: facts.machine.guest_agent })
    } else {
        Outcome::Refuse(Refusal::NothingEligible { ruled_out })
    }
}

fn choice_warnings(facts: &Facts<'_>, entrants: &[Entrant<'_>], choice: &Choice<'_>) -> Vec<Warning> {
    let overridden = |entrant: &Entrant<'_>| {
        Some(Warning::PinOverrides { pin: entrant.ip(), exclusion: entrant.overridden.clone()? })
    };
    let mut warnings: Vec<Warning> = entrants.iter().filter_map(overridden).collect();
    for (chosen, reason) in choice.primary_reasons() {
        if let Reason::Won { over, test } = reason
            && test.is_guess()
        {
            warnings.push(Warning::Guess { chosen, over, test });
        }
    }
    let prefer = &facts.policy.prefer;
    let matched = |entrant: &Entrant<'_>| entrant.is_eligible() && prefer.position(entrant.place).is_some();
    if prefer.ours && !prefer.rules.is_empty() && facts.pins.is_empty() && !entrants.iter().any(matched) {
        warnings.push(Warning::PreferUnmatched { rules: prefer.rules.clone() });
    }
    warnings
}

fn ambiguous_networks(facts: &Facts<'_>) -> Vec<Warning> {
    let by_network = |selector: &Selector| matches!(selector, Selector::Network(_) | Selector::NetworkExact(_));
    let mut warnings = Vec::new();
    for rule in facts.policy.all_rules().filter(|rule| by_network(&rule.selector)) {
        let nics =
            facts.machine.nics.iter().enumerate().filter(|(position, nic)| rule.selector.matches_nic(*position, nic));
        let mut ids: Vec<String> =
            nics.filter_map(|(_, nic)| Some(nic.network.as_ref()?.identity().to_owned())).collect();
        ids.sort_unstable();
        ids.dedup();
        if ids.len() > 1 {
            warnings.push(Warning::AmbiguousNetwork { rule: rule.clone(), ids });
        }
    }
    warnings
}

impl Extra {
    fn place<'a>(&'a self, machine: &'a Machine) -> Place<'a> {
        Place { nic: self.nic.map(|position| (position, &machine.nics[position])), address: &self.address }
    }
}
