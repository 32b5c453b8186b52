//! Two replicas, restarted as a kubelet would restart them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::checker::Checker;
use super::{Journal, Promise};
use crate::{Controller, Launch, Scope, Signal, wait};

/// Long enough for a few calls in a row to time out.
pub(super) const CONVERGE_TIMEOUT: Duration = Duration::from_secs(240);

/// Far shorter than the defaults, so that each fault meets many passes, and outlasts the deletion delay.
const PACE: [&str; 3] =
    ["--node-status-update-frequency=1s", "--node-monitor-period=300ms", "--node-deletion-delay=1s"];

#[derive(Clone, Copy)]
pub(super) enum Lease {
    /// A standby takes over within seconds.
    Brief,
    /// The leader outlasts a restart of the API server.
    Long,
}

pub(super) struct Replicas {
    running: Vec<Controller>,
    checker: Checker,
    pub journal: Journal,
}

impl Replicas {
    pub fn none(checker: Checker, journal: Journal) -> Self {
        Self { running: Vec::new(), checker, journal }
    }

    /// Stops the present ones and starts two others.
    pub async fn replace(&mut self, scope: &Scope, launch: Launch, lease: Lease) {
        self.tend();
        self.running.iter().for_each(|replica| replica.signal(Signal::TERM));
        for mut replica in self.running.drain(..) {
            replica.exited().await;
        }
        let (duration, deadline) = match lease {
            Lease::Brief => (6, 5),
            Lease::Long => (300, 290),
        };
        let launch = launch.args(PACE).args([
            "--leader-elect=true".to_owned(),
            // A new name, since a release that came too late would leave the old Lease to run out.
            format!("--leader-elect-resource-name={}", crate::unique("lease-")),
            format!("--leader-elect-lease-duration={duration}s"),
            format!("--leader-elect-renew-deadline={deadline}s"),
            "--leader-elect-retry-period=500ms".to_owned(),
        ]);
        for _ in 0..2 {
            self.running.push(scope.start(launch.clone()).await);
        }
    }

    /// Restarts those that have ended.
    pub fn tend(&mut self) {
        for index in 0..self.running.len() {
            if !self.running[index].is_running() {
                self.restart(index, "Lost the Lease");
            }
        }
    }

    /// Polls until `probe` gives a value, and keeps the replicas running meanwhile.
    pub async fn wait<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            self.tend();
            if let Some(value) = probe(self) {
                return Ok(value);
            }
            let is_in_time = started.elapsed() < CONVERGE_TIMEOUT;
            ensure!(is_in_time, "waited {CONVERGE_TIMEOUT:?} for {what}; so far: {:#?}", self.checker.violations());
            wait::pause().await;
        }
    }

    pub async fn pass(&mut self, time: Duration) -> Result<()> {
        let until = Instant::now() + time;
        self.wait("time to pass", |_| (Instant::now() >= until).then_some(())).await
    }

    /// Waits for one to lead, other than `except`.
    pub async fn leader(&mut self, except: Option<usize>) -> Result<usize> {
        self.wait("a leader", |replicas| replicas.present_leader(except)).await
    }

    fn present_leader(&self, except: Option<usize>) -> Option<usize> {
        let leads = |log: String| log.contains("Leading") && !log.contains("Lost the Lease");
        (0..self.running.len()).find(|&index| Some(index) != except && leads(self.running[index].log()))
    }

    pub fn pid(&self, index: usize) -> u32 {
        self.running[index].pid()
    }

    pub fn signal(&self, index: usize, signal: Signal) {
        self.running[index].signal(signal);
    }

    pub fn kill_and_restart(&mut self, index: usize) {
        self.running[index].restart();
    }

    pub async fn stop_and_restart(&mut self, index: usize) {
        self.running[index].stop().await;
        self.restart(index, "Stopping");
    }

    /// `last_words` must be in the log of the replica that ended.
    fn restart(&mut self, index: usize, last_words: &str) {
        let log = self.running[index].log();
        if !log.contains(last_words) || log.contains("panicked") {
            self.checker.violate(Promise::NoCrash, format!("a replica ended\n{}", self.running[index].tail()));
        }
        self.journal.note(format_args!("replica {index} ended, and starts again"));
        self.running[index].restart();
    }
}
