//! `mooring run`: the controller process.

mod flags;
mod inert_flags;
mod reload;

use std::sync::Arc;

use mooring_cloud::Context;
use mooring_controller::{Cloud, Cluster, Inputs, Metrics};
use reload::Reloader;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::cli::shared::non_empty;
use crate::{Exit, logging, providers};
pub use flags::Flags;

pub async fn run(flags: Flags) -> anyhow::Result<Exit> {
    logging::for_controller(flags.logging_format, flags.v);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let settings = flags.settings()?;
    let metrics = Arc::new(Metrics::default());
    let policy = Reloader::new("policy", &metrics, |files| flags.policy.load(files).map(Arc::new))?;

    // A fault in the operator's own files is reported before one in reaching the cluster.
    let cluster = Cluster::connect(&flags.cluster_options()).await;
    let (changed, changed_nodes) = mpsc::unbounded_channel();
    let context = Context {
        user_agents: flags.user_agent.clone(),
        secrets: cluster.clone().ok().map(|cluster| Arc::new(cluster) as _),
        observer: Some(metrics.clone()),
        changed_nodes: Some(changed),
        ..providers::context(non_empty(flags.cloud_config.as_deref()))
    };
    let with_balancer = settings.services.is_some();
    let cloud = Reloader::new("cloud-config", &metrics, |files| {
        flags.cloud_provider.connect(&Context { files: files.clone(), ..context.clone() }, with_balancer)
    })?;
    let cluster = cluster?;

    tracing::info!(version = env!("CARGO_PKG_VERSION"), provider = ?flags.cloud_provider, dry_run = flags.dry_run, "Starting Mooring");
    flags.inert.log();
    let current_cloud = cloud.subscribe();
    let inputs = Inputs { cloud: cloud.subscribe(), policy: policy.subscribe(), changed_nodes };
    tokio::select! {
        () = mooring_controller::run(cluster, settings, inputs, metrics.clone()) => {}
        () = policy.follow(async |_| {}) => {}
        () = cloud.follow(close) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("Stopping");
    let last = current_cloud.borrow().clone();
    close(last).await;
    Ok(Exit::Fine)
}

/// Logs out, without letting a cloud that does not answer delay us for long.
async fn close(cloud: Cloud) {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(2), cloud.provider.close()).await;
}
