//! Noticing a second writer of a Node's addresses. Two that overwrite each other do more harm than either alone.

use std::time::{Duration, Instant};

/// Reverts that Mooring answers before it stands back.
const REVERTS_TOLERATED: u8 = 2;
/// A write that lasts this long has won. The stock controller writes every five minutes.
const REVERT_WINDOW: Duration = Duration::from_secs(12 * 60);
const PAUSE: Duration = Duration::from_secs(30 * 60);

/// Every Node has one, and it takes no room until the Node's addresses have been written.
#[derive(Default)]
pub(super) struct Contest(Option<Box<History>>);

#[derive(Default)]
struct History {
    last_write: Option<Instant>,
    /// Someone else changed the addresses since then.
    overwritten: bool,
    reverts: u8,
    paused_until: Option<Instant>,
}

impl Contest {
    pub fn note_other_writer(&mut self) {
        if let Some(history) = &mut self.0 {
            history.overwritten = true;
        }
    }

    pub fn note_write(&mut self, now: Instant) {
        let history = self.0.get_or_insert_default();
        history.last_write = Some(now);
        history.overwritten = false;
    }

    /// The operator has changed what is wanted, so the other writer may now agree.
    pub fn reset(&mut self) {
        self.0 = None;
    }

    /// Asked when the Node's addresses differ from the plan. After a pause one write is allowed, as a probe.
    pub fn may_write(&mut self, now: Instant) -> bool {
        self.0.as_mut().is_none_or(|history| history.may_write(now))
    }
}

impl History {
    fn may_write(&mut self, now: Instant) -> bool {
        if let Some(until) = self.paused_until {
            if now < until {
                return false;
            }
            *self = Self { reverts: REVERTS_TOLERATED, ..Self::default() };
        }
        if std::mem::take(&mut self.overwritten)
            && let Some(written) = self.last_write
        {
            self.reverts = if now - written < REVERT_WINDOW { self.reverts + 1 } else { 0 };
        }
        self.paused_until = (self.reverts > REVERTS_TOLERATED).then(|| now + PAUSE);
        self.paused_until.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a writer that reverts after `delay`, and counts our writes until we stand back.
    fn writes_before_pause(contest: &mut Contest, now: &mut Instant, delay: Duration) -> usize {
        let mut writes = 0;
        while writes < 20 && contest.may_write(*now) {
            contest.note_write(*now);
            *now += delay;
            contest.note_other_writer();
            writes += 1;
        }
        writes
    }

    #[test]
    fn a_stock_controller_beside_us_is_noticed_and_later_probed_once() {
        let (mut contest, mut now) = (Contest::default(), Instant::now());
        let stock_period = Duration::from_secs(300);
        assert_eq!(writes_before_pause(&mut contest, &mut now, stock_period), 3);
        now += PAUSE;
        assert_eq!(writes_before_pause(&mut contest, &mut now, stock_period), 1);
        contest.reset();
        assert!(contest.may_write(now));
    }

    #[test]
    fn occasional_edits_are_always_repaired() {
        assert_eq!(writes_before_pause(&mut Contest::default(), &mut Instant::now(), Duration::from_secs(3600)), 20);
    }
}
