//! `cargo demo`.
//!
//! This program is also `mooring`, with bare metal as its only provider, when it is called by that name. So the demo
//! takes one build, which leaves out the three clouds.

mod report;
mod tour;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use mooring_lab::process::Scratch;

const MOORING: &str = "mooring";

/// Run the controller on five example machines, against a real API server.
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Args {
    /// Leave the cluster and the controller running for kubectl, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with(MOORING)) {
        return mooring::main();
    }
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(args: &Args) -> Result<()> {
    let dir = Scratch::new("demo")?;
    let mooring = dir.path().join(MOORING);
    std::os::unix::fs::symlink(std::env::current_exe()?, &mooring)?;
    tour::run(mooring, args.keep).await
}
