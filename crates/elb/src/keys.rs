//! The names of the annotations.

pub(crate) const PREFIX: &str = "service.beta.kubernetes.io/aws-load-balancer-";
/// `instances` or `primary-addresses`.
pub(crate) const TARGETS: &str = "mooring.node.cluster.x-k8s.io/targets";
/// Mooring's note of parts that are not attached to the load balancer, or soon will not be, so that none is forgotten.
pub(crate) const LOOSE_PARTS: &str = "mooring.node.cluster.x-k8s.io/loose-parts";

/// These and the next two lists leave the prefix out.
const COMMON: [&str; 21] = [
    "type",
    "internal",
    "subnets",
    "additional-resource-tags",
    "target-node-labels",
    "security-groups",
    "ssl-cert",
    "ssl-ports",
    "ssl-negotiation-policy",
    "backend-protocol",
    "cross-zone-load-balancing-enabled",
    "access-log-enabled",
    "access-log-s3-bucket-name",
    "access-log-s3-bucket-prefix",
    "healthcheck-protocol",
    "healthcheck-port",
    "healthcheck-path",
    "healthcheck-interval",
    "healthcheck-timeout",
    "healthcheck-healthy-threshold",
    "healthcheck-unhealthy-threshold",
];
pub(crate) const CLASSIC_ONLY: [&str; 6] = [
    "extra-security-groups",
    "proxy-protocol",
    "access-log-emit-interval",
    "connection-draining-enabled",
    "connection-draining-timeout",
    "connection-idle-timeout",
];
pub(crate) const NETWORK_ONLY: [&str; 3] = ["eip-allocations", "private-ipv4-addresses", "target-group-attributes"];
/// Only the AWS Load Balancer Controller reads these.
pub(crate) const OTHER_CONTROLLERS: [&str; 6] =
    ["scheme", "name", "nlb-target-type", "ip-address-type", "attributes", "manage-backend-security-group-rules"];

pub(crate) fn ours() -> Vec<&'static str> {
    [COMMON.as_slice(), &CLASSIC_ONLY, &NETWORK_ONLY].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_annotation() {
        let manual = include_str!("../../../docs/reference/aws-load-balancers.md");
        let is_missing =
            |name: &&str| !manual.contains(&format!("`{name}`")) && !manual.contains(&format!("\n{name}: "));
        let missing: Vec<&str> = ours().into_iter().chain([TARGETS, LOOSE_PARTS]).filter(is_missing).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
