//! `cargo xtask chaos`.

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::value_parser;
use mooring_lab::chaos::{self, CLOUDS, Options, Report};

use crate::cargo;

#[derive(clap::Args)]
pub struct Args {
    /// The fakes to run against, one after another
    #[arg(long, value_delimiter = ',', default_values = CLOUDS, value_parser = PossibleValuesParser::new(CLOUDS))]
    cloud: Vec<String>,
    /// Fixes the faults and the changes to the fleet [default: a random one, which is printed]
    #[arg(long)]
    seed: Option<u64>,
    /// The size of the fleet
    #[arg(long, default_value_t = 40, value_parser = value_parser!(u16).range(4..=2000))]
    nodes: u16,
    /// Rounds, each with every fault once and a wait for convergence
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Waves of the soak for memory, in each of which --nodes Nodes come and go
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u16).range(3..))]
    waves: u16,
}

pub async fn run(args: Args) -> Result<()> {
    let binary = cargo::mooring().await?;
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let Args { nodes, rounds, waves, .. } = args;
    let mut failed = Vec::new();
    for cloud in args.cloud {
        eprintln!(
            "== cargo xtask chaos --cloud {cloud} --seed {seed} --nodes {nodes} --rounds {rounds} --waves {waves}"
        );
        let (nodes, waves) = (nodes.into(), waves.into());
        let options =
            Options { cloud: cloud.clone(), binary: binary.clone(), seed, nodes, rounds, waves, endless_hangs: true };
        let report = chaos::run(options).await?;
        print(&cloud, &report);
        failed.extend((!report.violations.is_empty()).then_some(cloud));
    }
    ensure!(failed.is_empty(), "a promise was broken on {}", failed.join(", "));
    Ok(())
}

fn print(cloud: &str, report: &Report) {
    let Report { violations, tally, faults, memory, elapsed, journal } = report;
    let verdict = if violations.is_empty() { "every promise held" } else { "FAILED" };
    println!("{cloud}: {verdict} ({} s)", elapsed.as_secs());
    violations.iter().for_each(|violation| println!("  {violation}"));
    println!(
        "  checked  {} versions of Nodes: {} initialised, {} moves with a cause, {} dead Nodes deleted",
        tally.versions, tally.initialised, tally.moves_with_cause, tally.dead_nodes_deleted
    );
    let faults: Vec<_> = faults.iter().map(|(fault, times)| format!("{fault} {times}")).collect();
    println!("  faults   {}", faults.join(", "));
    if let Some((early, late)) = memory.early_and_late() {
        println!("  memory   {early} KiB early in the soak, {late} KiB late");
    }
    println!("  journal  {}", journal.display());
}
