//! The serving certificates, and the stock flags that narrow what TLS may agree on.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mooring_cloud::ReadFiles;
use mooring_input::{Diagnostic, MIB, Source};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite};

use super::peer::{ClientCa, ProofOfKey};

const PEM_LIMIT: usize = 4 * MIB;
/// The stock controller's name for the pair in `--cert-dir`.
const PAIR_NAME: &str = "cloud-controller-manager";

#[derive(Default)]
pub struct TlsSettings {
    /// The certificate's file and the key's.
    pub pair: Option<(PathBuf, PathBuf)>,
    /// Without `pair`: where a pair is found, or a self-signed one is kept.
    pub cert_dir: Option<PathBuf>,
    pub sni: Vec<SniCertificate>,
    pub client_ca: Option<PathBuf>,
    pub tls13_only: bool,
    /// In Go's names. Empty means all.
    pub cipher_suites: Vec<String>,
    /// By IANA number or by name. Empty means all.
    pub curves: Vec<String>,
}

#[derive(Clone)]
pub struct SniCertificate {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// Empty means those of the certificate.
    pub names: Vec<String>,
}

/// What the settings and their files amount to.
#[derive(Clone)]
pub struct Tls {
    pub(super) config: Arc<ServerConfig>,
    pub(super) client_ca: Option<ClientCa>,
}

impl TlsSettings {
    pub fn load(&self, files: &ReadFiles) -> Result<Tls, Diagnostic> {
        let crypto = Arc::new(self.crypto()?);
        let read_pair =
            |cert: &Path, key: &Path| certified(&files.read(cert, PEM_LIMIT)?, &files.read(key, PEM_LIMIT)?, &crypto);
        let kept = self.cert_dir.as_ref().map(|dir| ["crt", "key"].map(|end| dir.join(format!("{PAIR_NAME}.{end}"))));
        let default = match (&self.pair, &kept) {
            (Some((cert, key)), _) => read_pair(cert, key)?,
            (None, Some([cert, key])) if cert.exists() || key.exists() => read_pair(cert, key)?,
            (None, _) => self_signed(kept.as_ref(), &crypto)?,
        };
        let named = self.sni.iter().map(|sni| Ok((sni.names.clone(), read_pair(&sni.cert, &sni.key)?)));
        let mut named = named.collect::<Result<Vec<_>, Diagnostic>>()?;
        named.sort_by_key(|(names, _)| names.is_empty());

        let client_ca = self.client_ca.as_ref().map(|path| {
            let source = files.read(path, PEM_LIMIT)?;
            ClientCa::from_pem(source.text()).ok_or_else(|| no_certificate(&source))
        });
        let tls12_suites = || crypto.cipher_suites.iter().filter(|suite| suite.tls13().is_none());
        let has_tls12 = !self.tls13_only && tls12_suites().next().is_some();
        if has_tls12 && !tls12_suites().any(|suite| suite.usable_for_signature_algorithm(default.key.algorithm())) {
            tracing::warn!(
                "No suite of --tls-cipher-suites fits the serving certificate's key, so clients need TLS 1.3"
            );
        }
        let mut config = ServerConfig::builder_with_provider(crypto.clone())
            .with_protocol_versions(&[&TLS13, &TLS12][..1 + usize::from(has_tls12)])
            .map_err(|error| Diagnostic::new("TLS", error.to_string(), "widen the --tls flags"))?
            .with_client_cert_verifier(Arc::new(ProofOfKey(crypto.signature_verification_algorithms)))
            .with_cert_resolver(Arc::new(Certificates { named, default }));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Tls { config: Arc::new(config), client_ca: client_ca.transpose()? })
    }

    fn crypto(&self) -> Result<CryptoProvider, Diagnostic> {
        let mut crypto = mooring_cloud::crypto_provider();
        let suites = narrow("--tls-cipher-suites", &self.cipher_suites, &crypto.cipher_suites, suite_names)?;
        // As in Go, the list does not bind TLS 1.3.
        crypto.cipher_suites.retain(|suite| suite.tls13().is_some() || suites.contains(suite));
        crypto.kx_groups = narrow("--tls-curve-preferences", &self.curves, &crypto.kx_groups, |group| {
            let name = format!("{:?}", group.name());
            let go_name = name.replace("secp", "CurveP").replace("r1", "");
            vec![u16::from(group.name()).to_string(), name, go_name]
        })?;
        Ok(crypto)
    }
}

/// Those of `offered` that `wanted` names. Leaving out one that we lack only makes the endpoint stricter.
fn narrow<T: Copy>(
    flag: &str,
    wanted: &[String],
    offered: &[T],
    names: impl Fn(&T) -> Vec<String>,
) -> Result<Vec<T>, Diagnostic> {
    if wanted.is_empty() {
        return Ok(offered.to_vec());
    }
    let is_called = |item: &T, name: &String| names(item).iter().any(|known| known.eq_ignore_ascii_case(name));
    let chosen: Vec<T> =
        offered.iter().filter(|item| wanted.iter().any(|name| is_called(item, name))).copied().collect();
    if chosen.is_empty() {
        let choices: Vec<String> = offered.iter().map(|item| names(item).swap_remove(0)).collect();
        return Err(Diagnostic::new(
            flag,
            "Mooring offers none of these",
            format!("add one of {}", choices.join(", ")),
        ));
    }
    let lacking = wanted.iter().filter(|name| !offered.iter().any(|item| is_called(item, name)));
    let lacking: Vec<&str> = lacking.map(String::as_str).collect();
    if !lacking.is_empty() {
        tracing::warn!("{flag}: Mooring does not offer {}, and uses the others", lacking.join(", "));
    }
    Ok(chosen)
}

fn suite_names(suite: &SupportedCipherSuite) -> Vec<String> {
    let name = format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
    let older = name.replace("POLY1305_SHA256", "POLY1305");
    vec![name, older]
}

fn no_certificate(source: &Source) -> Diagnostic {
    source.error("it holds no whole PEM certificate", "give a file with a -----BEGIN CERTIFICATE----- block")
}

fn certified(cert: &Source, key: &Source, crypto: &CryptoProvider) -> Result<Arc<CertifiedKey>, Diagnostic> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(cert.text().as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| no_certificate(cert))?;
    let private = PrivateKeyDer::from_pem_slice(key.text().as_bytes())
        .map_err(|_| key.error("it holds no PEM private key", "give a key that is not encrypted"))?;
    CertifiedKey::from_der(chain, private, crypto).map(Arc::new).map_err(|error| {
        let fix = "give that certificate's own key: RSA of 2048 bits or more, P-256, P-384 or Ed25519";
        key.error(format!("the key cannot be used with {}: {error}", cert.name()), fix)
    })
}

fn self_signed(keep_at: Option<&[PathBuf; 2]>, crypto: &CryptoProvider) -> Result<Arc<CertifiedKey>, Diagnostic> {
    let made = rcgen::generate_simple_self_signed(["localhost", "127.0.0.1", "::1"].map(String::from))
        .map_err(|error| Diagnostic::new("TLS", error.to_string(), "pass --tls-cert-file"))?;
    let (cert, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    if let Some([cert_path, key_path]) = keep_at
        && let Err(error) = create(key_path, &key, 0o600).and_then(|()| create(cert_path, &cert, 0o644))
    {
        tracing::warn!("The self-signed certificate cannot be kept in --cert-dir, so it stays in memory: {error}");
    }
    certified(&Source::new("the self-signed certificate", cert), &Source::new("its key", key), crypto)
}

fn create(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}

#[derive(Debug)]
struct Certificates {
    named: Vec<(Vec<String>, Arc<CertifiedKey>)>,
    default: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let named =
            hello.server_name().and_then(|host| self.named.iter().find(|(names, key)| serves(names, key, host)));
        Some(named.map_or(&self.default, |(_, key)| key).clone())
    }
}

fn serves(names: &[String], key: &CertifiedKey, host: &str) -> bool {
    if names.is_empty() {
        let leaf = key.cert.first().and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
        let both = leaf.zip(ServerName::try_from(host).ok());
        return both.is_some_and(|(leaf, host)| rustls::client::verify_server_name(&leaf, &host).is_ok());
    }
    let wildcard = format!("*.{}", host.split_once('.').unwrap_or_default().1);
    names.iter().any(|name| name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(&wildcard))
}
