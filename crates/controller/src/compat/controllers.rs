//! Runs the controllers.

use std::sync::Arc;

use mooring_cloud::balancer::from_released;
use mooring_cloud::{Balancer, Connection, Provider};
use mooring_core::Policy;
use tokio::sync::{mpsc, watch};

use super::cluster::Cluster;
use super::forward::Forward;
use super::metrics::Metrics;
use crate::{Controllers, MoreSettings, Settings, preview};

/// What a cloud config yields.
#[derive(Clone)]
pub struct Cloud {
    pub provider: Arc<dyn Provider>,
    /// `None` if the provider has no load balancers, or its config turns them off.
    pub balancer: Option<Arc<dyn Balancer>>,
}

impl Cloud {
    pub(super) fn to_connection(&self) -> Connection {
        Connection::new(self.provider.clone()).with_load_balancers(Ok(self.balancer.clone().map(from_released)))
    }
}

/// What may change while the controllers run.
pub struct Inputs {
    pub cloud: watch::Receiver<Cloud>,
    pub policy: watch::Receiver<Arc<Policy>>,
    /// The names of Nodes whose machines the provider saw change.
    pub changed_nodes: mpsc::UnboundedReceiver<String>,
}

/// Runs the controllers until the future is dropped, which stops all their work at once.
pub async fn run(cluster: Cluster, settings: Settings, inputs: Inputs, metrics: Arc<Metrics>) {
    metrics.process.set_leading();
    let cloud = Forward::new(inputs.cloud, Cloud::to_connection);
    let controllers = Controllers {
        cluster: cluster.0,
        settings,
        more_settings: MoreSettings::default(),
        cloud: cloud.subscribe(),
        policy: inputs.policy,
        changed_nodes: inputs.changed_nodes,
        metrics: metrics.controllers.clone(),
        health: watch::Sender::default(),
    };
    tokio::join!(cloud.run(), controllers.run());
}

/// `NAMESPACE/NAME` of every Service whose load balancer a stock controller made. It waits for the API server.
pub async fn services_with_stock_finalizer(cluster: &Cluster) -> Vec<String> {
    preview::services_with_stock_finalizer(&cluster.0).await
}
