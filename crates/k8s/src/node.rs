//! The part of a Node that Mooring uses. Everything else, such as its images, is skipped while parsing.

mod protobuf;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use mooring_cloud::NodeQuery;
use mooring_core::{Labels, NodeAddress};
use serde::{Deserialize, Deserializer};

pub const UNINITIALISED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// Marks a Node that was initialised while some of its labels could not be read, so that any leader adds them later.
pub const LABELS_PENDING_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/labels-pending";
pub const REGION_LABELS: [&str; 2] = ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];

#[derive(Clone, Debug)]
pub struct NodeRecord {
    pub name: Arc<str>,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub created: Timestamp,
    /// It has a deletion timestamp and waits for a finalizer.
    pub deleting: bool,
    pub labels: PackedLabels,
    pub pin: Option<Box<str>>,
    pub prefer: Option<Box<str>>,
    pub labels_pending: bool,
    pub provider_id: Option<Box<str>>,
    /// Kept whole, since a merge patch replaces the list.
    pub taints: Box<[Taint]>,
    pub addresses: Box<[NodeAddress]>,
    pub system_uuid: Option<Box<str>>,
    pub ready: bool,
}

/// Labels as `key=value` lines in one allocation. Neither character can occur in a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedLabels(Box<str>);

impl Labels for PackedLabels {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.split('\n').find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}

impl NodeRecord {
    pub fn is_initialised(&self) -> bool {
        !self.has_taint(UNINITIALISED_TAINT)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// The value of its region label, or else of the beta one.
    pub fn region(&self) -> Option<&str> {
        REGION_LABELS.into_iter().filter_map(|key| self.labels.get(key)).find(|label| !label.is_empty())
    }

    /// The Node as the core sees it, now.
    pub fn facts(&self) -> mooring_core::Node<'_> {
        self.facts_at(Timestamp::now())
    }

    /// The Node as the core sees it at this time.
    pub fn facts_at(&self, now: Timestamp) -> mooring_core::Node<'_> {
        mooring_core::Node {
            name: &self.name,
            initialised: self.is_initialised(),
            age: now.duration_since(self.created).try_into().unwrap_or_default(),
            provider_id: self.provider_id.as_deref(),
            pin: self.pin.as_deref(),
            prefer: self.prefer.as_deref(),
            labels: &self.labels,
            addresses: &self.addresses,
        }
    }

    /// The Node as a provider is asked about it.
    pub fn query(&self) -> NodeQuery {
        NodeQuery {
            name: self.name.to_string(),
            provider_id: self.provider_id.as_deref().map(Into::into),
            system_uuid: self.system_uuid.as_deref().map(Into::into),
            wants_labels: !self.is_initialised(),
        }
    }

    /// Whether this is an earlier state of the same Node. Versions that are not numbers have no order.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let number = |node: &Self| node.resource_version.parse::<u128>().ok();
        self.uid == other.uid && number(self).zip(number(other)).is_some_and(|(own, other)| own < other)
    }
}

#[derive(Deserialize)]
struct Wire<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(default)]
    spec: Spec,
    #[serde(default, borrow)]
    status: Status<'a>,
}

/// Text that borrows from the reply where it can.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    name: Box<str>,
    uid: Box<str>,
    resource_version: Box<str>,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    #[serde(borrow)]
    labels: BTreeMap<Text<'a>, Text<'a>>,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "alpha.kubernetes.io/provided-node-ip")]
    pin: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/node-ips")]
    prefer: Option<Box<str>>,
    #[serde(rename = "mooring.node.cluster.x-k8s.io/labels-pending")]
    labels_pending: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: Option<Box<str>>,
    taints: Box<[Taint]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    addresses: Box<[NodeAddress]>,
    #[serde(borrow)]
    conditions: Vec<Condition<'a>>,
    node_info: NodeInfo,
}

#[derive(Deserialize)]
struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
struct NodeInfo {
    #[serde(rename = "systemUUID")]
    system_uuid: Option<Box<str>>,
}

impl<'de> Deserialize<'de> for NodeRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Wire::deserialize(deserializer).map(Self::from)
    }
}

impl From<Wire<'_>> for NodeRecord {
    fn from(Wire { metadata, spec, status }: Wire<'_>) -> Self {
        let labels: String = metadata.labels.iter().flat_map(|(key, value)| [&*key.0, "=", &*value.0, "\n"]).collect();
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
            taints: spec.taints,
            addresses: status.addresses,
            system_uuid: status.node_info.system_uuid.filter(|uuid| !uuid.is_empty()),
            ready: status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True"),
        }
    }
}

#[cfg(test)]
mod tests {
    use mooring_core::{AddressType, PIN_ANNOTATION, PREFER_ANNOTATION};
    use serde_json::json;

    use super::*;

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
