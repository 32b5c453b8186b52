//! The order among eligible addresses, and the test that separates any two.

use std::cmp::Reverse;
use std::net::IpAddr;

use super::facts::Facts;
use super::roles::Classified;
use crate::node::first_of;
use crate::policy::Role;
use crate::{AddressType, Family, Origin, Test, primary_of};

pub(super) const UNRANKED: usize = usize::MAX;

/// The tests in order, lowest first. [`Ranked::beats`] must name them in this same order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    // In each flag `false` is the better value, since it sorts first.
    unpinned: bool,
    unkept: bool,
    unmirrored: bool,
    pub prefer: usize,
    pub role_rule: usize,
    unsettled: bool,
    /// How many Nodes have their `--node-ip` on its network, and on its subnet.
    pins_beside: Reverse<[u32; 2]>,
    on_cni_nic: bool,
    pub nic: Option<usize>,
    /// Orders the list only: the primaries are chosen within a family.
    other_family: bool,
    public: bool,
    secondary: bool,
    declared: usize,
    suspected: bool,
    /// Keeps a NIC's published address when a new one appears beside it, as each new address costs a certificate.
    listed: usize,
    origin: u8,
    source_order: u32,
    ip: IpAddr,
}

pub(super) struct Ranked<'a> {
    pub address: &'a Classified<'a>,
    /// Its position among all of the machine's classified addresses.
    pub index: usize,
    pub key: Key,
    role: Role,
}

/// The eligible addresses of a role, best first, each address once.
/// `mirrored` are the InternalIPs that are to be the ExternalIPs too, if they can.
pub(super) fn rank<'a>(
    facts: &Facts<'_>,
    addresses: &'a [Classified<'a>],
    role: Role,
    leading: Family,
    mirrored: &[IpAddr],
) -> Vec<Ranked<'a>> {
    let mut ranked = Vec::new();
    for (index, address) in addresses.iter().enumerate() {
        if address.may_be(role) {
            ranked.push(Ranked { address, index, key: key(facts, address, role, leading, mirrored), role });
        }
    }
    // An address that is on two NICs counts once, where it ranks best.
    ranked.sort_by_key(|each| (each.key.ip, each.key.for_list()));
    ranked.dedup_by_key(|each| each.key.ip);
    ranked.sort_by_key(|each| each.key);
    ranked
}

fn key(facts: &Facts<'_>, classified: &Classified<'_>, role: Role, leading: Family, mirrored: &[IpAddr]) -> Key {
    let Facts { policy, node, fleet, .. } = facts;
    let (place, address) = (classified.place, classified.place.address);
    let nic = place.nic.map(|(_, nic)| nic);
    let family = Some(classified.family());
    let (kind, first_now) = match role {
        Role::Internal => (AddressType::InternalIP, primary_of(node.settled(), family)),
        Role::External => (AddressType::ExternalIP, first_of(node.settled(), AddressType::ExternalIP, family)),
    };
    let cni_may_take_it = address.borrowed || classified.is_on_cni_nic();
    let pins_beside = match nic {
        Some(nic) if policy.learn_network && !classified.is_on_cni_nic() => fleet.pins_beside(nic, address),
        _ => [0; 2],
    };
    let listed_at = node.settled().iter().position(|entry| entry.kind == kind && entry.ip() == Some(address.ip));
    Key {
        unpinned: !classified.pinned,
        unkept: role != Role::Internal || !facts.keeps(address.ip),
        unmirrored: !mirrored.contains(&address.ip),
        prefer: policy.prefer.position(place).unwrap_or(UNRANKED),
        role_rule: policy.list(role).position(place).filter(|_| policy.is_ordered(role)).unwrap_or(UNRANKED),
        unsettled: first_now != Some(address.ip) || cni_may_take_it,
        pins_beside: Reverse(pins_beside),
        on_cni_nic: classified.is_on_cni_nic(),
        nic: classified.nic_position(),
        other_family: classified.family() != leading,
        public: address.public && role == Role::Internal,
        secondary: !address.primary,
        declared: nic.and_then(|nic| nic.declared.iter().position(|&ip| ip == address.ip)).unwrap_or(UNRANKED),
        suspected: classified.suspicion.is_some(),
        listed: listed_at.unwrap_or(UNRANKED),
        origin: match address.origin {
            Origin::Dhcp => 0,
            Origin::Static | Origin::Unknown => 1,
            Origin::Slaac => 2,
        },
        source_order: address.order.unwrap_or(u32::MAX),
        ip: address.ip,
    }
}

impl Key {
    /// The order of the addresses after the primaries. It leaves out the tests that only choose a primary, or the
    /// list would change again once it was written.
    pub fn for_list(self) -> Self {
        Self { unsettled: true, pins_beside: Reverse([0; 2]), ..self }
    }
}

impl Ranked<'_> {
    pub fn ip(&self) -> IpAddr {
        self.key.ip
    }

    pub fn family(&self) -> Family {
        self.address.family()
    }

    /// The first test by which this one is ahead of `loser`.
    pub fn beats(&self, loser: &Self, facts: &Facts<'_>) -> Test {
        let (a, b) = (&self.key, &loser.key);
        let rule = |rules: &[crate::Rule], index: usize| rules.get(index).cloned().map(Test::Order);
        let [network_pins, subnet_pins] = a.pins_beside.0;
        let learnt = if network_pins > b.pins_beside.0[0] { network_pins } else { subnet_pins };
        let origins =
            Test::Origin { winner: self.address.place.address.origin, loser: loser.address.place.address.origin };
        let tests = [
            (a.unpinned.cmp(&b.unpinned), Some(Test::Pin)),
            (a.unkept.cmp(&b.unkept), Some(Test::Settled)),
            (a.unmirrored.cmp(&b.unmirrored), Some(Test::Mirror)),
            (a.prefer.cmp(&b.prefer), rule(&facts.policy.prefer.rules, a.prefer)),
            (a.role_rule.cmp(&b.role_rule), rule(&facts.policy.list(self.role).rules, a.role_rule)),
            (a.unsettled.cmp(&b.unsettled), Some(Test::Settled)),
            (a.pins_beside.cmp(&b.pins_beside), Some(Test::Learnt(learnt))),
            (a.on_cni_nic.cmp(&b.on_cni_nic), Some(Test::NotCni)),
            (a.nic.cmp(&b.nic), Some(if a.nic.is_some() { Test::NicOrder } else { Test::NoNic })),
            (a.public.cmp(&b.public), Some(Test::Private)),
            (a.secondary.cmp(&b.secondary), Some(Test::CloudPrimary)),
            (a.declared.cmp(&b.declared), Some(Test::Declared)),
            (a.suspected.cmp(&b.suspected), loser.address.suspicion.map(Test::NotVip)),
            (a.listed.cmp(&b.listed), Some(Test::AlreadyListed)),
            (a.origin.cmp(&b.origin), Some(origins)),
            (a.source_order.cmp(&b.source_order), Some(Test::ListedFirst)),
        ];
        tests.into_iter().find_map(|(order, test)| test.filter(|_| order.is_lt())).unwrap_or(Test::Lowest)
    }
}
