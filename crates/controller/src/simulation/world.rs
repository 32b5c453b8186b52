//! Plays the shell's part under a fake clock: it carries out the engine's actions, with delays and faults.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use mooring_cloud::{Need, NodeQuery};
use mooring_core::{LabelSelector, Policy};
use mooring_k8s::store::Change;
use mooring_k8s::{ApiError, Cluster, Metrics, NodeRecord};
use serde::Deserialize;
use serde_json::Value;

use super::api::{FakeApi, NODES, SERVICES, SentPatch, WatchEvent, WriteFault, status};
use super::balancers::FakeBalancers;
use super::checker::Checker;
use super::cloud::{CloudFault, FakeCloud, FakeProvider};
use super::live::LiveCloud;
use crate::action::{Action, PatchError, Patches, ReadId, Reply, Request, RequestId};
use crate::cache::CloudFacts;
use crate::engine::{Engine, Input, Start};
use crate::metrics::ControllerMetrics;
use crate::service_record::{ServiceChange, ServiceRecord};
use crate::settings::{LifecycleSettings, MoreSettings, NodeSettings, ServiceSettings, Settings};
use crate::time::Now;

const FIRST_DAY: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// No honest history needs this many steps without time passing.
const MOST_STEPS_AT_ONCE: u32 = 10_000;

pub(crate) fn usual_settings() -> Settings {
    let seconds = Duration::from_secs;
    Settings {
        node_selector: LabelSelector::default(),
        nodes: Some(NodeSettings { refresh: seconds(60), concurrent_writes: 3, labels: Vec::new() }),
        lifecycle: Some(LifecycleSettings { period: seconds(5), deletion_delay: seconds(30) }),
        services: Some(ServiceSettings { cluster_name: "c".into(), concurrent_syncs: Some(2), resync: seconds(60) }),
        report_unserved: false,
        controller_accounts: false,
    }
}

pub(crate) struct World {
    pub api: FakeApi,
    pub cloud: FakeCloud,
    pub balancers: FakeBalancers,
    /// It takes the place of those two.
    pub live: Option<LiveCloud>,
    pub checker: Checker,
    pub random: fastrand::Rng,
    /// The fault, and the share of writes that it strikes.
    pub write_fault: Option<(WriteFault, f64)>,
    pub watch_lag: Duration,
    /// The addresses at which no kubelet answers a probe.
    pub silent: BTreeSet<IpAddr>,
    /// These four take effect when a leader starts.
    pub settings: fn() -> Settings,
    pub more_settings: MoreSettings,
    pub policy: Arc<Policy>,
    pub is_dry_run: bool,

    /// The present leader's.
    pub metrics: Arc<ControllerMetrics>,
    pub events: Vec<RecordedEvent>,
    /// The need and the number of Nodes of each read.
    pub reads: Vec<(Need, usize)>,
    /// The path of each write to Kubernetes.
    pub writes: Vec<String>,
    pub probes: usize,
    /// The name in every Node that the engine was given, to show what it still holds.
    pub names_given: Vec<Weak<str>>,
    pub journal: Vec<String>,

    pub elapsed: Duration,
    began: Instant,
    leader: Option<Engine>,
    wake_at: Option<Duration>,
    /// By time, and then in order of scheduling.
    agenda: BTreeMap<(Duration, u64), Happening>,
    scheduled: u64,
    /// A watch keeps its order, however its lag changes.
    watch_is_sent_until: Duration,
}

pub(crate) struct RecordedEvent {
    pub object: Arc<str>,
    pub reason: &'static str,
    pub message: String,
}

enum Happening {
    Input(Input),
    Read(ReadId, Vec<NodeQuery>),
    Request(RequestId, Request),
    LateWrite { path: String, body: SentPatch },
}

impl World {
    /// It has no leader yet.
    pub fn new(seed: u64) -> Self {
        Self {
            api: FakeApi::default(),
            cloud: FakeCloud::default(),
            balancers: FakeBalancers::default(),
            live: None,
            checker: Checker::default(),
            random: fastrand::Rng::with_seed(seed),
            write_fault: None,
            watch_lag: Duration::ZERO,
            silent: BTreeSet::new(),
            settings: usual_settings,
            more_settings: MoreSettings::default(),
            policy: Arc::default(),
            is_dry_run: false,
            metrics: Arc::new(ControllerMetrics::register(&Metrics::default())),
            events: Vec::new(),
            reads: Vec::new(),
            writes: Vec::new(),
            probes: 0,
            names_given: Vec::new(),
            journal: Vec::new(),
            elapsed: Duration::ZERO,
            began: Instant::now(),
            leader: None,
            wake_at: None,
            agenda: BTreeMap::new(),
            scheduled: 0,
            watch_is_sent_until: Duration::ZERO,
        }
    }

    /// It has a leader, and no faults.
    pub fn calm() -> Self {
        let mut world = Self::new(0);
        world.start_leader();
        world
    }

    pub fn now(&self) -> Now {
        Now { instant: self.began + self.elapsed, wall: FIRST_DAY + self.elapsed }
    }

    pub fn note(&mut self, what: String) {
        self.journal.push(format!("{:>8} ms  {what}", self.elapsed.as_millis()));
    }

    pub fn start_leader(&mut self) {
        self.kill_leader();
        let nodes: Vec<_> = self.api.list(NODES).map(|node| Arc::new(node_record(node))).collect();
        self.names_given.extend(nodes.iter().map(|node| Arc::downgrade(&node.name)));
        let start = Start {
            inherited_data_time: None,
            nodes,
            policy: self.policy.clone(),
            cloud: self.live.as_mut().map_or(CloudFacts::new(Arc::new(FakeProvider), true), LiveCloud::connect),
            api_endpoints: Vec::new(),
            is_dry_run: self.is_dry_run,
            seed: self.random.u64(..),
        };
        self.metrics = Arc::new(ControllerMetrics::register(&Metrics::default()));
        self.leader =
            Some(Engine::new((self.settings)(), self.more_settings.clone(), start, self.metrics.clone(), self.now()));
        self.step(self.api.list(SERVICES).map(|service| Input::Service(updated(service))).collect());
    }

    /// It hears no more, but a write that it has sent may still land.
    pub fn kill_leader(&mut self) {
        for ((time, order), happening) in std::mem::take(&mut self.agenda) {
            let late_write = match happening {
                Happening::LateWrite { .. } => happening,
                Happening::Request(_, Request::Patch(Patches { path, version, mut patches })) => {
                    Happening::LateWrite { path, body: SentPatch::new(patches.remove(0), &version) }
                }
                _ => continue,
            };
            self.agenda.insert((time, order), late_write);
        }
        self.live.iter_mut().for_each(LiveCloud::disconnect);
        self.leader = None;
        self.wake_at = None;
    }

    pub fn reload_cloud_config(&mut self, has_load_balancers: bool) {
        self.step(vec![Input::Cloud(CloudFacts::new(Arc::new(FakeProvider), has_load_balancers))]);
    }

    pub fn reload_policy(&mut self, policy: Policy) {
        self.policy = Arc::new(policy);
        self.step(vec![Input::Policy(self.policy.clone())]);
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.elapsed + time;
        let mut steps_at_once = 0;
        self.observe();
        loop {
            let next_happening = self.agenda.keys().next().map(|(time, _)| *time);
            let next = next_happening.into_iter().chain(self.wake_at).min().filter(|next| *next <= end);
            if let Some((time, input)) = self.live.as_mut().and_then(|live| live.run_until(next.unwrap_or(end))) {
                self.schedule_at(time, Happening::Input(input));
                continue;
            }
            let Some(next) = next else { break };
            steps_at_once = if next > self.elapsed { 0 } else { steps_at_once + 1 };
            assert!(steps_at_once < MOST_STEPS_AT_ONCE, "NoCrash: the engine spins");
            self.elapsed = self.elapsed.max(next);
            if Some(next) == next_happening {
                let (_, happening) = self.agenda.pop_first().unwrap();
                self.play(happening);
            } else {
                self.step(Vec::new());
            }
        }
        self.elapsed = end;
    }

    fn play(&mut self, happening: Happening) {
        match happening {
            Happening::Input(input) => self.step(vec![input]),
            Happening::Read(id, queries) => {
                let answers = queries.iter().map(|query| self.cloud.answer(query).into()).collect();
                let delay = match self.cloud.fault {
                    Some(CloudFault::Hangs) => 120_000..120_001,
                    Some(CloudFault::Slow) => 1..15_000,
                    _ => 1..30,
                };
                self.schedule(delay, Happening::Input(Input::MachinesRead(id, answers)));
            }
            Happening::Request(id, request) => {
                if let Some(reply) = self.serve(id, request) {
                    self.schedule(1..10, Happening::Input(Input::Reply(id, reply)));
                }
                self.observe();
            }
            Happening::LateWrite { path, body } => {
                let landed = self.api.send(&path, &body).is_ok();
                self.checker.tally.late_writes += u64::from(landed);
                self.note(format!("a late write to {path} landed: {landed}"));
                self.observe();
            }
        }
    }

    fn step(&mut self, inputs: Vec<Input>) {
        let now = self.now();
        for input in &inputs {
            if let Input::Reply(_, Reply::CloudChanged { plan, step: Ok(step) }) = input {
                self.note(format!("{step:?} on {:?}", plan.report().id));
            }
        }
        let Some(leader) = &mut self.leader else { return };
        let output = leader.step(inputs, now);
        self.wake_at = output.wake_at.map(|time| time - self.began);
        for action in output.actions {
            match action {
                Action::RecordEvent { subject, reason, message, .. } => {
                    self.note(format!("{reason} on {}: {message}", subject.name));
                    self.events.push(RecordedEvent { object: subject.name, reason, message });
                }
                Action::Request { id, request, .. } => self.send(id, request),
                Action::ReadMachines { id, queries, need, .. } => {
                    self.reads.push((need, queries.len()));
                    match &mut self.live {
                        Some(live) => live.read(id, queries, need),
                        None => self.schedule(1..30, Happening::Read(id, queries)),
                    }
                }
                // An aborted read is answered all the same, since a real one may end just before the abort.
                Action::AbortRead(_) | Action::ForgetMachine(_) | Action::EndWarnings { .. } => {}
            }
        }
    }

    fn send(&mut self, id: RequestId, request: Request) {
        let is_held = matches!(request, Request::Patch(_) | Request::DeleteNode(_))
            && matches!(self.write_fault, Some((WriteFault::Slow, _)));
        self.schedule(if is_held { 7000..7010 } else { 1..10 }, Happening::Request(id, request));
    }

    /// `None` if the reply comes later.
    fn serve(&mut self, id: RequestId, request: Request) -> Option<Reply> {
        self.balancers.state().now = self.elapsed;
        let request = match &mut self.live {
            Some(live) => live.start_call(id, request)?,
            None => request,
        };
        Some(match request {
            Request::ReadRoutes(_) | Request::TraceHops(_) | Request::WriteCloud(_) => panic!("it needs a live cloud"),
            Request::Patch(patches) => Reply::Patched(self.serve_first_patch(id, patches)?),
            Request::DeleteNode(_) if self.is_dry_run => Reply::Deleted(Err(ApiError::DryRun)),
            Request::DeleteNode(node) => {
                let path = Cluster::node_path(&node.name);
                let result = self.api.delete(&path, Some(&node.resource_version));
                self.checker.tally.deletions += u64::from(result.is_ok());
                self.writes.push(path);
                Reply::Deleted(result)
            }
            Request::GetNode(name) => {
                let node = self.api.objects.get(&Cluster::node_path(&name)).ok_or(status(404));
                Reply::Node(node.map(|node| Arc::new(node_record(node))))
            }
            Request::Probe(probe) => {
                self.probes += 1;
                let unanswered = probe.trades.into_iter().find(|trade| self.silent.contains(&trade.new));
                let reply = Reply::Probed(unanswered.filter(|trade| !self.silent.contains(&trade.old)));
                let delay = if unanswered.is_some() { 3000..3010 } else { 1..10 };
                self.schedule(delay, Happening::Input(Input::Reply(id, reply)));
                return None;
            }
            Request::PlanLoadBalancer { service, goal, backends } => {
                Reply::Planned(self.balancers.plan(&service, goal, &backends))
            }
            Request::ChangeCloud(mut plan) => {
                let before = self.balancers.state().balancers.len();
                #[expect(clippy::disallowed_methods, reason = "it stands in for the executor")]
                let step = plan.advance().now_or_never().expect("the fake never waits");
                self.checker.tally.balancers_built += u64::from(self.balancers.state().balancers.len() > before);
                Reply::CloudChanged { plan, step: Ok(step) }
            }
        })
    }

    fn serve_first_patch(&mut self, id: RequestId, patches: Patches) -> Option<Result<String, PatchError>> {
        let Patches { path, version, mut patches } = patches;
        let patch = patches.remove(0);
        let may_fail = patch.may_fail();
        let version = match self.write(&path, SentPatch::new(patch, &version)) {
            Ok(new_version) => new_version,
            Err(_) if may_fail => version,
            Err(cause) => return Some(Err(PatchError { version, cause })),
        };
        if patches.is_empty() {
            return Some(Ok(version));
        }
        self.send(id, Request::Patch(Patches { path, version, patches }));
        None
    }

    fn write(&mut self, path: &str, body: SentPatch) -> Result<String, ApiError> {
        if self.is_dry_run {
            return Err(ApiError::DryRun);
        }
        self.writes.push(path.to_owned());
        let fault = self.write_fault.filter(|(_, share)| self.random.f64() < *share).map(|(fault, _)| fault);
        let result = match fault {
            Some(WriteFault::Forbidden) => Err(status(403)),
            Some(WriteFault::ReplyLost) => self.api.send(path, &body).and(Err(status(504))),
            Some(WriteFault::LandsLate) => {
                self.schedule(1500..6000, Happening::LateWrite { path: path.to_owned(), body });
                Err(status(504))
            }
            Some(WriteFault::Slow) | None => self.api.send(path, &body),
        };
        self.note(format!("patch {path}: {:?}", result.as_ref().map_err(ApiError::code)));
        result
    }

    /// Shows each change to the checker at once, and to the leader after the watch's lag.
    pub fn observe(&mut self) {
        for WatchEvent { is_node, is_deletion, object } in std::mem::take(&mut self.api.watch_events) {
            let metadata = |field: &str| object["metadata"][field].as_str().unwrap();
            let input = match (is_node, is_deletion) {
                (true, true) => {
                    self.checker.on_node_deleted(metadata("name"));
                    Input::Node(Change::Deleted(metadata("name").into()))
                }
                (true, false) => {
                    let node = node_record(&object);
                    self.checker.on_node(&node, self.elapsed);
                    self.names_given.push(Arc::downgrade(&node.name));
                    Input::Node(Change::Updated(Arc::new(node)))
                }
                (false, true) => Input::Service(ServiceChange::Deleted { uid: metadata("uid").to_owned() }),
                (false, false) => Input::Service(updated(&object)),
            };
            let due = self.elapsed + self.watch_lag + Duration::from_millis(self.random.u64(1..15));
            self.watch_is_sent_until = self.watch_is_sent_until.max(due);
            self.schedule_at(self.watch_is_sent_until, Happening::Input(input));
        }
        self.checker.check_balancers(&mut self.balancers.state(), &self.api);
    }

    fn schedule(&mut self, milliseconds: Range<u64>, happening: Happening) {
        let time = self.elapsed + Duration::from_millis(self.random.u64(milliseconds));
        self.schedule_at(time, happening);
    }

    fn schedule_at(&mut self, time: Duration, happening: Happening) {
        self.scheduled += 1;
        self.agenda.insert((time, self.scheduled), happening);
    }
}

/// A failed test shows how it came about.
impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.journal.join("\n"));
        }
    }
}

pub(super) fn node_record(node: &Value) -> NodeRecord {
    NodeRecord::deserialize(node).unwrap()
}

fn updated(service: &Value) -> ServiceChange {
    ServiceChange::Updated(Box::new(ServiceRecord::new(Deserialize::deserialize(service).unwrap(), "c")))
}
