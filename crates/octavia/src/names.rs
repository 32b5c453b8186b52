//! The stock controller's names and marks, which let either controller take over from the other.

use mooring_cloud::load_balancer::Service;

const LONGEST_NAME: usize = 255;
/// The stock controller counts tags that start with this as the Services that share a load balancer.
pub(crate) const SERVICE_PREFIX: &str = "kube_service_";
/// Ours alone. It tells apart Services whose namespace, name and cluster name are all the same.
pub(crate) const UID_PREFIX: &str = "mooring_service_uid_";
/// Ours alone. An owner that left asked for the floating IP to be kept, so the last guest keeps it too.
pub(crate) const KEEP_FLOATING_IP_TAG: &str = "mooring_keep_floating_ip";
const FLOATING_PREFIX: &str = "Floating IP for Kubernetes external service ";

#[derive(Clone)]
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
        Self {
            balancer: cut(format!("{SERVICE_PREFIX}{cluster}_{namespace}_{name}")),
            legacy: "a".chars().chain(uid.chars().filter(|&c| c != '-')).take(32).collect(),
            uid_tag: format!("{UID_PREFIX}{uid}"),
            description: cut(format!("Kubernetes external service {namespace}/{name} from cluster {cluster}")),
            floating_description: cut(format!("{FLOATING_PREFIX}{namespace}/{name} from cluster {cluster}")),
            security_group: cut(format!("lb-sg-{uid}-{namespace}-{name}")),
            floating_mark: floating_mark(namespace, name),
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

    /// Whether it is another Service's tag.
    pub fn is_anothers(&self, tag: &str) -> bool {
        tag.starts_with(SERVICE_PREFIX) && tag != self.balancer
    }

    /// Whether a floating IP with this description was made for this Service, under any cluster name.
    pub fn marks_floating_ip(&self, description: &str) -> bool {
        description.starts_with(&self.floating_mark)
    }
}

fn floating_mark(namespace: &str, name: &str) -> String {
    format!("{FLOATING_PREFIX}{namespace}/{name} from cluster ")
}

/// Whether a floating IP with this description was made for the Service that a load balancer is named for.
pub(crate) fn is_floating_ip_of(balancer_name: &str, description: &str) -> bool {
    let mut parts = balancer_name.rsplit('_');
    let service = parts.next().zip(parts.next());
    service.is_some_and(|(name, namespace)| description.starts_with(&floating_mark(namespace, name)))
}

/// Ours alone. It says that the guest with this tag is internal, so the owner must not add a floating IP.
pub(crate) fn internal_tag(service_tag: &str) -> String {
    cut(format!("mooring_internal_{service_tag}"))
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
