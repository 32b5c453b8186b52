//! Which machines `explain` reads and shows, and its notes.

use mooring_core::{Machine, Policy};
use mooring_inspect::Snapshot;
use mooring_inspect::explain::{NodeQuestion, Note, WhatIf, explain_machines, similar_node};
use mooring_inspect::snapshot::Lookup;

use crate::fixtures::*;

fn with_node_ip(node_ip: Option<&str>) -> WhatIf {
    WhatIf { node_ip: node_ip.map(str::to_owned), ..WhatIf::default() }
}

#[test]
fn other_machines_are_read_only_where_they_can_change_the_answer() {
    let cases = [
        (node("a", "", TWO_NICS), "", &[][..]),
        (node("a", "", TWO_NICS).pinned("10.1.0.5"), "", &[]),
        (node("a", "", TWO_NICS), "learnNetwork: true", &["pinned"]),
        (node("a", "", TWO_NICS).pinned("10.9.9.9"), "", &["plain", "pinned"]),
        (node("a", "", &["workers 10.1.0.5/24 10.1.0.6/24"]), "", &["plain", "pinned"]),
        (node("a", "", &["workers 10.1.0.5/24 10.1.0.6/24"]), "exclude: 10.1.0.6", &[]),
    ];
    for (row, (asked, yaml, expected)) in cases.into_iter().enumerate() {
        let nodes = [
            asked,
            node("plain", "", &[]).looked_up(Lookup::NotRead),
            node("pinned", "", &[]).pinned("10.1.0.7").looked_up(Lookup::NotRead),
            node("foreign", "", &[]).pinned("10.1.0.8").looked_up(Lookup::Foreign),
        ];
        let (snapshot, what_if, policy) = (snapshot(&nodes), WhatIf::default(), policy(yaml));
        let question = NodeQuestion::new(snapshot.nodes[0].node, &what_if, &policy, true);
        let others = question.others_that_matter(&snapshot, &nodes[0].machine);
        assert_eq!(others.iter().map(|&at| nodes[at].node.name).collect::<Vec<_>>(), expected, "row {row}");
    }
}

#[test]
fn notes_say_what_the_table_cannot() {
    let usual = |ips| node("a", ips, TWO_NICS);
    let cases = [
        (usual("10.1.0.5 172.20.0.5"), None, ""),
        (usual("").tainted_for(1), None, "The Node still has the uninitialized taint, so it takes no ordinary pods"),
        (
            usual("10.1.0.5"),
            None,
            "This is the default policy. If the controller has another, pass the same flags here",
        ),
        (
            usual("10.1.0.5").pinned("10.1.0.5"),
            Some(""),
            "This supposes that kubelet has no --node-ip. It has --node-ip=10.1.0.5",
        ),
        (
            usual("172.20.0.5 10.1.0.5"),
            None,
            "172.20.0.5 stays because it is already listed first. \
             A new Node on this machine would get 10.1.0.5: it is on an earlier NIC than 172.20.0.5",
        ),
    ];
    for (asked, node_ip, expected) in cases {
        let nodes = [asked];
        let (snapshot, what_if, policy) = (snapshot(&nodes), with_node_ip(node_ip), Policy::default());
        let question = NodeQuestion::new(snapshot.nodes[0].node, &what_if, &policy, false);
        let notes = question.explain(&snapshot, &nodes[0].machine).notes;
        assert_eq!(notes.iter().map(ToString::to_string).collect::<String>(), expected);
    }
}

#[test]
fn what_could_not_be_read_is_noted() {
    let nodes = [node("a", "10.1.0.5 172.20.0.5", TWO_NICS)];
    let snapshot = Snapshot { has_all_nodes: false, api_endpoints: Err("denied".into()), ..snapshot(&nodes) };
    let (what_if, policy) = (WhatIf::default(), Policy::default());
    let question = NodeQuestion::new(snapshot.nodes[0].node, &what_if, &policy, false);
    let expected = [Note::OtherNodesUnread, Note::ApiEndpointUnread { why: "denied".into() }];
    assert_eq!(question.explain(&snapshot, &nodes[0].machine).notes, expected);
}

#[test]
fn saved_machines_are_chosen_by_name_then_by_address() {
    let machines = [("one", "net 10.1.0.1/24"), ("two", "net 10.1.0.2/24")].map(|(name, nic)| Machine {
        name: name.into(),
        provider_id: format!("test:///id-{name}"),
        ..machine(&[nic])
    });
    let snapshot = Snapshot::of_machines(&machines);
    for (wanted, node_ip, current, expected) in [
        (None, None, "", "one two"),
        (Some("TWO"), Some("10.1.0.1"), "", "two"),
        (Some("id-one"), None, "", "one"),
        (None, Some("10.1.0.2"), "", "two"),
        (None, None, "10.1.0.1", "one"),
        (None, Some("10.9.9.9"), "", "one two"),
    ] {
        let current = internal_ips(current);
        let shown = explain_machines(&snapshot, wanted, &current, &with_node_ip(node_ip), &Policy::default()).unwrap();
        assert_eq!(shown.iter().map(|each| each.name).collect::<Vec<_>>().join(" "), expected);
    }
    let missing = explain_machines(&snapshot, Some("three"), &[], &WhatIf::default(), &Policy::default());
    assert_eq!(missing.err().unwrap().examples, ["one", "two"]);
}

#[test]
fn a_node_is_guessed_from_its_address_its_host_name_or_a_near_miss() {
    let worker = node("worker-2.example.com", "10.1.0.5", &[]);
    let nodes = [worker.entry().node];
    for typed in ["10.1.0.5", "WORKER-2", "worker2.example.com"] {
        assert_eq!(similar_node(typed, &nodes), Some("worker-2.example.com"), "{typed}");
    }
    assert_eq!(similar_node("10.1.0.6", &nodes), None);
}
