//! Keeps chosen moves back until every Node has been decided, so that they are made in order and not as reads come in.

use std::time::{Duration, Instant};

use crate::machines::{Batch, Lane};

/// A write of the last leader's may still land, and use some of the budget.
const WAIT_AFTER_START: Duration = Duration::from_secs(10);
/// Moves do not wait for ever on a read that hangs.
const LONGEST_SURVEY: Duration = Duration::from_secs(120);

pub(super) struct Survey {
    not_before: Instant,
    running: Option<Running>,
}

struct Running {
    began: Instant,
    is_read: bool,
}

impl Survey {
    pub fn new(now: Instant) -> Self {
        Self { not_before: now + WAIT_AFTER_START, running: None }
    }

    /// Every Node's machine is about to be read. `is_empty` says that there is no initialised Node.
    pub fn begin(&mut self, is_empty: bool, now: Instant) {
        self.running = Some(Running { began: now, is_read: is_empty });
    }

    pub fn on_readings(&mut self, batch: &Batch) {
        if let Some(running) = &mut self.running
            && batch.lane == Lane::Refresh
            && batch.began >= running.began
        {
            running.is_read = true;
        }
    }

    /// Says whether it has ended just now.
    pub fn end_if_done(&mut self, all_are_decided: bool, now: Instant) -> bool {
        let is_done = |running: &mut Running| {
            (running.is_read && all_are_decided && self.not_before <= now) || running.began + LONGEST_SURVEY <= now
        };
        self.running.take_if(is_done).is_some()
    }

    pub fn is_over(&self) -> bool {
        self.running.is_none()
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        let deadline = self.running.as_ref()?.began + LONGEST_SURVEY;
        Some(if now < self.not_before { self.not_before } else { deadline })
    }
}
