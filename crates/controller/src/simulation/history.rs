//! One seeded history: minutes of changes and faults, then calm, in which everything must come right and stay so.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{Labels, Policy};
use serde_json::json;

use super::api::{NODES, WriteFault, has_finalizers};
use super::balancers::{BalancerFault, Members};
use super::cloud::{CloudFault, MachineStatus, provider_id};
use super::operator::{EXCLUDE_LABEL, address, seconds};
use super::world::World;

const MOVES: usize = 40;
const NODE_NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const SERVICE_NAMES: [&str; 3] = ["web", "dns", "mail"];
/// It stays Ready, so that the credentials can show that they see the cluster.
const ANCHOR: &str = "anchor";
/// As in the chaos run.
const NODES_CONVERGE_WITHIN: Duration = Duration::from_secs(240);
/// A create that was lost is awaited for five minutes, and the next sync may be a minute away.
const SERVICES_CONVERGE_WITHIN: Duration = Duration::from_secs(420);

struct History {
    world: World,
    /// The Nodes that were registered and that nobody but the controller may have deleted since.
    fleet: BTreeMap<&'static str, Member>,
}

struct Member {
    number: u8,
    primary: IpAddr,
    is_pinned: bool,
    has_blinked: bool,
}

pub(super) fn play(seed: u64) -> World {
    let mut history = History { world: World::new(seed), fleet: BTreeMap::new() };
    history.world.checker.wants_records = true;
    history.join(ANCHOR);
    history.adopt("a");
    history.world.start_leader();
    for _ in 0..MOVES {
        history.make_a_move();
        // Most moves fall into the work that the last one caused, and some pauses outlast the deletion delay.
        let longest = history.pick([30, 30, 400, 6_000, 6_000, 45_000]);
        let pause = history.world.random.u64(..longest);
        history.world.run_for(Duration::from_millis(pause));
    }
    history.end_faults();
    history.converge(History::wrong_node, NODES_CONVERGE_WITHIN);
    history.converge(History::wrong_service, SERVICES_CONVERGE_WITHIN);
    history.stay_quiet();
    history.empty_the_cluster();
    history.world
}

impl History {
    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.world.random.usize(..N)]
    }

    fn make_a_move(&mut self) {
        match self.world.random.u8(..10) {
            0..5 => {
                let name = self.pick(NODE_NAMES);
                self.change_node(name);
            }
            5..7 => {
                let name = self.pick(SERVICE_NAMES);
                self.change_service(name);
            }
            _ => self.change_faults(),
        }
    }

    fn join(&mut self, name: &'static str) {
        let number = self.world.join(name);
        self.fleet.insert(name, Member { number, primary: address(number, 0), is_pinned: false, has_blinked: false });
    }

    /// A Node that another controller initialised with its second NIC first. Taking over must not move it.
    fn adopt(&mut self, name: &'static str) {
        let number = self.world.boot(name);
        let primary = address(number, 1);
        self.world.checker.allow_primary(name, primary);
        let addresses = [primary, address(number, 0)].map(|ip| json!({"type": "InternalIP", "address": ip}));
        let spec = json!({"taints": [], "providerID": provider_id(number)});
        self.world.register(name, json!({"spec": spec, "status": {"addresses": addresses}}));
        self.fleet.insert(name, Member { number, primary, is_pinned: false, has_blinked: false });
    }

    fn change_node(&mut self, name: &'static str) {
        let Some(node) = self.world.node(name) else {
            self.world.note(format!("{name} joins"));
            return self.join(name);
        };
        let action = self.pick([
            "heartbeat",
            "flap",
            "pin",
            "renumber",
            "renumber",
            "blink",
            "nic",
            "exclude",
            "stop",
            "odd",
            "start",
            "terminate",
            "vanish",
            "delete",
            "replace",
        ]);
        let is_alive = self.world.machine(name).exists();
        let is_running = self.world.machine(name).status == MachineStatus::Running;
        let (world, member) = (&mut self.world, self.fleet.get_mut(name).unwrap());
        let leads_with_first_nic = member.primary == world.machine(name).addresses[0];
        world.note(format!("{name}: {action}"));
        match action {
            "delete" => {
                world.delete_node(name);
                self.fleet.remove(name);
            }
            "replace" => {
                world.delete_node(name);
                self.join(name);
            }
            _ if !is_alive => {}
            "flap" if is_running => world.set_ready(name, !node.ready),
            "pin" => {
                member.primary = world.machine(name).addresses[usize::from(leads_with_first_nic)];
                member.is_pinned = true;
                world.pin(name, member.primary);
            }
            "renumber" if leads_with_first_nic && !member.is_pinned => member.primary = world.renumber(name),
            // The first choice of an address trusts one read, and a second blink could confirm the first.
            "blink" if node.is_initialised() && !member.has_blinked => {
                member.has_blinked = true;
                world.machine(name).hides_first_nic = true;
                world.reload_policy(Policy::default());
                world.run_for(seconds(2));
                world.machine(name).hides_first_nic = false;
            }
            "nic" => {
                let addresses = &mut world.machine(name).addresses;
                if addresses.len() > 2 { addresses.truncate(2) } else { addresses.push(address(member.number, 2)) }
            }
            "exclude" => world.exclude(name, node.labels.get(EXCLUDE_LABEL).is_none()),
            "stop" => world.set_machine_status(name, MachineStatus::Stopped),
            "odd" => world.set_machine_status(name, MachineStatus::Odd),
            "start" => world.set_machine_status(name, MachineStatus::Running),
            // A Node that never got a providerID is kept by design.
            "terminate" if node.is_initialised() => world.set_machine_status(name, MachineStatus::Terminated),
            "vanish" if node.is_initialised() => world.set_machine_status(name, MachineStatus::Vanished),
            _ => world.heartbeat(name),
        }
    }

    fn change_service(&mut self, name: &str) {
        let action = self.pick(["delete", "ClusterIP", "LoadBalancer", "annotate"]);
        let world = &mut self.world;
        if world.service(name).is_none() {
            world.note(format!("{name} is exposed"));
            return world.expose(name);
        }
        world.note(format!("{name}: {action}"));
        match action {
            "delete" => world.delete_service(name),
            "annotate" => {
                let edit = json!({"metadata": {"annotations": {"edited": world.elapsed.as_millis().to_string()}}});
                world.patch_service(name, edit);
            }
            kind => world.patch_service(name, json!({"spec": {"type": kind}})),
        }
    }

    fn change_faults(&mut self) {
        // Half of these moves end a fault.
        let begins = self.world.random.bool();
        match self.world.random.u8(..12) {
            0..4 => {
                let fault =
                    self.pick([CloudFault::Errors, CloudFault::Hangs, CloudFault::Slow, CloudFault::WrongProject]);
                self.world.cloud.fault = begins.then_some(fault);
            }
            4..7 => {
                let fault =
                    self.pick([WriteFault::Forbidden, WriteFault::ReplyLost, WriteFault::LandsLate, WriteFault::Slow]);
                self.world.write_fault = begins.then_some((fault, 0.4));
            }
            7..9 => {
                use BalancerFault::{CreatesLate, IgnoresChanges, LosesCreates, RefusesChanges, Unreadable};
                let fault = self.pick([Unreadable, RefusesChanges, IgnoresChanges, CreatesLate, LosesCreates]);
                self.world.set_balancer_fault(begins.then_some(fault));
            }
            9 => self.world.watch_lag = if begins { seconds(3) } else { Duration::ZERO },
            10 => {
                self.world.note("the cloud config is reloaded".to_owned());
                self.world.reload_cloud_config(true);
            }
            _ => {
                self.world.note("the leader dies".to_owned());
                self.world.kill_leader();
                let vacancy = self.world.random.u64(..8000);
                self.world.run_for(Duration::from_millis(vacancy));
                self.world.start_leader();
            }
        }
        let world = &self.world;
        let faults = (world.cloud.fault, world.write_fault, world.balancers.state().fault, world.watch_lag);
        self.world.note(format!("faults: {faults:?}"));
    }

    fn end_faults(&mut self) {
        let world = &mut self.world;
        world.note("the faults end".to_owned());
        world.cloud.fault = None;
        world.write_fault = None;
        world.watch_lag = Duration::ZERO;
        world.set_balancer_fault(None);
        for name in self.fleet.keys() {
            if matches!(world.machine(name).status, MachineStatus::Running | MachineStatus::Odd) {
                world.set_machine_status(name, MachineStatus::Running);
            }
        }
    }

    fn converge(&mut self, what_is_wrong: fn(&Self) -> Option<String>, within: Duration) {
        let deadline = self.world.elapsed + within;
        while let Some(wrong) = what_is_wrong(self) {
            assert!(self.world.elapsed < deadline, "Convergence: {wrong}");
            self.world.run_for(seconds(20));
        }
    }

    fn wrong_node(&self) -> Option<String> {
        self.fleet.iter().find_map(|(name, member)| {
            let machine = &self.world.cloud.machines[&member.number];
            let node = self.world.node(name)?;
            if !machine.exists() {
                return Some(format!("{name} has outlived its machine"));
            }
            let mut ips = vec![member.primary];
            if !member.is_pinned {
                ips.extend(machine.addresses.iter().filter(|ip| **ip != member.primary));
            }
            let taints: &[&str] = if machine.status == MachineStatus::Stopped { &["shutdown"] } else { &[] };
            let is_right = self.world.ips(name) == ips
                && self.world.taints(name) == taints
                && node.provider_id.as_deref() == Some(&provider_id(member.number));
            (!is_right).then(|| format!("{name} should have {ips:?} and the taints {taints:?}: {node:?}"))
        })
    }

    fn wrong_service(&self) -> Option<String> {
        let takes_traffic = |name| self.world.node(name).is_some_and(|node| node.labels.get(EXCLUDE_LABEL).is_none());
        let backends = self.fleet.iter().filter(|(name, _)| takes_traffic(name));
        let members: Members = backends.map(|(name, member)| (name.to_string(), member.primary)).collect();
        SERVICE_NAMES.into_iter().find_map(|name| {
            let service = self.world.service(name)?;
            let is_wanted = service["spec"]["type"] == "LoadBalancer";
            let is_right = service["metadata"]["deletionTimestamp"].is_null()
                && self.world.members(name).as_ref() == is_wanted.then_some(&members)
                && has_finalizers(service) == is_wanted
                && service["status"]["loadBalancer"]["ingress"].is_array() == is_wanted;
            (!is_right)
                .then(|| format!("{name} has the members {:?}, of {members:?}: {service}", self.world.members(name)))
        })
    }

    /// Once the last retries are over, a whole refresh must write nothing and say nothing.
    fn stay_quiet(&mut self) {
        let activity = |world: &World| (world.writes.len(), world.cloud_changes().len(), world.events.len());
        self.world.run_for(seconds(70));
        let before = activity(&self.world);
        self.world.run_for(seconds(70));
        assert_eq!(activity(&self.world), before, "Quiet: writes, changes or Events went on");
        assert_eq!((self.wrong_node(), self.wrong_service()), (None, None), "Convergence: it did not last");
    }

    fn empty_the_cluster(&mut self) {
        let world = &mut self.world;
        for name in self.fleet.keys().filter(|name| world.node(name).is_some()).collect::<Vec<_>>() {
            world.delete_node(name);
        }
        assert_eq!(world.api.list(NODES).count(), 0);
        // An Event's subject shares its Node's name.
        world.events.clear();
        world.run_for(seconds(20));
        let held: Vec<_> = world.names_given.iter().filter_map(|name| name.upgrade()).collect();
        assert!(held.is_empty(), "FlatMemory: the engine still holds something of {held:?}");
        let metrics = &world.metrics;
        let gauges =
            [&metrics.nodes_waiting, &metrics.nodes_refused, &metrics.nodes_contested, &metrics.held_deletions];
        assert_eq!(gauges.map(|gauge| gauge.get()), [0; 4], "FlatMemory: a gauge still counts a deleted Node");
    }
}
