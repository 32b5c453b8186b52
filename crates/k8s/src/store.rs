//! The one watch on Nodes, and the store that it fills. [`services`] has the watch on Services.

mod feed;
mod services;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use feed::{Event, Page, Watch};
#[doc(hidden)]
pub use feed::{read_list, read_watch};
use kube::runtime::watcher;
use mooring_cloud::{Backoff, RepeatFilter, lock};
pub use services::{WatchedService, watch_services};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use crate::{ApiError, Cluster, NodeRecord};

/// A watch that ends sooner than this is renewed only after a pause.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// Every Node of the cluster, ours or not: a pin must not take the address of any.
#[derive(Clone, Default)]
pub struct NodeStore {
    state: Arc<Mutex<State>>,
    listed: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    nodes: HashMap<Arc<str>, Arc<NodeRecord>>,
    subscribers: Vec<mpsc::UnboundedSender<Change>>,
}

#[derive(Clone)]
pub enum Change {
    Updated(Arc<NodeRecord>),
    /// Read by a fresh list, which is right even if its version is lower, as after a restore of etcd.
    Relisted(Arc<NodeRecord>),
    Deleted(Arc<str>),
}

struct WatchFailure {
    error: ApiError,
    /// Whether no watch can take up where this one ended.
    needs_list: bool,
}

impl NodeStore {
    /// Waits until the store holds the whole cluster.
    pub async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    pub fn snapshot(&self) -> Vec<Arc<NodeRecord>> {
        self.state().nodes.values().cloned().collect()
    }

    /// Every change from now on. Take the snapshot after subscribing, so that nothing falls between the two.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Change> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.state().subscribers.push(sender);
        receiver
    }

    /// Keeps the store up to date, for ever.
    pub async fn follow(&self, cluster: &Cluster) {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(4));
        let mut warnings = RepeatFilter::default();
        loop {
            match self.list(cluster).await {
                Ok(version) => {
                    tracing::info!(nodes = self.state().nodes.len(), "Watching Nodes");
                    self.listed.send_replace(true);
                    self.keep_watching(cluster, version, &mut backoff, &mut warnings).await;
                }
                Err(error) => {
                    warn_of(&error, &mut warnings);
                    tokio::time::sleep(backoff.next_delay()).await;
                }
            }
        }
    }

    /// Runs one watch after another, until a fresh list is needed.
    async fn keep_watching(
        &self,
        cluster: &Cluster,
        mut version: String,
        backoff: &mut Backoff,
        warnings: &mut RepeatFilter,
    ) {
        loop {
            let started = Instant::now();
            let result = self.watch(cluster, &mut version).await;
            match &result {
                Ok(()) => warnings.clear(),
                Err(failure) => warn_of(&failure.error, warnings),
            }
            if started.elapsed() >= SHORTEST_WATCH {
                backoff.reset();
            } else {
                tokio::time::sleep(backoff.next_delay()).await;
            }
            if result.is_err_and(|failure| failure.needs_list) {
                return;
            }
        }
    }

    /// Replaces what the store holds, and gives the list's version.
    async fn list(&self, cluster: &Cluster) -> Result<String, ApiError> {
        let mut unlisted: HashSet<Arc<str>> = self.state().nodes.keys().cloned().collect();
        let mut token = String::new();
        loop {
            let Page { nodes, unreadable, version, next } = Page::fetch(cluster, &token).await?;
            for node in unreadable {
                unlisted.remove(&node.name);
                node.warn();
            }
            for node in nodes {
                unlisted.remove(&node.name);
                self.apply(Change::Relisted(node.into()));
            }
            if next.is_empty() {
                unlisted.into_iter().for_each(|name| self.apply(Change::Deleted(name)));
                return Ok(version);
            }
            token = next;
        }
    }

    /// Runs one watch to its end, and moves `version` along with each event.
    async fn watch(&self, cluster: &Cluster, version: &mut String) -> Result<(), WatchFailure> {
        let mut watch = Watch::start(cluster, version).await.map_err(WatchFailure::at_start)?;
        while let Some(event) = watch.next().await.map_err(WatchFailure::in_stream)? {
            event.version().clone_into(version);
            match event {
                Event::Changed(node) => self.apply(Change::Updated(node.into())),
                Event::Unreadable(node) => node.warn(),
                Event::Deleted(node) => self.apply(Change::Deleted(node.name)),
                Event::Bookmark(_) => {}
            }
        }
        Ok(())
    }

    fn apply(&self, change: Change) {
        let mut state = self.state();
        match &change {
            Change::Updated(node) | Change::Relisted(node) => state.nodes.insert(node.name.clone(), node.clone()),
            Change::Deleted(name) => state.nodes.remove(name),
        };
        state.subscribers.retain(|subscriber| subscriber.send(change.clone()).is_ok());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl WatchFailure {
    fn at_start(error: ApiError) -> Self {
        Self { needs_list: error.is_expired_version(), error }
    }

    /// A refusal, or an event that cannot be read, would only come again. A broken connection would not.
    fn in_stream(error: ApiError) -> Self {
        Self { needs_list: !matches!(error, ApiError::Unreachable(_)), error }
    }
}

fn warn_of(error: &ApiError, warnings: &mut RepeatFilter) {
    if error.is_expired_version() {
        // This is routine, and shows that the API server answers.
        warnings.clear();
    } else if warnings.is_change(error.to_string()) {
        tracing::warn!("Cannot watch Nodes, and will keep trying: {error}");
    }
}

impl Cluster {
    pub async fn node(&self, name: &str) -> Result<NodeRecord, ApiError> {
        feed::read_node(&self.get_as(&Self::node_path(name), feed::ACCEPT).await?)
    }

    /// Every Node that can be read. Each of the others gets a warning in the log.
    pub async fn nodes(&self) -> Result<Vec<NodeRecord>, ApiError> {
        let store = NodeStore::default();
        store.list(self).await?;
        let nodes = std::mem::take(&mut store.state().nodes);
        Ok(nodes.into_values().map(Arc::unwrap_or_clone).collect())
    }
}

/// `None` for an expired resourceVersion, which is routine and ends in a fresh list.
pub fn describe_watch_error(error: &watcher::Error) -> Option<String> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status) if status.code == 410 => None,
        WatchError(status) => Some(status.message.clone()),
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            Some(ApiError::from_kube(error).to_string())
        }
        other => Some(other.to_string()),
    }
}
