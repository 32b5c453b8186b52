//! What an audit needs of Services: their addresses, and whether the stock controller serves them.

use std::collections::HashMap;
use std::net::IpAddr;

use mooring_core::parse_ip;
use mooring_k8s::{ApiError, Cluster};
use serde::Deserialize;

use super::finding;
use super::finding::{Finding, Severity};

const STOCK_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Service {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
    finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
    #[serde(rename = "loadBalancerIP")]
    load_balancer_ip: Option<String>,
    #[serde(rename = "loadBalancerClass")]
    class: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancer {
    ingress: Vec<Ingress>,
}

#[derive(Deserialize)]
struct Ingress {
    ip: Option<String>,
}

impl Service {
    fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let ingress = self.status.load_balancer.ingress.iter().flat_map(|ingress| &ingress.ip);
        ingress.chain(&self.spec.external_ips).chain(&self.spec.load_balancer_ip).filter_map(|text| parse_ip(text))
    }
}

pub(super) async fn list(cluster: &Cluster) -> Result<Vec<Service>, ApiError> {
    cluster.list("/api/v1/services").await
}

/// The first Service that lists each address, as `namespace/name`.
pub(super) fn by_address(services: &[Service]) -> HashMap<IpAddr, String> {
    services.iter().rev().flat_map(|service| service.addresses().map(|ip| (ip, service.key()))).collect()
}

/// The finalizer tells the stock controller's Services from those of MetalLB and the like.
pub(super) fn needing_stock_controller(services: &[Service]) -> Vec<(String, Finding)> {
    let is_stock = |service: &&Service| {
        service.spec.class.is_none() && service.metadata.finalizers.iter().any(|name| name == STOCK_FINALIZER)
    };
    let needs_stock = finding(
        Severity::Warning,
        "NeedsStockController",
        "Its load balancer is the stock controller's, and Mooring manages none with this provider and config",
        "give Mooring --controllers=*,-service, and run the stock controller beside it with --controllers=service \
         and a lease name of its own",
    );
    services.iter().filter(is_stock).map(|service| (service.key(), needs_stock.clone())).collect()
}
