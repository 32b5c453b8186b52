//! The decision for one Node: which addresses it gets, or why it is left alone.

mod compose;
mod facts;
mod fallback;
mod names;
mod rank;
mod roles;
mod selection;
mod steady;
mod verdicts;

use std::net::IpAddr;

use compose::Choice;
pub(crate) use facts::Kept;
use facts::{Extra, Facts};
use roles::Classified;
pub(crate) use steady::changed_primaries;

use crate::policy::Effective;
use crate::{
    Decision, Exclusion, Fleet, Hold, Machine, Node, Outcome, Policy, Reason, Refusal, Selector, Warning, parse_pin,
};

/// Chooses a Node's addresses.
pub fn decide(node: &Node<'_>, machine: &Machine, policy: &Policy, fleet: &Fleet) -> Decision {
    choose(node, machine, policy, fleet, None)
}

/// Chooses the addresses of a Node whose chosen move is held.
pub(crate) fn decide_keeping(
    node: &Node<'_>,
    machine: &Machine,
    policy: &Policy,
    fleet: &Fleet,
    kept: Kept,
) -> Decision {
    choose(node, machine, policy, fleet, Some(kept))
}

fn choose(node: &Node<'_>, machine: &Machine, policy: &Policy, fleet: &Fleet, kept: Option<Kept>) -> Decision {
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
    let mut facts = Facts { node, machine, policy, fleet, pins: Vec::new(), kept };
    facts.policy.fallback_families = fallback::families(&facts);
    let mut extras: Vec<Extra> = machine.public_addresses.iter().copied().map(Extra::access_ip).collect();
    let pin_refusal = match accept_pins(&facts) {
        Ok((pins, unseen)) => {
            facts.pins = pins;
            extras.extend(unseen);
            None
        }
        Err(refusal) => Some(refusal),
    };

    let classified = roles::classify_all(&facts, &extras);
    let choice = Choice::new(&facts, &classified);
    let candidates = verdicts::candidates(&choice);
    let outcome = outcome(&facts, &choice, pin_refusal);
    let mut decision = Decision { outcome, candidates, warnings: ambiguous_networks(&facts), moves: Vec::new() };
    if let Outcome::Publish(addresses) = &decision.outcome {
        decision.moves = steady::moves(&facts, &choice, &decision.candidates, addresses);
        decision.warnings.extend(choice_warnings(&facts, &choice));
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
        unseen.push(Extra::unseen_pin(pin, nic));
    }
    Ok((pins, unseen))
}

fn outcome(facts: &Facts<'_>, choice: &Choice<'_>, pin_refusal: Option<Refusal>) -> Outcome {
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
    let by_policy = |address: &Classified<'_>| Some((address.ip(), address.policy_exclusion()?.clone()));
    let mut ruled_out: Vec<(IpAddr, Exclusion)> = choice.classified.iter().filter_map(by_policy).collect();
    ruled_out.sort_by_key(|(ip, _)| *ip);
    // ExternalIPs alone will do only where the machine has nothing else, or the pin asks for one.
    let external_suffices = !facts.pins.is_empty() || ruled_out.is_empty();
    if choice.first_internal().is_some() || (has_ip && external_suffices) {
        steady::hold_for_taken_primary(facts, &addresses).map_or(Outcome::Publish(addresses), Outcome::Hold)
    } else if ruled_out.is_empty() {
        Outcome::Hold(Hold::NoAddress { agent: facts.machine.guest_agent })
    } else {
        Outcome::Refuse(Refusal::NothingEligible { ruled_out })
    }
}

fn choice_warnings(facts: &Facts<'_>, choice: &Choice<'_>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for address in choice.classified {
        if let Some(exclusion) = &address.overridden {
            warnings.push(Warning::PinOverrides { pin: address.ip(), exclusion: exclusion.clone() });
        }
    }
    for primary in choice.primaries() {
        if let Reason::Won { over, test } = verdicts::why_primary(choice, primary)
            && test.is_guess()
        {
            warnings.push(Warning::Guess { chosen: primary.ip(), over, test });
        }
    }
    let prefer = &facts.policy.prefer;
    let should_decide = prefer.ours && !prefer.rules.is_empty() && facts.pins.is_empty();
    let is_preferred = |address: &Classified<'_>| address.is_eligible() && prefer.position(address.place).is_some();
    if should_decide && !choice.classified.iter().any(is_preferred) {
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
