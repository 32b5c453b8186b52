//! What must hold for every machine and policy.

use std::net::IpAddr;
use std::time::Duration;

use mooring_core::*;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;

use crate::fixtures::*;

/// Few enough addresses that rules match and repeats occur.
fn any_ip() -> impl Strategy<Value = String> {
    (select(&["10.0.0.", "10.1.0.", "192.0.2.", "fd00::", "fd01::", "169.254.0."][..]), 1..5)
        .prop_map(|(net, host)| format!("{net}{host}"))
}

fn any_address() -> impl Strategy<Value = Address> {
    let traits = select(&["", "", "", "primary", "public", "borrowed", "dhcp", "static", "slaac", "deprecated"][..]);
    (any_ip(), select(&["", "/24", "/32"][..]), traits, proptest::option::of(0..3u32))
        .prop_map(|(ip, prefix, traits, order)| Address { order, ..address(&format!("{ip}{prefix} {traits}")) })
}

fn any_nic() -> impl Strategy<Value = Nic> {
    let kind = select(&[NicKind::Machine, NicKind::Machine, NicKind::Machine, NicKind::Cni, NicKind::Guest][..]);
    (select(&["a", "b", "c"][..]), kind, proptest::collection::vec(any_address(), 0..4)).prop_map(
        |(network, kind, mut addresses)| {
            addresses.sort_by_key(|address| address.ip);
            addresses.dedup_by_key(|address| address.ip);
            Nic { id: String::new(), kind, addresses, ..nic(network, &[]) }
        },
    )
}

const SELECTORS: &[&str] =
    &["10.0.0.0/24", "10.1.0.0/16", "192.0.2.0/24", "fd00::/64", "10.0.0.1", "ipv6", "network=a", "network=b", "nic=1"];

fn any_selectors() -> impl Strategy<Value = Vec<&'static str>> {
    prop_oneof![3 => Just(Vec::new()), 1 => subsequence(SELECTORS, 1..3).prop_shuffle()]
}

fn any_policy() -> impl Strategy<Value = String> {
    let families = select(&["", "", "families: ipv4", "families: [ipv6, ipv4]"][..]);
    ([any_selectors(), any_selectors(), any_selectors()], families, select(&Publish::NAMES[..])).prop_map(
        |(lists, families, publish)| {
            let keys = ["prefer", "internal", "external"].iter().zip(lists).filter(|(_, list)| !list.is_empty());
            keys.map(|(key, list)| format!("{key}: {list:?}\n"))
                .chain([format!("{families}\npublish: {publish}\n")])
                .collect()
        },
    )
}

fn any_stock() -> impl Strategy<Value = StockRules> {
    let lists = [any_selectors(), any_selectors(), any_selectors(), any_selectors()];
    (select(&[Dialect::Filters, Dialect::OnePerRole][..]), lists).prop_map(
        |(dialect, [prefer, internal, external, excluded])| StockRules {
            dialect,
            prefer: rules("stock", &prefer),
            internal: rules("stock", &internal),
            external: rules("stock", &external),
            exclude_internal: rules("stock", &excluded),
            ..StockRules::default()
        },
    )
}

fn any_case() -> impl Strategy<Value = Case> {
    let present = proptest::collection::vec((select(&["", "", "ExternalIP="][..]), any_ip()), 0..3);
    let parts = (
        proptest::collection::vec(any_nic(), 1..4),
        any_policy(),
        any_stock(),
        present,
        proptest::option::weighted(0.3, any::<Index>()),
    );
    parts.prop_map(|(nics, policy, stock, present, pin)| {
        let present: String = present.iter().map(|(kind, ip)| format!("{kind}{ip} ")).collect();
        let mut case = Case::new(nics).policy(&policy).stock(stock).settled(&present);
        case.initialised = !present.is_empty();
        case.age = Duration::MAX;
        let ips: Vec<IpAddr> = all_addresses(&case).map(|(_, address)| address.ip).collect();
        case.pin = pin.filter(|_| !ips.is_empty()).map(|pin| pin.get(&ips).to_string());
        case
    })
}

fn all_addresses(case: &Case) -> impl Iterator<Item = (&Nic, &Address)> {
    case.machine.nics.iter().flat_map(|nic| nic.addresses.iter().map(move |address| (nic, address)))
}

/// The case once its plan has been written.
fn applied(case: &Case) -> Option<Case> {
    Some(Case { addresses: case.decide().addresses()?.to_vec(), initialised: true, ..case.clone() })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_order_in_which_an_api_lists_addresses_does_not_matter(case in any_case(), turn in 0..3usize) {
        let mut reordered = case.clone();
        for nic in reordered.machine.nics.iter_mut().filter(|nic| !nic.addresses.is_empty()) {
            let turn = turn % nic.addresses.len();
            nic.addresses.reverse();
            nic.addresses.rotate_left(turn);
        }
        prop_assert_eq!(case.decide(), reordered.decide());
    }

    #[test]
    fn the_reason_of_a_primary_is_about_the_primary(case in any_case()) {
        for primary in case.decide().candidates.iter().filter(|each| each.verdict == Verdict::Primary) {
            prop_assert!(primary.reason.to_string().starts_with("it "), "{}", primary.reason);
        }
    }

    #[test]
    fn planning_twice_plans_nothing(case in any_case()) {
        if let Some(settled) = applied(&case) {
            let again = settled.decide();
            prop_assert_eq!(again.addresses(), Some(&settled.addresses[..]));
            prop_assert!(again.moves.is_empty());
            prop_assert!(plan_writes(&settled.node(), &settled.machine, &settled.addresses, &[]).is_empty());
        }
    }

    #[test]
    fn a_new_nic_or_address_never_moves_a_settled_primary(case in any_case(), added in any_nic(), at in any::<Index>(), as_nic: bool) {
        // Only the operator's own order outranks a settled address.
        let unordered = Case { policy: Policy::default(), ..case }.stock(StockRules::default());
        let Some(mut settled) = applied(&unordered) else { return Ok(()) };
        let Some(primary) = settled.decide().candidates.into_iter().find(|each| each.verdict == Verdict::Primary) else { return Ok(()) };
        let a_cni_may_take_it = all_addresses(&settled).any(|(nic, address)| address.ip == primary.ip && (address.borrowed || nic.kind == NicKind::Cni));
        let known: Vec<IpAddr> = all_addresses(&settled).map(|(_, address)| address.ip).collect();
        let added = Nic { addresses: added.addresses.iter().filter(|address| !known.contains(&address.ip)).cloned().collect(), ..added };
        let nics = &mut settled.machine.nics;
        let at = at.index(nics.len());
        if as_nic { nics.insert(at, added) } else { nics[at].addresses.extend(added.addresses) }
        if !a_cni_may_take_it {
            prop_assert_eq!(primary_of(settled.decide().addresses().unwrap(), None), Some(primary.ip));
        }
    }

    #[test]
    fn no_policy_moves_a_primary_without_the_guards(case in any_case(), other_policy in any_policy(), other_stock in any_stock()) {
        let Some(settled) = applied(&case) else { return Ok(()) };
        let changed = settled.clone().policy(&other_policy).stock(other_stock);
        let stages = changed.stages(None);
        prop_assert_eq!(&stages.unguarded.moves, &[], "{:?}", stages);
        prop_assert_eq!(stages.chosen.is_some(), !changed.decide().moves.is_empty());
        // Writing the rest of the list must neither set the move free nor call for another write.
        let Some(held) = stages.unguarded.addresses() else { return Ok(()) };
        let again = Case { addresses: held.to_vec(), ..changed }.stages(None);
        prop_assert_eq!(again.unguarded.addresses(), Some(held));
    }

    #[test]
    fn a_primary_that_left_the_machine_is_never_held_by_the_guards(case in any_case()) {
        let stages = case.stages(None);
        let is_on_machine = |ip: &IpAddr| all_addresses(&case).any(|(_, address)| address.ip == *ip);
        if let Some(addresses) = stages.unguarded.addresses() {
            prop_assert!(primaries_of(addresses).iter().all(is_on_machine), "{stages:?}");
        }
    }

    #[test]
    fn an_undo_gives_only_addresses_that_the_policy_and_the_pin_allow(case in any_case(), pick in any::<Index>(), approved: bool, text in any_policy()) {
        let when = if approved { "approved" } else { "paced" };
        let Some(settled) = applied(&case.policy(&format!("{text}moves: {{when: {when}}}"))) else { return Ok(()) };
        let wanted = *pick.get(&all_addresses(&settled).map(|(_, address)| address.ip).collect::<Vec<_>>());
        let Ok(undone) = settled.undo(&[wanted]) else { return Ok(()) };
        let addresses = undone.addresses().unwrap().to_vec();
        prop_assert_eq!(primary_of(&addresses, None), Some(wanted));
        let is_allowed = |each: &Candidate| each.ip == wanted && each.verdict != Verdict::Excluded;
        prop_assert!(settled.decide().candidates.iter().any(is_allowed));
        let after = Case { addresses, ..settled }.stages(None);
        prop_assert!(after.unguarded.moves.is_empty() && (approved || after.chosen.is_none()), "{after:?}");
    }

    #[test]
    fn a_pin_on_an_internal_address_always_leads(case in any_case(), pick in any::<Index>()) {
        let unpinned = Case { pin: None, initialised: false, ..case.clone() }.decide();
        let is_internal = |each: &&Candidate| matches!(each.verdict, Verdict::Primary | Verdict::Secondary);
        let mut pins: Vec<IpAddr> = unpinned.candidates.iter().filter(is_internal).map(|each| each.ip).collect();
        // An exclusion does not stop a pin.
        let excluded = Case { policy: policy("exclude: [ipv4, ipv6]"), ..case.clone() }.stock(StockRules::default());
        pins.retain(|&pin| all_addresses(&case).all(|(_, address)| address.ip != pin || !address.public));
        for case in [case, excluded].into_iter().filter(|_| !pins.is_empty()) {
            let pin = pick.get(&pins).to_string();
            let decision = case.pin(&pin).decide();
            let held_for_the_other_family = matches!(decision.outcome, Outcome::Hold(Hold::Partial { ip, .. }) if Family::of(ip) != Family::of(*pick.get(&pins)));
            prop_assert!(held_for_the_other_family || decision.addresses().is_some_and(|list| list[0] == NodeAddress::new(AddressType::InternalIP, &pin)), "{decision:?}");
        }
    }

    #[test]
    fn nothing_excluded_or_ineligible_is_published_unless_pinned(mut case in any_case(), range in select(&SELECTORS[..5])) {
        case.policy.add_prefer_flag("--node-ips", &format!("!{range}")).unwrap();
        let decision = case.decide();
        let published = decision.addresses().unwrap_or_default();
        for (position, entry) in published.iter().enumerate().filter(|(_, entry)| Some(&entry.address) != case.pin.as_ref()) {
            let ip = entry.ip().unwrap();
            prop_assert!(!parse_range(range).unwrap().contains(&ip) && !entry.address.starts_with("169.254."));
            prop_assert!(all_addresses(&case).any(|(nic, each)| each.ip == ip && nic.kind != NicKind::Guest && each.state == AddressState::Usable));
            prop_assert!(!published[..position].contains(entry), "the API server refuses a repeat");
        }
    }
}
