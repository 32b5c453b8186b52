//! Stock flags that change nothing here. They are accepted, so that a stock deployment starts, and named in the log.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::cli::values::GoFlag;
use crate::providers;

const COMMON_SWITCHES: &str = "add-dir-header allocate-node-cidrs allow-untagged-cloud alsologtostderr \
    authentication-tolerate-lookup-failure contention-profiling disable-http2-serving enable-leader-migration \
    log-json-split-stream log-text-split-stream logtostderr one-output permit-address-sharing profiling skip-headers \
    skip-log-headers webhook-disable-http2-serving webhook-permit-address-sharing \
    webhook-permit-port-sharing";

const COMMON_OPTIONS: &str = "allow-metric-labels allow-metric-labels-manifest cidr-allocator-type \
    concurrent-node-lifecycle-syncs concurrent-node-status-updates controller-start-interval disabled-metrics \
    external-cloud-volume-plugin feature-gates http2-max-streams-per-connection kube-api-content-type \
    leader-migration-config log-backtrace-at log-dir log-file log-file-max-size log-flush-frequency \
    log-json-info-buffer-size log-text-info-buffer-size min-resync-period node-sync-period \
    requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix \
    requestheader-group-headers requestheader-uid-headers requestheader-username-headers \
    show-hidden-metrics-for-version stderrthreshold vmodule webhook-bind-address \
    webhook-cert-dir webhook-http2-max-streams-per-connection webhook-secure-port webhook-tls-cert-file \
    webhook-tls-cipher-suites webhook-tls-curve-preferences webhook-tls-min-version webhook-tls-private-key-file \
    webhook-tls-sni-cert-key webhooks";

/// The boolean flags of all stock controllers.
fn switches() -> BTreeSet<&'static str> {
    let of_one_cloud = providers::stock_controllers().flat_map(|stock| stock.inert_switches).copied();
    COMMON_SWITCHES.split_whitespace().chain(of_one_cloud).collect()
}

/// The flags of all stock controllers that take a value.
fn options() -> BTreeSet<&'static str> {
    let of_one_cloud = providers::stock_controllers().flat_map(|stock| stock.inert_options).copied();
    COMMON_OPTIONS.split_whitespace().chain(of_one_cloud).collect()
}

/// The names of those that were given.
pub struct InertFlags(pub Vec<&'static str>);

impl InertFlags {
    pub fn log(&self) {
        if !self.0.is_empty() {
            tracing::info!("These stock flags have no effect on Mooring: --{}", self.0.join(", --"));
        }
    }
}

impl clap::Args for InertFlags {
    fn augment_args(command: Command) -> Command {
        let hidden = |name: &'static str| Arg::new(name).long(name).hide(true);
        let booleans = switches().into_iter().map(|name| hidden(name).go_bool(false));
        command
            .args(booleans)
            .args(options().into_iter().map(|name| hidden(name).action(ArgAction::Set).allow_hyphen_values(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for InertFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name: &&str| matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
        Ok(Self(switches().into_iter().chain(options()).filter(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
