//! What a policy says with no machine to decide on.

use std::collections::BTreeMap;

use mooring_core::*;

use crate::fixtures::*;

fn edge_labels() -> BTreeMap<String, String> {
    [("role".to_owned(), "edge".to_owned())].into()
}

#[test]
fn only_the_families_key_names_families() {
    use Family::{V4, V6};
    for (yaml, families) in [
        ("{}", None),
        ("exclude: [ipv4]", None),
        ("exclude: [ipv6, nic=0]", None),
        ("internal: [10.0.0.0/8, 'fd00::/8']", None),
        ("internal: [10.0.0.0/8]\nomit: [ExternalIP]", None),
        ("families: [ipv6]", Some(&[V6][..])),
        ("families: [ipv4]\ninternal: [10.0.0.0/8]", Some(&[V4])),
        ("families: [ipv4]\nexclude: [ipv6]", Some(&[V4])),
        ("families: [ipv6, ipv4]\ninternal: [nic=eth1]", Some(&[V6, V4])),
        ("pools: [{nodeSelector: role=edge, families: [ipv4, ipv6]}]", Some(&[V4, V6])),
        ("pools: [{nodeSelector: role=core, families: [ipv4, ipv6]}]", None),
    ] {
        assert_eq!(policy(yaml).families_for(&edge_labels()), families, "{yaml}");
    }
}

#[test]
fn a_device_is_named_by_its_name_and_not_by_a_range_or_position() {
    let device = Nic { name: "wg0".to_owned(), kind: NicKind::Guest, ..nic("mesh", &["10.8.0.2"]) };
    for (yaml, named) in [
        ("prefer: [nic=wg0]", true),
        ("prefer: [network=mesh]", true),
        ("internal: [nic=eth0, nic=wg*]", true),
        ("{prefer: [nic=wg0], internal: [10.0.0.0/8]}", true),
        ("pools: [{nodeSelector: role=edge, prefer: [nic=wg0]}]", true),
        ("{prefer: [nic=wg0], internal: [192.168.0.0/16]}", false),
        ("prefer: [10.0.0.0/8]", false),
        ("prefer: [10.0.0.0/8, nic=wg0]", false),
        ("prefer: [nic=1]", false),
        ("prefer: [nic=*, '!nic=wg0']", false),
        ("exclude: [nic=wg0]", false),
    ] {
        assert_eq!(policy(yaml).names_nic(&edge_labels(), &device), named, "{yaml}");
    }
}
