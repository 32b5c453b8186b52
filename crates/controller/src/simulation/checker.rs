//! The promises that must hold at every moment, judged against what was really done to each Node and machine.
//!
//! They have the chaos run's names. `history` checks those that hold at the end: `Convergence` and `FlatMemory`.
//! `NoCrash` is broken by any panic.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use mooring_core::Cause;
use mooring_k8s::NodeRecord;

use super::api::{FakeApi, SERVICES, has_finalizers};
use super::balancers::State;

#[derive(Default)]
pub(crate) struct Checker {
    /// By name. An account ends when its Node is deleted.
    accounts: BTreeMap<String, Account>,
    /// The names of Nodes that have had cause to leave the load balancers.
    may_lose_members: BTreeSet<String>,
    /// Only the controller moves primaries, so each move must have its record.
    pub wants_records: bool,
    pub pace: Option<Pace>,
    /// When each chosen move landed.
    chosen_moves: Vec<Duration>,
    pub tally: Tally,
}

/// At most `budget` chosen moves may land in any `interval`.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub budget: usize,
    pub interval: Duration,
}

#[derive(Default)]
struct Account {
    primary: Option<IpAddr>,
    /// The primaries for which there has been a cause since, oldest first. The controller may skip some.
    due: VecDeque<IpAddr>,
    /// The primaries that a setting may choose at any time.
    choices: Vec<IpAddr>,
    /// The primaries that an undo has asked for. A move there is outside the budget only if its record says so.
    asked_back: Vec<IpAddr>,
    is_outside_budget: bool,
    may_be_deleted: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub node_versions: u64,
    pub initialised: u64,
    pub moves: u64,
    pub chosen_moves: u64,
    /// By the controller.
    pub deletions: u64,
    pub balancers_built: u64,
    pub late_writes: u64,
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            node_versions: a.node_versions + b.node_versions,
            initialised: a.initialised + b.initialised,
            moves: a.moves + b.moves,
            chosen_moves: a.chosen_moves + b.chosen_moves,
            deletions: a.deletions + b.deletions,
            balancers_built: a.balancers_built + b.balancers_built,
            late_writes: a.late_writes + b.late_writes,
        })
    }
}

/// It must be told of a cause before the cause takes effect.
impl Checker {
    pub fn allow_primary(&mut self, node: &str, primary: IpAddr) {
        self.accounts.entry(node.to_owned()).or_default().due.push_back(primary);
    }

    pub fn allow_choices(&mut self, node: &str, choices: Vec<IpAddr>) {
        self.accounts.entry(node.to_owned()).or_default().choices = choices;
    }

    pub fn allow_undo(&mut self, node: &str, primary: IpAddr) {
        self.accounts.entry(node.to_owned()).or_default().asked_back.push(primary);
    }

    pub fn leave_out_of_budget(&mut self, node: &str) {
        self.accounts.entry(node.to_owned()).or_default().is_outside_budget = true;
    }

    pub fn allow_deletion(&mut self, node: &str) {
        self.accounts.entry(node.to_owned()).or_default().may_be_deleted = true;
        self.allow_member_removal(node);
    }

    pub fn allow_member_removal(&mut self, node: &str) {
        self.may_lose_members.insert(node.to_owned());
    }

    pub fn on_node(&mut self, node: &NodeRecord, now: Duration) {
        self.tally.node_versions += 1;
        if !node.is_initialised() {
            return;
        }
        let primary = node.addresses.first().and_then(|address| address.ip()).filter(|_| node.provider_id.is_some());
        let primary = primary.unwrap_or_else(|| panic!("AddressesBeforePods: untainted too early: {node:?}"));
        let account = self.accounts.entry(node.name.to_string()).or_default();
        let before = account.primary.replace(primary);
        if before == Some(primary) {
            return;
        }
        let record = node.last_move().filter(|record| record.to[0] == primary && Some(record.from[0]) == before);
        let Some(position) = account.due.iter().position(|due| *due == primary) else {
            let is_chosen = before.is_some() && account.choices.contains(&primary);
            assert!(
                is_chosen,
                "SteadyPrimary: {} went from {before:?} to {primary}, with {:?} due",
                node.name, account.due
            );
            let cause = record.unwrap_or_else(|| panic!("RecordedMoves: {node:?}")).cause;
            let is_undo = cause == Cause::Undo && account.asked_back.contains(&primary);
            if !is_undo && !account.is_outside_budget {
                self.count_chosen_move(now);
            }
            return;
        };
        assert!(before.is_none() || record.is_some() || !self.wants_records, "RecordedMoves: {node:?}");
        account.due.drain(..=position);
        match before {
            Some(_) => self.tally.moves += 1,
            None => self.tally.initialised += 1,
        }
    }

    fn count_chosen_move(&mut self, now: Duration) {
        self.tally.chosen_moves += 1;
        let Some(Pace { budget, interval }) = self.pace else { return };
        self.chosen_moves.retain(|&earlier| now - earlier < interval);
        self.chosen_moves.push(now);
        assert!(self.chosen_moves.len() <= budget, "MoveBudget: chosen moves landed at {:?}", self.chosen_moves);
    }

    pub fn on_node_deleted(&mut self, node: &str) {
        let account = self.accounts.remove(node).unwrap_or_default();
        assert!(account.may_be_deleted, "LiveNodesStay: {node} was deleted while its machine exists");
    }

    pub fn check_balancers(&mut self, cloud: &mut State, api: &FakeApi) {
        for node in cloud.removed_members.drain(..) {
            assert!(self.may_lose_members.contains(&node), "SteadyMembers: {node} lost its member without cause");
        }
        let mut owners = BTreeSet::new();
        for uid in cloud.balancers.iter().map(|balancer| &balancer.service_uid) {
            assert!(owners.insert(uid), "NoDuplicate: the Service {uid} has two load balancers");
            let is_held =
                api.list(SERVICES).any(|service| service["metadata"]["uid"] == **uid && has_finalizers(service));
            assert!(is_held, "NoLeak: the load balancer of {uid} has no Service with the finalizer");
        }
    }
}

mod tests {
    use serde_json::json;

    use crate::simulation::{Pace, World, address, policy, seconds};

    fn settled_world() -> World {
        let mut world = World::calm();
        world.join("a");
        world.expose("web");
        world.run_for(seconds(10));
        world
    }

    #[test]
    #[should_panic(expected = "SteadyPrimary")]
    fn a_move_without_cause_is_noticed() {
        let moved = json!([{"type": "InternalIP", "address": address(1, 1)}]);
        settled_world().patch_node("a", json!({"status": {"addresses": moved}}));
    }

    #[test]
    #[should_panic(expected = "MoveBudget")]
    fn a_move_beyond_the_budget_is_noticed() {
        let mut world = World::calm();
        world.checker.pace = Some(Pace { budget: 1, interval: seconds(60) });
        for name in ["a", "b"] {
            world.join_with_kubelet_port(name);
        }
        world.run_for(seconds(1));
        world.reload_policy(policy("{prefer: nic=1, moves: {budget: 2}}"));
        world.run_for(seconds(20));
    }

    #[test]
    #[should_panic(expected = "AddressesBeforePods")]
    fn an_untainted_node_without_addresses_is_noticed() {
        settled_world().patch_node("a", json!({"status": {"addresses": []}}));
    }

    #[test]
    #[should_panic(expected = "LiveNodesStay")]
    fn the_deletion_of_a_live_node_is_noticed() {
        let mut world = settled_world();
        world.api.delete("/api/v1/nodes/a", None).unwrap();
        world.run_for(seconds(1));
    }

    #[test]
    #[should_panic(expected = "NoLeak")]
    fn a_load_balancer_without_a_finalizer_is_noticed() {
        settled_world().patch_service("web", json!({"metadata": {"finalizers": []}}));
    }

    #[test]
    #[should_panic(expected = "SteadyMembers")]
    fn a_member_that_is_removed_without_cause_is_noticed() {
        let mut world = settled_world();
        let label = json!({"node.kubernetes.io/exclude-from-external-load-balancers": ""});
        world.patch_node("a", json!({"metadata": {"labels": label}}));
        world.run_for(seconds(5));
    }
}
