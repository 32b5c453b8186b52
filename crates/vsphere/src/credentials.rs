//! Where a vCenter's user name and password come from. Stores are read anew for every login.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::{SecretData, SecretReader, Trouble, TroubleKind};
use mooring_input::{MIB, Source};
use secrecy::{ExposeSecret, SecretString};

const SECRET_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Credential {
    pub user: String,
    pub password: SecretString,
}

/// Why what a store or the config holds cannot be used.
pub(crate) struct Unusable {
    pub problem: String,
    pub fix: &'static str,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Store {
    Secret { namespace: String, name: String },
    Directory(PathBuf),
}

pub(crate) struct Credentials {
    /// The address as the config spells it, which is how a store's keys name the vCenter.
    pub server: String,
    pub inline: Option<Credential>,
    /// The first that has an entry for the server is used.
    pub stores: Vec<Store>,
    pub secrets: Option<Arc<dyn SecretReader>>,
}

impl Credential {
    pub fn new(user: &str, password: &str) -> Result<Self, Unusable> {
        if user.contains("-----BEGIN") {
            return Err(Unusable::login_form("certificate login (a PEM user name, LoginByToken)"));
        }
        Ok(Self { user: user.trim().to_owned(), password: password.into() })
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.user == other.user && self.password.expose_secret() == other.password.expose_secret()
    }
}

impl Unusable {
    fn login_form(name: &str) -> Self {
        Self { problem: format!("{name} is not supported"), fix: "give a user name and password" }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret { namespace, name } => write!(f, "Secret {namespace}/{name}"),
            Self::Directory(path) => write!(f, "directory {}", path.display()),
        }
    }
}

impl Credentials {
    /// What to try, in order: the stored pair, then the inline one. Never empty.
    pub async fn candidates(&self) -> Result<Vec<Credential>, Trouble> {
        let mut candidates = Vec::new();
        let mut failures = Vec::new();
        for store in &self.stores {
            let entry = |data| entry(&data, &self.server).map_err(|why| format!("{}. Fix: {}", why.problem, why.fix));
            match self.read(store).await.and_then(entry) {
                Ok(credential) => {
                    candidates.push(credential);
                    break;
                }
                Err(why) => failures.push(format!("{store}: {why}")),
            }
        }
        candidates.extend(self.inline.clone());
        candidates.dedup();
        if candidates.is_empty() {
            let message = format!("no credentials for vCenter {}: {}", self.server, failures.join("; "));
            return Err(Trouble::new(TroubleKind::Denied, message));
        }
        Ok(candidates)
    }

    async fn read(&self, store: &Store) -> Result<SecretData, String> {
        match store {
            Store::Directory(path) => read_directory(path),
            Store::Secret { namespace, name } => {
                let secrets = self.secrets.as_ref().ok_or("there is no cluster to read it from")?;
                let read = tokio::time::timeout(SECRET_TIMEOUT, secrets.read(namespace, name)).await;
                read.map_err(|_| "the API server did not answer")?.map_err(|trouble| trouble.to_string())
            }
        }
    }
}

fn read_directory(path: &Path) -> Result<SecretData, String> {
    // Kubernetes swaps the `..data` link in one step. Following it once keeps a name and its password together.
    let path = path.join("..data").canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut data = SecretData::new();
    for entry in path.read_dir().map_err(|error| error.to_string())? {
        let entry = entry.map_err(|error| error.to_string())?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_key = ["user", "password", "server_", "vc-session-manager"].iter().any(|part| name.contains(part));
        if is_key && entry.path().is_file() {
            let source = Source::read(&entry.path(), MIB).map_err(|error| error.to_string())?;
            data.insert(name, source.text().into());
        }
    }
    Ok(data)
}

/// The pair under `SERVER.username` and `SERVER.password`, or under `username_X` and `password_X` beside `server_X`.
fn entry(data: &SecretData, server: &str) -> Result<Credential, Unusable> {
    let get = |wanted: &str| {
        let (_, value) = data.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted))?;
        Some(value.expose_secret().trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']))
    };
    let bare = |host: &str| host.trim().trim_matches(['[', ']']).to_lowercase();
    let suffix = data
        .iter()
        .find_map(|(key, value)| key.strip_prefix("server_").filter(|_| bare(value.expose_secret()) == bare(server)));
    let keys = match suffix {
        Some(suffix) => ["username", "password", "vc-session-manager-url"].map(|key| format!("{key}_{suffix}")),
        None => ["username", "password", "vc-session-manager-url"].map(|key| format!("{server}.{key}")),
    };
    match keys.each_ref().map(|key| get(key).filter(|value| !value.is_empty())) {
        [Some(user), Some(password), _] => Credential::new(user, password),
        [_, _, Some(_)] => Err(Unusable::login_form("login through vc-session-manager-url (CloneSession)")),
        [user, ..] => Err(Unusable {
            problem: format!("the key {} is missing or empty", keys[usize::from(user.is_some())]),
            fix: "add it, with the vCenter's address spelt as in the config",
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(pairs: &[(&str, &str)], server: &str) -> String {
        let data = pairs.iter().map(|&(key, value)| (key.to_owned(), value.into())).collect();
        entry(&data, server).map_or_else(|why| why.problem, |it| format!("{}:{}", it.user, it.password.expose_secret()))
    }

    #[test]
    fn both_key_forms_are_read_and_other_keys_do_no_harm() {
        let pairs = [
            ("VC.example.username", "ann\n"),
            ("vc.example.password", " p w \r\n"),
            ("server_b", "fd00::1\n"),
            ("username_b", "bob"),
            ("password_b", "x"),
            ("other.username", "half"),
            ("ca.crt", "unrelated"),
        ];
        assert_eq!(found(&pairs, "vc.example"), "ann: p w ");
        assert_eq!(found(&pairs, "[fd00::1]"), "bob:x");
        assert_eq!(found(&pairs, "other"), "the key other.password is missing or empty");
    }

    #[test]
    fn other_login_forms_are_refused_by_name() {
        assert!(found(&[("vc.vc-session-manager-url", "https://x")], "vc").contains("vc-session-manager-url"));
        let pem = [("vc.username", "-----BEGIN CERTIFICATE-----"), ("vc.password", "key")];
        assert!(found(&pem, "vc").starts_with("certificate login"));
    }

    #[tokio::test]
    async fn a_directory_is_read_afresh_and_ranks_above_the_inline_pair() {
        let dir = tempfile::tempdir().unwrap();
        let credentials = Credentials {
            server: "vc".into(),
            inline: Credential::new("inline", "x").ok(),
            stores: vec![Store::Directory(dir.path().into())],
            secrets: None,
        };
        let users = async || credentials.candidates().await.unwrap().into_iter().map(|it| it.user).collect::<Vec<_>>();
        assert_eq!(users().await, ["inline"]);
        std::fs::write(dir.path().join("vc.username"), "\u{feff}mounted\r\n").unwrap();
        std::fs::write(dir.path().join("vc.password"), "y").unwrap();
        assert_eq!(users().await, ["mounted", "inline"]);
    }
}
