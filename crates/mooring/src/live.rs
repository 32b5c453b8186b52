//! The flags that name a running cluster and its cloud, and the reading of its Nodes.

mod progress;

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use mooring_controller::ClusterRange;
use mooring_core::{LabelSelector, Node};
use mooring_inspect::explain::similar_node;
use mooring_k8s::{ApiError, Cluster, ClusterOptions, NodeRecord};

use crate::cli::shared::non_empty;
use crate::cli::values;
use crate::providers::ProviderName;
pub use progress::{Progress, StatusLine};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// Without it: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster and cloud")]
pub struct LiveArgs {
    #[command(flatten)]
    pub cluster: ClusterArgs,

    /// Where the machines are [default: the controller's, or what the Nodes' providerIDs say]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub cloud_provider: Option<ProviderName>,

    /// The provider's config file, whose address keys apply too, or the inventory for metal
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<String>,

    /// Only the Nodes that match this label selector [default: the controller's]
    #[arg(long, short = 'l', value_name = "SELECTOR", value_parser = values::label_selector)]
    pub node_selector: Option<LabelSelector>,

    /// Part of every load balancer's name [default: the controller's, or kubernetes]
    #[arg(long, value_name = "NAME")]
    pub cluster_name: Option<String>,

    /// The pod network, whose routes are then read [default: the controller's]
    #[arg(long, value_name = "CIDRS", value_parser = ClusterRange::parse)]
    pub cluster_cidr: Option<ClusterRange>,
}

impl ClusterArgs {
    /// It refuses every write.
    pub async fn read_only(&self) -> anyhow::Result<Cluster> {
        self.connect(true).await
    }

    pub async fn writable(&self) -> anyhow::Result<Cluster> {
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
}

impl LiveArgs {
    pub fn cloud_config(&self) -> Option<PathBuf> {
        non_empty(self.cloud_config.as_deref())
    }

    pub fn selects(&self, node: &Node<'_>) -> bool {
        self.node_selector.as_ref().is_none_or(|selector| selector.matches(node.labels))
    }

    /// Every Node, by name. It is an error if `--node-selector` matches none of them.
    pub async fn list_nodes(&self, cluster: &Cluster) -> anyhow::Result<Vec<NodeRecord>> {
        let nodes = Progress::default().during("Listing Nodes", nodes(cluster)).await.map_err(nodes_unreadable)?;
        self.check_selector(&nodes)?;
        Ok(nodes)
    }

    pub fn check_selector(&self, nodes: &[NodeRecord]) -> anyhow::Result<()> {
        if !nodes.is_empty() && !nodes.iter().any(|node| self.selects(&node.facts())) {
            bail!("no Node matches --node-selector. Fix: compare it with kubectl get nodes --show-labels");
        }
        Ok(())
    }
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
