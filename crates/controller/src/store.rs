//! The one watch on Nodes, and the store that it fills.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use kube::core::{ClusterResourceScope, ObjectMeta};
use kube::runtime::watcher;
use mooring_cloud::Backoff;
use serde::{Deserialize, Deserializer};
use tokio::sync::{mpsc, watch};

use crate::cluster::PAGE_SIZE;
use crate::{ApiError, Cluster, NodeRecord};

/// A watch on a dead connection goes unnoticed for this long. Renewing one costs a single request.
const WATCH_SECONDS: u32 = 90;

/// Every Node of the cluster, ours or not: a pin must not take the address of any.
#[derive(Clone, Default)]
pub(crate) struct NodeStore {
    state: Arc<Mutex<State>>,
    listed: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    nodes: HashMap<Arc<str>, Arc<NodeRecord>>,
    subscribers: Vec<mpsc::UnboundedSender<Change>>,
}

#[derive(Clone)]
pub(crate) enum Change {
    Updated(Arc<NodeRecord>),
    /// Read by a fresh list, which is right even if its version is lower, as after a restore of etcd.
    Relisted(Arc<NodeRecord>),
    Deleted(Arc<str>),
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
        let config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
        let mut events = pin!(watcher(kube::Api::<Watched>::all(cluster.client()), config));
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(4));
        let mut last_complaint = None;
        let mut unconfirmed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => unconfirmed = self.state().nodes.keys().cloned().collect(),
                Ok(watcher::Event::InitApply(watched)) => {
                    unconfirmed.remove(&watched.node.name);
                    self.apply(Change::Relisted(watched.node));
                }
                Ok(watcher::Event::InitDone) => {
                    std::mem::take(&mut unconfirmed).into_iter().for_each(|name| self.apply(Change::Deleted(name)));
                    tracing::info!(nodes = self.state().nodes.len(), "Watching Nodes");
                    self.listed.send_replace(true);
                    last_complaint = None;
                    backoff.reset();
                }
                Ok(watcher::Event::Apply(watched)) => {
                    last_complaint = None;
                    backoff.reset();
                    self.apply(Change::Updated(watched.node));
                }
                Ok(watcher::Event::Delete(watched)) => self.apply(Change::Deleted(watched.node.name.clone())),
                Err(error) => {
                    let complaint = describe_watch_error(&error);
                    if complaint != last_complaint
                        && let Some(text) = &complaint
                    {
                        tracing::warn!("Cannot watch Nodes, and will keep trying: {text}");
                    }
                    last_complaint = complaint;
                    tokio::time::sleep(backoff.next_delay()).await;
                }
            }
        }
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
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `None` for an expired resourceVersion, which is routine and ends in a fresh list.
pub(crate) fn describe_watch_error(error: &watcher::Error) -> Option<String> {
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

/// A [`NodeRecord`] in the shape that kube's watcher needs.
#[derive(Clone, Debug)]
struct Watched {
    metadata: ObjectMeta,
    node: Arc<NodeRecord>,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = NodeRecord::deserialize(deserializer)?;
        let metadata =
            ObjectMeta { resource_version: Some(node.resource_version.to_string()), ..ObjectMeta::default() };
        Ok(Self { metadata, node: Arc::new(node) })
    }
}

impl kube::Resource for Watched {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Node".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "nodes".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
