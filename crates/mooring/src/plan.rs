//! `mooring plan`: what a policy would do to a running cluster.

pub mod document;
mod read;
mod table;

use mooring_cloud::ReadFiles;

use crate::cli::shared::{Format, PolicyArgs};
use crate::live::LiveArgs;
use crate::{Exit, output};

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The format of the result. mooring apply takes json
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    #[command(flatten)]
    live: LiveArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(args: PlanArgs) -> anyhow::Result<Exit> {
    let policy = args.policy.load(&ReadFiles::default())?;
    let cluster = args.live.cluster().await?;
    let nodes = args.live.list_nodes(&cluster).await?;
    let provider = args.live.provider(&nodes, args.policy.has_file())?;
    let live = args.live.open(&cluster, provider, true)?;
    live.closing_after(async {
        let mut plan = read::plan(&live, nodes, policy).await?;
        if !args.policy.is_given() {
            plan.notes.push("This is the default policy. To plan for another, pass --policy".to_owned());
        }
        match args.output {
            Format::Table => output::print(&table::render(&plan))?,
            Format::Json => output::print_json(&plan)?,
        }
        Ok(Exit::flagged_if(plan.has_problems()))
    })
    .await
}
