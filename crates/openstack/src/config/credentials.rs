//! Chooses how to log in from the keys that are set.

use mooring_input::Diagnostic;
use secrecy::SecretString;
use url::Url;

use super::global::{Global, Setting};

pub(crate) struct Credentials {
    /// Keystone's URL, without a version.
    pub keystone: Url,
    pub is_v2: bool,
    pub identity: Identity,
    pub secret: SecretString,
    pub scope: Option<Scope>,
}

/// Whose secret it is.
#[derive(Debug, PartialEq)]
pub(crate) enum Identity {
    Password(User),
    Token,
    ApplicationId(String),
    ApplicationName(String, User),
}

#[derive(Debug, PartialEq)]
pub(crate) enum User {
    Id(String),
    /// Only Keystone v2 goes without a domain.
    Name(String, Option<Domain>),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Domain {
    Id(String),
    Name(String),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Scope {
    Trust(String),
    ProjectId(String),
    ProjectName(String, Option<Domain>),
    Domain(Domain),
}

impl Credentials {
    pub(super) fn choose(global: &Global, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let (keystone, asks_v2) = keystone_url(global)?;
        let trust = global.text("trust-id");
        let application = application_secret(global, warnings);
        // Trusts and application credentials exist in v3 alone.
        let keys = Keys { global, is_v2: asks_v2 && trust.is_none() && application.is_none() };
        let password = trust.and(global.get("trustee-password")).or(global.get("password"));

        let (identity, secret, scope) = match (trust, password, global.get("token"), application) {
            (Some(trust), Some(password), ..) => {
                let trustee = global.text("trustee-id").map(|id| User::Id(id.to_owned()));
                let user = trustee.map_or_else(|| keys.user(password), Ok)?;
                (Identity::Password(user), password, Some(Scope::Trust(trust.to_owned())))
            }
            (Some(trust), None, Some(token), _) => (Identity::Token, token, Some(Scope::Trust(trust.to_owned()))),
            (None, _, Some(token), _) => (Identity::Token, token, keys.scope(warnings)?),
            (None, _, None, Some(secret)) => {
                warnings.extend(password.map(|password| {
                    password.error("the password is not used, as an application credential is set", "remove one")
                }));
                (keys.application(secret)?, secret, None)
            }
            (None, Some(password), None, None) => {
                (Identity::Password(keys.user(password)?), password, keys.scope(warnings)?)
            }
            _ => return Err(no_secret(global)),
        };
        if matches!(scope, Some(Scope::Domain(_))) {
            let problem = "no project is set, so the login is for a domain and will see no server";
            warnings.push(global.header.error(problem, "set tenant-id or tenant-name"));
        }
        Ok(Self { keystone, is_v2: keys.is_v2, identity, secret: secret.value.as_str().into(), scope })
    }
}

/// A secret that names no credential gives way to a password, as in the stock controller.
fn application_secret<'a>(global: &'a Global, warnings: &mut Vec<Diagnostic>) -> Option<&'a Setting> {
    let secret = global.get("application-credential-secret")?;
    let is_named = global.get("application-credential-id").or(global.get("application-credential-name")).is_some();
    if is_named || global.get("password").is_none() {
        return Some(secret);
    }
    let problem = "this secret belongs to no credential, so the password is used";
    warnings.push(secret.error(problem, "remove it, or set application-credential-id"));
    None
}

fn no_secret(global: &Global) -> Diagnostic {
    let needs = [
        ("trust-id", "trustee-password"),
        ("application-credential-id", "application-credential-secret"),
        ("application-credential-name", "application-credential-secret"),
        ("username", "password"),
        ("user-id", "password"),
    ];
    let incomplete = needs.into_iter().find_map(|(key, secret)| {
        Some(global.get(key)?.error(format!("{key} is set but {secret} is empty"), format!("set {secret}")))
    });
    incomplete.unwrap_or_else(|| {
        let fix = "set application-credential-id and application-credential-secret, or username and password";
        global.header.error("there are no credentials", fix)
    })
}

/// The URL up to its version, and whether that is v2.
fn keystone_url(global: &Global) -> Result<(Url, bool), Diagnostic> {
    let Some(setting) = global.get("auth-url") else {
        return Err(global.header.error("auth-url is missing", "set it to Keystone's URL, or set use-clouds = true"));
    };
    let parsed = Url::parse(&setting.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed.ok_or_else(|| setting.error("auth-url is not a URL", "write https://HOST:PORT/v3"))?;
    let path = url.path().to_owned();
    let is_version = |segment: &&str| matches!(*segment, "v2.0" | "v3") || segment.starts_with("v3.");
    url.set_path(&path.split('/').take_while(|segment| !is_version(segment)).collect::<Vec<_>>().join("/"));
    url.set_query(None);
    url.set_fragment(None);
    Ok((url, path.split('/').find(is_version) == Some("v2.0")))
}

struct Keys<'a> {
    global: &'a Global,
    is_v2: bool,
}

impl Keys<'_> {
    fn owned(&self, key: &str) -> Option<String> {
        self.global.text(key).map(str::to_owned)
    }

    /// The domain under the first of these key prefixes that has one.
    fn domain(&self, prefixes: &[&str]) -> Option<Domain> {
        prefixes.iter().find_map(|prefix| {
            let id = self.owned(&format!("{prefix}domain-id")).map(Domain::Id);
            id.or_else(|| self.owned(&format!("{prefix}domain-name")).map(Domain::Name))
        })
    }

    fn domain_of(&self, name: &Setting, prefixes: &[&str]) -> Result<Option<Domain>, Diagnostic> {
        match self.domain(prefixes) {
            None if !self.is_v2 => {
                let fix = format!("set {}domain-name; on most clouds it is Default", prefixes[0]);
                Err(name.error("this name needs a domain", fix))
            }
            domain => Ok(domain),
        }
    }

    fn user(&self, secret: &Setting) -> Result<User, Diagnostic> {
        match (self.owned("user-id"), self.global.get("username")) {
            (Some(id), _) => Ok(User::Id(id)),
            (None, Some(name)) => Ok(User::Name(name.value.clone(), self.domain_of(name, &["user-", "", "tenant-"])?)),
            (None, None) => Err(secret.error("this secret belongs to no user", "set username or user-id")),
        }
    }

    fn application(&self, secret: &Setting) -> Result<Identity, Diagnostic> {
        match (self.owned("application-credential-id"), self.owned("application-credential-name")) {
            (Some(id), _) => Ok(Identity::ApplicationId(id)),
            (None, Some(name)) => Ok(Identity::ApplicationName(name, self.user(secret)?)),
            (None, None) => Err(secret.error("this secret belongs to no credential", "set application-credential-id")),
        }
    }

    fn scope(&self, warnings: &mut Vec<Diagnostic>) -> Result<Option<Scope>, Diagnostic> {
        Ok(match (self.owned("tenant-id"), self.global.get("tenant-name")) {
            (Some(id), _) => Some(Scope::ProjectId(id)),
            (None, Some(name)) => match self.domain_of(name, &["tenant-", "", "user-"]) {
                // The stock controller passes over the key, and gets the user's default project.
                Err(needs_domain) if name.is_alias => {
                    warnings.push(needs_domain);
                    None
                }
                domain => Some(Scope::ProjectName(name.value.clone(), domain?)),
            },
            (None, None) => self.domain(&[""]).map(Scope::Domain),
        })
    }
}
