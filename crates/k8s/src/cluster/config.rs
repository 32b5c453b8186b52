//! Finds the API server as kubectl and the stock controller do.
//!
//! kube's `Config::infer` differs from them. It fails on a `KUBECONFIG` that lists a missing file, and after any fault
//! in a kubeconfig it turns to the pod's own cluster without a word.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use mooring_cloud::ProxyRules;
use mooring_input::{Diagnostic, MIB, Source, yaml};
use secrecy::ExposeSecret;

use super::credentials::{authorities, tidy_token};

const KUBECONFIG_SIZE_LIMIT: usize = 16 * MIB;
/// With the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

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

pub(super) fn load(options: &ClusterOptions) -> Result<Config, Diagnostic> {
    let master = options.master.as_deref().map(parse_master).transpose()?;
    let paths = kubeconfig_paths(options);
    let mut config = if paths.is_empty() {
        without_kubeconfig(master.as_ref())?
    } else {
        from_files(&paths, options.context.as_deref())?
    };
    if let Some(master) = master {
        config.cluster_url = master;
    }
    Ok(finish(config))
}

/// The pod's ServiceAccount, or else anonymous calls to `--master`.
fn without_kubeconfig(master: Option<&http::Uri>) -> Result<Config, Diagnostic> {
    match (Config::incluster(), master) {
        (Ok(config), _) => Ok(config),
        (Err(_), Some(master)) => Ok(Config::new(master.clone())),
        (Err(_), None) => {
            let fix = "pass --kubeconfig, set KUBECONFIG, or run in a pod with its ServiceAccount token mounted";
            Err(Diagnostic::new("kubeconfig", "none was found, and there are no in-cluster credentials", fix))
        }
    }
}

/// Adds the settings that hold wherever the config came from.
pub(super) fn finish(mut config: Config) -> Config {
    let env = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    config.proxy_url = proxy(&config, &env.collect());
    if let Some(host) = config.proxy_url.as_ref().and_then(http::Uri::host) {
        tracing::info!("Calls to the API server go through the proxy {host}");
    }
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // Retries are ours, so that each one checks that this replica still leads.
    config.default_retry = false;
    let agent = http::HeaderValue::from_static(concat!("mooring/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    config
}

/// As in client-go: the kubeconfig's `proxy-url` whatever `NO_PROXY` says, and else the variables, in a pod too.
fn proxy(config: &Config, env: &BTreeMap<String, String>) -> Option<http::Uri> {
    let from_env = || ProxyRules::from_env(env).proxy_for(&config.cluster_url.to_string())?.as_str().parse().ok();
    config.proxy_url.clone().or_else(from_env)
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

/// kube can make a `Config` of a kubeconfig too, but it reads the proxy variables by rules of its own, fails on a
/// `NO_PROXY` that Go takes, and forgets which file the CA came from.
fn from_files(paths: &[PathBuf], context: Option<&str>) -> Result<Config, Diagnostic> {
    let name = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let unusable = |error: KubeconfigError| {
        Diagnostic::new(&name, error.to_string(), "check that kubectl works with it, and the context's name")
    };
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged = merged.merge(read(path)?).map_err(unusable)?;
    }
    let (cluster, mut user) = select(merged, context).map_err(unusable)?;
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into().map_err(unusable)?);
    }
    if let Some(token) = user.token.take() {
        let token = tidy_token(token.expose_secret(), &name)?;
        user.token = Some(token).filter(|token| !token.expose_secret().is_empty());
    }

    let server = non_empty(&cluster.server).ok_or(KubeconfigError::MissingClusterUrl).map_err(unusable)?;
    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl).map_err(unusable)?);
    config.auth_info = user;
    config.proxy_url = non_empty(&cluster.proxy_url).map(|url| parse_proxy_url(url, &name)).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    if !config.accept_invalid_certs {
        match non_empty(&cluster.certificate_authority_data) {
            Some(data) => config.root_cert = Some(decode_authorities(data, &name)?),
            None => config.root_cert_file = non_empty(&cluster.certificate_authority).map(PathBuf::from),
        }
    }
    Ok(config)
}

/// The cluster and user of a context. As in client-go, a user that is not there is anonymous.
fn select(file: Kubeconfig, context: Option<&str>) -> Result<(Cluster, AuthInfo), KubeconfigError> {
    let name = context.or(file.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = file.contexts.into_iter().find(|each| each.name == name).and_then(|each| each.context);
    let context = context.ok_or_else(|| KubeconfigError::LoadContext(name.to_owned()))?;
    let user = file.auth_infos.into_iter().find(|each| Some(&each.name) == context.user.as_ref());
    let cluster = file.clusters.into_iter().find(|each| each.name == context.cluster).and_then(|each| each.cluster);
    let cluster = cluster.ok_or(KubeconfigError::LoadClusterOfContext(context.cluster))?;
    Ok((cluster, user.and_then(|each| each.auth_info).unwrap_or_default()))
}

fn non_empty(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|text| !text.is_empty())
}

/// The error does not quote the URL, which may hold a password.
fn parse_proxy_url(text: &str, kubeconfig: &str) -> Result<http::Uri, Diagnostic> {
    let is_supported = |url: &http::Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    text.parse().ok().filter(is_supported).ok_or_else(|| {
        let fix = "write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT";
        Diagnostic::new(kubeconfig, "its proxy-url is not a proxy's URL", fix)
    })
}

fn decode_authorities(data: &str, kubeconfig: &str) -> Result<Vec<Vec<u8>>, Diagnostic> {
    let bundle = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).map_err(|_| {
        Diagnostic::new(kubeconfig, "its certificate-authority-data is not base64", "check that kubectl works with it")
    })?;
    authorities(&Source::new(kubeconfig, bundle))
}

/// kube's own parse errors quote the lines around the fault, tokens included, so ours are shown instead.
fn read(path: &Path) -> Result<Kubeconfig, Diagnostic> {
    let source = Source::read(path, KUBECONFIG_SIZE_LIMIT)?;
    yaml::Node::parse(&source)?;
    // Only `read_from` resolves relative paths, but it cannot read a pipe twice or a file in another encoding.
    if path.is_file()
        && let Ok(kubeconfig) = Kubeconfig::read_from(path)
    {
        return Ok(kubeconfig);
    }
    Kubeconfig::from_yaml(source.text())
        .map_err(|_| source.error("it is not a kubeconfig", "check that kubectl works with it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxy_url_wins_and_the_variables_apply_without_it() {
        // The first is what a pod is given.
        for (server, proxy_url, no_proxy, wanted) in [
            ("https://10.96.0.1:443", None, "", Some("variable")),
            ("https://10.96.0.1:443", None, "10.96.0.0/12,", None),
            ("https://127.0.0.1:6443", None, "", None),
            ("https://api.example:6443", Some("http://file"), "*", Some("file")),
            ("https://127.0.0.1:6443", Some("socks5://file:1080"), "", Some("file")),
        ] {
            let mut config = Config::new(server.parse().unwrap());
            config.proxy_url = proxy_url.map(|url| parse_proxy_url(url, "kubeconfig").unwrap());
            let env = [("HTTPS_PROXY", "variable:3128"), ("NO_PROXY", no_proxy)];
            let chosen = proxy(&config, &env.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
            assert_eq!(chosen.as_ref().and_then(http::Uri::host), wanted, "{server} {no_proxy}");
        }
        let refusal = parse_proxy_url("ftp://user:SECRET@file", "kubeconfig").unwrap_err().to_string();
        assert!(refusal.contains("proxy-url") && !refusal.contains("SECRET"), "{refusal}");
    }
}
