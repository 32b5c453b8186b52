//! Reads a deployed controller's arguments with Mooring's own flags, to learn if Mooring would take them.

use std::ffi::OsString;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use mooring_cloud::Connection;
use mooring_controller::ClusterRange;
use mooring_core::LabelSelector;
use mooring_k8s::leader::PolicySettings;

use super::flags::Flags;
use super::refusals::{self, MissingJob};
use crate::cli::go_style;
use crate::providers::{self, ProviderName};

#[derive(Parser)]
#[command(args_override_self = true, no_binary_name = true)]
struct Parsed {
    #[command(flatten)]
    flags: Flags,
}

pub struct Arguments {
    flags: Flags,
    /// Why Mooring would not start with them. No flag's value is quoted, since an unknown flag may carry a secret.
    pub refusals: Vec<String>,
}

impl Arguments {
    /// `command` begins with the program. `None` if it runs no controller for any of Mooring's providers.
    pub fn read(command: &[String]) -> Option<Self> {
        let normalised = go_style::normalise(command.iter().map(OsString::from), &providers::implied_by_binary());
        let mut words: Vec<String> =
            normalised.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        if words.is_empty() || words.remove(0) != "run" {
            return None;
        }
        let mut refusals = Vec::from_iter(take_unsupported_mode(&mut words));
        let flags = loop {
            match Parsed::try_parse_from(&words) {
                Ok(Parsed { flags }) => break flags,
                Err(error) => refusals.push(take_refused(&mut words, &error)?),
            }
        };
        let checks = [
            flags.settings().and_then(|_| flags.more_settings()).err(),
            flags.election.settings().err(),
            flags.serving.tls_settings().err(),
        ];
        refusals.extend(checks.into_iter().flatten().map(|error| format!("{error:#}")));
        Some(Self { flags, refusals })
    }

    pub fn provider(&self) -> ProviderName {
        self.flags.cloud_provider
    }

    pub fn cluster_name(&self) -> &str {
        &self.flags.cluster_name
    }

    pub fn cloud_config(&self) -> Option<&str> {
        self.flags.cloud_config.as_deref().filter(|path| !path.is_empty())
    }

    pub fn node_selector(&self) -> Option<&LabelSelector> {
        self.flags.node_selector.as_ref()
    }

    pub fn is_dry_run(&self) -> bool {
        self.flags.dry_run
    }

    /// `namespace/name`, if there is an election.
    pub fn lease(&self) -> Option<String> {
        self.flags.election.lease()
    }

    pub fn runs(&self, controller: &str) -> bool {
        self.flags.runs(controller).unwrap_or(true)
    }

    /// Whether a setting in the cloud config could turn routes on.
    pub fn allows_routes(&self) -> bool {
        self.flags.allows_routes()
    }

    /// `None` unless its flags allow routes.
    pub fn cluster_range(&self) -> Option<ClusterRange> {
        self.flags.routes.settings().ok().filter(|_| self.allows_routes()).map(|settings| settings.range)
    }

    /// Its policy file is in its pod, and so is not among them.
    pub fn policy_flags(&self) -> PolicySettings {
        self.flags.policy.to_settings(None)
    }

    pub fn has_policy_file(&self) -> bool {
        self.flags.policy.has_file()
    }

    pub fn flags_without_effect(&self) -> Vec<String> {
        self.flags.inert.0.iter().map(|name| format!("--{name}")).collect()
    }

    /// It is never load balancers, since only the Services show whether there are any.
    pub fn missing_job(&self, cloud: &Connection) -> anyhow::Result<Option<MissingJob>> {
        refusals::missing_job(&self.flags, cloud)
    }
}

/// Puts the provider in the place of a mode of its that Mooring lacks, and gives the refusal.
fn take_unsupported_mode(words: &mut [String]) -> Option<String> {
    providers::descriptors().find_map(|provider| {
        let mode = provider.stock_controller().unsupported_mode?;
        let word = words.iter_mut().find(|word| word.strip_prefix("--cloud-provider=").unwrap_or(word) == mode.name)?;
        *word = word.replace(mode.name, provider.name());
        Some(format!("--cloud-provider={}: {}", mode.name, mode.refusal))
    })
}

/// Removes the argument that clap refused, so that the rest can be read, and says what is wrong with it.
fn take_refused(words: &mut Vec<String>, error: &clap::Error) -> Option<String> {
    let named = error.get(ContextKind::InvalidArg)?.to_string();
    let flag = named.split([' ', '=', '[']).next()?;
    let is_it = |word: &String| word.split('=').next() == Some(flag) || *word == named;
    let position = words.iter().position(is_it).filter(|_| flag != "--cloud-provider")?;
    let removed = words.remove(position);
    if !removed.starts_with('-') {
        return Some("one argument is no flag".to_owned());
    }
    if !removed.contains('=') && words.get(position).is_some_and(|next| !next.starts_with('-')) {
        words.remove(position);
    }
    Some(match error.kind() {
        ErrorKind::UnknownArgument => format!("it has no flag {flag}"),
        _ => format!("it does not take that value of {flag}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<Arguments> {
        Arguments::read(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn refused_flags_are_named_without_their_values_and_the_rest_are_still_read() {
        let line = "/bin/aws-cloud-controller-manager --token hunter2 --cloud-provider=aws --key=hunter2 --v=hunter2 \
                    --cluster_name=prod hunter2 --allocate-node-cidrs";
        let arguments = read(line).unwrap();
        let mut refusals = arguments.refusals.clone();
        refusals.sort();
        let expected = [
            "it does not take that value of --v",
            "it has no flag --key",
            "it has no flag --token",
            "one argument is no flag",
        ];
        assert_eq!(refusals, expected);
        assert_eq!(
            (arguments.cluster_name(), arguments.flags_without_effect()),
            ("prod", vec!["--allocate-node-cidrs".into()])
        );
    }

    #[test]
    fn tags_that_would_stop_the_start_are_a_refusal() {
        let line = "m --cloud-provider=aws --controllers=*,tagging --resources=instance --tags=team";
        assert!(read(line).unwrap().refusals[0].starts_with("--tags: "));
    }

    #[test]
    fn only_a_controller_of_a_known_provider_is_read() {
        for line in ["m --cloud-provider=gce", "m --v=2", "mooring node-ip", "mooring"] {
            assert!(read(line).is_none(), "{line}");
        }
        assert!(read("/bin/vsphere-cloud-controller-manager").unwrap().refusals.is_empty());
        assert!(read("m --cloud-provider=vsphere-paravirtual").unwrap().refusals[0].contains("Supervisor cluster"));
    }
}
