//! The Nodes and their machines, kept once for all Services.
//!
//! What needs no cloud, such as a Node's deletion or exclusion, is published whether or not the cloud answers. A Node
//! whose new addresses await a read of its machine is published with its old ones meanwhile.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::Backoff;
use mooring_cloud::load_balancer::{Backend, Wiring};
use mooring_core::NodeAddress;
use mooring_k8s::NodeRecord;

use super::backend::{accounts_for, backend_of, exclusion, ips_on, wiring_of, without_pod_addresses};
use crate::cache::Cache;
use crate::controller::Context;
use crate::machines::{Batch, Lane, identity};

/// Nodes come and go in bursts, and each change of members locks a load balancer for seconds.
const GATHERING_TIME: Duration = Duration::from_millis(300);
const FIRST_RETRY: Duration = Duration::from_secs(4);

/// What the workers plan with.
pub(super) struct Backends {
    /// In order of name.
    pub list: Arc<[Backend]>,
    pub revision: Revision,
}

/// Labels are counted apart, since most Services do not read them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Revision {
    pub nodes: u64,
    pub labels: u64,
}

pub(super) struct BackendTracker {
    nodes: BTreeMap<Arc<str>, Entry>,
    /// `None` until every Node's machine has been asked about, since a Node that is left out loses its members.
    published: Option<Backends>,
    publish_at: Option<Instant>,
    labels_changed: bool,
    retries: Backoff,
    retry_at: Option<Instant>,
}

struct Entry {
    latest: Arc<NodeRecord>,
    /// `None` until the first answer about its machine.
    known: Option<Known>,
    /// Since when `latest` has had ids or addresses that `known` does not account for.
    stale_since: Option<Instant>,
}

struct Known {
    wiring: Wiring,
    /// The latest state of the Node that the wiring accounts for.
    node: Arc<NodeRecord>,
}

impl BackendTracker {
    pub fn start(resync: Duration, context: &mut Context<'_>) -> Self {
        let nodes = context.cache.all_nodes().map(|node| (node.name.clone(), Entry::new(node)));
        let mut tracker = Self {
            nodes: nodes.collect(),
            published: None,
            publish_at: None,
            labels_changed: false,
            retries: Backoff::new(FIRST_RETRY, resync),
            retry_at: None,
        };
        tracker.read_all(context);
        tracker
    }

    pub fn published(&self) -> Option<&Backends> {
        self.published.as_ref()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.publish_at.into_iter().chain(self.retry_at).min()
    }

    pub fn read_all(&mut self, context: &mut Context<'_>) {
        self.nodes.values_mut().for_each(|entry| entry.read(Lane::Refresh, context));
        self.publish_soon(context.now.instant);
    }

    pub fn on_node(&mut self, node: &Arc<NodeRecord>, context: &mut Context<'_>) {
        let now = context.now.instant;
        let Some(entry) = self.nodes.get_mut(&node.name) else {
            self.nodes.entry(node.name.clone()).or_insert(Entry::new(node)).read(Lane::Fresh, context);
            return self.publish_soon(now);
        };
        let old = std::mem::replace(&mut entry.latest, node.clone());
        // New addresses on the Node are a sign of new addresses on the machine.
        let may_be_rewired = identity(&old) != identity(node) || old.addresses != node.addresses;
        if may_be_rewired && !entry.is_accounted_for(context.cache) {
            entry.stale_since = Some(now);
            entry.read(Lane::Fresh, context);
        } else if let Some(known) = &mut entry.known
            && entry.stale_since.is_none()
        {
            known.node = node.clone();
        }
        if old.labels != node.labels {
            self.labels_changed = true;
        }
        let changed_standing = old.is_initialised() != node.is_initialised() || exclusion(&old) != exclusion(node);
        if may_be_rewired || changed_standing || self.labels_changed {
            self.publish_soon(now);
        }
    }

    pub fn on_node_deleted(&mut self, name: &str, now: Instant) {
        self.nodes.remove(name);
        self.publish_soon(now);
    }

    pub fn on_readings(&mut self, batch: &Batch, context: &mut Context<'_>) {
        for reading in &batch.readings {
            let Some(entry) = self.nodes.get_mut(&reading.node) else { continue };
            let is_outdated = entry.stale_since.is_some_and(|since| batch.began < since);
            let wiring =
                if context.cache.is_in_cloud(&entry.latest) { wiring_of(&reading.state) } else { Wiring::Foreign };
            let in_use = entry.ips_in_use(context.cache);
            let wiring = without_pod_addresses(wiring, |ip| in_use.contains(&ip));
            if is_unknown(&wiring) && self.retry_at.is_none() {
                self.retry_at = Some(context.now.instant + self.retries.next_delay_with(context.random));
            }
            if !is_outdated && entry.set_wiring(wiring) {
                self.publish_soon(context.now.instant);
            }
        }
    }

    /// One read that hangs at the start must not keep every Service waiting.
    pub fn on_silence(&mut self, names: &[Arc<str>], now: Instant) {
        for name in names {
            if let Some(entry) = self.nodes.get_mut(name)
                && entry.known.is_none()
            {
                entry.set_wiring(Wiring::Unknown("the cloud is slow to answer, or does not".into()));
                self.retry_at.get_or_insert(now);
                self.publish_soon(now);
            }
        }
    }

    /// Returns whether it has published a new list.
    pub fn tick(&mut self, context: &mut Context<'_>) -> bool {
        let now = context.now.instant;
        if self.retry_at.take_if(|time| *time <= now).is_some() {
            self.retry_unknown(context);
        }
        let is_due = self.publish_at.take_if(|time| *time <= now).is_some();
        is_due && self.publish(context.cache)
    }

    fn retry_unknown(&mut self, context: &mut Context<'_>) {
        let mut any_unknown = false;
        for entry in self.nodes.values_mut() {
            if entry.known.as_ref().is_some_and(|known| is_unknown(&known.wiring)) {
                any_unknown = true;
                entry.read(Lane::Retry, context);
            }
        }
        if any_unknown {
            self.retry_at = Some(context.now.instant + self.retries.next_delay_with(context.random));
            self.publish_soon(context.now.instant);
        } else {
            self.retries.reset();
        }
    }

    pub fn publish_soon(&mut self, now: Instant) {
        // The first list changes no member by itself, so there is nothing to gather for.
        let delay = if self.published.is_some() { GATHERING_TIME } else { Duration::ZERO };
        self.publish_at.get_or_insert(now + delay);
    }

    fn publish(&mut self, cache: &Cache) -> bool {
        if self.published.is_none() && self.nodes.values().any(|entry| entry.known.is_none()) {
            return false;
        }
        let list: Arc<[Backend]> = self.nodes.values().filter_map(|entry| entry.backend(cache)).collect();
        let mut revision = Revision::default();
        if let Some(old) = &self.published {
            revision.nodes = old.revision.nodes + u64::from(!is_same_list(&old.list, &list));
            revision.labels = old.revision.labels + u64::from(self.labels_changed);
        }
        self.labels_changed = false;
        self.published = Some(Backends { list, revision });
        true
    }
}

impl Entry {
    fn new(node: &Arc<NodeRecord>) -> Self {
        Self { latest: node.clone(), known: None, stale_since: None }
    }

    fn read(&mut self, lane: Lane, context: &mut Context<'_>) {
        if context.cache.is_in_cloud(&self.latest) {
            context.read_machine(&self.latest.name, lane);
        } else {
            self.set_wiring(Wiring::Foreign);
        }
    }

    /// Those that a member may have: the Node's, and any that it had earlier.
    fn ips_in_use(&self, cache: &Cache) -> Vec<IpAddr> {
        let supposed = cache.dry_run_addresses.get(&self.latest.name).into_iter().flatten();
        let published = self.latest.addresses.iter().chain(supposed).filter_map(NodeAddress::ip);
        published.chain(self.known.iter().flat_map(|known| ips_on(&known.wiring))).collect()
    }

    /// This holds when the node controller has just written what a read showed us too, so a join costs one read.
    fn is_accounted_for(&self, cache: &Cache) -> bool {
        let has_its_addresses = self.known.as_ref().is_some_and(|known| accounts_for(&known.wiring, &self.latest));
        has_its_addresses && self.stale_since.is_none() && cache.is_in_cloud(&self.latest)
    }

    /// Returns whether that may change the Node's backend.
    fn set_wiring(&mut self, wiring: Wiring) -> bool {
        let was_stale = self.stale_since.take().is_some();
        match &mut self.known {
            // One outage is one change, however its errors are worded.
            Some(known) if known.wiring == wiring || (is_unknown(&known.wiring) && is_unknown(&wiring)) => {
                known.node = self.latest.clone();
                was_stale
            }
            _ => {
                self.known = Some(Known { wiring, node: self.latest.clone() });
                true
            }
        }
    }

    fn backend(&self, cache: &Cache) -> Option<Backend> {
        let known = self.known.as_ref()?;
        let mut backend = backend_of(&self.latest, known.wiring.clone());
        if self.stale_since.is_some() {
            backend.addresses = known.node.addresses.to_vec();
            backend.initialised = known.node.is_initialised();
        }
        if let Some(addresses) = cache.dry_run_addresses.get(&backend.name) {
            backend.addresses = addresses.clone();
            backend.initialised = true;
        }
        Some(backend)
    }
}

fn is_unknown(wiring: &Wiring) -> bool {
    matches!(wiring, Wiring::Unknown(_))
}

/// Labels are not compared.
fn is_same_list(old: &[Backend], new: &[Backend]) -> bool {
    old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same_backend(old, new))
}

fn is_same_backend(old: &Backend, new: &Backend) -> bool {
    old.name == new.name
        && old.provider_id == new.provider_id
        && old.initialised == new.initialised
        && old.excluded == new.excluded
        && old.addresses == new.addresses
        && old.wiring == new.wiring
}
