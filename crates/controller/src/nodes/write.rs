//! Applies a plan to one Node.
//!
//! Each patch names the resourceVersion that it was planned against, so the taint goes only from a Node that has the
//! addresses. They are JSON merge patches: the other kinds merge `status.addresses` by type, which damages it.

use std::sync::Arc;

use mooring_core::{Decision, Writes};
use serde_json::{Map, Value, json};

use super::tracked::Reading;
use crate::{ApiError, Cluster, NodeRecord};
use mooring_k8s::node::{LABELS_PENDING_ANNOTATION, UNINITIALISED_TAINT};

pub(super) struct Job {
    pub node: Arc<NodeRecord>,
    pub writes: Writes,
    /// Whether the Node is to be marked as lacking labels.
    pub labels_pending: bool,
    pub decision: Decision,
    /// Kept so that a lost race can be decided again without another cloud read.
    pub reading: Reading,
}

pub(super) struct Done {
    pub job: Job,
    /// The Node's new resourceVersion.
    pub result: Result<String, Failure>,
}

pub(super) enum Failure {
    /// The Node changed meanwhile, and this is its state now.
    Conflict(Arc<NodeRecord>),
    /// The patch that named this resourceVersion may have landed, or may yet.
    Unanswered {
        version: String,
        error: ApiError,
    },
    Error(ApiError),
}

impl Job {
    pub async fn run(self, cluster: Cluster) -> Done {
        let mut version = self.node.resource_version.to_string();
        let result = match self.apply(&cluster, &mut version).await {
            Ok(()) => Ok(version),
            // The watch may lag in a burst, so the Node is read directly.
            Err(error) if error.code() == Some(409) => Err(cluster
                .node(&self.node.name)
                .await
                .map_or_else(Failure::Error, |node| Failure::Conflict(node.into()))),
            Err(error) if is_refusal(&error) => Err(Failure::Error(error)),
            Err(error) => Err(Failure::Unanswered { version, error }),
        };
        Done { job: self, result }
    }

    /// Moves `version` along with each patch that succeeds.
    async fn apply(&self, cluster: &Cluster, version: &mut String) -> Result<(), ApiError> {
        let Self { node, writes, .. } = self;
        let path = Cluster::node_path(&node.name);
        if let Some(addresses) = &writes.addresses {
            let patch = json!({"metadata": {"resourceVersion": version}, "status": {"addresses": addresses}});
            *version = cluster.patch(&format!("{path}/status"), &patch).await?;
        }
        let mut spec = Map::new();
        if let Some(provider_id) = &writes.provider_id {
            spec.insert("providerID".to_owned(), json!(provider_id));
        }
        if writes.remove_taint {
            let others: Vec<_> = node.taints.iter().filter(|taint| taint.key != UNINITIALISED_TAINT).collect();
            spec.insert("taints".to_owned(), json!(others));
        }
        let mut metadata = Map::new();
        if !writes.labels.is_empty() {
            let labels = writes.labels.iter().map(|(key, value)| (key.clone(), json!(value)));
            metadata.insert("labels".to_owned(), Value::Object(labels.collect()));
        }
        if self.labels_pending != node.labels_pending {
            let mark = self.labels_pending.then_some("true");
            metadata.insert("annotations".to_owned(), json!({LABELS_PENDING_ANNOTATION: mark}));
        }
        if !spec.is_empty() || !metadata.is_empty() {
            metadata.insert("resourceVersion".to_owned(), json!(version));
            *version = cluster.patch(&path, &json!({"metadata": metadata, "spec": spec})).await?;
        }
        Ok(())
    }
}

/// Whether the write is known not to have been made. A timeout or a server error may come from a proxy on the way.
fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(400..=407 | 409..=499))
}
