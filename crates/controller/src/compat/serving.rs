//! The HTTPS endpoint: health and metrics.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use mooring_cloud::ReadFiles;
use mooring_input::Diagnostic;
use tokio::sync::watch;

use super::cluster::Cluster;
use super::forward::Forward;
use super::metrics::Metrics;

pub struct AccessSettings {
    /// Paths that anyone may read. A final `*` stands for any ending.
    pub open_paths: Vec<String>,
    pub authenticator: Cluster,
    pub authorizer: Cluster,
    /// Whether client certificates are checked against the cluster's CA when no file gives one.
    pub look_up_client_ca: bool,
    pub token_ttl: Duration,
    pub allowed_ttl: Duration,
    pub denied_ttl: Duration,
}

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
pub struct Tls(mooring_k8s::Tls);

impl TlsSettings {
    pub fn load(&self, files: &ReadFiles) -> Result<Tls, Diagnostic> {
        let convert = |SniCertificate { cert, key, names }| mooring_k8s::SniCertificate { cert, key, names };
        let settings = mooring_k8s::TlsSettings {
            pair: self.pair.clone(),
            cert_dir: self.cert_dir.clone(),
            sni: self.sni.iter().cloned().map(convert).collect(),
            client_ca: self.client_ca.clone(),
            tls13_only: self.tls13_only,
            cipher_suites: self.cipher_suites.clone(),
            curves: self.curves.clone(),
        };
        settings.load(files).map(Tls)
    }
}

pub struct Listener(mooring_k8s::Listener);

impl Listener {
    pub fn bind(address: SocketAddr, share_port: bool) -> io::Result<Self> {
        mooring_k8s::Listener::bind(address, share_port).map(Self)
    }
}

pub struct Server {
    server: mooring_k8s::Server,
    tls: Forward<Tls, mooring_k8s::Tls>,
}

impl Server {
    pub fn new(
        access: AccessSettings,
        tls: watch::Receiver<Tls>,
        metrics: Arc<Metrics>,
        ready: Arc<AtomicBool>,
    ) -> Self {
        let access = mooring_k8s::AccessSettings {
            open_paths: access.open_paths,
            authenticator: access.authenticator.0,
            authorizer: access.authorizer.0,
            look_up_client_ca: access.look_up_client_ca,
            token_ttl: access.token_ttl,
            allowed_ttl: access.allowed_ttl,
            denied_ttl: access.denied_ttl,
        };
        let tls = Forward::new(tls, |tls| tls.0.clone());
        Self { server: mooring_k8s::Server::new(access, tls.subscribe(), metrics.process.clone(), ready), tls }
    }

    /// Serves until the future is dropped.
    pub async fn run(self, listener: Listener) {
        tokio::join!(self.tls.run(), self.server.run(listener.0));
    }
}
