//! The stock flags of the HTTPS endpoint, and its start.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{bail, ensure};
use mooring_input::{Diagnostic, split_list};
use mooring_k8s::{AccessSettings, Cluster, ClusterOptions, Listener, Metrics, Server, SniCertificate, TlsSettings};

use super::reload::Reloader;
use crate::cli::shared::non_empty;
use crate::cli::values::{self, GoFlag};

const STOCK_PORT: u16 = 10258;

#[derive(clap::Args)]
#[command(next_help_heading = "Health and metrics")]
pub struct ServingFlags {
    /// The address to serve HTTPS on [default: 0.0.0.0, which covers IPv6 too]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,

    /// The port to serve HTTPS on, or 0 for none [default: 10258, and none in a dry run]
    #[arg(long, value_name = "PORT")]
    secure_port: Option<u16>,

    /// The old flag for the address, which counts if --bind-address is not given
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,

    /// The old flag for plain HTTP, which must be 0
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,

    /// Let other processes bind the same port
    #[arg(long, go_bool = false)]
    permit_port_sharing: bool,

    /// The serving certificate and its chain [default: self-signed]
    #[arg(long, value_name = "FILE")]
    tls_cert_file: Option<String>,

    /// The key of --tls-cert-file
    #[arg(long, value_name = "FILE")]
    tls_private_key_file: Option<String>,

    /// Where cloud-controller-manager.crt and .key are found, or a self-signed pair is kept
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<String>,

    /// A further certificate, for the names that follow or for its own
    #[arg(long, value_name = "CERT,KEY[:NAMES]", value_parser = sni_certificate)]
    tls_sni_cert_key: Vec<SniCertificate>,

    /// VersionTLS12 or VersionTLS13. Older versions are never offered
    #[arg(long, value_name = "VERSION")]
    tls_min_version: Option<String>,

    /// The TLS 1.2 cipher suites to allow, in Go's names
    #[arg(long, value_name = "LIST")]
    tls_cipher_suites: Vec<String>,

    /// The key exchanges to allow: 29 (X25519), 23 (P-256), 24 (P-384)
    #[arg(long, value_name = "LIST")]
    tls_curve_preferences: Vec<String>,

    /// The authority for client certificates [default: the cluster's]
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<String>,

    /// Do not look up the cluster's authority for client certificates
    #[arg(long, go_bool = false)]
    authentication_skip_lookup: bool,

    /// The cluster that reviews tokens [default: the pod's, else that of --kubeconfig]
    #[arg(long, value_name = "FILE")]
    authentication_kubeconfig: Option<String>,

    /// The cluster that reviews access [default: the pod's, else that of --kubeconfig]
    #[arg(long, value_name = "FILE")]
    authorization_kubeconfig: Option<String>,

    /// Paths that anyone may read. A final * stands for any ending
    #[arg(long, value_name = "LIST", default_value = "/healthz,/readyz,/livez")]
    authorization_always_allow_paths: Vec<String>,

    /// How long the review of a token is remembered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    authentication_token_webhook_cache_ttl: Duration,

    /// How long a grant of access is remembered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    authorization_webhook_cache_authorized_ttl: Duration,

    /// How long a denial of access is remembered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    authorization_webhook_cache_unauthorized_ttl: Duration,
}

fn sni_certificate(text: &str) -> Result<SniCertificate, &'static str> {
    let (files, names) = text.split_once(':').unwrap_or((text, ""));
    match split_list(files).collect::<Vec<_>>()[..] {
        [cert, key] => Ok(SniCertificate {
            cert: cert.into(),
            key: key.into(),
            names: split_list(names).map(Into::into).collect(),
        }),
        _ => Err("write CERT,KEY or CERT,KEY:NAME,NAME"),
    }
}

fn items(lists: &[String]) -> Vec<String> {
    lists.iter().flat_map(|list| split_list(list)).map(str::to_owned).collect()
}

impl ServingFlags {
    /// Checks the flags, whether or not anything is served.
    pub fn tls_settings(&self) -> anyhow::Result<TlsSettings> {
        ensure!(
            self.port.unwrap_or(0) == 0,
            "--port: Mooring serves no plain HTTP. Fix: leave the flag out, and point probes at HTTPS on --secure-port"
        );
        for path in items(&self.authorization_always_allow_paths) {
            ensure!(
                !path.strip_suffix('*').unwrap_or(&path).contains('*'),
                "--authorization-always-allow-paths: {path:?} has a * inside. Fix: put it only at the end"
            );
        }
        let pair = match (non_empty(self.tls_cert_file.as_deref()), non_empty(self.tls_private_key_file.as_deref())) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => bail!("--tls-cert-file and --tls-private-key-file belong together. Fix: give both, or neither"),
        };
        let tls13_only = match self.tls_min_version.as_deref().unwrap_or_default().to_ascii_lowercase().as_str() {
            "" | "versiontls10" | "versiontls11" | "versiontls12" => false,
            "versiontls13" => true,
            _ => bail!("--tls-min-version: the version is unknown. Fix: write VersionTLS12 or VersionTLS13"),
        };
        Ok(TlsSettings {
            pair,
            cert_dir: non_empty(self.cert_dir.as_deref()),
            sni: self.tls_sni_cert_key.clone(),
            client_ca: non_empty(self.client_ca_file.as_deref()),
            tls13_only,
            cipher_suites: items(&self.tls_cipher_suites),
            curves: items(&self.tls_curve_preferences),
        })
    }

    /// Binds the port, and gives the future that serves it. `None` if nothing is to be served.
    pub async fn start(
        &self,
        cluster: &Cluster,
        options: &ClusterOptions,
        metrics: &Arc<Metrics>,
        ready: Arc<AtomicBool>,
    ) -> anyhow::Result<Option<impl Future<Output = ()>>> {
        // A dry run must not take the port from the live controller of the same host.
        let port = self.secure_port.unwrap_or(if options.dry_run { 0 } else { STOCK_PORT });
        if port == 0 {
            return Ok(None);
        }
        let settings = self.tls_settings()?;
        let tls = Reloader::new("tls", metrics, move |files| settings.load(files)).await?;
        let access = AccessSettings {
            open_paths: items(&self.authorization_always_allow_paths),
            authenticator: reviewer(self.authentication_kubeconfig.as_deref(), cluster, options).await?,
            authorizer: reviewer(self.authorization_kubeconfig.as_deref(), cluster, options).await?,
            look_up_client_ca: !self.authentication_skip_lookup,
            token_ttl: self.authentication_token_webhook_cache_ttl,
            allowed_ttl: self.authorization_webhook_cache_authorized_ttl,
            denied_ttl: self.authorization_webhook_cache_unauthorized_ttl,
        };
        let address = SocketAddr::new(self.bind_address.or(self.address).unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port);
        let listener = match Listener::bind(address, self.permit_port_sharing && !options.dry_run) {
            Ok(listener) => listener,
            Err(error) if options.dry_run => {
                tracing::warn!("This dry run serves no health or metrics, since {address} cannot be bound: {error}");
                return Ok(None);
            }
            Err(error) => bail!(
                "cannot serve on {address}: {error}. Fix: choose another --secure-port or --bind-address; \
                 a stock controller on the same host takes {STOCK_PORT} too"
            ),
        };
        tracing::info!(%address, "Serving health and metrics");
        let server = Server::new(access, tls.subscribe(), metrics.clone(), ready);
        Ok(Some(async move {
            tokio::join!(server.run(listener), tls.follow(async |_| {}));
        }))
    }
}

/// The cluster that reviews callers: that of its own flag, else the pod's, else that of `--kubeconfig`.
async fn reviewer(flag: Option<&str>, cluster: &Cluster, options: &ClusterOptions) -> Result<Cluster, Diagnostic> {
    if let Some(path) = non_empty(flag) {
        return Cluster::connect(&ClusterOptions { kubeconfig: Some(path), ..ClusterOptions::default() }).await;
    }
    // With a hosted control plane, `--kubeconfig` names the guest cluster, while scrapers have the host cluster's tokens.
    if options.kubeconfig.is_some()
        && let Some(host_cluster) = Cluster::of_this_pod()
    {
        return Ok(host_cluster);
    }
    Ok(cluster.clone())
}
