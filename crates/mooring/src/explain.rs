//! `mooring explain`: every candidate address, its verdict and the reason.

mod json;
mod saved;
mod service;
pub mod table;

use std::path::PathBuf;

use mooring_core::{AddressType, Decision, Machine, NodeAddress, Outcome, parse_ip};

use crate::cli::shared::{Format, PolicyArgs};
use crate::cli::values;
use crate::{Exit, output};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A saved cloud reply, the output of `ip -j addr`, or an inventory; - reads standard input
    #[arg(long, value_name = "FILE")]
    from: PathBuf,

    /// Show only this machine of the file, by name or id
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,

    /// What if kubelet had this --node-ip
    #[arg(long, value_name = "IP[,IP]")]
    node_ip: Option<String>,

    /// The addresses that the Node has now, in order: IP or TYPE=ADDRESS
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = node_address)]
    current: Vec<NodeAddress>,

    /// The Node's labels, which choose its pool
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,

    /// The provider's config file, whose address keys apply too
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<PathBuf>,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    #[command(flatten)]
    policy: PolicyArgs,
}

/// One machine's decision, ready to print.
pub struct Explanation<'a> {
    pub name: &'a str,
    pub machine: &'a Machine,
    /// The addresses that the Node has now, if there is a Node.
    pub present: Option<&'a [NodeAddress]>,
    pub decision: Decision,
}

pub async fn run(args: ExplainArgs) -> anyhow::Result<Exit> {
    saved::explain(&args)
}

/// Prints one table or one JSON object for each. Any that would leave its Node alone is flagged.
pub fn print(explanations: &[Explanation<'_>], format: Format) -> anyhow::Result<Exit> {
    match format {
        Format::Table => output::print(&explanations.iter().map(table::render).collect::<Vec<_>>().join("\n"))?,
        Format::Json => explanations.iter().try_for_each(|each| output::print_json(&json::report(each)))?,
    }
    let all_publish = explanations.iter().all(|each| matches!(each.decision.outcome, Outcome::Publish(_)));
    Ok(if all_publish { Exit::Fine } else { Exit::Flagged })
}

fn node_address(text: &str) -> Result<NodeAddress, &'static str> {
    let (kind, address) = text
        .split_once('=')
        .map_or((Some(AddressType::InternalIP), text), |(kind, address)| (AddressType::parse(kind), address));
    match kind.ok_or("the types are InternalIP, ExternalIP, Hostname, InternalDNS and ExternalDNS")? {
        kind @ (AddressType::InternalIP | AddressType::ExternalIP) => parse_ip(address)
            .map(|ip| NodeAddress::new(kind, ip))
            .ok_or("write an address, such as 10.0.0.5 or ExternalIP=203.0.113.5"),
        kind => Ok(NodeAddress::new(kind, address.trim())),
    }
}
