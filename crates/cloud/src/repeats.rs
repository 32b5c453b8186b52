//! Saying a thing once, however often it comes up.

use std::hash::Hash;
use std::time::{Duration, Instant};

use crate::digest;

/// A long outage may word each of its errors differently.
const MOST_REMEMBERED: usize = 64;

/// Remembers what has been said, by a digest, so that a log line or an Event is not repeated.
#[derive(Clone, Debug, Default)]
pub struct RepeatFilter(Vec<u64>);

impl RepeatFilter {
    /// Notes `message`, and says whether it is none of those noted before.
    pub fn is_new(&mut self, message: impl Hash) -> bool {
        let digest = digest(message);
        if self.0.contains(&digest) {
            return false;
        }
        self.0.truncate(MOST_REMEMBERED);
        self.0.push(digest);
        true
    }

    /// Notes `message` and forgets all others, and says whether it differs from the last.
    pub fn is_change(&mut self, message: impl Hash) -> bool {
        let digest = digest(message);
        let is_change = self.0.last() != Some(&digest);
        self.0.clear();
        self.0.push(digest);
        is_change
    }

    /// Forgets all but these, so that a problem that has ended is news when it returns.
    pub fn keep_only<T: Hash>(&mut self, messages: impl IntoIterator<Item = T>) {
        let kept: Vec<u64> = messages.into_iter().map(digest).collect();
        self.0.retain(|digest| kept.contains(digest));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// For a problem that lasts: it is said when it begins or changes, and again after each period.
#[derive(Clone, Debug)]
pub struct Reminder {
    period: Duration,
    last: Option<Said>,
}

#[derive(Clone, Debug)]
struct Said {
    digest: u64,
    at: Instant,
}

impl Reminder {
    pub const fn every(period: Duration) -> Self {
        Self { period, last: None }
    }

    /// Whether to say `message` now. If so, it counts as said.
    pub fn is_due(&mut self, message: impl Hash, now: Instant) -> bool {
        let digest = digest(message);
        let is_repeat = self.last.as_ref().is_some_and(|last| last.digest == digest && now < last.at + self.period);
        if !is_repeat {
            self.last = Some(Said { digest, at: now });
        }
        !is_repeat
    }

    /// When something was last said. `None` if nothing was since the last [`clear`](Self::clear).
    pub fn last_said_at(&self) -> Option<Instant> {
        self.last.as_ref().map(|last| last.at)
    }

    pub fn clear(&mut self) {
        self.last = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_new_once_and_again_after_it_has_ended() {
        let mut filter = RepeatFilter::default();
        assert_eq!(["a", "b", "a"].map(|message| filter.is_new(message)), [true, true, false]);
        filter.keep_only(["b"]);
        assert_eq!(["a", "b"].map(|message| filter.is_new(message)), [true, false]);
    }

    #[test]
    fn a_change_is_judged_by_the_last_message_alone() {
        let mut filter = RepeatFilter::default();
        assert_eq!(["a", "a", "b", "a"].map(|message| filter.is_change(message)), [true, false, true, true]);
    }

    #[test]
    fn a_reminder_comes_with_each_change_and_after_each_period() {
        let (mut reminder, start) = (Reminder::every(Duration::from_secs(10)), Instant::now());
        let said = [("a", 0), ("a", 9), ("a", 10), ("b", 11), ("b", 20)]
            .map(|(message, second)| reminder.is_due(message, start + Duration::from_secs(second)));
        assert_eq!(said, [true, false, true, true, false]);
    }
}
