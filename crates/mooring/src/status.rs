//! `mooring status`: who leads, whether the cloud answers, and what needs a person. It asks only the API server.

mod nodes;
mod summary;
mod table;

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use mooring_k8s::{Cluster, LeaseRecord};

use self::summary::Status;
use crate::cli::shared::Format;
use crate::live::{self, ClusterArgs, Progress};
use crate::running::leases::{self, LeaseName};
use crate::{Exit, output};

/// Longer than the default period of renewals.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    /// The Lease of the Mooring to show, if there are several
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_parser = LeaseName::parse)]
    lease: Option<LeaseName>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: StatusArgs) -> anyhow::Result<Exit> {
    let cluster = args.cluster.read_only().await?;
    let listed = Progress::default().during("Listing Nodes", live::nodes(&cluster)).await;
    let nodes = listed.map_err(live::nodes_unreadable)?;
    let (lease, now) = read_lease(&cluster, args.lease.as_ref()).await?;
    let status = Status::new(lease.as_ref(), &nodes, now);
    match args.output {
        Format::Table => output::print(&table::render(&status))?,
        Format::Json => output::print_json(&status)?,
    }
    Ok(Exit::flagged_if(status.needs_a_person))
}

/// The Lease, and the time to count ages to. That is the leader's if our clock is ahead of it.
async fn read_lease(cluster: &Cluster, name: Option<&LeaseName>) -> anyhow::Result<(Option<LeaseRecord>, Timestamp)> {
    let first = choose_lease(cluster, name).await?;
    let looks_expired =
        |lease: &LeaseRecord| !lease.holder.is_empty() && !lease.is_held(Timestamp::now(), Duration::ZERO);
    if !first.as_ref().is_some_and(looks_expired) {
        return Ok((first, Timestamp::now()));
    }
    tokio::time::sleep(SECOND_LOOK_AFTER).await;
    let second = choose_lease(cluster, name).await?;
    let renewed = |lease: &Option<LeaseRecord>| lease.as_ref()?.renewed;
    let now = renewed(&second).filter(|&time| Some(time) != renewed(&first));
    Ok((second, now.unwrap_or_else(Timestamp::now)))
}

/// Mooring's before another controller's, and one that is held before one that is not.
async fn choose_lease(cluster: &Cluster, name: Option<&LeaseName>) -> anyhow::Result<Option<LeaseRecord>> {
    let read = leases::read(cluster, name).await;
    let mut leases =
        read.map_err(|why| anyhow!("the leader cannot be found, because {why}. Fix: check that, and --lease"))?;
    let is_held = |lease: &LeaseRecord| lease.is_held(Timestamp::now(), Duration::ZERO);
    let led: Vec<&str> =
        leases.iter().filter(|lease| lease.report.is_some() && is_held(lease)).map(|lease| &*lease.key).collect();
    if led.len() > 1 {
        bail!("Mooring leads on {}. Fix: choose one with --lease", led.join(" and "));
    }
    leases.sort_by_key(|lease| (lease.report.is_some(), is_held(lease), lease.renewed));
    Ok(leases.pop())
}
