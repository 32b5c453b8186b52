//! The flags that name the sources, and the steps from those to the Nodes, the settings and the cloud.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use jiff::Timestamp;
use mooring_cloud::Context;
use mooring_input::Diagnostic;
use mooring_inspect::words::FirstFew;
use mooring_k8s::{ApiError, Cluster, NodeRecord};

use super::reader::{Objects, Sources};
use crate::cli::shared::PolicyArgs;
use crate::live::{self, LiveArgs, Progress};
use crate::providers::{self, ProviderName};
use crate::running::leases::LeaseName;
use crate::running::{Focus, Running};
use crate::saved::{self, NODES_COMMAND, Saved, SavedCloud};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Read saved files, and contact nothing: kubectl's Nodes, and a cloud's listing or an inventory. Repeatable; - reads
    /// standard input
    #[arg(long, value_name = "FILE")]
    pub from: Vec<PathBuf>,

    #[command(flatten)]
    pub live: LiveArgs,

    /// The controllers that Mooring runs: NAME, -NAME or * for the rest [default: the controller's, or *]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    controllers: Vec<String>,

    /// The Lease of the Mooring whose settings to take, if there are several
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_parser = LeaseName::parse, conflicts_with = "from")]
    lease: Option<LeaseName>,

    /// Take no settings from a running controller
    #[arg(long, conflicts_with = "lease")]
    ignore_controller: bool,

    #[command(flatten)]
    pub policy: PolicyArgs,
}

/// What a command is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Cluster,
    Node(&'a str),
    Service,
}

impl SourceArgs {
    pub async fn open(&self, subject: Subject<'_>) -> anyhow::Result<Sources> {
        if self.from.is_empty() { self.open_live(subject).await } else { self.open_saved(self.read_files()?, subject) }
    }

    pub fn read_files(&self) -> Result<Saved, Diagnostic> {
        Saved::read(&self.from, &self.context())
    }

    fn context(&self) -> Context {
        providers::context(self.live.cloud_config())
    }

    async fn open_live(&self, subject: Subject<'_>) -> anyhow::Result<Sources> {
        // A fault in the user's own file is reported before one in reaching the cluster.
        let policy = self.policy.read_once()?;
        let cluster = self.live.cluster.read_only().await?;
        let listed = Progress::default().during("Listing Nodes", read_nodes(&cluster, subject)).await;
        let (nodes, has_all_nodes) = listed.map_err(live::nodes_unreadable)?;
        let time = Timestamp::now();
        let focus = self.focus(&nodes, subject, time)?;
        let mut running = Running::default();
        if !self.ignore_controller {
            let read = Running::read(&cluster, self.lease.as_ref(), &focus, &nodes);
            running = Progress::default().during("Looking for the running controller", read).await?;
        }
        let mut settings = Settings::resolve(&self.live, &policy, &self.controllers, &running)?;
        let provider = self.provider(&settings, &focus, &nodes)?;
        let with_balancer = matches!(subject, Subject::Service) || settings.load_balancers_left.is_none();
        let context = Context { secrets: Some(Arc::new(cluster.clone())), ..self.context() };
        let cloud = provider.connect_quietly(&context, with_balancer)?;
        settings.compare_cloud_config(&cloud.address_settings);
        let nodes = nodes.into_iter().map(Arc::new).collect();
        let objects = Objects::Live(cluster);
        Ok(Sources { nodes, has_all_nodes, objects, provider, cloud, gaps: None, running, settings, time })
    }

    pub fn open_saved(&self, saved: Saved, subject: Subject<'_>) -> anyhow::Result<Sources> {
        let Saved { mut objects, machine_files, time } = saved;
        let nodes = std::mem::take(&mut objects.nodes);
        let Some(nodes_file) = objects.nodes_file.as_deref() else {
            bail!("--from: the files have no Node. Fix: add the output of `{NODES_COMMAND}`");
        };
        let saved_cloud = saved::cloud_of(machine_files)?;
        let mut focus = self.focus(&nodes, subject, time)?;
        focus.provider = focus.provider.or(saved_cloud.as_ref().map(|cloud| cloud.provider));
        let running = match self.ignore_controller {
            true => Running::default(),
            false => Running::of_saved(&objects.leases, &objects.workloads, &focus),
        };
        let mut settings = Settings::resolve(&self.live, &self.policy.read_once()?, &self.controllers, &running)?;
        let SavedCloud { provider, connection, gaps, machines } = match saved_cloud {
            Some(cloud) => cloud,
            None => self.cloud_without_listing(&settings, &focus, &nodes, nodes_file)?,
        };
        if let Some(named) = self.live.cloud_provider.filter(|&named| named != provider) {
            bail!(
                "--cloud-provider is {named:?}, but the files list machines of {provider:?}. Fix: leave the flag out"
            );
        }
        if !focus.nodes.iter().any(|node| connection.provider.owns(&node.query())) {
            check_same_provider(provider, &focus.nodes, nodes_file)?;
        }
        gaps.unwrap_or_default().check_policy(&settings.policy, machines.iter())?;
        settings.compare_cloud_config(&connection.address_settings);
        let nodes = nodes.into_iter().map(Arc::new).collect();
        let objects = Objects::Saved(Box::new(objects));
        Ok(Sources { nodes, has_all_nodes: true, objects, provider, cloud: connection, gaps, running, settings, time })
    }

    /// Bare metal's machines may come from `--cloud-config`, which takes no call.
    fn cloud_without_listing(
        &self,
        settings: &Settings,
        focus: &Focus<'_>,
        nodes: &[NodeRecord],
        nodes_file: &str,
    ) -> anyhow::Result<SavedCloud> {
        let provider = self.provider(settings, focus, nodes).ok();
        if let Some(provider) = provider.filter(|provider| !provider.descriptor().has_api()) {
            let connection = provider.connect_quietly(&self.context(), false)?;
            return Ok(SavedCloud { provider, connection, gaps: None, machines: Vec::new() });
        }
        let wanted = provider.map_or_else(saved::listing_commands, listing_of);
        let problem = "this is a Kubernetes Node or a list of them, which does not show its machine's NICs";
        bail!(Diagnostic::new(nodes_file, problem, format!("add a second --from with {wanted}")))
    }

    fn focus<'a>(&self, nodes: &'a [NodeRecord], subject: Subject<'_>, time: Timestamp) -> anyhow::Result<Focus<'a>> {
        let nodes = match subject {
            Subject::Node(name) => {
                vec![nodes.iter().find(|node| &*node.name == name).ok_or_else(|| no_such_node(name, nodes))?]
            }
            Subject::Cluster => {
                self.live.check_selector(nodes)?;
                nodes.iter().filter(|node| self.live.selects(&node.facts())).collect()
            }
            Subject::Service => nodes.iter().collect(),
        };
        Ok(Focus { provider: self.live.cloud_provider, nodes, time })
    }

    /// The flag's or the controller's, else the one that the providerIDs agree on: those in focus, if they have any.
    fn provider(&self, settings: &Settings, focus: &Focus<'_>, nodes: &[NodeRecord]) -> anyhow::Result<ProviderName> {
        let mut ids: Vec<&str> = focus.nodes.iter().filter_map(|node| node.provider_id.as_deref()).collect();
        if ids.is_empty() {
            ids.extend(nodes.iter().filter_map(|node| node.provider_id.as_deref()));
        }
        let provider = settings.provider.map_or_else(|| infer_provider(ids.into_iter()), Ok)?;
        // With neither file every machine looks empty, and every Node would be reported.
        if !provider.descriptor().has_api() && self.live.cloud_config().is_none() && !settings.works_without_inventory {
            bail!(
                "the {provider:?} provider knows machines only from files. \
                 Fix: pass the controller's inventory as --cloud-config, or its --policy if it has no inventory"
            );
        }
        Ok(provider)
    }
}

/// What lists a provider's machines, worded to follow "give".
fn listing_of(provider: ProviderName) -> String {
    match provider.descriptor().saved_format() {
        Some(format) => format!("the output of `{}`", format.command),
        None => "the controller's inventory".to_owned(),
    }
}

fn check_same_provider(of_listing: ProviderName, nodes: &[&NodeRecord], nodes_file: &str) -> Result<(), Diagnostic> {
    match infer_provider(nodes.iter().filter_map(|node| node.provider_id.as_deref())) {
        Ok(of_nodes) if of_nodes != of_listing => {
            let problem = format!("these Nodes are of {of_nodes:?}, but the machines are of {of_listing:?}");
            Err(Diagnostic::new(nodes_file, problem, format!("give {}", listing_of(of_nodes))))
        }
        _ => Ok(()),
    }
}

/// Every Node and true, or just the one that is asked about, for a user who may not list them.
async fn read_nodes(cluster: &Cluster, subject: Subject<'_>) -> Result<(Vec<NodeRecord>, bool), ApiError> {
    let name = match (live::nodes(cluster).await, subject) {
        (Err(error), Subject::Node(name)) if error.code() == Some(403) => name,
        (listed, _) => return Ok((listed?, true)),
    };
    match cluster.node(name).await {
        Err(error) if error.code() == Some(404) => Ok((Vec::new(), false)),
        reply => Ok((vec![reply?], false)),
    }
}

fn no_such_node(name: &str, nodes: &[NodeRecord]) -> anyhow::Error {
    if std::path::Path::new(name).is_file() {
        return anyhow::anyhow!(
            "the cluster has no Node {name:?}. Fix: to read the file of that name, put --from before it"
        );
    }
    live::no_such_node(name, nodes)
}

fn infer_provider<'a>(provider_ids: impl Iterator<Item = &'a str>) -> anyhow::Result<ProviderName> {
    let schemes: BTreeSet<&str> =
        provider_ids.map(|id| id.split_once("://").map_or("", |(scheme, _)| scheme)).collect();
    let why = match Vec::from_iter(schemes)[..] {
        [] => "no Node has a providerID to infer it from".to_owned(),
        [only] => match ProviderName::of_scheme(only) {
            Some(provider) => return Ok(provider),
            None => format!("the providerIDs name {only:?}, which is none of Mooring's providers"),
        },
        ref several => {
            format!("the providerIDs disagree: {}", FirstFew::of(several.iter().map(|scheme| format!("{scheme:?}"))))
        }
    };
    bail!("--cloud-provider is missing, and {why}. Fix: pass --cloud-provider={}", providers::choices())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_provider_is_inferred_only_from_provider_ids_that_agree() {
        let infer = |ids: &[&str]| {
            infer_provider(ids.iter().copied())
                .map(|provider| provider.descriptor().name())
                .map_err(|error| error.to_string())
        };
        assert_eq!(infer(&["aws:///us-east-1a/i-1", "aws:///i-2"]), Ok("aws"));
        assert_eq!(infer(&["openstack://region/1"]), Ok("openstack"));
        assert!(infer(&[]).unwrap_err().contains("no Node has a providerID"));
        assert!(infer(&["kind://docker/a"]).unwrap_err().contains("\"kind\", which is none of"));
        assert!(infer(&["vsphere://1", "metal://a"]).unwrap_err().contains("disagree: \"metal\", \"vsphere\""));
    }
}
