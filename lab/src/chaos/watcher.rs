//! Shows the checker every version of every Node, with no gap at a restart of the API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use http::Method;
use serde_json::Value;
use tokio::task::JoinSet;

use super::checker::{Checker, number_of};
use crate::api::NODES;
use crate::node::{items, text};
use crate::{Api, Node, Scope, wait};

pub(super) struct Watcher {
    feed: Arc<Feed>,
    _task: JoinSet<()>,
}

struct Feed {
    api: Api,
    path: String,
    checker: Checker,
    /// The last version shown of each Node that exists.
    present: Mutex<HashMap<usize, Node>>,
    last_error: Mutex<String>,
}

impl Watcher {
    /// The scope must have no Nodes yet.
    pub async fn start(scope: &Scope, checker: Checker) -> Result<Self> {
        let path = format!("{NODES}?labelSelector={}", scope.selector().replace('=', "%3D"));
        let (present, last_error) = Default::default();
        let feed = Arc::new(Feed { api: scope.api().clone(), path, checker, present, last_error });
        let (_, revision) = feed.list("").await?;
        let mut task = JoinSet::new();
        task.spawn(feed.clone().follow(revision));
        Ok(Self { feed, _task: task })
    }

    /// The Nodes as they are now, by number.
    pub async fn list(&self) -> Result<HashMap<usize, Node>> {
        Ok(self.feed.list("").await?.0)
    }

    /// Fails unless these versions are the last that the checker was shown.
    pub fn has_reached(&self, nodes: &HashMap<usize, Node>) -> Result<()> {
        let reached = *self.feed.present.lock().unwrap() == *nodes;
        ensure!(reached, "the watcher is behind; its last error: {}", self.feed.last_error.lock().unwrap());
        Ok(())
    }
}

impl Feed {
    async fn follow(self: Arc<Self>, mut revision: u64) {
        loop {
            if let Err(error) = self.watch(&mut revision).await {
                *self.last_error.lock().unwrap() = format!("{error:#}");
            }
            wait::pause().await;
        }
    }

    async fn watch(&self, revision: &mut u64) -> Result<()> {
        let url = format!("{}&watch=true&resourceVersion={revision}", self.path);
        let mut response = self.api.request(Method::GET, &url).send().await?;
        let mut pending = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            pending.extend_from_slice(&chunk);
            let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            let lines: Vec<u8> = pending.drain(..whole).collect();
            for event in serde_json::Deserializer::from_slice(&lines).into_iter::<Value>() {
                let mut event = event?;
                let node = Node(event["object"].take());
                match text(&event["type"]) {
                    "ADDED" | "MODIFIED" => self.show(&node),
                    "DELETED" => self.show_deletion(&node),
                    _ if node["code"] == 410 => return self.replay(revision).await,
                    _ => bail!("the watch was refused: {event} {}", node.0),
                }
                *revision = node.resource_version().parse()?;
            }
        }
        Ok(())
    }

    /// A new API server cannot watch from before its start, but etcd still has each revision, so they are listed.
    async fn replay(&self, revision: &mut u64) -> Result<()> {
        let (_, latest) = self.list("").await?;
        for next in *revision + 1..=latest {
            let (nodes, _) = self.list(&format!("&resourceVersion={next}&resourceVersionMatch=Exact")).await?;
            let before = self.present.lock().unwrap().clone();
            before.iter().filter(|(number, _)| !nodes.contains_key(number)).for_each(|(_, it)| self.show_deletion(it));
            nodes.iter().filter(|(number, node)| before.get(number) != Some(node)).for_each(|(_, it)| self.show(it));
            *revision = next;
        }
        Ok(())
    }

    async fn list(&self, query: &str) -> Result<(HashMap<usize, Node>, u64)> {
        let list = self.api.try_call(Method::GET, &format!("{}{query}", self.path), None).await?;
        let nodes = items(&list["items"]).cloned().map(Node).map(|node| (number_of(&node), node)).collect();
        Ok((nodes, text(&list["metadata"]["resourceVersion"]).parse()?))
    }

    fn show(&self, node: &Node) {
        self.checker.on_version(node);
        // The items of a list lack these two.
        let mut as_listed = node.clone();
        as_listed.0.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| key != "kind" && key != "apiVersion"));
        self.present.lock().unwrap().insert(number_of(node), as_listed);
    }

    fn show_deletion(&self, node: &Node) {
        self.checker.on_deletion(node);
        self.present.lock().unwrap().remove(&number_of(node));
    }
}
