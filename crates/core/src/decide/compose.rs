//! From classified addresses to the published list.

use std::net::IpAddr;

use super::facts::Facts;
use super::names;
use super::rank::{Ranked, rank};
use super::roles::Classified;
use super::selection::{ExternalRules, InternalRules, Selection};
use crate::policy::{Effective, Role};
use crate::{AddressType, Dialect, Family, NodeAddress, Publish, primary_of};

/// The InternalIPs and ExternalIPs that a Node would get.
pub(super) struct Choice<'a> {
    pub facts: &'a Facts<'a>,
    /// Every address of the machine.
    pub classified: &'a [Classified<'a>],
    /// The families that get an InternalIP, the leading one first.
    families: Vec<Family>,
    pub internal: Selection<'a>,
    pub external: Selection<'a>,
}

impl<'a> Choice<'a> {
    pub fn new(facts: &'a Facts<'a>, classified: &'a [Classified<'a>]) -> Self {
        let policy = &facts.policy;
        let leading = leading_family(facts, classified);
        let family_order = match leading {
            Family::V4 => [Family::V4, Family::V6],
            Family::V6 => [Family::V6, Family::V4],
        };
        let has_internal_pin = pins_in(classified, Role::Internal).next().is_some();
        let mode = publish_mode(policy, has_internal_pin);

        // As with the stock controller, a `--node-ip` of one family makes a single-stack Node.
        let mut families = family_order.to_vec();
        if has_internal_pin && mode == Publish::Primary && !policy.wants_dual_stack() {
            let is_pinned = |family| pins_in(classified, Role::Internal).any(|pin| pin.family() == family);
            families.retain(|&family| is_pinned(family) || facts.keeps_family(family));
        }
        let ranked = rank(facts, classified, Role::Internal, leading, &[]);
        let internal = Selection::new(ranked, &families, &InternalRules { mode });

        let mirrored = mirrored_primaries(policy, &families, &internal);
        let has_pin = pins_in(classified, Role::External).next().is_some();
        let rules = ExternalRules { policy, mode, mirrored: &mirrored, has_pin };
        let ranked = rank(facts, classified, Role::External, leading, &mirrored);
        let external = Selection::new(ranked, &family_order, &rules);

        Self { facts, classified, families, internal, external }
    }

    pub fn first_internal(&self) -> Option<&Ranked<'a>> {
        self.internal.published().next()
    }

    /// The first InternalIP of a family.
    pub fn primary(&self, family: Family) -> Option<&Ranked<'a>> {
        self.internal.best(family).filter(|_| self.wants(family))
    }

    /// The first InternalIP of each family, the leading family's first.
    pub fn primaries(&self) -> impl Iterator<Item = &Ranked<'a>> {
        self.families.iter().filter_map(|&family| self.internal.best(family))
    }

    /// False for a family that a single-family pin drops.
    pub fn wants(&self, family: Family) -> bool {
        self.families.contains(&family)
    }

    /// The InternalIPs, then the ExternalIPs.
    pub fn published(&self) -> impl Iterator<Item = (AddressType, &Ranked<'a>)> {
        let internal = self.internal.published().map(|each| (AddressType::InternalIP, each));
        internal.chain(self.external.published().map(|each| (AddressType::ExternalIP, each)))
    }

    /// The whole of `status.addresses`.
    pub fn addresses(&self) -> Vec<NodeAddress> {
        let pins = &self.facts.pins;
        let mut ips: Vec<(AddressType, &Ranked<'_>)> = self.published().collect();
        // As with the stock controller, a pin leads the list even if it is only an ExternalIP.
        if !pins.iter().all(|&pin| self.is_internal_ip(pin)) {
            ips.sort_by_key(|(_, each)| pins.iter().position(|&pin| pin == each.ip()).unwrap_or(usize::MAX));
        }
        let mut addresses: Vec<NodeAddress> =
            ips.into_iter().map(|(kind, each)| NodeAddress::new(kind, each.ip())).collect();
        addresses.extend(names::published(self.facts));
        addresses
    }

    fn is_internal_ip(&self, ip: IpAddr) -> bool {
        self.internal.published().any(|each| each.ip() == ip)
    }
}

/// The addresses of kubelet's `--node-ip` that may have this role.
fn pins_in<'a>(classified: &'a [Classified<'a>], role: Role) -> impl Iterator<Item = &'a Classified<'a>> {
    classified.iter().filter(move |address| address.pinned && address.may_be(role))
}

/// Resolves `auto` to what the stock controller publishes.
fn publish_mode(policy: &Effective, has_internal_pin: bool) -> Publish {
    match policy.publish {
        Publish::Auto if has_internal_pin || policy.dialect == Dialect::OnePerRole => Publish::Primary,
        Publish::Auto => Publish::Interfaces,
        chosen => chosen,
    }
}

/// The primaries that a stock vSphere config repeats as ExternalIPs.
fn mirrored_primaries(policy: &Effective, families: &[Family], internal: &Selection<'_>) -> Vec<IpAddr> {
    let mirroring = families.iter().filter(|&&family| policy.mirrors_primary(family));
    mirroring.filter_map(|&family| internal.best(family)).map(Ranked::ip).collect()
}

/// The family of the first InternalIP: the first in order of preference that has an eligible address.
fn leading_family(facts: &Facts<'_>, classified: &[Classified<'_>]) -> Family {
    let present = primary_of(facts.node.settled(), None).map(Family::of);
    let preferences = [
        first_pinned_family(facts, classified),
        present.filter(|_| facts.kept.is_some()),
        facts.policy.first_family(),
        first_family_by_stock_order(&facts.policy, classified),
        present,
        Some(Family::V4),
        Some(Family::V6),
    ];
    let has_eligible = |&family: &Family| may_be_internal(classified).any(|address| address.family() == family);
    preferences.into_iter().flatten().find(has_eligible).unwrap_or(Family::V4)
}

fn first_pinned_family(facts: &Facts<'_>, classified: &[Classified<'_>]) -> Option<Family> {
    let is_eligible = |&pin: &IpAddr| may_be_internal(classified).any(|address| address.ip() == pin);
    facts.pins.iter().copied().find(is_eligible).map(Family::of)
}

/// OpenStack's `address-sort-order` works across families, which our own `prefer` does not.
fn first_family_by_stock_order(policy: &Effective, classified: &[Classified<'_>]) -> Option<Family> {
    if policy.prefer.ours {
        return None;
    }
    let position_and_family =
        |address: &Classified<'_>| Some((policy.prefer.position(address.place)?, address.family()));
    let (_, family) = may_be_internal(classified).filter_map(position_and_family).min()?;
    Some(family)
}

fn may_be_internal<'a>(classified: &'a [Classified<'a>]) -> impl Iterator<Item = &'a Classified<'a>> {
    classified.iter().filter(|address| address.may_be(Role::Internal))
}
