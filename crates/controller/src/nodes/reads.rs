//! Starts batched cloud reads as their [lanes](super::lanes) allow, and collects them.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mooring_cloud::{Answer, Need, NodeQuery, Provider};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::lanes::{Lane, Queue, Start};
use super::tracked::{LONGEST_RETRY, digest};
use super::{Controller, joined};
use crate::NodeRecord;

/// The timer cannot make a shorter pause.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Reads {
    lanes: [Queue<AbortHandle>; 3],
    running: JoinSet<Batch>,
}

pub(super) struct Batch {
    pub lane: Lane,
    pub started: Instant,
    pub provider: Arc<dyn Provider>,
    pub asked: Vec<Asked>,
    pub answers: Vec<Answer>,
}

pub(super) struct Asked {
    pub name: Arc<str>,
    /// The Node's [`identity`] at the time.
    pub identity: u64,
    pub for_labels: bool,
}

impl Reads {
    pub fn new(now: Instant) -> Self {
        Self { lanes: Lane::ALL.map(|lane| Queue::new(lane, now)), running: JoinSet::new() }
    }

    pub fn request(&mut self, name: &Arc<str>, lane: Lane) {
        self.lanes[lane as usize].wanted.insert(name.clone());
    }

    pub fn clear(&mut self) {
        self.lanes.iter_mut().for_each(|queue| queue.wanted = HashSet::new());
    }

    pub async fn finished(&mut self) -> Option<Batch> {
        loop {
            let result = self.running.join_next_with_id().await?;
            let was_given_up = result.as_ref().is_err_and(|error| error.is_cancelled());
            if !was_given_up {
                let (id, batch) = joined(result);
                self.lanes[batch.lane as usize].remove(|handle| handle.id() == id);
                return Some(batch);
            }
        }
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.lanes.iter().filter_map(Queue::next_wake).min()
    }
}

impl Controller {
    pub(super) fn start_reads(&mut self, now: Instant) {
        for lane in Lane::ALL {
            let Some(Start { names, given_up }) = self.reads.lanes[lane as usize].take_due(now) else { continue };
            if let Some(read) = given_up {
                read.abort();
            }
            self.start_read(lane, names, now);
        }
    }

    fn start_read(&mut self, lane: Lane, mut names: HashSet<Arc<str>>, now: Instant) {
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
            let for_labels = query.wants_labels || tracked.node.labels_pending;
            queries.push(NodeQuery { wants_labels: for_labels, ..query });
            asked.push(Asked { name: name.clone(), identity: identity(&tracked.node), for_labels });
            if !tracked.node.is_initialised() {
                // This read may hang for as long as the cloud's timeout.
                self.read_again_at(&name, now + LONGEST_RETRY);
            }
        }
        let names = asked.iter().map(|each| each.name.clone()).collect();
        let provider = self.shared.provider();
        let handle = self.reads.running.spawn(async move {
            let answers = match lane {
                _ if queries.is_empty() => Vec::new(),
                Lane::Refresh => at_half_pace(provider.lookup(&queries, Need::Addresses)).await,
                Lane::Fresh | Lane::Retry => provider.lookup(&queries, Need::Addresses).await,
            };
            Batch { lane, started: now, provider, asked, answers }
        });
        self.reads.lanes[lane as usize].add(handle, names, now);
    }

    pub(super) fn warn_of_silence(&mut self, now: Instant) {
        for lane in Lane::ALL {
            while let Some(read) = self.reads.lanes[lane as usize].newly_silent(now) {
                let (names, started) = (read.names.clone(), read.started);
                self.on_silence(names, started);
            }
        }
    }
}

/// A digest of all that says which machine is the Node's. An answer is void once that has changed.
pub(super) fn identity(node: &NodeRecord) -> u64 {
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
