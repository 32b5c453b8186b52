//! The picture of the cloud, with how old each piece of it is.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::change::{Made, Write};
use crate::effect;
use crate::model::{Cloud, Inventory};
use crate::read::{Part, Reading};

/// How long after a write a read may still miss it.
pub(crate) const LAG: Duration = Duration::from_secs(10);
/// How long a write whose answer was lost may still land.
const LANDING_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct State {
    pub cloud: Cloud,
    /// When the reads for the inventory began.
    pub inventory_time: Option<Instant>,
    /// An inventory from before this time has proved wrong.
    pub outdated_at: Option<Instant>,
    /// When the first inventory was asked for.
    pub first_read: Option<Instant>,
    pub instance_times: HashMap<Arc<str>, Instant>,
    /// By the load balancer's name.
    pub memories: HashMap<String, Memory>,
    /// Our own recent writes, oldest first.
    journal: VecDeque<Written>,
    /// When each read that is under way began.
    pub reads_under_way: Vec<Instant>,
}

/// What is remembered about one Service. A new leader starts without it.
#[derive(Default)]
pub(crate) struct Memory {
    /// When each part was read, by its kind and key. `None` if what was read has proved wrong.
    pub part_times: HashMap<(Part, String), Option<Instant>>,
    /// Until then, a write of unknown result may still land.
    pub in_doubt_until: Option<Instant>,
    pub last_write: Option<Instant>,
    /// As in the annotation, which a Service that is gone can no longer take.
    pub loose_parts: BTreeSet<String>,
    /// What the last plan could not find. Only something new is worth a fresh look.
    pub not_found: Option<String>,
    /// By the change's summary.
    pub postponed: HashMap<String, Postponement>,
}

pub(crate) struct Postponement {
    pub until: Instant,
    /// The failure to report meanwhile.
    pub failure: Option<String>,
}

struct Written {
    time: Instant,
    balancer: String,
    write: Write,
    made: Made,
}

impl State {
    pub fn memory(&mut self, balancer: &str) -> &mut Memory {
        self.memories.entry(balancer.to_owned()).or_default()
    }

    pub fn has_inventory_from(&self, earliest: Option<Instant>) -> bool {
        self.inventory_time.is_some() && self.inventory_time >= earliest && self.inventory_time >= self.outdated_at
    }

    pub fn record(&mut self, balancer: &str, write: Write, made: Made) {
        let time = Instant::now();
        effect::apply(&mut self.cloud, balancer, &write, &made);
        self.memory(balancer).last_write = Some(time);
        self.journal.push_back(Written { time, balancer: balancer.to_owned(), write, made });
        self.trim_journal();
    }

    /// A write has shown that the picture is wrong, or has left it unknown.
    pub fn distrust(&mut self, balancer: &str, may_still_land: bool) {
        self.outdated_at = Some(Instant::now());
        let memory = self.memory(balancer);
        memory.part_times.values_mut().for_each(|time| *time = None);
        if may_still_land {
            memory.in_doubt_until = Some(Instant::now() + LANDING_TIME);
        }
    }

    pub fn store_inventory(&mut self, inventory: Inventory, began: Instant) {
        self.cloud.inventory = inventory;
        self.inventory_time = Some(began);
        self.replay(began, |_| true);
        self.cloud.forget_deleted();
        self.trim_journal();
    }

    pub fn store_part(&mut self, balancer: &str, key: &str, reading: Reading, began: Instant) {
        reading.store(key.to_owned(), &mut self.cloud);
        // Services share rules, so one Service's writes to those must not be repeated without the others'.
        self.replay(began, |written| written.balancer == balancer && !matches!(written.write, Write::Group(_)));
    }

    /// Lays over the picture the writes that a read which began at this time may have missed.
    fn replay(&mut self, began: Instant, is_wanted: impl Fn(&Written) -> bool) {
        for written in self.journal.iter().filter(|written| written.time + LAG > began && is_wanted(written)) {
            effect::apply(&mut self.cloud, &written.balancer, &written.write, &written.made);
        }
    }

    fn trim_journal(&mut self) {
        let oldest_read = self.reads_under_way.iter().copied().min().unwrap_or_else(Instant::now);
        while self.journal.front().is_some_and(|written| written.time + LAG <= oldest_read) {
            self.journal.pop_front();
        }
    }
}

impl Memory {
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt_until.is_some_and(|until| Instant::now() < until)
    }
}
