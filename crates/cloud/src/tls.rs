use std::sync::{Arc, LazyLock};

use aws_lc_rs::digest;
use mooring_input::{Diagnostic, Source};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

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

/// The SHA-1 or SHA-256 digest of a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thumbprint(Vec<u8>);

impl Thumbprint {
    /// Hexadecimal in any letter case, with or without colons and spaces.
    pub fn parse(text: &str) -> Option<Self> {
        let digits =
            text.chars().filter(|&c| c != ':' && !c.is_whitespace()).map(|c| c.to_digit(16).map(|digit| digit as u8));
        let digits: Vec<u8> = digits.collect::<Option<_>>()?;
        matches!(digits.len(), 40 | 64).then(|| Self(digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()))
    }

    fn fits(&self, certificate: &[u8]) -> bool {
        let algorithm = if self.0.len() == 20 { &digest::SHA1_FOR_LEGACY_USE_ONLY } else { &digest::SHA256 };
        digest::digest(algorithm, certificate).as_ref() == self.0
    }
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
        let verifier = Verifier { chain, listed, thumbprint: self.thumbprint.clone(), insecure: self.insecure };
        let builder = ClientConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(&error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let private_key = PrivateKeyDer::from_pem_slice(key.text().as_bytes())
            .map_err(|_| key.error("it holds no PEM private key", "give a key that is not encrypted"))?;
        builder.with_client_auth_cert(certificates(certificate)?, private_key).map_err(|error| {
            key.error(
                format!("the key cannot be used with {}: {error}", certificate.name()),
                "give that certificate's own key",
            )
        })
    }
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

fn certificates(source: &Source) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(source.text().as_bytes()).collect();
    parsed.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| {
        source.error("it holds no whole PEM certificate", "give a file with a -----BEGIN CERTIFICATE----- block")
    })
}

#[derive(Debug)]
struct Verifier {
    chain: Arc<WebPkiServerVerifier>,
    /// The certificates of the CA file.
    listed: Vec<CertificateDer<'static>>,
    thumbprint: Option<Thumbprint>,
    insecure: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.insecure || self.thumbprint.as_ref().is_some_and(|thumbprint| thumbprint.fits(leaf)) {
            return Ok(ServerCertVerified::assertion());
        }
        match self.chain.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // Go trusts a server whose own certificate is in the CA file, as with a self-signed one marked as a CA.
            // Dates are checked before either of these errors can arise.
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if self.listed.contains(leaf) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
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
