//! Starts reads as their lanes allow, and sorts out the answers that are still of use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::{Answer, Need, NodeQuery};
use mooring_k8s::NodeRecord;

use super::health::CloudHealth;
use super::lanes::{Lane, Queue};
use super::reading::{Batch, ExistenceCheck, MachineState, Reading, identity};
use crate::action::{Action, ReadId};
use crate::cache::{Cache, CachedNode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subscription {
    pub scope: Scope,
    /// How often each machine is to be read again.
    pub refresh: Duration,
}

/// The narrower comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// The provider's Nodes that are within `--node-selector`.
    SelectedNodes,
    /// All of the provider's Nodes.
    AllNodes,
}

impl Subscription {
    /// One that serves both, so that two controllers share one refresh.
    pub fn merge(self, other: Self) -> Self {
        Self { scope: self.scope.max(other.scope), refresh: self.refresh.min(other.refresh) }
    }
}

pub(crate) struct MachineStore {
    lanes: [Queue<ReadId>; 3],
    running: BTreeMap<ReadId, Running>,
    reads_started: u64,
    refreshed_at: Instant,
    health: CloudHealth,
}

enum Running {
    Batch { lane: Lane, began: Instant, asked: Vec<Asked> },
    Existence { began: Instant, nodes: Vec<Arc<NodeRecord>> },
}

struct Asked {
    node: Arc<str>,
    /// The Node's [`identity`] at the time.
    identity: u64,
    wants_labels: bool,
}

pub(crate) enum Finished {
    Batch(Batch),
    Existence(ExistenceCheck),
}

impl MachineStore {
    pub fn new(now: Instant) -> Self {
        Self {
            lanes: Lane::ALL.map(|lane| Queue::new(lane, now)),
            running: BTreeMap::new(),
            reads_started: 0,
            refreshed_at: now,
            health: CloudHealth::new(),
        }
    }

    /// Why the cloud's latest answer was none.
    pub fn trouble(&self) -> Option<&str> {
        self.health.trouble.as_deref()
    }

    pub fn request(&mut self, node: &Arc<str>, lane: Lane) {
        self.lanes[lane as usize].wanted.insert(node.clone());
    }

    /// This read waits in no lane and is shared with nobody, so its answers are never older than the question.
    pub fn check_existence(&mut self, nodes: Vec<Arc<NodeRecord>>, now: Instant, actions: &mut Vec<Action>) -> ReadId {
        let queries = nodes.iter().map(|node| NodeQuery { wants_labels: false, ..node.query() }).collect();
        let id = self.add_running(Running::Existence { began: now, nodes });
        actions.push(Action::ReadMachines { id, queries, need: Need::Existence, in_background: false });
        id
    }

    /// For a new cloud config, under which no earlier answer counts.
    pub fn abort_all(&mut self, actions: &mut Vec<Action>) {
        actions.extend(std::mem::take(&mut self.running).into_keys().map(Action::AbortRead));
        self.lanes.iter_mut().for_each(Queue::clear);
    }

    pub fn next_wake(&self, subscription: Option<Subscription>) -> Option<Instant> {
        let next_refresh = subscription.map(|subscription| self.refreshed_at + subscription.refresh);
        self.lanes.iter().filter_map(Queue::next_wake).chain(next_refresh).min()
    }

    pub fn start_reads(
        &mut self,
        subscription: Option<Subscription>,
        cache: &Cache,
        now: Instant,
        actions: &mut Vec<Action>,
    ) {
        if let Some(subscription) = subscription
            && self.refreshed_at + subscription.refresh <= now
        {
            self.request_refresh(subscription.scope, cache);
            self.refreshed_at = now;
        }
        for lane in Lane::ALL {
            let Some(start) = self.lanes[lane as usize].take_due(now) else { continue };
            if let Some(given_up) = start.given_up {
                self.running.remove(&given_up);
                actions.push(Action::AbortRead(given_up));
            }
            actions.push(self.start_batch(lane, start.names, cache, now));
        }
    }

    fn request_refresh(&mut self, scope: Scope, cache: &Cache) {
        for node in cache.all_nodes() {
            let is_in_scope = match scope {
                Scope::SelectedNodes => cache.is_ours(node),
                Scope::AllNodes => cache.is_in_cloud(node),
            };
            if is_in_scope {
                self.request(&node.name, Lane::Refresh);
            }
        }
    }

    fn start_batch(&mut self, lane: Lane, mut names: BTreeSet<Arc<str>>, cache: &Cache, now: Instant) -> Action {
        if cache.policy.learns_networks() {
            // The networks must be learnt before the first choice, which is the one that sticks.
            names.extend(unread_pinned_nodes(cache));
        }
        let mut asked = Vec::with_capacity(names.len());
        let mut queries = Vec::with_capacity(names.len());
        for node in names.iter().filter_map(|name| cache.node(name)) {
            let lacks_labels = !node.is_initialised() || node.labels_pending;
            let wants_labels = lacks_labels && cache.node_selector.matches(&node.labels);
            queries.push(NodeQuery { wants_labels, ..node.query() });
            asked.push(Asked { node: node.name.clone(), identity: identity(node), wants_labels });
        }
        let names = asked.iter().map(|asked| asked.node.clone()).collect();
        let id = self.add_running(Running::Batch { lane, began: now, asked });
        self.lanes[lane as usize].add(id, names, now);
        Action::ReadMachines { id, queries, need: Need::Addresses, in_background: lane == Lane::Refresh }
    }

    fn add_running(&mut self, read: Running) -> ReadId {
        self.reads_started += 1;
        let id = ReadId(self.reads_started);
        self.running.insert(id, read);
        id
    }

    /// The Nodes of a read that has gone unanswered for too long. Each read is given once.
    pub fn newly_unanswered(&mut self, cache: &Cache, now: Instant) -> Option<Vec<Arc<str>>> {
        let read = self.lanes.iter_mut().find_map(|lane| lane.newly_overdue(now))?;
        let mut names = read.names.clone();
        names.retain(|name| cache.nodes.get(name).is_some_and(|node| !was_read_after(node, read.started)));
        self.health.note_silence(names.len(), read.started, now);
        Some(names)
    }

    /// `None` if the read was given up just before it ended.
    pub fn finish(
        &mut self,
        id: ReadId,
        answers: Vec<MachineState>,
        cache: &mut Cache,
        now: Instant,
    ) -> Option<Finished> {
        match self.running.remove(&id)? {
            Running::Batch { lane, began, asked } => {
                self.lanes[lane as usize].remove(|running| *running == id);
                let batch = sort_out(lane, began, asked, answers, cache);
                self.health.note_answers(&batch, now);
                if lane == Lane::Refresh {
                    tracing::debug!(nodes = batch.size, elapsed = ?(now - began), "Refreshed every Node");
                }
                Some(Finished::Batch(batch))
            }
            Running::Existence { began, nodes } => {
                let answers: Vec<_> =
                    nodes.into_iter().zip(answers.into_iter().map(MachineState::into_answer)).collect();
                for (node, answer) in &answers {
                    if let Answer::Found(machine) = answer {
                        cache.cloud.regions.learn(node, machine);
                    }
                }
                Some(Finished::Existence(ExistenceCheck { id, during: began..now, answers }))
            }
        }
    }
}

fn unread_pinned_nodes(cache: &Cache) -> impl Iterator<Item = Arc<str>> {
    let unread = cache.nodes.values().filter(|node| node.machine_read_at.is_none()).map(|node| &node.record);
    unread.filter(|node| node.pin.is_some() && cache.is_ours(node)).map(|node| node.name.clone())
}

/// Keeps the answers that are the latest word on their Node's machine, and notes in the cache what they show.
fn sort_out(lane: Lane, began: Instant, asked: Vec<Asked>, answers: Vec<MachineState>, cache: &mut Cache) -> Batch {
    let size = asked.len();
    let mut batch = Batch { lane, began, size, is_complete: true, readings: Vec::with_capacity(size) };
    for (asked, state) in asked.into_iter().zip(answers) {
        let cloud_answered = state.cloud_trouble().is_none();
        if !cloud_answered {
            batch.is_complete = false;
        }
        let Some(node) = cache.nodes.get_mut(&asked.node) else { continue };
        // Reads overlap, and an older one must not undo a newer.
        if identity(&node.record) != asked.identity || was_read_after(node, began) {
            continue;
        }
        if cloud_answered {
            node.machine_read_at = Some(began);
        }
        if let MachineState::Found(machine) = &state
            && cache.node_selector.matches(&node.record.labels)
        {
            cache.cloud.regions.learn(&node.record, &machine.outline());
        }
        batch.readings.push(Reading { node: asked.node, state, has_labels: asked.wants_labels });
    }
    batch
}

fn was_read_after(node: &CachedNode, time: Instant) -> bool {
    node.machine_read_at.is_some_and(|read_at| read_at > time)
}
