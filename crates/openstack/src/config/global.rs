//! The values of `[Global]`, each with the place that it came from.

use std::collections::BTreeMap;
use std::path::Path;

use mooring_cloud::Context;
use mooring_input::{Diagnostic, MIB, Source, gcfg, parse_bool};

/// For the config file, each YAML file, and each certificate or key file.
pub(super) const FILE_LIMIT: usize = 4 * MIB;

pub(super) const SECRET_KEYS: &[&str] = &["password", "trustee-password", "application-credential-secret", "token"];

/// Who logs in and to what, apart from [`SECRET_KEYS`].
const IDENTITY_KEYS: &[&str] = &[
    "username",
    "user-id",
    "tenant-id",
    "tenant-name",
    "domain-id",
    "domain-name",
    "user-domain-id",
    "user-domain-name",
    "tenant-domain-id",
    "tenant-domain-name",
    "trust-id",
    "trustee-id",
    "application-credential-id",
    "application-credential-name",
];

const CONNECTION_KEYS: &[&str] = &[
    "auth-url",
    "region",
    "os-endpoint-type",
    "ca-file",
    "ca-file-contents",
    "cert-file",
    "key-file",
    "tls-insecure",
    "use-clouds",
    "clouds-file",
    "cloud",
];

/// The names that OpenStack's own tools use, and the key that each stands for.
const ALIASES: &[(&str, &str)] = &[
    ("project-id", "tenant-id"),
    ("project-name", "tenant-name"),
    ("project-domain-id", "tenant-domain-id"),
    ("project-domain-name", "tenant-domain-name"),
];

/// Each spelling of a key about credentials or scope, and the key that it sets. Aliases come last, so they are weaker.
pub(super) fn auth_spellings() -> impl Iterator<Item = (&'static str, &'static str)> {
    SECRET_KEYS.iter().chain(IDENTITY_KEYS).map(|&key| (key, key)).chain(ALIASES.iter().copied())
}

/// The same for every key of `[Global]`.
pub(super) fn spellings() -> impl Iterator<Item = (&'static str, &'static str)> {
    auth_spellings().chain(CONNECTION_KEYS.iter().map(|&key| (key, key)))
}

/// A value that is not empty. It has no `Debug`, as it may be a secret.
#[derive(Clone)]
pub(super) struct Setting {
    pub value: String,
    /// Its key in `[Global]` is spelt in a way that the stock controller ignores.
    pub is_alias: bool,
    file: String,
    line: usize,
}

impl Setting {
    pub fn new(value: &str, source: &Source, line: usize) -> Self {
        Self { value: value.to_owned(), is_alias: false, file: source.name().to_owned(), line }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn error(&self, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.file, problem, fix).at_line(self.line)
    }

    /// Reads the file that the value names.
    pub fn read_file(&self, context: &Context) -> Result<Source, Diagnostic> {
        // A key pasted in place of its path must not be repeated in an error.
        if self.value.contains("-----") || self.value.len() > 512 {
            return Err(self.error("the value is not a path", "put the PEM text in a file, and name that file"));
        }
        let path = Path::new(&self.value);
        context.files.read(path, FILE_LIMIT).map_err(|error| match path.exists() {
            true => error,
            false => {
                self.error(format!("{} does not exist", self.value), "check the path and, in a pod, the volume mount")
            }
        })
    }
}

pub(super) struct Global {
    settings: BTreeMap<&'static str, Setting>,
    /// Where a missing key should be added.
    pub header: Setting,
}

impl Global {
    pub fn read(source: &Source, ini: &gcfg::Config, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let section = ini.section("Global");
        let header = Setting::new("", source, section.map_or(1, |section| section.line));
        let mut global = Self { settings: BTreeMap::new(), header };
        let Some(section) = section else { return Ok(global) };
        for (spelling, key) in spellings() {
            let Some(entry) = section.get(spelling) else { continue };
            if entry.cut_by_comment && SECRET_KEYS.contains(&key) {
                let problem = format!("{key} ends at a # or ;, which starts a comment");
                warnings.push(entry.error(problem, "put the whole value in double quotes"));
            }
            let value = match key {
                "use-clouds" => &entry.bool()?.to_string(),
                _ => entry.text()?,
            };
            if value.starts_with(['\'', '‘', '“']) && value.ends_with(['\'', '’', '”']) {
                let problem = format!("the quotes around {spelling} are part of its value");
                warnings.push(entry.error(problem, "use plain double quotes"));
            }
            global.fill(key, Setting { is_alias: spelling != key, ..Setting::new(value, source, entry.line) });
        }
        Ok(global)
    }

    /// Sets a key that has no value yet. A YAML block leaves a line end behind, and only a secret keeps its spaces.
    pub fn fill(&mut self, key: &'static str, mut setting: Setting) {
        let text = &setting.value;
        setting.value = if SECRET_KEYS.contains(&key) { text.trim_end_matches('\n') } else { text.trim() }.to_owned();
        if !setting.value.is_empty() {
            self.settings.entry(key).or_insert(setting);
        }
    }

    pub fn forget_credentials(&mut self) {
        self.settings.retain(|key, _| CONNECTION_KEYS.contains(key));
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.get(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(|setting| setting.value.as_str())
    }

    /// A boolean that is false when absent.
    pub fn flag(&self, key: &str) -> Result<bool, Diagnostic> {
        let Some(setting) = self.get(key) else { return Ok(false) };
        parse_bool(&setting.value)
            .ok_or_else(|| setting.error(format!("the value of {key} is not valid"), "write true or false"))
    }
}
