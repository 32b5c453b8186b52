//! Development commands.

mod bench;
mod cargo;
mod chaos;
mod circles;
mod demo;
mod dist;
mod fuzz;
mod lab;
mod semver;
mod test;

use std::process::ExitCode;

use clap::Parser;

/// Development commands for Mooring.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the controller on five example machines against a real API server
    Demo(demo::Args),
    /// Run the unit tests and the end-to-end suites, with the servers that they need
    Test(test::Args),
    /// Build the static binary and the OCI image
    Dist(dist::Args),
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
        Task::Demo(args) => demo::run(args).await,
        Task::Test(args) => test::run(args).await,
        Task::Dist(args) => dist::run(args).await,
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
