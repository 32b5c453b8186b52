//! The lifecycle controller: taints the Nodes of stopped machines, and deletes those of machines that are no more.
//!
//! Each pass reads the machines of all Nodes that are not Ready in one batch. [`evidence`] says what the answers prove.

mod evidence;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use evidence::{Absence, Census, Doubt, Proof};
use futures::StreamExt;
use mooring_cloud::{Answer, Need, Provider};
use tokio::time::{Instant, MissedTickBehavior};
use write::{Action, SHUTDOWN_TAINT, Words};

use crate::region::{LocalRegions, describe_other_region};
use crate::run::Shared;
use crate::{ApiError, NodeRecord};
use mooring_k8s::events::{Severity, Subject};

/// The stock controller's name as a source of Events.
const COMPONENT: &str = "cloud-node-lifecycle-controller";
/// A cloud may not show a new machine for a while, and its Node is not Ready at first.
const YOUTH: Duration = Duration::from_secs(600);
const CONCURRENT_WRITES: usize = 16;
/// A census reads every machine, so one that ended in doubt is not repeated at each pass.
const PASSES_BETWEEN_DOUBTS: u32 = 6;

pub struct LifecycleSettings {
    pub period: Duration,
    /// How long a machine must stay not found.
    pub deletion_delay: Duration,
}

struct Controller {
    shared: Shared,
    settings: LifecycleSettings,
    regions: LocalRegions,
    /// By UID, so that a Node that is re-created under the same name starts afresh.
    cases: HashMap<Box<str>, Case>,
    next_census: Instant,
}

/// What is known of a Node that is not Ready, or that still has the shutdown taint.
#[derive(Default)]
struct Case {
    absence: Option<Absence>,
    held: bool,
    /// A census found no machine in the region that its label names.
    is_elsewhere: bool,
    /// The watch may show that only after the next pass.
    is_deleted: bool,
    /// The reason of what was last said about it, so that nothing is repeated.
    said: Option<&'static str>,
}

type Todo = Vec<(Arc<NodeRecord>, Action)>;

pub(crate) async fn run(shared: Shared, settings: LifecycleSettings, regions: LocalRegions) {
    shared.store.listed().await;
    let mut cloud = shared.cloud.clone();
    let mut passes = tokio::time::interval(settings.period);
    passes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut controller = Controller { shared, settings, regions, cases: HashMap::new(), next_census: Instant::now() };
    loop {
        passes.tick().await;
        let provider = {
            let cloud = cloud.borrow_and_update();
            if cloud.has_changed() {
                // What other credentials failed to see proves nothing about these.
                controller.cases.clear();
                controller.next_census = Instant::now();
            }
            cloud.provider.clone()
        };
        controller.pass(&provider).await;
    }
}

impl Controller {
    async fn pass(&mut self, provider: &Arc<dyn Provider>) {
        let (recovered, suspects): (Vec<_>, Vec<_>) = self
            .our_nodes(|node| if node.ready { node.has_taint(SHUTDOWN_TAINT) } else { is_suspect(node) })
            .into_iter()
            .partition(|node| node.ready);
        let mut earlier = std::mem::take(&mut self.cases);
        for node in &recovered {
            let said = earlier.remove(&node.uid).and_then(|case| case.said);
            self.cases.insert(node.uid.clone(), Case { said, ..Case::default() });
        }
        self.cases
            .extend(suspects.iter().map(|node| (node.uid.clone(), earlier.remove(&node.uid).unwrap_or_default())));
        for (uid, _) in earlier.into_iter().filter(|(_, case)| case.said.is_some()) {
            self.shared.events.end_warnings(COMPONENT, &uid, |_| true);
        }
        // First, since it needs no cloud and must not wait for one that hangs.
        self.apply(recovered.into_iter().map(|node| (node, Action::Untaint)).collect()).await;

        let (mut todo, mut unproven) = (Todo::new(), Vec::new());
        for (node, answer) in self.read(provider, suspects).await {
            match (answer, self.proof(&node)) {
                (Answer::Found(machine), _) if self.regions.is_namesake(provider, &node, &machine) => {}
                (Answer::Found(machine), _) if machine.stopped && !node.has_taint(SHUTDOWN_TAINT) => {
                    todo.push((node, Action::Taint));
                }
                (_, None) => {}
                _ if self.cases.get(&node.uid).is_some_and(|case| case.is_deleted) => {}
                (_, Some(_)) if !provider.allows_deletion() => {
                    self.log_once(&node, "Kept", "The machine is missing, but this provider is set to delete no Node");
                }
                (_, Some(Proof::Gone)) => todo.push((node, Action::Delete(Proof::Gone))),
                (_, Some(Proof::NotFound)) if self.is_known_to_be_elsewhere(provider, &node) => {}
                (_, Some(Proof::NotFound)) => unproven.push(node),
            }
        }
        self.apply(todo).await;
        if !unproven.is_empty() && self.next_census <= Instant::now() {
            self.delete_if_the_cluster_is_seen(provider, unproven).await;
        }
        let held = self.cases.values().filter(|case| case.held).count();
        self.shared.metrics.held_deletions.set(held.try_into().unwrap_or(i64::MAX));
        if !self.cases.is_empty() {
            tracing::debug!(nodes = self.cases.len(), held, "Checked the Nodes that are not Ready");
        }
    }

    fn our_nodes(&self, wanted: impl Fn(&NodeRecord) -> bool) -> Vec<Arc<NodeRecord>> {
        let mut nodes = self.shared.store.snapshot();
        nodes.retain(|node| !node.deleting && wanted(node) && self.shared.is_ours(node));
        nodes
    }

    /// Reads the machines, and adds the answers to the open cases.
    async fn read(
        &mut self,
        provider: &Arc<dyn Provider>,
        nodes: Vec<Arc<NodeRecord>>,
    ) -> Vec<(Arc<NodeRecord>, Answer)> {
        if nodes.is_empty() {
            return Vec::new();
        }
        let queries: Vec<_> =
            nodes.iter().map(|node| mooring_cloud::NodeQuery { wants_labels: false, ..node.query() }).collect();
        let began = Instant::now();
        let answers = provider.lookup(&queries, Need::Existence).await;
        let read = began..Instant::now();
        for (node, answer) in nodes.iter().zip(&answers) {
            if let Answer::Found(machine) = answer {
                self.regions.learn(provider, node, machine);
            }
            let Some(case) = self.cases.get_mut(&node.uid) else { continue };
            // Without a providerID a machine may be known only by a name, and a name that is not found proves nothing.
            let is_evidence = node.provider_id.is_some() || *answer != Answer::NotFound;
            case.absence = Absence::after(case.absence, answer, &read).filter(|_| is_evidence && !node.ready);
            if matches!(answer, Answer::Found(_)) && std::mem::take(&mut case.held) {
                case.said = None;
                self.shared.events.end_warnings(COMPONENT, &node.uid, |_| true);
            }
        }
        nodes.into_iter().zip(answers).collect()
    }

    fn proof(&self, node: &NodeRecord) -> Option<Proof> {
        self.cases.get(&node.uid)?.absence?.proof(self.settings.deletion_delay)
    }

    /// Such a Node may stay NotReady for long, and must not cost a census at each pass.
    fn is_known_to_be_elsewhere(&self, provider: &Arc<dyn Provider>, node: &NodeRecord) -> bool {
        self.cases.get(&node.uid).is_some_and(|case| case.is_elsewhere) && self.regions.is_elsewhere(provider, node)
    }

    /// Credentials for the wrong project or region miss a machine exactly as the right ones miss a deleted one.
    async fn delete_if_the_cluster_is_seen(
        &mut self,
        provider: &Arc<dyn Provider>,
        mut unproven: Vec<Arc<NodeRecord>>,
    ) {
        let witnesses = self.our_nodes(|node| node.provider_id.is_some());
        let answers = self.read(provider, witnesses).await;
        let of_cluster: Census = answers.iter().map(|(node, answer)| (node.ready, answer)).collect();
        let local = answers.iter().filter(|(node, _)| !self.regions.is_elsewhere(provider, node));
        let of_region: Census = local.map(|(node, answer)| (node.ready, answer)).collect();

        unproven.retain(|node| self.proof(node).is_some());
        self.cases.values_mut().for_each(|case| case.held = false);
        let mut proven = Vec::new();
        for node in unproven {
            // A Node with no region label may be in any region of the cluster.
            let census = if node.region().is_some() { &of_region } else { &of_cluster };
            match census.doubt() {
                Some(doubt) => self.hold(&node, doubt),
                None if self.regions.is_elsewhere(provider, &node) => self.leave_to_its_region(&**provider, &node),
                None => proven.push(node),
            }
        }
        // A census is many calls, and sight may have come back between the one that missed and those that saw.
        self.read(provider, proven.clone()).await;
        proven.retain(|node| self.proof(node).is_some());
        self.apply(proven.into_iter().map(|node| (node, Action::Delete(Proof::NotFound))).collect()).await;
    }

    fn leave_to_its_region(&mut self, provider: &dyn Provider, node: &NodeRecord) {
        self.cases.entry(node.uid.clone()).or_default().is_elsewhere = true;
        let message = format!(
            "{}, so the Node is kept although its machine is not found. Fix: keep it out with --node-selector if \
             another controller serves that region. If the machine is really gone, delete the Node by hand",
            describe_other_region(provider, node)
        );
        self.record_once(node, Severity::Warning, "NodeOfAnotherRegion", message);
    }

    fn hold(&mut self, node: &NodeRecord, doubt: Doubt) {
        self.cases.entry(node.uid.clone()).or_default().held = true;
        self.next_census = Instant::now() + self.settings.period * PASSES_BETWEEN_DOUBTS;
        let message = format!(
            "The provider does not find this Node's machine, but {doubt}, so the Node is kept. Fix: check the \
             project, account and region in the cloud config. If the machine is really gone, delete the Node by hand"
        );
        self.record_once(node, Severity::Warning, "NodeDeletionHeld", message);
    }

    async fn apply(&mut self, todo: Todo) {
        if todo.is_empty() {
            return;
        }
        // A read takes time, and each write names the version of the Node that it was decided on.
        let latest: HashMap<_, _> = self.our_nodes(|_| true).into_iter().map(|node| (node.uid.clone(), node)).collect();
        let todo: Todo = todo
            .into_iter()
            .filter_map(|(read, action)| {
                Some((latest.get(&read.uid).filter(|now| is_same_case(&read, now))?.clone(), action))
            })
            .filter(|(node, action)| action.suits(node))
            .collect();
        let cluster = self.shared.cluster.clone();
        let writes = todo.into_iter().map(|(node, action)| action.apply(cluster.clone(), node));
        let mut results = futures::stream::iter(writes.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_WRITES);
        while let Some((node, action, result)) = results.next().await {
            self.report(&node, action, result);
        }
    }

    fn report(&mut self, node: &NodeRecord, action: Action, result: Result<(), ApiError>) {
        let Words { reason, failure, what, why, done } = action.words();
        match result {
            Ok(()) => {
                if matches!(action, Action::Delete(_)) {
                    self.shared.metrics.node_deletions.inc();
                    self.cases.entry(node.uid.clone()).or_default().is_deleted = true;
                }
                self.record_once(node, Severity::Notice, reason, format!("{why}, so {done}"));
            }
            Err(ApiError::DryRun) => self.log_once(node, reason, &format!("Dry run: would {what}. {why}")),
            // The Node changed or went meanwhile, and the next pass looks again.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => self.record_once(node, Severity::Warning, failure, format!("Cannot {what}: {error}")),
        }
    }

    fn record_once(&mut self, node: &NodeRecord, severity: Severity, reason: &'static str, message: String) {
        if self.is_news(node, reason) {
            self.shared.events.record(Subject::node(COMPONENT, node), severity, reason, message);
        }
    }

    fn log_once(&mut self, node: &NodeRecord, topic: &'static str, message: &str) {
        if self.is_news(node, topic) {
            tracing::info!(kind = "Node", name = &*node.name, "{message}");
        }
    }

    fn is_news(&mut self, node: &NodeRecord, topic: &'static str) -> bool {
        self.cases.entry(node.uid.clone()).or_default().said.replace(topic) != Some(topic)
    }
}

fn is_suspect(node: &NodeRecord) -> bool {
    !node.ready && (node.is_initialised() || node.facts().age >= YOUTH)
}

/// Whether what was concluded of a Node as it was read also holds for its latest state.
fn is_same_case(read: &NodeRecord, latest: &NodeRecord) -> bool {
    read.provider_id == latest.provider_id && read.region() == latest.region()
}
