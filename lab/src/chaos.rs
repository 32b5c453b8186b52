//! Runs two replicas of the binary under seeded faults, and checks its promises.
//!
//! A run is some rounds, each with every fault once while the fleet changes, then a soak for memory, and last a
//! rollout of chosen moves. [`run_balancers`] is a run of its own.
//! The seed fixes the order of the faults and of the changes. It cannot fix how they interleave with the controller.

mod balancers;
mod checker;
mod fleet;
mod grey;
mod journal;
mod memory;
mod replicas;
mod trial;
mod upset;
mod watcher;
mod weather;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use jiff::SignedDuration;

pub use self::balancers::{BalancerReport, run_balancers};
pub use self::checker::{Pace, Promise, Tally, Violation};
use self::grey::GreyFault;
use self::journal::Journal;
pub use self::memory::Memory;
use self::replicas::{CONVERGE_TIMEOUT, Lease};
pub use self::trial::Trial;
use self::upset::Upset;
pub use self::weather::{Spell, Weather};
use crate::aws::FakeEc2;
use crate::fake::FakeCloud;
use crate::openstack::FakeOpenStack;
use crate::vsphere::FakeVCenter;
use crate::{Cluster, ClusterOptions};

/// The clouds that have a fake.
pub const CLOUDS: [&str; 3] = ["aws", "openstack", "vsphere"];
const WAVES_BETWEEN_API_RESTARTS: usize = 10;
/// A new process grows as it first opens its connections, fills its buffers and deletes Nodes.
const WARM_UP_WAVES: usize = 3;

#[derive(Clone)]
pub struct Options {
    /// One of [`CLOUDS`].
    pub cloud: String,
    pub binary: PathBuf,
    pub seed: u64,
    /// The size around which the fleet moves. A wave of the soak replaces as many Nodes.
    pub nodes: usize,
    pub rounds: usize,
    pub waves: usize,
    /// Leaves calls hanging until the controller gives them up, which takes a minute. Otherwise they end in a reset.
    pub endless_hangs: bool,
}

#[derive(Debug)]
pub struct Report {
    /// A run ends at the first check that finds any.
    pub violations: Vec<Violation>,
    pub tally: Tally,
    /// For each fault of the cloud, the calls that met it. For each other fault, how often it happened.
    pub faults: BTreeMap<String, usize>,
    pub memory: Memory,
    pub elapsed: Duration,
    /// The file that says what was done when.
    pub journal: PathBuf,
}

struct Run {
    trial: Trial,
    cluster: Cluster,
    options: Options,
    random: Rng,
    faults: BTreeMap<String, usize>,
    memory: Memory,
}

/// An error means that the lab failed. What the binary did wrong is in the report.
pub async fn run(options: Options) -> Result<Report> {
    let started = Instant::now();
    let cloud: Box<dyn FakeCloud> = match options.cloud.as_str() {
        "aws" => Box::new(FakeEc2::start().await),
        "openstack" => Box::new(FakeOpenStack::start().await),
        "vsphere" => Box::new(FakeVCenter::start().await),
        other => anyhow::bail!("no fake is called {other:?}"),
    };
    let cluster = Cluster::start(ClusterOptions::default()).await?;
    let mut random = Rng::with_seed(options.seed);
    let mut trial = Trial::new(cluster.scope(), cloud, &options.binary, options.nodes, random.u64(..)).await?;
    trial.replace_replicas(Lease::Brief, trial.launch()).await;
    let journal = trial.journal.path().to_owned();
    let mut run = Run { trial, cluster, options, random, faults: BTreeMap::new(), memory: Memory::default() };
    run.all().await.with_context(|| format!("the journal is {}", journal.display()))?;
    let Run { trial, faults, memory, .. } = run;
    let violations = trial.violations().into_iter().chain(memory.violation()).collect();
    Ok(Report { violations, tally: trial.tally(), faults, memory, elapsed: started.elapsed(), journal })
}

/// Every weather once, and every upset during one of them.
fn shuffled_faults(random: &mut Rng) -> Vec<(Weather, Option<Upset>)> {
    let (mut weathers, mut upsets) = (Weather::ALL, Upset::ALL.map(Some).to_vec());
    upsets.resize(weathers.len(), None);
    random.shuffle(&mut upsets);
    random.shuffle(&mut weathers);
    weathers.into_iter().zip(upsets).collect()
}

impl Run {
    async fn all(&mut self) -> Result<()> {
        if !self.trial.converge(CONVERGE_TIMEOUT).await? {
            return Ok(());
        }
        self.trial.fleet.lay_bait().await?;
        for _ in 0..self.options.rounds {
            self.round().await?;
            if !self.trial.converge(CONVERGE_TIMEOUT).await? {
                return Ok(());
            }
            for fault in GreyFault::ALL {
                let struck = fault.run(&mut self.trial, self.options.nodes / 2, self.random.u64(..)).await?;
                self.count(fault, struck);
                if !self.trial.violations().is_empty() {
                    return Ok(());
                }
            }
        }
        self.soak().await?;
        if self.trial.violations().is_empty() {
            self.rollout().await?;
        }
        Ok(())
    }

    /// A policy moves the fleet to its storage network, while leaders change and the cloud misbehaves.
    async fn rollout(&mut self) -> Result<()> {
        // It is longer than a new leader waits, or a leader that forgot the budget would pass.
        let pace = Pace { budget: self.options.nodes.div_ceil(2), interval: SignedDuration::from_secs(20) };
        let movers = self.trial.expect_rollout(pace).await?;
        let policy = format!(
            "{{prefer: 10.20.0.0/16, moves: {{budget: {}, interval: {}s}}}}",
            pace.budget,
            pace.interval.as_secs()
        );
        self.trial.journal.note(format_args!("{movers} Nodes are to move under {policy}"));
        let launch = self.trial.launch().arg("--policy=policy.yaml").file("policy.yaml", policy);
        self.trial.replace_replicas(Lease::Brief, launch).await;
        let first_batch = pace.budget.min(movers);
        self.trial.wait("the first moves", |trial| (trial.tally().chosen_moves >= first_batch).then_some(())).await?;

        let weather = Weather::ALL[self.random.usize(..Weather::ALL.len())];
        let spell = self.trial.begin(weather, self.random.u64(..));
        let upsets = [Upset::LeaderKilled, Upset::LeaderStopped, Upset::LeaderFrozen];
        let upset = upsets[self.random.usize(..upsets.len())];
        self.upset(upset).await?;
        let struck = spell.end(&mut self.trial.replicas, false).await?;
        self.count(weather, struck);
        self.trial.converge(CONVERGE_TIMEOUT).await.map(drop)
    }

    async fn round(&mut self) -> Result<()> {
        let changes = self.options.nodes.div_ceil(6);
        for (weather, upset) in shuffled_faults(&mut self.random) {
            let spell = self.trial.begin(weather, self.random.u64(..));
            self.trial.fleet.stir(changes).await?;
            if let Some(upset) = upset {
                self.upset(upset).await?;
            }
            self.trial.fleet.stir(changes).await?;
            // A new Node makes the controller call, whatever else is quiet.
            self.trial.fleet.join().await?;
            let struck = spell.end(&mut self.trial.replicas, self.options.endless_hangs).await?;
            self.count(weather, struck);
        }
        self.trial.fleet.calm().await
    }

    /// Memory shows a leak only over the life of one process, so here the leader keeps its Lease through everything.
    async fn soak(&mut self) -> Result<()> {
        self.trial.start_replicas(&[]).await;
        let mut visitors = Vec::new();
        for wave in 1..=WARM_UP_WAVES + self.options.waves {
            let weather = Weather::ALL[self.random.usize(..Weather::ALL.len())];
            let spell = self.trial.begin(weather, self.random.u64(..));
            visitors = self.trial.fleet.turn_over(visitors, self.options.nodes).await?;
            if wave % WAVES_BETWEEN_API_RESTARTS == 0 {
                self.upset(Upset::ApiServerRestart).await?;
            }
            let struck = spell.end(&mut self.trial.replicas, false).await?;
            self.count(weather, struck);
            if !self.trial.converge(CONVERGE_TIMEOUT).await? {
                break;
            }
            if wave <= WARM_UP_WAVES {
                continue;
            }
            let leader = self.trial.replicas.leader(None).await?;
            let kib = self.memory.sample(self.trial.replicas.pid(leader))?;
            self.trial.journal.note(format_args!("the leader holds {kib} KiB"));
        }
        Ok(())
    }

    async fn upset(&mut self, upset: Upset) -> Result<()> {
        upset.inflict(&mut self.cluster, &mut self.trial.replicas).await?;
        self.count(upset, 1);
        Ok(())
    }

    fn count(&mut self, fault: impl std::fmt::Debug, times: usize) {
        *self.faults.entry(format!("{fault:?}")).or_default() += times;
    }
}
