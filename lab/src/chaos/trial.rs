//! A fleet, its replicas and the checker, put together.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::checker::{Checker, Pace};
use super::fleet::Fleet;
use super::replicas::{CONVERGE_TIMEOUT, Lease, Replicas};
use super::watcher::Watcher;
use super::{Journal, Promise, Spell, Tally, Violation, Weather};
use crate::fake::{FakeCloud, FakeMachine};
use crate::{Launch, Scope, Signal, wait};

/// What [`run`](super::run) applies its faults to. A test can also break a promise through it, behind the checker's back.
pub struct Trial {
    pub(super) replicas: Replicas,
    pub(super) fleet: Fleet,
    pub(super) journal: Journal,
    watcher: Watcher,
    checker: Checker,
    cloud: Arc<dyn FakeCloud>,
    binary: PathBuf,
    scope: Arc<Scope>,
}

impl Trial {
    /// Starts the checker and registers the Nodes. No replica runs yet.
    pub async fn new(scope: Scope, cloud: Box<dyn FakeCloud>, binary: &Path, nodes: usize, seed: u64) -> Result<Self> {
        let (scope, cloud) = (Arc::new(scope), Arc::<dyn FakeCloud>::from(cloud));
        let journal = Journal::create(&format!("{}-{}", cloud.provider(), scope.id()))?;
        let checker = Checker::new(journal.clone());
        let watcher = Watcher::start(&scope, checker.clone()).await?;
        let mut fleet = Fleet::new(scope.clone(), cloud.clone(), checker.clone(), journal.clone(), seed);
        fleet.found(nodes).await?;
        let replicas = Replicas::none(checker.clone(), journal.clone());
        Ok(Self { replicas, fleet, journal, watcher, checker, cloud, binary: binary.to_owned(), scope })
    }

    /// Starts two replicas with these further flags, in place of any that run.
    pub async fn start_replicas(&mut self, flags: &[&str]) {
        self.replace_replicas(Lease::Long, self.launch().args(flags)).await;
    }

    /// From now on every Node without a pin must come to lead with its storage address, at this pace. Gives their number.
    pub async fn expect_rollout(&mut self, pace: Pace) -> Result<usize> {
        self.checker.set_pace(Some(pace));
        self.fleet.lead_with_storage().await
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn cloud(&self) -> &dyn FakeCloud {
        &*self.cloud
    }

    /// The machine of a Node that registered tainted and with no pin. The Node has its name.
    pub fn first_machine(&self) -> FakeMachine {
        self.fleet.first_machine()
    }

    pub async fn signal_leader(&mut self, signal: Signal) -> Result<()> {
        let leader = self.replicas.leader(None).await?;
        self.replicas.signal(leader, signal);
        Ok(())
    }

    /// Waits until every Node agrees with its machine, and says whether every promise has held so far.
    pub async fn converge(&mut self, timeout: Duration) -> Result<bool> {
        let deadline = Instant::now() + timeout;
        while self.violations().is_empty() {
            self.replicas.tend();
            let nodes = self.watcher.list().await?;
            let differences = self.fleet.differences(&nodes).await?;
            let is_late = Instant::now() > deadline;
            match self.watcher.has_reached(&nodes) {
                _ if is_late && !differences.is_empty() => {
                    self.checker.violate(Promise::Convergence, format!("after {timeout:?}: {differences:#?}"));
                }
                Ok(()) if differences.is_empty() => {
                    self.checker.forget_causes();
                    self.journal.note("converged");
                    break;
                }
                Err(error) if is_late => return Err(error),
                _ => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
        Ok(self.violations().is_empty())
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.checker.violations()
    }

    pub fn tally(&self) -> Tally {
        self.checker.tally()
    }

    /// Polls until `probe` gives a value, and keeps the replicas running meanwhile.
    pub async fn wait<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            self.replicas.tend();
            if let Some(value) = probe(self) {
                return Ok(value);
            }
            let is_in_time = started.elapsed() < CONVERGE_TIMEOUT;
            ensure!(is_in_time, "waited {CONVERGE_TIMEOUT:?} for {what}; so far: {:#?}", self.violations());
            wait::pause().await;
        }
    }

    pub(super) fn begin(&self, weather: Weather, seed: u64) -> Spell {
        self.journal.note(format_args!("{weather:?} begins"));
        weather.begin(self.cloud.clone(), seed)
    }

    /// The binary, pointed at the cloud.
    pub(super) fn launch(&self) -> Launch {
        self.cloud.launch().program(&self.binary)
    }

    pub(super) async fn replace_replicas(&mut self, lease: Lease, launch: Launch) {
        self.journal.note("two new replicas start");
        self.replicas.replace(&self.scope, launch, lease).await;
    }
}
