//! Finds the API server as kubectl and the stock controller do.

use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use mooring_input::{Diagnostic, MIB, Source, read_limited, yaml};
use secrecy::ExposeSecret;

const KUBECONFIG_SIZE_LIMIT: usize = 16 * MIB;
const TOKEN_SIZE_LIMIT: usize = MIB;

#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    /// Without it: `$KUBECONFIG`, else `~/.kube/config`, else the pod's ServiceAccount.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Replaces the API server's URL.
    pub master: Option<String>,
    /// `None` leaves the pace to the API server's own flow control.
    pub qps: Option<f64>,
    pub burst: u32,
    /// Refuse every write.
    pub dry_run: bool,
}

pub(super) async fn load(options: &ClusterOptions) -> Result<Config, Diagnostic> {
    let master = options.master.as_deref().map(parse_master).transpose()?;
    let mut config = match (&kubeconfig_paths(options)[..], &master) {
        ([], Some(master)) => Config::incluster().unwrap_or_else(|_| Config::new(master.clone())),
        ([], None) => Config::incluster().map_err(|_| {
            let fix = "pass --kubeconfig, set KUBECONFIG, or run in a pod with its ServiceAccount token mounted";
            Diagnostic::new("kubeconfig", "none was found, and there are no in-cluster credentials", fix)
        })?,
        (paths, _) => from_files(paths, options.context.clone()).await?,
    };
    if let Some(master) = master {
        config.cluster_url = master;
    }
    Ok(finish(config))
}

pub(super) fn finish(mut config: Config) -> Config {
    // Retries are ours, so that each one checks that this replica still leads.
    config.default_retry = false;
    let agent = http::HeaderValue::from_static(concat!("mooring/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    config
}

pub(super) fn client(config: Config) -> Result<kube::Client, Diagnostic> {
    kube::Client::try_from(config).map_err(|error| {
        let problem = format!("it cannot be used: {}", super::ApiError::from_kube(&error));
        Diagnostic::new("kubeconfig", problem, "check that kubectl works with it")
    })
}

impl super::Cluster {
    /// The same cluster through connections that no other clone can keep busy.
    pub(crate) fn with_own_connections(self) -> Self {
        // The same config has given a client before, and sharing that one is only slower.
        Self { client: client(Config::clone(&self.config)).unwrap_or_else(|_| self.client.clone()), ..self }
    }
}

fn parse_master(text: &str) -> Result<http::Uri, Diagnostic> {
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    url.parse().map_err(|_| Diagnostic::new("--master", "it is not a URL", "write https://HOST:PORT"))
}

fn kubeconfig_paths(options: &ClusterOptions) -> Vec<PathBuf> {
    if let Some(path) = &options.kubeconfig {
        return vec![path.clone()];
    }
    let listed: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    listed.into_iter().filter(|path| path.exists()).collect()
}

async fn from_files(paths: &[PathBuf], context: Option<String>) -> Result<Config, Diagnostic> {
    let name = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let unusable = |error: KubeconfigError| {
        Diagnostic::new(&name, error.to_string(), "check that kubectl works with it, and the context's name")
    };
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged = merged.merge(read(path)?).map_err(unusable)?;
    }
    let options = KubeConfigOptions { context, ..Default::default() };
    let mut config = Config::from_custom_kubeconfig(merged, &options).await.map_err(unusable)?;
    tidy_token(&mut config.auth_info, &name)?;
    Ok(config)
}

/// As in client-go, a token file wins over a token, and a final line break is not part of either. kube sends the text
/// as it is, and panics on a token that no header can hold.
fn tidy_token(auth: &mut AuthInfo, kubeconfig: &str) -> Result<(), Diagnostic> {
    if let Some(path) = auth.token_file.clone() {
        match read_limited(Path::new(&path), TOKEN_SIZE_LIMIT) {
            Ok(bytes) if bytes.iter().all(u8::is_ascii_graphic) => auth.token = None,
            Ok(bytes) => {
                tracing::warn!(
                    "{path} holds more than the bare token, so it is read only once. \
                     Fix: if the token is rotated, write it with no line break"
                );
                auth.token = Some(Source::new(path, bytes).text().into());
            }
            Err(_) if auth.token.is_some() => {}
            Err(error) => return Err(error),
        }
    }
    auth.token = auth.token.take().map(|token| token.expose_secret().trim().into());
    if auth.token.as_ref().is_some_and(|token| token.expose_secret().contains(char::is_control)) {
        let problem = "the user's token has a line break or a control character inside";
        return Err(Diagnostic::new(kubeconfig, problem, "write it on one line"));
    }
    Ok(())
}

/// kube's own parse errors quote the lines around the fault, tokens included, so ours are shown instead.
fn read(path: &Path) -> Result<Kubeconfig, Diagnostic> {
    let source = Source::read(path, KUBECONFIG_SIZE_LIMIT)?;
    yaml::Node::parse(&source)?;
    // Only `read_from` resolves relative paths, but it cannot read a pipe twice or a file in another encoding.
    let from_disk = path.is_file().then(|| Kubeconfig::read_from(path).ok()).flatten();
    from_disk
        .or_else(|| Kubeconfig::from_yaml(source.text()).ok())
        .ok_or_else(|| source.error("it is not a kubeconfig", "check that kubectl works with it"))
}
