//! What operators, kubelets and the cloud do to a [`World`], and what a test can see of it.

use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{AddressType, NodeAddress, PIN_ANNOTATION, Policy, primaries_of};
use mooring_input::Source;
use mooring_k8s::NodeRecord;
use mooring_k8s::node::UNINITIALISED_TAINT;
use mooring_k8s::node::moves::{MoveRequest, REQUEST_ANNOTATION, RequestedAction, to_annotation};
use serde_json::{Value, json};

use super::api::{NODES, SERVICES};
use super::balancers::{BalancerFault, Members};
use super::cloud::{FakeMachine, MachineStatus};
use super::world::{World, node_record};
use crate::{ClusterRange, RouteSettings};

pub(super) const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn policy(text: &str) -> Policy {
    Policy::parse(&Source::new("policy.yaml", text)).unwrap()
}

/// The first address of a machine's NIC. Machines are numbered from 1, in the order in which they were made.
pub(crate) fn address(machine: u8, nic: u8) -> IpAddr {
    IpAddr::from([10, nic, machine, 1])
}

impl World {
    /// It takes effect when a leader starts.
    pub fn manage_routes(&mut self, cluster_cidr: &str) {
        let range = ClusterRange::parse(cluster_cidr).unwrap();
        self.more_settings.routes = Some(RouteSettings { range, resync: seconds(60) });
    }

    /// Boots a machine with two NICs, and gives its number.
    pub fn boot(&mut self, name: &str) -> u8 {
        let number = u8::try_from(self.cloud.machines.len() + 1).unwrap();
        let addresses = vec![address(number, 0), address(number, 1)];
        let machine =
            FakeMachine { name: name.into(), status: MachineStatus::Running, addresses, hides_first_nic: false };
        self.cloud.machines.insert(number, machine);
        self.checker.allow_primary(name, address(number, 0));
        number
    }

    /// Registers a Ready Node as kubelet does, with these fields besides.
    pub fn register(&mut self, name: &str, fields: Value) {
        let mut node = json!({
            "metadata": {"name": name, "creationTimestamp": self.now().wall},
            "spec": {"taints": [{"key": UNINITIALISED_TAINT, "effect": "NoSchedule"}]},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        for (section, fields) in fields.as_object().unwrap() {
            node[section].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        }
        self.api.create(&format!("{NODES}{name}"), node);
        self.observe();
    }

    pub fn join(&mut self, name: &str) -> u8 {
        let number = self.boot(name);
        self.register(name, json!({}));
        number
    }

    /// A Node that can be probed, and that a setting may move to either of its NICs.
    pub fn join_with_kubelet_port(&mut self, name: &str) {
        let number = self.boot(name);
        self.checker.allow_choices(name, vec![address(number, 0), address(number, 1)]);
        self.register(name, json!({"status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}}}}));
    }

    pub fn machine(&mut self, name: &str) -> &mut FakeMachine {
        self.cloud.machines.values_mut().rfind(|machine| machine.name == name).unwrap()
    }

    /// The Node is Ready only while its machine runs.
    pub fn set_machine_status(&mut self, name: &str, status: MachineStatus) {
        self.machine(name).status = status;
        if !self.machine(name).exists() {
            self.checker.allow_deletion(name);
        }
        self.set_ready(name, status == MachineStatus::Running);
    }

    /// Gives the machine's first NIC another address, and returns that.
    pub fn renumber(&mut self, name: &str) -> IpAddr {
        let first = &mut self.machine(name).addresses[0];
        let IpAddr::V4(old) = *first else { unreachable!() };
        *first = IpAddr::V4((old.to_bits() + 1).into());
        let new = *first;
        self.checker.allow_primary(name, new);
        new
    }

    pub fn patch_node(&mut self, name: &str, patch: Value) {
        self.api.patch(&format!("{NODES}{name}"), &patch).unwrap();
        self.observe();
    }

    pub fn set_ready(&mut self, name: &str, is_ready: bool) {
        let status = if is_ready { "True" } else { "Unknown" };
        if self.node(name).unwrap().ready != is_ready {
            let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": self.now().wall});
            self.api
                .patch_strategically(&format!("{NODES}{name}"), &json!({"status": {"conditions": [ready]}}))
                .unwrap();
            self.observe();
        }
    }

    pub fn cordon(&mut self, name: &str, is_cordoned: bool) {
        self.patch_node(name, json!({"spec": {"unschedulable": is_cordoned}}));
    }

    /// Leaves a request as `mooring apply` or `mooring undo` does, for a list of these InternalIPs.
    pub fn ask(&mut self, name: &str, action: RequestedAction, ips: &[IpAddr]) {
        if action == RequestedAction::Undo {
            self.checker.allow_undo(name, ips[0]);
        }
        let request = MoveRequest {
            id: format!("request-{}", self.random.u32(..)),
            action,
            time: self.now().wall,
            from: primaries_of(&self.node(name).unwrap().addresses),
            to: vec![ips[0]],
            addresses: ips.iter().map(|ip| NodeAddress::new(AddressType::InternalIP, ip)).collect(),
            accepted: None,
        };
        self.patch_node(name, json!({"metadata": {"annotations": {REQUEST_ANNOTATION: to_annotation(&request)}}}));
    }

    pub fn heartbeat(&mut self, name: &str) {
        self.patch_node(name, json!({"status": {"heartbeat": self.elapsed.as_millis()}}));
    }

    pub fn pin(&mut self, name: &str, ip: IpAddr) {
        self.checker.allow_primary(name, ip);
        self.patch_node(name, json!({"metadata": {"annotations": {PIN_ANNOTATION: ip}}}));
    }

    pub fn exclude(&mut self, name: &str, is_excluded: bool) {
        self.checker.allow_member_removal(name);
        self.patch_node(name, json!({"metadata": {"labels": {EXCLUDE_LABEL: is_excluded.then_some("")}}}));
    }

    pub fn delete_node(&mut self, name: &str) {
        self.checker.allow_deletion(name);
        self.api.delete(&format!("{NODES}{name}"), None).unwrap();
        self.observe();
    }

    pub fn expose(&mut self, name: &str) {
        let service = json!({"metadata": {"name": name, "namespace": "default"}, "spec": {"type": "LoadBalancer"}});
        self.api.create(&format!("{SERVICES}{name}"), service);
        self.observe();
    }

    pub fn patch_service(&mut self, name: &str, patch: Value) {
        self.api.patch(&format!("{SERVICES}{name}"), &patch).unwrap();
        self.observe();
    }

    pub fn delete_service(&mut self, name: &str) {
        self.api.delete(&format!("{SERVICES}{name}"), None).unwrap();
        self.observe();
    }

    pub fn set_balancer_fault(&mut self, fault: Option<BalancerFault>) {
        self.balancers.state().fault = fault;
    }

    pub fn node(&self, name: &str) -> Option<NodeRecord> {
        self.api.objects.get(&format!("{NODES}{name}")).map(node_record)
    }

    pub fn ips(&self, name: &str) -> Vec<IpAddr> {
        self.node(name).unwrap().addresses.iter().filter_map(|address| address.ip()).collect()
    }

    /// The last part of each taint's key.
    pub fn taints(&self, name: &str) -> Vec<String> {
        let node = self.node(name).unwrap();
        node.taints.iter().map(|taint| taint.key.rsplit('/').next().unwrap().to_owned()).collect()
    }

    pub fn service(&self, name: &str) -> Option<&Value> {
        self.api.objects.get(&format!("{SERVICES}{name}"))
    }

    /// `None` if the Service has no load balancer.
    pub fn members(&self, service: &str) -> Option<Members> {
        let uid = &self.service(service)?["metadata"]["uid"];
        let state = self.balancers.state();
        state.balancers.iter().find(|each| *uid == each.service_uid).map(|balancer| balancer.members.clone())
    }

    pub fn cloud_changes(&self) -> Vec<String> {
        self.balancers.state().changes.clone()
    }

    /// The reason of each Event on a Node or Service so far.
    pub fn reasons(&self, object: &str) -> Vec<&'static str> {
        self.events.iter().filter(|event| *event.object == *object).map(|event| event.reason).collect()
    }

    pub fn last_message(&self, object: &str) -> &str {
        &self.events.iter().rfind(|event| *event.object == *object).unwrap().message
    }
}
