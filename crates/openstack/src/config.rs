//! Reads `cloud.conf`, and the `clouds.yaml` that it may point to.

mod clouds;
mod credentials;
mod foreign;
mod global;
mod layout;
mod networking;
#[cfg(test)]
mod tests;

use std::time::Duration;

use mooring_cloud::{Context, TlsOptions};
use mooring_input::{Diagnostic, Source, gcfg, parse_bool, parse_duration};

pub(crate) use credentials::{Credentials, Domain, Identity, Scope, User};
use global::{FILE_LIMIT, Global};
pub(crate) use networking::Networking;

use crate::provider_id::parse_uuid;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The `--cloud-config` file.
pub(crate) struct ConfigFile {
    source: Source,
    /// Empty if the file is a `clouds.yaml`.
    pub ini: gcfg::Config,
    is_clouds_yaml: bool,
}

/// How to reach the cloud. It has no `Debug`, as it holds secrets.
pub(crate) struct Connection {
    pub credentials: Credentials,
    pub region: Option<String>,
    /// `public`, `internal` or `admin`.
    pub interface: &'static str,
    pub tls: TlsOptions,
    pub timeout: Duration,
}

impl ConfigFile {
    pub fn read(context: &Context) -> Result<Option<Self>, Diagnostic> {
        let Some(source) = context.read_config(FILE_LIMIT)? else { return Ok(None) };
        let is_clouds_yaml = clouds::is_clouds_yaml(&source);
        let ini = match is_clouds_yaml {
            true => gcfg::Config::parse(&Source::new(source.name(), ""))?,
            false => gcfg::Config::parse(&source)?,
        };
        Ok(Some(Self { source, ini, is_clouds_yaml }))
    }

    pub fn require(context: &Context) -> Result<Self, Diagnostic> {
        Self::read(context)?.ok_or_else(|| {
            Diagnostic::new("--cloud-config", "OpenStack needs a config file", "give a cloud.conf or a clouds.yaml")
        })
    }

    /// The region as `cloud.conf` itself gives it.
    pub fn region(&self) -> Result<Option<String>, Diagnostic> {
        Ok(Global::read(&self.source, &self.ini, &mut Vec::new())?.text("region").map(str::to_owned))
    }

    pub fn networking(&self, warnings: &mut Vec<Diagnostic>) -> Result<Networking, Diagnostic> {
        warnings.extend(layout::check(&self.ini));
        self.ini.section("Networking").map_or(Ok(Networking::default()), |section| Networking::read(section, warnings))
    }

    pub fn connection(&self, context: &Context, warnings: &mut Vec<Diagnostic>) -> Result<Connection, Diagnostic> {
        let mut global = Global::read(&self.source, &self.ini, warnings)?;
        clouds::merge_into(&mut global, self.is_clouds_yaml.then_some(&self.source), context, warnings)?;
        Ok(Connection {
            credentials: Credentials::choose(&global, warnings)?,
            region: global.text("region").map(str::to_owned),
            interface: interface(&global)?,
            tls: tls(&global, context, warnings)?,
            timeout: self.timeout(warnings)?,
        })
    }

    fn timeout(&self, warnings: &mut Vec<Diagnostic>) -> Result<Duration, Diagnostic> {
        let entry = self.ini.section("Metadata").and_then(|metadata| metadata.get("request-timeout"));
        let Some(entry) = entry else { return Ok(DEFAULT_TIMEOUT) };
        // The stock controller takes a negative duration as no limit.
        if entry.text()?.strip_prefix('-').and_then(parse_duration).is_some() {
            let problem = format!("request-timeout is negative, so it is taken as {DEFAULT_TIMEOUT:?}");
            warnings.push(entry.error(problem, "write a duration such as 2m, or remove the line"));
            return Ok(DEFAULT_TIMEOUT);
        }
        let timeout = entry.duration()?;
        Ok(if timeout.is_zero() { DEFAULT_TIMEOUT } else { timeout })
    }
}

pub(crate) fn has_router(ini: &gcfg::Config) -> Result<bool, Diagnostic> {
    Ok(router_entry(ini)?.is_some())
}

pub(crate) fn router_id(ini: &gcfg::Config) -> Result<Option<String>, Diagnostic> {
    let Some(entry) = router_entry(ini)? else { return Ok(None) };
    let invalid = || entry.error("router-id is not an id", "write one, as `openstack router list` shows it");
    Ok(Some(parse_uuid(mooring_input::unquote(entry.text()?)).ok_or_else(invalid)?.to_string()))
}

fn router_entry(ini: &gcfg::Config) -> Result<Option<&gcfg::Entry>, Diagnostic> {
    let Some(entry) = ini.section("Route").and_then(|route| route.get("router-id")) else { return Ok(None) };
    Ok((!entry.text()?.is_empty()).then_some(entry))
}

fn interface(global: &Global) -> Result<&'static str, Diagnostic> {
    let Some(setting) = global.get("os-endpoint-type") else { return Ok("public") };
    let typed = setting.value.to_ascii_lowercase();
    let known = ["public", "internal", "admin"].into_iter().find(|name| *name == typed.trim_end_matches("url"));
    known.ok_or_else(|| setting.error("the endpoint type is not known", "write public, internal or admin"))
}

fn tls(global: &Global, context: &Context, warnings: &mut Vec<Diagnostic>) -> Result<TlsOptions, Diagnostic> {
    let read = |key| global.get(key).map(|setting| setting.read_file(context)).transpose();
    let inline = || global.get("ca-file-contents").map(|setting| Source::new(setting.place(), &setting.value));
    let identity = match (global.get("cert-file"), global.get("key-file")) {
        (Some(lone), None) | (None, Some(lone)) => {
            warnings.push(lone.error("no client certificate is used", "set both the certificate and its key"));
            None
        }
        _ => read("cert-file")?.zip(read("key-file")?),
    };
    let insecure = is_insecure(global, warnings);
    Ok(TlsOptions { ca: read("ca-file")?.or_else(inline), identity, insecure, thumbprint: None })
}

fn is_insecure(global: &Global, warnings: &mut Vec<Diagnostic>) -> bool {
    let Some(setting) = global.get("tls-insecure") else { return false };
    let (problem, fix) = match parse_bool(&setting.value) {
        Some(false) => return false,
        Some(true) => ("the cloud's certificates are not checked", "set a CA file, then remove this line"),
        // The stock controller takes any text here.
        None => ("the value of tls-insecure is not valid, so certificates are checked", "remove this line"),
    };
    warnings.push(setting.error(problem, fix));
    parse_bool(&setting.value) == Some(true)
}
