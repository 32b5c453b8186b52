//! A Service as the API server or kubectl gives it, with only the fields that an audit needs.

use std::net::IpAddr;

use mooring_core::parse_ip;
use serde::Deserialize;

const CLEANUP_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
    finalizers: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
    #[serde(rename = "loadBalancerIP")]
    load_balancer_ip: Option<String>,
    #[serde(rename = "loadBalancerClass")]
    class: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancer,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct LoadBalancer {
    ingress: Vec<Ingress>,
}

#[derive(Clone, Deserialize)]
struct Ingress {
    ip: Option<String>,
}

impl Service {
    /// `namespace/name`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let ingress = self.status.load_balancer.ingress.iter().flat_map(|ingress| &ingress.ip);
        ingress.chain(&self.spec.external_ips).chain(&self.spec.load_balancer_ip).filter_map(|text| parse_ip(text))
    }

    /// The finalizer tells a cloud controller manager's Services from those of MetalLB and the like.
    pub(crate) fn is_served_by_cloud_controller(&self) -> bool {
        self.spec.class.is_none() && self.metadata.finalizers.iter().any(|name| name == CLEANUP_FINALIZER)
    }
}
