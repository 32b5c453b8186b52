//! `mooring audit`: what is wrong with each Node's addresses, whichever controller wrote them.

mod html;
mod json;
mod load_balancers;
mod migration;
mod probe;
mod read;
mod table;
mod words;

use crate::sources::{SourceArgs, Subject};
use crate::{Exit, output};

#[derive(clap::Args)]
pub struct AuditArgs {
    /// The format of the result. wide lists every Node that has a finding
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    /// Also have the API server call each kubelet, which takes the right to get nodes/proxy
    #[arg(long, conflicts_with = "from")]
    probe: bool,

    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Wide,
    Json,
    Html,
}

pub async fn run(args: AuditArgs) -> anyhow::Result<Exit> {
    let sources = args.sources.open(Subject::Cluster).await?;
    let work = async {
        let answers = sources.read_managed_machines().await?;
        let audit = read::audit(&sources, &answers, args.probe).await?;
        match args.output {
            Format::Table => output::print(&table::render(&audit))?,
            Format::Wide => output::print(&table::render_wide(&audit))?,
            Format::Json => output::print_json(&json::report(&audit))?,
            Format::Html => output::print(&html::render(&audit))?,
        }
        Ok(Exit::flagged_if(audit.report.has_findings()))
    };
    sources.closing_after(work).await
}
