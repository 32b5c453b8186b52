use mooring_balance::members::{NodeSelector, Request, Selection, select, subnets_of_primaries};
use mooring_cloud::load_balancer::{Backend, Wiring};
use mooring_core::{Family, Nic, NicKind};

use crate::world::{ip, nic, node, preferred, request, required, unknown};

/// Each choice as `NAME ADDRESS: REASON`.
fn choices(selection: &Selection<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for choice in &selection.choices {
        let member = &choice.explanation;
        assert_eq!(choice.target.map(|target| target.ip), member.address);
        let address = member.address.map_or("-".to_owned(), |ip| ip.to_string());
        lines.push(format!("{} {address}: {}", member.name, member.reason));
    }
    lines
}

fn addresses(selection: &Selection<'_>) -> Vec<String> {
    selection.targets().map(|target| target.ip.to_string()).collect()
}

fn warnings(selection: &Selection<'_>) -> Vec<&'static str> {
    selection.warnings.iter().map(|warning| warning.reason).collect()
}

#[test]
fn the_subnet_rule_decides_each_address() {
    let nodes = [node("a", &["10.2.0.1", "10.1.0.1"]), node("b", &["10.2.0.2"])];
    for (rule, subnet, expected, warning) in [
        (preferred(&[]), None, vec!["10.2.0.1", "10.2.0.2"], None),
        (preferred(&["workers"]), Some("workers"), vec!["10.1.0.1", "10.2.0.2"], None),
        (preferred(&["vips", "workers", "storage"]), Some("workers"), vec!["10.1.0.1", "10.2.0.2"], None),
        (preferred(&["vips"]), None, vec!["10.2.0.1", "10.2.0.2"], Some("LoadBalancerMemberSubnetUnset")),
        (required("workers"), Some("workers"), vec!["10.1.0.1"], Some("LoadBalancerMemberSkipped")),
        (required("vips"), Some("vips"), vec![], Some("LoadBalancerMemberSkipped")),
    ] {
        let selection = select(&request(rule, &[]), &nodes);
        assert_eq!(addresses(&selection), expected);
        assert_eq!(selection.subnet, subnet, "{expected:?}");
        assert_eq!(warnings(&selection), Vec::from_iter(warning), "{expected:?}");
    }
}

#[test]
fn a_member_leaves_only_for_a_known_cause() {
    type Edit = fn(&mut Backend);
    let cases: [(Edit, &str); 8] = [
        (|_| {}, "a 10.1.0.1: the Node's primary address"),
        (|node| node.wiring = Wiring::Foreign, "a 10.1.0.1: the Node's primary address"),
        (|node| node.excluded = Some("it is being deleted"), "a -: it is being deleted"),
        (|node| node.wiring = Wiring::Gone, "a -: its machine is gone"),
        (|node| node.wiring = Wiring::Unknown("no answer".into()), "a 10.1.0.7: left as it is: no answer"),
        (
            |node| node.wiring = Wiring::Known([].into()),
            "a 10.1.0.7: left as it is: its machine shows no address at all",
        ),
        (|node| node.addresses.clear(), "a 10.1.0.7: left as it is: the Node lists no address"),
        (
            |node| node.initialised = false,
            "a 10.1.0.7: left as it is: the Node is not initialised, so its primary address may still change",
        ),
    ];
    for (edit, expected) in cases {
        let mut nodes = [node("a", &["10.1.0.1"])];
        edit(&mut nodes[0]);
        assert_eq!(choices(&select(&request(preferred(&[]), &[("a", "10.1.0.7")]), &nodes)), [expected]);
    }
}

#[test]
fn a_selector_needs_every_label_and_any_value_where_none_is_given() {
    let nodes = [node("a", &["10.1.0.1"]), node("b", &["10.1.0.2"])];
    for (text, count) in [("", 2), ("name", 2), ("name=", 2), (" name = a ", 1), ("name=a,other", 0), ("name=c", 0)] {
        let selector = NodeSelector::parse(text);
        let selection = select(&Request { selector: &selector, ..request(preferred(&[]), &[]) }, &nodes);
        assert_eq!(selection.targets().count(), count, "{text}");
        let left_out = choices(&selection).iter().filter(|line| line.ends_with("does not match labels")).count();
        assert_eq!(left_out, 2 - count, "{text}");
    }
}

#[test]
fn of_several_addresses_on_the_subnet_a_member_wins_and_then_the_node_s_order() {
    let mut nodes = [node("a", &["10.1.0.9", "10.1.0.5"])];
    let cni = Nic { kind: NicKind::Cni, ..nic("10.1.0.2") };
    nodes[0].wiring = Wiring::Known([cni, nic("10.1.0.3"), nic("10.1.0.5"), nic("10.1.0.9")].into());
    for (present, expected) in [("10.2.0.1", "10.1.0.9"), ("10.1.0.3", "10.1.0.3"), ("10.1.0.2", "10.1.0.9")] {
        let selection = select(&request(required("workers"), &[("a", present)]), &nodes);
        let target = selection.targets().next().unwrap();
        assert_eq!((target.ip, &target.nic.unwrap().id), (ip(expected), &format!("nic-{expected}")));
        assert_eq!(target.present.is_some(), present == expected);
        assert_eq!(selection.choices[0].explanation.on_wrong_network, present == "10.2.0.1");
    }
}

#[test]
fn a_chosen_address_displaces_a_kept_member_and_a_member_without_a_node_is_listed() {
    let nodes = [unknown(node("a", &[])), node("b", &["10.1.0.1"]), unknown(node("c", &["10.1.0.3"]))];
    let present = [("a", "10.1.0.1"), ("named by hand", "10.1.0.3"), ("deleted", "10.1.0.4")];
    assert_eq!(
        choices(&select(&request(preferred(&[]), &present), &nodes)),
        [
            "a -: its address is the member of b",
            "b 10.1.0.1: the Node's primary address",
            "c 10.1.0.3: left as it is: the cloud is down",
            "deleted -: there is no such Node",
        ]
    );
}

#[test]
fn settings_that_fit_no_node_cost_no_member() {
    let nodes = [node("a", &["10.1.0.1"])];
    let present = [("a", "10.1.0.1")];
    for (request, missing) in [
        (request(required("mistyped"), &present), "no IPv4 address on the member subnet mistyped"),
        (Request { family: Family::V6, ..request(preferred(&[]), &present) }, "no IPv6 address"),
    ] {
        let expected = format!("a 10.1.0.1: left as it is: every Node has {missing}");
        assert_eq!(choices(&select(&request, &nodes)), [expected]);
    }
}

#[test]
fn an_outage_keeps_the_members_on_their_subnet() {
    let nodes = [unknown(node("a", &["10.2.0.1", "10.1.0.1"]))];
    let selection = select(&request(preferred(&["vips", "workers"]), &[("a", "10.1.0.1")]), &nodes);
    assert_eq!((selection.subnet, warnings(&selection)), (Some("workers"), vec!["LoadBalancerMemberUnknown"]));
}

#[test]
fn a_warning_names_five_nodes_and_the_cloud_s_own_settings() {
    for (count, names) in [(5, "n1, n2, n3, n4, n5"), (7, "n1, n2, n3, n4, n5 and 2 more")] {
        let mut nodes: Vec<_> = (1..=count).map(|n| node(&format!("n{n}"), &[&format!("10.2.0.{n}")])).collect();
        nodes.push(node("fits", &["10.1.0.1"]));
        assert_eq!(
            select(&request(required("workers"), &[]), &nodes).warnings[0].to_string(),
            format!(
                "Nodes with no IPv4 address on the member subnet workers are left out: {names}. \
                 Fix: attach their machines to it, correct must-be-on, or leave them out with labels"
            )
        );
    }
}

#[test]
fn the_subnets_of_primaries_disregard_the_subnet_rule() {
    let nodes = [node("a", &["10.2.0.1", "10.1.0.1"]), node("b", &["10.1.0.2"]), unknown(node("c", &["10.1.0.3"]))];
    assert_eq!(subnets_of_primaries(&request(required("workers"), &[]), &nodes), ["storage", "workers"]);
}
