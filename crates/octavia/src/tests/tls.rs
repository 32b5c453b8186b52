//! Listeners that terminate TLS.

use super::*;

const CERTIFICATE: &str = "default-tls-container-ref";

/// Each listener's protocol, port, certificate and headers, and its pool's protocol.
fn lanes(world: &World) -> Vec<String> {
    let lanes = world.cloud.state.listeners.iter().map(|listener| {
        let headers: Vec<_> = listener.settings.insert_headers.iter().flatten().map(|(name, _)| name).collect();
        let certificate = listener.settings.default_tls_container_ref.as_deref().unwrap_or("-");
        let pool = &listener.default_pool.as_ref().unwrap().protocol;
        format!("{} {} {certificate} {headers:?} {pool}", listener.protocol, listener.protocol_port)
    });
    lanes.collect()
}

#[test]
fn the_annotation_beats_the_key_and_only_tcp_ports_terminate() {
    for (annotation, expected) in [
        (None, "TERMINATED_HTTPS 80 key/A [] HTTP"),
        (Some((CERTIFICATE, " own/B ")), "TERMINATED_HTTPS 80 own/B [] HTTP"),
        (Some((CERTIFICATE, "")), "TCP 80 - [] TCP"),
        (Some(("x-forwarded-for", "true")), "TERMINATED_HTTPS 80 key/A [\"X-Forwarded-For\"] HTTP"),
        (Some(("proxy-protocol", "v2")), "TERMINATED_HTTPS 80 key/A [] PROXYV2"),
    ] {
        let mut world = World::new("default-tls-container-ref = key/A\ncontainer-store = barbican");
        world.service.ports.push(port(Protocol::Udp, 53));
        annotation.into_iter().for_each(|(name, value)| world.annotate(name, value));
        world.settle();
        assert_eq!(lanes(&world), [expected, "UDP 53 - [] UDP"]);
    }
}

#[test]
fn the_certificate_and_the_header_change_in_place_and_the_certificate_is_sent_only_if_it_differs() {
    let mut world = World::built("default-tls-container-ref = a");
    for (value, headers) in [("true", "[\"X-Forwarded-For\"]"), ("false", "[]")] {
        world.annotate("x-forwarded-for", value);
        assert_eq!(world.settle(), ["update the listener for TCP port 80"]);
        assert_eq!(lanes(&world), [format!("TERMINATED_HTTPS 80 a {headers} HTTP")]);
    }
    assert!(world.writes.iter().all(|write| write.certificate().is_none()));
    world.annotate(CERTIFICATE, "b");
    assert_eq!(world.settle(), ["change the certificate for TCP port 80"]);
}

#[test]
fn the_old_listeners_go_only_once_a_spare_one_has_the_certificate() {
    let mut world = World::new("");
    world.service.ports.push(port(Protocol::Tcp, 81));
    world.settle();
    world.annotate(CERTIFICATE, "a");
    assert_eq!(world.pass(Goal::Present, |_| {}).changes, ["try the certificate on a spare listener"]);
    assert_eq!(world.cloud.state.listeners[2].admin_state_up, Some(false));
    assert!(!world.settle().iter().any(|change| change.contains("spare")));
    assert_eq!(lanes(&world), [80, 81].map(|port| format!("TERMINATED_HTTPS {port} a [] HTTP")));
    world.annotate(CERTIFICATE, "");
    world.settle();
    assert_eq!(lanes(&world), [80, 81].map(|port| format!("TCP {port} - [] TCP")));
}

#[test]
fn ovn_refuses_it_and_keeps_what_it_has() {
    let mut world = World::built("lb-provider = ovn");
    world.annotate(CERTIFICATE, "a");
    assert_eq!((world.settle().len(), world.notices()), (0, vec![Notice::SYNC_FAILED]));
}
