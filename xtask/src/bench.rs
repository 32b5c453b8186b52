//! `cargo xtask bench`.

mod audit;
mod balancers;
mod chart;
mod cold;
mod dense;
mod files;
mod report;
mod results;
mod routes;
mod stage;
mod steady;
mod usage;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use mooring_lab::release;

use self::results::{Case, Cloud, Results, Runner};
use self::stage::{Programs, Stage};
use crate::cargo;

/// With its defaults a stock controller takes minutes for each thousand Nodes.
const MOST_NODES_FOR_PEER_DEFAULTS: usize = 1000;
const QUICK_NODES: usize = 20;
/// How many times as many other machines the crowded account holds.
const CROWD: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Cluster sizes. The smallest is also run among ten times as many other machines
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "500,1000,5000,15000")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=20_000))]
    nodes: Vec<u16>,

    /// The clouds to run Mooring on [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    clouds: Vec<Cloud>,

    /// Cold starts of each kind, of which the median is reported
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,

    /// Also run this stock AWS controller, tuned and (up to 1,000 Nodes) with its defaults
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,

    /// Also measure a refresh of release 0.1.0, which is built on first use
    #[arg(long)]
    first_release: bool,

    /// Stop after the cold starts and the steady state
    #[arg(long, conflicts_with_all = ["dense", "files", "balancers", "routes"])]
    nodes_only: bool,

    /// Run only the cold starts, and none among other machines
    #[arg(long, conflicts_with_all = ["first_release", "nodes_only", "dense", "files", "balancers", "routes"])]
    cold: bool,

    /// Where to draw the chart [default: target/bench.svg]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Run only the EC2 instances with 750 addresses each, which otherwise end a run that includes AWS
    #[arg(long, conflicts_with_all = ["nodes", "clouds", "rounds", "peer", "chart"])]
    dense: bool,

    /// Run only the audit of 5,000 Nodes from files, which otherwise ends a run
    #[arg(long, conflicts_with_all = ["nodes", "rounds", "peer", "chart", "dense"])]
    files: bool,

    /// Run only the load balancers on AWS, which otherwise end a run that includes AWS. With --peer, a handover follows
    #[arg(long, conflicts_with_all = ["nodes", "clouds", "rounds", "chart", "dense", "files"])]
    balancers: bool,

    /// Run only the routes on AWS and OpenStack, which otherwise end a run
    #[arg(long, conflicts_with_all = ["nodes", "clouds", "rounds", "peer", "chart", "dense", "files", "balancers"])]
    routes: bool,

    /// Only check that the benchmark works, with debug builds and, except under --dense, few Nodes
    #[arg(long, conflicts_with_all = ["nodes", "rounds"])]
    quick: bool,
}

pub async fn run(args: Args) -> Result<()> {
    if let Some(peer) = &args.peer {
        ensure!(peer.is_file(), "--peer: {} is not a file. Fix: give the path of the program", peer.display());
    }
    let chart = args.chart.clone().unwrap_or_else(|| mooring_lab::repository().join("target/bench.svg"));
    check_writable(&chart).with_context(|| format!("--chart: cannot write {}", chart.display()))?;
    if cfg!(debug_assertions) && !args.quick {
        return rerun_optimised().await;
    }
    let mooring = match cargo::given_mooring() {
        Some(path) => path,
        None if args.quick => cargo::mooring().await?,
        None => release::static_binary(None)?,
    };
    let first_release = args.first_release.then(release::first_binary).transpose()?;
    let programs =
        Programs { mooring, first_release, peer: args.peer.as_deref().map(std::path::absolute).transpose()? };

    if args.dense {
        return dense::measure(&programs, args.quick).await;
    }
    if args.balancers {
        return balancers::measure(&programs, args.quick).await;
    }
    if args.routes {
        return routes::measure(&programs, args.quick).await;
    }
    let clouds = if args.clouds.is_empty() { Cloud::value_variants() } else { &args.clouds };
    if args.files {
        return files::measure(&programs, clouds, args.quick).await;
    }

    let mut results = Results::default();
    let plan = plan(&args);
    let mut outcome = Ok(());
    for (step, &case) in plan.iter().enumerate() {
        eprint!("[{}/{}] {case}: ", step + 1, plan.len());
        outcome = measure(case, &programs, &args, &mut results).await.with_context(|| case.to_string());
        if outcome.is_err() {
            // What was measured until here took minutes, and is still reported.
            break;
        }
    }
    print!("{}", report::markdown(&results));
    outcome?;
    std::fs::write(&chart, chart::svg(&results))?;
    eprintln!("The chart is in {}", chart.display());
    if args.quick || args.nodes_only || args.cold {
        return Ok(());
    }
    if clouds.contains(&Cloud::Aws) {
        println!();
        dense::measure(&programs, false).await?;
        println!();
        balancers::measure(&programs, false).await?;
    }
    println!();
    routes::measure(&programs, false).await?;
    println!();
    files::measure(&programs, clouds, false).await
}

fn check_writable(path: &Path) -> std::io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::File::options().create(true).append(true).open(path).map(drop)
}

/// The fake clouds and the limit's client share the cores with what is measured, so a debug build would skew it.
async fn rerun_optimised() -> Result<()> {
    // The shipped binary's settings trade minutes of linking for size.
    let quicker = ["--config=profile.release.lto=false", "--config=profile.release.codegen-units=16"];
    let built = cargo::build(&[&["build", "--release", "--package", "xtask"][..], &quicker].concat()).await?;
    let xtask = cargo::program(&built, "xtask").context("cargo built no xtask")?;
    Err(std::process::Command::new(xtask).args(std::env::args_os().skip(1)).exec().into())
}

/// Rounds are interleaved, so that a machine whose speed drifts favours nobody.
fn plan(args: &Args) -> Vec<Case> {
    let mut sizes: Vec<usize> =
        if args.quick { vec![QUICK_NODES] } else { args.nodes.iter().map(|&nodes| nodes.into()).collect() };
    sizes.sort_unstable();
    sizes.dedup();
    let is_chosen = |cloud: &&Cloud| args.clouds.is_empty() || args.clouds.contains(cloud);
    let mooring = Cloud::value_variants().iter().filter(is_chosen).map(|&cloud| Runner::Mooring(cloud));
    let mut cases = Vec::new();
    for &nodes in &sizes {
        let alone = |runner| Case { nodes, others: 0, runner };
        for _ in 0..args.rounds {
            cases.push(alone(Runner::Limit));
            cases.extend(mooring.clone().map(alone));
            cases.extend(args.peer.as_ref().map(|_| alone(Runner::PeerTuned)));
        }
        if args.peer.is_some() && nodes <= MOST_NODES_FOR_PEER_DEFAULTS {
            cases.push(alone(Runner::PeerDefaults));
        }
    }
    if !args.cold {
        cases.extend(mooring.map(|runner| Case { nodes: sizes[0], others: CROWD * sizes[0], runner }));
    }
    cases
}

async fn measure(case: Case, programs: &Programs, args: &Args, results: &mut Results) -> Result<()> {
    let mut stage = Stage::set(case).await?;
    let launch = programs.launch(case.runner, &stage);
    let cold = match &launch {
        Some(launch) => cold::controller(&mut stage, launch.clone()).await?,
        None => cold::limit(&mut stage).await?,
    };
    eprintln!("{:.2} s", cold.seconds);
    let measured = results.entry(case).or_default();
    measured.cold.push(cold);
    let wants_steady_state = !args.cold && measured.steady.is_none() && case.runner != Runner::PeerDefaults;
    if let Some(launch) = launch.filter(|_| wants_steady_state) {
        let first_release = programs.first_release.as_deref().filter(|_| case.others == 0);
        measured.steady = Some(steady::measure(&mut stage, launch, first_release, args.quick).await?);
    }
    Ok(())
}
