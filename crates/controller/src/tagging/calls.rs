//! The machines whose tags are to change, gathered into as few calls as the cloud allows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::{Backoff, Refusal, RefusalKind};

use crate::controller::Context;

/// EC2 takes 1,000 and advises fewer.
const MACHINES_PER_CALL: usize = 200;
/// A call waits this long for more machines.
const GATHERING: Duration = Duration::from_millis(500);
const RETRIES: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
/// A right may be lacking for one machine. After this many in a row, it is taken to be lacking for all.
const FORBIDDEN_TO_GIVE_UP: usize = 3;

/// A providerID.
pub(super) type Machine = Arc<str>;

#[derive(Clone)]
pub(super) struct Batch {
    pub machines: Vec<Machine>,
    pub is_removal: bool,
}

struct Job {
    is_removal: bool,
    due: Instant,
    tries: u32,
    retries: Backoff,
}

/// A machine for which a call failed, and the rest of whose batch is not to blame.
pub(super) struct Failed {
    pub machine: Machine,
    pub tries: u32,
}

#[derive(Default)]
pub(super) struct Calls {
    jobs: BTreeMap<Machine, Job>,
    /// The parts of a refused batch, which is halved until the machines at fault are found.
    halves: VecDeque<Batch>,
    forbidden_in_a_row: usize,
}

impl Calls {
    /// It takes the place of the opposite job.
    pub fn want(&mut self, machine: &Machine, is_removal: bool, now: Instant) {
        if !self.wants(machine, is_removal) {
            self.jobs.insert(machine.clone(), Job { is_removal, due: now + GATHERING, tries: 0, retries: RETRIES });
        }
    }

    pub fn wants(&self, machine: &Machine, is_removal: bool) -> bool {
        self.jobs.get(machine).is_some_and(|job| job.is_removal == is_removal)
    }

    pub fn drop_job(&mut self, machine: &Machine) {
        self.jobs.remove(machine);
    }

    pub fn retry_all(&mut self, now: Instant) {
        self.jobs.values_mut().for_each(|job| job.due = now);
    }

    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        if self.halves.is_empty() { self.jobs.values().map(|job| job.due).min() } else { Some(now) }
    }

    pub fn next_batch(&mut self, now: Instant) -> Option<Batch> {
        while let Some(mut half) = self.halves.pop_front() {
            half.machines.retain(|machine| self.wants(machine, half.is_removal));
            if !half.machines.is_empty() {
                return Some(half);
            }
        }
        self.forbidden_in_a_row = 0;
        let is_removal = self.jobs.values().find(|job| job.due <= now)?.is_removal;
        let near = self.jobs.iter().filter(|(_, job)| job.is_removal == is_removal && job.due <= now + GATHERING);
        Some(Batch { machines: near.map(|(machine, _)| machine.clone()).take(MACHINES_PER_CALL).collect(), is_removal })
    }

    /// Gives the machines for which that was still the job.
    pub fn on_success(&mut self, mut batch: Batch) -> Vec<Machine> {
        self.forbidden_in_a_row = 0;
        batch.machines.retain(|machine| self.wants(machine, batch.is_removal));
        batch.machines.iter().for_each(|machine| self.drop_job(machine));
        batch.machines
    }

    pub fn on_refusal(&mut self, mut batch: Batch, refusal: &Refusal, context: &mut Context<'_>) -> Vec<Failed> {
        let is_removal = batch.is_removal;
        if batch.machines.len() > 1 && refusal.kind != RefusalKind::Outage {
            let machines = batch.machines.split_off(batch.machines.len() / 2);
            self.halves.push_front(Batch { machines, is_removal });
            self.halves.push_front(batch);
            return Vec::new();
        }
        self.forbidden_in_a_row += usize::from(refusal.kind == RefusalKind::Forbidden);
        if refusal.kind == RefusalKind::Outage || self.forbidden_in_a_row >= FORBIDDEN_TO_GIVE_UP {
            batch.machines.extend(self.halves.drain(..).flat_map(|half| half.machines));
        }
        // One draw serves all, so that they come back as one batch.
        let seed = context.random.u64(..);
        let put_off = |machine: Machine| {
            let job = self.jobs.get_mut(&machine).filter(|job| job.is_removal == is_removal)?;
            job.due = context.now.instant + job.retries.next_delay_with(&mut fastrand::Rng::with_seed(seed));
            job.tries += 1;
            Some(Failed { machine, tries: job.tries })
        };
        batch.machines.into_iter().filter_map(put_off).collect()
    }
}
