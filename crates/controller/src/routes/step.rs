//! The step function: follows the Nodes, and starts a pass when one is due.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::routes::{NextHop, Write};
use mooring_cloud::{Backoff, RepeatFilter};
use mooring_k8s::NodeRecord;
use mooring_k8s::leader::Health;

use super::facts::Facts;
use super::node::RouteNode;
use super::plan::Scene;
use super::round::Round;
use super::setbacks::Setbacks;
use super::verdicts::Verdicts;
use crate::action::{Account, RequestId};
use crate::controller::{Context, Controller, Event};
use crate::settings::RouteSettings;

/// A pass waits this long for more Nodes to change, so that a burst shares its reads.
const QUIET: Duration = Duration::from_millis(250);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(2);
/// A deleted Node's machine counts as the cluster's for this long, since a write for it may land late.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(600);

pub(crate) struct RouteController {
    pub(super) settings: RouteSettings,
    pub(super) nodes: BTreeMap<Arc<str>, RouteNode>,
    /// Oldest first, like the times.
    pub(super) departed: Vec<RouteNode>,
    departure_times: Vec<Instant>,
    pub(super) facts: Facts,
    /// The providerIDs whose machines the next pass must read.
    pub(super) unread: BTreeSet<String>,
    /// Recent writes, which a read may not show yet.
    pub(super) journal: VecDeque<(Instant, Write)>,
    pub(super) setbacks: Setbacks,
    pub(super) verdicts: Verdicts,
    pub(super) pass: Option<Pass>,
    pub(super) schedule: Schedule,
    pub(super) read_retries: Backoff,
    /// What the log has said of lasting states, so that no pass repeats it.
    pub(super) logged: BTreeSet<String>,
    pub(super) logged_refusals: RepeatFilter,
}

pub(super) struct Pass {
    pub began: Instant,
    pub phase: Phase,
    pub rounds: usize,
    pub has_written: bool,
}

pub(super) enum Phase {
    Reading { id: RequestId, asked: Vec<String> },
    Tracing { id: RequestId, hops: Vec<NextHop> },
    Writing(Round),
}

/// When the next pass is due.
pub(super) struct Schedule {
    pub resync_at: Instant,
    pub retry_at: Option<Instant>,
    /// When Nodes first and last changed since the last pass began.
    pub changed: Option<(Instant, Instant)>,
    /// After a failed read. Nodes can change every second, and must not turn an outage into a stream of calls.
    pub not_before: Instant,
}

impl Schedule {
    fn starting_at(now: Instant) -> Self {
        Self { resync_at: now, retry_at: None, changed: None, not_before: now }
    }

    fn due(&self) -> Instant {
        let for_nodes = self.changed.map(|(first, last)| (last + QUIET).min(first + LONGEST_WAIT_FOR_QUIET));
        for_nodes.into_iter().chain(self.retry_at).fold(self.resync_at, Instant::min).max(self.not_before)
    }

    fn note_change(&mut self, now: Instant) {
        self.changed.get_or_insert((now, now)).1 = now;
    }
}

impl Controller for RouteController {
    fn account(&self) -> Account {
        "route-controller"
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>) {
        match event {
            Event::CloudConnected => self.start_afresh(context),
            Event::NodeChanged { node, .. } => {
                self.follow(node, context);
                self.verdicts.on_node(&node.name);
            }
            Event::NodeDeleted(name) => self.on_node_deleted(name, context.now.instant),
            Event::DryRunAddressesChanged => self.follow_all(context),
            Event::Reply(id, reply) if self.verdicts.awaits(id) => self.verdicts.on_reply(id, reply, context),
            Event::Reply(id, reply) => self.on_reply(id, reply, context),
            Event::Tick => self.tick(context),
            _ => {}
        }
    }

    fn describe(&self, health: &mut Health) {
        health.routes = self.verdicts.health(&self.facts.tables);
    }
}

impl RouteController {
    pub fn new(settings: RouteSettings, now: Instant) -> Self {
        Self {
            nodes: BTreeMap::new(),
            departed: Vec::new(),
            departure_times: Vec::new(),
            facts: Facts::default(),
            unread: BTreeSet::new(),
            journal: VecDeque::new(),
            setbacks: Setbacks::new(settings.resync),
            verdicts: Verdicts::default(),
            pass: None,
            schedule: Schedule::starting_at(now),
            read_retries: Backoff::new(Duration::from_millis(500), settings.resync.min(Duration::from_secs(30))),
            logged: BTreeSet::new(),
            logged_refusals: RepeatFilter::default(),
            settings,
        }
    }

    pub(super) fn scene(&self) -> Scene<'_> {
        Scene { range: &self.settings.range, nodes: &self.nodes, departed: &self.departed, facts: &self.facts }
    }

    /// The new config may name another cloud, table or set of rights.
    fn start_afresh(&mut self, context: &mut Context<'_>) {
        (self.pass, self.facts) = (None, Facts::default());
        self.journal.clear();
        self.setbacks = Setbacks::new(self.settings.resync);
        self.schedule = Schedule::starting_at(context.now.instant);
        if context.cache.cloud.routes_per_write.is_none() {
            self.verdicts.clear(context);
            self.nodes.clear();
        }
        self.follow_all(context);
    }

    fn follow_all(&mut self, context: &Context<'_>) {
        context.cache.all_nodes().for_each(|node| self.follow(node, context));
    }

    fn follow(&mut self, record: &NodeRecord, context: &Context<'_>) {
        if context.cache.cloud.routes_per_write.is_none() {
            return;
        }
        let planned = context.cache.dry_run_addresses.get(&record.name).map(Vec::as_slice);
        let node = RouteNode::of(record, context.cache.is_ours(record), planned);
        let known = self.nodes.get(&node.name);
        if known == Some(&node) {
            return;
        }
        self.unread.extend(node.machine_to_read().cloned());
        let has_routes = |node: &RouteNode| node.is_managed && !node.ranges.is_empty();
        if has_routes(&node) || known.is_some_and(has_routes) {
            self.schedule.note_change(context.now.instant);
        }
        self.nodes.insert(node.name.clone(), node);
    }

    fn on_node_deleted(&mut self, name: &Arc<str>, now: Instant) {
        self.verdicts.forget(name);
        let Some(node) = self.nodes.remove(name) else { return };
        if !node.ranges.is_empty() {
            self.schedule.note_change(now);
        }
        if node.is_managed {
            self.unread.extend(node.provider_id.clone());
            self.departed.push(node);
            self.departure_times.push(now);
        }
    }

    /// Call it only after a pass has read the cloud, so that no outage makes a deleted Node's route a stranger's.
    pub(super) fn forget_old_departures(&mut self, read_at: Instant) {
        let old = self.departure_times.partition_point(|&time| time + DEPARTURE_MEMORY < read_at);
        self.departure_times.drain(..old);
        self.departed.drain(..old);
        let wanted: BTreeSet<&String> =
            self.nodes.values().chain(&self.departed).filter_map(RouteNode::machine_to_read).collect();
        self.facts.hosts.retain(|provider_id, _| wanted.contains(provider_id));
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        if context.cache.cloud.routes_per_write.is_none() {
            return;
        }
        if self.pass.is_none() && self.schedule.due() <= context.now.instant {
            self.begin_pass(context);
        }
        context.wake_at(self.pass.is_none().then(|| self.schedule.due()));
        self.verdicts.write_conditions(context);
    }
}
