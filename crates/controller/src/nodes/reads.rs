//! Batched cloud reads, in three lanes so that no kind of read waits behind another.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mooring_cloud::{Answer, Need, NodeQuery, Trouble};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::tracked::{LONGEST_RETRY, Reading, digest};
use super::{Controller, joined};
use crate::events::Severity;

/// A lone new Node is read at once. The larger a batch, the longer the next gathers, so a burst costs few calls.
const GATHER_PER_NODE: Duration = Duration::from_millis(25);
const LONGEST_GATHER: Duration = Duration::from_millis(500);
/// A new machine that the cloud does not show at the first reads is normal, and not worth a Warning.
const FAILURES_BEFORE_WARNING: u8 = 3;
/// The timer cannot make a shorter pause.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const REMINDER_PERIOD: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    /// Something just changed.
    Fresh,
    Retry,
    Refresh,
}

impl Lane {
    const ALL: [Self; 3] = [Self::Fresh, Self::Retry, Self::Refresh];

    fn concurrent_batches(self) -> usize {
        if self == Self::Refresh { 1 } else { 4 }
    }
}

#[derive(Default)]
pub(super) struct Reads {
    lanes: [Queue; 3],
    running: JoinSet<Batch>,
}

#[derive(Default)]
struct Queue {
    wanted: HashSet<Arc<str>>,
    running: usize,
    not_before: Option<Instant>,
}

pub(super) struct Batch {
    lane: Lane,
    started: Instant,
    /// Each Node's name, and a digest of the identity under which it was asked about.
    asked: Vec<(Arc<str>, u64)>,
    answers: Vec<Answer>,
}

impl Reads {
    pub fn request(&mut self, name: &Arc<str>, lane: Lane) {
        self.lanes[lane as usize].wanted.insert(name.clone());
    }

    pub fn clear(&mut self) {
        self.lanes.iter_mut().for_each(|queue| queue.wanted = HashSet::new());
    }

    pub async fn finished(&mut self) -> Option<Batch> {
        let batch = joined(self.running.join_next().await?);
        self.lanes[batch.lane as usize].running -= 1;
        Some(batch)
    }

    /// When a lane that only waits for its gathering time may start.
    pub fn next_start(&self) -> Option<Instant> {
        Lane::ALL
            .into_iter()
            .filter(|&lane| self.has_work_and_room(lane))
            .filter_map(|lane| self.lanes[lane as usize].not_before)
            .min()
    }

    fn has_work_and_room(&self, lane: Lane) -> bool {
        let queue = &self.lanes[lane as usize];
        !queue.wanted.is_empty() && queue.running < lane.concurrent_batches()
    }

    fn take_due(&mut self, lane: Lane, now: Instant) -> Option<HashSet<Arc<str>>> {
        let startable = self.has_work_and_room(lane);
        let queue = &mut self.lanes[lane as usize];
        if !startable || queue.not_before.is_some_and(|time| now < time) {
            return None;
        }
        let size = u32::try_from(queue.wanted.len()).unwrap_or(u32::MAX);
        queue.not_before =
            (lane == Lane::Fresh).then(|| now + GATHER_PER_NODE.saturating_mul(size).min(LONGEST_GATHER));
        queue.running += 1;
        Some(std::mem::take(&mut queue.wanted))
    }
}

impl Controller {
    pub(super) fn start_reads(&mut self, now: Instant) {
        for lane in Lane::ALL {
            let Some(mut names) = self.reads.take_due(lane, now) else { continue };
            if self.shared.policy.borrow().learns_networks() {
                // The networks must be learnt before the first choice, which is the one that sticks.
                let unread_pins =
                    self.nodes.iter().filter(|(_, tracked)| tracked.node.pin.is_some() && tracked.read_at.is_none());
                names.extend(unread_pins.map(|(name, _)| name.clone()));
            }
            let mut asked = Vec::with_capacity(names.len());
            let mut queries = Vec::with_capacity(names.len());
            for name in names {
                let Some(tracked) = self.nodes.get(&name) else { continue };
                let query = tracked.node.query();
                queries.push(NodeQuery { wants_labels: query.wants_labels || tracked.lacks_labels, ..query });
                asked.push((name.clone(), identity(&tracked.node)));
                if !tracked.node.is_initialised() {
                    // This read may hang for as long as the cloud's timeout.
                    self.read_again_at(&name, now + LONGEST_RETRY);
                }
            }
            let provider = self.shared.provider();
            self.reads.running.spawn(async move {
                let answers = match lane {
                    _ if queries.is_empty() => Vec::new(),
                    Lane::Refresh => at_half_pace(provider.lookup(&queries, Need::Addresses)).await,
                    Lane::Fresh | Lane::Retry => provider.lookup(&queries, Need::Addresses).await,
                };
                Batch { lane, started: now, asked, answers }
            });
        }
    }

    pub(super) fn on_answers(&mut self, batch: Batch) {
        let cloud_trouble = batch.answers.iter().find_map(|answer| match answer {
            Answer::Unknown(trouble) if trouble.kind.is_cloud_wide() => Some(trouble),
            _ => None,
        });
        self.note_cloud_health(cloud_trouble, &batch);
        for ((name, asked_as), answer) in batch.asked.into_iter().zip(batch.answers) {
            let Some(tracked) = self.nodes.get_mut(&name) else { continue };
            if identity(&tracked.node) != asked_as || tracked.read_at.is_some_and(|newer| newer > batch.started) {
                continue;
            }
            if !matches!(&answer, Answer::Unknown(trouble) if trouble.kind.is_cloud_wide()) {
                tracked.read_at = Some(batch.started);
                tracked.reading = None;
            }
            match answer {
                Answer::Found(machine) => {
                    self.fleet.observe(&tracked.node.facts(), &machine);
                    tracked.reading = Some(Reading { machine, conflicts: 0 });
                    tracked.due = None;
                    let routine = batch.lane == Lane::Refresh && tracked.node.is_initialised();
                    self.ready[usize::from(routine)].push_back(name);
                }
                Answer::Unknown(trouble) => self.on_unknown(&name, &trouble),
                Answer::Gone => self.on_absent(&name, "The provider says that this Node's machine was terminated"),
                Answer::NotFound => self.on_absent(
                    &name,
                    "The provider has no machine for this Node. \
                     Fix: check the Node's name and providerID, and the project, region or inventory in the cloud config",
                ),
            }
        }
    }

    fn note_cloud_health(&mut self, trouble: Option<&Trouble>, batch: &Batch) {
        let nodes = batch.asked.len();
        match (trouble, self.cloud_trouble) {
            (Some(trouble), Some((kind, logged))) if kind == trouble.kind && logged.elapsed() < REMINDER_PERIOD => {}
            (Some(trouble), _) => {
                tracing::warn!(nodes, "The cloud cannot be read, so Nodes are left as they are: {trouble}");
                self.cloud_trouble = Some((trouble.kind, Instant::now()));
            }
            (None, Some(_)) if nodes > 0 => {
                tracing::info!("The cloud answers again");
                self.cloud_trouble = None;
            }
            (None, _) => {}
        }
        let covers_all = batch.lane == Lane::Refresh || nodes >= self.nodes.len();
        if trouble.is_none() && covers_all {
            self.shared.metrics.set_cloud_read_at(batch.started.into_std());
        }
        if batch.lane == Lane::Refresh {
            self.shared.metrics.refreshes.inc();
            tracing::debug!(nodes, elapsed = ?batch.started.elapsed(), "Refreshed every Node");
        }
    }

    fn on_unknown(&mut self, name: &Arc<str>, trouble: &Trouble) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let (reason, worth_an_event) = match trouble.kind.is_cloud_wide() {
            // One log line speaks for all the initialised Nodes.
            true => ("CloudUnavailable", !tracked.node.is_initialised()),
            false => ("MachineUnknown", true),
        };
        let persists = tracked.failures >= FAILURES_BEFORE_WARNING || tracked.node.is_initialised();
        // The text may hold a request id, so the kind is what tells a repeat.
        if worth_an_event && persists && tracked.first_report(digest(trouble.kind)) {
            self.record(
                name,
                Severity::Warning,
                reason,
                format!("The machine cannot be read, so the Node is left as it is: {trouble}"),
            );
        }
        self.retry(name);
    }

    fn on_absent(&mut self, name: &Arc<str>, message: &str) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        tracked.unconfirmed = None;
        if tracked.node.is_initialised() {
            // Ordinary in a scale-down, and the lifecycle controller's business.
            if tracked.first_report(digest(message)) {
                tracing::info!(kind = "Node", name = &**name, "{message}");
            }
            return;
        }
        if tracked.failures >= FAILURES_BEFORE_WARNING && tracked.first_report(digest(message)) {
            self.record(name, Severity::Warning, "MachineNotFound", message.to_owned());
        }
        self.retry(name);
    }
}

fn identity(node: &crate::NodeRecord) -> u64 {
    digest((&node.uid, &node.provider_id, &node.system_uuid))
}

/// Pauses `work` after each stretch of computing, for as long as the stretch took.
///
/// The watch gets one event in each round of the one thread. Parsing large replies back to back makes the rounds so
/// long that it falls behind a busy cluster, and new Nodes go unseen.
async fn at_half_pace<T>(work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        let stretch = std::future::poll_fn(|context| {
            let began = Instant::now();
            match (work.as_mut().poll(context), began.elapsed()) {
                (Poll::Ready(result), _) => Poll::Ready(ControlFlow::Break(result)),
                (Poll::Pending, spent) if spent >= SHORTEST_PAUSE => Poll::Ready(ControlFlow::Continue(spent)),
                (Poll::Pending, _) => Poll::Pending,
            }
        });
        match stretch.await {
            ControlFlow::Break(result) => return result,
            ControlFlow::Continue(spent) => tokio::time::sleep(spent).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_at_half_pace_leaves_the_thread_free_for_as_long_as_it_held_it() {
        let stretch = Duration::from_millis(20);
        let pause = at_half_pace(async {
            std::thread::sleep(stretch);
            let let_go = Instant::now();
            tokio::task::yield_now().await;
            let_go.elapsed()
        });
        assert!(pause.await >= stretch);
    }
}
