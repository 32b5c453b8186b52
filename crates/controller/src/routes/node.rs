//! A Node, as far as routes go.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;
use mooring_core::{AddressType, NodeAddress};
use mooring_k8s::NodeRecord;

/// The stock controller's reason for a Node that cannot get its route.
pub(super) const FAILED: &str = "FailedToCreateRoute";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct RouteNode {
    pub name: Arc<str>,
    pub created: Timestamp,
    pub provider_id: Option<String>,
    pub ranges: Vec<IpNet>,
    /// In the Node's order, so the first of each family is its primary.
    pub internal_ips: Vec<IpAddr>,
    /// Otherwise it is not ours or not yet initialised, and the routes to its ranges stay as they are.
    pub is_managed: bool,
}

impl RouteNode {
    /// `planned` are the addresses that it is about to get, which initialise it.
    pub fn of(node: &NodeRecord, is_ours: bool, planned: Option<&[NodeAddress]>) -> Self {
        let internal = planned.unwrap_or(&node.addresses).iter().filter(|entry| entry.kind == AddressType::InternalIP);
        Self {
            name: node.name.clone(),
            created: node.created,
            provider_id: node.provider_id.as_deref().map(str::to_owned),
            ranges: node.pod_ranges.to_vec(),
            internal_ips: internal.filter_map(NodeAddress::ip).collect(),
            is_managed: is_ours && (node.is_initialised() || planned.is_some()),
        }
    }

    /// The providerID, if the plan needs that machine.
    pub fn machine_to_read(&self) -> Option<&String> {
        self.provider_id.as_ref().filter(|_| self.is_managed)
    }
}
