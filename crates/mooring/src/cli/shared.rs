//! Groups of flags that several commands take.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mooring_cloud::ReadFiles;
use mooring_core::{POLICY_SIZE_LIMIT, Policy, Publish};
use mooring_input::Diagnostic;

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
    /// The policy file, read through `files`, with the flags laid over it.
    pub fn load(&self, files: &ReadFiles) -> Result<Policy, Diagnostic> {
        let mut policy = match &self.policy {
            Some(path) => Policy::parse(&files.read(path, POLICY_SIZE_LIMIT)?)?,
            None => Policy::default(),
        };
        for selectors in &self.node_ips {
            policy.add_prefer_flag("--node-ips", selectors)?;
        }
        if let Some(publish) = self.publish {
            policy.set_publish_flag(publish);
        }
        Ok(policy)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
}

/// A path that may be given as an empty string to mean none, as Go programs allow.
pub fn non_empty(path: Option<&str>) -> Option<PathBuf> {
    path.filter(|path| !path.is_empty()).map(PathBuf::from)
}
