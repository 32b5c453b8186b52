//! The lifecycle controller's three writes. Each takes effect only on the very version of the Node that it is given.

use std::sync::Arc;

use http::Method;
use k8s_openapi::api::core::v1::Taint;
use serde::de::IgnoredAny;
use serde_json::json;

use super::evidence::Proof;
use crate::{ApiError, Cluster, NodeRecord};

pub(super) const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";

#[derive(Clone, Copy)]
pub(super) enum Action {
    Taint,
    Untaint,
    Delete(Proof),
}

/// How to speak of an action.
pub(super) struct Words {
    /// The reasons of the Events for success and for failure.
    pub reason: &'static str,
    pub failure: &'static str,
    pub what: &'static str,
    pub why: &'static str,
    pub done: &'static str,
}

impl Action {
    /// Whether it is still right for the Node in this state.
    pub fn suits(self, node: &NodeRecord) -> bool {
        match self {
            Self::Taint => !node.ready && !node.has_taint(SHUTDOWN_TAINT),
            Self::Untaint => node.ready && node.has_taint(SHUTDOWN_TAINT),
            Self::Delete(_) => !node.ready,
        }
    }

    pub async fn apply(self, cluster: Cluster, node: Arc<NodeRecord>) -> (Arc<NodeRecord>, Self, Result<(), ApiError>) {
        let result = match self {
            Self::Taint => set_taint(&cluster, &node, true).await,
            Self::Untaint => set_taint(&cluster, &node, false).await,
            Self::Delete(_) => delete(&cluster, &node).await,
        };
        (node, self, result)
    }

    pub fn words(self) -> Words {
        match self {
            Self::Taint => Words {
                reason: "MachineStopped",
                failure: "NodeUpdateFailed",
                what: "set the shutdown taint",
                why: "The machine is stopped",
                done: "the Node has the shutdown taint",
            },
            Self::Untaint => Words {
                reason: "MachineRunning",
                failure: "NodeUpdateFailed",
                what: "remove the shutdown taint",
                why: "The Node is Ready again",
                done: "the shutdown taint is removed",
            },
            Self::Delete(proof) => Words {
                reason: "DeletingNode",
                failure: "DeletingNodeFailed",
                what: "delete the Node",
                why: match proof {
                    Proof::Gone => "The provider says that the machine was terminated",
                    Proof::NotFound => "The provider sees the cluster's other machines, and no longer this one",
                },
                done: "the Node is deleted",
            },
        }
    }
}

async fn set_taint(cluster: &Cluster, node: &NodeRecord, wanted: bool) -> Result<(), ApiError> {
    let shutdown = Taint { key: SHUTDOWN_TAINT.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() };
    let others = node.taints.iter().filter(|taint| taint.key != SHUTDOWN_TAINT);
    let taints: Vec<_> = others.chain(wanted.then_some(&shutdown)).collect();
    let patch = json!({"metadata": {"resourceVersion": node.resource_version}, "spec": {"taints": taints}});
    cluster.patch(&Cluster::node_path(&node.name), &patch).await.map(drop)
}

/// The UID spares a Node that was re-created meanwhile, and the version one that became Ready.
async fn delete(cluster: &Cluster, node: &NodeRecord) -> Result<(), ApiError> {
    let options = json!({"preconditions": {"uid": node.uid, "resourceVersion": node.resource_version}});
    cluster.send::<IgnoredAny>(Method::DELETE, &Cluster::node_path(&node.name), &options).await.map(drop)
}
