//! A throwaway certificate authority, and TLS settings made from it.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

/// A certificate and its PKCS #8 key, both in PEM.
#[derive(Clone)]
pub struct Identity {
    pub cert: String,
    pub key: String,
}

/// A P-256 authority with a name of its own.
pub struct Ca {
    identity: Identity,
    issuer: Issuer<'static, KeyPair>,
}

impl Ca {
    pub fn generate() -> Self {
        let mut params = subject(&crate::unique("mooring-lab-ca-"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().expect("a key can be generated");
        let cert = params.self_signed(&key).expect("the parameters are valid").pem();
        Self { identity: Identity { cert, key: key.serialize_pem() }, issuer: Issuer::new(params, key) }
    }

    /// The authority's certificate in PEM.
    pub fn cert(&self) -> &str {
        &self.identity.cert
    }

    /// The authority's key in PEM.
    pub fn key(&self) -> &str {
        &self.identity.key
    }

    /// A serving certificate for `localhost`, 127.0.0.1 and ::1.
    pub fn loopback(&self) -> Identity {
        self.server(&["localhost", "127.0.0.1", "::1"])
    }

    /// A serving certificate for these names and addresses.
    pub fn server(&self, names: &[&str]) -> Identity {
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let mut params = subject("server");
        params.subject_alt_names = CertificateParams::new(names).expect("the names are ASCII").subject_alt_names;
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate. Kubernetes reads the two names as a user and a group.
    pub fn client(&self, common_name: &str, organisation: &str) -> Identity {
        let mut params = subject(common_name);
        params.distinguished_name.push(DnType::OrganizationName, organisation);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client certificate of an administrator that expires after `lifetime`.
    pub fn short_lived_admin(&self, lifetime: Duration) -> Identity {
        let mut params = subject("admin");
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        params.not_after =
            rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().expect("it is after 1970") + lifetime;
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> Identity {
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().expect("a key can be generated");
        let cert = params.signed_by(&key, &self.issuer).expect("the parameters are valid").pem();
        Identity { cert, key: key.serialize_pem() }
    }
}

fn subject(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

impl Identity {
    /// Settings to serve with this certificate. With `client_ca` (PEM), clients must show a certificate from it.
    pub fn server_config(&self, client_ca: Option<&str>) -> Result<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        let builder = match client_ca {
            None => builder.with_no_client_auth(),
            Some(ca) => {
                let mut roots = RootCertStore::empty();
                roots.add(CertificateDer::from_pem_slice(ca.as_bytes())?)?;
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into());
                builder.with_client_cert_verifier(verifier.build()?)
            }
        };
        let chain = vec![CertificateDer::from_pem_slice(self.cert.as_bytes())?];
        Ok(Arc::new(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?))
    }
}

/// An HTTP client that trusts only `ca` (PEM) and ignores the proxy variables.
pub fn client(ca: Option<&str>) -> reqwest::Client {
    // This fails only if one is installed already.
    let _ = provider().install_default();
    let roots = ca.map(|ca| reqwest::Certificate::from_pem(ca.as_bytes()).expect("the CA is in PEM"));
    reqwest::Client::builder().no_proxy().tls_certs_only(roots).build().expect("the client settings are valid")
}

fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}
