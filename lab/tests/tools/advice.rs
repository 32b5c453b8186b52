//! The policies that `audit` recommends for generated fleets, handed to the running controller.
//!
//! `ADVICE_FLEETS` tries more than the usual number.

#[path = "../../../crates/inspect/tests/inspect/fleets.rs"]
mod fleets;

use std::collections::BTreeMap;

use futures::StreamExt;
use mooring_lab::{Controller, Launch, Scope, wait};
use serde_json::{Value, json};

use crate::site::{machine, settled};
use crate::{items, text};

const FLEETS: u64 = 24;
const REFRESHED: &str = "Refreshed every Node";
/// One line may leave a Node with a lesser fault, which the next audit then finds.
const MOST_ROUNDS: usize = 4;

/// The guards only delay the outcome, and have a suite of their own.
fn unguarded(policy: &str) -> String {
    if policy.contains("moves:") { policy.to_owned() } else { format!("{policy}\nmoves: {{when: immediately}}\n") }
}

/// Each Node's first IPv4 and first IPv6 address, once the controller has done all that it will.
async fn settled_primaries(scope: &Scope, controller: &Controller) -> BTreeMap<String, [Option<String>; 2]> {
    let mut versions = Vec::new();
    loop {
        let enough = controller.count_log(REFRESHED) + 3;
        wait::until("more refreshes", async || controller.count_log(REFRESHED) >= enough).await;
        let nodes = scope.nodes().await;
        let latest: Vec<String> = nodes.iter().map(|node| node.resource_version().to_owned()).collect();
        if std::mem::replace(&mut versions, latest) == versions {
            let first = |ips: Vec<String>, is_v6| ips.into_iter().find(|ip| ip.contains(':') == is_v6);
            let primaries = |node: &mooring_lab::Node| [false, true].map(|is_v6| first(node.ips(), is_v6));
            return nodes.iter().map(|node| (node.name().to_owned(), primaries(node))).collect();
        }
    }
}

fn findings_of<'a>(report: &'a Value, name: &Value) -> Vec<&'a Value> {
    items(&items(&report["nodes"]).find(|node| node["name"] == *name).unwrap()["findings"]).collect()
}

/// Returns how many policies it tried.
async fn follow_the_advice(seed: u64) -> usize {
    let (scope, fleet) = (Scope::new().await, fleets::fleet(seed));
    let mut machines = Vec::new();
    for member in &fleet.members {
        let name = scope.name(&member.name);
        machines.push(machine(&name, &Vec::from_iter(member.nics.iter().map(String::as_str))));
        let node =
            settled(&name, &Vec::from_iter(member.present.iter().map(String::as_str))).label("pool", member.pool);
        scope.add(member.pin.iter().fold(node, |node, pin| node.pin(pin))).await;
    }
    let files = |policy: &str| {
        Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml", "--policy=policy.yaml"])
            .file("inventory.yaml", json!({"machines": machines}).to_string())
            .file("policy.yaml", unguarded(policy))
    };
    let audit = async |policy: &str| {
        scope.run(Launch::new(["audit", "-o", "json", "-l", &scope.selector()]).with(files(policy))).await.json()
    };
    let controller = scope.start(files(fleet.policy).args(["--node-status-update-frequency=200ms", "--v=3"])).await;
    let mut primaries = settled_primaries(&scope, &controller).await;
    let mut before = audit(fleet.policy).await;
    for round in 0..MOST_ROUNDS {
        let advised: Vec<&Value> = items(&before["causes"]).filter(|cause| cause["policyFile"].is_string()).collect();
        let Some(cause) = fastrand::Rng::with_seed(seed).choice(advised) else { return round };
        let policy = text(&cause["policyFile"]);
        controller.write_file("policy.yaml", policy);
        wait::until("the reload", async || controller.count_log("Reloaded the policy") > round).await;

        let earlier = std::mem::replace(&mut primaries, settled_primaries(&scope, &controller).await);
        let moved: Vec<&String> = primaries.keys().filter(|&name| primaries[name] != earlier[name]).collect();
        assert_eq!(json!(moved), cause["policyMoves"], "seed {seed}: {cause:#}");
        let after = audit(policy).await;
        for name in items(&cause["nodes"]) {
            let advised = findings_of(&before, name).into_iter().filter(|each| {
                each["code"] == cause["code"]
                    && each["policy"] == cause["policy"]
                    && text(&each["fix"]).contains("in the policy")
            });
            for finding in advised {
                let remains = findings_of(&after, name).iter().any(|left| left["message"] == finding["message"]);
                assert!(!remains, "seed {seed}: {name} still has {finding:#}");
            }
        }
        before = after;
    }
    MOST_ROUNDS
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_recommended_policy_mends_what_it_said_and_moves_nothing_else() {
    let fleets = std::env::var("ADVICE_FLEETS").map_or(FLEETS, |number| number.parse().unwrap());
    let tried: Vec<usize> = futures::stream::iter(0..fleets).map(follow_the_advice).buffer_unordered(8).collect().await;
    let tried: usize = tried.into_iter().sum();
    println!("{tried} policies on {fleets} fleets");
    assert!(tried as u64 > fleets / 2, "only {tried} policies were recommended");
}
