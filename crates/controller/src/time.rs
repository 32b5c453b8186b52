//! Time as an argument, so that a step behaves the same under a fake clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// For delays.
    pub instant: Instant,
    /// For times that are stored in the cluster, such as a Node's creation.
    pub wall: Timestamp,
}

/// At most one timer for each key.
pub(crate) struct Timers<K> {
    by_key: BTreeMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Clone + Ord> Timers<K> {
    /// Replaces any timer that the key has.
    pub fn set(&mut self, key: &K, due: Instant) {
        self.cancel(key);
        self.by_key.insert(key.clone(), due);
        self.by_time.insert((due, key.clone()));
    }

    pub fn cancel(&mut self, key: &K) {
        if let Some((key, due)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(due, key));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.by_time.first().map(|(due, _)| *due)
    }

    /// Removes the earliest timer if it has run out.
    pub fn pop_due(&mut self, now: Instant) -> Option<K> {
        if now < self.next_due()? {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_latest_timer_of_a_key_runs_out() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let mut timers = Timers::default();
        for (key, second) in [("moved", 1), ("cancelled", 2), ("kept", 3), ("moved", 4)] {
            timers.set(&key, at(second));
        }
        timers.cancel(&"cancelled");
        assert_eq!([2, 9, 9, 9].map(|second| timers.pop_due(at(second))), [None, Some("kept"), Some("moved"), None]);
    }
}
