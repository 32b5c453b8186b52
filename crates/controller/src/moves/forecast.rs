//! What a policy would do to a cluster: the controller's own decisions, and its own rollout played forward in time.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_core::{Cause, Fleet, Machine, NodeAddress, Outcome, Policy, When, decide_in_stages};
use mooring_k8s::NodeRecord;

use super::hold::MoveHold;
use super::rollout::{Change, Rollout};
use super::wanted::WantedMove;
use crate::time::Now;

#[derive(Default)]
pub struct Forecast {
    /// The Nodes whose addresses would change: first those that need no guard, then the chosen moves in their order.
    pub changes: Vec<NodeForecast>,
    /// The Nodes that would be left as they are although they should not be.
    pub left_alone: NodesByCause,
    pub warnings: NodesByCause,
}

/// Names of Nodes, by the reason and the message of the Event that they would get.
pub type NodesByCause = BTreeMap<(&'static str, String), Vec<Arc<str>>>;

pub struct NodeForecast {
    pub node: Arc<NodeRecord>,
    /// Its whole list in the end.
    pub addresses: Vec<NodeAddress>,
    /// Its list while its move waits, if that differs from the present one.
    pub meanwhile: Option<Vec<NodeAddress>>,
    /// `None` if no primary moves.
    pub cause: Option<Cause>,
    pub timing: Timing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Timing {
    AtOnce,
    /// Its turn comes this long after the rollout begins, if every probe passes and no Node turns not Ready.
    InTurn {
        after: Duration,
        is_probed: bool,
        /// The rollout begins with `mooring apply`.
        needs_approval: bool,
    },
    /// No time can be given.
    Held(MoveHold),
}

/// `nodes` are all of the cluster's. `managed` are those that the controller manages, each with its machine if found.
pub fn forecast(
    nodes: &[Arc<NodeRecord>],
    managed: &[(Arc<NodeRecord>, Option<&Machine>)],
    policy: &Arc<Policy>,
    api_endpoints: Vec<IpAddr>,
    time: Timestamp,
) -> Forecast {
    let now = Now { instant: Instant::now(), wall: time };
    let found = || managed.iter().filter_map(|(node, machine)| Some((node, (*machine)?)));
    let mut fleet = Fleet::default();
    fleet.set_api_endpoints(api_endpoints);
    for node in nodes.iter().filter(|node| node.is_initialised()) {
        fleet.set_published(&node.name, &node.addresses);
    }
    found().for_each(|(node, machine)| fleet.observe(&node.facts_at(time), machine));
    let mut rollout = Rollout::new(policy.clone(), now);
    managed.iter().for_each(|(node, _)| rollout.see(node, now));

    let mut forecast = Forecast::default();
    let mut chosen_moves = BTreeMap::new();
    for (node, machine) in found() {
        let stages = decide_in_stages(&node.facts_at(time), None, machine, policy, &fleet);
        for warning in &stages.unguarded.warnings {
            note(&mut forecast.warnings, warning.code(), warning, node);
        }
        if let Some(addresses) = stages.unguarded.addresses() {
            fleet.set_published(&node.name, addresses);
        }
        match (stages.chosen, stages.unguarded.outcome) {
            (Some(chosen), meanwhile) => {
                // The plan supposes that each move is approved, since that is what it is made for.
                let wanted = WantedMove {
                    request: Some(String::new()),
                    ..WantedMove::new(node, &chosen.decision, chosen.cause)
                };
                rollout.want(node, Some(wanted), now.instant);
                let addresses = chosen.decision.addresses().unwrap_or_default().to_vec();
                let mut moved = NodeForecast::new(node, addresses, Some(chosen.cause));
                if let Outcome::Publish(addresses) = meanwhile {
                    moved.meanwhile = Some(addresses).filter(|addresses| **addresses != *node.addresses);
                }
                chosen_moves.insert(node.name.clone(), moved);
            }
            (None, Outcome::Publish(addresses)) if *addresses == *node.addresses => {}
            (None, Outcome::Publish(addresses)) => {
                forecast.changes.push(NodeForecast::new(node, addresses, stages.cause))
            }
            (None, Outcome::Hold(hold)) => note(&mut forecast.left_alone, hold.code(), &hold, node),
            (None, Outcome::Refuse(refusal)) => note(&mut forecast.left_alone, refusal.code(), &refusal, node),
        }
    }
    forecast.changes.extend(play(rollout, chosen_moves, managed.len(), policy, now));
    forecast
}

fn note(findings: &mut NodesByCause, reason: &'static str, message: &impl ToString, node: &NodeRecord) {
    findings.entry((reason, message.to_string())).or_default().push(node.name.clone());
}

/// Runs the rollout under a clock of its own, and gives the moves in the order in which their turns come.
fn play(
    mut rollout: Rollout,
    mut waiting: BTreeMap<Arc<str>, NodeForecast>,
    nodes: usize,
    policy: &Policy,
    start: Now,
) -> Vec<NodeForecast> {
    let mut in_order = Vec::new();
    let mut now = start;
    // Only the budget's return can bring a further turn, so a review that finds no Node waiting for that is the last.
    let mut awaits_turn = !waiting.is_empty();
    while awaits_turn {
        let mut has_moved = false;
        for (name, change) in rollout.review(nodes, true, now.instant) {
            if let Change::Probe(probe) = &change {
                rollout.on_probed(&name, probe, None, now.instant);
            }
            let has_turn = matches!(change, Change::Probe(_) | Change::Granted);
            let Some(mut moved) = has_turn.then(|| waiting.remove(&name)).flatten() else { continue };
            rollout.on_moved(&moved.node, rollout.paced_move(&moved.node, moved.cause, now).as_ref(), now.instant);
            moved.timing = Timing::InTurn {
                after: now.instant - start.instant,
                is_probed: matches!(change, Change::Probe(_)),
                needs_approval: policy.when_for(&moved.node.labels) == When::Approved,
            };
            in_order.push(moved);
            has_moved = true;
        }
        awaits_turn = has_moved || rollout.holds().any(|hold| *hold == MoveHold::AwaitsTurn);
        if !has_moved {
            let Some(next) = rollout.next_review() else { break };
            now = Now { instant: next, wall: start.wall + (next - start.instant) };
        }
    }
    for (name, mut held) in waiting {
        held.timing = Timing::Held(rollout.hold(&name).cloned().unwrap_or(MoveHold::AwaitsTurn));
        in_order.push(held);
    }
    in_order
}

impl NodeForecast {
    fn new(node: &Arc<NodeRecord>, addresses: Vec<NodeAddress>, cause: Option<Cause>) -> Self {
        Self { node: node.clone(), addresses, meanwhile: None, cause, timing: Timing::AtOnce }
    }
}
