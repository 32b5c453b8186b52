//! The step function: which machines need a call, and which Nodes the label.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use md5::{Digest, Md5};
use mooring_cloud::tags::{TagWrite, Tags};
use mooring_cloud::{Refusal, RefusalKind, RepeatFilter};
use mooring_core::Labels;
use mooring_k8s::NodeRecord;
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::leader::Health;
use serde_json::json;

use super::calls::{Batch, Calls, Failed, Machine};
use crate::action::{Account, CloudWrite, Patch, Reasons, Reply, Request, RequestId};
use crate::controller::{Context, Controller, Event};
use crate::node_patches::NodePatches;
use crate::settings::TagSettings;

pub(super) const LABEL: &str = "k8s.io/cloud-provider-aws";
const COMPONENT: &str = "tagging-controller";
/// As often as the stock controller tries. The machine is most likely on its way out.
const MOST_REMOVAL_TRIES: u32 = 10;

pub(crate) struct TaggingController {
    tags: Arc<Tags>,
    label_value: String,
    gap_between_calls: Duration,
    /// The machine of each Node that is ours.
    machines: BTreeMap<Arc<str>, Machine>,
    /// The Nodes whose machines have been given the tags, and that do not show the label yet.
    unlabelled: BTreeSet<Arc<str>>,
    /// The Nodes whose machines cannot be tagged, each with the Warning that it was given.
    failing: BTreeMap<Arc<str>, String>,
    calls: Calls,
    call: Option<(RequestId, Batch)>,
    next_call_at: Instant,
    patches: NodePatches,
    logged_removals: RepeatFilter,
}

impl Controller for TaggingController {
    fn account(&self) -> Account {
        "tagging-controller"
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>) {
        match event {
            Event::CloudConnected => {
                context.cache.all_nodes().for_each(|node| self.follow(node, context));
                self.calls.retry_all(context.now.instant);
            }
            Event::NodeChanged { node, .. } => self.follow(node, context),
            Event::NodeDeleted(name) => self.on_node_deleted(name, context),
            Event::Reply(id, Reply::CloudWritten(result)) => {
                if let Some((_, batch)) = self.call.take_if(|(awaited, _)| *awaited == id) {
                    self.on_written(batch, result, context);
                }
            }
            Event::Reply(id, reply) => self.patches.on_reply(id, reply, context),
            Event::Tick => self.tick(context),
            _ => {}
        }
    }

    fn describe(&self, health: &mut Health) {
        health.nodes_untagged = self.failing_count();
    }
}

/// The stock controller's, so that neither tags a machine again after the other.
pub(super) fn label_value(tags: &Tags) -> String {
    let mut items: Vec<String> = tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
    items.sort_unstable();
    hex::encode(Md5::digest(items.join(",")))
}

impl TaggingController {
    pub fn new(settings: TagSettings, now: Instant) -> Self {
        Self {
            label_value: label_value(&settings.tags),
            tags: Arc::new(settings.tags),
            gap_between_calls: settings.gap_between_calls,
            machines: BTreeMap::new(),
            unlabelled: BTreeSet::new(),
            failing: BTreeMap::new(),
            calls: Calls::default(),
            call: None,
            next_call_at: now,
            patches: NodePatches::new("The label that records the Node's tags"),
            logged_removals: RepeatFilter::default(),
        }
    }

    fn follow(&mut self, node: &NodeRecord, context: &Context<'_>) {
        self.patches.on_node(&node.name);
        let Some(provider_id) = node.provider_id.as_deref().filter(|_| context.cache.is_ours(node)) else {
            if let Some(machine) = self.forget(&node.name) {
                self.calls.drop_job(&machine);
            }
            return;
        };
        let is_new = !self.machines.contains_key(&node.name);
        let machine = self.machines.entry(node.name.clone()).or_insert_with(|| provider_id.into()).clone();
        // A Node that is restored brings its label along, and its machine may have lost the tags meanwhile.
        let is_being_untagged = is_new && self.calls.wants(&machine, true);
        if node.labels.get(LABEL) == Some(&self.label_value) && !is_being_untagged {
            self.unlabelled.remove(&node.name);
        } else if !self.unlabelled.contains(&node.name) {
            self.calls.want(&machine, false, context.now.instant);
        }
    }

    fn on_node_deleted(&mut self, name: &Arc<str>, context: &Context<'_>) {
        let Some(machine) = self.forget(name) else { return };
        if !self.machines.values().any(|other| *other == machine) {
            self.calls.want(&machine, true, context.now.instant);
        }
    }

    fn forget(&mut self, name: &Arc<str>) -> Option<Machine> {
        self.unlabelled.remove(name);
        self.failing.remove(name);
        self.patches.forget(name);
        self.machines.remove(name)
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        let now = context.now.instant;
        if self.call.is_none()
            && self.next_call_at <= now
            && let Some(batch) = self.calls.next_batch(now)
        {
            self.send(batch, context);
        }
        let next_call = self.calls.next_due(now).filter(|_| self.call.is_none());
        context.wake_at(next_call.map(|due| due.max(self.next_call_at)));
        while let Some(node) = self.patches.next(context) {
            if self.unlabelled.contains(&node.name) {
                let patch = json!({"metadata": {"labels": {LABEL: self.label_value}}});
                self.patches.send(&node, Patch::Object(patch), context);
            }
        }
        context.metrics.nodes_untagged.set(self.failing_count());
    }

    fn send(&mut self, batch: Batch, context: &mut Context<'_>) {
        if context.cache.is_dry_run {
            let verb = if batch.is_removal { "take the tags off" } else { "tag" };
            batch.machines.iter().for_each(|machine| tracing::info!("Dry run: would {verb} {machine}"));
            return self.on_success(batch, context);
        }
        self.next_call_at = context.now.instant + self.gap_between_calls;
        let write =
            TagWrite { provider_ids: batch.machines.clone(), tags: self.tags.clone(), is_removal: batch.is_removal };
        self.call = Some((context.request(Request::WriteCloud(CloudWrite::Tags(write))), batch));
    }

    fn on_written(&mut self, batch: Batch, result: Result<(), Refusal>, context: &mut Context<'_>) {
        let is_removal = batch.is_removal;
        let Err(refusal) = result else {
            tracing::info!(
                machines = batch.machines.len(),
                "{}",
                if is_removal { "Removed tags" } else { "Added tags" }
            );
            return self.on_success(batch, context);
        };
        let failed = self.calls.on_refusal(batch, &refusal, context);
        if is_removal {
            self.on_removal_failed(&failed, &refusal);
        } else {
            self.on_tagging_failed(&failed, &refusal, context);
        }
    }

    fn on_success(&mut self, batch: Batch, context: &mut Context<'_>) {
        let is_removal = batch.is_removal;
        let machines = self.calls.on_success(batch);
        if is_removal {
            return;
        }
        for node in self.nodes_on(machines.iter(), context) {
            if self.failing.remove(&node.name).is_some() {
                context.end_warnings(Subject::node(COMPONENT, &node), Reasons::All);
            }
            self.unlabelled.insert(node.name.clone());
            if !context.cache.is_dry_run {
                self.patches.queue(&node.name);
            }
        }
    }

    fn on_tagging_failed(&mut self, failed: &[Failed], refusal: &Refusal, context: &mut Context<'_>) {
        // A new instance is unknown to some of EC2's servers for a moment.
        let may_pass = matches!(refusal.kind, RefusalKind::Outdated | RefusalKind::Outage);
        let lasting = failed.iter().filter(|failed| !may_pass || failed.tries > 2).map(|failed| &failed.machine);
        let message = format!("The machine cannot be tagged: {}", refusal.message);
        for node in self.nodes_on(lasting, context) {
            if self.failing.insert(node.name.clone(), message.clone()).as_ref() != Some(&message) {
                context.record(
                    Subject::node(COMPONENT, &node),
                    Severity::Warning,
                    "FailedToTagInstance",
                    message.clone(),
                );
            }
        }
    }

    /// There is no Node left to warn. The stock controller's IAM policy lacks the right, so that is not retried.
    fn on_removal_failed(&mut self, failed: &[Failed], refusal: &Refusal) {
        let is_final = |failed: &&Failed| refusal.kind != RefusalKind::Outage || failed.tries >= MOST_REMOVAL_TRIES;
        for failed in failed.iter().filter(is_final) {
            self.calls.drop_job(&failed.machine);
            let is_gone = refusal.kind == RefusalKind::Outdated;
            if !is_gone && self.logged_removals.is_new(std::mem::discriminant(&refusal.kind)) {
                tracing::warn!("The machines of deleted Nodes keep their tags: {}", refusal.message);
            }
        }
    }

    fn nodes_on<'a>(&self, machines: impl Iterator<Item = &'a Machine>, context: &Context<'_>) -> Vec<Arc<NodeRecord>> {
        let machines: BTreeSet<&Machine> = machines.collect();
        let names = self.machines.iter().filter(|(_, machine)| machines.contains(machine)).map(|(name, _)| name);
        names.filter_map(|name| context.cache.node(name).cloned()).collect()
    }

    fn failing_count(&self) -> i64 {
        self.failing.len().try_into().unwrap_or(i64::MAX)
    }
}
