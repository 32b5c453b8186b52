//! The part of a Service that Mooring uses, and the writes to it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as wire;
use mooring_cloud::balancer::{Goal, Ingress, Port, Protocol, Service};
use mooring_core::{Family, parse_ip};
use serde_json::{Value, json};

use crate::{ApiError, Cluster};
use mooring_k8s::events::Subject;

const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
/// Large, and of no use to any cloud.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub service: Service,
    resource_version: String,
    finalizers: Vec<String>,
    pub deleting: bool,
    pub is_load_balancer: bool,
    /// `spec.loadBalancerClass`, which hands the Service to another controller.
    pub class: Option<String>,
}

impl Record {
    pub fn new(service: super::wire::Service, cluster: &str) -> Self {
        let (metadata, spec) = (service.metadata, service.spec);
        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.remove(LAST_APPLIED);
        let ranges = match spec.load_balancer_source_ranges.filter(|ranges| !ranges.is_empty()) {
            Some(ranges) => ranges.join(","),
            None => annotations.get(SOURCE_RANGES).cloned().unwrap_or_default(),
        };
        let families = spec.ip_families.unwrap_or_default();
        let ingress = service.status.load_balancer.ingress.unwrap_or_default();
        let is_local = spec.external_traffic_policy.as_deref() == Some("Local");
        Self {
            service: Service {
                cluster: cluster.to_owned(),
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
                uid: metadata.uid.unwrap_or_default(),
                annotations,
                ports: spec.ports.iter().flatten().filter_map(read_port).collect(),
                family: families.first().and_then(|family| Family::parse(family)).unwrap_or(Family::V4),
                dual_stack: families.len() > 1,
                requested_ip: spec.load_balancer_ip.filter(|ip| !ip.trim().is_empty()),
                source_ranges: mooring_input::split_list(&ranges).map(str::to_owned).collect(),
                client_affinity: spec.session_affinity.as_deref() == Some("ClientIP"),
                health_check_port: spec.health_check_node_port.filter(|_| is_local).and_then(port_number),
                ingress: ingress.into_iter().filter_map(read_ingress).collect(),
            },
            resource_version: metadata.resource_version.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            is_load_balancer: spec.type_.as_deref() == Some("LoadBalancer"),
            class: spec.load_balancer_class,
        }
    }

    /// `None` for a Service that is none of our business.
    pub fn goal(&self) -> Option<Goal> {
        match self.is_load_balancer && !self.deleting {
            true => self.class.is_none().then_some(Goal::Present),
            false => self.has_finalizer().then_some(Goal::Absent),
        }
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == FINALIZER)
    }

    /// Whether our finalizer is all that keeps the Service in being.
    pub fn ends_with_finalizer(&self) -> bool {
        self.deleting && self.finalizers == [FINALIZER]
    }

    /// Whether the two ask the same of us.
    pub fn is_like(&self, other: &Self) -> bool {
        self.service == other.service && self.goal() == other.goal() && self.has_finalizer() == other.has_finalizer()
    }

    /// Versions that are not numbers have no order.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let number = |record: &Self| record.resource_version.parse::<u128>().ok();
        number(self).zip(number(other)).is_some_and(|(own, other)| own < other)
    }

    pub fn key(&self) -> String {
        format!("{}/{}", self.service.namespace, self.service.name)
    }

    pub fn subject(&self) -> Subject {
        let Service { namespace, name, uid, .. } = &self.service;
        Subject {
            component: "service-controller",
            kind: "Service",
            namespace: Some(namespace.as_str().into()),
            name: name.as_str().into(),
            uid: uid.as_str().into(),
        }
    }

    /// Brings the finalizer and these annotations up to date in one write, or in none.
    pub async fn write_metadata(
        &mut self,
        cluster: &Cluster,
        finalizer: bool,
        annotations: &BTreeMap<&'static str, Option<String>>,
    ) -> Result<(), ApiError> {
        let mut next = self.clone();
        if finalizer != self.has_finalizer() {
            next.finalizers.retain(|name| name != FINALIZER);
            next.finalizers.extend(finalizer.then(|| FINALIZER.to_owned()));
        }
        for (&key, value) in annotations {
            match value {
                Some(value) => next.service.annotations.insert(key.to_owned(), value.clone()),
                None => next.service.annotations.remove(key),
            };
        }
        if !next.is_like(self) {
            let mut patch = json!({"metadata": {"finalizers": next.finalizers}});
            if !annotations.is_empty() {
                patch["metadata"]["annotations"] = json!(annotations);
            }
            next.patch(cluster, patch).await?;
            *self = next;
        }
        Ok(())
    }

    /// Returns whether the status had to change.
    pub async fn write_ingress(&mut self, cluster: &Cluster, ingress: Option<&Ingress>) -> Result<bool, ApiError> {
        if self.service.ingress.iter().eq(ingress) {
            return Ok(false);
        }
        let entries = ingress.map(|ingress| match ingress {
            Ingress::Hostname(name) => [json!({"hostname": name})],
            Ingress::Ip { ip, proxied } => [json!({"ip": ip, "ipMode": if *proxied { "Proxy" } else { "VIP" }})],
        });
        let before = self.resource_version.clone();
        self.patch(cluster, json!({"status": {"loadBalancer": {"ingress": entries}}})).await?;
        self.service.ingress = ingress.into_iter().cloned().collect();
        // An API server that knows no ipMode drops it, and so changes nothing.
        Ok(self.resource_version != before)
    }

    /// Metadata goes through the status too, since that is all that the stock role `service-controller` may patch.
    async fn patch(&mut self, cluster: &Cluster, mut patch: Value) -> Result<(), ApiError> {
        let (namespace, name) = (Cluster::escape(&self.service.namespace), Cluster::escape(&self.service.name));
        patch["metadata"]["resourceVersion"] = self.resource_version.as_str().into();
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}/status");
        self.resource_version = cluster.patch(&path, &patch).await?;
        Ok(())
    }
}

fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|&port| port != 0)
}

fn read_port(port: &wire::ServicePort) -> Option<Port> {
    let protocol = match port.protocol.as_deref() {
        Some("UDP") => Protocol::Udp,
        Some("SCTP") => Protocol::Sctp,
        _ => Protocol::Tcp,
    };
    Some(Port { protocol, port: port_number(port.port)?, node_port: port.node_port.and_then(port_number) })
}

fn read_ingress(entry: wire::LoadBalancerIngress) -> Option<Ingress> {
    let proxied = entry.ip_mode.as_deref() == Some("Proxy");
    let ip = entry.ip.as_deref().and_then(parse_ip).map(|ip| Ingress::Ip { ip, proxied });
    ip.or(entry.hostname.map(Ingress::Hostname))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(metadata: Value, spec: Value) -> Record {
        Record::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap(), "c")
    }

    #[test]
    fn only_classless_load_balancers_are_built_and_only_finalizers_are_cleaned_up() {
        let (held, time) = (json!({"finalizers": [FINALIZER]}), "2026-01-01T00:00:00Z");
        let balancer = json!({"type": "LoadBalancer"});
        for (metadata, spec, goal) in [
            (json!({}), balancer.clone(), Some(Goal::Present)),
            (json!({}), json!({"type": "NodePort"}), None),
            (held.clone(), json!({"type": "LoadBalancer", "loadBalancerClass": "other"}), None),
            (held, json!({"type": "ClusterIP"}), Some(Goal::Absent)),
            (json!({"finalizers": [FINALIZER], "deletionTimestamp": time}), balancer.clone(), Some(Goal::Absent)),
            (json!({"finalizers": ["other"], "deletionTimestamp": time}), balancer, None),
        ] {
            assert_eq!(record(metadata.clone(), spec.clone()).goal(), goal, "{metadata} {spec}");
        }
    }

    #[test]
    fn a_field_that_is_not_used_cannot_fail_a_service() {
        let time = "9999-12-31T23:59:59Z";
        let service = json!({
            "metadata": {"name": "web", "managedFields": [{"time": time}]},
            "status": {"conditions": [{"lastTransitionTime": time}], "loadBalancer": {"ingress": [{"hostname": "a"}]}},
        });
        let record = Record::new(serde_json::from_value(service).unwrap(), "c");
        assert_eq!(record.service.ingress, [Ingress::Hostname("a".into())]);
    }

    #[test]
    fn source_ranges_come_from_the_spec_before_the_annotation() {
        let metadata = json!({"annotations": {SOURCE_RANGES: " 10.0.0.0/8, 192.0.2.0/24 "}});
        assert_eq!(record(metadata.clone(), json!({})).service.source_ranges, ["10.0.0.0/8", "192.0.2.0/24"]);
        let spec = json!({"loadBalancerSourceRanges": [" 172.16.0.0/12"]});
        assert_eq!(record(metadata, spec).service.source_ranges, ["172.16.0.0/12"]);
    }
}
