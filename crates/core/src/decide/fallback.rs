//! The stock vSphere controller gives a family whose rules match nothing its first address, in both roles.
//! A Node that has such an address must not lose it, so the same happens here, with a Warning.

use super::compose::Choice;
use super::facts::Facts;
use super::roles::inherent_exclusion;
use crate::policy::{Effective, Role};
use crate::selector::Place;
use crate::{Dialect, Exclusion, Family, Rule, Warning};

/// The families that fall back. None does if the rules leave no InternalIP in any family: then they are plainly wrong
/// for this machine, which is refused.
pub(super) fn families(facts: &Facts<'_>) -> Vec<Family> {
    let policy = &facts.policy;
    if policy.dialect != Dialect::OnePerRole || policy.internal.ours || policy.external.ours {
        return Vec::new();
    }
    let mut has_internal_ip = false;
    let mut unmatched = Vec::new();
    for family in Family::BOTH {
        let internal = candidates(facts, family, Role::Internal);
        if internal.is_empty() {
            continue;
        }
        let internal_matches = any_matches(policy, Role::Internal, &internal);
        let external_matches = any_matches(policy, Role::External, &candidates(facts, family, Role::External));
        has_internal_ip |= internal_matches || !policy.filters_internal(family);
        if !policy.mirrors_primary(family) && !internal_matches && !external_matches {
            unmatched.push(family);
        }
    }
    if has_internal_ip { unmatched } else { Vec::new() }
}

pub(super) fn warnings(facts: &Facts<'_>, choice: &Choice<'_>) -> Vec<Warning> {
    let policy = &facts.policy;
    let mut warnings = Vec::new();
    for &family in &policy.fallback_families {
        let Some(chosen) = choice.primary(family) else { continue };
        let is_for_family = |rule: &&Rule| rule.selector.family().is_none_or(|own| own == family);
        let rules = policy.internal.rules.iter().chain(&policy.external.rules).filter(is_for_family).cloned().collect();
        warnings.push(Warning::RulesUnmatched { rules, chosen: chosen.ip() });
    }
    warnings
}

/// The addresses of a family that a role's rules choose among.
fn candidates<'a>(facts: &Facts<'a>, family: Family, role: Role) -> Vec<Place<'a>> {
    let mut places = Vec::new();
    for (position, nic) in facts.machine.nics.iter().enumerate() {
        for address in nic.addresses.iter().filter(|address| !address.public && Family::of(address.ip) == family) {
            let place = Place { nic: Some((position, nic)), address };
            // Omitting ExternalIPs does not make the rule for them a wrong one.
            let is_allowed = matches!(facts.policy.exclusion(place, role), None | Some(Exclusion::Omitted));
            if is_allowed && inherent_exclusion(facts, place).is_none() {
                places.push(place);
            }
        }
    }
    places
}

fn any_matches(policy: &Effective, role: Role, places: &[Place<'_>]) -> bool {
    places.iter().any(|&place| policy.list(role).position(place).is_some())
}
