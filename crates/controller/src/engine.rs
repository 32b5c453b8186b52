//! The controllers, their cache and the machine store as one step function. The shell and the simulation both drive it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use mooring_core::Policy;
use mooring_k8s::NodeRecord;
use mooring_k8s::leader::Health;
use mooring_k8s::store::Change;

use crate::action::{Account, Action, ReadId, Reply, RequestId};
use crate::cache::{Cache, CachedNode, CloudFacts};
use crate::controller::{Context, Controller, Event, Output};
use crate::lifecycle::LifecycleController;
use crate::machines::{Finished, Lane, MachineState, MachineStore, Subscription};
use crate::metrics::ControllerMetrics;
use crate::nodes::NodeController;
use crate::routes::RouteController;
use crate::service::ServiceController;
use crate::service_record::ServiceChange;
use crate::settings::{MoreSettings, Settings};
use crate::tagging::TaggingController;
use crate::time::Now;
use crate::unserved::UnservedReporter;

pub(crate) enum Input {
    Node(Change),
    Service(ServiceChange),
    Policy(Arc<Policy>),
    Cloud(CloudFacts),
    ApiEndpoints(Vec<IpAddr>),
    ExtraWrites(usize),
    /// The provider saw a change of this Node's machine.
    MachineChanged(String),
    MachinesRead(ReadId, Vec<MachineState>),
    Reply(RequestId, Reply),
}

/// The state of the world when the controllers start.
pub(crate) struct Start {
    pub nodes: Vec<Arc<NodeRecord>>,
    pub policy: Arc<Policy>,
    pub cloud: CloudFacts,
    /// They must be known before the first choice of an address, which is the one that sticks.
    pub api_endpoints: Vec<IpAddr>,
    pub is_dry_run: bool,
    /// How old the cloud's data was under the last leader.
    pub inherited_data_time: Option<Timestamp>,
    pub seed: u64,
}

pub(crate) struct Engine {
    controllers: Vec<Wired>,
    cache: Cache,
    machines: MachineStore,
    metrics: Arc<ControllerMetrics>,
    random: fastrand::Rng,
    now: Now,
    output: Output,
}

struct Wired {
    controller: Box<dyn Controller>,
    next_request: RequestId,
}

impl Engine {
    /// The actions that follow from the start come with the first [`step`](Self::step).
    pub fn new(
        settings: Settings,
        more: MoreSettings,
        start: Start,
        metrics: Arc<ControllerMetrics>,
        now: Now,
    ) -> Self {
        let mut controllers: Vec<Box<dyn Controller>> = Vec::new();
        if let Some(settings) = settings.nodes {
            let data_time = start.inherited_data_time.map_or(now.wall, |time| time.min(now.wall));
            controllers.push(Box::new(NodeController::new(settings, start.policy.clone(), data_time, &metrics, now)));
        }
        if let Some(settings) = settings.lifecycle {
            controllers.push(Box::new(LifecycleController::new(settings, now)));
        }
        if let Some(settings) = settings.services {
            controllers.push(Box::new(ServiceController::new(settings)));
        } else if settings.report_unserved {
            controllers.push(Box::new(UnservedReporter::default()));
        }
        if let Some(settings) = more.routes {
            controllers.push(Box::new(RouteController::new(settings, now.instant)));
        }
        if let Some(settings) = more.tagging {
            controllers.push(Box::new(TaggingController::new(settings, now.instant)));
        }
        let wire =
            |(position, controller)| Wired { controller, next_request: RequestId { controller: position, serial: 0 } };
        let mut engine = Self {
            controllers: controllers.into_iter().enumerate().map(wire).collect(),
            cache: Cache {
                nodes: BTreeMap::new(),
                policy: start.policy,
                cloud: start.cloud,
                node_selector: settings.node_selector,
                is_dry_run: start.is_dry_run,
                dry_run_addresses: BTreeMap::new(),
                extra_writes: 0,
            },
            machines: MachineStore::new(now.instant),
            metrics,
            random: fastrand::Rng::with_seed(start.seed),
            now,
            output: Output::default(),
        };
        let unread = |record: Arc<NodeRecord>| (record.name.clone(), CachedNode { record, machine_read_at: None });
        engine.cache.nodes = start.nodes.into_iter().map(unread).collect();
        engine.tell_all(|| Event::CloudConnected);
        engine.tell_all(|| Event::ApiEndpoints(&start.api_endpoints));
        engine
    }

    pub fn accounts(&self) -> impl Iterator<Item = Account> {
        self.controllers.iter().map(|wired| wired.controller.account())
    }

    /// Takes in what has happened, and then starts whatever is due.
    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>, now: Now) -> Output {
        self.now = now;
        for input in inputs {
            self.take_in(input);
        }
        while let Some(nodes) = self.machines.newly_unanswered(&self.cache, now.instant) {
            self.tell_subscribers(|| Event::MachinesUnanswered(&nodes));
        }
        self.tell_all(|| Event::Tick);
        self.take_in_dry_run_addresses();
        let subscription = self.merged_subscription();
        self.machines.start_reads(subscription, &self.cache, now.instant, &mut self.output.actions);
        self.output.wake_by(self.machines.next_wake(subscription));
        std::mem::take(&mut self.output)
    }

    /// What the leader publishes for `mooring status`.
    pub fn health(&self) -> Health {
        let mut health = Health {
            cloud_trouble: self.machines.trouble().map(str::to_owned),
            machines_unseen: self.metrics.machines_unseen.get(),
            deletions_held: self.metrics.held_deletions.get(),
            services_unserved: self.metrics.unserved_services.get(),
            ..Health::default()
        };
        self.controllers.iter().for_each(|wired| wired.controller.describe(&mut health));
        health
    }

    fn take_in_dry_run_addresses(&mut self) {
        if self.output.dry_run_addresses.is_empty() {
            return;
        }
        for (name, addresses) in std::mem::take(&mut self.output.dry_run_addresses) {
            match addresses {
                Some(addresses) => self.cache.dry_run_addresses.insert(name, addresses),
                None => self.cache.dry_run_addresses.remove(&name),
            };
        }
        self.tell_all(|| Event::DryRunAddressesChanged);
        self.output.wake_by(Some(self.now.instant));
    }

    fn take_in(&mut self, input: Input) {
        match input {
            Input::Node(Change::Updated(node)) => self.update_node(node),
            Input::Node(Change::Relisted(node)) => self.store_node(node, true),
            Input::Node(Change::Deleted(name)) => self.delete_node(&name),
            Input::Service(change) => self.tell_all(|| Event::Service(&change)),
            Input::Policy(policy) => {
                self.cache.policy = policy;
                self.tell_all(|| Event::PolicyChanged);
            }
            Input::Cloud(cloud) => {
                self.cache.cloud = cloud;
                self.machines.abort_all(&mut self.output.actions);
                self.tell_all(|| Event::CloudConnected);
            }
            Input::ApiEndpoints(endpoints) => self.tell_all(|| Event::ApiEndpoints(&endpoints)),
            Input::ExtraWrites(count) => self.cache.extra_writes = count,
            Input::MachineChanged(name) => {
                if let Some(node) = self.cache.node(&name).filter(|_| self.merged_subscription().is_some()) {
                    self.machines.request(&node.name, Lane::Fresh);
                }
            }
            Input::MachinesRead(id, answers) => self.finish_read(id, answers),
            Input::Reply(id, reply) => self.deliver_reply(id, reply),
        }
    }

    fn update_node(&mut self, node: Arc<NodeRecord>) {
        // A direct read may have run ahead of the watch.
        let is_outdated = self.cache.node(&node.name).is_some_and(|known| node.is_older_than(known));
        if !is_outdated {
            self.store_node(node, false);
        }
    }

    fn store_node(&mut self, node: Arc<NodeRecord>, is_relisted: bool) {
        match self.cache.nodes.get_mut(&node.name) {
            Some(cached) if cached.record.uid == node.uid => cached.record = node.clone(),
            _ => {
                self.delete_node(&node.name);
                self.cache.nodes.insert(node.name.clone(), CachedNode { record: node.clone(), machine_read_at: None });
            }
        }
        self.tell_all(|| Event::NodeChanged { node: &node, is_relisted });
    }

    fn delete_node(&mut self, name: &Arc<str>) {
        if self.cache.nodes.remove(name).is_some() {
            self.cache.dry_run_addresses.remove(name);
            self.tell_all(|| Event::NodeDeleted(name));
            self.output.actions.push(Action::ForgetMachine(name.clone()));
        }
    }

    fn finish_read(&mut self, id: ReadId, answers: Vec<MachineState>) {
        match self.machines.finish(id, answers, &mut self.cache, self.now.instant) {
            Some(Finished::Batch(batch)) => {
                if batch.lane == Lane::Refresh {
                    self.metrics.refreshes.inc();
                }
                self.tell_subscribers(|| Event::MachinesRead(&batch));
            }
            Some(Finished::Existence(check)) => self.tell_all(|| Event::ExistenceChecked(&check)),
            None => {}
        }
    }

    fn deliver_reply(&mut self, id: RequestId, reply: Reply) {
        let read_node = match &reply {
            Reply::Node(Ok(node)) => Some(node.clone()),
            _ => None,
        };
        self.tell(id.controller, Event::Reply(id, reply));
        // Only the watch says that a Node has come or gone, or a late reply could bring a deleted one back.
        if let Some(node) = read_node
            && self.cache.node(&node.name).is_some_and(|known| known.uid == node.uid)
        {
            self.update_node(node);
        }
    }

    fn merged_subscription(&self) -> Option<Subscription> {
        self.controllers.iter().filter_map(|wired| wired.controller.subscription()).reduce(Subscription::merge)
    }

    fn tell_all<'a>(&mut self, event: impl Fn() -> Event<'a>) {
        for position in 0..self.controllers.len() {
            self.tell(position, event());
        }
    }

    fn tell_subscribers<'a>(&mut self, event: impl Fn() -> Event<'a>) {
        for position in 0..self.controllers.len() {
            if self.controllers[position].controller.subscription().is_some() {
                self.tell(position, event());
            }
        }
    }

    fn tell(&mut self, position: usize, event: Event<'_>) {
        let Wired { controller, next_request } = &mut self.controllers[position];
        let mut context = Context {
            now: self.now,
            cache: &self.cache,
            metrics: &self.metrics,
            random: &mut self.random,
            machines: &mut self.machines,
            output: &mut self.output,
            account: controller.account(),
            next_request,
        };
        controller.step(event, &mut context);
    }
}
