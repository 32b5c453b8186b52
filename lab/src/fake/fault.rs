//! Faults that any server, or anything on the way to it, can have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::Request;

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// Never answers.
    Hang,
    /// Handles the request only after this long.
    Delay(Duration),
    /// Answers with this status and a line of plain text.
    Status(u16),
    /// Answers 429, and asks for a pause of this many seconds.
    RetryAfter(u64),
    /// Answers with this status and an HTML page, as a gateway or a login portal does.
    Html(u16),
    /// Answers with this status, content type and body.
    Reply(u16, &'static str, String),
    /// Handles the request, then breaks the connection halfway through the body.
    CutShort,
    /// Resets the connection without handling the request.
    Reset,
    /// Handles the request, then resets the connection: a write is made, but its answer is lost.
    LoseAnswer,
    /// Answers 504 at once, and handles the request after this long: a write lands when its sender has given up.
    LandsLate(Duration),
}

type Predicate = Box<dyn Fn(&Request) -> bool + Send>;

/// A fault and the requests that get it: every one, unless narrowed.
pub struct Rule {
    fault: Fault,
    predicates: Vec<Predicate>,
    chance: Option<(f64, fastrand::Rng)>,
    to_skip: usize,
    limit: usize,
    pub(super) handle: RuleHandle,
}

impl Rule {
    pub fn new(fault: Fault) -> Self {
        Self {
            fault,
            predicates: Vec::new(),
            chance: None,
            to_skip: 0,
            limit: usize::MAX,
            handle: RuleHandle::default(),
        }
    }

    /// Only requests that satisfy `predicate`.
    pub fn when(mut self, predicate: impl Fn(&Request) -> bool + Send + 'static) -> Self {
        self.predicates.push(Box::new(predicate));
        self
    }

    /// Only requests with this method whose path and query contain `part`.
    pub fn on(self, method: &str, part: &str) -> Self {
        let (method, part) = (method.to_owned(), part.to_owned());
        self.when(move |request| request.method == method.as_str() && request.uri.to_string().contains(&part))
    }

    /// Only this share of them, from 0 to 1, picked by a generator that starts from `seed`.
    pub fn probability(mut self, share: f64, seed: u64) -> Self {
        self.chance = Some((share, fastrand::Rng::with_seed(seed)));
        self
    }

    /// Lets the first `count` through.
    pub fn after(mut self, count: usize) -> Self {
        self.to_skip = count;
        self
    }

    /// Strikes `count` times at most.
    pub fn times(mut self, count: usize) -> Self {
        self.limit = count;
        self
    }

    pub(super) fn strike(&mut self, request: &Request) -> Option<Fault> {
        let spent = self.handle.0.lifted.load(Ordering::Relaxed) || self.handle.hits() >= self.limit;
        if spent || !self.predicates.iter().all(|predicate| predicate(request)) {
            return None;
        }
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return None;
        }
        if self.chance.as_mut().is_some_and(|(share, generator)| generator.f64() >= *share) {
            return None;
        }
        self.handle.0.hits.fetch_add(1, Ordering::Relaxed);
        Some(self.fault.clone())
    }
}

#[derive(Default)]
struct RuleState {
    hits: AtomicUsize,
    lifted: AtomicBool,
}

/// An injected rule. Dropping this leaves the rule in force.
#[derive(Clone, Default)]
pub struct RuleHandle(Arc<RuleState>);

impl RuleHandle {
    /// How many requests got the fault.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::Relaxed)
    }

    /// Ends the rule.
    pub fn lift(&self) {
        self.0.lifted.store(true, Ordering::Relaxed);
    }
}
