//! A CertificateSigningRequest as the API server or kubectl gives it, with only the fields that an audit needs.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct CertificateRequest {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    /// Always in UTC and whole seconds, so it sorts as text.
    creation_timestamp: String,
    resource_version: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    username: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Clone, Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
}

pub(crate) enum RequestState {
    Pending,
    Approved,
    /// An approver refused it, or the signer failed.
    Denied,
}

impl CertificateRequest {
    pub(crate) fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The Node whose kubelet asks, if one does.
    pub(crate) fn node(&self) -> Option<&str> {
        self.spec.username.strip_prefix("system:node:")
    }

    /// Sorts older requests first. The resource version orders those of one second.
    pub(crate) fn creation_order(&self) -> impl Ord {
        (&self.metadata.creation_timestamp, self.metadata.resource_version.parse::<u128>().ok())
    }

    pub(crate) fn state(&self) -> RequestState {
        if self.has_condition("Denied") || self.has_condition("Failed") {
            RequestState::Denied
        } else if self.has_condition("Approved") {
            RequestState::Approved
        } else {
            RequestState::Pending
        }
    }

    fn has_condition(&self, kind: &str) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == kind)
    }
}
