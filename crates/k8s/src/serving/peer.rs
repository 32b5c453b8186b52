//! Client certificates.
//!
//! The handshake only proves that a client owns its certificate. Whether to trust it is decided for each request, so
//! that a probe with a stranger's certificate still gets its health, and a new CA counts on open connections too.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};

/// Whom a certificate names. As in Kubernetes, the common name is the user, and each organisation is a group.
#[derive(Debug, PartialEq)]
pub(super) struct Subject {
    pub user: String,
    pub groups: Vec<String>,
}

impl Subject {
    /// `None` if it names no user. Of several common names the last counts, as in Go.
    fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let certificate = CertificateInner::<Raw>::from_der(certificate).ok()?;
        let mut subject = Self { user: String::new(), groups: Vec::new() };
        for attribute in certificate.tbs_certificate().subject().iter() {
            let Ok(text) = str::from_utf8(attribute.value.value()) else { continue };
            if attribute.oid == COMMON_NAME {
                subject.user = text.to_owned();
            } else if attribute.oid == ORGANIZATION_NAME {
                subject.groups.push(text.to_owned());
            }
        }
        if subject.user.is_empty() { None } else { Some(subject) }
    }
}

#[derive(Clone)]
pub(super) struct ClientCa(Arc<dyn ClientCertVerifier>);

impl ClientCa {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        let crypto = mooring_cloud::crypto_provider().into();
        WebPkiClientVerifier::builder_with_provider(roots.into(), crypto).build().ok().map(Self)
    }

    /// The subject of a chain that this authority vouches for.
    pub fn identify(&self, chain: &[CertificateDer<'_>]) -> Option<Subject> {
        let (leaf, intermediates) = chain.split_first()?;
        self.0.verify_client_cert(leaf, intermediates, UnixTime::now()).ok()?;
        Subject::of(leaf)
    }
}

/// Asks for a certificate, and takes any whose key the client holds.
#[derive(Debug)]
pub(super) struct ProofOfKey(pub WebPkiSupportedAlgorithms);

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its subject is `/O=b+O=a+O=a/O=system:masters/CN=first/CN=scraper`. Go puts all organisations in one set too.
    const CERTIFICATE: &[u8] = include_bytes!("../../testdata/client.crt");

    #[test]
    fn every_organisation_is_a_group_and_the_last_common_name_is_the_user() {
        let subject = Subject::of(&CertificateDer::from_pem_slice(CERTIFICATE).unwrap()).unwrap();
        assert_eq!(subject.user, "scraper");
        assert_eq!(subject.groups, ["a", "a", "b", "system:masters"]);
    }

    #[test]
    fn a_certificate_without_a_common_name_names_nobody() {
        let mut parameters = rcgen::CertificateParams::default();
        parameters.distinguished_name = rcgen::DistinguishedName::new();
        parameters.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
        let certificate = parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        assert_eq!(Subject::of(certificate.der()), None);
        assert_eq!(Subject::of(&CertificateDer::from_slice(b"junk")), None);
    }
}
