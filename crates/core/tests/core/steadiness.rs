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
    assert_eq!(causes(&case.clone().pin("10.0.0.5")), [format!("{moved} (10.0.0.5: it is kubelet's --node-ip)")]);
    assert_eq!(
        causes(&case.clone().policy("prefer: nic=0")),
        [format!("{moved} (10.0.0.5: it matches prefer: nic=0, and 10.1.0.5 does not)")]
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

#[test]
fn a_new_node_does_not_wait_for_a_nic_that_has_reported_another_family() {
    for (leading, first_nic, expected) in [
        (Family::V6, &["172.23.0.23/24"][..], "2001:db8:21::23"),
        (Family::V4, &["fd00::23/64 static"], "10.21.0.23"),
        // A router advertisement often comes before the DHCP lease.
        (Family::V4, &["fd00::23/64 slaac"], "WaitingForAddress"),
        (Family::V6, &["172.23.0.23/24", "fd00::23/64 tentative"], "WaitingForAddress"),
        (Family::V6, &["fe80::23/64"], "WaitingForAddress"),
    ] {
        let nics = [nic("storage", first_nic), nic("machines", &["10.21.0.23/24", "2001:db8:21::23/64"])];
        let result = Case::vsphere(nics, StockRules { families: vec![leading], ..Default::default() }).result();
        assert!(result.starts_with(expected), "{first_nic:?}: {result}");
    }
}

/// An initialised Node whose primary is `published`, on a machine that has `reported`.
fn member(name: &str, published: &str, reported: &[&str]) -> Case {
    Case { name: name.into(), ..Case::new([nic("a", reported)]).settled(published) }
}

#[test]
fn a_move_to_another_node_s_primary_is_held_unless_it_is_pinned() {
    let mut fleet = Fleet::default();
    let cut_short = member("elm", "10.1.0.12", &["10.1.0.1"]);
    fleet.set_published("ash", &[NodeAddress::new(AddressType::InternalIP, "10.1.0.1")]);
    assert_eq!(cut_short.result_in(&mut fleet), "PrimaryAddressTaken", "before the other machine is read");

    assert_eq!(member("ash", "10.1.0.1", &["10.1.0.1"]).result_in(&mut fleet), "10.1.0.1");
    let decision = cut_short.decide_in(&mut fleet);
    let Outcome::Hold(hold) = &decision.outcome else { panic!("{decision:?}") };
    assert!(!hold.is_routine() && hold.to_string().contains("Node ash") && decision.moves.is_empty(), "{hold}");
    assert_eq!(cut_short.pin("10.1.0.1").result_in(&mut fleet), "10.1.0.1");
}

#[test]
fn an_address_that_the_other_node_has_given_up_may_be_taken() {
    let ways_out: [fn(&mut Fleet); 4] = [
        |fleet| assert_eq!(member("ash", "10.1.0.1", &["10.1.0.2"]).result_in(fleet), "10.1.0.2", "the two swap"),
        |fleet| assert_eq!(member("ash", "10.1.0.1", &[]).result_in(fleet), "AddressReportIncomplete"),
        |fleet| fleet.observe(&Node { name: "ash", ..Node::default() }, &Machine::default()),
        |fleet| fleet.forget("ash"),
    ];
    for way_out in ways_out {
        let mut fleet = Fleet::default();
        member("ash", "10.1.0.1", &["10.1.0.1"]).decide_in(&mut fleet);
        let elm = member("elm", "10.1.0.2", &["10.1.0.1"]);
        assert_eq!(elm.result_in(&mut fleet), "PrimaryAddressTaken");
        way_out(&mut fleet);
        assert_eq!(elm.result_in(&mut fleet), "10.1.0.1");
    }
}
