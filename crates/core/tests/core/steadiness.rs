//! When addresses stay, and when they may move.

use std::time::Duration;

use mooring_core::*;

use crate::fixtures::*;

fn causes(case: &Case) -> Vec<String> {
    case.decide().moves.iter().map(ToString::to_string).collect()
}

#[test]
fn a_settled_primary_moves_only_for_the_pin_or_the_policy() {
    let case = Case::new([nic("a", &["10.0.0.5/24"]), nic("b", &["10.1.0.5/24"])]).settled("10.1.0.5 10.0.0.5");
    assert_eq!((case.result(), causes(&case)), ("10.1.0.5 10.0.0.5".into(), vec![]));
    let moved = "The primary address moves from 10.1.0.5 to 10.0.0.5";
    assert_eq!(
        causes(&case.clone().pin("10.0.0.5")),
        [format!("{moved} (10.0.0.5: it is the pin (kubelet's --node-ip))")]
    );
    assert_eq!(
        causes(&case.clone().policy("prefer: nic=0")),
        [format!("{moved} (10.0.0.5: it comes first by prefer: nic=0)")]
    );
    assert_eq!(
        causes(&case.policy("exclude: nic=1")),
        [format!("{moved} (10.1.0.5: it is ruled out by exclude: nic=1)")]
    );
}

#[test]
fn what_kubelet_guessed_before_initialisation_is_not_settled() {
    let guessed = Case::new([nic("a", &["10.0.0.5"]), nic("b", &["10.1.0.5"])]).settled("10.1.0.5");
    assert_eq!(Case { initialised: false, ..guessed }.result(), "10.0.0.5 10.1.0.5");
}

#[test]
fn a_new_address_beside_a_published_one_changes_nothing() {
    let case = Case::new([nic("a", &["10.0.0.2/24", "10.0.0.5/24"]), nic("b", &["10.1.0.2/24", "10.1.0.5/24"])]);
    assert_eq!(case.settled("10.0.0.5 10.1.0.5").result(), "10.0.0.5 10.1.0.5");
}

#[test]
fn a_primary_that_left_is_marked_for_confirmation_unless_the_pin_moved_it() {
    let case = Case::new([nic("a", &["10.0.0.6/24"])]).settled("10.0.0.5");
    assert_eq!(case.decide().moves[0].cause, MoveCause::LeftMachine);
    assert!(matches!(case.pin("10.0.0.6").decide().moves[0].cause, MoveCause::Chosen { .. }));
}

#[test]
fn an_attached_nic_that_shows_nothing_holds_the_node() {
    let silent = Case::new([nic("a", &["fe80::1/64"]), nic("b", &["10.1.0.5/24"])]).settled("10.0.0.5 10.1.0.5");
    assert_eq!(silent.result(), "AddressReportIncomplete");
    assert_eq!(silent.clone().pin("10.0.0.5").result(), "AddressReportIncomplete");
    assert_eq!(silent.clone().policy("prefer: [network=a, network=b]").result(), "AddressReportIncomplete");
    for way_out in
        [silent.clone().pin("10.1.0.5"), silent.clone().annotated("10.1.0.0/24"), silent.policy("exclude: 10.0.0.5")]
    {
        assert_eq!(way_out.result(), "10.1.0.5");
    }
}

#[test]
fn a_nic_that_never_had_the_primary_does_not_hold_it() {
    let mut fleet = Fleet::default();
    let mut case = Case::new([nic("a", &["10.0.0.5/24"]), nic("layer2", &[]), nic("b", &["10.1.0.5/24"])])
        .settled("10.0.0.5 10.1.0.5");
    case.decide_in(&mut fleet);
    case.machine.nics.remove(0);
    assert_eq!(case.result_in(&mut fleet), "10.1.0.5");
    assert_eq!(case.result(), "AddressReportIncomplete", "with no memory, the silent NIC may have had it");
    case.machine.nics.insert(0, nic("a", &["10.0.0.6/24"]));
    assert_eq!(case.result(), "10.0.0.6 10.1.0.5", "unless its subnet shows a successor");
}

#[test]
fn a_false_guest_report_changes_nothing_and_names_the_agent() {
    let overlay = Nic { kind: NicKind::Guest, ..nic("", &["10.200.3.77/24"]) };
    let case = Case::vsphere([nic("vm-net", &[]), overlay], StockRules::default());
    assert_eq!(case.result(), "NoAddressReported");
    let Outcome::Hold(hold) = case.settled("10.43.7.14 ExternalIP=10.43.7.14").decide().outcome else { panic!() };
    assert!(hold.to_string().contains("VMware Tools"), "{hold}");
}

#[test]
fn a_guest_s_gap_on_a_later_nic_drops_nothing_either() {
    let stock =
        StockRules { internal: rules("i", &["network=a"]), external: rules("e", &["network=b"]), ..Default::default() };
    let case = Case::vsphere([nic("a", &["10.0.0.5/24"]), nic("b", &[])], stock);
    assert_eq!(case.settled("10.0.0.5 ExternalIP=192.0.2.5").result(), "AddressReportIncomplete");
}

#[test]
fn a_new_node_waits_a_minute_for_a_declared_address_or_an_earlier_nic() {
    let declared =
        Nic { declared: vec!["2001:db8:53::20".parse().unwrap()], ..nic("a", &["2001:db8:53::4455/64 slaac"]) };
    let waiting =
        [(vec![declared], "2001:db8:53::4455"), (vec![nic("a", &[]), nic("b", &["10.1.0.5/24"])], "10.1.0.5")];
    for (nics, fallback) in waiting {
        let case = Case::vsphere(nics, StockRules::default());
        assert_eq!(case.result(), "WaitingForAddress");
        assert!(Case { age: Duration::from_secs(60), ..case }.result().starts_with(fallback));
    }
    let later_nic_is_silent = Case::vsphere([nic("a", &["10.0.0.5/24"]), nic("b", &[])], StockRules::default());
    assert!(later_nic_is_silent.result().starts_with("10.0.0.5"));
}
