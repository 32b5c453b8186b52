//! The arguments of `explain`.

use mooring_core::{AddressType, NodeAddress, parse_ip};
use mooring_inspect::explain::WhatIf;

use crate::cli::shared::Format;
use crate::cli::values;
use crate::sources::SourceArgs;

#[derive(clap::Args)]
#[command(override_usage = "mooring explain [OPTIONS] <NODE>\n       mooring explain [OPTIONS] [NODE] --from <FILE>")]
pub struct ExplainArgs {
    /// A Node's name, node/NAME, or service/NAME for a load balancer
    #[arg(value_name = "NODE", required_unless_present = "from", conflicts_with_all = ["machine", "current"], value_parser = target)]
    pub(super) target: Option<Target>,

    /// The Service's namespace
    #[arg(short, long, value_name = "NAME", conflicts_with = "from")]
    pub(super) namespace: Option<String>,

    /// Show only this machine of the files, by name or id
    #[arg(long, value_name = "NAME")]
    pub(super) machine: Option<String>,

    /// What if kubelet had this --node-ip; empty for none
    #[arg(long, value_name = "IP[,IP]")]
    node_ip: Option<String>,

    /// With --from, the addresses that the Node has now, in order: IP or TYPE=ADDRESS
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = node_address)]
    pub(super) current: Vec<NodeAddress>,

    /// What if the Node had these labels, which choose its pool
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub(super) output: Format,

    #[command(flatten)]
    pub(super) sources: SourceArgs,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Target {
    Node(String),
    Service { namespace: Option<String>, name: String },
}

impl ExplainArgs {
    pub(super) fn what_if(&self) -> WhatIf {
        WhatIf { node_ip: self.node_ip.clone(), labels: self.labels.iter().cloned().collect() }
    }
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
    let (kind, address) = match text.split_once('=') {
        Some((kind, address)) => (AddressType::parse(kind), address),
        None => (Some(AddressType::InternalIP), text),
    };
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
