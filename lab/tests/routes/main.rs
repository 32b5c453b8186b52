//! Routes and tags through the built binary, on moto and real Neutron. Faults, quotas and scale have their tests in
//! `crates/controller`.
//!
//! needs: kubernetes, moto, openstack

mod flags;
mod moto;
mod neutron;
mod tools;

use mooring_lab::{Api, Launch, NodeSpec, PIN_ANNOTATION, Scope, wait};
use serde_json::{Value, json};

/// Tests share a cluster and its Services, and each has a pod network of its own.
const NO_SERVICES: &str = "--controllers=*,-service";

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn wait_reason(api: &Api, node: &str, reason: &str) {
    api.wait_node(node, reason, |node| node.network_reason() == Some(reason)).await;
}

async fn wait_for(what: &str, expected: &[String], read: impl AsyncFn() -> Vec<String>) {
    wait::value(what, async || {
        let mut seen = read().await;
        seen.sort();
        if seen == expected { Ok(()) } else { Err(format!("{seen:#?}, and not {expected:#?}")) }
    })
    .await;
}
