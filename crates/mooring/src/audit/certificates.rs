//! Kubelets that wait for a serving certificate. Every new address makes them ask for one.

use std::collections::BTreeMap;

use mooring_k8s::{ApiError, Cluster};
use serde::Deserialize;

use super::finding;
use super::finding::{Finding, Severity};

const SERVING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests\
    ?fieldSelector=spec.signerName%3Dkubernetes.io%2Fkubelet-serving";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Request {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    /// Always in UTC and whole seconds, so it sorts as text.
    creation_timestamp: String,
    resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
}

pub(super) async fn list(cluster: &Cluster) -> Result<Vec<Request>, ApiError> {
    cluster.list(SERVING_REQUESTS).await
}

/// Only a Node's newest request counts: kubelet has given up on the earlier ones.
pub(super) fn findings(requests: &[Request]) -> Vec<(&str, Finding)> {
    let mut oldest_first: Vec<&Request> = requests.iter().collect();
    oldest_first.sort_by_key(|&Request { metadata, .. }| {
        (&metadata.creation_timestamp, metadata.resource_version.parse::<u128>().ok())
    });
    let newest: BTreeMap<&str, &Request> = oldest_first
        .into_iter()
        .filter_map(|request| Some((request.spec.username.strip_prefix("system:node:")?, request)))
        .collect();
    newest.into_iter().filter_map(|(node, request)| Some((node, request.finding()?))).collect()
}

impl Request {
    fn finding(&self) -> Option<Finding> {
        let has = |kind: &str| self.status.conditions.iter().any(|condition| condition.kind == kind);
        let (code, state, fix) = if has("Denied") || has("Failed") {
            let fix = "read the reason with kubectl describe csr NAME; an approver may not know an address of the Node";
            ("ServingCertificateDenied", "was refused", fix)
        } else if has("Approved") {
            return None;
        } else {
            let fix =
                "check the request's addresses with kubectl describe csr NAME, then kubectl certificate approve NAME";
            ("ServingCertificatePending", "waits for approval", fix)
        };
        let message =
            format!("Kubelet's certificate request {} {state}, so kubectl logs and exec may fail", self.metadata.name);
        Some(finding(Severity::Error, code, message, fix))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_newest_request_of_each_kubelet_counts() {
        let request = |user: &str, minute: u32, conditions: &[&str]| {
            let conditions: Vec<_> = conditions.iter().map(|kind| json!({"type": kind})).collect();
            let metadata = json!({"name": "csr", "creationTimestamp": format!("2026-01-01T00:0{minute}:00Z")});
            let request =
                json!({"metadata": metadata, "spec": {"username": user}, "status": {"conditions": conditions}});
            serde_json::from_value(request).unwrap()
        };
        let requests = [
            request("system:node:served", 2, &["Approved"]),
            request("system:node:served", 1, &[]),
            request("system:node:waiting", 1, &["Approved"]),
            request("system:node:waiting", 2, &[]),
            request("system:node:denied", 1, &["Denied"]),
            request("someone", 1, &[]),
        ];
        let found: Vec<_> = findings(&requests).into_iter().map(|(node, finding)| (node, finding.code)).collect();
        assert_eq!(found, [("denied", "ServingCertificateDenied"), ("waiting", "ServingCertificatePending")]);
    }
}
