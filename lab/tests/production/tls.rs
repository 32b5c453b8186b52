//! The stock TLS flags, as a client sees them.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use mooring_lab::tls::{Ca, Identity};
use mooring_lab::{Launch, Scope, wait};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use crate::endpoint::Endpoint;
use crate::metal;

/// The cipher suite and key exchange that a client agrees on which trusts only `ca`.
async fn handshake(
    endpoint: &Endpoint,
    ca: &str,
    host: &str,
    version: &'static SupportedProtocolVersion,
) -> std::io::Result<String> {
    let crypto = Ca::generate().loopback().server_config(None).unwrap().crypto_provider().clone();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(crypto).with_protocol_versions(&[version]).unwrap();
    let config = config.with_root_certificates(roots);
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let socket = tokio::net::TcpStream::connect(&endpoint.address).await?;
    let stream = connector.connect(ServerName::try_from(host.to_owned()).unwrap(), socket).await?;
    let session = stream.get_ref().1;
    let (suite, group) = (session.negotiated_cipher_suite().unwrap(), session.negotiated_key_exchange_group().unwrap());
    Ok(format!("{:?} {:?}", suite.suite(), group.name()))
}

fn serving(Identity { cert, key }: Identity) -> Launch {
    metal()
        .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
        .file("tls.crt", cert)
        .file("tls.key", key)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn versions_suites_and_curves_are_narrowed() {
    let (scope, ca) = (Scope::new().await, Ca::generate());
    let (_modern, endpoint) =
        Endpoint::start(&scope, serving(ca.loopback()).arg("--tls-min-version=VersionTLS13")).await;
    assert!(handshake(&endpoint, ca.cert(), "localhost", &TLS13).await.is_ok());
    assert!(handshake(&endpoint, ca.cert(), "localhost", &TLS12).await.is_err());

    let suites = "--tls-cipher-suites=TLS_RSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305";
    let (narrow, endpoint) =
        Endpoint::start(&scope, serving(ca.loopback()).args([suites, "--tls-curve-preferences=24"])).await;
    let agreed = handshake(&endpoint, ca.cert(), "localhost", &TLS12).await.unwrap();
    assert_eq!(agreed, "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 secp384r1");
    assert_eq!(narrow.count_log("does not offer TLS_RSA_WITH_AES_128_CBC_SHA"), 1);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn certificates_are_chosen_by_name_and_renewed_without_a_restart() {
    let (scope, ca, named_ca, next_ca) = (Scope::new().await, Ca::generate(), Ca::generate(), Ca::generate());
    let named = named_ca.server(&["ccm.example"]);
    let launch = serving(ca.loopback()).arg("--tls-sni-cert-key=sni.crt,sni.key");
    let (controller, endpoint) =
        Endpoint::start(&scope, launch.file("sni.crt", named.cert).file("sni.key", named.key)).await;
    assert!(handshake(&endpoint, named_ca.cert(), "ccm.example", &TLS13).await.is_ok());

    let next = next_ca.loopback();
    controller.write_file("tls.crt", next.cert);
    controller.wait_log("The changed tls is broken").await;
    assert!(handshake(&endpoint, ca.cert(), "localhost", &TLS13).await.is_ok());
    controller.write_file("tls.key", next.key);
    wait::value("the new certificate", async || handshake(&endpoint, next_ca.cert(), "localhost", &TLS13).await).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn cert_dir_keeps_a_self_signed_pair_across_restarts() {
    let scope = Scope::new().await;
    let (mut controller, endpoint) = Endpoint::start(&scope, metal().arg("--cert-dir=certs")).await;
    let pair = controller.dir().join("certs/cloud-controller-manager");
    let cert = std::fs::read_to_string(pair.with_extension("crt")).unwrap();
    assert_eq!(pair.with_extension("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    controller.restart();
    controller.wait_log("Serving health and metrics").await;
    handshake(&endpoint, &cert, "127.0.0.1", &TLS12).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn flags_that_cannot_be_met_stop_the_start_with_a_fix() {
    let (scope, ca) = (Scope::new().await, Ca::generate());
    let port = format!("--secure-port={}", mooring_lab::free_port());
    let launch = serving(ca.loopback()).args(["--bind-address=127.0.0.1", &port]).file("other.key", ca.key());
    for (flag, expected) in [
        ("--tls-private-key-file=other.key", "other.key: the key cannot be used with tls.crt"),
        ("--tls-private-key-file=", "belong together"),
        ("--tls-cert-file=policy.yaml", "no whole PEM certificate"),
        ("--client-ca-file=absent.crt", "absent.crt"),
        ("--tls-min-version=1.2", "write VersionTLS12"),
        ("--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA", "offers none of these"),
        ("--authorization-always-allow-paths=/*/a", "only at the end"),
    ] {
        let stderr = scope.run(launch.clone().arg(flag)).await.expect_code(2).stderr;
        assert!(stderr.contains(expected) && stderr.contains("Fix: "), "{flag}: {stderr}");
    }
}
