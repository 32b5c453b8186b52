//! The writes that the cloud refused, and when each may be tried again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::routes::Write;
use mooring_cloud::{Backoff, Refusal, RefusalKind};
use mooring_core::Family;

use super::plan::Change;
use crate::controller::Context;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub(super) struct Setbacks {
    by_subject: BTreeMap<Subject, Setback>,
    new_backoff: Backoff,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Write(Write),
    /// Every new route of this family in this table, which is full.
    Room(Arc<str>, Family),
}

struct Setback {
    refusal: Refusal,
    tries: u32,
    retry_at: Instant,
    backoff: Backoff,
}

impl Setbacks {
    pub fn new(resync: Duration) -> Self {
        let longest = resync.clamp(FIRST_RETRY, LONGEST_RETRY);
        Self { by_subject: BTreeMap::new(), new_backoff: Backoff::new(FIRST_RETRY, longest) }
    }

    pub fn note_refusal(&mut self, write: &Write, refusal: Refusal, context: &mut Context<'_>) {
        let subject = room_for(write).filter(|_| refusal.kind == RefusalKind::Quota);
        let subject = subject.unwrap_or_else(|| Subject::Write(write.clone()));
        let earlier = self.by_subject.remove(&subject);
        let (tries, mut backoff) = earlier.map_or((0, self.new_backoff.clone()), |each| (each.tries, each.backoff));
        let retry_at = context.now.instant + backoff.next_delay_with(context.random);
        self.by_subject.insert(subject, Setback { refusal, tries: tries + 1, retry_at, backoff });
    }

    pub fn note_success(&mut self, write: &Write) {
        self.by_subject.remove(&Subject::Write(write.clone()));
        // Either shows that the table has room, or has just been given some.
        if let Write::Create { table, .. } | Write::Delete { table, .. } = write {
            self.by_subject.retain(|subject, _| !matches!(subject, Subject::Room(full, _) if full == table));
        }
    }

    /// Those that a pass which began at `began` may try. A full table is tried with one route.
    pub fn due<'a>(&self, changes: &'a [Change], began: Instant) -> Vec<&'a Change> {
        let mut probed = BTreeSet::new();
        let is_due = |change: &&Change| {
            let is_probe = |room: Subject| !self.by_subject.contains_key(&room) || probed.insert(room);
            !self.holds_back(&change.write, began) && room_for(&change.write).is_none_or(is_probe)
        };
        changes.iter().filter(is_due).collect()
    }

    pub fn holds_back(&self, write: &Write, began: Instant) -> bool {
        self.of(write).any(|setback| setback.retry_at > began)
    }

    /// What to tell the operator. A first failure that a second try may well mend is not worth a taint.
    pub fn lasting_refusal(&self, write: &Write) -> Option<&Refusal> {
        let may_pass = |setback: &Setback| matches!(setback.refusal.kind, RefusalKind::Outdated | RefusalKind::Outage);
        self.of(write).find(|setback| setback.tries > 1 || !may_pass(setback)).map(|setback| &setback.refusal)
    }

    pub fn keep_only(&mut self, changes: &[Change]) {
        let wanted: BTreeSet<Subject> = changes.iter().flat_map(|change| subjects_of(&change.write)).collect();
        self.by_subject.retain(|subject, _| wanted.contains(subject));
    }

    /// When the first of these writes may be tried again.
    pub fn next_retry(&self, changes: &[Change]) -> Option<Instant> {
        changes.iter().filter_map(|change| self.of(&change.write).map(|setback| setback.retry_at).max()).min()
    }

    fn of(&self, write: &Write) -> impl Iterator<Item = &Setback> {
        subjects_of(write).filter_map(|subject| self.by_subject.get(&subject))
    }
}

fn subjects_of(write: &Write) -> impl Iterator<Item = Subject> + use<> {
    room_for(write).into_iter().chain([Subject::Write(write.clone())])
}

fn room_for(write: &Write) -> Option<Subject> {
    let Write::Create { table, destination, .. } = write else { return None };
    Some(Subject::Room(table.clone(), Family::of(destination.addr())))
}
