//! The service controller through the built binary, on real Octavia.
//!
//! A load balancer takes seconds to build and to change, so each test follows a few of them through a long story.
//!
//! needs: kubernetes, openstack

mod adoption;
mod audit;
mod before_release;
mod crashes;
mod features;
mod gateway;
mod lifecycle;
mod members;
mod moves;
mod octavia;
mod sharing;
mod site;
mod unknown_results;

use http::Method;
use mooring_lab::fake::{Fault, Rule};
use mooring_lab::{Launch, wait};
use serde_json::{Value, json};

use site::{Site, path, patiently};

const ID: &str = "loadbalancer.openstack.org/load-balancer-id";
const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
const UNCONFIRMED: &str = "mooring.node.cluster.x-k8s.io/unconfirmed-create";
const NOTHING: [&str; 0] = [];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn port(protocol: &str, port: u16, node_port: u16) -> Value {
    json!({"name": format!("p{port}"), "protocol": protocol, "port": port, "nodePort": node_port})
}

/// Puts the stock prefix before each name that has none.
fn annotations(short: Value) -> Value {
    let full =
        |name: &str| if name.contains('/') { name.to_owned() } else { format!("loadbalancer.openstack.org/{name}") };
    short.as_object().expect("an object").iter().map(|(name, value)| (full(name), value.clone())).collect()
}
