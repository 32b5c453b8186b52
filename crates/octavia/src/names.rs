//! The stock controller's names and marks, which let either controller take over from the other.

use mooring_cloud::load_balancer::Service;

const LONGEST_NAME: usize = 255;
/// The stock controller counts tags that start with this as the Services that share a load balancer.
pub(crate) const SERVICE_PREFIX: &str = "kube_service_";
/// Ours alone. It tells apart Services whose namespace, name and cluster name are all the same.
pub(crate) const UID_PREFIX: &str = "mooring_service_uid_";

pub(crate) struct Names {
    /// The load balancer's name, and the tag on it and on its listeners.
    pub balancer: String,
    /// What very old stock controllers called it.
    pub legacy: String,
    pub uid_tag: String,
    pub description: String,
    pub floating_description: String,
    pub security_group: String,
    /// The floating IP's description, up to the cluster's name.
    floating_mark: String,
}

impl Names {
    pub fn of(service: &Service) -> Self {
        let Service { cluster, namespace, name, uid, .. } = service;
        let subject = format!("Kubernetes external service {namespace}/{name} from cluster ");
        Self {
            balancer: cut(format!("{SERVICE_PREFIX}{cluster}_{namespace}_{name}")),
            legacy: "a".chars().chain(uid.chars().filter(|&c| c != '-')).take(32).collect(),
            uid_tag: format!("{UID_PREFIX}{uid}"),
            description: cut(format!("{subject}{cluster}")),
            floating_description: cut(format!("Floating IP for {subject}{cluster}")),
            security_group: cut(format!("lb-sg-{uid}-{namespace}-{name}")),
            floating_mark: format!("Floating IP for {subject}"),
        }
    }

    /// `kind` is `listener`, `pool` or `monitor`, and `index` the port's place in the Service.
    pub fn child(&self, kind: &str, index: usize) -> String {
        cut(format!("{kind}_{index}_{}", self.balancer))
    }

    /// Whether [`Self::child`] gives this name for some index, or once gave it under the legacy name.
    pub fn is_child(&self, kind: &str, name: &str) -> bool {
        let index = || name.strip_prefix(kind)?.strip_prefix('_')?.split_once('_')?.0.parse().ok();
        index()
            .is_some_and(|index| name == self.child(kind, index) || name == format!("{kind}_{index}_{}", self.legacy))
    }

    /// Whether a floating IP with this description was made for this Service, under any cluster name.
    pub fn marks_floating_ip(&self, description: &str) -> bool {
        description.starts_with(&self.floating_mark)
    }
}

/// The Node that a member is named for. In serial mode the stock name is `member_<node>_<ip>_<port>`, and no Node's
/// name has an underscore.
pub(crate) fn node_of_member(member: &str) -> &str {
    member.strip_prefix("member_").and_then(|rest| rest.split('_').next()).unwrap_or(member)
}

pub(crate) fn cut(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(LONGEST_NAME));
    name
}
