//! What is known, and has been said, of each Node that is not Ready or that still has the shutdown taint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::{Answer, RepeatFilter};
use mooring_k8s::NodeRecord;
use mooring_k8s::events::{Severity, Subject};

use super::evidence::{Absence, Proof};
use crate::action::Reasons;
use crate::controller::Context;
use crate::machines::ExistenceCheck;

/// The stock controller's name as a source of Events.
const COMPONENT: &str = "cloud-node-lifecycle-controller";

pub(super) struct Cases {
    deletion_delay: Duration,
    /// By UID, so that a Node that is created again under the same name starts afresh.
    by_uid: BTreeMap<Box<str>, Case>,
}

pub(super) struct Case {
    subject: Subject,
    absence: Option<Absence>,
    /// Its machine is not found, but the credentials may not see the cluster.
    pub is_held: bool,
    /// A census found no machine in the region that its label names.
    pub is_elsewhere: bool,
    /// The resourceVersion that our last successful write replaced.
    pub replaced_version: Option<Box<str>>,
    said: RepeatFilter,
}

impl Cases {
    pub fn new(deletion_delay: Duration) -> Self {
        Self { deletion_delay, by_uid: BTreeMap::new() }
    }

    pub fn clear(&mut self) {
        self.by_uid.clear();
    }

    pub fn count(&self) -> usize {
        self.by_uid.len()
    }

    pub fn count_held(&self) -> usize {
        self.by_uid.values().filter(|case| case.is_held).count()
    }

    pub fn release_held(&mut self) {
        self.by_uid.values_mut().for_each(|case| case.is_held = false);
    }

    /// The Node's case, which is opened if it has none.
    pub fn of(&mut self, node: &NodeRecord) -> &mut Case {
        self.by_uid.entry(node.uid.clone()).or_insert_with(|| Case::new(node))
    }

    /// Leaves exactly these Nodes with a case. Of those that are Ready again, the evidence is dropped.
    pub fn keep_only(&mut self, nodes: &[Arc<NodeRecord>], context: &mut Context<'_>) {
        let kept: BTreeSet<&str> = nodes.iter().map(|node| &*node.uid).collect();
        for (_, closed) in self.by_uid.extract_if(.., |uid, _| !kept.contains(&**uid)) {
            if !closed.said.is_empty() {
                context.end_warnings(closed.subject, Reasons::All);
            }
        }
        for node in nodes {
            let case = self.of(node);
            if node.ready {
                *case =
                    Case { said: case.said.clone(), replaced_version: case.replaced_version.take(), ..Case::new(node) };
            }
        }
    }

    /// Adds each answer to its Node's case, if it has one.
    pub fn add_evidence(&mut self, check: &ExistenceCheck, context: &mut Context<'_>) {
        for (node, answer) in &check.answers {
            let Some(case) = self.by_uid.get_mut(&node.uid) else { continue };
            // Without a providerID a machine may be known only by a name, and a name that is not found proves nothing.
            let only_name_is_missing = node.provider_id.is_none() && *answer == Answer::NotFound;
            case.absence = if only_name_is_missing || node.ready {
                None
            } else {
                Absence::after(case.absence, answer, &check.during)
            };
            if case.is_held && matches!(answer, Answer::Found(_)) {
                case.is_held = false;
                case.said.clear();
                context.end_warnings(case.subject.clone(), Reasons::All);
            }
        }
    }

    /// Whether the watch has yet to show what we did to this state of the Node. Acting on it would repeat the write.
    pub fn is_outdated(&self, node: &NodeRecord) -> bool {
        self.by_uid.get(&node.uid).is_some_and(|case| case.replaced_version.as_ref() == Some(&node.resource_version))
    }

    /// What the reads so far prove about the absence of the Node's machine.
    pub fn proof(&self, node: &NodeRecord) -> Option<Proof> {
        self.by_uid.get(&node.uid)?.absence?.proof(self.deletion_delay)
    }
}

impl Case {
    fn new(node: &NodeRecord) -> Self {
        Self {
            subject: Subject::node(COMPONENT, node),
            absence: None,
            is_held: false,
            is_elsewhere: false,
            replaced_version: None,
            said: RepeatFilter::default(),
        }
    }

    pub fn record_once(
        &mut self,
        severity: Severity,
        reason: &'static str,
        message: String,
        context: &mut Context<'_>,
    ) {
        if self.said.is_change(reason) {
            context.record(self.subject.clone(), severity, reason, message);
        }
    }

    pub fn log_once(&mut self, topic: &'static str, message: &str) {
        if self.said.is_change(topic) {
            tracing::info!(kind = "Node", name = &*self.subject.name, "{message}");
        }
    }
}
