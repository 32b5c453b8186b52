//! The node controller: initialises new Nodes and keeps every Node's addresses right.
//!
//! One loop owns all state. Cloud reads ([`reads`]) and Node writes ([`write`]) run as tasks and report back to it:
//!
//! ```text
//! Node change, timer, push ─▶ lane ─▶ batched lookup ─▶ ready queue ─▶ decide ─▶ write
//! ```

mod answers;
mod contest;
mod lanes;
mod reads;
mod settle;
mod sight;
mod tracked;
mod unanswered;
mod write;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanes::Lane;
use mooring_core::Fleet;
use reads::Reads;
use sight::Sight;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracked::Tracked;

use crate::NodeRecord;
use crate::region::LocalRegions;
use crate::run::Shared;
use mooring_k8s::store::Change;

/// Decisions made in one turn of the loop. A refresh of thousands of Nodes must not keep a new one waiting.
const DECISIONS_PER_TURN: usize = 64;

pub struct NodeSettings {
    /// How often every Node's machine is read again.
    pub refresh: Duration,
    pub concurrent_writes: usize,
    /// Labels for every new Node.
    pub labels: Vec<(String, String)>,
}

struct Controller {
    shared: Shared,
    settings: NodeSettings,
    /// Only the Nodes that are ours.
    nodes: HashMap<Arc<str>, Tracked>,
    fleet: Fleet,
    regions: LocalRegions,
    sight: Sight,
    reads: Reads,
    /// Nodes with a reading to act on: new ones and those that something changed for, then the rest.
    ready: [VecDeque<Arc<str>>; 2],
    writes: JoinSet<write::Done>,
    withdrawals: JoinSet<unanswered::Withdrawal>,
    /// Nodes to read again. An entry counts only while it equals the Node's own `due`.
    timers: BTreeMap<Instant, Vec<Arc<str>>>,
    started: Instant,
    next_refresh: Instant,
    /// What was last logged as wrong with the cloud as a whole.
    cloud_trouble: Option<(mooring_cloud::TroubleKind, Instant)>,
    /// When it was last logged that the cloud leaves a read unanswered.
    cloud_silence: Option<Instant>,
}

pub(crate) async fn run(
    shared: Shared,
    settings: NodeSettings,
    regions: LocalRegions,
    mut pushed: mpsc::UnboundedReceiver<String>,
) {
    let (mut cloud, mut policy) = (shared.cloud.clone(), shared.policy.clone());
    let mut api_endpoints = std::pin::pin!(mooring_k8s::api_endpoint::follow(shared.cluster.clone()));
    // The endpoint must be known before the first choice, which is the one that sticks.
    let (first_endpoints, ()) = tokio::join!(api_endpoints.next(), shared.store.listed());
    let mut changes = shared.store.subscribe();
    let mut controller = Controller::new(shared, settings, regions, first_endpoints.unwrap_or_default());
    controller.track_all();
    loop {
        controller.advance();
        let backlog = controller.can_settle();
        let wake_at = controller.next_wake();
        tokio::select! {
            Some(change) = changes.recv() => {
                controller.on_change(change);
                while let Ok(change) = changes.try_recv() {
                    controller.on_change(change);
                }
            }
            Some(batch) = controller.reads.finished() => controller.on_answers(batch),
            Some(done) = controller.writes.join_next() => controller.on_written(joined(done)),
            Some(done) = controller.withdrawals.join_next() => controller.on_withdrawn(joined(done)),
            Some(name) = pushed.recv() => controller.request(&name, Lane::Fresh),
            Some(endpoints) = api_endpoints.next() => controller.fleet.set_api_endpoints(endpoints),
            Ok(()) = cloud.changed() => controller.track_all(),
            Ok(()) = policy.changed() => controller.on_new_policy(),
            () = controller.shared.cluster.extra_writes_changed() => {}
            () = tokio::time::sleep_until(wake_at) => {}
            () = tokio::task::yield_now(), if backlog => {}
        }
    }
}

/// A task that was not cancelled can end early only by a panic. That ends the process too, which
/// is better than a controller that has lost track of a Node.
fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

impl Controller {
    fn new(shared: Shared, settings: NodeSettings, regions: LocalRegions, api_endpoints: Vec<IpAddr>) -> Self {
        let now = Instant::now();
        shared.metrics.cloud_data_age.count_from(now.into_std());
        let mut fleet = Fleet::default();
        fleet.set_api_endpoints(api_endpoints);
        Self {
            shared,
            next_refresh: now + settings.refresh,
            settings,
            nodes: HashMap::new(),
            fleet,
            regions,
            sight: Sight::default(),
            reads: Reads::new(now),
            ready: Default::default(),
            writes: JoinSet::new(),
            withdrawals: JoinSet::new(),
            timers: BTreeMap::new(),
            started: now,
            cloud_trouble: None,
            cloud_silence: None,
        }
    }

    /// Takes in the whole store and reads every machine: at the start, and under a new cloud config, which may own
    /// other Nodes than the last.
    fn track_all(&mut self) {
        for node in self.shared.store.snapshot() {
            let name = node.name.clone();
            let newest =
                self.nodes.get(&name).map(|tracked| tracked.node.clone()).filter(|known| node.is_older_than(known));
            self.track(newest.unwrap_or(node));
        }
        self.request_all();
    }

    fn on_new_policy(&mut self) {
        self.nodes.values_mut().for_each(|tracked| tracked.contest.forgive());
        self.request_all();
    }

    /// New Nodes go in a batch of their own, so that they do not wait for the rest.
    fn request_all(&mut self) {
        self.reads.clear();
        for (name, tracked) in &self.nodes {
            self.reads.request(name, if tracked.node.is_initialised() { Lane::Refresh } else { Lane::Fresh });
        }
        self.next_refresh = Instant::now() + self.settings.refresh;
    }

    fn request(&mut self, name: &str, lane: Lane) {
        if let Some((name, _)) = self.nodes.get_key_value(name) {
            self.reads.request(name, lane);
        }
    }

    fn on_change(&mut self, change: Change) {
        match change {
            Change::Updated(node)
                if self.nodes.get(&node.name).is_some_and(|known| node.is_older_than(&known.node)) => {}
            Change::Updated(node) => self.track(node),
            Change::Relisted(node) => {
                // After a restore of etcd, the version that we wrote never comes.
                if let Some(tracked) = self.nodes.get_mut(&node.name) {
                    tracked.awaited_version = tracked.awaited_version.and(Some(0));
                }
                self.track(node);
            }
            Change::Deleted(name) => {
                self.untrack(&name);
                self.fleet.forget(&name);
            }
        }
    }

    /// Takes in a Node's latest state, and asks for a read if the change can affect its addresses.
    fn track(&mut self, node: Arc<NodeRecord>) {
        let name = node.name.clone();
        if self.nodes.get(&name).is_some_and(|known| known.node.uid != node.uid) {
            self.on_change(Change::Deleted(name.clone()));
        }
        if node.is_initialised() {
            self.fleet.set_published(&name, &node.addresses);
        }
        if !self.shared.is_ours(&node) {
            return self.untrack(&name);
        }
        let needs_read = match self.nodes.get_mut(&name) {
            Some(tracked) => {
                if tracked.node.ready != node.ready {
                    self.sight.note(tracked.sighting);
                }
                let needs_read = tracked.update(node, &self.shared.policy.borrow());
                if tracked.catch_up() && tracked.reading.is_some() {
                    self.ready[0].push_back(name.clone());
                }
                needs_read
            }
            None => self.nodes.insert(name.clone(), Tracked::new(node, &self.shared.metrics)).is_none(),
        };
        if needs_read {
            self.reads.request(&name, Lane::Fresh);
        }
        self.resolve_unanswered(&name);
    }

    fn untrack(&mut self, name: &str) {
        self.end_warnings(name, |_| true);
        if let Some(tracked) = self.nodes.remove(name) {
            self.sight.note(tracked.sighting);
            self.shared.provider().forget(name);
        }
    }

    /// Starts whatever is due and has room.
    fn advance(&mut self) {
        let now = Instant::now();
        while let Some(timer) = self.timers.first_entry().filter(|timer| *timer.key() <= now) {
            let (due, names) = timer.remove_entry();
            for name in names {
                if self.nodes.get_mut(&name).and_then(|tracked| tracked.due.take_if(|own| *own == due)).is_some() {
                    self.reads.request(&name, Lane::Retry);
                }
            }
        }
        if self.next_refresh <= now {
            self.nodes.keys().for_each(|name| self.reads.request(name, Lane::Refresh));
            self.next_refresh = now + self.settings.refresh;
        }
        self.start_reads(now);
        self.warn_of_silence(now);
        self.check_sight();
        for _ in 0..DECISIONS_PER_TURN {
            let has_room = self.can_settle();
            let Some(name) = self.ready.iter_mut().filter(|_| has_room).find_map(VecDeque::pop_front) else { break };
            self.settle(&name);
        }
    }

    fn can_settle(&self) -> bool {
        let most_writes = self.settings.concurrent_writes + self.shared.cluster.extra_writes();
        self.writes.len() + self.withdrawals.len() < most_writes && self.ready.iter().any(|queue| !queue.is_empty())
    }

    fn next_wake(&self) -> Instant {
        let others = [self.timers.keys().next().copied(), self.reads.next_wake()];
        others.into_iter().flatten().fold(self.next_refresh, Instant::min)
    }

    fn read_again_at(&mut self, name: &Arc<str>, due: Instant) {
        if let Some(tracked) = self.nodes.get_mut(name) {
            tracked.due = Some(due);
            self.timers.entry(due).or_default().push(name.clone());
        }
    }

    /// Reads a Node again after a delay that grows with each failure.
    fn retry(&mut self, name: &Arc<str>) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let step = tracked.next_retry_step();
        // Retries fall on a common grid rather than at random, so that those of many Nodes share one batch.
        let steps_passed = self.started.elapsed().div_duration_f64(step).floor();
        self.read_again_at(name, self.started + step.mul_f64(steps_passed + 1.0));
    }
}
