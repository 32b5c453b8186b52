//! Each kind of certificate that Go takes, under each way of trusting a server.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use mooring_cloud::{Context, Http, HttpOptions, Thumbprint, TlsOptions, crypto_provider};
use mooring_input::Source;
use mooring_lab::fake::{FakeServer, Response};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedProtocolVersion};

fn file(name: &str) -> Source {
    Source::read(format!("testdata/{name}").as_ref(), 10_000).unwrap()
}

fn der(name: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(file(name).text().as_bytes()).unwrap()
}

async fn server(certificate: &str, key: &str, version: &'static SupportedProtocolVersion) -> FakeServer {
    let crypto = Arc::new(crypto_provider());
    let key = PrivateKeyDer::from_pem_slice(file(key).text().as_bytes()).unwrap();
    let certified = CertifiedKey::new(vec![der(certificate)], crypto.key_provider.load_private_key(key).unwrap());
    let config = ServerConfig::builder_with_provider(crypto).with_protocol_versions(&[version]).unwrap();
    let config = config.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    FakeServer::start(Some(Arc::new(config)), |_| Response::new(200, "text/plain", "ok")).await
}

async fn call(server: &FakeServer, tls: TlsOptions) -> Result<(), String> {
    let http = Http::new(&Context::default(), HttpOptions { tls, ..HttpOptions::default() }).unwrap();
    let request = http::Request::get(server.url()).body(Bytes::new()).unwrap();
    http.send("Probe", request).await.map(drop).map_err(|trouble| trouble.to_string())
}

fn pinning(certificate: &str) -> TlsOptions {
    let hex: String = digest(&SHA256, &der(certificate)).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    TlsOptions { thumbprint: Thumbprint::parse(&hex), ..TlsOptions::default() }
}

fn trusting(ca_file: &str) -> TlsOptions {
    TlsOptions { ca: Some(file(ca_file)), ..TlsOptions::default() }
}

fn insecure() -> TlsOptions {
    TlsOptions { insecure: true, ..TlsOptions::default() }
}

#[tokio::test]
async fn a_certificate_is_trusted_or_its_refusal_names_the_cause() {
    // Go too refuses version 1 under an authority, since it cannot list the server's name.
    let (version_1, marked_ca) = (Some("is X.509 version 1"), Some("is marked as an authority"));
    for (certificate, key, authority, refusal_under_authority, refusal_when_listed) in [
        ("p521-key.crt", "p521.key", "ca-p256.crt", None, None),
        ("p521-authority.crt", "p256.key", "ca-p521.crt", None, None),
        ("sha512.crt", "p256.key", "ca-p256.crt", None, None),
        ("marked-ca.crt", "p256.key", "ca-p256.crt", marked_ca, None),
        ("version-1.crt", "p256.key", "ca-p256.crt", version_1, version_1),
    ] {
        for version in [&TLS12, &TLS13] {
            let server = server(certificate, key, version).await;
            for (way, tls, refusal) in [
                ("insecure", insecure(), None),
                ("thumbprint", pinning(certificate), None),
                ("authority", trusting(authority), refusal_under_authority),
                ("listed", trusting(certificate), refusal_when_listed),
                ("another's thumbprint", pinning(authority), Some("invalid peer certificate")),
            ] {
                match (call(&server, tls).await, refusal) {
                    (Ok(()), None) => {}
                    (Err(message), Some(cause)) if message.contains(cause) && message.contains("Fix: ") => {}
                    (outcome, _) => panic!("{certificate}, {way}, {version:?}: {outcome:?}"),
                }
            }
        }
    }
}

#[tokio::test]
async fn a_server_that_lacks_its_certificate_s_key_is_refused_even_when_pinned() {
    for version in [&TLS12, &TLS13] {
        let server = server("ca-p256.crt", "p256.key", version).await;
        let message = call(&server, pinning("ca-p256.crt")).await.unwrap_err();
        assert!(message.contains("BadSignature"), "{version:?}: {message}");
    }
}

#[test]
fn a_client_certificate_may_be_version_1_or_p521_but_needs_its_own_key() {
    for (certificate, key, is_usable) in
        [("version-1.crt", "p256.key", true), ("p521-key.crt", "p521.key", true), ("version-1.crt", "p521.key", false)]
    {
        let tls = TlsOptions { identity: Some((file(certificate), file(key))), ..TlsOptions::default() };
        let client = Http::new(&Context::default(), HttpOptions { tls, ..HttpOptions::default() });
        assert_eq!(client.is_ok(), is_usable, "{certificate} with {key}");
    }
}
