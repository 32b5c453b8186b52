//! The two writes that the tools make to a Node.

use jiff::Timestamp;
use mooring_k8s::node::moves::{MoveRequest, REFUSAL_ANNOTATION, REQUEST_ANNOTATION, RequestedAction, to_annotation};
use mooring_k8s::{ApiError, Cluster};
use serde_json::json;

use super::target::{Outcome, Target};

const WITHDRAWAL_TRIES: usize = 5;

pub(super) async fn send(
    cluster: &Cluster,
    target: &Target,
    action: RequestedAction,
    id: &str,
) -> Result<(), ApiError> {
    let request = MoveRequest {
        id: id.to_owned(),
        action,
        time: Timestamp::now(),
        from: target.from.clone(),
        to: target.to.clone(),
        addresses: target.addresses.clone(),
        accepted: None,
    };
    let annotations = json!({REQUEST_ANNOTATION: to_annotation(&request), REFUSAL_ANNOTATION: null});
    cluster.patch(&Cluster::node_path(&target.node), &json!({"metadata": {"annotations": annotations}})).await.map(drop)
}

/// Removes the request, unless the Node shows that it has ended meanwhile, and then says how.
pub(super) async fn withdraw(cluster: &Cluster, target: &Target, id: &str) -> Result<Option<Outcome>, ApiError> {
    let mut tries = 0;
    loop {
        let node = match cluster.node(&target.node).await {
            Err(error) if error.code() == Some(404) => return Ok(Some(Outcome::deleted())),
            read => read?,
        };
        if let Some(outcome) = target.outcome_on(&node, id) {
            return Ok(Some(outcome));
        }
        // The version makes sure that the Node has not moved since it was read.
        let metadata = json!({"resourceVersion": node.resource_version, "annotations": {REQUEST_ANNOTATION: null}});
        tries += 1;
        match cluster.patch(&Cluster::node_path(&target.node), &json!({"metadata": metadata})).await {
            Err(error) if error.code() == Some(409) && tries < WITHDRAWAL_TRIES => {}
            patched => return patched.map(|_| None),
        }
    }
}
