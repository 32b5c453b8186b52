//! Groups of flags that several commands take.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mooring_cloud::ReadFiles;
use mooring_core::{POLICY_SIZE_LIMIT, Policy, Publish};
use mooring_input::{Diagnostic, Source};
use mooring_k8s::leader::PolicySettings;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Address policy")]
pub struct PolicyArgs {
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Addresses to prefer, in order: CIDRs, network=NAME, subnet=NAME, nic=N; a leading ! excludes
    #[arg(long, value_name = "SELECTORS")]
    node_ips: Vec<String>,

    /// Which InternalIPs follow the primary ones [default: auto]
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = publish_parser())]
    publish: Option<Publish>,
}

fn publish_parser() -> impl TypedValueParser<Value = Publish> {
    PossibleValuesParser::new(Publish::NAMES).try_map(|name| Publish::parse(&name).ok_or("not a publish mode"))
}

impl PolicyArgs {
    pub fn path(&self) -> Option<&Path> {
        self.policy.as_deref()
    }

    /// The policy file, read through `files`, with the flags laid over it.
    pub fn load(&self, files: &ReadFiles) -> Result<Policy, Diagnostic> {
        self.lay_over(self.load_file(files)?)
    }

    fn load_file(&self, files: &ReadFiles) -> Result<Policy, Diagnostic> {
        self.policy
            .as_ref()
            .map_or_else(|| Ok(Policy::default()), |path| Policy::parse(&files.read(path, POLICY_SIZE_LIMIT)?))
    }

    fn lay_over(&self, mut policy: Policy) -> Result<Policy, Diagnostic> {
        for selectors in &self.node_ips {
            policy.add_prefer_flag("--node-ips", selectors)?;
        }
        if let Some(publish) = self.publish {
            policy.set_publish_flag(publish);
        }
        Ok(policy)
    }

    /// Reads the file now, which may be a pipe, to lay it over a running controller's settings later.
    pub fn read_once(&self) -> Result<GivenPolicy<'_>, Diagnostic> {
        let file = self.load_file(&ReadFiles::default())?;
        self.lay_over(file.clone())?;
        Ok(GivenPolicy { flags: self, file: self.has_file().then_some(file) })
    }

    /// What the controller publishes of these flags. `file` is the text of its policy.
    pub fn to_settings(&self, file: Option<String>) -> PolicySettings {
        PolicySettings {
            file: file.filter(|_| self.has_file()),
            node_ips: self.node_ips.clone(),
            publish: self.publish.map(|mode| Publish::NAMES[mode as usize].to_owned()),
            cloud_config: Vec::new(),
        }
    }

    pub fn has_file(&self) -> bool {
        self.policy.is_some()
    }

    /// The flags that were given.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--policy", self.has_file()),
            ("--node-ips", !self.node_ips.is_empty()),
            ("--publish", self.publish.is_some()),
        ];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag))
    }
}

/// The policy flags, with their file read and found valid.
pub struct GivenPolicy<'a> {
    pub flags: &'a PolicyArgs,
    file: Option<Policy>,
}

impl GivenPolicy<'_> {
    /// With the running controller's setting for each flag that is not given.
    pub fn over(&self, running: &PolicySettings) -> Result<Policy, Diagnostic> {
        let file = match (&self.file, &running.file) {
            (Some(given), _) => given.clone(),
            (None, Some(text)) => Policy::parse(&Source::new("the running controller's policy", text))?,
            (None, None) => Policy::default(),
        };
        let node_ips = if self.flags.node_ips.is_empty() { &running.node_ips } else { &self.flags.node_ips };
        let publish = self.flags.publish.or_else(|| Publish::parse(running.publish.as_deref()?));
        PolicyArgs { policy: None, node_ips: node_ips.clone(), publish }.lay_over(file)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
}

/// Reads a file of at most `limit` bytes, or standard input for `-`.
pub fn read_file_or_stdin(path: &Path, limit: usize) -> Result<Source, Diagnostic> {
    match path == Path::new("-") {
        true => Source::from_reader("standard input", std::io::stdin(), limit),
        false => Source::read(path, limit),
    }
}

/// A path that may be given as an empty string to mean none, as Go programs allow.
pub fn non_empty(path: Option<&str>) -> Option<PathBuf> {
    path.filter(|path| !path.is_empty()).map(PathBuf::from)
}
