//! Every write of a controller to Kubernetes. [`Cluster`] holds each to the Lease, the dry run and the rate limit.

use http::Method;
use mooring_k8s::{ApiError, Cluster, NodeRecord};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::action::{PatchError, Patches};

/// Gives the object's last resourceVersion.
pub(super) async fn patch(cluster: &Cluster, patches: Patches) -> Result<String, PatchError> {
    let Patches { path, mut version, patches } = patches;
    for patch in patches {
        let path = format!("{path}{}", patch.subresource());
        let (is_strategic, may_fail) = (patch.is_strategic(), patch.may_fail());
        let body = patch.into_body(&version);
        let result = if is_strategic {
            cluster.patch_strategically(&path, &body).await
        } else {
            cluster.patch(&path, &body).await
        };
        match result {
            Ok(new_version) => version = new_version,
            Err(_) if may_fail => {}
            Err(cause) => return Err(PatchError { version, cause }),
        }
    }
    Ok(version)
}

/// The UID spares a Node that was created again meanwhile, and the version one that became Ready.
pub(super) async fn delete_node(cluster: &Cluster, node: &NodeRecord) -> Result<(), ApiError> {
    let options = json!({"preconditions": {"uid": node.uid, "resourceVersion": node.resource_version}});
    cluster.send::<IgnoredAny>(Method::DELETE, &Cluster::node_path(&node.name), &options).await.map(drop)
}
