//! Which addresses may be an InternalIP or an ExternalIP at all.

use std::net::IpAddr;

use super::{Extra, Facts};
use crate::machine::{OVN_MASQUERADE_HOST, unusable_scope};
use crate::policy::{Effective, Role};
use crate::selector::Place;
use crate::{AddressState, Dialect, Exclusion, Family, NicKind, Origin, Rule, Selector, Suspicion};

/// An address with its standing in each role.
pub(super) struct Entrant<'a> {
    pub place: Place<'a>,
    internal: Standing,
    external: Standing,
    pub pinned: bool,
    pub unseen_pin: bool,
    /// What would have ruled it out, were it not the pin.
    pub overridden: Option<Exclusion>,
    pub suspicion: Option<Suspicion>,
}

#[derive(Clone, PartialEq)]
enum Standing {
    Eligible,
    /// It is simply not that kind of address.
    Other,
    Excluded(Exclusion),
}

impl Entrant<'_> {
    pub fn ip(&self) -> IpAddr {
        self.place.address.ip
    }

    pub fn family(&self) -> Family {
        Family::of(self.ip())
    }

    pub fn nic_position(&self) -> Option<usize> {
        self.place.nic.map(|(position, _)| position)
    }

    pub fn is_on_cni_nic(&self) -> bool {
        self.place.nic.is_some_and(|(_, nic)| nic.kind == NicKind::Cni)
    }

    pub fn may_be(&self, role: Role) -> bool {
        *(if role == Role::Internal { &self.internal } else { &self.external }) == Standing::Eligible
    }

    pub fn is_eligible(&self) -> bool {
        self.may_be(Role::Internal) || self.may_be(Role::External)
    }

    pub fn exclusion(&self) -> Option<&Exclusion> {
        match (&self.internal, &self.external) {
            (Standing::Excluded(why), _) | (_, Standing::Excluded(why)) => Some(why),
            _ => None,
        }
    }

    /// The exclusion, if it is the operator's doing and keeps the address from being the Node's primary.
    pub fn policy_exclusion(&self) -> Option<&Exclusion> {
        let inherent =
            |why: &&Exclusion| matches!(why, Exclusion::Scope(_) | Exclusion::State(_) | Exclusion::GuestDevice);
        self.exclusion().filter(|why| !inherent(why))
    }
}

pub(super) fn entrants<'a>(facts: &Facts<'a>, extras: &'a [Extra]) -> Vec<Entrant<'a>> {
    let nics = facts.machine.nics.iter().enumerate();
    let on_nics =
        nics.flat_map(|nic| nic.1.addresses.iter().map(move |address| (Place { nic: Some(nic), address }, false)));
    let beside = extras.iter().map(|extra| (extra.place(facts.machine), extra.unseen_pin));
    let mut entrants: Vec<Entrant<'a>> =
        on_nics.chain(beside).map(|(place, unseen)| entrant(facts, place, unseen)).collect();
    keep_an_internal_address(facts, &mut entrants);
    for &pin in &facts.pins {
        force_pin(pin, &facts.policy, &mut entrants);
    }
    entrants
}

fn entrant<'a>(facts: &Facts<'_>, place: Place<'a>, unseen_pin: bool) -> Entrant<'a> {
    let [internal, external] =
        [Role::Internal, Role::External].map(|role| match by_role_rules(&facts.policy, place, role) {
            Standing::Other => Standing::Other,
            standing => inherent_exclusion(facts, place)
                .or_else(|| facts.policy.exclusion(place, role))
                .map_or(standing, Standing::Excluded),
        });
    let pinned = facts.pins.contains(&place.address.ip);
    Entrant { place, internal, external, pinned, unseen_pin, overridden: None, suspicion: suspicion(facts, place) }
}

/// The standing by the `internal` and `external` lists alone.
fn by_role_rules(policy: &Effective, place: Place<'_>, role: Role) -> Standing {
    let family = Family::of(place.address.ip);
    let called_external = policy.external.position(place).is_some();
    let eligible_if = |condition| if condition { Standing::Eligible } else { Standing::Other };
    if role == Role::External {
        return eligible_if(place.address.public || called_external || policy.mirrors_primary(family));
    }
    if place.address.public {
        // A floating address is on no interface, so a rule for its NIC's network or its family does not mean it.
        let by_range = |rule: &Rule| matches!(rule.selector, Selector::Range(range) if range.prefix_len() > 0);
        return eligible_if(
            policy.internal.ours
                && policy.internal.rules.iter().any(|rule| by_range(rule) && rule.selector.matches(place)),
        );
    }
    let called_internal = policy.internal.position(place).is_some();
    let roles_overlap = policy.dialect == Dialect::OnePerRole && !policy.external.ours;
    let claimed_back = called_internal && (policy.internal.ours || policy.dialect == Dialect::OnePerRole);
    if called_external && !roles_overlap && !claimed_back {
        Standing::Other
    } else if called_internal || !policy.filters_internal(family) {
        Standing::Eligible
    } else {
        Standing::Excluded(Exclusion::NotInternal(policy.internal.rules.clone()))
    }
}

pub(super) fn inherent_exclusion(facts: &Facts<'_>, place: Place<'_>) -> Option<Exclusion> {
    let address = place.address;
    let guest_gave_no_prefix = facts.machine.guest_agent.is_some() && address.prefix_len.is_none();
    let is_masquerade = address.is_ovn_masquerade() || (guest_gave_no_prefix && address.ip == OVN_MASQUERADE_HOST);
    scope_exclusion(address.ip).or(match address.state {
        _ if is_masquerade => Some(Exclusion::Scope("OVN-Kubernetes' masquerade address, which every Node has")),
        _ if place.nic.is_some_and(|(_, nic)| nic.kind == NicKind::Guest) => Some(Exclusion::GuestDevice),
        AddressState::Usable => None,
        AddressState::Temporary => Some(Exclusion::State("a temporary address")),
        AddressState::Deprecated => Some(Exclusion::State("deprecated")),
        AddressState::Tentative => Some(Exclusion::State("tentative, or a duplicate")),
    })
}

pub(super) fn scope_exclusion(ip: IpAddr) -> Option<Exclusion> {
    unusable_scope(ip).map(Exclusion::Scope)
}

/// A machine whose every network is in the stock `public-network-name` still needs an InternalIP. It gets the
/// address that it already led with, so nothing moves.
fn keep_an_internal_address(facts: &Facts<'_>, entrants: &mut [Entrant<'_>]) {
    let policy = &facts.policy;
    if policy.external.ours || entrants.iter().any(|entrant| entrant.may_be(Role::Internal)) {
        return;
    }
    for entrant in
        entrants.iter_mut().filter(|entrant| !entrant.place.address.public && entrant.internal == Standing::Other)
    {
        let place = entrant.place;
        let unwanted = policy.filters_internal(entrant.family()) && policy.internal.position(place).is_none();
        if !unwanted && inherent_exclusion(facts, place).is_none() && policy.exclusion(place, Role::Internal).is_none()
        {
            entrant.internal = Standing::Eligible;
        }
    }
}

/// A pin is published whatever excludes it, in the role that it would have had.
fn force_pin(pin: IpAddr, policy: &Effective, entrants: &mut [Entrant<'_>]) {
    let wanted_internal = |entrant: &Entrant<'_>| match &entrant.internal {
        Standing::Other => false,
        Standing::Excluded(Exclusion::NotInternal(_)) => policy.external.position(entrant.place).is_none(),
        _ => true,
    };
    let is_pin = |entrant: &&mut Entrant<'_>| entrant.ip() == pin;
    let best = entrants
        .iter_mut()
        .filter(is_pin)
        .min_by_key(|entrant| (!entrant.may_be(Role::Internal), !wanted_internal(entrant)));
    let Some(entrant) = best else { return };
    let standing = if wanted_internal(entrant) { &mut entrant.internal } else { &mut entrant.external };
    entrant.overridden = match std::mem::replace(standing, Standing::Eligible) {
        // A stock family list is often a default that nobody chose.
        Standing::Excluded(Exclusion::Family { ours: false, .. }) | Standing::Eligible | Standing::Other => None,
        Standing::Excluded(why) => Some(why),
    };
}

fn suspicion(facts: &Facts<'_>, place: Place<'_>) -> Option<Suspicion> {
    let address = place.address;
    let is_lone = |range: ipnet::IpNet| range.prefix_len() == range.max_prefix_len();
    let beside_real_prefix = || {
        let mut neighbours = place.nic.iter().flat_map(|(_, nic)| &nic.addresses);
        neighbours.any(|other| {
            Family::of(other.ip) == Family::of(address.ip)
                && other.is_usable()
                && other.range().is_some_and(|range| !is_lone(range))
        })
    };
    if facts.fleet.is_api_endpoint(address.ip) {
        Some(Suspicion::ApiEndpoint)
    } else if facts.fleet.is_on_another_machine(address.ip, facts.node.name) {
        Some(Suspicion::OnTwoMachines)
    } else if !address.public
        && address.origin != Origin::Dhcp
        && address.range().is_some_and(is_lone)
        && beside_real_prefix()
    {
        Some(Suspicion::HostPrefix)
    } else {
        None
    }
}
