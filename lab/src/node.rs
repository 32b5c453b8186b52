//! Nodes: building one as a kubelet registers it, and reading one.

use std::fmt;
use std::ops::Deref;

use serde_json::{Value, json};

/// The taint that a kubelet registers with and that the controller removes.
pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// The taint of a Node whose machine is stopped.
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
/// The annotation in which a kubelet records its `--node-ip`.
pub const PIN_ANNOTATION: &str = "alpha.kubernetes.io/provided-node-ip";

/// A Node to create. It starts as a kubelet with `--cloud-provider=external` registers it: tainted, Ready, and
/// with a Hostname as its only address.
#[derive(Clone, Debug)]
pub struct NodeSpec(Value);

impl NodeSpec {
    pub fn new(name: &str) -> Self {
        let hostname_label = name.get(..63).unwrap_or(name).trim_end_matches(['.', '-']);
        Self(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/hostname": hostname_label, "kubernetes.io/os": "linux"},
            },
            "spec": {"taints": [{"key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule"}]},
            "status": {
                "addresses": [{"type": "Hostname", "address": name}],
                "capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
                "conditions": [ready_condition(true)],
                "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64"},
            },
        }))
    }

    /// The kubelet's `--node-ip`. Only the annotation is set; a real kubelet also writes the address, for which
    /// see [`addresses`](Self::addresses).
    pub fn pin(self, node_ip: &str) -> Self {
        self.annotation(PIN_ANNOTATION, node_ip)
    }

    pub fn provider_id(mut self, id: &str) -> Self {
        self.0["spec"]["providerID"] = id.into();
        self
    }

    pub fn pod_ranges(mut self, ranges: &[&str]) -> Self {
        self.0["spec"]["podCIDR"] = json!(ranges.first());
        self.0["spec"]["podCIDRs"] = json!(ranges);
        self
    }

    pub fn system_uuid(mut self, uuid: &str) -> Self {
        self.0["status"]["nodeInfo"]["systemUUID"] = uuid.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Adds a taint with the effect NoSchedule.
    pub fn taint(mut self, key: &str) -> Self {
        self.taints().push(json!({"key": key, "effect": "NoSchedule"}));
        self
    }

    /// Leaves out the `uninitialized` taint, as on a Node that another controller initialised.
    pub fn untainted(mut self) -> Self {
        self.taints().retain(|taint| taint["key"] != UNINITIALIZED_TAINT);
        self
    }

    pub fn ready(mut self, ready: bool) -> Self {
        self.0["status"]["conditions"] = json!([ready_condition(ready)]);
        self
    }

    /// Replaces the addresses. Each is written as in `"InternalIP 10.1.0.5"`.
    pub fn addresses(mut self, addresses: &[&str]) -> Self {
        self.0["status"]["addresses"] = address_list(addresses);
        self
    }

    /// The controller then probes the Node's addresses, so only a cluster in a namespace takes such a Node.
    pub fn kubelet_port(mut self, port: u16) -> Self {
        self.0["status"]["daemonEndpoints"] = json!({"kubeletEndpoint": {"Port": port}});
        self
    }

    pub(crate) fn has_kubelet_port(&self) -> bool {
        !self.0["status"]["daemonEndpoints"].is_null()
    }

    /// Lists container images, which are most of the size of a real Node.
    pub fn images(mut self, count: usize) -> Self {
        let image = |index: usize| {
            let name = format!("registry.example/platform/service-{index}");
            let digest = crate::tools::sha256(name.as_bytes());
            json!({"names": [format!("{name}@sha256:{digest}"), format!("{name}:v1.{index}.0")], "sizeBytes": 123_456_789})
        };
        self.0["status"]["images"] = (0..count).map(image).collect();
        self
    }

    pub fn into_json(self) -> Value {
        self.0
    }

    fn taints(&mut self) -> &mut Vec<Value> {
        self.0["spec"]["taints"].as_array_mut().expect("taints are a list")
    }
}

pub(crate) fn ready_condition(ready: bool) -> Value {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let (status, reason) = if ready { ("True", "KubeletReady") } else { ("Unknown", "NodeStatusUnknown") };
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
}

pub(crate) fn address_list(addresses: &[&str]) -> Value {
    let entry = |text: &&str| {
        let (kind, address) = text.split_once(' ').expect("an address is written as in \"InternalIP 10.1.0.5\"");
        json!({"type": kind, "address": address})
    };
    addresses.iter().map(entry).collect()
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A Node as the API server returned it. It dereferences to its JSON.
#[derive(Clone, PartialEq)]
pub struct Node(pub Value);

impl Node {
    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    /// Every address in order, as in `"InternalIP 10.1.0.5"`.
    pub fn addresses(&self) -> Vec<String> {
        let entries = items(&self["status"]["addresses"]);
        entries.map(|entry| format!("{} {}", text(&entry["type"]), text(&entry["address"]))).collect()
    }

    /// [`addresses`](Self::addresses) without the names.
    pub fn ips(&self) -> Vec<String> {
        self.addresses().into_iter().filter(|entry| entry.contains("IP ")).collect()
    }

    /// The first InternalIP, bare.
    pub fn primary(&self) -> Option<&str> {
        items(&self["status"]["addresses"]).find(|entry| entry["type"] == "InternalIP")?["address"].as_str()
    }

    pub fn provider_id(&self) -> Option<&str> {
        self["spec"]["providerID"].as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// The keys of its taints.
    pub fn taints(&self) -> Vec<&str> {
        items(&self["spec"]["taints"]).map(|taint| text(&taint["key"])).collect()
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints().contains(&key)
    }

    /// Whether the `uninitialized` taint is gone.
    pub fn is_initialised(&self) -> bool {
        !self.has_taint(UNINITIALIZED_TAINT)
    }

    /// The reason of its `AddressProblem` condition.
    pub fn address_problem(&self) -> Option<&str> {
        items(&self["status"]["conditions"]).find(|entry| entry["type"] == "AddressProblem")?["reason"].as_str()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        items(&self.0["status"]["conditions"]).find(|condition| condition["type"] == kind)
    }

    /// The reason of its `NetworkUnavailable` condition.
    pub fn network_reason(&self) -> Option<&str> {
        self.condition("NetworkUnavailable")?["reason"].as_str()
    }

    pub fn is_ready(&self) -> bool {
        items(&self["status"]["conditions"]).any(|entry| entry["type"] == "Ready" && entry["status"] == "True")
    }
}

impl Deref for Node {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name())
            .field("version", &self.resource_version())
            .field("addresses", &self.addresses())
            .field("providerID", &self.provider_id())
            .field("taints", &self.taints())
            .finish()
    }
}
