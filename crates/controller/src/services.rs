//! The service controller. It knows Services, Nodes and the [`Balancer`](mooring_cloud::Balancer) contract, and
//! nothing of any one cloud.
//!
//! A watch gives each Service that concerns us a worker. One more future reads the Nodes' machines for all of them.

mod backends;
mod inspect;
mod record;
mod unconfirmed;
mod wire;
mod worker;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::runtime::watcher;
use mooring_cloud::Backoff;
use tokio::sync::{Semaphore, mpsc, watch};

use crate::run::Shared;
use backends::Backends;
pub use inspect::{Inspection, inspect, orphans};
use mooring_k8s::PAGE_SIZE;
use mooring_k8s::store::describe_watch_error;
use record::Record;
use worker::Worker;

const DEFAULT_CONCURRENT_SYNCS: usize = 8;
const WATCH_SECONDS: u32 = 90;

pub struct ServiceSettings {
    /// `--cluster-name`, which is part of every load balancer's name.
    pub cluster_name: String,
    /// `--concurrent-service-syncs`, if given.
    pub concurrent_syncs: Option<usize>,
    /// How often load balancers are compared with the cloud when nothing has changed.
    pub resync: Duration,
}

/// What the workers share.
struct Office {
    shared: Shared,
    resync: Duration,
    /// Held while a worker calls the cloud, and never while it waits.
    turns: Semaphore,
    /// `None` while no Service needs them, and until they are first read.
    backends: watch::Sender<Option<Arc<Backends>>>,
    workers: watch::Sender<usize>,
}

pub(crate) async fn run(shared: Shared, settings: ServiceSettings) {
    let mut cloud = shared.cloud.clone();
    // A reloaded config may turn load balancers on or off.
    while cloud.wait_for(|cloud| cloud.balancer.is_some()).await.is_ok() {
        let turns = settings.concurrent_syncs.unwrap_or(DEFAULT_CONCURRENT_SYNCS).clamp(1, Semaphore::MAX_PERMITS);
        let office = Office {
            shared: shared.clone(),
            resync: settings.resync,
            turns: Semaphore::new(turns),
            backends: watch::Sender::new(None),
            workers: watch::Sender::new(0),
        };
        let turned_off = async {
            if cloud.wait_for(|cloud| cloud.balancer.is_none()).await.is_err() {
                std::future::pending().await
            }
        };
        let (arrivals, arrived) = mpsc::unbounded_channel();
        tokio::select! {
            () = turned_off => {}
            () = follow_services(&shared, &settings.cluster_name, arrivals) => {}
            () = run_workers(&office, arrived) => {}
            () = backends::follow(&office) => {}
        }
    }
}

/// Runs a worker for each Service until that Service needs none.
async fn run_workers(office: &Office, mut arrived: mpsc::UnboundedReceiver<watch::Receiver<Record>>) {
    let mut workers = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(updates) = arrived.recv() => workers.push(Worker::new(office, updates).run()),
            Some(()) = workers.next() => {}
            else => return,
        }
        office.workers.send_replace(workers.len());
    }
}

/// The Services that have a worker, by UID. Dropping a sender tells the worker that its Service is gone.
struct Roster {
    workers: HashMap<String, watch::Sender<Record>>,
    arrivals: mpsc::UnboundedSender<watch::Receiver<Record>>,
}

impl Roster {
    fn update(&mut self, record: Record) {
        let uid = record.service.uid.clone();
        let unsent = match self.workers.get(&uid) {
            Some(worker) => worker.send(record).err().map(|error| error.0),
            None => Some(record),
        };
        let Some(record) = unsent else { return };
        self.workers.remove(&uid);
        if record.goal().is_some() {
            let (worker, updates) = watch::channel(record);
            self.workers.insert(uid, worker);
            // The receiver lives as long as this controller does.
            let _ = self.arrivals.send(updates);
        }
    }
}

/// Watches every Service, since one that has changed its type may still carry the finalizer.
async fn follow_services(shared: &Shared, cluster: &str, arrivals: mpsc::UnboundedSender<watch::Receiver<Record>>) {
    let config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let mut events = pin!(watcher(kube::Api::<wire::Service>::all(shared.cluster.client()), config));
    let mut roster = Roster { workers: HashMap::new(), arrivals };
    let mut unconfirmed = HashSet::new();
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
    let mut last_complaint = None;
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => {
                unconfirmed = roster.workers.keys().cloned().collect();
                continue;
            }
            Ok(watcher::Event::InitApply(service) | watcher::Event::Apply(service)) => {
                let record = Record::new(service, cluster);
                unconfirmed.remove(&record.service.uid);
                roster.update(record);
            }
            Ok(watcher::Event::InitDone) => roster.workers.retain(|uid, _| !unconfirmed.contains(uid)),
            Ok(watcher::Event::Delete(service)) => {
                drop(roster.workers.remove(&service.metadata.uid.unwrap_or_default()))
            }
            Err(error) => {
                let complaint = describe_watch_error(&error);
                if let Some(text) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                    tracing::warn!("Cannot watch Services, and will keep trying: {text}");
                }
                last_complaint = complaint;
                tokio::time::sleep(backoff.next_delay()).await;
                continue;
            }
        }
        last_complaint = None;
        backoff.reset();
    }
}
