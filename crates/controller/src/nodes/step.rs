//! The step function: follows the Nodes, and starts whatever is due.

use std::sync::Arc;

use mooring_k8s::NodeRecord;
use mooring_k8s::leader::{Health, NodeHealth};

use super::state::NodeController;
use super::tracked::{LONGEST_RETRY, TrackedNode};
use crate::action::{Account, Reasons, Reply};
use crate::controller::{Context, Controller, Event};
use crate::machines::{Lane, Scope, Subscription};

/// A refresh of thousands of Nodes must not keep a new one waiting.
const DECISIONS_PER_TICK: usize = 64;

impl Controller for NodeController {
    fn account(&self) -> Account {
        "node-controller"
    }

    fn subscription(&self) -> Option<Subscription> {
        Some(Subscription { scope: Scope::SelectedNodes, refresh: self.settings.refresh })
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>) {
        match event {
            Event::CloudConnected => {
                // A new config may own other Nodes than the last.
                for node in context.cache.all_nodes() {
                    self.track(node, false, context);
                }
                self.read_all(context);
            }
            Event::PolicyChanged => {
                self.nodes.values_mut().for_each(|tracked| tracked.contest.reset());
                self.rollout.set_policy(context.cache.policy.clone(), context.now.instant);
                self.read_all(context);
            }
            Event::ApiEndpoints(endpoints) => self.fleet.set_api_endpoints(endpoints.to_vec()),
            Event::NodeChanged { node, is_relisted } => {
                let needs_read = self.track(node, is_relisted, context);
                if needs_read {
                    self.read(node, Lane::Fresh, context);
                }
            }
            Event::NodeDeleted(name) => {
                self.untrack(name, context);
                self.fleet.forget(name);
            }
            Event::MachinesRead(batch) => self.on_readings(batch, context),
            Event::MachinesUnanswered(names) => self.on_silence(names, context),
            Event::Reply(id, Reply::Probed(failed)) => self.on_probed(id, failed, context),
            Event::Reply(id, reply) => self.on_reply(id, reply, context),
            Event::Tick => self.tick(context),
            Event::Service(_) | Event::ExistenceChecked(_) | Event::DryRunAddressesChanged => {}
        }
    }

    fn describe(&self, health: &mut Health) {
        health.data_time = Some(self.data_time);
        health.nodes = Some(NodeHealth::new(self.settings.refresh, self.networks.counts()));
    }
}

impl NodeController {
    /// Takes in a Node's latest state, and says whether its machine must be read.
    fn track(&mut self, node: &Arc<NodeRecord>, is_relisted: bool, context: &mut Context<'_>) -> bool {
        // Other controllers' Nodes count too, since a pin must not take the address of any.
        if node.is_initialised() {
            self.fleet.set_published(&node.name, &node.addresses);
        }
        if !context.cache.is_ours(node) {
            if self.nodes.contains_key(&node.name) {
                self.untrack(&node.name, context);
                context.forget_machine(&node.name);
            }
            return false;
        }
        self.rollout.see(node, context.now);
        let Some(tracked) = self.nodes.get_mut(&node.name) else {
            self.nodes.insert(node.name.clone(), TrackedNode::new(node.clone(), context.metrics).into());
            return true;
        };
        if tracked.node.ready != node.ready {
            self.unseen_alarm.note_change(tracked.visibility);
        }
        let was_current = tracked.is_current();
        let needs_read = tracked.update(node.clone(), &context.cache.policy);
        if is_relisted {
            // After a restore of etcd, the version that we wrote never comes.
            tracked.stop_waiting();
        } else {
            tracked.stop_waiting_if_caught_up();
        }
        if !was_current && tracked.is_current() && tracked.observation.is_some() {
            self.urgent.push_back(node.name.clone());
        }
        self.resolve_unanswered_write(&node.name, context);
        self.report_later(&node.name, context);
        needs_read
    }

    fn untrack(&mut self, name: &Arc<str>, context: &mut Context<'_>) {
        let Some(mut tracked) = self.nodes.remove(name) else { return };
        tracked.end_warnings(Reasons::All, context);
        tracked.count_as(None, context.metrics);
        self.rereads.cancel(name);
        self.report_retries.cancel(name);
        self.rollout.forget(name, context.now.instant);
        self.unseen_alarm.note_change(tracked.visibility);
    }

    /// New Nodes go in a batch of their own, so that they do not wait for the rest.
    fn read_all(&mut self, context: &mut Context<'_>) {
        for node in context.cache.all_nodes() {
            if self.nodes.contains_key(&node.name) {
                let lane = if node.is_initialised() { Lane::Refresh } else { Lane::Fresh };
                self.read(node, lane, context);
            }
        }
        let is_empty = !self.nodes.values().any(|tracked| tracked.node.is_initialised());
        self.survey.begin(is_empty, context.now.instant);
    }

    fn read(&mut self, node: &NodeRecord, lane: Lane, context: &mut Context<'_>) {
        context.read_machine(&node.name, lane);
        if !node.is_initialised() {
            // This read may hang for as long as the cloud's timeout.
            self.rereads.set(&node.name, context.now.instant + LONGEST_RETRY);
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        while let Some(name) = self.rereads.pop_due(context.now.instant) {
            if let Some(node) = context.cache.node(&name) {
                self.read(node, Lane::Retry, context);
            }
        }
        self.unseen_alarm.check(&mut self.nodes, context);
        for name in self.unshown.drain(..self.unshown.len().min(DECISIONS_PER_TICK)) {
            if let Some(tracked) = self.nodes.get_mut(&name) {
                tracked.show_machine_to(&mut self.fleet, context.now);
            }
        }
        for _ in 0..DECISIONS_PER_TICK {
            if !self.can_reconcile(context) {
                break;
            }
            if let Some(name) = self.urgent.pop_front().or_else(|| self.routine.pop_front()) {
                self.reconcile(&name, context);
            }
        }
        self.review_moves(context);
        self.send_reports(context);
        let now = context.now.instant;
        context.wake_at((self.can_reconcile(context) || !self.unshown.is_empty()).then_some(now));
        context.wake_at(self.rereads.next_due());
        context.wake_at(self.rollout.next_review());
        context.wake_at(self.survey.next_wake(now));
    }

    fn can_reconcile(&self, context: &Context<'_>) -> bool {
        let has_work = !self.urgent.is_empty() || (!self.routine.is_empty() && self.unshown.is_empty());
        let most_writes = self.settings.concurrent_writes + context.cache.extra_writes;
        has_work && self.writes.len() < most_writes
    }
}
