//! The stock controller's config, checked and typed.

mod env;
mod file;
mod foreign;
mod routes;
#[cfg(test)]
mod tests;

use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mooring_cloud::{Context, Thumbprint, TlsOptions};
use mooring_core::{Dialect, Family, Rule, Selector, StockRules, parse_range};
use mooring_input::{Diagnostic, MIB, Source, parse_bool, split_list, unquote};

use self::file::*;
use crate::credentials::{Credential, Credentials, Store};

const FILE_LIMIT: usize = MIB;
const CA_LIMIT: usize = 4 * MIB;
const DEFAULT_SECRETS_DIRECTORY: &str = "/etc/cloud/secrets";

pub(crate) struct Config {
    pub vcenters: Vec<VCenterConfig>,
    pub categories: Categories,
    pub allows_deletion: bool,
    pub has_routes: bool,
}

pub(crate) struct VCenterConfig {
    /// Host and port, as in a URL.
    pub authority: String,
    /// Empty means all.
    pub datacenters: Vec<String>,
    /// How often a call is tried when the connection breaks.
    pub tries: u32,
    pub tls: TlsOptions,
    pub credentials: Credentials,
    pub rules: Arc<StockRules>,
}

/// The names of the tag categories that give a VM's zone and region.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Categories {
    pub zone: Option<String>,
    pub region: Option<String>,
}

impl Config {
    pub fn load(context: &Context) -> Result<Self, Diagnostic> {
        context.report_warnings(|warnings| Self::read(context, warnings))
    }

    fn read(context: &Context, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let source = context.read_config(FILE_LIMIT)?;
        let sections = sections(source.as_ref(), context, warnings)?;
        if sections.vcenters.is_empty() {
            let origin = context.config.as_ref().map_or("--cloud-config".into(), |path| path.display().to_string());
            let fix = "give a config file with a [VirtualCenter \"HOST\"] section, or a vcenter: entry in YAML";
            return Err(Diagnostic::new(origin, "no vCenter is configured", fix));
        }
        let vcenters = sections.vcenters.iter().map(|(name, own)| vcenter(context, &sections, name, own, warnings));
        let category = |key| sections.labels.get(key).map(|setting| setting.text.clone());
        Ok(Self {
            vcenters: vcenters.collect::<Result<_, _>>()?,
            categories: Categories { zone: category(ZONE), region: category(REGION) },
            allows_deletion: !context.env.contains_key("SKIP_NODE_DELETION"),
            has_routes: source.as_ref().is_some_and(routes::has_nsx_routes),
        })
    }
}

/// The address keys alone, with the first vCenter's families. Nothing else need be there.
pub(crate) fn address_rules(context: &Context) -> Result<Arc<StockRules>, Diagnostic> {
    let source = context.read_config(FILE_LIMIT)?;
    let sections = context.report_warnings(|warnings| sections(source.as_ref(), context, warnings))?;
    rules(&sections.nodes, sections.vcenters.first().map_or(&sections.global, |(_, own)| own))
}

fn sections(
    source: Option<&Source>,
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Sections, Diagnostic> {
    let mut sections = match source {
        Some(source) => file::read(source, warnings)?,
        None => Sections::default(),
    };
    env::apply(&mut sections, context, warnings);
    Ok(sections)
}

fn vcenter(
    context: &Context,
    sections: &Sections,
    name: &str,
    own: &Section,
    warnings: &mut Vec<Diagnostic>,
) -> Result<VCenterConfig, Diagnostic> {
    let (server, origin) = own.get(SERVER).map_or((name.trim(), &own.origin), |set| (&set.text, &set.origin));
    let host = host(server).ok_or_else(|| {
        let fix = "set server to a host name or address alone, with no scheme or path, and the port in port";
        origin.error("the vCenter's address is not valid", fix)
    })?;
    // Zero is how the stock controller's own types spell "unset".
    let port = parsed(own, PORT, "a number up to 65535", |text| text.parse::<u16>().ok())?.filter(|&port| port > 0);
    let tries = parsed(own, TRIES, "a whole number", |text| text.parse::<u32>().ok())?.filter(|&tries| tries > 0);

    let insecure = |section| parsed(section, INSECURE, "true or false", parse_bool);
    let overruled = |global: &&Setting| global.origin.line.is_some() && parse_bool(&global.text) == Some(true);
    let forced = sections.global.get(INSECURE).filter(overruled);
    if let (Some(global), Some(false)) = (forced, insecure(own)?) {
        let problem = format!("the global {} also turns off certificate checks for {server}", global.name);
        warnings.push(global.origin.error(problem, "set it only on the vCenters that need it"));
    }
    let insecure = forced.is_some() || insecure(own)? == Some(true);
    let ca = own.get(CA_FILE).map(|paths| authorities(context, paths)).transpose()?;
    let thumbprint = match parsed(own, THUMBPRINT, "a SHA-1 or SHA-256 digest in hexadecimal", Thumbprint::parse) {
        Err(unused) if insecure => {
            warnings.push(unused);
            None
        }
        thumbprint => thumbprint?,
    };

    Ok(VCenterConfig {
        authority: format!("{host}:{}", port.unwrap_or(443)),
        datacenters: own.get(DATACENTERS).iter().flat_map(|list| split_list(&list.text)).map(str::to_owned).collect(),
        tries: tries.unwrap_or(3).min(10),
        tls: TlsOptions { ca, thumbprint, insecure, identity: None },
        credentials: credentials(context, &sections.global, own, server)?,
        rules: rules(&sections.nodes, own)?,
    })
}

/// One file, or several with colons between them.
fn authorities(context: &Context, paths: &Setting) -> Result<Source, Diagnostic> {
    if paths.text.contains("-----") {
        return Err(paths.origin.error("the value is not a path", "put the PEM text in a file, and name that file"));
    }
    let mut pem = String::new();
    for path in paths.text.split(':').map(Path::new) {
        let placed = |error| match path.exists() {
            true => error,
            false => (paths.origin)
                .error(format!("{} does not exist", path.display()), "check the path and, in a pod, the volume mount"),
        };
        pem.extend([context.files.read(path, CA_LIMIT).map_err(placed)?.text(), "\n"]);
    }
    Ok(Source::new(&paths.text, pem))
}

/// A host as a URL spells it.
fn host(server: &str) -> Option<String> {
    match server.parse::<Ipv6Addr>() {
        Ok(address) => Some(format!("[{address}]")),
        Err(_) => url::Host::parse(server).ok().map(|host| host.to_string()),
    }
    .filter(|host| host.parse::<http::uri::Authority>().is_ok())
}

fn parsed<T>(
    section: &Section,
    key: Key,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Diagnostic> {
    let invalid = |set: &Setting| {
        set.origin.error(format!("the value of {} is not valid", set.name), format!("write {expected}"))
    };
    section.get(key).map(|setting| parse(unquote(&setting.text)).ok_or_else(|| invalid(setting))).transpose()
}

fn credentials(context: &Context, global: &Section, own: &Section, server: &str) -> Result<Credentials, Diagnostic> {
    let secret = |section: &Section| {
        let (name, namespace) = (section.get(SECRET_NAME)?, section.get(SECRET_NAMESPACE)?);
        Some(Store::Secret { namespace: namespace.text.clone(), name: name.text.clone() })
    };
    let directory = own.get(SECRETS_DIRECTORY).or(global.get(SECRETS_DIRECTORY));
    let directory = directory.map(|path| PathBuf::from(&path.text));
    let directory = directory.or_else(|| Some(PathBuf::from(DEFAULT_SECRETS_DIRECTORY)).filter(|path| path.is_dir()));
    let stores: Vec<Store> = match secret(own) {
        Some(own) => vec![own],
        None => directory.map(Store::Directory).into_iter().chain(secret(global)).collect(),
    };

    let inline = match (own.get(USER), own.get(PASSWORD)) {
        (Some(user), Some(password)) => Some(
            Credential::new(&user.text, &password.text).map_err(|form| user.origin.error(form.problem, form.fix))?,
        ),
        _ => None,
    };
    if inline.is_none() && stores.is_empty() {
        return Err(match own.get(SECRET_NAME).or(global.get(SECRET_NAME)) {
            Some(name) => name.origin.error("the Secret has no namespace", "set secret-namespace (secretNamespace)"),
            None => own.origin.error(
                format!("vCenter {server} has no credentials"),
                "set user and password, or secret-name and secret-namespace, or secrets-directory",
            ),
        });
    }
    Ok(Credentials { server: server.to_owned(), inline, stores, secrets: context.secrets.clone() })
}

fn rules(nodes: &Section, vcenter: &Section) -> Result<Arc<StockRules>, Diagnostic> {
    let ranges = |key| -> Result<Vec<Rule>, Diagnostic> {
        let Some(setting) = nodes.get(key) else { return Ok(Vec::new()) };
        let rule = |text: &str| match parse_range(text) {
            Some(range) => Ok(Rule::new(setting.name, Selector::Range(range.trunc()))),
            None => Err(setting.origin.error(
                format!("{text:?} in {} is not a CIDR", setting.name),
                "write ranges such as 10.0.0.0/24, with commas between them",
            )),
        };
        split_list(&setting.text).map(rule).collect()
    };
    let role = |cidr_key, network_key| {
        let network = nodes.get(network_key).map(|name| Rule::new(name.name, Selector::Network(name.text.clone())));
        Ok::<_, Diagnostic>(ranges(cidr_key)?.into_iter().chain(network).collect())
    };
    let families = |text: &str| split_list(text).map(Family::parse).collect::<Option<Vec<_>>>();
    let mut families = parsed(vcenter, IP_FAMILY, "ipv4, ipv6, or both in order", families)?.unwrap_or_default();
    families.dedup();
    families.truncate(2);
    Ok(Arc::new(StockRules {
        dialect: Dialect::OnePerRole,
        internal: role(INTERNAL_CIDR, INTERNAL_NETWORK)?,
        external: role(EXTERNAL_CIDR, EXTERNAL_NETWORK)?,
        exclude_internal: ranges(EXCLUDE_INTERNAL)?,
        exclude_external: ranges(EXCLUDE_EXTERNAL)?,
        families_give_way: families.is_empty(),
        families: if families.is_empty() { vec![Family::V4] } else { families },
        ..StockRules::default()
    }))
}
