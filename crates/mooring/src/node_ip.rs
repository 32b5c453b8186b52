//! `mooring node-ip`: the value for kubelet's `--node-ip`, from the host's own interfaces.

mod env_file;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mooring_cloud::ReadFiles;
use mooring_core::{Family, Machine, parse_ip};
use mooring_host::{Host, View};
use mooring_inspect::node_ip::{Choice, HostNetwork, Question, choose, flag_value};

use crate::cli::shared::PolicyArgs;
use crate::cli::values;
use crate::explain::table;
use crate::output::{BAD, CAUTION, PLAIN, paint};
use crate::{Exit, output};

const POLL_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct NodeIpArgs {
    /// Lead with the interface that routes to this address, such as the API server's. Nothing is sent
    #[arg(long, value_name = "ADDRESS", value_parser = target)]
    toward: Option<IpAddr>,

    /// Give an IPv4 and an IPv6 address, as a policy whose `families` names both does
    #[arg(long)]
    dual_stack: bool,

    /// Wait up to this long for addresses and routes to appear; 1m with no value
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "1m", value_parser = values::duration)]
    wait: Option<Duration>,

    /// Show every candidate and its verdict, on standard error
    #[arg(long)]
    explain: bool,

    /// Also set --node-ip in this environment file. The choice that it holds is kept while it is valid
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,

    /// The variable of that file that holds kubelet's arguments
    #[arg(long, value_name = "NAME", default_value = "KUBELET_NODE_IP_ARGS", requires = "env_file", value_parser = variable)]
    env_var: String,

    /// Disregard the choice that the file holds
    #[arg(long, requires = "env_file")]
    fresh: bool,

    /// The Node's labels, which choose its pool
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(args: NodeIpArgs) -> anyhow::Result<Exit> {
    let policy = args.policy.load(&ReadFiles::default())?;
    let labels: BTreeMap<String, String> = args.labels.iter().cloned().collect();
    let file = args.env_file.as_deref().map(|path| env_file::read(path, &args.env_var)).transpose()?;
    let earlier = match file {
        Some(file) if !args.fresh => file.node_ips()?,
        _ => Vec::new(),
    };
    let question = Question {
        policy: &policy,
        labels: &labels,
        toward: args.toward,
        dual_stack: args.dual_stack,
        earlier: &earlier,
    };

    let choice = wait_for_choice(&question, args.wait.unwrap_or_default()).await?;
    if args.explain {
        say(&table::candidates(&choice.decision.candidates, &choice.machine));
    }
    for warning in &choice.warnings {
        say(&format!("{} {}.", paint(CAUTION, "Warning:"), paint(PLAIN, warning)));
    }
    let value = match &choice.result {
        Ok(ips) => flag_value(ips),
        Err(unmet) => {
            let (problem, fix) = (paint(PLAIN, &unmet.problem), paint(PLAIN, unmet.fix));
            say(&format!("{} {problem}. Fix: {fix}.", paint(BAD, "No node IP:")));
            return Ok(Exit::Flagged);
        }
    };
    if let Some(path) = &args.env_file {
        env_file::save(path, &args.env_var, &value)?;
    }
    output::print(&format!("{value}\n"))?;
    Ok(Exit::Fine)
}

/// Reads the host until nothing better is to be expected, or the time is up.
async fn wait_for_choice(question: &Question<'_>, limit: Duration) -> anyhow::Result<Choice> {
    let start = Instant::now();
    let mut announced = None;
    loop {
        let choice = choose(question, &ThisHost(Host::read(question.toward).await?));
        let left = limit.saturating_sub(start.elapsed());
        let Some(awaited) = choice.awaited.as_deref().filter(|_| !left.is_zero()) else { return Ok(choice) };
        if announced.as_deref() != Some(awaited) {
            say(&format!("Waiting up to {:.0} s: {}.", left.as_secs_f64().ceil(), paint(PLAIN, awaited)));
            announced = Some(awaited.to_owned());
        }
        tokio::time::sleep(POLL_PERIOD.min(left)).await;
    }
}

/// The host that the command runs on, as netlink reports it.
struct ThisHost(Host);

impl HostNetwork for ThisHost {
    fn machine(&self, leading: Family, in_use: &[IpAddr]) -> Machine {
        self.0.machine(&View { ipv6_first: leading == Family::V6, in_use })
    }

    fn default_interface(&self, family: Family) -> Option<&str> {
        self.0.default_interface(family)
    }

    fn interface_toward(&self) -> Option<&str> {
        self.0.interface_toward()
    }
}

/// Standard output carries only the value, so all else goes here.
fn say(text: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// An address, also as it stands in a kubeconfig's `server`. A name would need a lookup, which sends packets.
fn target(text: &str) -> Result<IpAddr, &'static str> {
    let text = text.trim();
    let host = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map(|(host, _)| host);
    let parse = |host: &str| parse_ip(host.trim_start_matches('[').trim_end_matches(']'));
    let ip = parse(host).or_else(|| parse(without_port?));
    let ip = ip.ok_or("write an IP address, such as 10.0.0.1; names are not looked up")?;
    let link_local = matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    match ip.is_loopback() || ip.is_unspecified() || ip.is_multicast() || link_local {
        true => Err("it says nothing about an interface; write an address that other Nodes reach too"),
        false => Ok(ip),
    }
}

fn variable(text: &str) -> Result<String, &'static str> {
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| text.to_owned()).ok_or("write a name of letters, digits and '_', such as KUBELET_EXTRA_ARGS")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_may_be_written_as_in_a_kubeconfig() {
        for text in ["10.0.0.1", " 10.0.0.1:6443", "https://10.0.0.1:6443/", "::ffff:10.0.0.1"] {
            assert_eq!(target(text).unwrap().to_string(), "10.0.0.1", "{text}");
        }
        for text in ["FD00::1:443", "[fd00::1:443]", "https://[fd00::1:443]:6443"] {
            assert_eq!(target(text).unwrap().to_string(), "fd00::1:443", "{text}");
        }
        for text in ["", "api.example:6443", "10.0.0.0/24", "127.0.0.1", "::", "fe80::1", "224.0.0.18"] {
            assert!(target(text).is_err(), "{text}");
        }
    }
}
