//! Writes whose result is unknown.
//!
//! A patch that timed out can still land, for as long as the Node keeps the resourceVersion that the patch names. A
//! newer write changes that version. If the newer decision is to write nothing, the patch is withdrawn instead: an
//! annotation is set and removed again, which changes the version too.

use std::sync::Arc;

use mooring_core::{Decision, Writes};
use serde_json::json;

use super::Controller;
use crate::{ApiError, Cluster, NodeRecord};

const WITHDRAWAL_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/withdrawn-write";

pub(super) struct Unanswered {
    /// The resourceVersion that the patch names.
    pub version: String,
    /// The Node as it was planned against.
    pub node: Arc<NodeRecord>,
    pub writes: Writes,
    pub decision: Decision,
}

pub(super) struct Withdrawal {
    node: Arc<NodeRecord>,
    /// The Node's new resourceVersion.
    result: Result<String, ApiError>,
}

impl Unanswered {
    fn shows_in(&self, node: &NodeRecord) -> bool {
        let has_addresses = self.writes.addresses.as_ref().is_none_or(|addresses| **addresses == *node.addresses);
        has_addresses && node.is_initialised()
    }
}

impl Controller {
    /// Once the Node has a later version, the patch has either landed or never will.
    pub(super) fn resolve_unanswered(&mut self, name: &str) {
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.is_current()) else { return };
        let node = &tracked.node;
        let Some(write) = tracked.unanswered.take_if(|write| *write.version != *node.resource_version) else { return };
        if write.shows_in(node) {
            self.announce(&write.node, &write.writes, &write.decision);
        }
    }

    /// Call it when the decision is to write nothing.
    pub(super) fn withdraw_unanswered(&mut self, name: &str) {
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.unanswered.is_some()) else { return };
        tracked.writing = true;
        let (cluster, node) = (self.shared.cluster.clone(), tracked.node.clone());
        self.withdrawals.spawn(async move { Withdrawal { result: change_version(&cluster, &node).await, node } });
    }

    pub(super) fn on_withdrawn(&mut self, Withdrawal { node, result }: Withdrawal) {
        let Some(tracked) = self.nodes.get_mut(&node.name).filter(|tracked| tracked.node.uid == node.uid) else {
            return;
        };
        tracked.writing = false;
        match result {
            Ok(version) => {
                tracked.unanswered = None;
                tracked.await_version(&version);
                tracing::info!(kind = "Node", name = &*node.name, "Withdrew a write that got no answer");
            }
            // The Node changed or went, and the watch will show how.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => self.on_write_error(&node.name, &error),
        }
        self.after_write(node.name.clone());
    }
}

async fn change_version(cluster: &Cluster, node: &NodeRecord) -> Result<String, ApiError> {
    let (path, version) = (Cluster::node_path(&node.name), &node.resource_version);
    // A patch that changes nothing keeps the version, so the value must differ from any that was left behind.
    let set = json!({"metadata": {"resourceVersion": version, "annotations": {WITHDRAWAL_ANNOTATION: version}}});
    let changed = cluster.patch(&path, &set).await?;
    let remove = json!({"metadata": {"annotations": {WITHDRAWAL_ANNOTATION: null}}});
    // The write is withdrawn either way, and nothing reads the annotation.
    Ok(cluster.patch(&path, &remove).await.unwrap_or(changed))
}
