//! `mooring explain`: every candidate address, its verdict and the reason.

mod args;
mod json;
mod machines;
mod node;
mod service;
pub mod table;

use anyhow::bail;
pub use args::ExplainArgs;
use args::Target;
use mooring_inspect::words::count;

use crate::Exit;
use crate::sources::Subject;

pub async fn run(args: ExplainArgs) -> anyhow::Result<Exit> {
    match &args.target {
        Some(Target::Node(name)) => node::explain(&args, &args.sources.open(Subject::Node(name)).await?, name).await,
        Some(Target::Service { namespace, name }) => {
            let namespace = namespace.as_ref().or(args.namespace.as_ref()).map_or("default", String::as_str);
            service::explain(&args, namespace, name).await
        }
        None => explain_files(&args).await,
    }
}

async fn explain_files(args: &ExplainArgs) -> anyhow::Result<Exit> {
    let saved = args.sources.read_files()?;
    let name = match saved.objects.nodes.as_slice() {
        [] => return machines::explain(args, saved.machine_files),
        _ if args.machine.is_some() || !args.current.is_empty() => {
            bail!("--machine and --current are for files without Nodes. Fix: name the Node, as in mooring explain NODE")
        }
        [only] => only.name.clone(),
        several => bail!(
            "the files have {}. Fix: name one, as in: mooring explain {}",
            count(several.len(), "Node"),
            several[0].name
        ),
    };
    node::explain(args, &args.sources.open_saved(saved, Subject::Node(&name))?, &name).await
}
