//! Lists and watches Services, so that one that cannot be decoded harms only itself.

use std::collections::BTreeMap;

use futures::Stream;
use k8s_openapi::api::core::v1::{LoadBalancerStatus, Service, ServiceSpec, ServiceStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::{NamespaceResourceScope, Resource};
use kube::runtime::watcher;
use mooring_input::{Record, UnreadableRecord};
use serde::{Deserialize, Deserializer};

use crate::Cluster;
use crate::cluster::PAGE_SIZE;

/// A Service with only the fields in use. The others can hold what no library reads, such as a time late in 9999.
#[derive(Clone, Debug)]
pub struct WatchedService {
    /// If it is unreadable, this has only what identifies it.
    service: Service,
    problem: Option<UnreadableRecord>,
}

pub fn watch_services(
    cluster: &Cluster,
) -> impl Stream<Item = watcher::Result<watcher::Event<WatchedService>>> + use<> {
    watcher(kube::Api::all(cluster.client()), watcher::Config::default().page_size(PAGE_SIZE))
}

impl WatchedService {
    pub fn uid(&self) -> &str {
        self.service.metadata.uid.as_deref().unwrap_or_default()
    }

    /// `None`, with a warning, if it cannot be read. It still exists, so what is known of it must be kept.
    pub fn read(self) -> Option<Service> {
        let Some(problem) = self.problem else { return Some(self.service) };
        let ObjectMeta { namespace, name, .. } = self.service.metadata;
        tracing::warn!(namespace, name, "A Service is left as it is, because {problem}");
        None
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
}

#[derive(Deserialize)]
struct Contents {
    metadata: Metadata,
    spec: Option<ServiceSpec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    annotations: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<String>>,
    deletion_timestamp: Option<Time>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    load_balancer: Option<LoadBalancerStatus>,
}

impl<'de> Deserialize<'de> for WatchedService {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = serde_json::Value::deserialize(deserializer)?;
        let Identity { namespace, name, uid, resource_version } =
            Identity::deserialize(&object["metadata"]).map_err(serde::de::Error::custom)?;
        let identity = ObjectMeta { namespace, name, uid, resource_version, ..ObjectMeta::default() };
        Ok(match Record::<Contents>::parse(&object.to_string()).into_result() {
            Ok(contents) => Self { service: contents.into_service(identity), problem: None },
            Err(problem) => {
                Self { service: Service { metadata: identity, ..Service::default() }, problem: Some(problem) }
            }
        })
    }
}

impl Contents {
    fn into_service(self, identity: ObjectMeta) -> Service {
        let Metadata { annotations, finalizers, deletion_timestamp } = self.metadata;
        Service {
            metadata: ObjectMeta { annotations, finalizers, deletion_timestamp, ..identity },
            spec: self.spec,
            status: self.status.map(|Status { load_balancer }| ServiceStatus { load_balancer, conditions: None }),
        }
    }
}

impl Resource for WatchedService {
    const API_VERSION: &str = Service::API_VERSION;
    const GROUP: &str = Service::GROUP;
    const KIND: &str = Service::KIND;
    const VERSION: &str = Service::VERSION;
    const URL_PATH_SEGMENT: &str = Service::URL_PATH_SEGMENT;
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for WatchedService {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.service.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.service.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_odd_field_fails_a_service_only_if_it_is_in_use_and_never_hides_which_service_it_is() {
        const LAST_SECOND: &str = "9999-12-31T23:59:59Z";
        let metadata = json!({"uid": "u"});
        for (service, is_readable) in [
            (json!({"metadata": metadata, "status": {"conditions": [{"lastTransitionTime": LAST_SECOND}]}}), true),
            (json!({"metadata": {"uid": "u", "managedFields": [{"time": LAST_SECOND}]}}), true),
            (json!({"metadata": metadata, "spec": {"ports": [{"port": "http"}]}}), false),
            (json!({"metadata": {"uid": "u", "finalizers": 7}}), false),
        ] {
            let text = json!({"type": "ADDED", "object": service}).to_string();
            let Ok(kube::core::WatchEvent::<WatchedService>::Added(watched)) = serde_json::from_str(&text) else {
                panic!("{text}")
            };
            assert_eq!(watched.uid(), "u");
            assert_eq!(watched.read().is_some(), is_readable, "{text}");
        }
    }
}
