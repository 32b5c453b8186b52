//! The policy lines that an audit recommends.

use mooring_inspect::audit::Suggestion;

use crate::fixtures::*;

#[test]
fn a_line_is_recommended_only_if_it_harms_no_other_node() {
    let drifted = || node("a", "172.20.0.5", TWO_NICS);
    let storage_first = || node("b", "172.20.0.6", &["storage 172.20.0.6/24", "workers 10.1.0.6/24"]);
    let only_the_vip = node("b", "10.1.0.5", &["workers 10.1.0.5/24"]);
    let with_vip = || node("a", "10.1.0.5", &["workers 10.1.0.5/32 10.1.0.6/24"]);
    let cases = [
        (vec![drifted()], Some("prefer: [network=workers]")),
        (vec![drifted(), storage_first()], Some("prefer: [network=storage]")),
        // One network name covers both NICs, so only the range tells them apart.
        (vec![node("a", "10.2.0.5", &["vpc 10.1.0.5/24", "vpc 10.2.0.5/24"])], Some("prefer: [10.1.0.0/24]")),
        (vec![with_vip()], Some("exclude: [10.1.0.5]")),
        (vec![with_vip(), only_the_vip], None),
    ];
    for (nodes, expected) in cases {
        let report = audit_under(&snapshot(&nodes), "");
        let finding = report.nodes["a"].last().unwrap();
        let line = finding.amendment().map(|amendment| amendment.line.clone());
        assert_eq!(line.as_deref(), expected);
        let Some(line) = line else {
            assert_eq!(finding.fix(), "drain the Node, then give kubelet --node-ip=10.1.0.6");
            continue;
        };
        assert!(finding.fix().contains(&format!("`{line}`")), "{}", finding.fix());
        let moves = finding.amendment().unwrap().moves.iter().map(|name| format!("{name} warning PrimaryWouldMove"));
        assert_eq!(findings(&audit_under(&snapshot(&nodes), &line)), Vec::from_iter(moves), "{line}");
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
    let policy = "prefer: [network=storage]".to_owned();
    let suggestion = Suggestion { policy, pinned_nodes: 1, reproduced: 1, moves: vec!["differs".into()] };
    assert_eq!(report.suggested_policy, Some(suggestion));
    assert_eq!(
        report.nodes["agrees"][0].fix(),
        "its peers agree with the present address, so set `prefer: [network=storage]` in the policy, \
         which moves only 1 flagged Node"
    );
    assert_eq!(audit_under(&snapshot(&nodes[1..]), "").suggested_policy, None);
}

/// Nodes with their first NIC on one network and their second on another, of which `{}` stands for the Node's number.
fn numbered(count: usize, first: usize, present: &str, nics: [&str; 2]) -> Vec<TestNode> {
    let one = |number: usize| {
        let filled = |text: &str| text.replace("{}", &number.to_string());
        node(format!("n{number}").leak(), &filled(present), &[&filled(nics[0]), &filled(nics[1])])
    };
    (first..first + count).map(one).collect()
}

fn causes(nodes: &[TestNode], policy: &str) -> Vec<String> {
    let report = audit_under(&snapshot(nodes), policy);
    let causes = report.causes().into_iter();
    causes.map(|cause| format!("{} {}: {}", cause.example.code(), cause.nodes.len(), cause.fix)).collect()
}

#[test]
fn one_prefer_mends_both_drifted_nodes_and_those_whose_first_nic_is_the_odd_one() {
    let (workers, storage) = ("workers 10.1.0.{}/24", "storage 172.20.0.{}/24");
    let mut nodes = numbered(20, 10, "10.1.0.{}", [workers, storage]);
    nodes.extend(numbered(38, 50, "172.20.0.{}", [workers, storage]));
    nodes.extend(numbered(4, 100, "172.20.0.{}", [storage, workers]));
    let found = causes(&nodes, "");
    let fix = "set `prefer: [network=workers]` in the policy, which moves only 42 flagged Nodes";
    assert_eq!(found.len(), 2, "{found:#?}");
    assert!(found[0].starts_with(&format!("PrimaryDiffersFromFresh 38: {fix}")), "{found:#?}");
    assert!(found[1].starts_with(&format!("PrimaryDiffersFromPeers 4: {fix}")), "{found:#?}");
}

#[test]
fn many_subnets_of_one_network_get_the_range_that_covers_them() {
    let nics = ["vpc 10.1.{}.5/24", "vpc 10.2.{}.5/24"];
    let found = causes(&numbered(8, 0, "10.2.{}.5", nics), "");
    assert!(found[0].contains("set `prefer: [10.1.0.0/21]`"), "{found:#?}");
}

#[test]
fn a_rule_or_pool_that_matches_nothing_is_a_cause() {
    let nodes = [node("a", "10.1.0.5", TWO_NICS)];
    for (policy, expected) in [
        ("prefer: [network=wrokers]", &["RuleMatchesNothing 0: did you mean network=workers?"][..]),
        ("exclude: [network=nas]", &["RuleMatchesNothing 0: name one of storage, workers"]),
        (
            "pools: [{nodeSelector: a=b}]",
            &["PoolMatchesNoNode 0: compare its nodeSelector with kubectl get nodes --show-labels"],
        ),
        ("{prefer: [network=workers], exclude: [10.9.9.9]}", &[]),
    ] {
        assert_eq!(causes(&nodes, policy), expected, "{policy}");
    }
}

#[test]
fn a_pool_that_the_top_level_does_not_reach_gets_a_line_of_its_own() {
    let drifted = numbered(20, 10, "172.20.0.{}", ["workers 10.1.0.{}/24", "storage 172.20.0.{}/24"]);
    let mut nodes: Vec<TestNode> = drifted.into_iter().map(|node| node.in_pool("db")).collect();
    nodes.push(node("other", "10.1.0.5 172.20.0.5", TWO_NICS));
    let found = causes(&nodes, "pools: [{nodeSelector: pool=db, prefer: [ipv4]}]");
    let fix = "set `prefer: [network=workers, ipv4]` in the policy's pool pool=db, which moves only 20 flagged Nodes";
    assert!(found[0].contains(fix), "{found:#?}");
}
