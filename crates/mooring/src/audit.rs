//! `mooring audit`: what is wrong with each Node's addresses, whichever controller wrote them.

mod json;
mod load_balancers;
mod read;
mod table;

use mooring_cloud::ReadFiles;
use mooring_inspect::audit::{Policies, audit};

use crate::cli::shared::{Format, PolicyArgs};
use crate::live::LiveArgs;
use crate::{Exit, output};

#[derive(clap::Args)]
pub struct AuditArgs {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    #[command(flatten)]
    live: LiveArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(args: AuditArgs) -> anyhow::Result<Exit> {
    let policy_file = args.policy.load_file(&ReadFiles::default())?;
    let policies = Policies {
        effective: &args.policy.lay_over(policy_file.clone())?,
        flag_overrides_prefer: args.policy.prefers(),
        preferring: &|selectors| args.policy.lay_over_preferring(policy_file.clone(), selectors).ok(),
    };
    let cluster = args.live.cluster().await?;
    let nodes = args.live.list_nodes(&cluster).await?;
    let provider = args.live.provider(&nodes, args.policy.has_file())?;
    // A fault in the load balancer settings alone must not hide what is wrong with the Nodes.
    let (live, balancer_fault) = match args.live.open(&cluster, provider, true) {
        Ok(live) => (live, None),
        Err(fault) => (args.live.open(&cluster, provider, false)?, Some(fault)),
    };
    live.closing_after(async {
        let mut answers = Vec::new();
        let snapshot = read::snapshot(&live, &nodes, &mut answers, balancer_fault).await?;
        let report = audit(&snapshot, &policies);
        match args.output {
            Format::Table => output::print(&table::render(&report))?,
            Format::Json => output::print_json(&json::report(&report))?,
        }
        Ok(Exit::flagged_if(report.has_findings()))
    })
    .await
}
