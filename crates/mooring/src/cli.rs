//! The commands, and the flags that several of them share.

pub mod go_style;
pub mod shared;
pub mod values;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{Exit, apply, audit, explain, node_ip, output, plan, providers, run, status, undo};

const EXAMPLES: &str = "\
With flags and no command, Mooring runs the controller, so it takes a stock controller's arguments as they are.

Examples:
  mooring --cloud-provider=openstack --cloud-config=cloud.conf
  mooring status
  mooring explain worker-1 --cloud-provider=aws
  mooring audit --cloud-config=cloud.conf
  mooring audit --from nodes.json --from servers.json -o html > fleet.html
  mooring plan --cloud-config=cloud.conf --policy=policy.yaml
  mooring undo --all --since 1h
  mooring explain --from server.json --node-ip 10.1.0.5

Exit codes: 0 fine; 1 a refusal, findings or a lost lease; 2 bad usage, config or connection.";

/// Gives every Kubernetes Node the right address, keeps it there, and says why
#[derive(Parser)]
#[command(name = "mooring", version, propagate_version = true, args_override_self = true, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the cloud controller manager (the default)
    #[command(display_name = "mooring")]
    Run(Box<run::Flags>),
    /// Show who leads, whether the cloud answers, and what needs a person
    Status(Box<status::StatusArgs>),
    /// Show which addresses a Node or machine gets, and why
    Explain(Box<explain::ExplainArgs>),
    /// Check every Node of a cluster, read-only
    Audit(Box<audit::AuditArgs>),
    /// Show what a policy would do to a cluster, read-only
    Plan(Box<plan::PlanArgs>),
    /// Approve the moves of a saved plan, and wait for them
    Apply(Box<apply::ApplyArgs>),
    /// Move Nodes back to their earlier primary address
    Undo(Box<undo::UndoArgs>),
    /// On a host, print the value for kubelet's --node-ip
    NodeIp(Box<node_ip::NodeIpArgs>),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn from_env() -> Self {
        let args: Vec<OsString> = std::env::args_os().collect();
        let is_plugin = args.first().is_some_and(|program| Path::new(program).ends_with("kubectl-mooring"));
        Self::parse_from(if is_plugin { as_plugin(args) } else { normalise(args) })
    }
}

fn normalise(args: Vec<OsString>) -> Vec<OsString> {
    go_style::normalise(args, &providers::implied_by_binary())
}

/// kubectl's users put flags before the command too. Flags alone never start the controller here, since it would
/// write with the user's own rights.
fn as_plugin(mut args: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |arg: &OsString| arg.as_encoded_bytes().starts_with(b"-");
    let awaits_value = |arg: &OsString| is_flag(arg) && !arg.as_encoded_bytes().contains(&b'=');
    args[0] = "kubectl mooring".into();
    match (1..args.len()).find(|&at| !is_flag(&args[at]) && !awaits_value(&args[at - 1])) {
        Some(command) => {
            args[1..=command].rotate_right(1);
            normalise(args)
        }
        None => args,
    }
}

pub fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mooring", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Fine)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn only_a_stock_binary_that_needs_no_provider_flag_is_given_one() {
        let vsphere = normalise(vec!["/bin/vsphere-cloud-controller-manager".into()]);
        assert_eq!(vsphere[1..], ["run", "--cloud-provider=vsphere"]);
        assert_eq!(normalise(vec!["/bin/aws-cloud-controller-manager".into()])[1..], ["run"]);
    }

    #[test]
    fn as_a_kubectl_plugin_flags_may_precede_the_command_and_never_imply_run() {
        let parse = |line: &str| Cli::try_parse_from(as_plugin(line.split(' ').map(OsString::from).collect()));
        assert!(matches!(parse("k --context audit explain a").unwrap().command, Command::Explain(_)));
        assert!(matches!(parse("k --context=a audit -o json").unwrap().command, Command::Audit(_)));
        assert!(parse("k --cloud-provider=aws").is_err() && parse("k --cloud-provider aws").is_err());
    }
}
