//! `mooring plan`: what a policy would do to a cluster.

pub mod document;
mod html;
pub mod read;
pub mod table;
mod words;

use crate::sources::{SourceArgs, Subject};
use crate::{Exit, output};

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The format of the result. mooring apply takes json
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
    Html,
}

pub async fn run(args: PlanArgs) -> anyhow::Result<Exit> {
    let sources = args.sources.open(Subject::Cluster).await?;
    if let Some(fault) = &sources.cloud.load_balancer_fault {
        return Err(fault.clone().into());
    }
    let work = async {
        let answers = sources.read_managed_machines().await?;
        let mut snapshot = sources.snapshot(&answers);
        snapshot.api_endpoints = sources.api_endpoints().await;
        let plan = read::plan(&sources, &snapshot, &answers).await?;
        match args.output {
            Format::Table => output::print(&table::render(&plan))?,
            Format::Json => output::print_json(&plan)?,
            Format::Html => output::print(&html::render(&plan, &snapshot, &sources.settings.policy))?,
        }
        Ok(Exit::flagged_if(plan.has_problems()))
    };
    sources.closing_after(work).await
}
