//! When a batched read may start. There are three lanes, so that no kind of read waits behind another.
//!
//! A read that hangs looks like one that is slow. So a lane's oldest reads may run for as long as the provider lets
//! them, while a few spare places take turns at trying afresh.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A lone new Node is read at once. The larger a batch, the longer the next gathers, so a burst costs few calls.
const GATHER_PER_NODE: Duration = Duration::from_millis(25);
/// A read counts as unanswered after this long, and a little more for each of its Nodes.
pub(super) const OVERDUE_AFTER: Duration = Duration::from_secs(10);
const OVERDUE_AFTER_PER_NODE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Something just changed.
    Fresh,
    /// The last answer was of no use.
    Retry,
    /// Every Node, from time to time.
    Refresh,
}

struct Limits {
    /// Reads that start without waiting for others, and are never given up.
    places: usize,
    /// Further reads, each of which starts only when the one before it has taken `spare_after`.
    spare_places: usize,
    spare_after: Duration,
    longest_gather: Duration,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Fresh, Self::Retry, Self::Refresh];

    fn limits(self) -> Limits {
        let (seconds, millis) = (Duration::from_secs, Duration::from_millis);
        match self {
            Self::Fresh => Limits { places: 4, spare_places: 2, spare_after: seconds(4), longest_gather: millis(500) },
            Self::Retry => Limits { places: 4, spare_places: 2, spare_after: seconds(4), longest_gather: seconds(1) },
            Self::Refresh => Limits { places: 1, spare_places: 1, spare_after: seconds(60), longest_gather: millis(0) },
        }
    }
}

/// One lane's Nodes and reads. `H` is a handle on a running read.
pub(super) struct Queue<H> {
    limits: Limits,
    pub wanted: BTreeSet<Arc<str>>,
    /// The oldest first.
    running: Vec<Read<H>>,
    gathers_until: Instant,
}

pub(super) struct Read<H> {
    pub handle: H,
    pub started: Instant,
    pub names: Vec<Arc<str>>,
    /// When to say that it has no answer. `None` once that was said.
    warn_at: Option<Instant>,
}

/// What to do now that a lane may start.
pub(super) struct Start<H> {
    pub names: BTreeSet<Arc<str>>,
    /// A read to end first. Its Nodes are among `names`.
    pub given_up: Option<H>,
}

impl<H> Queue<H> {
    pub fn new(lane: Lane, now: Instant) -> Self {
        Self { limits: lane.limits(), wanted: BTreeSet::new(), running: Vec::new(), gathers_until: now }
    }

    /// When [`take_due`](Self::take_due) or [`newly_overdue`](Self::newly_overdue) next has something, if no read ends.
    pub fn next_wake(&self) -> Option<Instant> {
        self.running.iter().filter_map(|read| read.warn_at).chain(self.next_start()).min()
    }

    fn next_start(&self) -> Option<Instant> {
        if self.wanted.is_empty() {
            return None;
        }
        match self.running.last() {
            Some(newest) if self.running.len() >= self.limits.places => {
                Some(self.gathers_until.max(newest.started + self.limits.spare_after))
            }
            _ => Some(self.gathers_until),
        }
    }

    /// The next batch, if it may start. Pass its read to [`add`](Self::add).
    pub fn take_due(&mut self, now: Instant) -> Option<Start<H>> {
        if now < self.next_start()? {
            return None;
        }
        let mut start = Start { names: std::mem::take(&mut self.wanted), given_up: None };
        if self.running.len() >= self.limits.places + self.limits.spare_places {
            let oldest_spare = self.running.remove(self.limits.places);
            start.names.extend(oldest_spare.names);
            start.given_up = Some(oldest_spare.handle);
        }
        Some(start)
    }

    pub fn add(&mut self, handle: H, names: Vec<Arc<str>>, now: Instant) {
        let size = u32::try_from(names.len()).unwrap_or(u32::MAX);
        self.gathers_until = now + (GATHER_PER_NODE * size).min(self.limits.longest_gather);
        let warn_at = Some(now + OVERDUE_AFTER + OVERDUE_AFTER_PER_NODE * size);
        self.running.push(Read { handle, started: now, names, warn_at });
    }

    pub fn clear(&mut self) {
        self.wanted.clear();
        self.running.clear();
    }

    pub fn remove(&mut self, is_it: impl Fn(&H) -> bool) {
        self.running.retain(|read| !is_it(&read.handle));
    }

    /// A read that has gone unanswered for too long. Each is given once.
    pub fn newly_overdue(&mut self, now: Instant) -> Option<&Read<H>> {
        let read = self.running.iter_mut().find(|read| read.warn_at.is_some_and(|time| time <= now))?;
        read.warn_at = None;
        Some(read)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    const TICK: Duration = Duration::from_millis(50);
    const HANGS: Duration = Duration::from_secs(3600);

    #[derive(Default)]
    struct Run {
        /// By the second at which each Node was wanted, how long it waited for an answer.
        waits: HashMap<u64, Duration>,
        most_at_once: usize,
        silences: usize,
    }

    /// For a minute a Node is wanted every two seconds. `takes` says how long a read lasts that starts at a time.
    fn play(lane: Lane, takes: impl Fn(Duration) -> Duration) -> Run {
        let zero = Instant::now();
        // A read's handle is the time at which it ends.
        let mut queue: Queue<Instant> = Queue::new(lane, zero);
        let mut run = Run::default();
        for tick in 0..6000 {
            let (elapsed, now) = (TICK * tick, zero + TICK * tick);
            for name in queue.running.iter().filter(|read| read.handle <= now).flat_map(|read| &read.names) {
                let second = name.parse().unwrap();
                run.waits.insert(second, elapsed - Duration::from_secs(second));
            }
            queue.remove(|end| *end <= now);
            if tick % 40 == 0 && elapsed.as_secs() < 60 {
                queue.wanted.insert(elapsed.as_secs().to_string().into());
            }
            if let Some(start) = queue.take_due(now) {
                queue.add(now + takes(elapsed), start.names.into_iter().collect(), now);
            }
            run.silences += usize::from(queue.newly_overdue(now).is_some());
            run.most_at_once = run.most_at_once.max(queue.running.len());
        }
        run
    }

    #[test]
    fn reads_that_hang_are_few_and_hold_up_no_node_once_the_cloud_answers_again() {
        for lane in [Lane::Fresh, Lane::Retry] {
            for (recovery, read_time) in [(9, 0), (20, 0), (41, 0), (41, 5)] {
                let read_time = Duration::from_secs(read_time);
                let run = play(lane, |start| if start.as_secs() < recovery { HANGS } else { read_time });
                for second in (recovery..60).filter(|second| second.is_multiple_of(2)) {
                    assert!(run.waits[&second] < Duration::from_secs(10), "{recovery}: {second}");
                }
                assert!(run.most_at_once <= 6 && run.silences >= 4, "{recovery}");
            }
        }
    }

    #[test]
    fn a_cloud_that_is_slow_but_works_answers_for_every_node() {
        for lane in Lane::ALL {
            for seconds in [1, 9, 25, 70] {
                let run = play(lane, |_| Duration::from_secs(seconds));
                assert_eq!((run.waits.len(), run.silences > 0), (30, seconds > 10), "{seconds} s a read");
            }
        }
    }

    #[test]
    fn a_refresh_that_hangs_does_not_stop_the_next() {
        let run = play(Lane::Refresh, |start| if start.is_zero() { HANGS } else { TICK });
        assert_eq!((run.waits.len(), run.most_at_once), (29, 2));
    }

    #[test]
    fn retries_of_many_nodes_gather_and_that_of_one_does_not() {
        for (nodes, gathers) in [(1, GATHER_PER_NODE), (400, Duration::from_secs(1))] {
            let now = Instant::now();
            let mut queue = Queue::new(Lane::Retry, now);
            queue.add((), vec!["n".into(); nodes], now);
            queue.wanted.insert("n".into());
            assert_eq!(queue.next_wake(), Some(now + gathers));
        }
    }
}
