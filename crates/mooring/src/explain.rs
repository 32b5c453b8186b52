//! `mooring explain`: every candidate address, its verdict and the reason.

mod json;
mod node;
mod saved;
mod service;
pub mod table;

use std::path::PathBuf;

use mooring_core::{AddressType, Candidate, Decision, Machine, NodeAddress, Outcome, parse_ip};

use crate::cli::shared::{Format, PolicyArgs};
use crate::cli::values;
use crate::live::{self, LiveArgs};
use crate::{Exit, output};

#[derive(clap::Args)]
#[command(override_usage = "mooring explain [OPTIONS] <NODE>\n       mooring explain [OPTIONS] --from <FILE>")]
pub struct ExplainArgs {
    /// A Node's name, node/NAME, or service/NAME for a load balancer
    #[arg(value_name = "NODE", required_unless_present = "from", conflicts_with_all = ["from", "machine", "current"], value_parser = target)]
    target: Option<Target>,

    /// The Service's namespace
    #[arg(short, long, value_name = "NAME", conflicts_with = "from")]
    namespace: Option<String>,

    /// A saved cloud reply, the output of `ip addr`, or an inventory; - reads standard input. Repeatable
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,

    /// Show only this machine of the files, by name or id
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,

    /// What if kubelet had this --node-ip; empty for none
    #[arg(long, value_name = "IP[,IP]")]
    node_ip: Option<String>,

    /// With --from, the addresses that the Node has now, in order: IP or TYPE=ADDRESS
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = node_address)]
    current: Vec<NodeAddress>,

    /// What if the Node had these labels, which choose its pool
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    #[command(flatten)]
    live: LiveArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Node(String),
    Service { namespace: Option<String>, name: String },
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

/// Prints one table or one JSON object for each. Any that would leave its Node alone is flagged.
pub fn print(explanations: &[Explanation<'_>], format: Format) -> anyhow::Result<Exit> {
    match format {
        Format::Table => output::print(&explanations.iter().map(table::render).collect::<Vec<_>>().join("\n"))?,
        Format::Json => explanations.iter().try_for_each(|each| output::print_json(&json::report(each)))?,
    }
    Ok(exit_for(explanations))
}

fn network_of<'a>(candidate: &Candidate, machine: &'a Machine) -> Option<&'a str> {
    Some(machine.nics.get(candidate.nic?)?.network.as_ref()?.label()).filter(|label| !label.is_empty())
}

fn subnet_of<'a>(candidate: &Candidate, machine: &'a Machine) -> Option<&'a str> {
    let address = machine.nics.get(candidate.nic?)?.addresses.iter().find(|address| address.ip == candidate.ip)?;
    Some(address.subnet.as_ref()?.label()).filter(|label| !label.is_empty())
}

fn exit_for(explanations: &[Explanation<'_>]) -> Exit {
    let all_publish = explanations.iter().all(|each| matches!(each.decision.outcome, Outcome::Publish(_)));
    if all_publish { Exit::Fine } else { Exit::Flagged }
}

/// Takes kubectl's spellings, and an object as `audit` names it.
fn target(text: &str) -> Result<Target, &'static str> {
    const FORMS: &str = "write NAME, node/NAME or service/NAME; to read a file, put --from before it";
    let parts: Vec<&str> = text.trim().split('/').collect();
    if parts.iter().any(|part| matches!(*part, "" | "." | "..")) {
        return Err(FORMS);
    }
    match (parts[0].to_lowercase().as_str(), &parts[..]) {
        (_, [name]) | ("node" | "nodes" | "no", [_, name]) => Ok(Target::Node((*name).to_owned())),
        ("service" | "services" | "svc", [_, namespace @ .., name]) if namespace.len() <= 1 => Ok(Target::Service {
            namespace: namespace.first().map(|namespace| (*namespace).to_owned()),
            name: (*name).to_owned(),
        }),
        _ => Err(FORMS),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_read_in_kubectls_spellings() {
        for text in ["a.b", "node/a.b", "Nodes/a.b", "no/a.b"] {
            assert_eq!(target(text), Ok(Target::Node("a.b".into())), "{text}");
        }
        assert_eq!(target("service"), Ok(Target::Node("service".into())));
        assert_eq!(target("svc/web"), Ok(Target::Service { namespace: None, name: "web".into() }));
        assert_eq!(
            target("service/shop/web"),
            Ok(Target::Service { namespace: Some("shop".into()), name: "web".into() })
        );
        for text in ["", "node/", "pod/a", "./server.json", "node/a/b", "svc/a/b/c", "svc/.."] {
            assert!(target(text).is_err(), "{text}");
        }
    }
}
