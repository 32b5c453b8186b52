//! Applies a plan to one Node.
//!
//! Each patch names the resourceVersion that it was planned against, so the taint goes only from a Node that has the
//! addresses. They are JSON merge patches: the other kinds merge `status.addresses` by type, which damages it.

use std::sync::Arc;

use mooring_core::{Decision, Writes};
use serde_json::{Map, Value, json};

use super::tracked::Reading;
use crate::node::UNINITIALISED_TAINT;
use crate::{ApiError, Cluster, NodeRecord};

pub(super) struct Job {
    pub node: Arc<NodeRecord>,
    pub writes: Writes,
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
    Error(ApiError),
}

impl Job {
    pub async fn run(self, cluster: Cluster) -> Done {
        let result = match self.apply(&cluster).await {
            // The watch may lag in a burst, so the Node is read directly.
            Err(error) if error.code() == Some(409) => Err(cluster
                .node(&self.node.name)
                .await
                .map_or_else(Failure::Error, |node| Failure::Conflict(node.into()))),
            result => result.map_err(Failure::Error),
        };
        Done { job: self, result }
    }

    async fn apply(&self, cluster: &Cluster) -> Result<String, ApiError> {
        let Self { node, writes, .. } = self;
        let path = Cluster::node_path(&node.name);
        let mut version = node.resource_version.to_string();
        if let Some(addresses) = &writes.addresses {
            let patch = json!({"metadata": {"resourceVersion": version}, "status": {"addresses": addresses}});
            version = cluster.patch(&format!("{path}/status"), &patch).await?;
        }
        let mut spec = Map::new();
        if let Some(provider_id) = &writes.provider_id {
            spec.insert("providerID".to_owned(), json!(provider_id));
        }
        if writes.remove_taint {
            let others: Vec<_> = node.taints.iter().filter(|taint| taint.key != UNINITIALISED_TAINT).collect();
            spec.insert("taints".to_owned(), json!(others));
        }
        if !spec.is_empty() || !writes.labels.is_empty() {
            let labels: Map<String, Value> =
                writes.labels.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
            version = cluster
                .patch(&path, &json!({"metadata": {"resourceVersion": version, "labels": labels}, "spec": spec}))
                .await?;
        }
        Ok(version)
    }
}
