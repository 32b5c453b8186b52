//! Which address leads, and what follows it.

use mooring_core::*;

use crate::fixtures::*;

fn three_networks() -> Case {
    Case::new([
        nic("storage", &["172.20.0.5/24"]),
        nic("machines", &["10.1.0.5/24", "203.0.113.5 public"]),
        nic("backup", &["172.21.0.5/24"]),
    ])
}

fn dual_stack() -> Case {
    Case::new([nic("workers", &["2001:db8:51::9/64", "10.51.0.9/24"]), nic("data", &["10.51.8.9/24"])])
}

#[test]
fn each_publish_mode_puts_the_pin_first() {
    let pinned = |policy| three_networks().pin("10.1.0.5").policy(policy).result();
    assert_eq!(pinned(""), "10.1.0.5 ExternalIP=203.0.113.5");
    assert_eq!(pinned("publish: all"), "10.1.0.5 172.20.0.5 172.21.0.5 ExternalIP=203.0.113.5");
    assert_eq!(pinned("publish: interfaces"), pinned("publish: all"));
    assert_eq!(three_networks().result(), "172.20.0.5 10.1.0.5 172.21.0.5 ExternalIP=203.0.113.5");
    assert_eq!(three_networks().policy("publish: primary").result(), "172.20.0.5 ExternalIP=203.0.113.5");
}

#[test]
fn a_single_pin_drops_the_other_family_unless_our_policy_names_both() {
    let pinned = dual_stack().pin("10.51.0.9");
    assert_eq!(pinned.result(), "10.51.0.9");
    assert_eq!(
        pinned.clone().stock(StockRules { families: vec![Family::V4, Family::V6], ..Default::default() }).result(),
        "10.51.0.9"
    );
    assert_eq!(pinned.clone().policy("families: [ipv6, ipv4]").result(), "10.51.0.9 2001:db8:51::9");
    assert_eq!(pinned.policy("{families: 'IPv4, IPv6', publish: all}").result(), "10.51.0.9 2001:db8:51::9 10.51.8.9");
    assert_eq!(dual_stack().pin("2001:DB8:51:0::9,10.51.0.9").result(), "2001:db8:51::9 10.51.0.9");
}

#[test]
fn the_leading_family_is_the_policy_s_else_the_present_one_else_ipv4() {
    let leader = |case: Case| case.result().split(' ').next().unwrap().to_owned();
    assert_eq!(leader(dual_stack()), "10.51.0.9");
    assert_eq!(leader(dual_stack().settled("2001:db8:51::9 10.51.0.9")), "2001:db8:51::9");
    assert_eq!(leader(dual_stack().settled("10.51.0.9").policy("families: [ipv6, ipv4]")), "2001:db8:51::9");
    assert_eq!(leader(dual_stack().policy("prefer: ipv6")), "2001:db8:51::9");
}

#[test]
fn a_pin_that_is_only_external_leads_as_external_and_leaves_the_internal_ones() {
    let mut case = three_networks().pin("203.0.113.5");
    case.machine.public_addresses.push("203.0.113.9".parse().unwrap());
    assert_eq!(case.result(), "ExternalIP=203.0.113.5 172.20.0.5 10.1.0.5 172.21.0.5");
}

#[test]
fn a_pin_overrides_an_exclusion_with_a_warning() {
    for policy in ["exclude: 10.1.0.0/16", "internal: network=storage", "families: ipv6"] {
        let case = three_networks().pin("10.1.0.5").policy(policy);
        assert!(case.result().starts_with("10.1.0.5"), "{policy}");
        assert_eq!(case.warnings(), ["NodeIPOverridesPolicy"], "{policy}");
    }
}

#[test]
fn pins_that_cannot_be_met_are_refused() {
    for pin in [
        "10.9.9.9",
        "",
        "10.1.0.5,172.20.0.5",
        "10.1.0.5,::",
        "a",
        "127.0.0.1",
        "10.1.0.5,fd00::1",
        "10.1.0.5,fd00::1,10.1.0.6",
    ] {
        assert_eq!(three_networks().pin(pin).result(), "NodeIPRefused", "{pin}");
    }
    assert_eq!(three_networks().pin("010.001.000.005").result(), three_networks().pin("10.1.0.5").result());
    assert_eq!(three_networks().pin("0.0.0.0").result(), three_networks().result());
    let Outcome::Refuse(refusal) = three_networks().pin("10.9.9.9").decide().outcome else { panic!() };
    let text = refusal.to_string();
    assert!(
        ["10.9.9.9", "172.20.0.5, 10.1.0.5, 203.0.113.5, 172.21.0.5", "trustNodeIPs"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn an_unseen_pin_needs_trust_or_an_address_pair_and_must_be_no_other_node_s() {
    let maple = Case::new([nic("public", &["198.51.100.44 public"])]).pin("10.50.0.44");
    let trusted = maple.clone().policy("trustNodeIPs: [10.50.0.0/24, '!10.50.0.1']");
    assert_eq!(trusted.result(), "10.50.0.44 ExternalIP=198.51.100.44");
    assert_eq!(trusted.clone().pin("10.50.0.1").result(), "NodeIPRefused");
    let mut paired = maple;
    paired.machine.nics[0].pinnable.push("10.50.0.0/24".parse().unwrap());
    assert_eq!(paired.result(), trusted.result());

    let mut fleet = Fleet::default();
    fleet.set_published("other", &[NodeAddress::new(AddressType::InternalIP, "10.50.0.44")]);
    assert_eq!([trusted.result_in(&mut fleet), paired.result_in(&mut fleet)], ["NodeIPRefused"; 2]);
    fleet.forget("other");
    assert_eq!(trusted.result_in(&mut fleet), trusted.result());
}

#[test]
fn internal_and_external_rules_sort_a_bare_metal_machine() {
    let gorse = Case::new([
        nic("uplink", &["203.0.113.30/24"]),
        nic("cluster", &["10.33.0.30/24"]),
        nic("storage", &["172.22.0.30/24"]),
    ]);
    let result = |policy| gorse.clone().policy(policy).result();
    assert_eq!(result("{internal: 10.33.0.0/24, external: 203.0.113.0/24}"), "10.33.0.30 ExternalIP=203.0.113.30");
    assert_eq!(result("external: nic=0"), "10.33.0.30 172.22.0.30 ExternalIP=203.0.113.30");
    assert_eq!(
        result("{internal: [nic=2, nic=0], external: nic=0}"),
        "172.22.0.30 203.0.113.30 ExternalIP=203.0.113.30"
    );
    assert_eq!(result("{internal: 10.99.0.0/24, external: nic=0}"), "NoEligibleAddress");
    assert_eq!(result("exclude: ipv4"), "NoEligibleAddress");
}

#[test]
fn a_rule_for_a_network_does_not_make_its_floating_address_internal() {
    assert_eq!(
        three_networks().policy("{internal: network=machines, publish: all}").result(),
        "10.1.0.5 ExternalIP=203.0.113.5"
    );
    assert_eq!(three_networks().policy("internal: 203.0.113.0/24").result(), "203.0.113.5 ExternalIP=203.0.113.5");
}

#[test]
fn layers_override_in_order_and_exclusions_add_up() {
    let mut case = three_networks().policy("prefer: nic=1\nomit: ExternalIP\npools:\n- {nodeSelector: role=edge, prefer: nic=0}\n- {nodeSelector: role, prefer: nic=1}");
    assert_eq!(case.result(), "10.1.0.5 172.20.0.5 172.21.0.5");
    case.policy.add_prefer_flag("--node-ips", "network=backup,!10.1.0.5").unwrap();
    assert_eq!(case.result(), "172.21.0.5 172.20.0.5");
    case.labels.insert("role".into(), "edge".into());
    assert_eq!(case.result(), "172.20.0.5 172.21.0.5");
    assert_eq!(case.clone().annotated("10.1.0.5, network=backup").result(), "172.21.0.5 172.20.0.5");
    assert_eq!(case.annotated("backup").result(), "InvalidAnnotation");
}

#[test]
fn a_pool_keyed_on_the_zone_applies_before_the_label_is_written() {
    let mut case = three_networks().policy("pools: [{nodeSelector: topology.kubernetes.io/zone=a, prefer: nic=2}]");
    case.machine.zone = Some("a".into());
    assert!(case.result().starts_with("172.21.0.5"));
}

#[test]
fn tests_within_a_nic_apply_in_order_and_only_guesses_warn() {
    let cases = [
        (["10.0.0.1/24 dhcp", "10.0.0.9/24 primary"], "cloud-primary", false),
        (["10.0.0.1/32", "10.0.0.9/24"], "suspected-vip", false),
        (["10.0.0.1/24 static", "10.0.0.9/32 dhcp"], "origin", true),
        (["fd00::1/64 slaac", "fd00::9/64 static"], "origin", false),
        (["fd00::1/64 temporary", "fd00::9/64 slaac"], "only-candidate", false),
        (["169.254.0.1/16", "192.168.0.9/24"], "only-candidate", false),
        (["10.0.0.10/24", "10.0.0.9/24"], "lowest", true),
    ];
    for (addresses, code, guessed) in cases {
        let case = Case::new([nic("a", &addresses)]);
        let winner = &case.decide().candidates[0];
        assert_eq!((winner.ip, winner.reason.code()), (address(addresses[1]).ip, code));
        assert_eq!(case.warnings() == ["PrimaryAddressGuessed"], guessed, "{addresses:?}");
    }
}

#[test]
fn pod_addresses_and_cni_nics_stay_off_and_never_settle() {
    let cni = Nic { kind: NicKind::Cni, ..nic("pods", &["10.0.1.150 primary", "192.0.2.9 public"]) };
    let case = Case::new([cni, nic("vpc", &["10.0.1.9 borrowed", "10.0.1.97 primary"])]);
    assert_eq!(case.result(), "10.0.1.97");
    assert_eq!(case.clone().settled("10.0.1.150").result(), "10.0.1.97");
    assert_eq!(case.clone().settled("10.0.1.9 10.0.1.97").result(), "10.0.1.97");
    assert_eq!(case.policy("publish: all").result(), "10.0.1.97 10.0.1.9 10.0.1.150 ExternalIP=192.0.2.9");
}

#[test]
fn the_api_endpoint_and_shared_addresses_lose_ties_but_never_a_node_s_only_address() {
    let holder = Case::new([nic("mgmt", &["10.40.0.5/24", "10.40.0.31/24"])]);
    let alone = Case { name: "alone".into(), ..Case::new([nic("mgmt", &["10.40.0.5/24"])]) };
    let mut fleet = Fleet::default();
    fleet.set_api_endpoints(vec!["10.40.0.5".parse().unwrap()]);
    assert_eq!([holder.result_in(&mut fleet), alone.result_in(&mut fleet)], ["10.40.0.31", "10.40.0.5"]);
    fleet.set_api_endpoints(Vec::new());
    assert_eq!(holder.result_in(&mut fleet), "10.40.0.31");
    fleet.forget("alone");
    assert_eq!(holder.result_in(&mut fleet), "10.40.0.5");
}

#[test]
fn the_most_used_pinned_network_is_learnt_but_moves_no_settled_node() {
    let mut fleet = Fleet::default();
    for (name, pin) in [("a", "10.1.0.5"), ("b", "10.1.0.5"), ("c", "172.21.0.5"), ("refused", "10.9.9.9")] {
        Case { name: name.into(), ..three_networks().pin(pin) }.decide_in(&mut fleet);
    }
    let learner = three_networks().policy("learnNetwork: true");
    assert!(learner.result_in(&mut fleet).starts_with("10.1.0.5"));
    assert!(three_networks().result_in(&mut fleet).starts_with("172.20.0.5"));
    assert!(learner.settled("172.20.0.5").result_in(&mut fleet).starts_with("172.20.0.5"));
}

#[test]
fn a_name_that_fits_two_networks_matches_both_and_warns_with_their_ids() {
    let private = |id: &str, ip| Nic { network: Some(Named::new(id, "private")), ..nic(id, &[ip]) };
    let dahlia = Case::new([private("net-b", "172.20.0.6"), private("net-a", "10.30.5.22")]);
    assert_eq!(dahlia.clone().policy("internal: network=net-a").result(), "10.30.5.22");
    let by_name = dahlia.policy("internal: network=private");
    assert_eq!(by_name.result(), "172.20.0.6 10.30.5.22");
    assert!(by_name.decide().warnings[0].to_string().contains("net-a, net-b"));
}

#[test]
fn a_preference_that_matches_nothing_warns() {
    assert_eq!(three_networks().policy("prefer: network=machnies").warnings(), ["PreferenceUnmatched"]);
}

#[test]
fn kubelet_s_hostname_stays_only_if_the_provider_has_none() {
    let mut case = Case::new([nic("a", &["10.0.0.5"])]).settled("10.0.0.5 Hostname=kubelet InternalDNS=old");
    assert_eq!(case.result(), "10.0.0.5 Hostname=kubelet");
    case.machine.names =
        vec![NodeAddress::new(AddressType::Hostname, "cloud"), NodeAddress::new(AddressType::ExternalDNS, "x")];
    assert_eq!(case.result(), "10.0.0.5 Hostname=cloud ExternalDNS=x");
    assert_eq!(case.policy("omit: externaldns").result(), "10.0.0.5 Hostname=cloud");
}

#[test]
fn ovn_s_masquerade_address_is_never_chosen_and_a_real_network_of_that_prefix_is() {
    let beside = |address| Case::new([nic("a", &[address, "2001:db8::5/64 slaac"])]);
    for masquerade in ["fd69::2/125", "fd69::2/112", "169.254.169.2/29", "169.254.0.2/17"] {
        assert_eq!(beside(masquerade).result(), "2001:db8::5", "{masquerade}");
    }
    for own in ["fd69::2/64", "fd69::2/128 dhcp", "fd69::2"] {
        assert_eq!(beside(own).result(), "fd69::2", "{own}");
    }
    let without_prefixes = Case::vsphere([nic("a", &["fd69::2", "2001:db8::5"])], StockRules::default());
    assert_eq!(without_prefixes.result(), "2001:db8::5 ExternalIP=2001:db8::5");

    let left = Case::new([nic("a", &["10.0.0.5/24", "fd69::2/125"])]);
    assert_eq!(left.clone().settled("10.0.0.5 fd69::2").result(), "10.0.0.5");
    assert_eq!(left.settled("10.0.0.5 2001:db8::5").result(), "AddressReportIncomplete");
}
