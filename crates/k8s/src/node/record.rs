//! A Node as the store keeps it.

use std::num::NonZeroU16;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use mooring_cloud::NodeQuery;
use mooring_core::{Labels, NodeAddress};

use super::moves::{MoveNotes, MoveRecord, MoveRequest, Problem, RequestRefusal, UnreadableRequest};

pub const UNINITIALISED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// Marks a Node that was initialised while some of its labels could not be read, so that any leader adds them later.
pub const LABELS_PENDING_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/labels-pending";
pub const REGION_LABELS: [&str; 2] = ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];
const CONTROL_PLANE_LABELS: [&str; 3] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd"];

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
    /// `spec.podCIDRs`.
    pub pod_ranges: Box<[IpNet]>,
    /// Kept whole, since a merge patch replaces the list.
    pub taints: Box<[Taint]>,
    pub addresses: Box<[NodeAddress]>,
    pub system_uuid: Option<Box<str>>,
    pub ready: bool,
    pub network: NetworkCondition,
    /// It is cordoned.
    pub unschedulable: bool,
    pub kubelet_port: Option<NonZeroU16>,
    pub(super) move_notes: Option<Box<MoveNotes>>,
}

/// What a Node's `NetworkUnavailable` condition says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NetworkCondition {
    /// `None` if there is no such condition, or its status is Unknown.
    pub is_available: Option<bool>,
    /// It has the route controller's reason for that status, and not a CNI's.
    pub is_by_routes: bool,
}

impl NetworkCondition {
    pub const TYPE: &str = "NetworkUnavailable";

    pub fn by_routes(is_available: bool) -> Self {
        Self { is_available: Some(is_available), is_by_routes: true }
    }

    pub fn route_reason(is_available: bool) -> &'static str {
        if is_available { "RouteCreated" } else { "NoRouteCreated" }
    }
}

/// Labels as `key=value` lines in one allocation. Neither character can occur in a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedLabels(pub(super) Box<str>);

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

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_LABELS.iter().any(|key| self.labels.get(key).is_some())
    }

    /// `None` also if the record cannot be read.
    pub fn last_move(&self) -> Option<&MoveRecord> {
        self.move_notes.as_ref()?.record.as_ref()
    }

    pub fn move_request(&self) -> Option<Result<&MoveRequest, UnreadableRequest>> {
        Some(self.move_notes.as_ref()?.request.as_ref()?.as_ref().map_err(|unreadable| *unreadable))
    }

    pub fn move_refusal(&self) -> Option<&RequestRefusal> {
        self.move_notes.as_ref()?.refusal.as_ref()
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.move_notes.as_ref()?.problem.as_ref()
    }

    /// It is kept only for a Node that has the record of a move.
    pub fn not_ready_since(&self) -> Option<Timestamp> {
        self.move_notes.as_ref()?.not_ready_since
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
