//! Patches of Nodes for a controller that owns one field of them: a few at a time, and again if one fails.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::RepeatFilter;
use mooring_k8s::NodeRecord;

use crate::action::{Patch, Patches, Reply, Request, RequestId, is_outdated};
use crate::controller::Context;
use crate::time::Timers;

/// Each takes a connection to the API server, and a seat in its flow control.
const CONCURRENT_PATCHES: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct NodePatches {
    /// What is written, as the subject of a sentence.
    field: &'static str,
    queued: BTreeSet<Arc<str>>,
    /// Each with the Node as it was patched.
    sent: BTreeMap<RequestId, Arc<NodeRecord>>,
    /// Those that collided with another write, and go again once the watch has shown it.
    outdated: BTreeSet<Arc<str>>,
    retries: Timers<Arc<str>>,
    errors: RepeatFilter,
}

impl NodePatches {
    pub fn new(field: &'static str) -> Self {
        let (queued, sent, outdated, retries, errors) = Default::default();
        Self { field, queued, sent, outdated, retries, errors }
    }

    pub fn queue(&mut self, name: &Arc<str>) {
        self.queued.insert(name.clone());
    }

    /// The next Node to look at, if there is room for its patch. Call it in each tick until it gives none.
    pub fn next(&mut self, context: &mut Context<'_>) -> Option<Arc<NodeRecord>> {
        self.queued.extend(std::iter::from_fn(|| self.retries.pop_due(context.now.instant)));
        context.wake_at(self.retries.next_due());
        while self.sent.len() < CONCURRENT_PATCHES + context.cache.extra_writes {
            let is_free = |name: &&Arc<str>| self.sent.values().all(|node| node.name != **name);
            let name = self.queued.iter().find(is_free)?.clone();
            self.forget(&name);
            if let Some(node) = context.cache.node(&name) {
                return Some(node.clone());
            }
        }
        None
    }

    pub fn send(&mut self, node: &Arc<NodeRecord>, patch: Patch, context: &mut Context<'_>) {
        self.sent.insert(context.request(Request::Patch(Patches::of_node(node, vec![patch]))), node.clone());
    }

    pub fn awaits(&self, id: RequestId) -> bool {
        self.sent.contains_key(&id)
    }

    pub fn on_reply(&mut self, id: RequestId, reply: Reply, context: &Context<'_>) {
        let (Some(node), Reply::Patched(result)) = (self.sent.remove(&id), reply) else { return };
        let Err(error) = result else { return self.errors.clear() };
        let Some(latest) = context.cache.node(&node.name) else { return };
        if !is_outdated(&error.cause) {
            if self.errors.is_change(error.cause.code()) {
                let (field, cause) = (self.field, &error.cause);
                tracing::warn!(
                    kind = "Node",
                    name = &*node.name,
                    "{field} cannot be written, and will be tried again: {cause}"
                );
            }
        } else if latest.resource_version == node.resource_version {
            self.outdated.insert(node.name.clone());
        } else {
            self.queue(&node.name);
        }
        self.retries.set(&node.name, context.now.instant + RETRY_AFTER);
    }

    pub fn on_node(&mut self, name: &Arc<str>) {
        if self.outdated.remove(name) {
            self.queue(name);
        }
    }

    pub fn forget(&mut self, name: &Arc<str>) {
        self.queued.remove(name);
        self.outdated.remove(name);
        self.retries.cancel(name);
    }
}
