//! The lifecycle controller's three writes. Each takes effect only on the very version of the Node that it is given.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use mooring_k8s::{Cluster, NodeRecord};
use serde_json::json;

use super::evidence::Proof;
use crate::action::{Patch, Patches, Request};

const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";

#[derive(Clone, Copy)]
pub(super) enum Change {
    Taint,
    Untaint,
    Delete(Proof),
}

/// How to speak of a change.
pub(super) struct Words {
    /// The reasons of the Events for success and for failure.
    pub reason: &'static str,
    pub failure: &'static str,
    pub what: &'static str,
    pub why: &'static str,
    pub done: &'static str,
}

impl Change {
    /// Whether it is right for the Node in this state.
    pub fn applies_to(self, node: &NodeRecord) -> bool {
        match self {
            Self::Taint => !node.ready && !node.has_taint(SHUTDOWN_TAINT),
            Self::Untaint => node.ready && node.has_taint(SHUTDOWN_TAINT),
            Self::Delete(_) => !node.ready,
        }
    }

    pub fn request(self, node: &Arc<NodeRecord>) -> Request {
        match self {
            Self::Taint => Request::Patch(set_taint(node, true)),
            Self::Untaint => Request::Patch(set_taint(node, false)),
            Self::Delete(_) => Request::DeleteNode(node.clone()),
        }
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

fn set_taint(node: &NodeRecord, is_wanted: bool) -> Patches {
    let mut taints: Vec<Taint> = node.taints.iter().filter(|taint| taint.key != SHUTDOWN_TAINT).cloned().collect();
    if is_wanted {
        taints.push(Taint { key: SHUTDOWN_TAINT.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() });
    }
    Patches {
        path: Cluster::node_path(&node.name),
        version: node.resource_version.to_string(),
        patches: vec![Patch::Object(json!({"spec": {"taints": taints}}))],
    }
}
