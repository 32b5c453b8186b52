//! One seeded history of chosen moves: policies that change their mind, faults, and a kubelet that forges annotations.

use std::time::Duration;

use mooring_core::{Cause, PREFER_ANNOTATION};
use mooring_k8s::node::moves::{MoveRecord, PacedMove, RECORD_ANNOTATION, RequestedAction, to_annotation};
use serde_json::json;

use super::api::WriteFault;
use super::checker::Pace;
use super::cloud::CloudFault;
use super::operator::{address, policy, seconds};
use super::world::World;

const STEPS: usize = 30;
/// Machines are numbered from 1 in this order.
const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "control", "forger"];
const FORGER: &str = "forger";
const INTERVAL: Duration = Duration::from_secs(30);
/// Seven Nodes at one an interval, after the longest wait for a retry and for a write that may yet land.
const CONVERGES_WITHIN: Duration = Duration::from_secs(600);

struct History {
    world: World,
    budget: usize,
}

pub(super) fn play(seed: u64) -> World {
    let mut world = World::new(seed);
    let budget = world.random.usize(1..=3);
    world.checker.pace = Some(Pace { budget, interval: INTERVAL });
    world.start_leader();
    for name in NAMES {
        world.join_with_kubelet_port(name);
    }
    world.run_for(seconds(1));
    world.patch_node("control", json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}));
    // It may erase its own record, which a new leader cannot know.
    world.checker.leave_out_of_budget(FORGER);

    let mut history = History { world, budget };
    history.prefer("storage", "paced");
    for _ in 0..STEPS {
        history.take_a_step();
        let longest = history.pick([30, 400, 6_000, 20_000, 45_000]);
        let pause = history.world.random.u64(..longest);
        history.world.run_for(Duration::from_millis(pause));
    }
    history.converge();
    history.world
}

impl History {
    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.world.random.usize(..N)]
    }

    fn prefer(&mut self, network: &str, when: &str) {
        let (budget, interval) = (self.budget, INTERVAL.as_secs());
        let text =
            format!("{{prefer: network={network}, moves: {{when: {when}, budget: {budget}, interval: {interval}s}}}}");
        self.world.note(format!("the policy is {text}"));
        self.world.reload_policy(policy(&text));
    }

    fn take_a_step(&mut self) {
        let name = self.pick(NAMES);
        let action = self.pick([
            "policy",
            "policy",
            "leader",
            "leader",
            "cloud",
            "writes",
            "writes",
            "cordon",
            "flap",
            "heartbeat",
            "undo",
            "approve",
            "forge",
            "forge",
        ]);
        self.world.note(format!("{action} ({name})"));
        let begins = self.world.random.bool();
        match action {
            "policy" => {
                let network = self.pick(["workers", "storage"]);
                let when = self.pick(["paced", "paced", "paced", "cordoned", "approved"]);
                self.prefer(network, when);
            }
            "leader" => {
                self.world.kill_leader();
                let vacancy = self.world.random.u64(..8000);
                self.world.run_for(Duration::from_millis(vacancy));
                self.world.start_leader();
            }
            "cloud" => {
                let fault = self.pick([CloudFault::Errors, CloudFault::Hangs, CloudFault::Slow]);
                self.world.cloud.fault = begins.then_some(fault);
            }
            "writes" => {
                let fault =
                    self.pick([WriteFault::Forbidden, WriteFault::ReplyLost, WriteFault::LandsLate, WriteFault::Slow]);
                self.world.write_fault = begins.then_some((fault, 0.4));
                self.world.watch_lag = self.pick([Duration::ZERO, seconds(3)]);
            }
            "cordon" => self.world.cordon(name, begins),
            "flap" => self.world.set_ready(name, begins),
            "undo" | "approve" => {
                let mut turned = self.world.ips(name);
                turned.reverse();
                let action = if action == "undo" { RequestedAction::Undo } else { RequestedAction::Approve };
                self.world.ask(name, action, &turned);
            }
            "forge" => self.forge(),
            _ => self.world.heartbeat(name),
        }
    }

    /// None of this may give the forger another's address, or stop the other Nodes.
    fn forge(&mut self) {
        let nic = self.pick(["nic=0", "nic=1", ""]);
        let ahead = self.pick([seconds(0), seconds(86_400)]);
        let world = &mut self.world;
        let time = world.now().wall + ahead;
        let paced = PacedMove { time, policy: world.policy.fingerprint(), was_in_service: true, by_annotation: false };
        let primary = world.ips(FORGER)[0];
        let record =
            MoveRecord { from: vec![primary], to: vec![primary], cause: Cause::Policy, time, paced: Some(paced) };
        let annotations = json!({RECORD_ANNOTATION: to_annotation(&record), PREFER_ANNOTATION: nic});
        world.patch_node(FORGER, json!({"metadata": {"annotations": annotations}}));
        world.ask(FORGER, RequestedAction::Undo, &[address(1, 0)]);
    }

    /// The faults end, but the forger goes on.
    fn converge(&mut self) {
        let world = &mut self.world;
        world.note("the faults end".to_owned());
        (world.cloud.fault, world.write_fault, world.watch_lag) = (None, None, Duration::ZERO);
        for name in NAMES {
            world.set_ready(name, true);
        }
        self.prefer("storage", "paced");
        let deadline = self.world.elapsed + CONVERGES_WITHIN;
        while let Some(name) = self.unsettled_node() {
            assert!(self.world.elapsed < deadline, "Convergence: {:?}", self.world.node(name));
            self.forge();
            self.world.run_for(seconds(10));
        }
    }

    fn unsettled_node(&self) -> Option<&'static str> {
        let is_settled = |name: &str, number| {
            let node = self.world.node(name).unwrap();
            self.world.ips(name)[0] == address(number, 1) && node.problem().is_none() && node.move_request().is_none()
        };
        NAMES
            .into_iter()
            .zip(1..)
            .find(|&(name, number)| name != FORGER && !is_settled(name, number))
            .map(|(name, _)| name)
    }
}
