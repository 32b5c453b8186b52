//! The step function: gives each Service that concerns us a worker, and each worker its events.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mooring_k8s::leader::{Health, LoadBalancerHealth};

use super::backends::BackendTracker;
use super::phase::Phase;
use super::turns::{Turns, Uid};
use super::worker::Worker;
use crate::action::{Account, RequestId};
use crate::controller::{Context, Controller, Event};
use crate::machines::{Scope, Subscription};
use crate::service_record::{ServiceChange, ServiceRecord};
use crate::settings::{ServiceSettings, concurrent_service_syncs};
use crate::time::Timers;

/// Each takes a connection to the API server, and a seat in its flow control.
pub(super) const CONCURRENT_EDITS: usize = 8;

pub(crate) struct ServiceController {
    resync: Duration,
    slots: usize,
    workers: BTreeMap<Uid, Worker>,
    /// `None` while no Service has a worker, so that the cloud is asked nothing for them.
    backends: Option<BackendTracker>,
    schedule: Schedule,
}

/// What each worker waits for, by its phase.
#[derive(Default)]
struct Schedule {
    replies: BTreeMap<RequestId, Uid>,
    timers: Timers<Uid>,
    /// To call the cloud.
    slots: Turns,
    /// To write the Service.
    edits: Turns,
}

impl Controller for ServiceController {
    fn account(&self) -> Account {
        "service-controller"
    }

    fn subscription(&self) -> Option<Subscription> {
        // A Node outside `--node-selector` takes traffic all the same.
        self.backends.is_some().then_some(Subscription { scope: Scope::AllNodes, refresh: self.resync })
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>) {
        let now = context.now.instant;
        match event {
            Event::CloudConnected => self.on_new_config(context),
            Event::Service(ServiceChange::Updated(record)) => self.on_service(record, context),
            Event::Service(ServiceChange::Deleted { uid }) => {
                self.update_worker(uid, now, |worker| worker.service.on_watch_deletion());
            }
            Event::Reply(id, reply) => {
                if let Some(uid) = self.schedule.replies.remove(&id) {
                    self.update_worker(&uid, now, |worker| worker.on_reply(reply, context));
                }
            }
            Event::Tick => self.tick(context),
            other => self.update_backends(&other, context),
        }
    }

    fn describe(&self, health: &mut Health) {
        let unsettled = self.workers.values().filter_map(Worker::unsettled).collect();
        health.load_balancers = Some(LoadBalancerHealth::new(self.workers.len(), unsettled));
    }
}

impl ServiceController {
    pub fn new(settings: ServiceSettings) -> Self {
        Self {
            resync: settings.resync,
            slots: concurrent_service_syncs(settings.concurrent_syncs),
            workers: BTreeMap::new(),
            backends: None,
            schedule: Schedule::default(),
        }
    }

    fn on_new_config(&mut self, context: &mut Context<'_>) {
        if !context.cache.cloud.has_load_balancers {
            // Should a later config turn them on again, the Services are listed afresh.
            self.workers.clear();
            self.schedule = Schedule::default();
            self.backends = None;
        }
        if let Some(backends) = &mut self.backends {
            backends.read_all(context);
        }
        self.update_all_workers(context.now.instant, |worker| worker.has_new_config = true);
    }

    fn on_service(&mut self, record: &ServiceRecord, context: &mut Context<'_>) {
        let (uid, now) = (record.service.uid.as_str(), context.now.instant);
        if !self.workers.contains_key(uid) && record.goal().is_some() {
            self.workers.insert(uid.into(), Worker::new(record.clone(), self.resync, now));
            self.backends.get_or_insert_with(|| BackendTracker::start(self.resync, context));
        }
        self.update_worker(uid, now, |worker| worker.service.on_watch_update(record));
    }

    fn update_backends(&mut self, event: &Event<'_>, context: &mut Context<'_>) {
        let Some(backends) = &mut self.backends else { return };
        match event {
            Event::NodeChanged { node, .. } => backends.on_node(node, context),
            Event::NodeDeleted(name) => backends.on_node_deleted(name, context.now.instant),
            Event::DryRunAddressesChanged => backends.publish_soon(context.now.instant),
            Event::MachinesRead(batch) => backends.on_readings(batch, context),
            Event::MachinesUnanswered(names) => backends.on_silence(names, context.now.instant),
            _ => {}
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        let now = context.now.instant;
        let has_new_backends = self.backends.as_mut().is_some_and(|backends| backends.tick(context));
        if has_new_backends {
            self.update_all_workers(now, |_| {});
        }
        while let Some(uid) = self.schedule.timers.pop_due(now) {
            self.update_worker(&uid, now, |worker| worker.on_timer(context));
        }
        self.hand_out_slots(context);
        self.send_edits(context);
        if self.workers.is_empty() {
            self.backends = None;
        }
        context.wake_at(self.schedule.timers.next_due());
        context.wake_at(self.backends.as_ref().and_then(BackendTracker::next_wake));
    }

    fn hand_out_slots(&mut self, context: &mut Context<'_>) {
        while let Some(backends) = self.backends.as_ref().and_then(BackendTracker::published)
            && let Some(uid) = self.schedule.slots.next(self.slots)
        {
            if let Some(worker) = self.workers.get_mut(&uid) {
                worker.on_slot(backends, context);
            }
            self.update_worker(&uid, context.now.instant, |_| {});
        }
    }

    fn send_edits(&mut self, context: &mut Context<'_>) {
        while let Some(uid) = self.schedule.edits.next(CONCURRENT_EDITS + context.cache.extra_writes) {
            self.update_worker(&uid, context.now.instant, |worker| worker.send_queued_edit(context));
        }
    }

    fn update_all_workers(&mut self, now: Instant, update: impl Fn(&mut Worker)) {
        let uids: Vec<Uid> = self.workers.keys().cloned().collect();
        for uid in uids {
            self.update_worker(&uid, now, &update);
        }
    }

    /// Lets `update` change a worker, wakes the worker if it has cause, and schedules what it then waits for.
    fn update_worker(&mut self, uid: &str, now: Instant, update: impl FnOnce(&mut Worker)) {
        let Some((uid, mut worker)) = self.workers.remove_entry(uid) else { return };
        update(&mut worker);
        worker.wake_if_needed(self.backends.as_ref().and_then(BackendTracker::published), now);
        self.schedule.follow(&uid, &worker);
        if !matches!(worker.phase, Phase::Finished) {
            self.workers.insert(uid, worker);
        }
    }
}

impl Schedule {
    fn follow(&mut self, uid: &Uid, worker: &Worker) {
        if let Some(id) = worker.awaited_reply {
            self.replies.insert(id, uid.clone());
        }
        match worker.phase.timer() {
            Some(time) => self.timers.set(uid, time),
            None => self.timers.cancel(uid),
        }
        self.slots.follow(uid, worker.phase.wants_slot(), worker.phase.holds_slot());
        let (has_edit, is_sent) = (worker.phase.queued_edit().is_some(), worker.awaited_reply.is_some());
        self.edits.follow(uid, has_edit && !is_sent, has_edit && is_sent);
    }
}
