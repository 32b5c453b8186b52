//! The latest state of what all controllers look at. Only the engine and the machine store change it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use mooring_cloud::{Connection, Provider};
use mooring_core::{LabelSelector, NodeAddress, Policy};
use mooring_k8s::NodeRecord;

use crate::region::LocalRegions;

pub(crate) struct Cache {
    /// Every Node of the cluster, ours or not.
    pub nodes: BTreeMap<Arc<str>, CachedNode>,
    pub policy: Arc<Policy>,
    pub cloud: CloudFacts,
    pub node_selector: LabelSelector,
    pub is_dry_run: bool,
    /// What Nodes would have by now, but for the dry run. Load balancers are planned with these.
    pub dry_run_addresses: BTreeMap<Arc<str>, Vec<NodeAddress>>,
    /// How many writes a controller may add to its usual number, while a slow webhook holds others up.
    pub extra_writes: usize,
}

pub(crate) struct CachedNode {
    pub record: Arc<NodeRecord>,
    /// When the read began that gave the latest answer about its machine.
    pub machine_read_at: Option<Instant>,
}

/// What is known of the cloud under the present config. A reload starts it afresh.
pub(crate) struct CloudFacts {
    /// Steps use only those of its methods that make no call.
    pub provider: Arc<dyn Provider>,
    pub has_load_balancers: bool,
    /// `None` if it has no routes.
    pub routes_per_write: Option<usize>,
    pub regions: LocalRegions,
}

impl CloudFacts {
    pub fn new(provider: Arc<dyn Provider>, has_load_balancers: bool) -> Self {
        Self { regions: LocalRegions::new(provider.clone()), provider, has_load_balancers, routes_per_write: None }
    }

    pub fn of(connection: &Connection) -> Self {
        let routes_per_write = connection.routes.as_ref().map(|routes| routes.routes_per_write());
        Self { routes_per_write, ..Self::new(connection.provider.clone(), connection.load_balancers.is_some()) }
    }
}

impl Cache {
    pub fn node(&self, name: &str) -> Option<&Arc<NodeRecord>> {
        self.nodes.get(name).map(|cached| &cached.record)
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = &Arc<NodeRecord>> {
        self.nodes.values().map(|cached| &cached.record)
    }

    /// Whether the Node may be this provider's.
    pub fn is_in_cloud(&self, node: &NodeRecord) -> bool {
        self.cloud.provider.owns(&node.query())
    }

    /// Whether the Node is within `--node-selector` and may be this provider's.
    pub fn is_ours(&self, node: &NodeRecord) -> bool {
        self.node_selector.matches(&node.labels) && self.is_in_cloud(node)
    }
}
