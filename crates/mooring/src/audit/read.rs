//! Reads all that an audit needs besides the Nodes and their machines, and runs it.

use anyhow::bail;
use mooring_cloud::{Answer, Need};
use mooring_controller::preview::Forecast;
use mooring_inspect::audit::{Check, Finding, Report};
use mooring_inspect::snapshot::{Lookup, Reading, Snapshot};
use mooring_k8s::{ApiError, Cluster};

use super::migration::Migration;
use super::{load_balancers, probe};
use crate::routes::{self, RouteForecast};
use crate::settings::Settings;
use crate::sources::{Answers, NOT_IN_FILES, Objects, Sources};
use crate::{changes, live};

const SERVICES: &str = "/api/v1/services";
const SERVING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests\
    ?fieldSelector=spec.signerName%3Dkubernetes.io%2Fkubelet-serving";

pub(super) struct Audit<'a> {
    pub settings: &'a Settings,
    pub snapshot: Snapshot<'a>,
    pub report: Report,
    /// `None` unless a stock controller writes the Nodes' addresses.
    pub migration: Option<Migration>,
    pub is_probed: bool,
}

pub(super) async fn audit<'a>(sources: &'a Sources, answers: &'a Answers, probes: bool) -> anyhow::Result<Audit<'a>> {
    let mut snapshot = sources.snapshot(answers);
    snapshot.api_endpoints = sources.api_endpoints().await;
    match &sources.objects {
        Objects::Live(cluster) => read_live(sources, cluster, probes, &mut snapshot).await?,
        Objects::Saved(saved) => {
            snapshot.services = saved.services.clone().ok_or(NOT_IN_FILES.to_owned());
            snapshot.certificate_requests = saved.certificate_requests.clone().ok_or(NOT_IN_FILES.to_owned());
        }
    }
    let stock = sources.running.deployed_for_nodes().filter(|deployed| !deployed.is_mooring);
    // Playing the rollout takes a while in a large cluster, and only these two need it.
    let needs_forecast = stock.is_some() || sources.cloud.load_balancers.is_some();
    let forecast = if needs_forecast { changes::forecast(sources, &snapshot) } else { Forecast::default() };
    let mut services = Vec::new();
    if snapshot.services.is_ok() {
        (snapshot.load_balancers, services) = load_balancers::read(sources, answers, &forecast).await;
    }
    let mut planned_routes = None;
    snapshot.routes = routes::read(sources, None, &changes::planned_addresses(&forecast)).await.map(|read| {
        let RouteForecast { before, after } = read?;
        planned_routes = Some(after);
        Ok(before)
    });

    let settings = &sources.settings;
    let mut report = mooring_inspect::audit::audit(&snapshot, &settings.policy);
    let running = &sources.running;
    if let Some(why) = &running.leases_unread {
        report.skip(Check::RunningSettings, why);
    }
    if let Some(why) =
        running.workloads_unread.as_ref().filter(|_| running.leader.as_ref().is_none_or(|leader| !leader.is_current))
    {
        report.skip(Check::Migration, why);
    }
    let migration =
        stock.map(|stock| Migration::new(stock, sources, &forecast, &services, planned_routes.as_ref(), &report));
    report.cluster.extend(migration.iter().flat_map(|migration| &migration.obstacles).cloned().map(Finding::Cluster));
    Ok(Audit { settings, snapshot, report, migration, is_probed: probes })
}

async fn read_live(
    sources: &Sources,
    cluster: &Cluster,
    probes: bool,
    snapshot: &mut Snapshot<'_>,
) -> anyhow::Result<()> {
    let progress = sources.progress();
    progress.during("Looking for machines that are gone", take_second_look(sources, snapshot)).await;
    let reads = async { tokio::join!(cluster.list(SERVICES), cluster.list(SERVING_REQUESTS)) };
    let (services, requests) = progress.during("Reading Services and certificate requests", reads).await;
    snapshot.services = if_permitted(services, "list services")?;
    snapshot.certificate_requests = if_permitted(requests, "list certificatesigningrequests")?;
    if probes {
        probe::probe_all(cluster, &mut snapshot.nodes).await?;
    }
    Ok(())
}

/// Asked about existence alone, a provider looks harder for proof that a machine is gone.
async fn take_second_look(sources: &Sources, snapshot: &mut Snapshot<'_>) {
    let missing = positions_with(snapshot, &Lookup::NotFound);
    let answers = sources.look_up(&missing, Need::Existence).await;
    for (position, answer) in missing.into_iter().zip(answers) {
        if answer == Answer::Gone {
            snapshot.nodes[position].machine = Lookup::GoneOnSecondLook;
        }
    }
}

fn positions_with(snapshot: &Snapshot<'_>, machine: &Lookup<'_>) -> Vec<usize> {
    (0..snapshot.nodes.len()).filter(|&position| snapshot.nodes[position].machine == *machine).collect()
}

/// A read that the user lacks the right for skips its check. Any other failure ends the audit.
fn if_permitted<T>(read: Result<T, ApiError>, right: &str) -> anyhow::Result<Reading<T>> {
    match read {
        Ok(value) => Ok(Ok(value)),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Err(live::lacking(right, &error))),
        Err(error) => bail!("cannot {right}: {error}"),
    }
}
