//! From ranked addresses to the published list, and the verdict on each candidate.

use std::net::IpAddr;

use super::rank::{Ranked, rank};
use super::roles::Entrant;
use super::{Facts, names};
use crate::policy::Role;
use crate::{AddressType, Candidate, Dialect, Exclusion, Family, NodeAddress, Publish, Reason, Verdict, primary_of};

pub(super) struct Choice<'a> {
    facts: &'a Facts<'a>,
    entrants: &'a [Entrant<'a>],
    /// The families that get an InternalIP, the leading one first.
    families: Vec<Family>,
    internal: Selection<'a>,
    external: Selection<'a>,
}

/// One role's eligible addresses, and which of them are published.
struct Selection<'a> {
    /// Best first.
    ranked: Vec<Ranked<'a>>,
    /// Indexes into `ranked`, in published order.
    published: Vec<usize>,
}

impl<'a> Choice<'a> {
    pub fn new(facts: &'a Facts<'a>, entrants: &'a [Entrant<'a>]) -> Self {
        let policy = &facts.policy;
        let leading = leading_family(facts, entrants);
        let both = if leading == Family::V4 { [Family::V4, Family::V6] } else { [Family::V6, Family::V4] };
        let pinned_as = |role, family: Option<Family>| {
            entrants
                .iter()
                .any(|each| each.pinned && each.may_be(role) && family.is_none_or(|family| each.family() == family))
        };
        let pinned = pinned_as(Role::Internal, None);
        let mode = match policy.publish {
            Publish::Auto if pinned || policy.dialect == Dialect::OnePerRole => Publish::Primary,
            Publish::Auto => Publish::Interfaces,
            chosen => chosen,
        };
        let follows_pin = pinned && mode == Publish::Primary && !policy.wants_dual_stack();
        let families: Vec<Family> =
            both.into_iter().filter(|&family| !follows_pin || pinned_as(Role::Internal, Some(family))).collect();

        let internal = Selection::new(
            rank(facts, entrants, Role::Internal, leading, &[]),
            &families,
            |_| true,
            |each, earlier| match mode {
                Publish::All => true,
                Publish::Interfaces => {
                    !each.is_on_cni_nic() && !earlier.iter().any(|other| shares_nic_and_family(each, other))
                }
                Publish::Primary | Publish::Auto => false,
            },
        );

        let mirrors = |family| policy.mirrors_primary(family);
        let mirrored: Vec<IpAddr> = families
            .iter()
            .filter(|&&family| mirrors(family))
            .filter_map(|&family| internal.best(family))
            .map(Ranked::ip)
            .collect();
        let only_pins = pinned_as(Role::External, None) && mode != Publish::All;
        let admitted = |each: &Entrant<'_>| match mirrors(each.family()) {
            true => each.pinned || mirrored.iter().any(|&ip| Family::of(ip) == each.family()),
            false => each.pinned || mode == Publish::All || !(only_pins || each.is_on_cni_nic()),
        };
        let one_per_family = policy.dialect == Dialect::OnePerRole && !policy.external.ours;
        let external = Selection::new(
            rank(facts, entrants, Role::External, leading, &mirrored),
            &both,
            admitted,
            |each, earlier| {
                let first_on_nic = || {
                    !one_per_family
                        && !earlier
                            .iter()
                            .any(|other| !other.place.address.public && shares_nic_and_family(each, other))
                };
                each.place.address.public || (!mirrors(each.family()) && (mode == Publish::All || first_on_nic()))
            },
        );
        Self { facts, entrants, families, internal, external }
    }

    /// The first InternalIP.
    pub fn leader(&self) -> Option<&Ranked<'a>> {
        self.internal.published().next()
    }

    /// The first InternalIP of a family.
    pub fn primary(&self, family: Family) -> Option<&Ranked<'a>> {
        self.internal.best(family).filter(|_| self.wants(family))
    }

    /// False for a family that a single-family pin drops.
    pub fn wants(&self, family: Family) -> bool {
        self.families.contains(&family)
    }

    pub fn primary_reasons(&self) -> impl Iterator<Item = (IpAddr, Reason)> {
        self.families.iter().filter_map(|&family| self.primary(family)).map(|best| (best.ip(), self.why_primary(best)))
    }

    pub fn addresses(&self) -> Vec<NodeAddress> {
        let pins = &self.facts.pins;
        let mut ips: Vec<(AddressType, &Ranked<'_>)> = self.published().collect();
        // As with the stock controller, a pin leads the list even if it is only an ExternalIP.
        let is_internal = |ip| self.internal.published().any(|each| each.ip() == ip);
        if !pins.iter().all(|&pin| is_internal(pin)) {
            ips.sort_by_key(|(_, each)| pins.iter().position(|&pin| pin == each.ip()).unwrap_or(usize::MAX));
        }
        let mut addresses: Vec<NodeAddress> =
            ips.into_iter().map(|(kind, each)| NodeAddress::new(kind, each.ip())).collect();
        addresses.extend(names::published(self.facts));
        addresses
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let published: Vec<(AddressType, &Ranked<'_>)> = self.published().collect();
        let mut order: Vec<usize> = (0..self.entrants.len()).collect();
        order.sort_by_cached_key(|&index| {
            let entrant = &self.entrants[index];
            let place_in_list = published.iter().position(|(_, each)| each.index == index).unwrap_or(usize::MAX);
            (place_in_list, entrant.nic_position(), entrant.place.address.order, entrant.ip())
        });
        let to_candidate = |index: usize| {
            let entrant = &self.entrants[index];
            let types: Vec<AddressType> =
                published.iter().filter(|(_, each)| each.index == index).map(|(kind, _)| *kind).collect();
            let (verdict, reason) = self.judge(index, &types);
            let prefix_len = entrant.place.address.prefix_len;
            Candidate {
                ip: entrant.ip(),
                prefix_len,
                nic: entrant.nic_position(),
                verdict,
                types,
                reason,
                suspicion: entrant.suspicion,
            }
        };
        order.into_iter().map(to_candidate).collect()
    }

    fn published(&self) -> impl Iterator<Item = (AddressType, &Ranked<'a>)> {
        let internal = self.internal.published().map(|each| (AddressType::InternalIP, each));
        internal.chain(self.external.published().map(|each| (AddressType::ExternalIP, each)))
    }

    fn judge(&self, index: usize, types: &[AddressType]) -> (Verdict, Reason) {
        let entrant = &self.entrants[index];
        let policy = &self.facts.policy;
        if types == [AddressType::ExternalIP] {
            let rule = policy.external.position(entrant.place).map(|position| policy.external.rules[position].clone());
            let reason = match (rule, self.external.find(index)) {
                _ if entrant.pinned => Reason::Pinned,
                (Some(rule), _) if !entrant.place.address.public => Reason::External(rule),
                (None, Some(each)) if !entrant.place.address.public => self.external.why_best(each, self.facts),
                _ => Reason::Public,
            };
            return (Verdict::External, reason);
        }
        if let Some(each) = self.internal.find(index) {
            return match self.primary(entrant.family()) {
                None => (Verdict::Unpublished, Reason::OtherFamilyPinned),
                Some(best) if best.index == index => (Verdict::Primary, self.why_primary(each)),
                Some(_) if types.is_empty() => (Verdict::Unpublished, self.internal.why_behind(each, self.facts)),
                Some(best) => (Verdict::Secondary, Reason::Lost { to: best.ip(), test: best.beats(each, self.facts) }),
            };
        }
        match (entrant.exclusion(), self.external.find(index)) {
            (Some(why), _) => (Verdict::Excluded, Reason::RuledOut(why.clone())),
            (None, Some(_)) if entrant.is_on_cni_nic() => (Verdict::Unpublished, Reason::CniNic),
            (None, Some(each)) => (Verdict::Unpublished, self.external.why_behind(each, self.facts)),
            (None, None) => (Verdict::Excluded, Reason::RuledOut(Exclusion::Repeat)),
        }
    }

    fn why_primary(&self, best: &Ranked<'_>) -> Reason {
        match best.entrant {
            Entrant { unseen_pin: true, place, .. } => Reason::PinnedUnseen { by_trust: place.nic.is_none() },
            Entrant { pinned: true, .. } => Reason::Pinned,
            _ => self.internal.why_best(best, self.facts),
        }
    }
}

impl<'a> Selection<'a> {
    /// Publishes the best `admitted` address of each family, then each other one that `follows` those before it.
    fn new(
        ranked: Vec<Ranked<'a>>,
        families: &[Family],
        admitted: impl Fn(&Entrant<'_>) -> bool,
        follows: impl Fn(&Entrant<'_>, &[&Entrant<'_>]) -> bool,
    ) -> Self {
        let mut rest: Vec<usize> = (0..ranked.len()).filter(|&index| admitted(ranked[index].entrant)).collect();
        let best = |&family| rest.iter().copied().find(|&index| ranked[index].entrant.family() == family);
        let mut published: Vec<usize> = families.iter().filter_map(best).collect();
        rest.retain(|index| !published.contains(index));
        rest.sort_by_key(|&index| ranked[index].key.for_list());
        let mut earlier: Vec<&Entrant<'_>> = published.iter().map(|&index| ranked[index].entrant).collect();
        for index in rest {
            if follows(ranked[index].entrant, &earlier) {
                published.push(index);
                earlier.push(ranked[index].entrant);
            }
        }
        Self { ranked, published }
    }

    fn published(&self) -> impl Iterator<Item = &Ranked<'a>> {
        self.published.iter().map(|&index| &self.ranked[index])
    }

    fn best(&self, family: Family) -> Option<&Ranked<'a>> {
        self.ranked.iter().find(|each| each.entrant.family() == family)
    }

    fn find(&self, entrant_index: usize) -> Option<&Ranked<'a>> {
        self.ranked.iter().find(|each| each.index == entrant_index)
    }

    fn why_best(&self, best: &Ranked<'_>, facts: &Facts<'_>) -> Reason {
        let runner_up =
            self.ranked.iter().find(|each| each.index != best.index && each.entrant.family() == best.entrant.family());
        runner_up.map_or(Reason::OnlyCandidate, |each| Reason::Won { over: each.ip(), test: best.beats(each, facts) })
    }

    /// Compares with the published address of its own NIC, which is its nearest rival, else with the family's best.
    fn why_behind(&self, loser: &Ranked<'_>, facts: &Facts<'_>) -> Reason {
        let on_same_nic =
            self.published().find(|each| shares_nic_and_family(each.entrant, loser.entrant) && each.key < loser.key);
        match on_same_nic.or_else(|| self.best(loser.entrant.family())).filter(|rival| rival.index != loser.index) {
            Some(rival) => Reason::Lost { to: rival.ip(), test: rival.beats(loser, facts) },
            None => Reason::OtherFamilyPinned,
        }
    }
}

fn shares_nic_and_family(a: &Entrant<'_>, b: &Entrant<'_>) -> bool {
    a.nic_position() == b.nic_position() && a.family() == b.family()
}

fn leading_family(facts: &Facts<'_>, entrants: &[Entrant<'_>]) -> Family {
    let Facts { policy, node, pins, .. } = facts;
    // OpenStack's stock sort order works across families.
    let by_stock_order = || {
        let eligible = entrants.iter().filter(|each| !policy.prefer.ours && each.may_be(Role::Internal));
        eligible
            .filter_map(|each| Some((policy.prefer.position(each.place)?, each.family())))
            .min()
            .map(|(_, family)| family)
    };
    let internal = || entrants.iter().filter(|each| each.may_be(Role::Internal));
    let pinned = pins.iter().find(|&&pin| internal().any(|each| each.ip() == pin)).copied().map(Family::of);
    let present = primary_of(node.settled(), None).map(Family::of);
    let mut wishes =
        [pinned, policy.first_family(), by_stock_order(), present].into_iter().flatten().chain(Family::BOTH);
    wishes.find(|&family| internal().any(|each| each.family() == family)).unwrap_or(Family::V4)
}
