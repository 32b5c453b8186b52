//! The machines and their kubelets: what happens to them, and what their Nodes must come to look like.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};

use super::Journal;
use super::checker::{Checker, Fate, NUMBER};
use crate::api::NODES;
use crate::fake::{FakeCloud, FakeMachine, FakeNic, MachineState};
use crate::node::ready_condition;
use crate::{Node, PIN_ANNOTATION, SHUTDOWN_TAINT, Scope};

/// The first two members stay not Ready throughout, so that any false absence has a Node to delete.
const BAIT: usize = 2;
/// In attach order, with the second byte of their addresses. Sorting by name or by address would get it wrong.
const NETWORKS: [(&str, u8); 3] = [("workers", 30), ("storage", 20), ("hotplug", 10)];

#[derive(Clone, Copy, Debug)]
enum Change {
    Leave,
    /// Another machine takes the name, and its Node takes the place of the old one.
    Replace,
    Flap,
    Heartbeat,
    StopOrStart,
    PlugOrUnplug,
    /// The first NIC shows no address, or shows it again.
    MuteOrUnmute,
    Repin,
    Renumber,
}

const CHANGES: [Change; 12] = [
    Change::Leave,
    Change::Leave,
    Change::Replace,
    Change::Flap,
    Change::Flap,
    Change::Heartbeat,
    Change::StopOrStart,
    Change::PlugOrUnplug,
    Change::MuteOrUnmute,
    Change::Repin,
    Change::Repin,
    Change::Renumber,
];

#[derive(Clone)]
struct Member {
    number: usize,
    machine: FakeMachine,
    /// The position of the NIC whose address must lead.
    leading: usize,
    pinned: bool,
    ready: bool,
    muted: bool,
    /// It was initialised before any fault.
    founder: bool,
}

pub(super) struct Fleet {
    scope: Arc<Scope>,
    cloud: Arc<dyn FakeCloud>,
    checker: Checker,
    journal: Journal,
    /// No draw depends on anything that the controller does.
    random: Rng,
    /// Those whose machines exist.
    members: BTreeMap<usize, Member>,
    size: usize,
    next_number: usize,
    next_host: u16,
}

impl Fleet {
    pub fn new(scope: Arc<Scope>, cloud: Arc<dyn FakeCloud>, checker: Checker, journal: Journal, seed: u64) -> Self {
        let (random, members) = (Rng::with_seed(seed), BTreeMap::new());
        Self { scope, cloud, checker, journal, random, members, size: 0, next_number: 0, next_host: 0 }
    }

    /// Registers the first Nodes. Every fourth was initialised by another controller, which chose the second NIC.
    pub async fn found(&mut self, size: usize) -> Result<()> {
        ensure!(size > BAIT, "a fleet needs more than {BAIT} Nodes");
        self.size = size;
        for index in 0..size {
            let (adopted, pinned) = (index % 4 == 3, index % 4 == 2);
            let member = Member { founder: true, pinned, leading: usize::from(adopted || pinned), ..self.build(None) };
            self.register(member, adopted).await?;
        }
        Ok(())
    }

    /// One of the two runs, and the other is stopped.
    pub async fn lay_bait(&mut self) -> Result<()> {
        for (number, state) in (0..BAIT).zip([MachineState::Running, MachineState::Stopped]) {
            let mut member = self.members[&number].clone();
            member.machine.state = state;
            self.set_ready(&mut member, false).await?;
            self.store(member);
        }
        Ok(())
    }

    pub fn first_machine(&self) -> FakeMachine {
        self.members[&0].machine.clone()
    }

    pub async fn join(&mut self) -> Result<usize> {
        self.join_as(None).await
    }

    /// Makes this many changes.
    pub async fn stir(&mut self, changes: usize) -> Result<()> {
        for _ in 0..changes {
            if self.members.len() < self.size {
                self.join().await?;
            }
            let position = self.random.usize(BAIT..self.members.len());
            let member = self.members.values().nth(position).expect("the position is in range").clone();
            let change = CHANGES[self.random.usize(..CHANGES.len())];
            self.change(member, change).await?;
        }
        Ok(())
    }

    /// Starts and unmutes the machines, without which their addresses cannot be known, and trims the fleet to size.
    pub async fn calm(&mut self) -> Result<()> {
        for (position, mut member) in self.members.clone().into_values().enumerate().skip(BAIT) {
            if position >= self.size {
                self.leave(member).await?;
            } else {
                (member.machine.state, member.muted) = (MachineState::Running, false);
                self.set_ready(&mut member, true).await?;
                self.store(member);
            }
        }
        Ok(())
    }

    /// Expects what a policy that prefers the storage network does, and gives the number of Nodes that it moves.
    pub async fn lead_with_storage(&mut self) -> Result<usize> {
        // A stopped machine may show no address to move to.
        for mut member in self.members.clone().into_values().take(BAIT) {
            member.machine.state = MachineState::Running;
            self.set_ready(&mut member, true).await?;
            self.store(member);
        }
        let movers = self.members.values_mut().filter(|member| !member.pinned && member.leading == 0);
        let mut count = 0;
        for member in movers {
            member.leading = 1;
            self.checker.allow_primary(member.number, member.address(1));
            count += 1;
        }
        Ok(count)
    }

    /// The `old` members leave, and `count` new ones join.
    pub async fn turn_over(&mut self, old: Vec<usize>, count: usize) -> Result<Vec<usize>> {
        for number in old {
            self.leave(self.members[&number].clone()).await?;
        }
        let mut new = Vec::new();
        for _ in 0..count {
            new.push(self.join().await?);
        }
        Ok(new)
    }

    /// How the Nodes differ from what they must become.
    ///
    /// The controller rightly keeps a young Node whose machine died before it was initialised, so those are deleted here.
    pub async fn differences(&self, nodes: &HashMap<usize, Node>) -> Result<Vec<String>> {
        let mut differences = Vec::new();
        for (&number, node) in nodes.iter().filter(|(number, _)| !self.members.contains_key(number)) {
            if !node.is_initialised() {
                self.delete_node(number, node.name()).await?;
            }
            differences.push(format!("its machine is dead: {node:?}"));
        }
        for (number, member) in &self.members {
            let (ips, provider_id) = (self.ips_of(member), self.cloud.provider_id(&member.machine));
            let taints = Vec::from_iter((member.machine.state == MachineState::Stopped).then_some(SHUTDOWN_TAINT));
            let node = nodes.get(number);
            if !node
                .is_some_and(|it| it.ips() == ips && it.provider_id() == Some(&provider_id) && it.taints() == taints)
            {
                differences
                    .push(format!("{} must have {ips:?} and the taints {taints:?}: {node:?}", member.machine.name));
            }
        }
        Ok(differences)
    }

    fn ips_of(&self, member: &Member) -> Vec<String> {
        if self.cloud.provider() == "vsphere" {
            return ["InternalIP", "ExternalIP"]
                .map(|kind| format!("{kind} {}", member.address(member.leading)))
                .into();
        }
        let others = (0..member.machine.nics.len()).filter(|&nic| nic != member.leading && !member.pinned);
        [member.leading].into_iter().chain(others).map(|nic| format!("InternalIP {}", member.address(nic))).collect()
    }

    async fn change(&mut self, mut member: Member, change: Change) -> Result<()> {
        let name = member.machine.name.clone();
        let is_running = member.machine.state == MachineState::Running;
        match change {
            Change::Leave => return self.leave(member).await,
            Change::Replace => {
                self.delete_node(member.number, &name).await?;
                self.members.remove(&member.number);
                self.cloud.put(&member.machine.state(MachineState::Terminated));
                return self.join_as(Some(name)).await.map(drop);
            }
            Change::Flap | Change::Heartbeat => {
                let ready = is_running && member.ready == matches!(change, Change::Heartbeat);
                self.set_ready(&mut member, ready).await?;
            }
            Change::StopOrStart => {
                member.machine.state = if is_running { MachineState::Stopped } else { MachineState::Running };
                self.set_ready(&mut member, !is_running).await?;
            }
            Change::PlugOrUnplug if member.machine.nics.len() == NETWORKS.len() => drop(member.machine.nics.pop()),
            Change::PlugOrUnplug => member.machine.nics.push(self.nic(NETWORKS.len() - 1)),
            // An ENI always has an address, and a new Node would rightly take the second NIC's.
            Change::MuteOrUnmute if member.founder && self.cloud.provider() != "aws" => member.muted = !member.muted,
            Change::Repin => {
                (member.pinned, member.leading) = (true, 1 - member.leading);
                let pin = member.address(member.leading);
                self.checker.allow_primary(member.number, pin);
                self.patch(&name, json!({"metadata": {"annotations": {PIN_ANNOTATION: pin}}})).await?;
            }
            Change::Renumber if !member.pinned => {
                member.machine.nics[0] = self.nic(0);
                if member.leading == 0 {
                    self.checker.allow_primary(member.number, member.address(0));
                }
            }
            Change::MuteOrUnmute | Change::Renumber => return Ok(()),
        }
        self.note(&member, change);
        self.store(member);
        Ok(())
    }

    async fn join_as(&mut self, name: Option<String>) -> Result<usize> {
        let pinned = self.random.u8(..3) == 0;
        let member = Member { pinned, leading: usize::from(pinned), ..self.build(name) };
        let number = member.number;
        self.register(member, false).await?;
        Ok(number)
    }

    fn build(&mut self, name: Option<String>) -> Member {
        let number = self.next_number;
        self.next_number += 1;
        let machine = FakeMachine {
            name: name.unwrap_or_else(|| self.scope.name(&format!("n{number}"))),
            nics: vec![self.nic(0), self.nic(1)],
            ..FakeMachine::new(&number.to_string())
        };
        Member { number, machine, leading: 0, pinned: false, ready: true, muted: false, founder: false }
    }

    fn nic(&mut self, position: usize) -> FakeNic {
        let (network, byte) = NETWORKS[position];
        self.next_host = self.next_host % 62_500 + 1;
        let address = IpAddr::from([10, byte, (self.next_host / 250) as u8, (self.next_host % 250) as u8 + 1]);
        FakeNic { network: network.to_owned(), addresses: vec![address] }
    }

    async fn register(&mut self, member: Member, adopted: bool) -> Result<()> {
        let primary = member.address(member.leading);
        let mut node = self.cloud.node(&member.machine).annotation(NUMBER, &member.number.to_string());
        if self.random.bool() || adopted {
            node = node.provider_id(&self.cloud.provider_id(&member.machine));
        }
        if adopted {
            node = node.untainted().addresses(&[&format!("InternalIP {primary}")]);
        } else if member.pinned {
            node = node.pin(&primary.to_string());
        }
        self.checker.allow_primary(member.number, primary);
        self.note(&member, format_args!("Join"));
        self.store(member);
        self.scope.add(node).await;
        Ok(())
    }

    /// The cloud may keep a record of the machine or not, and a scaler may delete the Node itself.
    async fn leave(&mut self, mut member: Member) -> Result<()> {
        self.members.remove(&member.number);
        self.checker.set_fate(member.number, Fate::MachineDead);
        let way = self.random.u8(..4);
        if way == 0 {
            self.note(&member, format_args!("Vanish"));
            self.cloud.remove(&member.machine);
        } else {
            self.note(&member, format_args!("Terminate"));
            self.cloud.put(&member.machine.clone().state(MachineState::Terminated));
        }
        match way {
            1 => self.delete_node(member.number, &member.machine.name).await,
            _ => self.set_ready(&mut member, false).await,
        }
    }

    fn store(&mut self, member: Member) {
        let mut shown = member.machine.clone();
        shown.nics[0].addresses.retain(|_| !member.muted);
        self.cloud.put(&shown);
        self.members.insert(member.number, member);
    }

    fn note(&self, member: &Member, what: impl std::fmt::Debug) {
        let Member { number, machine, leading, pinned, ready, muted, .. } = member;
        let ips: Vec<_> = machine.nics.iter().flat_map(|nic| &nic.addresses).collect();
        self.journal.note(format_args!(
            "{} (#{number}) {what:?}: {:?} {ips:?} leading={leading} pinned={pinned} ready={ready} muted={muted}",
            machine.name, machine.state
        ));
    }

    async fn set_ready(&self, member: &mut Member, ready: bool) -> Result<()> {
        member.ready = ready;
        let mut condition = ready_condition(ready);
        condition["message"] = crate::unique("heartbeat ").into();
        self.patch(&format!("{}/status", member.machine.name), json!({"status": {"conditions": [condition]}})).await
    }

    async fn delete_node(&self, number: usize, name: &str) -> Result<()> {
        self.checker.set_fate(number, Fate::DeletedByHand);
        self.journal.note(format_args!("{name} (#{number}) is deleted by hand"));
        self.call(Method::DELETE, name, None).await
    }

    async fn patch(&self, path: &str, patch: Value) -> Result<()> {
        self.call(Method::PATCH, path, Some(&patch)).await
    }

    /// Whether a Node may be missing is for the checker to say.
    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<()> {
        let (status, answer) = self.scope.send(method, &format!("{NODES}/{path}"), body).await?;
        ensure!(matches!(status, 200..300 | 404), "{path}: {status} {answer}");
        Ok(())
    }
}

impl Member {
    fn address(&self, nic: usize) -> IpAddr {
        self.machine.nics[nic].addresses[0]
    }
}
