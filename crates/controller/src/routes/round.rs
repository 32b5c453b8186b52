//! Writes that do not depend on each other, sent together.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::discriminant;

use mooring_cloud::routes::Write;

use super::plan::Change;
use crate::action::{CloudWrite, Request, RequestId};
use crate::controller::Context;

const CONCURRENT_WRITES: usize = 8;

pub(super) struct Round {
    queue: VecDeque<Vec<Write>>,
    sent: BTreeMap<RequestId, Vec<Write>>,
    concurrency: usize,
}

/// Deletions come before creations, since they make room under the quota.
pub(super) fn stage(write: &Write) -> u8 {
    match write {
        Write::RemovePairs { .. } => 0,
        Write::DisableCheck { .. } | Write::AddPairs { .. } => 1,
        Write::Delete { .. } => 2,
        Write::Replace { .. } => 3,
        Write::Create { .. } => 4,
    }
}

/// Those of the earliest stage, each once.
pub(super) fn first_stage(changes: Vec<&Change>) -> Vec<&Change> {
    let first = changes.iter().map(|change| stage(&change.write)).min();
    let mut seen = BTreeSet::new();
    changes.into_iter().filter(|change| Some(stage(&change.write)) == first && seen.insert(&change.write)).collect()
}

impl Round {
    /// `None` if there is nothing to write.
    pub fn of(changes: Vec<&Change>, routes_per_write: usize) -> Option<Self> {
        let mut writes: Vec<Write> = first_stage(changes).into_iter().map(|change| change.write.clone()).collect();
        let batch_size = if writes.first()?.table().is_some() { routes_per_write } else { 1 };
        writes.sort_by(|a, b| a.table().cmp(&b.table()));
        let alike = writes.chunk_by(|a, b| a.table() == b.table() && discriminant(a) == discriminant(b));
        Some(Self {
            queue: alike.flat_map(|writes| writes.chunks(batch_size)).map(<[Write]>::to_vec).collect(),
            sent: BTreeMap::new(),
            // A table that takes batches is one object, whose updates would only wait for each other.
            concurrency: if batch_size > 1 { 1 } else { CONCURRENT_WRITES },
        })
    }

    pub fn send(&mut self, context: &mut Context<'_>) {
        while self.sent.len() < self.concurrency
            && let Some(batch) = self.queue.pop_front()
        {
            self.sent.insert(context.request(Request::WriteCloud(CloudWrite::Routes(batch.clone()))), batch);
        }
    }

    pub fn take_sent(&mut self, id: RequestId) -> Option<Vec<Write>> {
        self.sent.remove(&id)
    }

    /// Halving finds the one route that the cloud refuses, or how many still fit.
    pub fn retry_in_halves(&mut self, mut batch: Vec<Write>) {
        self.queue.push_front(batch.split_off(batch.len() / 2));
        self.queue.push_front(batch);
    }

    /// Takes these writes out of the queue, and returns them.
    pub fn give_up_where(&mut self, is_futile: impl Fn(&Write) -> bool) -> Vec<Write> {
        let given_up = self.queue.iter_mut().flat_map(|batch| batch.extract_if(.., |write| is_futile(write))).collect();
        self.queue.retain(|batch| !batch.is_empty());
        given_up
    }

    pub fn is_over(&self) -> bool {
        self.queue.is_empty() && self.sent.is_empty()
    }
}
