//! Which addresses may be an InternalIP or an ExternalIP at all.

use std::net::IpAddr;

use ipnet::IpNet;

use super::facts::{Extra, Facts};
use crate::address::{OVN_MASQUERADE_HOST, unusable_scope};
use crate::node::first_of;
use crate::policy::{Effective, Eligibility, Role};
use crate::selector::Place;
use crate::{Address, AddressState, AddressType, Exclusion, Family, NicKind, Origin, Suspicion};

/// An address, and whether it may have each role.
pub(super) struct Classified<'a> {
    pub place: Place<'a>,
    internal: Eligibility,
    external: Eligibility,
    pub pinned: bool,
    /// It is a pin that the cloud does not list.
    pub unseen_pin: bool,
    /// What would have ruled it out, were it not the pin.
    pub overridden: Option<Exclusion>,
    pub suspicion: Option<Suspicion>,
}

impl Classified<'_> {
    pub fn ip(&self) -> IpAddr {
        self.place.address.ip
    }

    pub fn family(&self) -> Family {
        Family::of(self.ip())
    }

    pub fn nic_position(&self) -> Option<usize> {
        self.place.nic.map(|(position, _)| position)
    }

    pub fn is_public(&self) -> bool {
        self.place.address.public
    }

    pub fn shares_nic_and_family(&self, other: &Classified<'_>) -> bool {
        self.nic_position() == other.nic_position() && self.family() == other.family()
    }

    pub fn is_on_cni_nic(&self) -> bool {
        self.place.nic.is_some_and(|(_, nic)| nic.kind == NicKind::Cni)
    }

    pub fn may_be(&self, role: Role) -> bool {
        match role {
            Role::Internal => self.internal == Eligibility::Eligible,
            Role::External => self.external == Eligibility::Eligible,
        }
    }

    pub fn is_eligible(&self) -> bool {
        self.may_be(Role::Internal) || self.may_be(Role::External)
    }

    pub fn exclusion(&self) -> Option<&Exclusion> {
        match (&self.internal, &self.external) {
            (Eligibility::Excluded(why), _) | (_, Eligibility::Excluded(why)) => Some(why),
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

pub(super) fn classify_all<'a>(facts: &Facts<'a>, extras: &'a [Extra]) -> Vec<Classified<'a>> {
    let mut all = Vec::new();
    for (position, nic) in facts.machine.nics.iter().enumerate() {
        all.extend(nic.addresses.iter().map(|address| classify(facts, Place { nic: Some((position, nic)), address })));
    }
    for extra in extras {
        all.push(Classified { unseen_pin: extra.unseen_pin, ..classify(facts, extra.place(facts.machine)) });
    }
    keep_an_internal_address(facts, &mut all);
    for &pin in &facts.pins {
        force_pin(pin, &facts.policy, &mut all);
    }
    for family in Family::BOTH {
        let primary = first_of(facts.node.addresses, AddressType::InternalIP, Some(family));
        if let Some(kept) = primary.filter(|&primary| facts.keeps(primary) && facts.machine.shows(primary)) {
            force_kept(kept, &mut all);
        }
    }
    all
}

fn classify<'a>(facts: &Facts<'_>, place: Place<'a>) -> Classified<'a> {
    Classified {
        place,
        internal: eligibility(facts, place, Role::Internal),
        external: eligibility(facts, place, Role::External),
        pinned: facts.pins.contains(&place.address.ip),
        unseen_pin: false,
        overridden: None,
        suspicion: suspicion(facts, place),
    }
}

fn eligibility(facts: &Facts<'_>, place: Place<'_>, role: Role) -> Eligibility {
    match facts.policy.eligibility_by_lists(place, role) {
        Eligibility::OtherRole => Eligibility::OtherRole,
        by_lists => exclusion(facts, place, role).map_or(by_lists, Eligibility::Excluded),
    }
}

fn exclusion(facts: &Facts<'_>, place: Place<'_>, role: Role) -> Option<Exclusion> {
    inherent_exclusion(facts, place).or_else(|| facts.policy.exclusion(place, role))
}

/// What rules an address out under every policy.
pub(super) fn inherent_exclusion(facts: &Facts<'_>, place: Place<'_>) -> Option<Exclusion> {
    let address = place.address;
    if let Some(exclusion) = scope_exclusion(address.ip) {
        return Some(exclusion);
    }
    let guest_gave_no_prefix = facts.machine.guest_agent.is_some() && address.prefix_len.is_none();
    if address.is_ovn_masquerade() || (guest_gave_no_prefix && address.ip == OVN_MASQUERADE_HOST) {
        return Some(Exclusion::Scope("OVN-Kubernetes' masquerade address, which every Node has"));
    }
    if place.nic.is_some_and(|(_, nic)| nic.kind == NicKind::Guest) {
        return Some(Exclusion::GuestDevice);
    }
    match address.state {
        AddressState::Usable => None,
        AddressState::Temporary => Some(Exclusion::State("a temporary address")),
        AddressState::Deprecated => Some(Exclusion::State("deprecated")),
        AddressState::Tentative => Some(Exclusion::State("tentative, or a duplicate")),
    }
}

pub(super) fn scope_exclusion(ip: IpAddr) -> Option<Exclusion> {
    unusable_scope(ip).map(Exclusion::Scope)
}

/// A machine whose every network is in the stock `public-network-name` still needs an InternalIP. It gets the
/// address that it already led with, so nothing moves.
fn keep_an_internal_address(facts: &Facts<'_>, addresses: &mut [Classified<'_>]) {
    let policy = &facts.policy;
    if policy.external.ours || addresses.iter().any(|address| address.may_be(Role::Internal)) {
        return;
    }
    for address in addresses {
        let place = address.place;
        let only_called_external = !place.address.public && address.internal == Eligibility::OtherRole;
        let is_filtered_out = policy.filters_internal(address.family()) && policy.internal.position(place).is_none();
        if only_called_external && !is_filtered_out && exclusion(facts, place, Role::Internal).is_none() {
            address.internal = Eligibility::Eligible;
        }
    }
}

/// A pin is published whatever excludes it, in the role that it would have had.
fn force_pin(pin: IpAddr, policy: &Effective, addresses: &mut [Classified<'_>]) {
    // If several NICs have the address, the one on which it is nearest to being an InternalIP counts.
    let copies = addresses.iter_mut().filter(|address| address.ip() == pin);
    let best = copies.min_by_key(|address| (!address.may_be(Role::Internal), !would_be_internal(policy, address)));
    let Some(address) = best else { return };
    let eligibility = if would_be_internal(policy, address) { &mut address.internal } else { &mut address.external };
    address.overridden = match std::mem::replace(eligibility, Eligibility::Eligible) {
        Eligibility::Eligible | Eligibility::OtherRole => None,
        // A stock family list is often a default that nobody chose.
        Eligibility::Excluded(Exclusion::Family { ours: false, .. }) => None,
        Eligibility::Excluded(why) => Some(why),
    };
}

/// A primary whose move is held stays an InternalIP whatever excludes it.
fn force_kept(kept: IpAddr, addresses: &mut [Classified<'_>]) {
    let copies = addresses.iter_mut().filter(|address| address.ip() == kept);
    if let Some(address) = copies.min_by_key(|address| !address.may_be(Role::Internal)) {
        address.internal = Eligibility::Eligible;
    }
}

/// Whether an address would be an InternalIP, if nothing excluded it.
fn would_be_internal(policy: &Effective, address: &Classified<'_>) -> bool {
    match &address.internal {
        Eligibility::OtherRole => false,
        Eligibility::Excluded(Exclusion::NotInternal(_)) => policy.external.position(address.place).is_none(),
        Eligibility::Eligible | Eligibility::Excluded(_) => true,
    }
}

fn suspicion(facts: &Facts<'_>, place: Place<'_>) -> Option<Suspicion> {
    let ip = place.address.ip;
    if facts.fleet.is_api_endpoint(ip) {
        Some(Suspicion::ApiEndpoint)
    } else if facts.fleet.is_on_another_machine(ip, facts.node.name) {
        Some(Suspicion::OnTwoMachines)
    } else if is_host_prefix_beside_subnet(place) {
        Some(Suspicion::HostPrefix)
    } else {
        None
    }
}

/// VIP managers add a /32 or /128 beside the NIC's own address. DHCP gives out such prefixes too, so a lease is exempt.
fn is_host_prefix_beside_subnet(Place { nic, address }: Place<'_>) -> bool {
    let has_host_prefix = address.range().is_some_and(is_host_prefix);
    if !has_host_prefix || address.public || address.origin == Origin::Dhcp {
        return false;
    }
    let neighbours = nic.iter().flat_map(|(_, nic)| &nic.addresses);
    let same_family = neighbours.filter(|other| other.is_usable() && Family::of(other.ip) == Family::of(address.ip));
    same_family.filter_map(Address::range).any(|range| !is_host_prefix(range))
}

fn is_host_prefix(range: IpNet) -> bool {
    range.prefix_len() == range.max_prefix_len()
}
