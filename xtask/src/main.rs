//! Development commands.

mod bench;
mod cargo;
mod chaos;
mod circles;
mod dist;
mod fuzz;
mod lab;
mod manifests;
mod semver;
mod test;

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use clap::Parser;

/// Development commands for Mooring.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// The same as `cargo demo`, which builds less
    #[command(disable_help_flag = true)]
    Demo {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run the unit tests and the end-to-end suites, with the servers that they need
    Test(test::Args),
    /// Build the static binary and the OCI image
    Dist(dist::Args),
    /// Make the plain manifests from the chart
    Manifests(manifests::Args),
    /// Measure time, CPU, memory and cloud calls against the API server's own limit
    Bench(bench::Args),
    /// Run the controller under seeded faults while a watcher checks its promises
    Chaos(chaos::Args),
    /// Fuzz the parsers for a bounded time
    Fuzz(fuzz::Args),
    /// Find modules that import each other in a circle
    Circles,
    /// Check that the library crates keep the interface of the release
    Semver(semver::Args),
    /// Keep servers of the lab running, or find its tools
    #[command(subcommand)]
    Lab(lab::Command),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo { args } => Err(cargo::command().as_std_mut().arg("demo").args(args).exec().into()),
        Task::Test(args) => test::run(args).await,
        Task::Dist(args) => dist::run(args).await,
        Task::Manifests(args) => manifests::run(args),
        Task::Bench(args) => bench::run(args).await,
        Task::Chaos(args) => chaos::run(args).await,
        Task::Fuzz(args) => fuzz::run(args).await,
        Task::Circles => circles::run(),
        Task::Semver(args) => semver::run(args),
        Task::Lab(command) => lab::run(command).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
