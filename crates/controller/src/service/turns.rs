//! Something that only so many workers may do at once.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub(super) type Uid = Arc<str>;

#[derive(Default)]
pub(super) struct Turns {
    /// The workers that want a turn, in order of arrival. `queued` has the same, to look one up.
    queue: VecDeque<Uid>,
    queued: BTreeSet<Uid>,
    holders: BTreeSet<Uid>,
}

impl Turns {
    pub fn follow(&mut self, uid: &Uid, wants_turn: bool, holds_turn: bool) {
        if wants_turn && self.queued.insert(uid.clone()) {
            self.queue.push_back(uid.clone());
        }
        if holds_turn {
            self.holders.insert(uid.clone());
        } else {
            self.holders.remove(uid);
        }
    }

    /// The worker that has waited longest, if fewer than `limit` hold a turn.
    pub fn next(&mut self, limit: usize) -> Option<Uid> {
        if self.holders.len() >= limit {
            return None;
        }
        let uid = self.queue.pop_front()?;
        self.queued.remove(&uid);
        Some(uid)
    }
}
