//! Reads all that an audit needs from a running cluster and its cloud.

use anyhow::bail;
use mooring_cloud::{Answer, Need};
use mooring_inspect::audit::check_provider;
use mooring_inspect::snapshot::{Lookup, Reading, Snapshot};
use mooring_inspect::words::count;
use mooring_k8s::{ApiError, NodeRecord};

use super::load_balancers;
use crate::live::{self, Live, Progress};

const SERVICES: &str = "/api/v1/services";
const SERVING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests\
    ?fieldSelector=spec.signerName%3Dkubernetes.io%2Fkubelet-serving";

/// The cloud's answers go into `answers`, since the snapshot borrows their machines.
pub(super) async fn snapshot<'a>(
    live: &Live,
    nodes: &'a [NodeRecord],
    answers: &'a mut Vec<Answer>,
    balancer_fault: Option<anyhow::Error>,
) -> anyhow::Result<Snapshot<'a>> {
    let progress = Progress::for_cluster_of(nodes.len());
    let mut snapshot = live.snapshot(nodes);
    check_provider(&snapshot.nodes)?;

    let managed = positions_with(&snapshot, &Lookup::NotRead);
    let step = format!("Reading {}", count(managed.len(), "machine"));
    *answers = progress.during(&step, live.machines(&live::pick(nodes, &managed))).await?;
    live::record_answers(&mut snapshot, &managed, answers);
    progress.during("Looking for machines that are gone", take_second_look(live, nodes, &mut snapshot)).await;
    // A provider may learn its region only from its first lookup.
    snapshot.provider = live.provider_facts();

    let cluster = &live.cluster;
    let reads = async { tokio::join!(live.api_endpoints(), cluster.list(SERVICES), cluster.list(SERVING_REQUESTS)) };
    let (endpoints, services, requests) = progress.during("Reading Services and certificate requests", reads).await;
    snapshot.api_endpoints = endpoints;
    snapshot.services = if_permitted(services, "list services")?;
    snapshot.certificate_requests = if_permitted(requests, "list certificatesigningrequests")?;
    if snapshot.services.is_ok() {
        snapshot.load_balancers = load_balancers::read(live, balancer_fault, progress).await;
    }
    Ok(snapshot)
}

/// Asked about existence alone, a provider looks harder for proof that a machine is gone.
async fn take_second_look(live: &Live, nodes: &[NodeRecord], snapshot: &mut Snapshot<'_>) {
    let missing = positions_with(snapshot, &Lookup::NotFound);
    let answers = live.look_up(&live::pick(nodes, &missing), Need::Existence).await;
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
