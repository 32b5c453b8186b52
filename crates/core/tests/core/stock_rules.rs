//! A stock config keeps its meaning.

use mooring_core::*;

use crate::fixtures::*;

fn two_nics() -> [Nic; 2] {
    [nic("a", &["10.0.0.5/24"]), nic("b", &["10.1.0.5/24"])]
}

#[test]
fn openstack_s_internal_networks_filter_and_do_not_order() {
    let stock =
        StockRules { internal: rules("internal-network-name", &["network=b", "network=a"]), ..Default::default() };
    assert_eq!(Case::new(two_nics()).stock(stock).result(), "10.0.0.5 10.1.0.5");
}

#[test]
fn a_public_network_is_external_only_unless_the_machine_has_no_other() {
    let stock = StockRules { external: rules("public-network-name", &["network=a"]), ..Default::default() };
    assert_eq!(Case::new(two_nics()).stock(stock.clone()).result(), "10.1.0.5 ExternalIP=10.0.0.5");
    assert_eq!(Case::new([nic("a", &["10.0.0.5"])]).stock(stock).result(), "10.0.0.5 ExternalIP=10.0.0.5");
}

#[test]
fn the_stock_sort_order_works_across_families() {
    let stock = StockRules { prefer: rules("address-sort-order", &["fd00::/8"]), ..Default::default() };
    assert_eq!(Case::new([nic("a", &["10.0.0.5", "fd00::5"])]).stock(stock).result(), "fd00::5 10.0.0.5");
}

#[test]
fn vsphere_gives_the_stock_address_types() {
    let result = |internal: &[&str], external: &[&str]| {
        Case::vsphere(
            two_nics(),
            StockRules { internal: rules("i", internal), external: rules("e", external), ..Default::default() },
        )
        .result()
    };
    assert_eq!(result(&[], &[]), "10.0.0.5 ExternalIP=10.0.0.5");
    assert_eq!(result(&["10.1.0.0/24", "network=a"], &[]), "10.1.0.5");
    assert_eq!(result(&[], &["10.0.0.0/8"]), "10.0.0.5 ExternalIP=10.0.0.5");
    assert_eq!(result(&["network=b"], &["network=a"]), "10.1.0.5 ExternalIP=10.0.0.5");
    assert_eq!(result(&["10.9.0.0/24"], &[]), "NoEligibleAddress");
}

#[test]
fn vsphere_s_exclusions_are_per_role_and_a_vip_is_not_mirrored() {
    let floating = || [nic("a", &["10.50.1.200", "10.50.1.4"])];
    let vip = rules("x", &["10.50.1.200"]);
    let result = |stock| Case::vsphere(floating(), stock).result();
    assert_eq!(
        result(StockRules { exclude_internal: vip.clone(), ..Default::default() }),
        "10.50.1.4 ExternalIP=10.50.1.4"
    );
    assert_eq!(result(StockRules { exclude_external: vip, ..Default::default() }), "10.50.1.200 ExternalIP=10.50.1.4");
    assert_eq!(
        Case::vsphere(floating(), StockRules::default()).pin("10.50.1.4").result(),
        "10.50.1.4 ExternalIP=10.50.1.4"
    );
}

#[test]
fn vsphere_s_rules_apply_family_by_family() {
    let stock = StockRules {
        internal: rules("i", &["10.0.0.0/24"]),
        families: vec![Family::V4, Family::V6],
        ..Default::default()
    };
    assert_eq!(
        Case::vsphere([nic("a", &["10.0.0.5", "fd00::5"])], stock).result(),
        "10.0.0.5 fd00::5 ExternalIP=fd00::5"
    );
}

#[test]
fn a_default_family_gives_way_to_the_machine_the_pin_and_our_own_rules() {
    let ipv4 = StockRules { families: vec![Family::V4], families_give_way: true, ..Default::default() };
    let oak = Case::new([nic("vpc", &["10.52.0.4", "2001:db8:52::4", "192.0.2.74 public"])]).stock(ipv4.clone());
    assert_eq!(oak.result(), "10.52.0.4 ExternalIP=192.0.2.74");
    assert_eq!(oak.clone().policy("internal: ipv6").result(), "2001:db8:52::4 ExternalIP=192.0.2.74");
    let pinned = oak.pin("2001:db8:52::4");
    assert_eq!((pinned.result(), pinned.warnings()), ("2001:db8:52::4 ExternalIP=192.0.2.74".into(), vec![]));
    let ipv6_only = Case::new([nic("vpc", &["2001:db8:52::4"])]);
    assert_eq!(ipv6_only.clone().stock(ipv4.clone()).result(), "2001:db8:52::4");
    assert_eq!(ipv6_only.stock(StockRules { families_give_way: false, ..ipv4 }).result(), "NoEligibleAddress");
}

#[test]
fn a_family_that_vsphere_s_rules_miss_keeps_the_stock_fallback_with_a_warning() {
    let both = "10.21.0.15 2001:db8:21::15 ExternalIP=10.21.0.15 ExternalIP=2001:db8:21::15";
    let wrong_ipv6 = ["10.21.0.0/24", "2001:db8:99::/64"];
    let wrong_ipv4 = ["10.99.0.0/24", "2001:db8:21::/64"];
    let cases: [(&[&str], &[&str], &str, &str); 4] = [
        (&wrong_ipv6, &wrong_ipv6, both, "2001:db8:99::/64"),
        (&wrong_ipv4, &wrong_ipv4, both, "10.99.0.0/24"),
        (&wrong_ipv6, &[], "10.21.0.15 2001:db8:21::15 ExternalIP=2001:db8:21::15", "2001:db8:99::/64"),
        (&[], &["192.0.2.0/24"], both, "192.0.2.0/24"),
    ];
    for (internal, external, as_stock, rule) in cases {
        let stock = StockRules {
            internal: rules("i", internal),
            external: rules("e", external),
            families: vec![Family::V4, Family::V6],
            ..Default::default()
        };
        let new = Case::vsphere([nic("a", &["10.21.0.15/24", "2001:db8:21::15/64"])], stock);
        for case in [new.clone().settled(as_stock), new] {
            assert_eq!((case.result(), case.warnings()), (as_stock.into(), vec!["PreferenceUnmatched"]));
            assert!(case.decide().warnings[0].to_string().contains(rule), "{rule}");
        }
    }
}

#[test]
fn our_own_internal_list_has_no_fallback() {
    let case = Case::vsphere([nic("a", &["10.21.0.15/24", "2001:db8:21::15/64"])], StockRules::default());
    let case = case.policy("internal: [10.21.0.0/24, '2001:db8:99::/64']");
    assert_eq!((case.result(), case.warnings()), ("10.21.0.15".into(), vec![]));
}
