//! What a policy asks of a host. The core is asked about made-up machines, so that layers and pools are read in one
//! place only.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use mooring_core::{
    Address, AddressType, Decision, Exclusion, Family, Fleet, Machine, Nic, NicKind, Node, NodeAddress, Policy, Reason,
    StockRules, Verdict, decide,
};

/// Past any position that a `nic=` selector would give.
const UNSELECTED_POSITION: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Wishes<'a> {
    pub policy: &'a Policy,
    pub labels: &'a BTreeMap<String, String>,
}

/// How many families the policy's `families` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Families {
    Unset,
    One,
    Both,
}

impl Wishes<'_> {
    /// An earlier choice counts as an initialised Node's present addresses.
    pub fn decide(&self, machine: &Machine, earlier: &[IpAddr]) -> Decision {
        let addresses: Vec<_> = earlier.iter().map(|ip| NodeAddress::new(AddressType::InternalIP, ip)).collect();
        let node =
            Node { initialised: !earlier.is_empty(), labels: self.labels, addresses: &addresses, ..Node::default() };
        decide(&node, machine, self.policy, &Fleet::default())
    }

    /// Sets an address against a weaker list that lacks its family, and sees whose list rules it out.
    pub fn families(&self) -> Families {
        let samples: [(IpAddr, Family); 2] = [
            (Ipv4Addr::new(240, 0, 0, 1).into(), Family::V6),
            (Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 1).into(), Family::V4),
        ];
        for (ip, other) in samples {
            let machine = Machine {
                nics: far_down([Nic { addresses: vec![Address::new(ip)], ..Nic::default() }]),
                // `internal` overrides the weaker list for a family that it names, but not for a public address.
                public_addresses: vec![ip],
                stock_rules: Arc::new(StockRules { families: vec![other], ..StockRules::default() }),
                ..Machine::default()
            };
            for candidate in self.decide(&machine, &[]).candidates {
                if let Reason::RuledOut(Exclusion::Family { ours, .. }) = candidate.reason {
                    return if ours { Families::One } else { Families::Unset };
                }
            }
        }
        Families::Both
    }

    /// Whether `prefer` or `internal` names the NIC itself: it then beats a nameless twin that comes before it.
    /// A range is not enough, since 10.0.0.0/8 holds the pods' bridge too.
    pub fn names(&self, nic: &Nic) -> bool {
        let twin = Nic { addresses: nic.addresses.clone(), ..Nic::default() };
        let machine =
            Machine { nics: far_down([twin, Nic { kind: NicKind::Machine, ..nic.clone() }]), ..Machine::default() };
        let candidates = self.decide(&machine, &[]).candidates;
        candidates.iter().any(|each| each.nic == Some(UNSELECTED_POSITION + 1) && each.verdict == Verdict::Primary)
    }
}

fn far_down(nics: impl IntoIterator<Item = Nic>) -> Vec<Nic> {
    std::iter::repeat_n(Nic::default(), UNSELECTED_POSITION).chain(nics).collect()
}

#[cfg(test)]
mod tests {
    use mooring_input::Source;

    use super::*;

    fn with<T>(policy: &str, ask: impl FnOnce(Wishes<'_>) -> T) -> T {
        let policy = Policy::parse(&Source::new("policy.yaml", policy)).unwrap();
        ask(Wishes { policy: &policy, labels: &[("role".to_owned(), "edge".to_owned())].into() })
    }

    #[test]
    fn only_the_families_key_asks_for_a_pair() {
        for (policy, families) in [
            ("{}", Families::Unset),
            ("exclude: [ipv4]", Families::Unset),
            ("exclude: [ipv6, nic=0]", Families::Unset),
            ("internal: [10.0.0.0/8, 'fd00::/8']", Families::Unset),
            ("internal: [10.0.0.0/8]\nomit: [ExternalIP]", Families::Unset),
            ("families: [ipv6]", Families::One),
            ("families: [ipv4]\ninternal: [10.0.0.0/8]", Families::One),
            ("families: [ipv6, ipv4]\ninternal: [nic=eth1]", Families::Both),
            ("pools: [{nodeSelector: role=edge, families: [ipv4, ipv6]}]", Families::Both),
            ("pools: [{nodeSelector: role=core, families: [ipv4, ipv6]}]", Families::Unset),
        ] {
            assert_eq!(with(policy, |wishes| wishes.families()), families, "{policy}");
        }
    }

    #[test]
    fn a_device_is_named_by_its_name_and_not_by_a_range_or_position() {
        let addresses = vec![Address::new("10.8.0.2".parse().unwrap())];
        let nic = Nic { name: "wg0".to_owned(), kind: NicKind::Guest, addresses, ..Nic::default() };
        for (policy, named) in [
            ("prefer: [nic=wg0]", true),
            ("internal: [nic=eth0, nic=wg*]", true),
            ("{prefer: [nic=wg0], internal: [10.0.0.0/8]}", true),
            ("prefer: [10.0.0.0/8]", false),
            ("prefer: [nic=1]", false),
            ("exclude: [nic=wg0]", false),
        ] {
            assert_eq!(with(policy, |wishes| wishes.names(&nic)), named, "{policy}");
        }
    }
}
