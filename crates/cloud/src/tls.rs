mod thumbprint;
mod verifier;

use std::sync::{Arc, LazyLock};

use mooring_input::{Diagnostic, Source};
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, Error, InconsistentKeys, OtherError, RootCertStore};
pub use thumbprint::Thumbprint;
use verifier::{Verifier, public_key};

/// How to trust a cloud's endpoint, and how to identify to it.
#[derive(Clone, Default)]
pub struct TlsOptions {
    /// PEM certificates that replace the system's roots.
    pub ca: Option<Source>,
    /// A PEM client certificate and its PEM key.
    pub identity: Option<(Source, Source)>,
    /// Also trust the certificate that has this digest.
    pub thumbprint: Option<Thumbprint>,
    /// Trust any certificate.
    pub insecure: bool,
}

/// The cryptography behind every TLS connection that Mooring makes or accepts.
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}

/// The system's roots, or the built-in ones on a system that has none, such as an empty container image.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    Arc::new(roots)
});

impl TlsOptions {
    pub(crate) fn client_config(&self) -> Result<ClientConfig, Diagnostic> {
        let unusable = |error: &dyn std::error::Error| Diagnostic::new("TLS", error.to_string(), "check the CA file");
        let crypto = Arc::new(crypto_provider());
        let (roots, listed) = match &self.ca {
            Some(ca) => {
                let listed = certificates(ca)?;
                let mut roots = RootCertStore::empty();
                if roots.add_parsable_certificates(listed.iter().cloned()).0 == 0 {
                    return Err(ca.error("no certificate in it can be read", "export the CA certificate again as PEM"));
                }
                (Arc::new(roots), listed)
            }
            None => (SYSTEM_ROOTS.clone(), Vec::new()),
        };
        let chain =
            WebPkiServerVerifier::builder_with_provider(roots, crypto.clone()).build().map_err(|e| unusable(&e))?;
        let verifier = Verifier {
            chain,
            algorithms: crypto.signature_verification_algorithms,
            listed,
            thumbprint: self.thumbprint.clone(),
            insecure: self.insecure,
        };
        let builder = ClientConfig::builder_with_provider(crypto.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(&error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let private_key = PrivateKeyDer::from_pem_slice(key.text().as_bytes())
            .map_err(|_| key.error("it holds no PEM private key", "give a key that is not encrypted"))?;
        let identity = identity(certificates(certificate)?, private_key, &crypto).map_err(|error| {
            key.error(
                format!("the key cannot be used with {}: {error}", certificate.name()),
                "give that certificate's own key",
            )
        })?;
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
    }
}

/// rustls would compare the two keys itself, but refuses the version 1 that `openssl x509 -req` long wrote by default.
fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    crypto: &CryptoProvider,
) -> Result<CertifiedKey, Error> {
    let identity = CertifiedKey::new(chain, crypto.key_provider.load_private_key(key)?);
    if identity.key.public_key() != Some(public_key(identity.end_entity_cert()?)?) {
        return Err(InconsistentKeys::KeyMismatch.into());
    }
    Ok(identity)
}

/// Words a failed handshake, with its fix. `None` if the error is of another kind.
pub(crate) fn explain_failure(mut error: &(dyn std::error::Error + 'static)) -> Option<String> {
    use AlertDescription::{BadCertificate, CertificateRequired, HandshakeFailure, ProtocolVersion, UnknownCA};
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    use CertificateError::{NotValidForName, NotValidForNameContext};

    // An I/O error does not give what it wraps as its source.
    while let Some(inner) = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        error = inner;
    }
    let error = error.downcast_ref::<Error>()?;
    let fix = match error {
        // rustls quotes the present time, which would make every failure look like a new one.
        Error::InvalidCertificate(Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }) => {
            let fix = "renew it, or check this machine's clock";
            return Some(format!("invalid peer certificate: it has expired or is not valid yet. Fix: {fix}"));
        }
        Error::InvalidCertificate(CertificateError::Other(cause)) if let Some(words) = explain_shape(cause) => {
            return Some(format!("invalid peer certificate: {words}"));
        }
        Error::InvalidCertificate(
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => {
            let fix = "have it signed again with SHA-256 or better or, on vSphere, set its thumbprint";
            return Some(format!("invalid peer certificate: it is signed with an outdated algorithm. Fix: {fix}"));
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "call the server by a name that its certificate lists"
        }
        Error::InvalidCertificate(_) => {
            "name the authority that signed it in ca-file (AWS_CA_BUNDLE on AWS) or, on vSphere, set its thumbprint"
        }
        Error::AlertReceived(BadCertificate | CertificateRequired | UnknownCA) => {
            "give a client certificate that the server trusts"
        }
        Error::AlertReceived(HandshakeFailure | ProtocolVersion) | Error::PeerIncompatible(_) => {
            "check that the server offers TLS 1.2 or 1.3 with ECDHE, and whether it needs a client certificate"
        }
        Error::InvalidMessage(_) => "check the port, which may serve plain HTTP",
        _ => return None,
    };
    Some(format!("{error}. Fix: {fix}"))
}

/// Words the refusal of a certificate that no authority in `ca-file` would mend.
fn explain_shape(cause: &OtherError) -> Option<&'static str> {
    match cause.0.downcast_ref()? {
        webpki::Error::UnsupportedCertVersion => Some(
            "it is X.509 version 1, which cannot list the server's name. \
             Fix: issue it again with a subjectAltName or, on vSphere, set its thumbprint",
        ),
        webpki::Error::CaUsedAsEndEntity => Some(
            "the server's own certificate is marked as an authority (CA:TRUE). \
             Fix: add that certificate itself to ca-file (AWS_CA_BUNDLE on AWS), or issue it again with CA:FALSE",
        ),
        _ => None,
    }
}

fn certificates(source: &Source) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(source.text().as_bytes()).collect();
    parsed.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| {
        source.error("it holds no whole PEM certificate", "give a file with a -----BEGIN CERTIFICATE----- block")
    })
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::UnixTime;

    use super::*;

    #[test]
    fn a_failed_handshake_gets_a_fix_and_the_same_words_each_time() {
        let explain = |error: Error| explain_failure(&std::io::Error::other(std::io::Error::other(error))).unwrap();
        let at = |seconds| UnixTime::since_unix_epoch(std::time::Duration::from_secs(seconds));
        let expired = |now| explain(CertificateError::ExpiredContext { time: at(now), not_after: at(1) }.into());
        assert!(expired(2) == expired(3) && expired(2).contains("Fix: renew it"));
        assert!(explain(CertificateError::UnknownIssuer.into()).contains("ca-file"));
        assert!(explain(Error::AlertReceived(AlertDescription::CertificateRequired)).contains("client certificate"));
        assert_eq!(explain_failure(&std::io::Error::other("connection refused")), None);
    }
}
