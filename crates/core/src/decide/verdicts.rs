//! The verdict on each address of a choice, and the reason for it.

use super::compose::Choice;
use super::facts::Facts;
use super::rank::Ranked;
use super::selection::Selection;
use crate::policy::Role;
use crate::{AddressType, Candidate, Exclusion, Reason, Verdict};

/// The published addresses in their order, then the rest by NIC.
pub(super) fn candidates(choice: &Choice<'_>) -> Vec<Candidate> {
    let mut order: Vec<usize> = (0..choice.classified.len()).collect();
    order.sort_by_cached_key(|&index| {
        let address = &choice.classified[index];
        let place_in_list = choice.published().position(|(_, each)| each.index == index).unwrap_or(usize::MAX);
        (place_in_list, address.nic_position(), address.place.address.order, address.ip())
    });
    order.into_iter().map(|index| candidate(choice, index)).collect()
}

fn candidate(choice: &Choice<'_>, index: usize) -> Candidate {
    let address = &choice.classified[index];
    let types: Vec<AddressType> =
        choice.published().filter(|(_, each)| each.index == index).map(|(kind, _)| kind).collect();
    let (verdict, reason) = if types == [AddressType::ExternalIP] {
        (Verdict::External, why_external(choice, index))
    } else if let Some(ranked) = choice.internal.find(index) {
        judge_internal(choice, ranked, !types.is_empty())
    } else {
        judge_left_out(choice, index)
    };
    Candidate {
        ip: address.ip(),
        prefix_len: address.place.address.prefix_len,
        nic: address.nic_position(),
        verdict,
        types,
        reason,
        suspicion: address.suspicion,
        may_be_internal: address.may_be(Role::Internal),
    }
}

/// For an address that may be an InternalIP.
fn judge_internal(choice: &Choice<'_>, ranked: &Ranked<'_>, is_published: bool) -> (Verdict, Reason) {
    let Some(primary) = choice.primary(ranked.family()) else {
        return (Verdict::Unpublished, Reason::OtherFamilyPinned);
    };
    if primary.index == ranked.index {
        (Verdict::Primary, why_primary(choice, primary))
    } else if is_published {
        (Verdict::Secondary, Reason::Lost { to: primary.ip(), test: primary.beats(ranked, choice.facts) })
    } else {
        (Verdict::Unpublished, why_behind(&choice.internal, ranked, choice.facts))
    }
}

/// For an address that is not published, and was not ranked as an InternalIP.
fn judge_left_out(choice: &Choice<'_>, index: usize) -> (Verdict, Reason) {
    let address = &choice.classified[index];
    if let Some(why) = address.exclusion() {
        return (Verdict::Excluded, Reason::RuledOut(why.clone()));
    }
    match choice.external.find(index) {
        Some(_) if address.is_on_cni_nic() => (Verdict::Unpublished, Reason::CniNic),
        Some(ranked) => (Verdict::Unpublished, why_behind(&choice.external, ranked, choice.facts)),
        // Ranking drops an eligible address only if it is a second copy.
        None => (Verdict::Excluded, Reason::RuledOut(Exclusion::Repeat)),
    }
}

pub(super) fn why_primary(choice: &Choice<'_>, primary: &Ranked<'_>) -> Reason {
    let address = primary.address;
    if address.unseen_pin {
        Reason::PinnedUnseen { by_trust: address.place.nic.is_none() }
    } else if address.pinned {
        Reason::Pinned
    } else {
        why_best(&choice.internal, primary, choice.facts)
    }
}

fn why_external(choice: &Choice<'_>, index: usize) -> Reason {
    let address = &choice.classified[index];
    let list = &choice.facts.policy.external;
    if address.pinned {
        Reason::Pinned
    } else if address.is_public() {
        Reason::Public
    } else if let Some(position) = list.position(address.place) {
        Reason::External(list.rules[position].clone())
    } else {
        choice.external.find(index).map_or(Reason::Public, |ranked| why_best(&choice.external, ranked, choice.facts))
    }
}

/// Compares with the runner-up of its family.
fn why_best(selection: &Selection<'_>, best: &Ranked<'_>, facts: &Facts<'_>) -> Reason {
    match selection.of_family(best.family()).find(|other| other.index != best.index) {
        Some(runner_up) => Reason::Won { over: runner_up.ip(), test: best.beats(runner_up, facts) },
        None => Reason::OnlyCandidate,
    }
}

/// Compares with the published address of its own NIC, which is its nearest rival, else with the family's best.
fn why_behind(selection: &Selection<'_>, loser: &Ranked<'_>, facts: &Facts<'_>) -> Reason {
    let on_same_nic =
        selection.published().find(|other| other.address.shares_nic_and_family(loser.address) && other.key < loser.key);
    match on_same_nic.or_else(|| selection.best(loser.family())) {
        Some(winner) if winner.index != loser.index => {
            Reason::Lost { to: winner.ip(), test: winner.beats(loser, facts) }
        }
        _ => Reason::OtherFamilyPinned,
    }
}
