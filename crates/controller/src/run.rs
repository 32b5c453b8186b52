//! Starts the controllers and gives them what they share.

use std::sync::Arc;

use mooring_cloud::{Balancer, Provider};
use mooring_core::{LabelSelector, Policy};
use tokio::sync::{mpsc, watch};

use crate::region::LocalRegions;
use crate::{Cluster, ControllerMetrics, NodeRecord, NodeSettings, lifecycle, nodes, services, unserved};
use mooring_k8s::events::Events;
use mooring_k8s::store::NodeStore;

/// What a cloud config yields.
#[derive(Clone)]
pub struct Cloud {
    pub provider: Arc<dyn Provider>,
    /// `None` if the provider has no load balancers, or its config turns them off.
    pub balancer: Option<Arc<dyn Balancer>>,
}

/// What may change while the controllers run.
pub struct Inputs {
    pub cloud: watch::Receiver<Cloud>,
    pub policy: watch::Receiver<Arc<Policy>>,
    /// The names of Nodes whose machines the provider saw change.
    pub changed_nodes: mpsc::UnboundedReceiver<String>,
}

/// What the flags fix for the life of the process. A controller with no settings does not run.
pub struct Settings {
    pub node_selector: LabelSelector,
    pub nodes: Option<NodeSettings>,
    pub lifecycle: Option<lifecycle::LifecycleSettings>,
    pub services: Option<services::ServiceSettings>,
    /// Warn of Services that need a load balancer controller, because the provider has none.
    pub report_unserved: bool,
    /// `--use-service-account-credentials`.
    pub controller_accounts: bool,
}

/// What every controller works with.
#[derive(Clone)]
pub(crate) struct Shared {
    pub cluster: Cluster,
    pub store: NodeStore,
    pub cloud: watch::Receiver<Cloud>,
    pub policy: watch::Receiver<Arc<Policy>>,
    pub events: Events,
    pub metrics: Arc<ControllerMetrics>,
    pub node_selector: Arc<LabelSelector>,
}

impl Shared {
    pub fn provider(&self) -> Arc<dyn Provider> {
        self.cloud.borrow().provider.clone()
    }

    /// Whether the Node is within `--node-selector` and may be this provider's.
    pub fn is_ours(&self, node: &NodeRecord) -> bool {
        self.node_selector.matches(&node.labels) && self.provider().owns(&node.query())
    }
}

/// Runs the controllers until the future is dropped, which stops all their work at once.
pub async fn run(cluster: Cluster, settings: Settings, inputs: Inputs, metrics: Arc<ControllerMetrics>) {
    let store = NodeStore::default();
    let node_selector = Arc::new(settings.node_selector);
    let share = |account| {
        let cluster = if settings.controller_accounts { cluster.as_account(account) } else { cluster.clone() };
        let (events, sink) = Events::new(cluster.clone());
        let shared = Shared {
            cluster,
            store: store.clone(),
            cloud: inputs.cloud.clone(),
            policy: inputs.policy.clone(),
            events,
            metrics: metrics.clone(),
            node_selector: node_selector.clone(),
        };
        (shared, sink)
    };
    let (for_nodes, node_events) = share("node-controller");
    let (for_services, service_events) = share("service-controller");
    let regions = LocalRegions::default();
    let nodes = async {
        if let Some(settings) = settings.nodes {
            nodes::run(for_nodes.clone(), settings, regions.clone(), inputs.changed_nodes).await;
        } else {
            // Closing the channel keeps the provider's pushes from piling up in it.
            drop(inputs.changed_nodes);
        }
    };
    let lifecycle = async {
        if let Some(settings) = settings.lifecycle {
            lifecycle::run(for_nodes.clone(), settings, regions.clone()).await;
        }
    };
    let services = async {
        if let Some(settings) = settings.services {
            services::run(for_services.clone(), settings).await;
        } else if settings.report_unserved {
            unserved::report(&for_services).await;
        }
    };
    tokio::join!(store.follow(&cluster), node_events.run(), service_events.run(), nodes, lifecycle, services);
}
