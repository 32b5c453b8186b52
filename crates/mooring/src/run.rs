//! `mooring run`: the controller process.

mod arguments;
mod controller_list;
mod election;
mod flags;
mod inert_flags;
mod refusals;
mod reload;
mod report;
mod routes;
mod serving;
mod tagging;
mod takeover;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::OptionFuture;
use jiff::Timestamp;
use mooring_cloud::{ConnectOptions, Connection, Context, SecretReader};
use mooring_controller::{ControllerMetrics, Controllers};
use mooring_k8s::leader::Health;
use mooring_k8s::{Cluster, Election, Metrics};
use reload::{EmptyGuard, Reloader};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::cli::shared::non_empty;
use crate::{Exit, logging, providers};
pub use arguments::Arguments;
pub use controller_list::ControllerList;
pub use flags::Flags;

pub async fn run(flags: Flags) -> anyhow::Result<Exit> {
    logging::for_controller(flags.logging_format, flags.v);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let settings = flags.settings()?;
    let lease = flags.election.settings()?;
    flags.serving.tls_settings()?;
    let metrics = Arc::new(Metrics::default());
    let controller_metrics = Arc::new(ControllerMetrics::register(&metrics));
    let guard = EmptyGuard::new(flags.policy.path().map(Into::into), "restore it, or write {} for no policy");
    let policy_args = flags.policy.clone();
    let policy =
        Reloader::new("policy", &metrics, move |files| guard.check(policy_args.load(files)).map(Arc::new)).await?;

    // A fault in the operator's own files is reported before one in reaching the cluster.
    let options = flags.cluster_options();
    let cluster = Cluster::connect(&options).await;
    let (changed, changed_nodes) = mpsc::unbounded_channel();
    let context = Context {
        user_agents: flags.user_agent.clone(),
        secrets: cluster.clone().ok().map(|cluster| secret_reader(cluster, &flags, settings.controller_accounts)),
        observer: Some(metrics.clone()),
        changed_nodes: Some(changed),
        ..providers::context(non_empty(flags.cloud_config.as_deref()))
    };
    let wanted = ConnectOptions::default()
        .with_load_balancers(settings.services.is_some())
        .with_service_resync(flags.service_resync_period);
    let guard = EmptyGuard::new(context.config.clone(), "restore it, or restart Mooring to run without it");
    let cloud_provider = flags.cloud_provider;
    let cloud = Reloader::new("cloud-config", &metrics, move |files| {
        guard.check(cloud_provider.connect(&Context { files: files.clone(), ..context.clone() }, wanted))
    })
    .await?;
    let current_cloud = cloud.subscribe();
    refusals::refuse(refusals::missing_job(&flags, &current_cloud.borrow())?, flags.dry_run)?;
    let mut more_settings = flags.more_settings()?;
    more_settings.tagging.take_if(|_| current_cloud.borrow().tagger.is_none());
    let cluster = cluster?;

    let provider = flags.cloud_provider.descriptor().name();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), provider, dry_run = flags.dry_run, "Starting Mooring");
    flags.inert.log();
    let ready = Arc::new(AtomicBool::new(false));
    let server = flags.serving.start(&cluster, &options, &metrics, ready.clone()).await?;
    let health = watch::Sender::<Health>::default();
    let awaits_takeover = Arc::new(AtomicBool::new(false));
    let current = report::Current {
        awaits_takeover: awaits_takeover.clone(),
        policy: policy.subscribe(),
        cloud: cloud.subscribe(),
        health: health.subscribe(),
        metrics: metrics.clone(),
    };
    let describe = report::describer(&flags, current)?;
    let mut election = lease
        .clone()
        .filter(|_| !flags.dry_run)
        .map(|settings| Election::new(cluster.clone(), settings, metrics.clone()).publishing(describe));
    let reports_unserved = settings.report_unserved;
    let mut controllers = Controllers {
        cluster: cluster.clone(),
        settings,
        more_settings,
        cloud: cloud.subscribe(),
        policy: policy.subscribe(),
        changed_nodes,
        metrics: controller_metrics,
        health,
    };

    let work = async {
        if reports_unserved {
            refusals::check_services(&cluster, lease.as_ref()).await?;
        }
        if controllers.settings.services.is_some() && takeover::must_wait(&flags, &cluster, lease.as_ref()).await {
            awaits_takeover.store(true, Ordering::Relaxed);
            controllers.settings.services = None;
            controllers.settings.report_unserved = true;
        }
        let lead = async |inherited_data_time| {
            controllers.health.send_modify(|health| health.data_time = inherited_data_time);
            metrics.set_leading();
            controllers.run().await;
        };
        anyhow::Ok(when_leading(election.as_mut(), &ready, lead).await)
    };
    let retire = async |old| {
        // The new file may hold the only working credentials, so it is used all the same.
        let missing = refusals::missing_job(&flags, &current_cloud.borrow());
        if let Err(refusal) = missing.and_then(|missing| refusals::refuse(missing, false)) {
            tracing::warn!("Mooring will refuse its next start: {refusal}");
        }
        close(old).await;
    };
    let upkeep = async {
        tokio::join!(
            OptionFuture::from(server),
            policy.follow(async |_| {}),
            cloud.follow(retire),
            logging::report_dropped_lines(&metrics)
        );
    };
    let outcome = tokio::select! {
        biased;
        _ = terminate.recv() => Ok(Exit::Fine),
        _ = interrupt.recv() => Ok(Exit::Fine),
        outcome = work => outcome,
        () = upkeep => Ok(Exit::Fine),
    };
    // The controllers have been dropped, so nothing is at work when the Lease is given up.
    tracing::info!("Stopping");
    let last = current_cloud.borrow().clone();
    tokio::join!(OptionFuture::from(election.map(Election::release)), close(last));
    outcome
}

/// A stock controller that reads Secrets has an account for that.
fn secret_reader(cluster: Cluster, flags: &Flags, controller_accounts: bool) -> Arc<dyn SecretReader> {
    match flags.cloud_provider.descriptor().stock_controller().secrets_account {
        Some(account) if controller_accounts => Arc::new(cluster.as_account(account)),
        _ => Arc::new(cluster),
    }
}

/// A replica is ready while it could take over, so that a rollout stops at one that cannot.
/// `work` is given the time from which the last leader counted the age of the cloud's data.
async fn when_leading(
    election: Option<&mut Election>,
    ready: &AtomicBool,
    work: impl AsyncFnOnce(Option<Timestamp>),
) -> Exit {
    let set_ready = |is_ready| ready.store(is_ready, Ordering::Relaxed);
    let Some(election) = election else {
        set_ready(true);
        work(None).await;
        return Exit::Fine;
    };
    election.stand_by(set_ready).await;
    match election.lead(work(election.inherited_data_time())).await {
        Ok(()) => Exit::Fine,
        Err(cause) => {
            tracing::error!("Lost the Lease: {cause}");
            Exit::Flagged
        }
    }
}

/// Logs out, without letting a cloud that does not answer delay us for long.
async fn close(cloud: Connection) {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(2), cloud.provider.close()).await;
}
