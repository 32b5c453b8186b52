//! Which moves are forced, what a held Node keeps, and where a Node may go back to.

use std::collections::BTreeMap;

use mooring_core::*;

use crate::fixtures::*;

fn on_workers() -> Case {
    Case::new([nic("workers", &["10.0.0.1/24"]), nic("storage", &["10.1.0.1/24"])]).settled("10.0.0.1 10.1.0.1")
}

fn dual_stack() -> Case {
    Case::new([nic("workers", &["10.0.0.1/24", "fd00::1/64"]), nic("storage", &["10.1.0.1/24", "fd01::1/64"])])
        .settled("10.0.0.1 fd00::1")
}

/// `what is written at once (its cause) -> the chosen move (its cause)`.
fn staged(case: &Case, earlier_pin: Option<&str>) -> String {
    let Stages { unguarded, cause, chosen, .. } = case.stages(earlier_pin);
    let now = match &unguarded.outcome {
        Outcome::Publish(addresses) => short(addresses),
        Outcome::Hold(hold) => hold.code().to_owned(),
        Outcome::Refuse(refusal) => refusal.code().to_owned(),
    };
    let cause = cause.map(|cause| format!(" ({})", cause.code()));
    let later =
        chosen.map(|chosen| format!(" -> {} ({})", short(chosen.decision.addresses().unwrap()), chosen.cause.code()));
    [now, cause.unwrap_or_default(), later.unwrap_or_default()].concat()
}

#[test]
fn a_held_node_keeps_its_primary_and_the_rest_of_its_list_stays_current() {
    let mut with_new_nic = on_workers().policy("prefer: network=storage");
    with_new_nic.machine.nics.push(nic("backup", &["10.2.0.1/24"]));
    for (case, expected) in [
        (with_new_nic, "10.0.0.1 10.1.0.1 10.2.0.1 -> 10.1.0.1 10.0.0.1 10.2.0.1 (policy)"),
        (on_workers().policy("exclude: network=workers"), "10.0.0.1 10.1.0.1 -> 10.1.0.1 (policy)"),
        (on_workers().policy("{internal: network=storage, publish: primary}"), "10.0.0.1 -> 10.1.0.1 (policy)"),
        (
            dual_stack().policy("{families: [ipv6, ipv4], publish: primary}"),
            "10.0.0.1 fd00::1 -> fd00::1 10.0.0.1 (policy)",
        ),
        (dual_stack().policy("{families: ipv4, publish: primary}"), "10.0.0.1 fd00::1 -> 10.0.0.1 (policy)"),
        (
            on_workers().settled("ExternalIP=10.1.0.1").policy("external: nic=1"),
            "ExternalIP=10.1.0.1 -> 10.0.0.1 ExternalIP=10.1.0.1 (policy)",
        ),
    ] {
        assert_eq!(staged(&case, None), expected);
    }
}

#[test]
fn a_chosen_move_names_the_setting_without_which_it_would_not_happen() {
    let pooled = Case { labels: BTreeMap::from([("edge".to_owned(), String::new())]), ..on_workers() };
    let mut flagged = on_workers();
    flagged.policy.add_prefer_flag("--node-ips", "nic=1").unwrap();
    let stock = StockRules { prefer: rules("address-sort-order", &["10.1.0.0/24"]), ..StockRules::default() };
    let on_cni = Case::new([nic("workers", &["10.0.0.1/24 primary", "10.0.0.2/24 borrowed"])]).settled("10.0.0.2");
    for (case, cause) in [
        (on_workers().annotated("nic=1"), Cause::Annotation),
        (pooled.policy("pools: {nodeSelector: edge, prefer: nic=1}"), Cause::Pool),
        (flagged, Cause::Flag),
        (on_workers().annotated("nic=1").policy("prefer: network=storage"), Cause::Policy),
        (on_workers().stock(stock), Cause::CloudConfig),
        (on_cni, Cause::Defaults),
    ] {
        assert_eq!(case.stages(None).chosen.unwrap().cause, cause);
    }
}

#[test]
fn a_change_of_the_pin_forces_a_move_of_its_own_family_alone() {
    let to_storage = "{prefer: network=storage, families: [ipv4, ipv6], publish: primary}";
    for (case, earlier_pin, expected) in [
        (on_workers().pin("10.1.0.1"), None, "10.1.0.1 (node-ip)"),
        (on_workers().policy("prefer: nic=1"), Some("10.0.0.1"), "10.1.0.1 10.0.0.1 (node-ip)"),
        (dual_stack().pin("fd00::1,10.0.0.1"), None, "fd00::1 10.0.0.1 (node-ip)"),
        (dual_stack().pin("10.0.0.1"), Some(""), "10.0.0.1 (node-ip)"),
        (
            dual_stack().pin("10.1.0.1").policy(to_storage),
            None,
            "10.1.0.1 fd00::1 (node-ip) -> 10.1.0.1 fd01::1 (policy)",
        ),
        // The pin is as it was, so it is the loss of `families` from the policy that drops IPv6.
        (dual_stack().pin("10.0.0.1"), None, "10.0.0.1 fd00::1 -> 10.0.0.1 (defaults)"),
    ] {
        assert_eq!(staged(&case, earlier_pin), expected);
    }
}

#[test]
fn an_address_that_left_the_machine_forces_a_move_and_a_gap_in_the_report_does_not() {
    let mut case = on_workers().policy("prefer: 10.1.0.0/24");
    case.machine.nics[0].addresses.clear();
    assert_eq!(staged(&case, None), "AddressReportIncomplete -> 10.1.0.1 (policy)");
    case.machine.nics.remove(0);
    assert_eq!(staged(&case, None), "10.1.0.1 (left-machine)");
    assert_eq!(case.stages(None).unguarded.moves[0].cause, MoveCause::LeftMachine, "a second read must confirm it");
}

#[test]
fn new_nodes_and_when_immediately_follow_the_policy_at_once() {
    let new = Case { initialised: false, ..on_workers().policy("{prefer: nic=1, moves: {when: approved}}") };
    assert_eq!(staged(&new, None), "10.1.0.1 10.0.0.1");
    let unguarded = on_workers().policy("{prefer: nic=1, moves: {when: immediately}}");
    assert_eq!(staged(&unguarded, None), "10.1.0.1 10.0.0.1 (policy)");
}

#[test]
fn a_node_goes_back_only_to_where_it_may_stay() {
    let moved = || on_workers().settled("10.1.0.1 10.0.0.1");
    let mut detached = moved();
    detached.machine.nics.remove(0);
    for (case, expected) in [
        (moved(), "10.0.0.1 10.1.0.1"),
        // The policy that moved it had also taken the old address off its list.
        (moved().settled("10.1.0.1"), "10.0.0.1 10.1.0.1"),
        (moved().policy("{prefer: nic=1, moves: {when: approved}}"), "10.0.0.1 10.1.0.1"),
        (moved().policy("{prefer: nic=1, publish: primary, moves: {when: approved}}"), "10.0.0.1"),
        (moved().policy("{internal: nic=1, moves: {when: approved}}"), "WouldMoveAgain"),
        (moved().policy("{prefer: nic=1, moves: {when: cordoned}}"), "WouldMoveAgain"),
        (moved().policy("{prefer: nic=1, moves: {when: immediately}}"), "WouldMoveAgain"),
        (moved().policy("prefer: nic=1"), "WouldMoveAgain"),
        (moved().pin("10.1.0.1").policy("moves: {when: approved}"), "WouldMoveAgain"),
        (moved().annotated("nonsense"), "NotAllowed"),
        (detached, "AddressGone"),
    ] {
        let result = case.undo(&[parse_ip("10.0.0.1").unwrap()]);
        let result = result.map_or_else(|refusal| refusal.code().to_owned(), |done| short(done.addresses().unwrap()));
        assert_eq!(result, expected, "{:?}", case.policy);
    }
}
