//! The commands, and the flags that several of them share.

mod go_style;
pub mod shared;
pub mod values;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{Exit, audit, explain, node_ip, output, run};

const EXAMPLES: &str = "\
With flags and no command, Mooring runs the controller, so it takes a stock controller's arguments as they are.

Examples:
  mooring --cloud-provider=openstack --cloud-config=cloud.conf
  mooring explain worker-1 --cloud-provider=aws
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
    /// Show which addresses a Node or machine gets, and why
    Explain(Box<explain::ExplainArgs>),
    /// Check every Node of a cluster, read-only
    Audit(Box<audit::AuditArgs>),
    /// On a host, print the value for kubelet's --node-ip
    NodeIp(Box<node_ip::NodeIpArgs>),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn from_env() -> Self {
        Self::parse_from(go_style::normalise(std::env::args_os()))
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
}
