//! The stock controller's names. They are all that ties a Service to its parts, so they never change.

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use mooring_cloud::load_balancer::Service;

use crate::model::{GroupShape, TargetGroup};

pub(crate) const SERVICE_TAG: &str = "kubernetes.io/service-name";
pub(crate) const CLASSIC_GROUP_PREFIX: &str = "k8s-elb-";
pub(crate) const NETWORK_GROUP_DESCRIPTION: &str = "[k8s] Managed SecurityGroup for LoadBalancer";
pub(crate) const PROXY_POLICY: &str = "k8s-proxyprotocol-enabled";
pub(crate) const TLS_POLICY_PREFIX: &str = "k8s-SSLNegotiationPolicy-";
/// The load balancer's name follows each of these two in a rule's description.
pub(crate) const CLIENT_RULE: &str = "kubernetes.io/rule/nlb/client=";
pub(crate) const HEALTH_RULE: &str = "kubernetes.io/rule/nlb/health=";
pub(crate) const MTU_RULE: &str = "kubernetes.io/rule/nlb/mtu";

const BALANCER_LENGTH: usize = 32;

pub(crate) fn balancer(service: &Service) -> String {
    format!("a{}", service.uid).chars().filter(|&c| c != '-').take(BALANCER_LENGTH).collect()
}

/// Whether the name could be that of some Service's load balancer.
pub(crate) fn is_balancer(name: &str) -> bool {
    name.len() == BALANCER_LENGTH && name.starts_with('a') && name.bytes().all(|b| b.is_ascii_hexdigit())
}

/// The load balancer that a rule's description names.
pub(crate) fn owner_of_rule(description: &str) -> Option<&str> {
    description.strip_prefix(CLIENT_RULE).or_else(|| description.strip_prefix(HEALTH_RULE))
}

/// The Service, as `namespace/name`, that the description of a classic load balancer's group names.
pub(crate) fn service_of_group(description: &str) -> Option<&str> {
    description.split_once('(')?.1.strip_suffix(')')
}

pub(crate) struct Names<'a> {
    service: &'a Service,
    cluster_id: &'a str,
    pub balancer: String,
    /// How the names of target groups and of a network load balancer's security group begin.
    pub prefix: String,
}

impl<'a> Names<'a> {
    pub fn new(service: &'a Service, cluster_id: &'a str) -> Self {
        let short = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(8).collect::<String>();
        let prefix = format!("k8s-{}-{}-", short(&service.namespace), short(&service.name));
        Self { service, cluster_id, balancer: balancer(service), prefix }
    }

    pub fn service(&self) -> String {
        format!("{}/{}", self.service.namespace, self.service.name)
    }

    pub fn classic_group(&self) -> String {
        format!("{CLASSIC_GROUP_PREFIX}{}", self.balancer)
    }

    pub fn classic_group_description(&self) -> String {
        format!("Security group for Kubernetes ELB {} ({})", self.balancer, self.service())
    }

    pub fn network_group(&self) -> String {
        let Service { cluster, name, namespace, uid, .. } = self.service;
        self.hashed(&SHA256, &format!("{cluster}{name}{namespace}{uid}"))
    }

    /// `port` is the listener's.
    pub fn target_group(&self, port: u16, shape: &GroupShape) -> String {
        let Service { namespace, name, .. } = self.service;
        let GroupShape { port: node_port, protocol, target_type, check_protocol, check_interval } = shape;
        let text = format!(
            "{}{namespace}{name}{port}{node_port}{protocol}{target_type}{check_protocol}{check_interval}",
            self.cluster_id
        );
        self.hashed(&SHA1_FOR_LEGACY_USE_ONLY, &text)
    }

    /// Whether the group's name proves that it was made for one of the Service's ports, under any settings.
    ///
    /// The prefix is no proof: other clusters and the AWS Load Balancer Controller use it too.
    pub fn is_own_target_group(&self, group: &TargetGroup) -> bool {
        let mut ports = self.service.ports.iter().map(|port| port.port);
        group.name.starts_with(&self.prefix) && ports.any(|port| self.target_group(port, &group.shape) == group.name)
    }

    fn hashed(&self, algorithm: &'static Algorithm, text: &str) -> String {
        format!("{}{}", self.prefix, hex::encode(&digest(algorithm, text.as_bytes()).as_ref()[..5]))
    }
}

#[cfg(test)]
mod tests {
    use mooring_cloud::load_balancer::{Port, Protocol};

    use super::*;

    #[test]
    fn names_are_the_stock_controller_s() {
        let mut service = Service::new("kubernetes", "ingress-nginx", "web", "0f8fad5b-d9cb-469f-a165-70867728950e");
        service.ports.push(Port::new(Protocol::Tcp, 443, None));
        let names = Names::new(&service, "prod");
        let shape = GroupShape {
            port: 30443,
            protocol: "TCP".into(),
            target_type: "instance".into(),
            check_protocol: "TCP".into(),
            check_interval: 30,
        };
        assert_eq!(names.balancer, "a0f8fad5bd9cb469fa16570867728950");
        assert_eq!(names.target_group(443, &shape), "k8s-ingressn-web-e915aa31a6");
        assert_eq!(names.network_group(), "k8s-ingressn-web-3bd18d874b");
        assert_eq!(service_of_group(&names.classic_group_description()), Some("ingress-nginx/web"));

        let group = TargetGroup { name: "k8s-ingressn-web-e915aa31a6".into(), shape, ..TargetGroup::default() };
        assert!(names.is_own_target_group(&group));
        assert!(!Names::new(&service, "staging").is_own_target_group(&group));
    }
}
