//! What to write to one Node, and the patches that do it.
//!
//! They are JSON merge patches: the other kinds merge `status.addresses` by type, which damages it.

use std::sync::Arc;
use std::time::Instant;

use mooring_core::{Decision, Machine, NodeAddress, When, Writes, missing_labels, plan_writes};
use mooring_k8s::NodeRecord;
use mooring_k8s::node::moves::{MoveRecord, RECORD_ANNOTATION, REFUSAL_ANNOTATION, REQUEST_ANNOTATION, to_annotation};
use mooring_k8s::node::{LABELS_PENDING_ANNOTATION, UNINITIALISED_TAINT};
use serde_json::{Map, Value, json};

use crate::action::{Patch, Patches};
use crate::machines::PackedMachine;
use crate::time::Now;

const WITHDRAWAL_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/withdrawn-write";

/// A Node's machine, as one read found it.
pub(super) struct Observation {
    pub machine: Arc<PackedMachine>,
    /// When that read began.
    pub read_at: Instant,
    /// The provider was asked for the labels too.
    pub has_labels: bool,
    /// Writes from this observation that lost a race with another client.
    pub conflicts: u8,
}

/// What a Node is to get now.
pub(super) struct Decided {
    pub decision: Decision,
    /// Set if the decision moves a primary, except in a dry run.
    pub moved: Option<PlannedMove>,
    /// In a dry run, the mode that would guard the decision's move.
    pub guarded_by: Option<When>,
}

pub(super) struct PlannedMove {
    pub record: MoveRecord,
    /// It has had its turn in the rollout. Otherwise it is forced, or made under `when: immediately`.
    pub is_granted: bool,
    /// It carries out the Node's request.
    pub ends_request: bool,
    /// A chosen move is to follow this forced one.
    pub has_sequel: bool,
}

pub(super) struct Update {
    /// The Node as it was planned against.
    pub node: Arc<NodeRecord>,
    /// It is kept so that a lost race can be decided again without another cloud read.
    pub observation: Observation,
    pub decision: Decision,
    pub moved: Option<PlannedMove>,
    guarded_by: Option<When>,
    pub writes: Writes,
    /// Whether the Node is to be marked as lacking labels.
    labels_pending: bool,
}

impl Update {
    /// `machine` is the observation's. `own_labels` are the operator's labels for every new Node.
    pub fn plan(
        node: Arc<NodeRecord>,
        observation: Observation,
        machine: &Machine,
        Decided { decision, moved, guarded_by }: Decided,
        own_labels: &[(String, String)],
        now: Now,
    ) -> Self {
        let mut writes = match decision.addresses() {
            Some(addresses) => plan_writes(&node.facts_at(now.wall), machine, addresses, own_labels),
            None => Writes::default(),
        };
        if node.labels_pending && node.is_initialised() {
            // What the plan copies from the Node's older labels comes before what the cloud says.
            let mut missing = missing_labels(&node.labels, machine);
            missing.retain(|(key, _)| writes.labels.iter().all(|(planned, _)| planned != key));
            writes.labels.extend(missing);
        }
        // Only initialisation can begin the wait for labels.
        let awaits_labels = node.labels_pending || !node.is_initialised();
        let has_all_labels = observation.has_labels && !machine.labels_pending;
        Self {
            node,
            observation,
            decision,
            moved,
            guarded_by,
            writes,
            labels_pending: awaits_labels && !has_all_labels,
        }
    }

    /// What the Node's addresses are to be.
    pub fn addresses(&self) -> &[NodeAddress] {
        self.decision.addresses().unwrap_or_default()
    }

    /// Whether it makes a move that has had its turn in the rollout.
    pub fn is_granted_move(&self) -> bool {
        self.moved.as_ref().is_some_and(|moved| moved.is_granted)
    }

    pub fn changes_labels_pending(&self) -> bool {
        self.labels_pending != self.node.labels_pending
    }

    pub fn has_landed_on(&self, node: &NodeRecord) -> bool {
        let has_addresses = self.writes.addresses.as_ref().is_none_or(|addresses| **addresses == *node.addresses);
        has_addresses && node.is_initialised()
    }

    /// The addresses go first, so the taint is removed only from a Node that has them.
    pub fn patches(&self) -> Patches {
        let mut patches = Vec::new();
        if let Some(addresses) = &self.writes.addresses {
            let mut patch = json!({"status": {"addresses": addresses}});
            if let Some(moved) = &self.moved {
                // A write to the status may change annotations too, so no move ever lacks its record.
                patch["metadata"] = json!({"annotations": moved.annotations()});
            }
            patches.push(Patch::Status(patch));
        }
        let (metadata, spec) = (self.metadata_patch(), self.spec_patch());
        if !metadata.is_empty() || !spec.is_empty() {
            patches.push(Patch::Object(json!({"metadata": metadata, "spec": spec})));
        }
        Patches::of_node(&self.node, patches)
    }

    fn metadata_patch(&self) -> Map<String, Value> {
        let mut metadata = Map::new();
        if !self.writes.labels.is_empty() {
            let labels = self.writes.labels.iter().map(|(key, value)| (key.clone(), json!(value)));
            metadata.insert("labels".to_owned(), Value::Object(labels.collect()));
        }
        if self.changes_labels_pending() {
            let mark = self.labels_pending.then_some("true");
            metadata.insert("annotations".to_owned(), json!({LABELS_PENDING_ANNOTATION: mark}));
        }
        metadata
    }

    fn spec_patch(&self) -> Map<String, Value> {
        let mut spec = Map::new();
        if let Some(provider_id) = &self.writes.provider_id {
            spec.insert("providerID".to_owned(), json!(provider_id));
        }
        if self.writes.remove_taint {
            let others: Vec<_> = self.node.taints.iter().filter(|taint| taint.key != UNINITIALISED_TAINT).collect();
            spec.insert("taints".to_owned(), json!(others));
        }
        spec
    }

    pub fn describe_dry_run(&self) -> String {
        let mut parts = Vec::new();
        if let Some(planned) = &self.writes.addresses {
            parts.push(format!("change the addresses from [{}] to [{}]", list(&self.node.addresses), list(planned)));
        }
        if let Some(id) = &self.writes.provider_id {
            parts.push(format!("set the providerID {id}"));
        }
        for (key, value) in &self.writes.labels {
            parts.push(format!("set the label {key}={value}"));
        }
        if self.writes.remove_taint {
            parts.push("remove the uninitialized taint".to_owned());
        }
        let moves: String = self.decision.moves.iter().map(|moved| format!(". {moved}")).collect();
        let guard = self.guarded_by.map(|when| format!(". The move would be guarded (when: {})", when.name()));
        format!("Dry run: would {}{moves}{}", parts.join("; "), guard.unwrap_or_default())
    }
}

impl PlannedMove {
    fn annotations(&self) -> Value {
        let mut annotations = json!({RECORD_ANNOTATION: to_annotation(&self.record), REFUSAL_ANNOTATION: null});
        if self.ends_request {
            annotations[REQUEST_ANNOTATION] = Value::Null;
        }
        annotations
    }
}

/// Keeps a write that got no answer from landing later.
///
/// Such a write can land for as long as the Node keeps the resourceVersion that it names. A newer write changes that
/// version. If there is nothing to write, an annotation is set and removed again, which changes the version too.
pub(super) fn withdrawal(node: &NodeRecord) -> Patches {
    // A patch that changes nothing keeps the version, so the value must differ from any that was left behind.
    let set = json!({"metadata": {"annotations": {WITHDRAWAL_ANNOTATION: node.resource_version}}});
    let remove = json!({"metadata": {"annotations": {WITHDRAWAL_ANNOTATION: null}}});
    Patches::of_node(node, vec![Patch::Object(set), Patch::Cleanup(remove)])
}

pub(super) fn list(addresses: &[NodeAddress]) -> String {
    addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
