//! One Node as a possible member of a load balancer.

use std::sync::Arc;

use mooring_cloud::load_balancer::{Backend, Wiring};
use mooring_core::{AddressType, Labels, Nic};
use mooring_k8s::NodeRecord;

use crate::machines::MachineState;

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

pub(crate) fn backend_of(node: &Arc<NodeRecord>, wiring: Wiring) -> Backend {
    let mut backend = Backend::new(node.name.clone(), Arc::new(LabelsOf(node.clone())), wiring);
    backend.provider_id = node.provider_id.as_deref().map(str::to_owned);
    backend.initialised = node.is_initialised();
    backend.excluded = exclusion(node);
    backend.addresses = node.addresses.to_vec();
    backend
}

struct LabelsOf(Arc<NodeRecord>);

impl Labels for LabelsOf {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.labels.get(key)
    }
}

pub(crate) fn wiring_of(state: &MachineState) -> Wiring {
    match state {
        MachineState::Found(machine) => Wiring::Known(machine.nics.iter().map(slim_copy).collect()),
        MachineState::Gone => Wiring::Gone,
        // Wrong credentials look the same, so the member stays until its Node goes.
        MachineState::NotFound => Wiring::Unknown("the cloud does not show its machine".into()),
        MachineState::Unknown(trouble) => Wiring::Unknown(trouble.to_string().into()),
    }
}

/// Every Node's NICs stay in memory, so only what a load balancer needs is kept.
fn slim_copy(nic: &Nic) -> Nic {
    Nic { id: nic.id.clone(), kind: nic.kind, addresses: nic.addresses.clone(), ..Nic::default() }
}

/// Whether the Node has InternalIPs, and all of them are on these NICs.
pub(super) fn accounts_for(wiring: &Wiring, node: &NodeRecord) -> bool {
    let Wiring::Known(nics) = wiring else { return false };
    let on_nics: Vec<_> = nics.iter().flat_map(|nic| &nic.addresses).map(|address| address.ip).collect();
    let internal = node.addresses.iter().filter(|address| address.kind == AddressType::InternalIP);
    let published: Vec<_> = internal.filter_map(|address| address.ip()).collect();
    !published.is_empty() && published.iter().all(|ip| on_nics.contains(ip))
}

/// Why Kubernetes keeps the Node out of every load balancer. Readiness plays no part: health monitors follow it faster
/// than members could.
pub(super) fn exclusion(node: &NodeRecord) -> Option<&'static str> {
    let is_false = |value| matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE");
    if node.deleting {
        Some("the Node is being deleted")
    } else if node.has_taint(AUTOSCALER_TAINT) {
        Some("the autoscaler is removing the Node")
    } else if node.labels.get(EXCLUDE_LABEL).is_some_and(|value| !is_false(value)) {
        Some("the Node has the label node.kubernetes.io/exclude-from-external-load-balancers")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, mut fields: Value) -> NodeRecord {
        fields["metadata"]["name"] = name.into();
        serde_json::from_str(&fields.to_string()).unwrap()
    }

    #[test]
    fn nodes_are_excluded_as_the_stock_controller_excludes_them() {
        for (fields, excluded) in [
            (json!({"metadata": {"labels": {EXCLUDE_LABEL: ""}}}), true),
            (json!({"metadata": {"labels": {EXCLUDE_LABEL: "no"}}}), true),
            (json!({"metadata": {"labels": {EXCLUDE_LABEL: "False"}}}), false),
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), true),
            (json!({"spec": {"taints": [{"key": AUTOSCALER_TAINT, "effect": "NoSchedule"}]}}), true),
            (json!({"spec": {"unschedulable": true}}), false),
        ] {
            assert_eq!(exclusion(&node("n", fields.clone())).is_some(), excluded, "{fields}");
        }
    }
}
