//! A Node as the API server sends it. JSON is read into these types directly, and protobuf is made to fill them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU16;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use mooring_core::{NodeAddress, parse_range};
use serde::{Deserialize, Deserializer};

use super::moves::{MoveNotes, PROBLEM_CONDITION, Problem, SIZE_LIMIT, UnreadableRequest, from_annotation};
use super::record::{NetworkCondition, NodeRecord, PackedLabels};

pub(super) const READY_CONDITION: &str = "Ready";

#[derive(Deserialize)]
pub(super) struct Wire<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default, borrow)]
    pub status: Status<'a>,
}

/// Text that borrows from the reply where it can.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    pub name: Box<str>,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(borrow)]
    pub labels: BTreeMap<Text<'a>, Text<'a>>,
    pub annotations: Annotations,
}

#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "alpha.kubernetes.io/provided-node-ip")]
    pub pin: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/node-ips")]
    pub prefer: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/labels-pending")]
    pub labels_pending: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/last-move")]
    pub last_move: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/move-request")]
    pub move_request: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/move-refusal")]
    pub move_refusal: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    #[serde(rename = "providerID")]
    pub provider_id: Option<Box<str>>,
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Vec<String>,
    pub taints: Box<[Taint]>,
    pub unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status<'a> {
    pub addresses: Box<[NodeAddress]>,
    #[serde(borrow)]
    pub conditions: Vec<Condition<'a>>,
    pub node_info: NodeInfo,
    pub daemon_endpoints: DaemonEndpoints,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub status: Cow<'a, str>,
    #[serde(deserialize_with = "time_if_valid")]
    pub last_transition_time: Option<Timestamp>,
    #[serde(borrow)]
    pub reason: Cow<'a, str>,
    #[serde(borrow)]
    pub message: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DaemonEndpoints {
    pub kubelet_endpoint: DaemonEndpoint,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DaemonEndpoint {
    /// The API server takes any number here.
    #[serde(rename = "Port")]
    pub port: i64,
}

#[derive(Default, Deserialize)]
pub(super) struct NodeInfo {
    #[serde(rename = "systemUUID")]
    pub system_uuid: Option<Box<str>>,
}

impl<'de> Deserialize<'de> for NodeRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Wire::deserialize(deserializer).map(Self::from)
    }
}

impl From<Wire<'_>> for NodeRecord {
    fn from(Wire { metadata, spec, status }: Wire<'_>) -> Self {
        let labels: String = metadata.labels.iter().flat_map(|(key, value)| [&*key.0, "=", &*value.0, "\n"]).collect();
        let move_notes = move_notes(&metadata.annotations, &status);
        Self {
            name: metadata.name.into(),
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            labels: PackedLabels(labels.into()),
            pin: metadata.annotations.pin,
            prefer: metadata.annotations.prefer,
            labels_pending: metadata.annotations.labels_pending.is_some(),
            provider_id: spec.provider_id.filter(|id| !id.is_empty()),
            pod_ranges: spec.pod_cidrs.iter().filter_map(|text| Some(parse_range(text)?.trunc())).collect(),
            taints: spec.taints,
            addresses: status.addresses,
            system_uuid: status.node_info.system_uuid.filter(|uuid| !uuid.is_empty()),
            ready: status.conditions.iter().any(|each| each.kind == READY_CONDITION && each.status == "True"),
            network: network_condition(&status.conditions),
            unschedulable: spec.unschedulable,
            kubelet_port: status.daemon_endpoints.kubelet_endpoint.port.try_into().ok().and_then(NonZeroU16::new),
            move_notes,
        }
    }
}

/// A kubelet writes these times, and one out of range must not make its Node unreadable.
fn time_if_valid<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<Text<'de>>::deserialize(deserializer)?.and_then(|text| text.0.parse().ok()))
}

fn network_condition(conditions: &[Condition<'_>]) -> NetworkCondition {
    let condition = conditions.iter().find(|condition| condition.kind == NetworkCondition::TYPE);
    let is_available = condition.and_then(|condition| match &*condition.status {
        "False" => Some(true),
        "True" => Some(false),
        _ => None,
    });
    let reason = condition.map(|condition| &*condition.reason);
    NetworkCondition {
        is_available,
        is_by_routes: reason.is_some() && reason == is_available.map(NetworkCondition::route_reason),
    }
}

fn move_notes(annotations: &Annotations, status: &Status<'_>) -> Option<Box<MoveNotes>> {
    let condition = |kind| status.conditions.iter().find(|condition| condition.kind == kind);
    let limited = |text: &str| text[..text.floor_char_boundary(SIZE_LIMIT)].to_owned();
    let record = annotations.last_move.as_deref().and_then(from_annotation);
    let not_ready = condition(READY_CONDITION).filter(|ready| ready.status != "True" && record.is_some());
    let problem = condition(PROBLEM_CONDITION).filter(|problem| problem.status == "True");
    let notes = MoveNotes {
        record,
        request: annotations.move_request.as_deref().map(|text| from_annotation(text).ok_or(UnreadableRequest)),
        refusal: annotations.move_refusal.as_deref().and_then(from_annotation),
        problem: problem
            .map(|problem| Problem { reason: limited(&problem.reason), message: limited(&problem.message) }),
        not_ready_since: not_ready.and_then(|ready| ready.last_transition_time),
    };
    (notes != MoveNotes::default()).then(|| Box::new(notes))
}

#[cfg(test)]
mod tests {
    use mooring_core::{AddressType, PIN_ANNOTATION, PREFER_ANNOTATION};
    use serde_json::json;

    use super::*;
    use crate::node::{LABELS_PENDING_ANNOTATION, UNINITIALISED_TAINT};

    #[test]
    fn the_fields_in_use_are_read_and_odd_addresses_do_no_harm() {
        let text = json!({
            "metadata": {
                "name": "n", "labels": {"a": "", "ab": "c"},
                "annotations": {PIN_ANNOTATION: "10.0.0.1", PREFER_ANNOTATION: "nic=1", LABELS_PENDING_ANNOTATION: "true", "other": "x"},
            },
            "spec": {"providerID": "", "taints": [{"key": UNINITIALISED_TAINT, "effect": "NoExecute"}]},
            "status": {
                "addresses": [{"type": "Odd", "address": "not-an-ip"}], "images": [{"names": ["x"]}],
                "conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"systemUUID": "u"},
            },
        });
        let node: NodeRecord = serde_json::from_str(&text.to_string()).unwrap();
        let facts = node.facts();
        assert_eq!((facts.pin, facts.prefer, facts.provider_id), (Some("10.0.0.1"), Some("nic=1"), None));
        assert_eq!(["a", "ab", "b"].map(|key| facts.labels.get(key)), [Some(""), Some("c"), None]);
        assert_eq!(facts.addresses[0].kind, AddressType::Unknown);
        assert!(node.ready && node.labels_pending && !facts.initialised);
    }
}
