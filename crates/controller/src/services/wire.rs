//! A Service as the API server sends it, with only the fields in use.
//!
//! The API server takes values that the full type cannot hold, such as the last second of the year 9999 in a condition.
//! One such Service would fail the listing of all.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Service {
    #[serde(deserialize_with = "metadata_in_use")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: core::ServiceSpec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub load_balancer: core::LoadBalancerStatus,
}

fn metadata_in_use<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct InUse {
        namespace: Option<String>,
        name: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        annotations: Option<std::collections::BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
        deletion_timestamp: Option<Time>,
    }
    let InUse { namespace, name, uid, resource_version, annotations, finalizers, deletion_timestamp } =
        InUse::deserialize(deserializer)?;
    Ok(ObjectMeta {
        namespace,
        name,
        uid,
        resource_version,
        annotations,
        finalizers,
        deletion_timestamp,
        ..ObjectMeta::default()
    })
}

impl k8s_openapi::Resource for Service {
    const API_VERSION: &'static str = core::Service::API_VERSION;
    const GROUP: &'static str = core::Service::GROUP;
    const KIND: &'static str = core::Service::KIND;
    const VERSION: &'static str = core::Service::VERSION;
    const URL_PATH_SEGMENT: &'static str = core::Service::URL_PATH_SEGMENT;
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for Service {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
