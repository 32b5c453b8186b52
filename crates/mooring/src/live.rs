//! A running cluster and its cloud, as the tools see them.

mod progress;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use mooring_cloud::{Answer, Connection, Context, Need, NodeQuery, Trouble};
use mooring_core::{LabelSelector, Node};
use mooring_inspect::explain::similar_node;
use mooring_inspect::snapshot::{self, Lookup, NodeEntry, Reading, Snapshot};
use mooring_inspect::words::FirstFew;
use mooring_k8s::{ApiError, Cluster, ClusterOptions, NodeRecord};

use crate::Exit;
use crate::cli::shared::non_empty;
use crate::cli::values;
use crate::providers::{self, ProviderName};
pub use progress::{Progress, StatusLine};

/// The API endpoint is only a hint, so it is not worth a long wait.
const API_ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
const API_ENDPOINT_RIGHT: &str = "get the ConfigMap cluster-info in kube-public";
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster and cloud")]
pub struct LiveArgs {
    /// Without it: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Where the machines are [default: what the Nodes' providerIDs say]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    cloud_provider: Option<ProviderName>,

    /// The provider's config file, whose address keys apply too, or the inventory for metal
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<String>,

    /// The controller's: it manages only the Nodes that match this label selector
    #[arg(long, short = 'l', value_name = "SELECTOR", value_parser = values::label_selector)]
    node_selector: Option<LabelSelector>,

    /// The controller's: part of every load balancer's name
    #[arg(long, value_name = "NAME", default_value = "kubernetes")]
    cluster_name: String,
}

pub struct Live {
    /// It refuses every write.
    pub cluster: Cluster,
    pub cloud: Connection,
    /// `--cluster-name`.
    pub cluster_name: String,
    node_selector: Option<LabelSelector>,
}

impl LiveArgs {
    pub fn cloud_config(&self) -> Option<PathBuf> {
        non_empty(self.cloud_config.as_deref())
    }

    pub fn selects(&self, node: &Node<'_>) -> bool {
        is_selected(node, self.node_selector.as_ref())
    }

    /// It refuses every write.
    pub async fn cluster(&self) -> anyhow::Result<Cluster> {
        self.connect(true).await
    }

    pub async fn writable_cluster(&self) -> anyhow::Result<Cluster> {
        self.connect(false).await
    }

    async fn connect(&self, dry_run: bool) -> anyhow::Result<Cluster> {
        let options = ClusterOptions {
            kubeconfig: non_empty(self.kubeconfig.as_deref()),
            context: self.context.clone().filter(|name| !name.is_empty()),
            dry_run,
            ..ClusterOptions::default()
        };
        Ok(Cluster::connect(&options).await?)
    }

    /// Every Node, by name. It is an error if `--node-selector` matches none of them.
    pub async fn list_nodes(&self, cluster: &Cluster) -> anyhow::Result<Vec<NodeRecord>> {
        let nodes = Progress::default().during("Listing Nodes", nodes(cluster)).await.map_err(nodes_unreadable)?;
        if !nodes.is_empty() && !nodes.iter().any(|node| self.selects(&node.facts())) {
            bail!("no Node matches --node-selector. Fix: compare it with kubectl get nodes --show-labels");
        }
        Ok(nodes)
    }

    /// `--cloud-provider`, else the one that the providerIDs agree on: the selected Nodes', if they have any.
    pub fn provider(&self, nodes: &[NodeRecord], has_policy_file: bool) -> anyhow::Result<ProviderName> {
        let nodes = || nodes.iter().map(NodeRecord::facts);
        let mut ids: Vec<&str> =
            nodes().filter(|node| self.selects(node)).filter_map(|node| node.provider_id).collect();
        if ids.is_empty() {
            ids.extend(nodes().filter_map(|node| node.provider_id));
        }
        let provider = self.cloud_provider.map_or_else(|| infer_provider(ids.into_iter()), Ok)?;
        // With neither file every machine looks empty, and every Node would be reported.
        if !provider.descriptor().has_api() && self.cloud_config().is_none() && !has_policy_file {
            bail!(
                "the {} provider knows machines only from files. \
                 Fix: pass the controller's inventory as --cloud-config, or its --policy if it has no inventory",
                provider.descriptor().name()
            );
        }
        Ok(provider)
    }

    /// Reads the cloud config. It contacts nothing.
    pub fn open(&self, cluster: &Cluster, provider: ProviderName, with_balancer: bool) -> anyhow::Result<Live> {
        let context = Context { secrets: Some(Arc::new(cluster.clone())), ..providers::context(self.cloud_config()) };
        let cloud = provider.connect_strictly(&context, with_balancer)?;
        Ok(Live {
            cluster: cluster.clone(),
            cloud,
            cluster_name: self.cluster_name.clone(),
            node_selector: self.node_selector.clone(),
        })
    }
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

impl Live {
    /// Does a command's work, then ends the cloud's sessions: after an error or Ctrl-C too.
    pub async fn closing_after(&self, work: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
        let result = tokio::select! {
            result = work => result,
            Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        };
        let _ = tokio::time::timeout(LOGOUT_TIMEOUT, self.cloud.provider.close()).await;
        result
    }

    /// These Nodes in their order, with nothing else read yet.
    pub fn snapshot<'a>(&self, records: &'a [NodeRecord]) -> Snapshot<'a> {
        Snapshot::new(records.iter().map(|record| self.entry(record, record.facts())).collect())
    }

    /// `node` is the record's own facts, or what `explain` supposes in their place.
    pub fn entry<'a>(&self, record: &'a NodeRecord, node: Node<'a>) -> NodeEntry<'a> {
        let machine = if !is_selected(&node, self.node_selector.as_ref()) {
            Lookup::NotSelected
        } else if self.cloud.provider.owns(&record.query()) {
            Lookup::NotRead
        } else {
            Lookup::Foreign
        };
        NodeEntry { node, ready: record.ready, region: record.region(), machine }
    }

    pub fn provider_facts(&self) -> snapshot::Provider {
        let provider = &self.cloud.provider;
        snapshot::Provider { deletes_nodes: provider.allows_deletion(), region: provider.region() }
    }

    /// One answer for each Node. Trouble with the cloud as a whole is an error, so that it never reads as a result.
    pub async fn machines(&self, nodes: &[&NodeRecord]) -> anyhow::Result<Vec<Answer>> {
        let answers = self.look_up(nodes, Need::Addresses).await;
        if let Some(trouble) = outage(&answers) {
            bail!("the cloud cannot be read: {trouble}");
        }
        Ok(answers)
    }

    /// One answer for each Node, whatever they are.
    pub async fn look_up(&self, nodes: &[&NodeRecord], need: Need) -> Vec<Answer> {
        if nodes.is_empty() {
            return Vec::new();
        }
        let queries: Vec<NodeQuery> = nodes.iter().map(|node| node.query()).collect();
        self.cloud.provider.lookup(&queries, need).await
    }

    pub async fn api_endpoints(&self) -> Reading<Vec<IpAddr>> {
        let read = match tokio::time::timeout(API_ENDPOINT_TIMEOUT, self.cluster.api_endpoints()).await {
            Ok(read) => read,
            Err(_) => Err(ApiError::Unreachable("no reply in time".to_owned())),
        };
        read.map_err(|error| lacking(API_ENDPOINT_RIGHT, &error))
    }
}

fn is_selected(node: &Node<'_>, selector: Option<&LabelSelector>) -> bool {
    selector.is_none_or(|selector| selector.matches(node.labels))
}

/// The records at these positions, which are also their positions in [`Live::snapshot`].
pub fn pick<'a>(records: &'a [NodeRecord], positions: &[usize]) -> Vec<&'a NodeRecord> {
    positions.iter().map(|&position| &records[position]).collect()
}

/// Gives the Node at each of these positions its answer.
pub fn record_answers<'a>(snapshot: &mut Snapshot<'a>, positions: &[usize], answers: &'a [Answer]) {
    for (&position, answer) in positions.iter().zip(answers) {
        snapshot.nodes[position].machine = lookup_of(answer);
    }
}

pub fn lookup_of(answer: &Answer) -> Lookup<'_> {
    match answer {
        Answer::Found(machine) => Lookup::Found(machine),
        Answer::Gone => Lookup::Gone,
        Answer::NotFound => Lookup::NotFound,
        Answer::Unknown(trouble) => Lookup::Failed(trouble.to_string()),
    }
}

/// One server's 500 looks just like an outage, so it takes most of the answers to make one.
fn outage(answers: &[Answer]) -> Option<&Trouble> {
    let troubles = answers.iter().filter_map(|answer| match answer {
        Answer::Unknown(trouble) if trouble.kind.is_cloud_wide() => Some(trouble),
        _ => None,
    });
    let troubles: Vec<&Trouble> = troubles.collect();
    troubles.first().copied().filter(|_| 2 * troubles.len() > answers.len())
}

/// Every Node of the cluster, by name.
pub async fn nodes(cluster: &Cluster) -> Result<Vec<NodeRecord>, ApiError> {
    let mut nodes: Vec<NodeRecord> = cluster.list("/api/v1/nodes").await?;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

pub fn no_such_node(name: &str, records: &[NodeRecord]) -> anyhow::Error {
    let nodes: Vec<Node<'_>> = records.iter().map(NodeRecord::facts).collect();
    let fix = match similar_node(name, &nodes) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => "take a name from kubectl get nodes, and check the context".to_owned(),
    };
    anyhow!("the cluster has no Node {name:?}. Fix: {fix}")
}

/// Words a failure to read the Nodes, without which no command can go on.
pub fn nodes_unreadable(error: ApiError) -> anyhow::Error {
    let fix = match error.code() {
        Some(403) => "ask for the rights to get and list nodes",
        _ => "check that kubectl get nodes works with the same kubeconfig and context",
    };
    anyhow!("the Nodes cannot be read: {error}. Fix: {fix}")
}

/// Why a read failed that needs this right.
pub fn lacking(right: &str, error: &ApiError) -> String {
    if error.code() == Some(403) { format!("you lack the right to {right}") } else { error.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_an_outage_only_if_most_answers_say_so() {
        let failed = || Answer::Unknown(Trouble::new(mooring_cloud::TroubleKind::Unreachable, "500"));
        for (failures, others, is_outage) in
            [(1, 0, true), (1, 1, false), (1, 499, false), (300, 200, true), (0, 0, false)]
        {
            let answers = [vec![failed(); failures], vec![Answer::NotFound; others]].concat();
            assert_eq!(outage(&answers).is_some(), is_outage, "{failures} of {}", answers.len());
        }
    }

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
