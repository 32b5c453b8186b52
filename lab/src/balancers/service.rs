//! A drill's Service, and the edits that it may get.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::ledger::Cause;

const AWS: &str = "service.beta.kubernetes.io/aws-load-balancer-";
const INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";
const CERTIFICATE: &str = "arn:aws:acm:us-east-1:111122223333:certificate/web";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Classic,
    Network,
    Octavia,
    /// Under `provider-requires-serial-api-calls`, where a member is edited by deleting it and adding it again.
    SerialOctavia,
}

/// An annotation that an edit sets or removes.
struct Toggle {
    key: String,
    value: &'static str,
    /// The cloud can make the change only by replacing a listener or a pool.
    interrupts: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Service {
    pub name: String,
    kind: Kind,
    /// Otherwise its type is `NodePort`.
    pub is_balanced: bool,
    /// The id of the load balancer that it shares.
    pub host: Option<String>,
    /// It has or is a guest, so it stays external.
    pub is_shared: bool,
    /// It is added to each of its ports, so that no two Services of one load balancer clash.
    port_offset: u16,
    /// Each with its node port.
    pub ports: BTreeMap<u16, u16>,
    health_check_port: u16,
    is_local: bool,
    source_range: Option<&'static str>,
    annotations: BTreeMap<String, Option<String>>,
}

/// Gives each node port once.
pub(super) struct NodePorts(pub u16);

impl NodePorts {
    fn next(&mut self) -> u16 {
        self.0 += 1;
        self.0
    }
}

impl Kind {
    fn toggles(self) -> Vec<Toggle> {
        let toggle =
            |prefix: &str, name: &str, value| Toggle { key: format!("{prefix}{name}"), value, interrupts: false };
        let octavia = |name, value| toggle("loadbalancer.openstack.org/", name, value);
        match self {
            Self::Classic => vec![
                Toggle { interrupts: true, ..toggle(AWS, "ssl-cert", CERTIFICATE) },
                toggle(AWS, "ssl-negotiation-policy", "ELBSecurityPolicy-TLS-1-2-2017-01"),
                toggle(AWS, "proxy-protocol", "*"),
                toggle(AWS, "security-groups", "sg-supplied"),
                toggle(AWS, "extra-security-groups", "sg-extra"),
                toggle(AWS, "connection-idle-timeout", "120"),
                toggle(AWS, "additional-resource-tags", "team=web"),
            ],
            Self::Network => vec![
                toggle(AWS, "ssl-cert", CERTIFICATE),
                toggle(AWS, "healthcheck-interval", "10"),
                toggle(AWS, "healthcheck-port", "10256"),
                toggle(AWS, "security-groups", "sg-supplied"),
                toggle(AWS, "cross-zone-load-balancing-enabled", "true"),
                toggle(AWS, "additional-resource-tags", "team=web"),
                toggle("mooring.node.cluster.x-k8s.io/", "targets", "primary-addresses"),
            ],
            Self::Octavia | Self::SerialOctavia => vec![
                Toggle { interrupts: true, ..octavia("x-forwarded-for", "true") },
                Toggle { interrupts: self == Self::SerialOctavia, ..octavia("enable-health-monitor", "false") },
                octavia("connection-limit", "500"),
                octavia("lb-method", "LEAST_CONNECTIONS"),
                toggle("", INTERNAL, "true"),
                Toggle { interrupts: true, ..octavia("default-tls-container-ref", "http://127.0.0.1/v1/secrets/web") },
            ],
        }
    }
}

impl Service {
    pub fn new(name: String, kind: Kind, node_ports: &mut NodePorts) -> Self {
        Self {
            name,
            kind,
            is_balanced: true,
            host: None,
            is_shared: false,
            port_offset: 0,
            ports: BTreeMap::from([(80, node_ports.next())]),
            health_check_port: node_ports.next(),
            is_local: false,
            source_range: None,
            annotations: BTreeMap::from([(format!("{AWS}type"), (kind == Kind::Network).then(|| "nlb".to_owned()))]),
        }
    }

    pub fn guest(name: String, kind: Kind, host: String, port_offset: u16, node_ports: &mut NodePorts) -> Self {
        let mut guest =
            Self { host: Some(host.clone()), is_shared: true, port_offset, ..Self::new(name, kind, node_ports) };
        guest.ports = guest.ports.iter().map(|(port, node_port)| (port + port_offset, *node_port)).collect();
        guest.annotations.insert("loadbalancer.openstack.org/load-balancer-id".to_owned(), Some(host));
        guest
    }

    /// Whether it is external, and has never been otherwise.
    pub fn can_host(&self) -> bool {
        self.is_balanced && self.host.is_none() && !self.annotations.contains_key(INTERNAL)
    }

    /// Gives the cause that the edit is for flows to close, if it is one.
    pub fn edit(&mut self, random: &mut Rng, node_ports: &mut NodePorts) -> Option<Cause> {
        let whole = Cause::Service(self.name.clone());
        let port = [80, 443, 8080][random.usize(..3)] + self.port_offset;
        let of_port = Cause::Port { service: self.name.clone(), port };
        match random.u8(..12) {
            0 | 1 => self.ports.insert(port, node_ports.next()).map(|_| of_port),
            2 if self.ports.len() > 1 => self.ports.remove(&port).map(|_| of_port),
            3 => {
                self.is_local = !self.is_local;
                (self.kind == Kind::SerialOctavia).then_some(whole)
            }
            4 => {
                self.source_range = [None, Some("192.0.2.0/24"), Some("198.51.100.0/24")][random.usize(..3)];
                Some(whole)
            }
            5 => {
                self.is_balanced = !self.is_balanced;
                Some(whole)
            }
            _ => {
                let Toggle { key, value, interrupts } = random.choice(self.kind.toggles()).expect("there are some");
                if self.is_shared && key == INTERNAL {
                    return None;
                }
                let present = self.annotations.entry(key).or_default();
                *present = present.take().xor(Some(value.to_owned()));
                interrupts.then_some(whole)
            }
        }
    }

    /// A merge patch that gives any earlier version of the Service this one's settings.
    pub fn patch(&self) -> Value {
        let port = |(port, node_port): (&u16, &u16)| json!({"name": format!("p{port}"), "protocol": "TCP", "port": port, "nodePort": node_port});
        let spec = json!({
            "type": if self.is_balanced { "LoadBalancer" } else { "NodePort" },
            "ports": self.ports.iter().map(port).collect::<Value>(),
            "externalTrafficPolicy": if self.is_local { "Local" } else { "Cluster" },
            "healthCheckNodePort": (self.is_local && self.is_balanced).then_some(self.health_check_port),
            "loadBalancerSourceRanges": self.source_range.filter(|_| self.is_balanced).map(|range| [range]),
        });
        json!({"metadata": {"annotations": self.annotations}, "spec": spec})
    }

    pub fn object(&self) -> Value {
        let annotations: BTreeMap<_, _> = self.annotations.iter().filter(|(_, value)| value.is_some()).collect();
        let metadata = json!({"name": self.name, "namespace": "default", "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": self.patch()["spec"]})
    }
}
