//! One Node as a possible member of a load balancer.

use std::net::IpAddr;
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
        MachineState::Found(machine) => Wiring::Known(machine.unpack().nics.into_iter().map(slimmed).collect()),
        MachineState::Gone => Wiring::Gone,
        // Wrong credentials look the same, so the member stays until its Node goes.
        MachineState::NotFound => Wiring::Unknown("the cloud does not show its machine".into()),
        MachineState::Unknown(trouble) => Wiring::Unknown(trouble.to_string().into()),
    }
}

/// Every Node's NICs stay in memory, so only what a load balancer needs is kept.
fn slimmed(nic: Nic) -> Nic {
    Nic { id: nic.id, kind: nic.kind, addresses: nic.addresses, ..Nic::default() }
}

/// Pods' addresses outnumber the rest many times over, and come and go. `is_kept` names those that a Node uses.
pub(super) fn without_pod_addresses(wiring: Wiring, is_kept: impl Fn(IpAddr) -> bool) -> Wiring {
    let Wiring::Known(nics) = &wiring else { return wiring };
    let slim_copy = |nic: &Nic| {
        let addresses = nic.addresses.iter().filter(|address| !address.borrowed || is_kept(address.ip));
        Nic { id: nic.id.clone(), kind: nic.kind, addresses: addresses.cloned().collect(), ..Nic::default() }
    };
    Wiring::Known(nics.iter().map(slim_copy).collect())
}

pub(super) fn ips_on(wiring: &Wiring) -> impl Iterator<Item = IpAddr> {
    let nics = if let Wiring::Known(nics) = wiring { &nics[..] } else { &[] };
    nics.iter().flat_map(|nic| &nic.addresses).map(|address| address.ip)
}

/// Whether the Node has InternalIPs, and all of them are on these NICs.
pub(super) fn accounts_for(wiring: &Wiring, node: &NodeRecord) -> bool {
    let on_nics: Vec<_> = ips_on(wiring).collect();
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
    use mooring_core::Address;
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, mut fields: Value) -> NodeRecord {
        fields["metadata"]["name"] = name.into();
        serde_json::from_str(&fields.to_string()).unwrap()
    }

    #[test]
    fn a_pod_s_address_is_dropped_unless_the_node_uses_it() {
        let address = |host, borrowed| Address { borrowed, ..Address::new([10, 0, 0, host].into()) };
        let nic = Nic { addresses: vec![address(1, false), address(2, true), address(3, true)], ..Nic::default() };
        let wiring = without_pod_addresses(Wiring::Known([nic].into()), |ip| ip == IpAddr::from([10, 0, 0, 3]));
        assert_eq!(ips_on(&wiring).map(|ip| ip.to_string()).collect::<Vec<_>>(), ["10.0.0.1", "10.0.0.3"]);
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
