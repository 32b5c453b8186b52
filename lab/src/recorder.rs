//! Every state that Nodes pass through, as any watcher could see it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::node::{items, text};
use crate::{Api, Node, wait};

#[derive(Default)]
struct History {
    states: Vec<Node>,
    deleted: Vec<Node>,
    /// Why states may be missing.
    gap: Option<String>,
}

/// A watch on a scope's Nodes. Each method first waits until the watch has caught up with the API server.
pub struct Recorder {
    api: Api,
    path: String,
    history: Arc<Mutex<History>>,
    _task: JoinSet<()>,
}

impl Recorder {
    pub(crate) async fn start(api: Api, path: String) -> Self {
        let list = api.get(&path).await;
        let states = items(&list["items"]).cloned().map(Node).collect();
        let history = Arc::new(Mutex::new(History { states, ..History::default() }));
        let mut version = text(&list["metadata"]["resourceVersion"]).to_owned();
        let mut task = JoinSet::new();
        task.spawn({
            let (api, path, history) = (api.clone(), path.clone(), history.clone());
            async move {
                while history.lock().unwrap().gap.is_none() {
                    // A broken connection loses nothing: the next watch starts where this one ended.
                    let _ = watch(&api, &path, &mut version, &history).await;
                    wait::pause().await;
                }
            }
        });
        Self { api, path, history, _task: task }
    }

    /// Every state of every Node, oldest first, starting with those that existed when recording began.
    pub async fn all(&self) -> Vec<Node> {
        self.catch_up().await;
        self.history.lock().unwrap().states.clone()
    }

    /// Every state of one Node. One state means that nothing changed it.
    pub async fn states(&self, name: &str) -> Vec<Node> {
        self.all().await.into_iter().filter(|node| node.name() == name).collect()
    }

    /// The first InternalIPs that a Node has had, without repeats in a row.
    pub async fn primaries(&self, name: &str) -> Vec<String> {
        let mut primaries: Vec<_> =
            self.states(name).await.iter().filter_map(Node::primary).map(str::to_owned).collect();
        primaries.dedup();
        primaries
    }

    /// The names of the Nodes that were deleted, in order.
    pub async fn deleted(&self) -> Vec<String> {
        self.catch_up().await;
        self.history.lock().unwrap().deleted.iter().map(|node| node.name().to_owned()).collect()
    }

    /// Panics if a Node was ever without both the `uninitialized` taint and an IP address, or if none was seen.
    pub async fn assert_never_untainted_without_addresses(&self) {
        let states = self.all().await;
        assert!(!states.is_empty(), "no Node was recorded");
        let bare: Vec<_> = states.iter().filter(|node| node.is_initialised() && node.ips().is_empty()).collect();
        assert!(bare.is_empty(), "seen untainted without addresses: {bare:#?}");
    }

    async fn catch_up(&self) {
        let list = self.api.get(&self.path).await;
        let present: HashMap<_, _> = items(&list["items"]).map(uid_and_version).collect();
        let (_, listed_at) = uid_and_version(&list);
        wait::until("the recorder to catch up", async || {
            let history = self.history.lock().unwrap();
            assert!(history.gap.is_none(), "the recorder missed states: {:?}", history.gap);
            let seen: HashMap<_, _> = history.states.iter().map(|node| uid_and_version(node)).collect();
            let deleted: HashMap<_, _> = history.deleted.iter().map(|node| uid_and_version(node)).collect();
            let has_every_change = present.iter().all(|(uid, version)| seen.get(uid) >= Some(version));
            let has_every_deletion = seen
                .iter()
                .all(|(uid, &version)| present.contains_key(uid) || deleted.contains_key(uid) || version > listed_at);
            has_every_change && has_every_deletion
        })
        .await;
    }
}

/// Versions are etcd's revisions here, so they can be compared.
fn uid_and_version(object: &Value) -> (&str, u64) {
    let metadata = &object["metadata"];
    (text(&metadata["uid"]), text(&metadata["resourceVersion"]).parse().unwrap_or_default())
}

async fn watch(api: &Api, path: &str, version: &mut String, history: &Mutex<History>) -> Result<()> {
    let url = format!("{path}&watch=true&allowWatchBookmarks=true&resourceVersion={version}");
    let mut response = api.request(Method::GET, &url).send().await?;
    ensure!(response.status().is_success(), "the watch was refused");
    let mut buffer = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        buffer.extend_from_slice(&chunk);
        while let Some(end) = buffer.iter().position(|&byte| byte == b'\n') {
            let mut event: Value = serde_json::from_slice(buffer.drain(..=end).as_slice())?;
            let node = Node(event["object"].take());
            let mut history = history.lock().unwrap();
            if event["type"] == "ERROR" {
                history.gap = (node["code"] == 410).then(|| node.0.to_string());
                return Ok(());
            }
            *version = node.resource_version().to_owned();
            match text(&event["type"]) {
                "DELETED" => history.deleted.push(node),
                "BOOKMARK" => {}
                _ => history.states.push(node),
            }
        }
    }
    Ok(())
}
