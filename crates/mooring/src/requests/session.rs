//! Leaves the requests, follows them, and withdraws those that are still open at the end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::StreamExt;
use futures::future::join_all;
use jiff::Timestamp;
use mooring_k8s::node::moves::{REQUEST_ANNOTATION, RequestedAction};
use mooring_k8s::store::{Change, NodeStore};
use mooring_k8s::{Cluster, NodeRecord};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout_at};

use super::target::{Outcome, Target};
use super::writes::{send, withdraw};
use crate::live::StatusLine;
use crate::output;

const CONCURRENT_WRITES: usize = 16;
/// So many show that the fault is not one Node's.
const MOST_FAILURES_IN_A_ROW: usize = 10;
/// After a restart, a leader counts the last moves as if they had landed up to a minute later.
const RESTART_ALLOWANCE: Duration = Duration::from_secs(60);

pub(super) struct Session<'a> {
    cluster: &'a Cluster,
    action: RequestedAction,
    id: String,
    targets: Vec<Target>,
    /// The Nodes that may carry a request of ours.
    open: BTreeMap<String, Open>,
}

struct Open {
    position: usize,
    /// The leader has checked the request, and moves Nodes at this interval.
    accepted_interval: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Answered,
    /// No leader acted for this long.
    Silence(Duration),
    Interrupted,
}

impl<'a> Session<'a> {
    pub fn new(cluster: &'a Cluster, action: RequestedAction, targets: Vec<Target>) -> Self {
        Self { cluster, action, id: format!("{:016x}", fastrand::u64(..)), targets, open: BTreeMap::new() }
    }

    /// Each has its outcome once [`run`](Self::run) has returned.
    pub fn into_targets(self) -> Vec<Target> {
        self.targets
    }

    pub async fn run(&mut self, timeout: Duration) -> anyhow::Result<Ending> {
        let mut terminated = signal(SignalKind::terminate())?;
        let ending = tokio::select! {
            ending = self.ask_and_follow(timeout) => ending,
            Ok(()) = tokio::signal::ctrl_c() => Ok(Ending::Interrupted),
            Some(()) = terminated.recv() => Ok(Ending::Interrupted),
        };
        let unanswered = match ending {
            Ok(Ending::Silence(time)) => Outcome::left_out(
                "NoLeader",
                format!(
                    "No leader acted within {}, so the request was withdrawn. Fix: check that Mooring leads, is not in a \
                     dry run, manages this Node and can read the cloud, and that you may watch nodes",
                    output::duration(time.as_secs())
                ),
            ),
            _ => Outcome::left_out("Interrupted", "The request was withdrawn".to_owned()),
        };
        // The signals' handlers stay in place, so a second Ctrl-C must be heard here.
        tokio::select! {
            () = self.withdraw_all() => {}
            Ok(()) = tokio::signal::ctrl_c() => bail!("interrupted again, so some requests may remain"),
        }
        for target in &mut self.targets {
            target.outcome.get_or_insert_with(|| unanswered.clone());
        }
        ending
    }

    async fn ask_and_follow(&mut self, timeout: Duration) -> anyhow::Result<Ending> {
        let mut status = StatusLine::new();
        self.ask(&mut status).await?;
        if self.open.is_empty() {
            return Ok(Ending::Answered);
        }
        // The list begins after the last write, so every state that comes has the request or what became of it.
        let (store, cluster) = (NodeStore::default(), self.cluster);
        tokio::select! {
            () = store.follow(cluster) => unreachable!("it runs for ever"),
            ending = self.follow(&store, timeout, &mut status) => Ok(ending),
        }
    }

    async fn ask(&mut self, status: &mut StatusLine) -> anyhow::Result<()> {
        let to_ask: Vec<usize> =
            (0..self.targets.len()).filter(|&position| self.targets[position].outcome.is_none()).collect();
        // The leader gives turns as approvals come, so they must come in the plan's order.
        let at_once = if self.action == RequestedAction::Approve { 1 } else { CONCURRENT_WRITES };
        let mut failures_in_a_row = 0;
        for (number, batch) in to_ask.chunks(at_once).enumerate() {
            status.update(&format!("Asking for {} of {} moves...", number * at_once, to_ask.len()));
            for &position in batch {
                self.open.insert(self.targets[position].node.clone(), Open { position, accepted_interval: None });
            }
            let sends =
                batch.iter().map(|&position| send(self.cluster, &self.targets[position], self.action, &self.id));
            for (&position, result) in batch.iter().zip(join_all(sends).await) {
                let node = self.targets[position].node.clone();
                failures_in_a_row = if result.is_ok() { 0 } else { failures_in_a_row + 1 };
                match result {
                    Ok(()) => {}
                    Err(error) if error.code() == Some(404) => self.close(&node, Outcome::deleted()),
                    // One Node's failure, as by a webhook, must not keep the others from moving.
                    Err(error) if failures_in_a_row < MOST_FAILURES_IN_A_ROW.min(to_ask.len()) => {
                        self.close(
                            &node,
                            Outcome::left_out("NotWritten", format!("Writing the request failed: {error}")),
                        );
                    }
                    Err(error) => bail!("requests cannot be written: {error}. Fix: check that you may patch nodes"),
                }
            }
        }
        Ok(())
    }

    async fn follow(&mut self, store: &NodeStore, timeout: Duration, status: &mut StatusLine) -> Ending {
        let mut changes = store.subscribe();
        let mut last_moves: BTreeMap<Arc<str>, Timestamp> = BTreeMap::new();
        let mut last_news = Instant::now();
        let mut silence = timeout;
        while !self.open.is_empty() {
            let Ok(Some(change)) = timeout_at(last_news + silence, changes.recv()).await else {
                return Ending::Silence(silence);
            };
            let has_news = match change {
                Change::Updated(node) | Change::Relisted(node) => {
                    // Any Node's move shows that the leader is at work, since ours may wait behind it.
                    let moved_at = node.last_move().map(|record| record.time);
                    let has_moved =
                        moved_at.is_some_and(|time| last_moves.insert(node.name.clone(), time) != Some(time));
                    self.see(&node) || has_moved
                }
                Change::Deleted(name) => {
                    self.close(&name, Outcome::deleted());
                    false
                }
            };
            if has_news {
                last_news = Instant::now();
                let interval = self.open.values().find_map(|open| open.accepted_interval);
                silence = timeout + interval.map_or(Duration::ZERO, |interval| interval + RESTART_ALLOWANCE);
                status.update(&self.progress());
            }
        }
        Ending::Answered
    }

    /// Says whether the Node shows something new about our request.
    fn see(&mut self, node: &NodeRecord) -> bool {
        let Some(open) = self.open.get_mut(&*node.name) else { return false };
        if let Some(outcome) = self.targets[open.position].outcome_on(node, &self.id) {
            self.close(&node.name, outcome);
            return true;
        }
        let accepted = node.move_request().and_then(|request| request.ok()?.accepted);
        let interval = accepted.map(|accepted| Duration::from_secs(accepted.interval_seconds.into()));
        std::mem::replace(&mut open.accepted_interval, interval) != interval
    }

    fn close(&mut self, node: &str, outcome: Outcome) {
        if let Some(open) = self.open.remove(node) {
            self.targets[open.position].outcome = Some(outcome);
        }
    }

    fn progress(&self) -> String {
        let moved = self.targets.iter().filter(|target| target.outcome == Some(Outcome::Moved)).count();
        format!("{moved} of {} moved, {} waiting...", self.targets.len(), self.open.len())
    }

    async fn withdraw_all(&mut self) {
        let (cluster, id, targets) = (self.cluster, &self.id, &self.targets);
        let withdraw = async |open: &Open| (open.position, withdraw(cluster, &targets[open.position], id).await);
        // The Nodes that are next in line come first.
        let mut in_order: Vec<&Open> = self.open.values().collect();
        in_order.sort_by_key(|open| open.position);
        let results: Vec<_> = futures::stream::iter(in_order).map(withdraw).buffered(CONCURRENT_WRITES).collect().await;
        for (position, result) in results {
            self.targets[position].outcome = result.unwrap_or_else(|error| {
                let fix = format!("run kubectl annotate node NAME {REQUEST_ANNOTATION}-");
                Some(Outcome::left_out(
                    "NotWithdrawn",
                    format!("The request may still be carried out: {error}. Fix: {fix}"),
                ))
            });
        }
    }
}
