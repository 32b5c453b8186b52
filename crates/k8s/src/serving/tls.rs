//! The serving certificates, and the stock flags that narrow what TLS may agree on.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mooring_cloud::ReadFiles;
use mooring_input::{Diagnostic, MIB, Source};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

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
        let default = self.default_certificate(files, &crypto)?;
        let named = self.named_certificates(files, &crypto)?;
        let versions = self.versions(&crypto, &default);
        let mut config = ServerConfig::builder_with_provider(crypto.clone())
            .with_protocol_versions(&versions)
            .map_err(|error| Diagnostic::new("TLS", error.to_string(), "widen the --tls flags"))?
            .with_client_cert_verifier(Arc::new(ProofOfKey(crypto.signature_verification_algorithms)))
            .with_cert_resolver(Arc::new(Certificates { named, default }));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let client_ca = self.client_ca.as_deref().map(|path| read_client_ca(files, path)).transpose()?;
        Ok(Tls { config: Arc::new(config), client_ca })
    }

    /// The pair that the flags give, else the one in `--cert-dir`, else a self-signed one.
    fn default_certificate(&self, files: &ReadFiles, crypto: &CryptoProvider) -> Result<Arc<CertifiedKey>, Diagnostic> {
        if let Some((cert, key)) = &self.pair {
            return read_pair(files, cert, key, crypto);
        }
        let Some(dir) = &self.cert_dir else { return self_signed(None, crypto) };
        let cert = dir.join(format!("{PAIR_NAME}.crt"));
        let key = dir.join(format!("{PAIR_NAME}.key"));
        if cert.exists() || key.exists() {
            read_pair(files, &cert, &key, crypto)
        } else {
            self_signed(Some((&cert, &key)), crypto)
        }
    }

    fn named_certificates(&self, files: &ReadFiles, crypto: &CryptoProvider) -> Result<Vec<Named>, Diagnostic> {
        let mut named = Vec::new();
        for sni in &self.sni {
            named.push(Named { names: sni.names.clone(), key: read_pair(files, &sni.cert, &sni.key, crypto)? });
        }
        // Names that a flag gives win over a certificate's own.
        named.sort_by_key(|certificate| certificate.names.is_empty());
        Ok(named)
    }

    fn versions(&self, crypto: &CryptoProvider, default: &CertifiedKey) -> Vec<&'static SupportedProtocolVersion> {
        let tls12_suites: Vec<_> = crypto.cipher_suites.iter().filter(|suite| suite.tls13().is_none()).collect();
        if self.tls13_only || tls12_suites.is_empty() {
            return vec![&TLS13];
        }
        if !tls12_suites.iter().any(|suite| suite.usable_for_signature_algorithm(default.key.algorithm())) {
            tracing::warn!(
                "No suite of --tls-cipher-suites fits the serving certificate's key, so clients need TLS 1.3"
            );
        }
        vec![&TLS13, &TLS12]
    }

    fn crypto(&self) -> Result<CryptoProvider, Diagnostic> {
        let mut crypto = mooring_cloud::crypto_provider();
        let suites = narrow("--tls-cipher-suites", &self.cipher_suites, &crypto.cipher_suites, suite_names)?;
        // As in Go, the list does not bind TLS 1.3.
        crypto.cipher_suites.retain(|suite| suite.tls13().is_some() || suites.contains(suite));
        crypto.kx_groups =
            narrow("--tls-curve-preferences", &self.curves, &crypto.kx_groups, |group| curve_names(*group))?;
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

/// Its name in Go, and the older one that Go still takes.
fn suite_names(suite: &SupportedCipherSuite) -> Vec<String> {
    let name = format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
    let older = name.replace("POLY1305_SHA256", "POLY1305");
    vec![name, older]
}

/// Its IANA number, its name in rustls, and its name in Go.
fn curve_names(group: &dyn SupportedKxGroup) -> Vec<String> {
    let name = format!("{:?}", group.name());
    let go_name = name.replace("secp", "CurveP").replace("r1", "");
    vec![u16::from(group.name()).to_string(), name, go_name]
}

fn read_client_ca(files: &ReadFiles, path: &Path) -> Result<ClientCa, Diagnostic> {
    let source = files.read(path, PEM_LIMIT)?;
    ClientCa::from_pem(source.text()).ok_or_else(|| no_certificate(&source))
}

fn read_pair(
    files: &ReadFiles,
    cert: &Path,
    key: &Path,
    crypto: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, Diagnostic> {
    certified(&files.read(cert, PEM_LIMIT)?, &files.read(key, PEM_LIMIT)?, crypto)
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

fn self_signed(keep_at: Option<(&Path, &Path)>, crypto: &CryptoProvider) -> Result<Arc<CertifiedKey>, Diagnostic> {
    let made = rcgen::generate_simple_self_signed(["localhost", "127.0.0.1", "::1"].map(String::from))
        .map_err(|error| Diagnostic::new("TLS", error.to_string(), "pass --tls-cert-file"))?;
    let (cert, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    if let Some((cert_path, key_path)) = keep_at
        && let Err(error) = create(key_path, &key, 0o600).and_then(|()| create(cert_path, &cert, 0o644))
    {
        tracing::warn!("The self-signed certificate cannot be kept in --cert-dir, so it stays in memory: {error}");
    }
    certified(&Source::new("the self-signed certificate", cert), &Source::new("its key", key), crypto)
}

fn create(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    if let Some(dir) = path.parent() {
        std::fs::create_dir_all(dir)?;
    }
    std::fs::File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}

#[derive(Debug)]
struct Certificates {
    named: Vec<Named>,
    default: Arc<CertifiedKey>,
}

/// A certificate that is chosen by SNI.
#[derive(Debug)]
struct Named {
    /// Empty means those of the certificate.
    names: Vec<String>,
    key: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let named = hello.server_name().and_then(|host| self.named.iter().find(|named| named.serves(host)));
        Some(named.map_or(&self.default, |named| &named.key).clone())
    }
}

impl Named {
    fn serves(&self, host: &str) -> bool {
        if self.names.is_empty() {
            return is_valid_for(&self.key, host);
        }
        let (_, domain) = host.split_once('.').unwrap_or_default();
        let wildcard = format!("*.{domain}");
        self.names.iter().any(|name| name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(&wildcard))
    }
}

fn is_valid_for(key: &CertifiedKey, host: &str) -> bool {
    let Some(Ok(leaf)) = key.cert.first().map(ParsedCertificate::try_from) else { return false };
    ServerName::try_from(host).is_ok_and(|host| rustls::client::verify_server_name(&leaf, &host).is_ok())
}
