//! `cargo xtask chaos`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::value_parser;
use mooring_lab::chaos::{self, BalancerReport, CLOUDS, Options, Report, Violation};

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
    /// Measured waves of the soak for memory, in each of which --nodes Nodes come and go
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u16).range(3..))]
    waves: u16,
    /// Drill the load balancers of aws and openstack instead, with about as many Services as Nodes
    #[arg(long)]
    balancers: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let binary = cargo::mooring().await?;
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let Args { nodes, rounds, waves, .. } = args;
    let mut failed = Vec::new();
    let mode = if args.balancers { " --balancers" } else { "" };
    for cloud in args.cloud.into_iter().filter(|cloud| !args.balancers || cloud != "vsphere") {
        eprintln!(
            "== cargo xtask chaos{mode} --cloud {cloud} --seed {seed} --nodes {nodes} --rounds {rounds} --waves {waves}"
        );
        let (nodes, waves) = (nodes.into(), waves.into());
        let options =
            Options { cloud: cloud.clone(), binary: binary.clone(), seed, nodes, rounds, waves, endless_hangs: true };
        let violations = if args.balancers {
            let report = chaos::run_balancers(options).await?;
            print_for_balancers(&cloud, &report);
            report.violations
        } else {
            let report = chaos::run(options).await?;
            print(&cloud, &report);
            report.violations
        };
        failed.extend((!violations.is_empty()).then_some(cloud));
    }
    ensure!(failed.is_empty(), "a promise was broken on {}", failed.join(", "));
    Ok(())
}

fn print_verdict(cloud: &str, violations: &[Violation], faults: &BTreeMap<String, usize>, elapsed: Duration) {
    let verdict = if violations.is_empty() { "every promise held" } else { "FAILED" };
    println!("{cloud}: {verdict} ({} s)", elapsed.as_secs());
    violations.iter().for_each(|violation| println!("  {violation}"));
    let faults: Vec<_> = faults.iter().map(|(fault, times)| format!("{fault} {times}")).collect();
    println!("  faults   {}", faults.join(", "));
}

fn print_for_balancers(cloud: &str, report: &BalancerReport) {
    let BalancerReport { violations, tally, faults, elapsed, journal } = report;
    print_verdict(cloud, violations, faults, *elapsed);
    println!(
        "  checked  {} writes: {} flows opened, {} closed with a cause",
        tally.writes, tally.flows_opened, tally.flows_closed_with_cause
    );
    println!("  journal  {}", journal.display());
}

fn print(cloud: &str, report: &Report) {
    let Report { violations, tally, faults, memory, elapsed, journal } = report;
    print_verdict(cloud, violations, faults, *elapsed);
    println!(
        "  checked  {} versions of Nodes: {} initialised, {} moves with a cause, {} dead Nodes deleted",
        tally.versions, tally.initialised, tally.moves_with_cause, tally.dead_nodes_deleted
    );
    if let Some((early, late)) = memory.early_and_late() {
        println!("  memory   {early} KiB early in the soak, {late} KiB late");
    }
    println!("  journal  {}", journal.display());
}
