//! Sends the changes a few at a time, and reports their results.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use mooring_k8s::events::Severity;
use mooring_k8s::{ApiError, NodeRecord};

use super::cases::Cases;
use super::change::{Change, Words};
use crate::action::{Reply, RequestId, is_outdated};
use crate::cache::Cache;
use crate::controller::Context;

const CONCURRENT_WRITES: usize = 16;

#[derive(Default)]
pub(super) struct WriteQueue {
    waiting: VecDeque<Write>,
    sent: BTreeMap<RequestId, Write>,
    /// The UIDs of the Nodes in either, so that a slow write is not queued again at each pass.
    busy: BTreeSet<Box<str>>,
}

struct Write {
    /// The Node as it was when the change was decided, or once it is sent, as it was then.
    node: Arc<NodeRecord>,
    change: Change,
}

impl WriteQueue {
    pub fn add(&mut self, node: &Arc<NodeRecord>, change: Change) {
        if self.busy.insert(node.uid.clone()) {
            self.waiting.push_back(Write { node: node.clone(), change });
        }
    }

    pub fn has_write_for(&self, node: &NodeRecord) -> bool {
        self.busy.contains(&node.uid)
    }

    pub fn send(&mut self, cases: &Cases, context: &mut Context<'_>) {
        while self.sent.len() < CONCURRENT_WRITES
            && let Some(write) = self.waiting.pop_front()
        {
            match write.latest_node_if_still_right(cases, context.cache) {
                Some(latest) => {
                    let id = context.request(write.change.request(latest));
                    self.sent.insert(id, Write { node: latest.clone(), change: write.change });
                }
                None => {
                    self.busy.remove(&write.node.uid);
                }
            }
        }
    }

    pub fn on_reply(&mut self, id: RequestId, reply: Reply, cases: &mut Cases, context: &mut Context<'_>) {
        let Some(Write { node, change }) = self.sent.remove(&id) else { return };
        self.busy.remove(&node.uid);
        let result = match reply {
            Reply::Patched(result) => result.map(drop).map_err(|error| error.cause),
            Reply::Deleted(result) => result,
            _ => unreachable!("each request has one kind of reply"),
        };
        let Words { reason, failure, what, why, done } = change.words();
        let case = cases.of(&node);
        match result {
            Ok(()) => {
                if matches!(change, Change::Delete(_)) {
                    context.metrics.node_deletions.inc();
                }
                case.replaced_version = Some(node.resource_version.clone());
                case.record_once(Severity::Notice, reason, format!("{why}, so {done}"), context);
            }
            Err(ApiError::DryRun) => case.log_once(reason, &format!("Dry run: would {what}. {why}")),
            // The next pass looks again.
            Err(error) if is_outdated(&error) => {}
            Err(error) => case.record_once(Severity::Warning, failure, format!("Cannot {what}: {error}"), context),
        }
    }
}

impl Write {
    /// Reads and the queue take time, in which the Node may have changed or its machine been found.
    fn latest_node_if_still_right<'a>(&self, cases: &Cases, cache: &'a Cache) -> Option<&'a Arc<NodeRecord>> {
        let latest = cache.node(&self.node.name)?;
        let is_same_machine = latest.uid == self.node.uid
            && latest.provider_id == self.node.provider_id
            && latest.region() == self.node.region();
        let is_proven = match self.change {
            Change::Delete(_) => cases.proof(latest).is_some(),
            Change::Taint | Change::Untaint => true,
        };
        let is_ours = !latest.deleting && cache.is_ours(latest);
        let is_needed = self.change.applies_to(latest) && !cases.is_outdated(latest);
        (is_same_machine && is_proven && is_ours && is_needed).then_some(latest)
    }
}
