//! What a Node's providerID or name says about its instance.

use std::net::Ipv4Addr;

use mooring_cloud::{NodeQuery, Trouble, TroubleKind};

use crate::region;

/// How to look for a Node's instance.
#[derive(Debug, PartialEq)]
pub(crate) enum Identity<'a> {
    ProviderId {
        id: &'a str,
        zone: Option<&'a str>,
    },
    /// A resource name gives an id, and an `ip-a-b-c-d` name an address. Any name may be a private DNS name.
    Name {
        name: &'a str,
        id: Option<&'a str>,
        ip: Option<Ipv4Addr>,
    },
    /// Fargate, a hybrid Node or another provider's.
    Foreign,
    /// An `aws://` providerID that names no instance.
    Unreadable,
}

impl<'a> Identity<'a> {
    pub(crate) fn of(node: &'a NodeQuery) -> Self {
        match node.provider_id.as_deref().map(str::trim).filter(|id| !id.is_empty()) {
            Some(provider_id) => Self::of_provider_id(provider_id),
            None => Self::of_name(&node.name),
        }
    }

    /// The region that the Node says it is in, if that is not `ours`.
    pub(crate) fn other_region(&self, ours: &str) -> Option<&'a str> {
        let place = match *self {
            Self::ProviderId { zone, .. } => zone?,
            // An id is the same in every region, so it cannot find the wrong instance as an address can.
            Self::Name { name, id: None, .. } => region::of_host_name(name)?,
            _ => return None,
        };
        region::of_zone(place).filter(|_| region::is_elsewhere(place, ours))
    }

    fn of_provider_id(provider_id: &'a str) -> Self {
        let (host, path) = match provider_id.strip_prefix("aws://") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None if provider_id.contains(':') => return Self::Foreign,
            None => ("", provider_id),
        };
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        let id = segments.next_back().unwrap_or_default();
        if is_instance_id(id) {
            Self::ProviderId { id, zone: segments.next().or(Some(host).filter(|host| !host.is_empty())) }
        } else if id.starts_with("fargate-") || !provider_id.starts_with("aws://") {
            Self::Foreign
        } else {
            Self::Unreadable
        }
    }

    fn of_name(name: &'a str) -> Self {
        let host = name.split('.').next().unwrap_or(name);
        let is_id = |prefix| {
            let digits = host.strip_prefix(prefix).unwrap_or_default();
            digits.len() >= 8 && digits.bytes().all(|b| b.is_ascii_hexdigit())
        };
        if host.starts_with("fargate-ip-") || is_id("mi-") {
            return Self::Foreign;
        }
        let ip = host.strip_prefix("ip-").and_then(|octets| octets.replace('-', ".").parse().ok());
        Self::Name { name, id: is_id("i-").then_some(host), ip }
    }
}

/// Whether it looks like an EC2 id of the kind that `prefix` names, as `sg-` does.
pub fn is_id(text: &str, prefix: &str) -> bool {
    let fits =
        |rest: &str| (1..=64).contains(&rest.len()) && rest.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    text.strip_prefix(prefix).is_some_and(fits)
}

/// The id of the instance that a providerID names.
pub fn instance_id_of(provider_id: &str) -> Option<&str> {
    match Identity::of_provider_id(provider_id.trim()) {
        Identity::ProviderId { id, .. } => Some(id),
        _ => None,
    }
}

pub(crate) fn unreadable_provider_id(node: &NodeQuery) -> Trouble {
    let provider_id = node.provider_id.as_deref().unwrap_or_default();
    let message =
        format!("the providerID {provider_id:.200?} names no instance: it should read aws:///ZONE/INSTANCE-ID");
    Trouble::new(TroubleKind::BadProviderId, message)
}

/// No wildcard passes, so an id is safe as a filter value.
pub(crate) fn is_instance_id(text: &str) -> bool {
    let fits =
        |rest: &str| (1..=64).contains(&rest.len()) && rest.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    text.strip_prefix("i-").is_some_and(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn provider_ids_read_as_the_stock_controller_reads_them() {
        for (text, zone) in [
            ("aws:///z/i-1", Some("z")),
            ("aws://z/i-1", Some("z")),
            ("/z/i-1/", Some("z")),
            ("aws:////i-1", None),
            ("aws:///i-1", None),
            ("i-1", None),
        ] {
            assert_eq!(Identity::of_provider_id(text), Identity::ProviderId { id: "i-1", zone }, "{text}");
        }
        for text in ["aws://i-1", "aws:///z/vol-1", "aws:///z/i-*", "aws:///z/i-", "aws://"] {
            assert_eq!(Identity::of_provider_id(text), Identity::Unreadable, "{text}");
        }
    }

    #[test]
    fn fargate_hybrid_and_other_clouds_are_foreign() {
        for text in ["aws:///z/task/fargate-10.0.0.5", "eks-hybrid:///r/c/mi-1", "outscale:///z/i-1", "node-7"] {
            assert_eq!(Identity::of_provider_id(text), Identity::Foreign, "{text}");
        }
        for name in ["fargate-ip-10-0-0-5.ec2.internal", "mi-0123456789abcdef0"] {
            assert_eq!(Identity::of_name(name), Identity::Foreign, "{name}");
        }
    }

    #[test]
    fn a_name_gives_an_id_or_an_address_only_in_their_exact_forms() {
        let five = Some(Ipv4Addr::new(10, 0, 0, 5));
        for (name, id, ip) in [
            ("i-0123456789abcdef0.eu-west-1.compute.internal", Some("i-0123456789abcdef0"), None),
            ("i-love-k8s", None, None),
            ("ip-10-0-0-5", None, five),
            ("ip-10-0-0-5.corp.example", None, five),
            ("ip-10-0-0-256", None, None),
            ("ip-10-0-0-5-old", None, None),
        ] {
            assert_eq!(Identity::of_name(name), Identity::Name { name, id, ip });
        }
    }
}
