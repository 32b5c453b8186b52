//! Which of one role's ranked addresses are published.

use std::net::IpAddr;

use super::rank::Ranked;
use super::roles::Classified;
use crate::policy::Effective;
use crate::{Dialect, Family, Publish};

/// One role's eligible addresses, and which of them are published.
pub(super) struct Selection<'a> {
    /// Best first.
    ranked: Vec<Ranked<'a>>,
    /// Indexes into `ranked`, in published order.
    published: Vec<usize>,
}

pub(super) trait PublishRules {
    /// Whether the address may be published at all.
    fn allows(&self, address: &Classified<'_>) -> bool;

    /// Whether an address that is not its family's best joins those that are published so far.
    fn adds(&self, address: &Classified<'_>, so_far: &Selection<'_>) -> bool;
}

impl<'a> Selection<'a> {
    /// Publishes the best allowed address of each family, then each other one that the rules add.
    pub fn new(ranked: Vec<Ranked<'a>>, families: &[Family], rules: &impl PublishRules) -> Self {
        let mut allowed: Vec<usize> = (0..ranked.len()).filter(|&index| rules.allows(ranked[index].address)).collect();
        let mut published = Vec::new();
        for &family in families {
            published.extend(allowed.iter().find(|&&index| ranked[index].family() == family));
        }
        allowed.retain(|index| !published.contains(index));
        allowed.sort_by_key(|&index| ranked[index].key.for_list());

        let mut selection = Self { ranked, published };
        for index in allowed {
            if rules.adds(selection.ranked[index].address, &selection) {
                selection.published.push(index);
            }
        }
        selection
    }

    pub fn published(&self) -> impl Iterator<Item = &Ranked<'a>> {
        self.published.iter().map(|&index| &self.ranked[index])
    }

    /// Best first, whether published or not.
    pub fn of_family(&self, family: Family) -> impl Iterator<Item = &Ranked<'a>> {
        self.ranked.iter().filter(move |each| each.family() == family)
    }

    pub fn best(&self, family: Family) -> Option<&Ranked<'a>> {
        self.of_family(family).next()
    }

    /// The entry with this [`Ranked::index`], if that address is eligible.
    pub fn find(&self, index: usize) -> Option<&Ranked<'a>> {
        self.ranked.iter().find(|each| each.index == index)
    }
}

pub(super) struct InternalRules {
    pub mode: Publish,
}

impl PublishRules for InternalRules {
    fn allows(&self, _: &Classified<'_>) -> bool {
        true
    }

    fn adds(&self, address: &Classified<'_>, so_far: &Selection<'_>) -> bool {
        match self.mode {
            Publish::All => true,
            Publish::Interfaces => {
                let nic_has_one = so_far.published().any(|other| other.address.shares_nic_and_family(address));
                !nic_has_one && !address.is_on_cni_nic()
            }
            Publish::Primary | Publish::Auto => false,
        }
    }
}

pub(super) struct ExternalRules<'a> {
    pub policy: &'a Effective,
    pub mode: Publish,
    /// The primaries that are to be ExternalIPs too.
    pub mirrored: &'a [IpAddr],
    /// Kubelet's `--node-ip` is an ExternalIP.
    pub has_pin: bool,
}

impl PublishRules for ExternalRules<'_> {
    fn allows(&self, address: &Classified<'_>) -> bool {
        if address.pinned {
            return true;
        }
        if self.policy.mirrors_primary(address.family()) {
            // A family that has no InternalIP has nothing to repeat.
            return self.mirrored.iter().any(|&ip| Family::of(ip) == address.family());
        }
        self.mode == Publish::All || (!self.has_pin && !address.is_on_cni_nic())
    }

    fn adds(&self, address: &Classified<'_>, so_far: &Selection<'_>) -> bool {
        if address.is_public() {
            return true;
        }
        if self.policy.mirrors_primary(address.family()) {
            return false;
        }
        if self.mode == Publish::All {
            return true;
        }
        let one_per_family = self.policy.dialect == Dialect::OnePerRole && !self.policy.external.ours;
        let mut not_public = so_far.published().filter(|other| !other.address.is_public());
        let nic_has_one = not_public.any(|other| other.address.shares_nic_and_family(address));
        !one_per_family && !nic_has_one
    }
}
