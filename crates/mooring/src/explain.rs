//! `mooring explain`: every candidate address, its verdict and the reason.

mod args;
mod json;
mod networks;
mod node;
mod saved;
mod service;
pub mod table;

pub use args::ExplainArgs;
use args::Target;

use crate::{Exit, live};

pub async fn run(args: ExplainArgs) -> anyhow::Result<Exit> {
    match &args.target {
        Some(Target::Node(name)) => node::explain(&args, name).await,
        Some(Target::Service { namespace, name }) => {
            let namespace = namespace.as_ref().or(args.namespace.as_ref()).map_or("default", String::as_str);
            explain_service(&args, namespace, name).await
        }
        None => saved::explain(&args),
    }
}

async fn explain_service(args: &ExplainArgs, namespace: &str, name: &str) -> anyhow::Result<Exit> {
    let cluster = args.live.cluster().await?;
    let provider = match args.live.provider(&[], args.policy.has_file()) {
        Ok(named) => named,
        Err(_) => {
            args.live.provider(&live::nodes(&cluster).await.map_err(live::nodes_unreadable)?, args.policy.has_file())?
        }
    };
    let live = args.live.open(&cluster, provider, true)?;
    live.closing_after(service::explain(&live, namespace, name, args.output)).await
}
