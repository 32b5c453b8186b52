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

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];
const ORGANISATION: [u64; 4] = [2, 5, 4, 10];

#[derive(Clone)]
pub(super) struct ClientCa(Arc<dyn ClientCertVerifier>);

impl ClientCa {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        let crypto = mooring_cloud::crypto_provider().into();
        WebPkiClientVerifier::builder_with_provider(roots.into(), crypto).build().ok().map(Self)
    }

    /// The user and groups of a chain that this authority vouches for: its common name and organisations.
    pub fn identify(&self, chain: &[CertificateDer<'_>]) -> Option<(String, Vec<String>)> {
        let (leaf, intermediates) = chain.split_first()?;
        self.0.verify_client_cert(leaf, intermediates, UnixTime::now()).ok()?;
        let subject = yasna::construct_der(|writer| {
            let contents = webpki::EndEntityCert::try_from(leaf).map(|leaf| leaf.subject().to_vec());
            writer.write_sequence(|sequence| sequence.next().write_der(&contents.unwrap_or_default()));
        });
        let (mut user, mut groups) = (None, Vec::new());
        let mut read_attribute = |reader: yasna::BERReader<'_, '_>| {
            let (kind, value) =
                reader.read_sequence(|pair| Ok((pair.next().read_oid()?, pair.next().read_tagged_der()?)))?;
            match (kind.components(), String::from_utf8(value.value().to_vec())) {
                (kind, Ok(text)) if *kind == COMMON_NAME => user = Some(text),
                (kind, Ok(text)) if *kind == ORGANISATION => groups.push(text),
                _ => {}
            }
            Ok(())
        };
        yasna::parse_ber(&subject, |name| name.read_sequence_of(|part| part.read_set_of(&mut read_attribute))).ok()?;
        Some((user.filter(|user| !user.is_empty())?, groups))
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
