//! The part of a Service that Mooring uses.

use k8s_openapi::api::core::v1 as wire;
use mooring_cloud::load_balancer::{Goal, Ingress, LoadBalancers, Port, Protocol, Service};
use mooring_core::{Family, parse_ip};
use mooring_k8s::events::Subject;

/// The stock controller's, so that either can clean up after the other.
pub(crate) const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
/// It is large, and of no use to any cloud.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) enum ServiceChange {
    Updated(Box<ServiceRecord>),
    Deleted { uid: String },
}

#[derive(Clone, Debug)]
pub(crate) struct ServiceRecord {
    pub service: Service,
    pub resource_version: String,
    pub finalizers: Vec<String>,
    pub deleting: bool,
    pub is_load_balancer: bool,
    /// `spec.loadBalancerClass`, which hands the Service to another controller.
    pub class: Option<String>,
    /// The controller that this cloud's annotations hand the Service to, as a class would.
    pub other_controller: Option<&'static str>,
}

impl ServiceRecord {
    pub fn new(object: wire::Service, cluster: &str) -> Self {
        let (metadata, spec) = (object.metadata, object.spec.unwrap_or_default());
        let mut service = Service::new(
            cluster,
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
            metadata.uid.as_deref().unwrap_or_default(),
        );
        service.annotations = metadata.annotations.unwrap_or_default();
        service.annotations.remove(LAST_APPLIED);
        service.ports = spec.ports.iter().flatten().filter_map(read_port).collect();
        let families = spec.ip_families.unwrap_or_default();
        service.family = families.first().and_then(|family| Family::parse(family)).unwrap_or(Family::V4);
        service.dual_stack = families.len() > 1;
        service.requested_ip = spec.load_balancer_ip.filter(|ip| !ip.trim().is_empty());
        let ranges = match spec.load_balancer_source_ranges {
            Some(ranges) if !ranges.is_empty() => ranges.join(","),
            _ => service.annotations.get(SOURCE_RANGES).cloned().unwrap_or_default(),
        };
        service.source_ranges = mooring_input::split_list(&ranges).map(str::to_owned).collect();
        service.client_affinity = spec.session_affinity.as_deref() == Some("ClientIP");
        if spec.external_traffic_policy.as_deref() == Some("Local") {
            service.health_check_port = spec.health_check_node_port.and_then(port_number);
        }
        let ingress = object.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        service.ingress = ingress.into_iter().filter_map(read_ingress).collect();
        Self {
            service,
            resource_version: metadata.resource_version.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            is_load_balancer: spec.type_.as_deref() == Some("LoadBalancer"),
            class: spec.load_balancer_class,
            other_controller: None,
        }
    }

    /// Adds what the cloud makes of the annotations.
    #[must_use]
    pub fn read_by(mut self, cloud: Option<&dyn LoadBalancers>) -> Self {
        self.other_controller = cloud.and_then(|cloud| cloud.other_controller(&self.service));
        self
    }

    pub fn is_for_another(&self) -> bool {
        self.class.is_some() || self.other_controller.is_some()
    }

    /// `None` for a Service that is none of our business.
    pub fn goal(&self) -> Option<Goal> {
        if self.is_load_balancer && !self.deleting {
            (!self.is_for_another()).then_some(Goal::Present)
        } else {
            self.has_finalizer().then_some(Goal::Absent)
        }
    }

    /// The Service as a cloud is asked to plan for it.
    pub fn for_cloud(&self) -> Service {
        let mut service = self.service.clone();
        service.is_new = !self.has_finalizer();
        service
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == FINALIZER)
    }

    /// Whether our finalizer is all that keeps the Service in being.
    pub fn ends_with_finalizer(&self) -> bool {
        self.deleting && self.finalizers == [FINALIZER]
    }

    pub fn asks_the_same_as(&self, other: &Self) -> bool {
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
    let mut read = Port::new(protocol, port_number(port.port)?, port.node_port.and_then(port_number));
    read.name = port.name.clone().filter(|name| !name.is_empty());
    Some(read)
}

fn read_ingress(entry: wire::LoadBalancerIngress) -> Option<Ingress> {
    let proxied = entry.ip_mode.as_deref() == Some("Proxy");
    let ip = entry.ip.as_deref().and_then(parse_ip).map(|ip| Ingress::Ip { ip, proxied });
    ip.or(entry.hostname.map(Ingress::Hostname))
}

#[cfg(test)]
mod tests {
    use mooring_k8s::store::WatchedService;
    use serde_json::{Value, json};

    use super::*;

    fn read(service: Value) -> ServiceRecord {
        ServiceRecord::new(serde_json::from_value::<WatchedService>(service).unwrap().read().unwrap(), "c")
    }

    fn record(metadata: Value, spec: Value) -> ServiceRecord {
        read(json!({"metadata": metadata, "spec": spec}))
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
        let record = read(service);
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
