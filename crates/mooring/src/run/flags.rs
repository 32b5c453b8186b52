//! The controller's flags, with the stock names and meanings.

use std::time::Duration;

use anyhow::bail;
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use mooring_cloud::UnsupportedMode;
use mooring_controller::{LifecycleSettings, MoreSettings, NodeSettings, ServiceSettings, Settings};
use mooring_core::{LabelSelector, is_reserved_label};
use mooring_k8s::ClusterOptions;

use super::controller_list::ControllerList;
use super::election::ElectionFlags;
use super::inert_flags::InertFlags;
use super::routes::RouteFlags;
use super::serving::ServingFlags;
use super::tagging::TagFlags;
use crate::cli::shared::{PolicyArgs, non_empty};
use crate::cli::values::{self, GoFlag};
use crate::logging::LogFormat;
use crate::providers::{self, ProviderName};

/// Enough to keep an API server busy. The stock worker flags can raise it, and their low defaults never lower it.
const CONCURRENT_WRITES: usize = 32;

#[derive(clap::Args)]
pub struct Flags {
    /// Where the machines are
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = provider_parser())]
    pub(super) cloud_provider: ProviderName,

    /// The provider's config file, or the inventory for metal
    #[arg(long, value_name = "FILE")]
    pub(super) cloud_config: Option<String>,

    /// Log what would change, and write nothing
    #[arg(long, go_bool = false)]
    pub(super) dry_run: bool,

    /// Controllers to run: NAME, -NAME or * for the rest
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true)]
    controllers: Vec<String>,

    /// Manage only the Nodes that match this label selector
    #[arg(long, value_name = "SELECTOR", value_parser = values::label_selector)]
    pub(super) node_selector: Option<LabelSelector>,

    /// Labels for every new Node
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    node_labels: Vec<(String, String)>,

    /// How often every Node's machine is read again
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    node_status_update_frequency: Duration,

    /// How often the machines of Nodes that are not Ready are checked
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = values::period)]
    node_monitor_period: Duration,

    /// How long a machine must stay not found before its Node is deleted
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    node_deletion_delay: Duration,

    /// Nodes written at once, if more than 32
    #[arg(long, value_name = "N")]
    concurrent_node_syncs: Option<usize>,

    /// Part of every load balancer's name
    #[arg(long, value_name = "NAME", default_value = "kubernetes")]
    pub(super) cluster_name: String,

    /// Load balancers changed at once
    #[arg(long, value_name = "N")]
    concurrent_service_syncs: Option<usize>,

    /// How often load balancers are compared with the cloud
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    pub(super) service_resync_period: Duration,

    /// On AWS, manage load balancers although the last leader was a Mooring that did not
    #[arg(long, go_bool = false)]
    pub(super) take_over_load_balancers: bool,

    /// Text to put before Mooring's own in the User-Agent of cloud calls
    #[arg(long, value_name = "TEXT")]
    pub(super) user_agent: Vec<String>,

    /// Log more: 3 adds each refresh, 6 each cloud call
    #[arg(short, long, value_name = "LEVEL", default_value = "0")]
    pub(super) v: u32,

    /// The format of the log
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub(super) logging_format: LogFormat,

    /// Without it: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount
    #[arg(long, value_name = "FILE", help_heading = "API server")]
    kubeconfig: Option<String>,

    /// The API server's URL, in place of the kubeconfig's
    #[arg(long, value_name = "URL", help_heading = "API server")]
    master: Option<String>,

    /// Calls a second [default: no limit but the API server's own]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "API server")]
    kube_api_qps: Option<f64>,

    /// Calls that may run ahead of --kube-api-qps
    #[arg(long, value_name = "N", default_value = "30", help_heading = "API server")]
    kube_api_burst: u32,

    /// Write as the stock controllers' ServiceAccounts in kube-system, such as node-controller
    #[arg(long, go_bool = false, help_heading = "API server")]
    use_service_account_credentials: bool,

    #[command(flatten)]
    pub(super) routes: RouteFlags,

    #[command(flatten)]
    pub(super) tagging: TagFlags,

    #[command(flatten)]
    pub(super) election: ElectionFlags,

    #[command(flatten)]
    pub(super) serving: ServingFlags,

    #[command(flatten)]
    pub(super) policy: PolicyArgs,

    #[command(flatten)]
    pub(super) inert: InertFlags,
}

/// It also knows the stock controllers' modes that Mooring lacks, so as to refuse them with a reason.
fn provider_parser() -> impl TypedValueParser<Value = ProviderName> {
    let ours = ProviderName::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    let unsupported = unsupported_modes().map(|mode| PossibleValue::new(mode.name).hide(true));
    PossibleValuesParser::new(ours.chain(unsupported)).try_map(|name| {
        match unsupported_modes().find(|mode| mode.name.eq_ignore_ascii_case(&name)) {
            Some(mode) => Err(mode.refusal.to_owned()),
            None => ProviderName::from_str(&name, true),
        }
    })
}

fn unsupported_modes() -> impl Iterator<Item = UnsupportedMode> {
    providers::stock_controllers().filter_map(|stock| stock.unsupported_mode)
}

impl Flags {
    pub(super) fn cluster_options(&self) -> ClusterOptions {
        ClusterOptions {
            kubeconfig: non_empty(self.kubeconfig.as_deref()),
            context: None,
            master: self.master.clone().filter(|url| !url.is_empty()),
            qps: self.kube_api_qps.filter(|qps| *qps > 0.0),
            burst: self.kube_api_burst,
            dry_run: self.dry_run,
        }
    }

    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        if let Some((key, _)) = self.node_labels.iter().find(|(key, _)| is_reserved_label(key)) {
            bail!(
                "--node-labels: {key} lies in Kubernetes' own namespace. Fix: use a key outside kubernetes.io and k8s.io"
            );
        }
        let has_balancers = self.cloud_provider.descriptor().has_load_balancers();
        Ok(Settings {
            report_unserved: self.runs("service")? && !has_balancers,
            controller_accounts: self.use_service_account_credentials,
            node_selector: self.node_selector.clone().unwrap_or_default(),
            nodes: self.runs("cloud-node")?.then(|| NodeSettings {
                refresh: self.node_status_update_frequency,
                concurrent_writes: self.concurrent_node_syncs.unwrap_or(0).max(CONCURRENT_WRITES),
                labels: self.node_labels.clone(),
            }),
            lifecycle: self.runs("cloud-node-lifecycle")?.then_some(LifecycleSettings {
                period: self.node_monitor_period,
                deletion_delay: self.node_deletion_delay,
            }),
            services: (self.runs("service")? && has_balancers).then(|| ServiceSettings {
                cluster_name: self.cluster_name.clone(),
                concurrent_syncs: self.concurrent_service_syncs,
                resync: self.service_resync_period,
            }),
        })
    }

    /// Routes have their settings even where the cloud config lacks them, since a reload may bring them.
    pub(super) fn more_settings(&self) -> anyhow::Result<MoreSettings> {
        let is_tagging = self.controllers()?.asks_by_name_for("tagging");
        Ok(MoreSettings {
            routes: self.routes.settings().ok().filter(|_| self.allows_routes()),
            tagging: is_tagging.then(|| self.tagging.settings()).transpose()?,
        })
    }

    pub(super) fn allows_routes(&self) -> bool {
        self.routes.configure_cloud_routes && self.runs("route").unwrap_or(true)
    }

    pub(super) fn runs(&self, alias: &str) -> anyhow::Result<bool> {
        Ok(self.controllers()?.runs(alias))
    }

    pub(super) fn controllers(&self) -> anyhow::Result<ControllerList> {
        ControllerList::parse(&self.controllers)
    }
}
