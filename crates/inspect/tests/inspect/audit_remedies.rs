//! The policy lines that an audit recommends.

use mooring_inspect::audit::{PolicyLine, Suggestion};

use crate::fixtures::*;

#[test]
fn a_line_is_recommended_only_if_it_harms_no_other_node() {
    let drifted = || node("a", "172.20.0.5", TWO_NICS);
    let storage_first = || node("b", "172.20.0.6", &["storage 172.20.0.6/24", "workers 10.1.0.6/24"]);
    let only_the_vip = node("b", "10.1.0.5", &["workers 10.1.0.5/24"]);
    let with_vip = || node("a", "10.1.0.5", &["workers 10.1.0.5/32 10.1.0.6/24"]);
    let cases = [
        (vec![drifted()], Some("prefer: [network=workers]")),
        (vec![drifted(), storage_first()], Some("exclude: [172.20.0.5]")),
        // One network name covers both NICs, so only the range tells them apart.
        (vec![node("a", "10.2.0.5", &["vpc 10.1.0.5/24", "vpc 10.2.0.5/24"])], Some("prefer: [10.1.0.0/24]")),
        (vec![with_vip()], Some("exclude: [10.1.0.5]")),
        (vec![with_vip(), only_the_vip], None),
    ];
    for (nodes, expected) in cases {
        let report = audit_under(&snapshot(&nodes), "");
        let finding = report.nodes["a"].last().unwrap();
        let line = finding.policy_line().map(ToString::to_string);
        assert_eq!(line.as_deref(), expected);
        let Some(line) = line else {
            assert_eq!(finding.fix(), "drain the Node, then give kubelet --node-ip=10.1.0.6");
            continue;
        };
        assert!(finding.fix().contains(&format!("`{line}`")), "{}", finding.fix());
        assert_eq!(findings(&audit_under(&snapshot(&nodes), &line)), ["a warning PrimaryWouldMove"], "{line}");
    }
}

#[test]
fn pins_imply_a_policy_and_settle_which_address_is_right() {
    let nodes = [
        node("pinned", "172.20.0.4", &["workers 10.1.0.4/24", "storage 172.20.0.4/24"]).pinned("172.20.0.4"),
        node("agrees", "172.20.0.5", TWO_NICS),
        node("differs", "10.1.0.6", &["workers 10.1.0.6/24", "storage 172.20.0.6/24"]),
    ];
    let report = audit_under(&snapshot(&nodes), "");
    let policy = PolicyLine::Prefer(vec!["network=storage".into()]);
    let suggestion = Suggestion { policy, pinned_nodes: 1, reproduced: 1, moves: vec!["differs".into()] };
    assert_eq!(report.suggested_policy, Some(suggestion));
    assert_eq!(
        report.nodes["agrees"][0].fix(),
        "the pinned Nodes agree with the present address, so set `prefer: [network=storage]` in the policy, \
         which moves 1 other Node"
    );
    assert_eq!(audit_under(&snapshot(&nodes[1..]), "").suggested_policy, None);
}
