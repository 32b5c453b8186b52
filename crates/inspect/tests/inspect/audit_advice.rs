//! Whatever the fleet, each recommended policy does what its fix says.

use mooring_core::{Family, Fleet, Policy, decide, primary_of};
use mooring_inspect::audit::{Finding, Report, audit};

use crate::fixtures::*;
use crate::fleets::{Member, fleet};

const FLEETS: u64 = 400;

fn test_node(member: Member) -> TestNode {
    let nics: Vec<&str> = member.nics.iter().map(String::as_str).collect();
    let mut made = node(member.name.leak(), &member.present.join(" "), &nics);
    made.node.pin = member.pin.map(|pin| &*pin.leak());
    made.in_pool(member.pool)
}

/// Gives each Node what the policy decides, and returns the names of those whose primary has changed.
fn settle(nodes: &mut [TestNode], policy: &Policy) -> Vec<String> {
    let primaries = |node: &TestNode| Family::BOTH.map(|family| primary_of(&node.addresses, Some(family)));
    let mut moved = Vec::new();
    for node in nodes {
        let before = primaries(node);
        if let Some(addresses) = decide(&node.entry().node, &node.machine, policy, &Fleet::default()).addresses() {
            node.addresses = addresses.to_vec();
        }
        moved.extend((primaries(node) != before).then(|| node.node.name.to_owned()));
    }
    moved
}

fn is_clean(report: &Report, name: &str) -> bool {
    report.nodes[name].is_empty()
}

#[test]
fn each_recommended_policy_mends_its_nodes_and_moves_only_flagged_ones_that_it_names() {
    let mut tried = 0;
    for seed in 0..FLEETS {
        let fleet = fleet(seed);
        let mut nodes: Vec<TestNode> = fleet.members.into_iter().map(test_node).collect();
        settle(&mut nodes, &policy(fleet.policy));
        let before = audit_under(&snapshot(&nodes), fleet.policy);
        for cause in before.causes() {
            let Some(amendment) = cause.example.amendment() else { continue };
            let case = format!("seed {seed}, {} for {}", amendment.line, cause.example.code());
            let (mut nodes, amended) = (nodes.clone(), policy(&amendment.file));
            assert_eq!(settle(&mut nodes, &amended), amendment.moves, "{case}");
            assert!(amendment.moves.iter().all(|name| !is_clean(&before, name)), "{case}: a healthy Node moves");

            let after = audit(&snapshot(&nodes), &amended);
            for (name, finding) in &cause.findings {
                let remains = after.nodes[*name].iter().any(|left| left.message() == finding.message());
                assert!(!remains, "{case}: {name} is not mended");
            }
            // Mended Nodes vote too, so they may show up another as the odd one.
            let is_harm = |finding: &Finding| finding.code() != "PrimaryDiffersFromPeers";
            let harmed = after.nodes.iter().find(|(name, found)| is_clean(&before, name) && found.iter().any(is_harm));
            assert_eq!(harmed, None, "{case}");
            tried += 1;
        }
    }
    assert!(tried > FLEETS / 2, "only {tried} policies were recommended");
}
