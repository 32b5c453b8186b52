//! Groups of flags that several commands take.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mooring_cloud::ReadFiles;
use mooring_core::{POLICY_SIZE_LIMIT, Policy, Publish};
use mooring_input::{Diagnostic, Source};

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

    pub fn load_file(&self, files: &ReadFiles) -> Result<Policy, Diagnostic> {
        self.policy
            .as_ref()
            .map_or_else(|| Ok(Policy::default()), |path| Policy::parse(&files.read(path, POLICY_SIZE_LIMIT)?))
    }

    pub fn lay_over(&self, mut policy: Policy) -> Result<Policy, Diagnostic> {
        for selectors in &self.node_ips {
            policy.add_prefer_flag("--node-ips", selectors)?;
        }
        if let Some(publish) = self.publish {
            policy.set_publish_flag(publish);
        }
        Ok(policy)
    }

    /// As [`Self::lay_over`], with `selectors` in place of what the file and `--node-ips` prefer.
    pub fn lay_over_preferring(&self, policy: Policy, selectors: &str) -> Result<Policy, Diagnostic> {
        let exclusions = self.selectors().filter(|item| item.starts_with('!'));
        Self { node_ips: exclusions.chain([selectors]).map(str::to_owned).collect(), ..self.clone() }.lay_over(policy)
    }

    pub fn has_file(&self) -> bool {
        self.policy.is_some()
    }

    pub fn is_given(&self) -> bool {
        self.has_file() || !self.node_ips.is_empty() || self.publish.is_some()
    }

    /// Whether `--node-ips` overrides the file's `prefer`.
    pub fn prefers(&self) -> bool {
        self.selectors().any(|item| !item.starts_with('!'))
    }

    fn selectors(&self) -> impl Iterator<Item = &str> {
        self.node_ips.iter().flat_map(|list| mooring_input::split_list(list))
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
