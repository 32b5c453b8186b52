//! The settings that a tool works with: the running controller's, with the user's flags laid over them.

use anyhow::Context;
use mooring_controller::ClusterRange;
use mooring_core::{LabelSelector, Policy};
use mooring_k8s::leader::PolicySettings;
use serde::Serialize;

use crate::cli::shared::GivenPolicy;
use crate::live::LiveArgs;
use crate::output::{CAUTION, INFO, labelled};
use crate::providers::ProviderName;
use crate::run::ControllerList;
use crate::running::deployed::Deployed;
use crate::running::{Leader, Running};

const DEFAULT_CLUSTER_NAME: &str = "kubernetes";

pub struct Settings {
    pub provider: Option<ProviderName>,
    pub cluster_name: String,
    pub node_selector: LabelSelector,
    /// The user's selector is not the controller's.
    pub is_narrowed: bool,
    pub has_cloud_config: bool,
    pub policy: Policy,
    /// False if the policy is the default one for want of any other.
    pub is_policy_known: bool,
    /// Whether bare metal needs no inventory, because the policy is all that the controller has.
    pub works_without_inventory: bool,
    /// Why load balancers are another controller's, to follow "because".
    pub load_balancers_left: Option<String>,
    pub routes: Option<WantedRoutes>,
    pub source: SettingsSource,
    /// The address rules of the controller's cloud config, if it publishes them.
    running_cloud_config: Option<Vec<String>>,
}

pub struct WantedRoutes {
    pub range: ClusterRange,
    /// Otherwise it is for the cloud config to say whether there are routes.
    pub is_certain: bool,
}

/// Where the settings came from, as the tools say it.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingsSource {
    /// `None` if no controller was found.
    pub from: Option<String>,
    /// The flags that took the place of its settings.
    pub overridden: Vec<&'static str>,
    /// Why the result may differ from what the controller does.
    pub warnings: Vec<String>,
}

/// What a running controller has, as far as it shows.
#[derive(Default)]
struct Defaults {
    from: Option<String>,
    provider: Option<ProviderName>,
    cluster_name: Option<String>,
    node_selector: LabelSelector,
    policy: PolicySettings,
    /// Why its policy file is unknown.
    policy_unknown: Option<&'static str>,
    has_no_cloud_config: bool,
    publishes_cloud_config: bool,
    leaves_load_balancers: bool,
    routes: Option<WantedRoutes>,
}

impl Settings {
    pub fn resolve(
        live: &LiveArgs,
        given: &GivenPolicy<'_>,
        controllers: &[String],
        running: &Running,
    ) -> anyhow::Result<Self> {
        let policy = given.flags;
        let defaults = match (&running.leader, running.deployed_for_nodes()) {
            (Some(leader), deployed) if leader.runs("cloud-node") || deployed.is_none() => Defaults::of_leader(leader),
            (_, Some(deployed)) => Defaults::of_deployed(deployed),
            _ => Defaults::default(),
        };
        let load_balancers_left = if !controllers.is_empty() {
            (!ControllerList::parse(controllers)?.runs("service"))
                .then_some("--controllers leaves them to another controller")
        } else {
            (defaults.leaves_load_balancers && running.may_have_stock_service_controller())
                .then_some("Mooring leaves them to another controller")
        };
        let runs_routes = controllers.is_empty() || ControllerList::parse(controllers)?.runs("route");
        let given_routes = live.cluster_cidr.clone().map(|range| WantedRoutes { range, is_certain: true });
        let mut source = SettingsSource { from: defaults.from, ..SettingsSource::default() };
        if source.from.is_some() {
            let flags = [
                ("--cluster-name", live.cluster_name.is_some()),
                ("--cluster-cidr", live.cluster_cidr.is_some()),
                ("--node-selector", live.node_selector.is_some()),
                ("--controllers", !controllers.is_empty()),
            ];
            source.overridden = policy
                .given()
                .chain(flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)))
                .collect();
        }
        if let Some(why) = defaults.policy_unknown.filter(|_| !policy.has_file()) {
            source
                .warnings
                .push(format!("The controller's policy {why}, so this is without it. Fix: pass it as --policy"));
        }
        let cluster_name =
            live.cluster_name.clone().or(defaults.cluster_name).unwrap_or(DEFAULT_CLUSTER_NAME.to_owned());
        if cluster_name.contains('$') && live.cluster_name.is_none() {
            source
                .warnings
                .push("The cluster name comes from a variable that cannot be read. Fix: pass --cluster-name".into());
        }
        Ok(Self {
            provider: live.cloud_provider.or(defaults.provider),
            cluster_name,
            has_cloud_config: live.cloud_config().is_some(),
            is_narrowed: source.from.is_some()
                && live.node_selector.as_ref().is_some_and(|own| *own != defaults.node_selector),
            node_selector: live.node_selector.clone().unwrap_or(defaults.node_selector),
            policy: given
                .over(&defaults.policy)
                .context("use a mooring of the controller's version, or pass --policy")?,
            is_policy_known: source.from.is_some() || policy.given().next().is_some(),
            works_without_inventory: policy.has_file()
                || (defaults.has_no_cloud_config && defaults.policy.file.is_some()),
            load_balancers_left: load_balancers_left.map(str::to_owned),
            routes: given_routes.or(defaults.routes).filter(|_| runs_routes),
            running_cloud_config: defaults.publishes_cloud_config.then_some(defaults.policy.cloud_config),
            source,
        })
    }

    /// The user's cloud config is often one that only has credentials, while the controller's also chooses addresses.
    pub fn compare_cloud_config(&mut self, own: &[String]) {
        let Some(running) = &self.running_cloud_config else { return };
        let only_in = |one: &[String], other: &[String]| {
            let settings: Vec<&str> = one.iter().filter(|each| !other.contains(each)).map(String::as_str).collect();
            (!settings.is_empty()).then(|| settings.join("; "))
        };
        if let Some(settings) = only_in(running, own) {
            let warning = format!(
                "The controller's cloud config has {settings}, and this is without it. Fix: pass that file as --cloud-config"
            );
            self.source.warnings.push(warning);
        }
        if let Some(settings) = only_in(own, running) {
            self.source.warnings.push(format!("Your cloud config has {settings}, and the controller's does not"));
        }
    }
}

impl SettingsSource {
    /// `None` if no controller was found.
    pub fn sentence(&self) -> Option<String> {
        let except = match self.overridden.as_slice() {
            [] => String::new(),
            flags => format!(", but for {}", flags.join(", ")),
        };
        Some(format!("{}{except}", self.from.as_ref()?))
    }

    /// The lines that open a table.
    pub fn render(&self) -> String {
        let from = self.sentence().map(|sentence| labelled(INFO, "Settings:", format!("from {sentence}")));
        from.into_iter().chain(self.warnings.iter().map(|warning| labelled(CAUTION, "Warning:", warning))).collect()
    }
}

impl Defaults {
    fn of_leader(leader: &Leader) -> Self {
        let report = &leader.report;
        let range = report.cluster_cidr.as_deref().and_then(|text| ClusterRange::parse(text).ok());
        let leads = if leader.is_current { "leads" } else { "last led" };
        Self {
            from: Some(format!("Mooring {}, which {leads} on {}", report.version, leader.lease)),
            provider: ProviderName::named(&report.provider),
            cluster_name: Some(report.cluster_name.clone()),
            node_selector: leader.node_selector(),
            policy: report.policy.clone().unwrap_or_default(),
            policy_unknown: report.policy.is_none().then_some("is too large for its Lease"),
            has_no_cloud_config: !report.has_cloud_config,
            publishes_cloud_config: report.policy.is_some(),
            leaves_load_balancers: !leader.runs("service"),
            routes: range.map(|range| WantedRoutes { range, is_certain: true }),
        }
    }

    fn of_deployed(deployed: &Deployed) -> Self {
        let arguments = &deployed.arguments;
        let follows_cluster_cidr = arguments.provider().descriptor().stock_controller().routes_follow_cluster_cidr;
        Self {
            from: Some(deployed.workload.clone()),
            provider: Some(arguments.provider()),
            cluster_name: Some(arguments.cluster_name().to_owned()),
            node_selector: arguments.node_selector().cloned().unwrap_or_default(),
            policy: arguments.policy_flags(),
            policy_unknown: arguments.has_policy_file().then_some("is a file in its pod"),
            leaves_load_balancers: !arguments.runs("service") && deployed.is_mooring,
            routes: arguments.cluster_range().map(|range| WantedRoutes { range, is_certain: follows_cluster_cidr }),
            ..Self::default()
        }
    }
}
