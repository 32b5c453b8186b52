//! What operators do to Services, Nodes and machines, drawn from a seed, and what the cloud must come to look like.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use ipnet::{IpNet, Ipv4Net};
use serde_json::{Value, json};

use super::ledger::{Cause, Ledger, Tally};
use super::service::{Kind, NodePorts, Service};
use super::{BY_HAND, BalancerCloud, CREATE_NOTE, Flow, POD_NETWORK, Survey};
use crate::chaos::Violation;
use crate::fake::{FakeMachine, MachineState};
use crate::node::items;
use crate::{NodeSpec, PIN_ANNOTATION};

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// What the caller must do to its API server. Services are in the namespace `default`.
#[derive(Debug)]
pub enum Step {
    AddNode {
        name: String,
        node: Value,
        primary: IpAddr,
    },
    /// With the Node's new primary, if the patch gives it one.
    PatchNode {
        name: String,
        patch: Value,
        primary: Option<IpAddr>,
    },
    DeleteNode(String),
    AddService {
        name: String,
        service: Value,
    },
    PatchService {
        name: String,
        patch: Value,
    },
    DeleteService(String),
}

struct Member {
    machine: FakeMachine,
    is_excluded: bool,
    /// The position of the NIC whose address leads.
    leading: usize,
    pod_range: IpNet,
}

pub struct Drill {
    cloud: Arc<dyn BalancerCloud>,
    kinds: Vec<Kind>,
    ledger: Arc<Mutex<Ledger>>,
    /// No draw depends on anything that the controller does, though the id that a guest is given can.
    random: Rng,
    /// The first never changes, so that no load balancer is ever without members.
    members: Vec<Member>,
    services: Vec<Service>,
    /// The number of Nodes, and of Services, around which the drill moves.
    size: usize,
    made: u16,
    node_ports: NodePorts,
}

impl Drill {
    /// Prepares the cloud, so it must come before the cloud's config is read.
    pub fn new(cloud: Arc<dyn BalancerCloud>, size: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let kinds = cloud.prepare_drill(random.u64(..));
        let ledger = Arc::new(Mutex::new(Ledger::new(cloud.survey())));
        let shared = ledger.clone();
        cloud.observe_writes(Box::new(move |survey| shared.lock().unwrap().on_write(survey)));
        let (members, services) = (Vec::new(), Vec::new());
        Self { cloud, kinds, ledger, random, members, services, size, made: 0, node_ports: NodePorts(30_100) }
    }

    /// The first Nodes and Services.
    pub fn opening(&mut self) -> Vec<Step> {
        let mut steps: Vec<Step> = (0..self.size).map(|_| self.join()).collect();
        steps.extend((0..self.size).map(|_| self.expose()));
        steps
    }

    /// The cloud's side of it has been done.
    pub fn next_step(&mut self) -> Step {
        match self.random.u8(..12) {
            _ if self.services.is_empty() => self.expose(),
            0 | 1 if self.services.len() <= self.size => self.expose(),
            0..=2 => {
                let position = self.random.usize(..self.services.len());
                self.delete_service(position)
            }
            3 if self.members.len() <= self.size => self.join(),
            3..=5 if self.members.len() > 1 => self.change_member(),
            _ => {
                let position = self.random.usize(..self.services.len());
                let cause = self.services[position].edit(&mut self.random, &mut self.node_ports);
                self.ledger().causes.extend(cause);
                let service = &self.services[position];
                Step::PatchService { name: service.name.clone(), patch: service.patch() }
            }
        }
    }

    /// Deletes every Service. Once they have gone, [`check_nothing_is_left`](Self::check_nothing_is_left).
    pub fn closing(&mut self) -> Vec<Step> {
        (0..self.services.len()).map(|_| self.delete_service(0)).collect()
    }

    /// How the cloud and these Services differ from what they must become. If they do not, all has settled.
    pub fn differences<'a>(&self, present: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
        let survey = self.cloud.survey();
        let mut differences = self.ledger().unused_parts(&survey);
        for object in present.into_iter().filter(|object| object["metadata"]["name"] != "kubernetes") {
            let service = self.services.iter().find(|service| object["metadata"]["name"] == service.name);
            if service.is_some_and(|service| is_stranded(service, &survey)) {
                continue;
            }
            let has_address = object["status"]["loadBalancer"]["ingress"][0].is_object();
            let has_finalizer = object["metadata"]["finalizers"][0].is_string();
            let is_waiting = object["metadata"]["annotations"][CREATE_NOTE].is_string();
            if is_waiting || service.is_none_or(|service| [has_address, has_finalizer] != [service.is_balanced; 2]) {
                differences.push(format!("this Service is not done with: {object}"));
            }
        }
        // A stopped machine may or may not have been registered while it ran.
        let required = self.flows(&survey, |member| member.machine.state == MachineState::Running);
        differences.extend(required.difference(&survey.flows).map(|flow| format!("{flow:?} is missing")));
        let allowed = self.flows(&survey, |_| true);
        differences.extend(survey.flows.difference(&allowed).map(|flow| format!("{flow:?} should be closed")));
        let route = |member: &Member| (member.pod_range, Some(member.machine.nics[member.leading].addresses[0]));
        let routes: BTreeSet<_> = self.members.iter().map(route).collect();
        if routes != survey.pod_routes {
            differences.push(format!("the routes are {:?}, and should be {routes:?}", survey.pod_routes));
        }
        differences
    }

    /// Those of these Nodes whose condition does not say that they have their routes.
    pub fn unavailable_nodes<'a>(nodes: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
        let is_routed =
            |node: &Value| items(&node["status"]["conditions"]).any(|each| each["reason"] == "RouteCreated");
        nodes
            .into_iter()
            .filter(|node| !is_routed(node))
            .map(|node| format!("this Node is not done with: {node}"))
            .collect()
    }

    /// For when the controller has nothing left to do, so that what operators did before excuses no later loss.
    pub fn forget_causes(&self) {
        let survey = self.cloud.survey();
        let mut ledger = self.ledger();
        ledger.forget_causes(survey);
        let stopped = self.members.iter().filter(|member| member.machine.state == MachineState::Stopped);
        ledger.causes.extend(stopped.map(|member| Cause::Machine(member.machine.name.clone())));
    }

    pub fn check_nothing_is_left(&self) {
        let survey = self.cloud.survey();
        self.ledger().check_nothing_is_left(&survey);
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.ledger().violations.clone()
    }

    pub fn tally(&self) -> Tally {
        self.ledger().tally
    }

    fn flows(&self, survey: &Survey, counts: impl Fn(&Member) -> bool) -> BTreeSet<Flow> {
        let to_pods = |member: &Member| Flow::to_pods(member.pod_range, &member.machine.name);
        let mut flows: BTreeSet<Flow> = self.members.iter().map(to_pods).collect();
        for member in self.members.iter().filter(|member| !member.is_excluded && counts(member)) {
            for service in self.services.iter().filter(|service| service.is_balanced && !is_stranded(service, survey)) {
                let flow = |&port| Flow { service: service.name.clone(), port, machine: member.machine.name.clone() };
                flows.extend(service.ports.keys().map(flow));
            }
        }
        flows
    }

    fn join(&mut self) -> Step {
        self.made += 1;
        let [high, low] = self.made.to_be_bytes();
        let machine = FakeMachine::new(&format!("n{}", self.made))
            .nic("workers", &[&format!("10.10.{high}.{low}")])
            .nic("storage", &[&format!("10.20.{high}.{low}")]);
        self.cloud.put(&machine);
        let node: NodeSpec = self.cloud.node(&machine).provider_id(&self.cloud.provider_id(&machine));
        // The range of a deleted Node is given out again at once.
        let ranges = POD_NETWORK.parse::<Ipv4Net>().expect("it is a range").subnets(24).expect("it is wider");
        let is_free = |range: &IpNet| self.members.iter().all(|member| member.pod_range != *range);
        let pod_range = ranges.map(IpNet::V4).find(is_free).expect("a drill has under 256 Nodes");
        let node = node.pod_ranges(&[&pod_range.to_string()]);
        let primary = machine.nics[0].addresses[0];
        let step = Step::AddNode { name: machine.name.clone(), node: node.into_json(), primary };
        self.members.push(Member { machine, is_excluded: false, leading: 0, pod_range });
        step
    }

    fn change_member(&mut self) -> Step {
        let position = self.random.usize(1..self.members.len());
        let name = self.members[position].machine.name.clone();
        let way = self.random.u8(..4);
        let is_move = way == 2 && self.members[position].machine.state == MachineState::Running;
        if !is_move {
            self.ledger().causes.insert(Cause::Machine(name.clone()));
        }
        let member = &mut self.members[position];
        let (metadata, primary) = match way {
            0 => {
                self.cloud.put(&self.members.remove(position).machine.state(MachineState::Terminated));
                return Step::DeleteNode(name);
            }
            1 => {
                member.is_excluded = !member.is_excluded;
                (json!({"labels": {EXCLUDE_LABEL: member.is_excluded.then_some("")}}), None)
            }
            _ if is_move => {
                member.leading = 1 - member.leading;
                let pin = member.machine.nics[member.leading].addresses[0];
                (json!({"annotations": {PIN_ANNOTATION: pin}}), Some(pin))
            }
            _ => {
                let was_running = member.machine.state == MachineState::Running;
                member.machine.state = if was_running { MachineState::Stopped } else { MachineState::Running };
                self.cloud.put(&member.machine);
                (json!({"annotations": {"lab.mooring.test/stopped": was_running.to_string()}}), None)
            }
        };
        Step::PatchNode { name, patch: json!({"metadata": metadata}), primary }
    }

    fn expose(&mut self) -> Step {
        self.made += 1;
        let kind = self.kinds[self.random.usize(..self.kinds.len())];
        let name = format!("s{}", self.made);
        let mut service = match self.draw_host() {
            Some(host) => Service::guest(name, kind, host, self.made, &mut self.node_ports),
            None => Service::new(name, kind, &mut self.node_ports),
        };
        for _ in 0..self.random.u8(..4) {
            service.edit(&mut self.random, &mut self.node_ports);
        }
        let step = Step::AddService { name: service.name.clone(), service: service.object() };
        self.services.push(service);
        step
    }

    /// The id of a load balancer for a new Service to share: another Service's if it is built, else the one made by hand.
    fn draw_host(&mut self) -> Option<String> {
        let (is_guest, position) = (self.random.bool(), self.random.usize(..=self.services.len()));
        let shareable = self.cloud.survey().shareable;
        let by_hand = shareable.get(BY_HAND).filter(|_| is_guest)?;
        let owner = self.services.get_mut(position).filter(|service| service.can_host());
        let own = owner.and_then(|owner| {
            owner.is_shared = true;
            let is_own =
                |name: &String| name.ends_with(&format!("_default_{}", owner.name)) && !name.contains("_other_");
            shareable.iter().find(|(name, _)| is_own(name)).map(|(_, id)| id)
        });
        Some(own.unwrap_or(by_hand).clone())
    }

    fn delete_service(&mut self, position: usize) -> Step {
        let name = self.services.remove(position).name;
        self.ledger().causes.insert(Cause::Service(name.clone()));
        Step::DeleteService(name)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }
}

/// Its host went, or lost its address, before it had joined. Had it joined, the loss would close its flows.
fn is_stranded(service: &Service, survey: &Survey) -> bool {
    service.host.as_ref().is_some_and(|host| !survey.shareable.values().any(|id| id == host))
}
