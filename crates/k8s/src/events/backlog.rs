//! The Events that wait to be posted and are worth posting again if that fails. Pure: time is an argument.

use std::collections::{BTreeMap, HashSet};

use mooring_cloud::RepeatFilter;
use tokio::time::Instant;

use super::event::{Event, Severity};

/// Room for a Warning on every Node of the largest cluster that Kubernetes supports, and half as many again.
pub(super) const CAPACITY: usize = 7500;

#[derive(Default)]
pub(super) struct Backlog {
    /// By number, in the order of their recording. One that is being posted stays here until it is done.
    entries: BTreeMap<u64, Entry>,
    next_number: u64,
    next_to_post: u64,
    overflows: RepeatFilter,
}

struct Entry {
    event: Event,
    /// What it warns of is over.
    has_ended: bool,
}

impl Backlog {
    /// Adds an Event, in place of the oldest if there is no room. Says whether that is the first loss since the
    /// backlog was last empty.
    pub fn push(&mut self, event: Event) -> bool {
        if self.entries.is_empty() {
            self.overflows.clear();
        }
        self.entries.insert(self.next_number, Entry { event, has_ended: false });
        self.next_number += 1;
        if self.entries.len() <= CAPACITY {
            return false;
        }
        self.entries.pop_first();
        self.overflows.is_new("overflow")
    }

    /// The oldest Event that nobody is posting yet, and its number.
    pub fn claim(&mut self) -> Option<(u64, &Event)> {
        let (&number, entry) = self.entries.range(self.next_to_post..).next()?;
        self.next_to_post = number + 1;
        Some((number, &entry.event))
    }

    pub fn contains(&self, number: u64) -> bool {
        self.entries.contains_key(&number)
    }

    pub fn remove(&mut self, number: u64) {
        self.entries.remove(&number);
    }

    pub fn end_warnings(&mut self, component: &str, uid: &str, is_over: impl Fn(&str) -> bool) {
        for Entry { event, has_ended } in self.entries.values_mut() {
            let is_on_subject = *event.subject.uid == *uid && event.subject.component == component;
            if is_on_subject && event.severity == Severity::Warning && is_over(event.reason) {
                *has_ended = true;
            }
        }
    }

    /// Keeps only what would still be news: of each object and reason the latest Event, unless it is over or old.
    pub fn drop_stale(&mut self, now: Instant) {
        let mut seen = HashSet::new();
        let mut stale = Vec::new();
        for (&number, Entry { event, has_ended }) in self.entries.iter().rev() {
            let is_latest = seen.insert((&event.subject.uid, event.reason));
            if !is_latest || *has_ended || event.is_expired(now) {
                stale.push(number);
            }
        }
        stale.into_iter().for_each(|number| self.remove(number));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::events::Subject;

    fn subject(name: &str) -> Subject {
        Subject { component: "test", kind: "Node", namespace: None, name: name.into(), uid: name.into() }
    }

    fn warning(name: &str, reason: &'static str, message: &str) -> Event {
        Event::new(subject(name), Severity::Warning, reason, message)
    }

    fn messages(backlog: &mut Backlog) -> Vec<String> {
        std::iter::from_fn(|| backlog.claim().map(|(_, event)| event.message.clone())).collect()
    }

    fn mixed() -> Backlog {
        let mut backlog = Backlog::default();
        for event in [
            warning("a", "Refused", "earlier"),
            warning("a", "Refused", "latest"),
            warning("a", "Missing", "over"),
            warning("b", "Missing", "stands"),
            Event::new(subject("b"), Severity::Notice, "Stopped", "normal"),
        ] {
            backlog.push(event);
        }
        backlog.end_warnings("test", "a", |reason| reason == "Missing");
        backlog
    }

    #[test]
    fn every_event_is_posted_in_order_while_posts_succeed() {
        assert_eq!(messages(&mut mixed()), ["earlier", "latest", "over", "stands", "normal"]);
    }

    #[test]
    fn an_outage_leaves_only_what_is_still_news() {
        for (seconds, left) in [(10, &["latest", "stands", "normal"][..]), (60, &["latest", "stands"]), (4000, &[])] {
            let mut backlog = mixed();
            backlog.drop_stale(Instant::now() + Duration::from_secs(seconds));
            assert_eq!(messages(&mut backlog), left, "after {seconds} s");
        }
    }

    #[test]
    fn an_event_that_is_being_posted_can_go_stale_too() {
        let mut backlog = mixed();
        let (number, _) = backlog.claim().unwrap();
        assert!(backlog.contains(number));
        backlog.drop_stale(Instant::now());
        assert!(!backlog.contains(number));
    }

    #[test]
    fn a_full_backlog_loses_its_oldest_and_says_so_once() {
        let mut backlog = Backlog::default();
        let complaints = (0..CAPACITY + 10).filter(|number| backlog.push(warning("a", "Refused", &number.to_string())));
        assert_eq!(complaints.count(), 1);
        let left = messages(&mut backlog);
        assert_eq!((left.len(), &*left[0]), (CAPACITY, "10"));
    }
}
