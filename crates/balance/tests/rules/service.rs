//! What follows from a Service alone: annotations, source ranges, firewall rules and status.

use std::collections::BTreeMap;

use mooring_balance::annotations::Annotations;
use mooring_balance::firewall;
use mooring_balance::sources::SourceRanges;
use mooring_balance::status::{IngressSettings, published_addresses};
use mooring_cloud::load_balancer::{Ingress, Port, Protocol, Service};
use mooring_core::Family;

use crate::world::ip;

fn service() -> Service {
    Service::new("cluster", "ns", "web", "12-34")
}

#[test]
fn source_ranges_are_normalised_and_never_fall_back_to_every_client() {
    for (ranges, family, expected) in [
        (vec![], Family::V4, "[0.0.0.0/0]"),
        (vec![], Family::V6, "[::/0]"),
        (vec!["192.0.2.7/24", "10.0.0.0/8", "192.0.2.0/24", "fd00::/8"], Family::V4, "[10.0.0.0/8, 192.0.2.0/24]"),
        (vec!["fd00::/8"], Family::V4, "The load balancer is IPv4, and no source range is"),
        (vec!["10.0.0.0/8", "office"], Family::V4, "The source range \"office\" is not a CIDR"),
    ] {
        let mut service = service();
        service.source_ranges = ranges.into_iter().map(str::to_owned).collect();
        let result = SourceRanges::of(&service).and_then(|ranges| ranges.for_family(family));
        assert_eq!(result.map_or_else(|refusal| refusal.problem, |ranges| format!("{ranges:?}")), expected);
    }
}

#[test]
fn nodes_let_in_traffic_on_node_ports_and_health_checks_on_their_own_port() {
    let mut service = service();
    service.ports = vec![Port::new(Protocol::Udp, 53, Some(30_053)), Port::new(Protocol::Tcp, 80, None)];
    service.health_check_port = Some(31_000);
    let (clients, subnet) = ("192.0.2.0/24".parse().unwrap(), "10.1.0.0/24".parse().unwrap());
    assert_eq!(
        firewall::rules(&service, &[clients], &[subnet]),
        [
            firewall::Rule { protocol: Protocol::Udp, port: 30_053, source: clients },
            firewall::Rule { protocol: Protocol::Tcp, port: 31_000, source: subnet },
        ]
    );
}

#[test]
fn the_status_holds_a_host_name_only_where_one_is_set_or_can_be_made() {
    let plain = IngressSettings { hostname_suffix: Some("nip.io"), ..IngressSettings::default() };
    let proxied = IngressSettings { proxied: true, ..plain };
    let named = IngressSettings { hostname: Some("web.example"), ..proxied };
    for (settings, address, expected) in [
        (plain, "192.0.2.1", Ingress::Ip { ip: ip("192.0.2.1"), proxied: false }),
        (proxied, "192.0.2.1", Ingress::Hostname("192.0.2.1.nip.io".into())),
        (proxied, "fd00::1", Ingress::Ip { ip: ip("fd00::1"), proxied: true }),
        (named, "192.0.2.1", Ingress::Hostname("web.example".into())),
    ] {
        let mut service = service();
        service.ingress = vec![settings.ingress(ip(address))];
        assert_eq!(service.ingress[0], expected);
        let holds_address = matches!(expected, Ingress::Ip { .. });
        assert_eq!(published_addresses(&service).next(), holds_address.then(|| ip(address)));
    }
}

#[test]
fn each_annotation_that_has_no_effect_gets_a_warning_with_its_fix() {
    let all = [("lb/limit", " 7 "), ("lb/delay", "99"), ("lb/on", "True"), ("lb/limt", "1"), ("other/on", "false")];
    let all = BTreeMap::from(all.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let mut annotations = Annotations::new(&all, "lb/");
    annotations.warn_of_unknown(&["limit", "delay", "on"], |_| Some("limit"));
    assert_eq!([annotations.number("limit", 1..=10), annotations.number("delay", 1..=10)], [Some(7), None]);
    assert_eq!([annotations.flag("on"), annotations.flag("other/on")], [None, Some(false)]);
    annotations.warn_of_unused("del", "without monitors");
    assert_eq!(
        annotations.warnings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "The annotation lb/limt is not known, and has no effect. Fix: did you mean limit?",
            "The annotation lb/delay has the value \"99\", which is not valid. Fix: write a whole number from 1 to 10",
            "The annotation lb/on has the value \"True\", which is not valid. Fix: write true or false, in lower case",
            "The annotation lb/delay has no effect without monitors. Fix: remove it",
        ]
    );
}
