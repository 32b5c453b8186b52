//! One look at the Nodes that are not Ready. It takes one read, or three if a Node is to be deleted on a mere "not found":
//!
//! 1. The machines of the Nodes that are not Ready.
//! 2. A census of every Node's machine, since credentials for the wrong project or region miss a machine exactly as the
//!    right ones miss a deleted one.
//! 3. The missing machines again, since the right credentials may have come back between the first two reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cloud::Answer;
use mooring_k8s::NodeRecord;
use mooring_k8s::events::Severity;

use super::cases::Cases;
use super::change::Change;
use super::evidence::{Census, Doubt, Proof};
use super::writes::WriteQueue;
use crate::action::ReadId;
use crate::cache::Cache;
use crate::controller::Context;
use crate::machines::ExistenceCheck;

/// A cloud may not show a new machine for a while, and its Node is not Ready at first.
const NEW_NODE_GRACE: Duration = Duration::from_secs(600);
/// A census reads every machine, so one that ended in doubt is not repeated at each pass.
const PASSES_BETWEEN_DOUBTS: u32 = 6;

/// What lasts from one pass to the next, and the pass that is under way.
pub(super) struct Passes {
    period: Duration,
    next_census: Instant,
    awaited: Option<AwaitedRead>,
}

struct AwaitedRead {
    id: ReadId,
    stage: Stage,
}

enum Stage {
    NotReadyNodes,
    Census { missing: Vec<Arc<NodeRecord>> },
    LastLook,
}

impl Passes {
    pub fn new(period: Duration, now: Instant) -> Self {
        Self { period, next_census: now, awaited: None }
    }

    pub fn is_under_way(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn start(&mut self, cases: &mut Cases, context: &mut Context<'_>) {
        let now = context.now.wall;
        let is_suspect =
            |node: &NodeRecord| !node.ready && (node.is_initialised() || node.facts_at(now).age >= NEW_NODE_GRACE);
        let mut nodes = our_nodes(context.cache, |node| is_suspect(node) || Change::Untaint.applies_to(node));
        cases.keep_only(&nodes, context);
        nodes.retain(|node| !node.ready);
        self.read_or_end(nodes, Stage::NotReadyNodes, cases, context);
    }

    pub fn on_answers(
        &mut self,
        check: &ExistenceCheck,
        cases: &mut Cases,
        writes: &mut WriteQueue,
        context: &mut Context<'_>,
    ) {
        let Some(read) = self.awaited.take_if(|read| read.id == check.id) else { return };
        cases.add_evidence(check, context);
        match read.stage {
            Stage::NotReadyNodes => {
                let missing = act_on_clear_answers(check, cases, writes, context.cache);
                if missing.is_empty() || context.now.instant < self.next_census {
                    return end(cases, context);
                }
                let witnesses = our_nodes(context.cache, |node| node.provider_id.is_some());
                self.read_or_end(witnesses, Stage::Census { missing }, cases, context);
            }
            Stage::Census { missing } => {
                let undoubted = self.judge_by_census(check, missing, cases, context);
                self.read_or_end(undoubted, Stage::LastLook, cases, context);
            }
            Stage::LastLook => {
                for (node, _) in check.answers.iter().filter(|(node, _)| cases.proof(node).is_some()) {
                    writes.add(node, Change::Delete(Proof::NotFound));
                }
                end(cases, context);
            }
        }
    }

    fn read_or_end(&mut self, nodes: Vec<Arc<NodeRecord>>, stage: Stage, cases: &Cases, context: &mut Context<'_>) {
        if nodes.is_empty() {
            end(cases, context);
        } else {
            self.awaited = Some(AwaitedRead { id: context.check_existence(nodes), stage });
        }
    }

    /// Gives those of the missing Nodes whose absence the census leaves in no doubt, and warns of the others.
    fn judge_by_census(
        &mut self,
        census: &ExistenceCheck,
        missing: Vec<Arc<NodeRecord>>,
        cases: &mut Cases,
        context: &mut Context<'_>,
    ) -> Vec<Arc<NodeRecord>> {
        let regions = &context.cache.cloud.regions;
        let of_cluster: Census = census.answers.iter().map(|(node, answer)| (node.ready, answer)).collect();
        let local = census.answers.iter().filter(|(node, _)| !regions.is_elsewhere(node));
        let of_region: Census = local.map(|(node, answer)| (node.ready, answer)).collect();

        cases.release_held();
        let mut undoubted = Vec::new();
        for node in missing {
            if cases.proof(&node).is_none() {
                continue;
            }
            // A Node with no region label may be in any region of the cluster.
            let doubt = if node.region().is_some() { of_region.doubt() } else { of_cluster.doubt() };
            if let Some(doubt) = doubt {
                self.next_census = context.now.instant + self.period * PASSES_BETWEEN_DOUBTS;
                hold(&node, doubt, cases, context);
            } else if regions.is_elsewhere(&node) {
                leave_to_its_region(&node, cases, context);
            } else {
                undoubted.push(node);
            }
        }
        undoubted
    }
}

pub(super) fn our_nodes(cache: &Cache, is_wanted: impl Fn(&NodeRecord) -> bool) -> Vec<Arc<NodeRecord>> {
    cache.all_nodes().filter(|node| !node.deleting && is_wanted(node) && cache.is_ours(node)).cloned().collect()
}

/// Queues what needs no census, and gives the Nodes whose machines have been not found for long enough.
fn act_on_clear_answers(
    check: &ExistenceCheck,
    cases: &mut Cases,
    writes: &mut WriteQueue,
    cache: &Cache,
) -> Vec<Arc<NodeRecord>> {
    let mut missing = Vec::new();
    for (node, answer) in &check.answers {
        if let Answer::Found(machine) = answer {
            if machine.stopped && !cache.cloud.regions.is_namesake(node, machine) {
                writes.add(node, Change::Taint);
            }
            continue;
        }
        let Some(proof) = cases.proof(node) else { continue };
        if writes.has_write_for(node) || cases.is_outdated(node) {
            // Its deletion is under way, and must not cost another census.
            continue;
        }
        let case = cases.of(node);
        // Another region's Node may stay NotReady for long, and must not cost a census at each pass.
        let is_known_to_be_elsewhere = case.is_elsewhere && cache.cloud.regions.is_elsewhere(node);
        match proof {
            _ if !cache.cloud.provider.allows_deletion() => {
                case.log_once("Kept", "The machine is missing, but this provider is set to delete no Node");
            }
            Proof::Gone => writes.add(node, Change::Delete(Proof::Gone)),
            Proof::NotFound if is_known_to_be_elsewhere => {}
            Proof::NotFound => missing.push(node.clone()),
        }
    }
    missing
}

fn hold(node: &NodeRecord, doubt: Doubt, cases: &mut Cases, context: &mut Context<'_>) {
    let message = format!(
        "The provider does not find this Node's machine, but {doubt}, so the Node is kept. Fix: check the \
         project, account and region in the cloud config. If the machine is really gone, delete the Node by hand"
    );
    let case = cases.of(node);
    case.is_held = true;
    case.record_once(Severity::Warning, "NodeDeletionHeld", message, context);
}

fn leave_to_its_region(node: &NodeRecord, cases: &mut Cases, context: &mut Context<'_>) {
    let message = format!(
        "{}, so the Node is kept although its machine is not found. Fix: keep it out with --node-selector if \
         another controller serves that region. If the machine is really gone, delete the Node by hand",
        context.cache.cloud.regions.describe_other_region(node)
    );
    let case = cases.of(node);
    case.is_elsewhere = true;
    case.record_once(Severity::Warning, "NodeOfAnotherRegion", message, context);
}

fn end(cases: &Cases, context: &Context<'_>) {
    let held = cases.count_held();
    context.metrics.held_deletions.set(held.try_into().unwrap_or(i64::MAX));
    if cases.count() > 0 {
        tracing::debug!(nodes = cases.count(), held, "Checked the Nodes that are not Ready");
    }
}
