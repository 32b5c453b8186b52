//! Waits for something to happen, steps the engine, and hands its actions on.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use mooring_cloud::Connection;
use mooring_core::Policy;
use mooring_k8s::leader::Health;
use mooring_k8s::store::NodeStore;
use mooring_k8s::{Cluster, api_endpoint};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::dispatcher::Dispatcher;
use super::service_watch::ServiceWatch;
use crate::cache::CloudFacts;
use crate::engine::{Engine, Input, Start};
use crate::metrics::ControllerMetrics;
use crate::settings::{MoreSettings, Settings};
use crate::time::Now;

/// The Lease carries it only as often as it is renewed, so there is no use in describing every step.
const HEALTH_DELAY: Duration = Duration::from_millis(500);

/// All that the controllers run on.
pub struct Controllers {
    pub cluster: Cluster,
    pub settings: Settings,
    pub more_settings: MoreSettings,
    pub cloud: watch::Receiver<Connection>,
    pub policy: watch::Receiver<Arc<Policy>>,
    /// The names of Nodes whose machines the provider saw change.
    pub changed_nodes: mpsc::UnboundedReceiver<String>,
    pub metrics: Arc<ControllerMetrics>,
    /// At the start it holds what is inherited from the last leader.
    pub health: watch::Sender<Health>,
}

impl Controllers {
    /// Runs the controllers until the future is dropped, which stops all their work at once.
    pub async fn run(self) {
        let (store, cluster) = (NodeStore::default(), self.cluster.clone());
        tokio::join!(store.follow(&cluster), self.drive_engine(&store));
    }

    async fn drive_engine(self, store: &NodeStore) {
        let mut api_endpoints = self.follow_api_endpoints();
        let Self { cluster, settings, more_settings, mut cloud, mut policy, mut changed_nodes, metrics, health } = self;
        let (first_endpoints, ()) = tokio::join!(api_endpoints.next(), store.listed());
        let mut node_changes = store.subscribe();
        let mut connection = cloud.borrow_and_update().clone();
        let mut services = ServiceWatch::new(&cluster, &settings, &connection);
        let start = Start {
            nodes: store.snapshot(),
            policy: policy.borrow_and_update().clone(),
            cloud: CloudFacts::of(&connection),
            api_endpoints: first_endpoints.unwrap_or_default(),
            is_dry_run: cluster.is_dry_run(),
            inherited_data_time: health.borrow().data_time,
            seed: fastrand::u64(..),
        };
        let uses_accounts = settings.controller_accounts;
        let mut engine = Engine::new(settings, more_settings, start, metrics.clone(), now());
        let mut dispatcher = Dispatcher::new(&cluster, engine.accounts(), uses_accounts, metrics);

        let mut inputs = Vec::new();
        let mut health_due = Some(Instant::now());
        loop {
            inputs.push(Input::ExtraWrites(cluster.extra_writes()));
            let output = engine.step(inputs.drain(..), now());
            for action in output.actions {
                dispatcher.start(action, &connection);
            }
            if health_due.take_if(|due| *due <= Instant::now()).is_some() {
                health.send_replace(engine.health());
            } else {
                health_due.get_or_insert(Instant::now() + HEALTH_DELAY);
            }
            let wake_at = output.wake_at.map(Instant::from_std).into_iter().chain(health_due).min();
            tokio::select! {
                Some(change) = node_changes.recv() => {
                    inputs.push(Input::Node(change));
                    // A burst is taken in whole, so that its Nodes share one read.
                    while let Ok(change) = node_changes.try_recv() {
                        inputs.push(Input::Node(change));
                    }
                }
                Some(input) = dispatcher.finished() => inputs.push(input),
                change = services.next() => inputs.push(Input::Service(change)),
                Some(name) = changed_nodes.recv() => inputs.push(Input::MachineChanged(name)),
                Some(endpoints) = api_endpoints.next() => inputs.push(Input::ApiEndpoints(endpoints)),
                Ok(()) = policy.changed() => inputs.push(Input::Policy(policy.borrow_and_update().clone())),
                Ok(()) = cloud.changed() => {
                    connection = cloud.borrow_and_update().clone();
                    services.adapt_to(&connection);
                    inputs.push(Input::Cloud(CloudFacts::of(&connection)));
                }
                () = cluster.extra_writes_changed() => {}
                () = wait_until(wake_at) => {}
            }
        }
    }

    /// Only the node controller needs them, and the others' rights may not allow the read.
    fn follow_api_endpoints(&self) -> BoxStream<'static, Vec<IpAddr>> {
        match self.settings.nodes {
            Some(_) => api_endpoint::follow(self.cluster.clone()).boxed(),
            None => stream::empty().boxed(),
        }
    }
}

fn now() -> Now {
    Now { instant: Instant::now().into_std(), wall: Timestamp::now() }
}

async fn wait_until(time: Option<Instant>) {
    match time {
        // The timer would round this up to a millisecond, at each of the many steps that a large refresh takes.
        Some(time) if time <= Instant::now() => tokio::task::yield_now().await,
        Some(time) => tokio::time::sleep_until(time).await,
        None => std::future::pending().await,
    }
}
