//! What `apply` and `undo` share. They write no address: they leave a request on each Node, and wait for the leader.

mod report;
mod session;
mod target;
mod writes;

use std::time::Duration;

use anyhow::bail;
use mooring_k8s::Cluster;
use mooring_k8s::node::moves::RequestedAction;
use session::{Ending, Session};
pub use target::{Outcome, Target};

use crate::cli::shared::Format;
use crate::cli::values;
use crate::live::LiveArgs;
use crate::{Exit, output};

#[derive(clap::Args)]
pub struct RequestArgs {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub output: Format,

    /// Give up and withdraw the requests if no leader acts for this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::period)]
    timeout: Duration,

    // The cloud's flags are taken so that one set of flags suits every command. Only the leader reads the cloud.
    #[command(flatten)]
    pub live: LiveArgs,
}

/// Asks for each target that has no outcome yet, in their order.
pub async fn ask_and_report(
    cluster: &Cluster,
    action: RequestedAction,
    targets: Vec<Target>,
    args: &RequestArgs,
) -> anyhow::Result<Exit> {
    let mut session = Session::new(cluster, action, targets);
    let ending = session.run(args.timeout).await?;
    let targets = session.into_targets();
    match args.output {
        Format::Table => output::print(&report::table(&targets))?,
        Format::Json => output::print_json(&report::json(&targets))?,
    }
    if ending == Ending::Interrupted {
        bail!("interrupted");
    }
    Ok(Exit::flagged_if(targets.iter().any(|target| matches!(target.outcome, Some(Outcome::NotMoved { .. })))))
}
