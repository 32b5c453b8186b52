//! The names of the config keys and annotations.

pub(crate) const ANNOTATION_PREFIX: &str = "loadbalancer.openstack.org/";
pub(crate) const ID_ANNOTATION: &str = "loadbalancer.openstack.org/load-balancer-id";
pub(crate) const ADDRESS_ANNOTATION: &str = "loadbalancer.openstack.org/load-balancer-address";
pub(crate) const INTERNAL_ANNOTATION: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";
/// Its value is the Service's own UID, so that a copy of the Service does not inherit the consent.
pub(crate) const CONSENT_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/take-over-as";
/// The ids of the load balancers on which the Service may have parts as a guest, between commas.
pub(crate) const GUEST_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/guest-of";

/// Keys of both sections, and annotations too.
pub(crate) const PLACEMENT_KEYS: [&str; 7] = [
    "subnet-id",
    "network-id",
    "member-subnet-id",
    "floating-network-id",
    "floating-subnet-id",
    "floating-subnet",
    "floating-subnet-tags",
];
/// The other keys of `[LoadBalancer]`.
pub(crate) const OTHER_KEYS: [&str; 22] = [
    "enabled",
    "lb-version",
    "lb-provider",
    "lb-method",
    "internal-lb",
    "node-selector",
    "create-monitor",
    "monitor-delay",
    "monitor-timeout",
    "monitor-max-retries",
    "monitor-max-retries-down",
    "manage-security-groups",
    "cascade-delete",
    "flavor-id",
    "availability-zone",
    "enable-ingress-hostname",
    "ingress-hostname-suffix",
    "provider-requires-serial-api-calls",
    "default-tls-container-ref",
    "container-store",
    "max-shared-lb",
    "use-octavia",
];
/// Keys that only older stock controllers know.
pub(crate) const RETIRED_KEYS: [&str; 1] = ["node-security-group"];
/// The annotations besides [`PLACEMENT_KEYS`], without their prefix.
pub(crate) const OTHER_ANNOTATIONS: [&str; 23] = [
    "class",
    "port-id",
    "keep-floatingip",
    "lb-method",
    "node-selector",
    "enable-health-monitor",
    "health-monitor-delay",
    "health-monitor-timeout",
    "health-monitor-max-retries",
    "health-monitor-max-retries-down",
    "connection-limit",
    "timeout-client-data",
    "timeout-member-connect",
    "timeout-member-data",
    "timeout-tcp-inspect",
    "proxy-protocol",
    "x-forwarded-for",
    "default-tls-container-ref",
    "flavor-id",
    "availability-zone",
    "hostname",
    "load-balancer-id",
    "load-balancer-address",
];

/// Every annotation that has the prefix, without it.
pub(crate) fn known_annotations() -> Vec<&'static str> {
    [PLACEMENT_KEYS.as_slice(), &OTHER_ANNOTATIONS].concat()
}

/// The annotation that was probably meant, unless the value would do harm under that name.
pub(crate) fn suggest_annotation(typed: &str) -> Option<&'static str> {
    let nearest = mooring_input::nearest(typed, &known_annotations())?;
    let is_a_config_key = RETIRED_KEYS.contains(&typed) || OTHER_KEYS.contains(&typed);
    // These two tell which load balancer and floating IP are the Service's own.
    let is_written_by_us = [ID_ANNOTATION, ADDRESS_ANNOTATION].contains(&&*format!("{ANNOTATION_PREFIX}{nearest}"));
    let is_harmful = is_a_config_key || (is_written_by_us && !mooring_input::same_key(typed, nearest));
    (!is_harmful).then_some(nearest)
}
