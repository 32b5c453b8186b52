//! What an audit finds about Nodes.

use mooring_inspect::audit::{Finding, check_provider};
use mooring_inspect::snapshot::{Lookup, NodeEntry, Provider};
use mooring_inspect::{Absence, MissingMachineFix, Snapshot};
use serde_json::json;

use crate::fixtures::*;

#[test]
fn each_fault_of_one_node_is_one_finding() {
    let usual = |ips| node("a", ips, TWO_NICS);
    let mut stopped = node("a", "10.1.0.5", &["workers"]);
    stopped.machine.stopped = true;
    let cases = [
        (usual("10.1.0.5 172.20.0.5"), ""),
        (usual(""), "a error NoAddress"),
        (usual("172.20.0.5"), "a warning PrimaryDiffersFromFresh"),
        (usual("10.1.0.99"), "a error PrimaryWouldMove"),
        (usual("10.1.0.5").pinned("172.20.0.5"), "a warning PrimaryWouldMove"),
        (usual("10.1.0.5").pinned("10.9.9.9"), "a warning NodeIPRefused"),
        (usual("").pinned("10.9.9.9").tainted_for(1), "a error Uninitialised"),
        (node("a", "10.1.0.5", &["workers"]), "a warning AddressReportIncomplete"),
        (stopped, ""),
        (node("a", "10.1.0.5", &["workers 10.1.0.5/32 10.1.0.6/24"]), "a warning PrimaryLooksLikeVIP"),
        (node("a", "10.1.0.5", &["workers 10.1.0.5/24 10.1.0.6/24"]), "a warning PrimaryAddressGuessed"),
        // A working address is better evidence than a guess against it.
        (node("a", "10.1.0.6", &["workers 10.1.0.5/24 10.1.0.6/24"]), ""),
        (usual("10.1.0.5").looked_up(Lookup::Gone), "a error MachineGone"),
        (usual("10.1.0.5").looked_up(Lookup::GoneOnSecondLook), "a error MachineGone"),
        (usual("10.1.0.5").looked_up(Lookup::NotFound), "a error MachineNotFound"),
        (usual("10.1.0.5").looked_up(Lookup::Failed("500".into())), "a error MachineUnknown"),
        (usual("10.1.0.5").looked_up(Lookup::Foreign), ""),
        (usual("").looked_up(Lookup::Foreign).tainted_for(1), "a error Uninitialised"),
        (usual("").looked_up(Lookup::NotSelected).tainted_for(1), ""),
    ];
    for (row, (node, expected)) in cases.into_iter().enumerate() {
        let report = audit_under(&snapshot(&[node]), "");
        assert_eq!(findings(&report).join(", "), expected, "row {row}");
        assert_eq!(report.has_findings(), !expected.is_empty(), "row {row}");
    }
}

#[test]
fn a_node_that_merely_waits_is_an_error_only_after_a_minute() {
    for (seconds, severity, shown) in [(59, "warning", "59s"), (60, "error", "60s"), (7200, "error", "2h")] {
        let report = audit_under(&snapshot(&[node("a", "", TWO_NICS).tainted_for(seconds)]), "");
        let found = &report.nodes["a"][0];
        assert_eq!(found.severity().name(), severity);
        assert!(found.message().starts_with(&format!("Uninitialised for {shown}. ")), "{}", found.message());
    }
}

#[test]
fn a_name_that_looks_like_a_message_stays_in_the_message() {
    let mut silent = node("a", "10.1.0.5", &["workers"]);
    silent.machine.nics[0].network = Some(mooring_core::Named::new("", "old. Fix: none"));
    let report = audit_under(&snapshot(&[silent]), "");
    let found = &report.nodes["a"][0];
    assert!(found.message().contains("NIC 0 (old. Fix: none) is still attached"), "{}", found.message());
    assert!(found.fix().starts_with("if the address is gone for good"), "{}", found.fix());
}

#[test]
fn a_missing_provider_id_matters_only_where_nodes_are_deleted() {
    let mut nodes = [node("a", "10.1.0.5", TWO_NICS)];
    nodes[0].node.provider_id = None;
    for (deletes_nodes, expected) in [(true, &[Finding::NoProviderId][..]), (false, &[])] {
        let snapshot = Snapshot { provider: Provider { deletes_nodes, ..Provider::default() }, ..snapshot(&nodes) };
        assert_eq!(audit_under(&snapshot, "").nodes["a"], expected);
    }
}

#[test]
fn deletion_is_advised_only_where_the_machine_cannot_be_elsewhere() {
    use MissingMachineFix::*;
    let missing = node("a", "", &[]).looked_up(Lookup::NotFound);
    let not_ready = || NodeEntry { ready: false, ..missing.entry() };
    let mut unnamed = not_ready();
    unnamed.node.provider_id = None;
    let east = Provider { deletes_nodes: true, region: Some("east".into()), saved: None };
    let regionless = Provider { deletes_nodes: true, ..Provider::default() };
    for (entry, provider, fix) in [
        (missing.entry(), &east, CheckConfig),
        (not_ready(), &Provider::default(), RelistOrDelete),
        (NodeEntry { region: Some("west"), ..not_ready() }, &east, CheckRegion),
        (NodeEntry { region: Some("east"), ..not_ready() }, &regionless, CheckRegion),
        (NodeEntry { region: Some("east"), ..not_ready() }, &east, AwaitDeletion),
        (unnamed, &east, DeleteByHand),
    ] {
        assert_eq!(Absence::of(&entry, provider), Some(Absence::NotFound(fix)));
    }
}

#[test]
fn a_shared_address_counts_even_if_its_other_node_is_not_selected() {
    let nodes = [
        node("a", "10.1.0.5 172.20.0.5", TWO_NICS),
        node("b", "172.20.0.5", &["storage 172.20.0.5/24"]),
        node("c", "172.20.0.5", &[]).looked_up(Lookup::NotSelected),
    ];
    let report = audit_under(&snapshot(&nodes), "");
    assert_eq!(findings(&report), ["a warning DuplicateAddress", "b error DuplicateAddress"]);
    assert_eq!(report.nodes["b"][0].message(), "Its primary 172.20.0.5 is also on a, c");
}

#[test]
fn a_node_may_take_the_address_of_one_whose_machine_is_gone() {
    for (lookup, ready, code) in [
        (Lookup::Gone, true, "PrimaryWouldMove"),
        (Lookup::NotFound, false, "PrimaryWouldMove"),
        (Lookup::NotFound, true, "PrimaryAddressTaken"),
    ] {
        let old = TestNode { ready, ..node("old", "10.1.0.5", &[]).looked_up(lookup) };
        let report = audit_under(&snapshot(&[node("a", "10.1.0.99", TWO_NICS), old]), "");
        assert_eq!(report.nodes["a"][0].code(), code);
    }
}

#[test]
fn only_the_newest_certificate_request_of_each_kubelet_counts() {
    let request = |user: &str, minute: u32, conditions: &[&str]| {
        let conditions: Vec<_> = conditions.iter().map(|kind| json!({"type": kind})).collect();
        let metadata = json!({"name": "csr", "creationTimestamp": format!("2026-01-01T00:0{minute}:00Z")});
        let request = json!({"metadata": metadata, "spec": {"username": user}, "status": {"conditions": conditions}});
        serde_json::from_value(request).unwrap()
    };
    let requests = vec![
        request("system:node:served", 2, &["Approved"]),
        request("system:node:served", 1, &[]),
        request("system:node:waiting", 1, &["Approved"]),
        request("system:node:waiting", 2, &[]),
        request("system:node:denied", 1, &["Denied"]),
        request("someone", 1, &[]),
    ];
    let nodes = ["served", "waiting", "denied", "someone"].map(|name| node(name, "", &[]).looked_up(Lookup::NotRead));
    let report = audit_under(&Snapshot { certificate_requests: Ok(requests), ..snapshot(&nodes) }, "");
    assert_eq!(findings(&report), ["denied error ServingCertificateDenied", "waiting error ServingCertificatePending"]);
}

#[test]
fn a_snapshot_of_only_nodes_and_machines_names_the_checks_that_it_skips() {
    let nodes = [node("a", "172.20.0.5", TWO_NICS), node("b", "192.168.0.9", &[]).looked_up(Lookup::Foreign)];
    let report = audit_under(&Snapshot::new(nodes.iter().map(TestNode::entry).collect()), "");
    assert_eq!(findings(&report), ["a warning PrimaryDiffersFromFresh"]);
    let skipped: Vec<_> = report.skipped.iter().map(|each| each.check.code()).collect();
    assert_eq!(skipped, ["foreign-nodes", "api-endpoint", "services", "serving-certificates"]);
    assert_eq!(report.skipped[0].check.subject(), "the machines of 1 Node (b)");
}

#[test]
fn an_audit_of_only_foreign_nodes_is_refused() {
    let nodes = [node("a", "", &[]).looked_up(Lookup::Foreign), node("b", "", &[])];
    assert!(check_provider(&snapshot(&nodes).nodes).is_ok());
    let error = check_provider(&snapshot(&nodes[..1]).nodes).unwrap_err().to_string();
    assert!(error.starts_with("no Node is this provider's. The first is a. Its providerID test://1"), "{error}");
}
