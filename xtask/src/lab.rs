//! `cargo xtask lab`.

use anyhow::Result;
use mooring_lab::servers::Server;
use mooring_lab::terminal::{interrupted, shell_quote};
use mooring_lab::tools;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start servers, print the variables that make test runs use them, and wait for Ctrl-C
    Up {
        /// kubernetes, openstack, moto or vcsim
        #[arg(required = true)]
        servers: Vec<Server>,
    },
    /// Install groups of lab/tools.lock and print their folders in the form of PATH
    Path {
        #[arg(required = true)]
        groups: Vec<String>,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Up { servers } => {
            let running = futures::future::try_join_all(servers.iter().map(|server| server.start())).await?;
            for (server, running) in servers.iter().zip(&running) {
                println!("export {}={}", server.variable(), shell_quote(&running.address));
            }
            eprintln!("Running. Press Ctrl-C to stop.");
            interrupted()?.await;
            Ok(())
        }
        Command::Path { groups } => {
            let dirs = groups.iter().map(|group| tools::bin_dir(group)).collect::<Result<Vec<_>>>()?;
            println!("{}", std::env::join_paths(dirs)?.display());
            Ok(())
        }
    }
}
