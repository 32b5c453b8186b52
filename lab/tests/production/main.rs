//! The controller as a process in production: election, serving, stock arguments, reload, logs and the reference.
//!
//! needs: kubernetes

mod access;
mod drop_in;
mod election;
mod endpoint;
mod failover;
mod logs;
mod reference;
mod reload;
mod replicas;
mod serving;
mod slow_api;
mod tls;
mod unserved;

use mooring_lab::{Launch, NodeSpec, Scope, rights};

/// The bare-metal provider with no inventory: it believes every pin in 10.0.0.0/8.
fn metal() -> Launch {
    Launch::new(["--cloud-provider=metal", "--policy=policy.yaml"]).file("policy.yaml", "trustNodeIPs: [10.0.0.0/8]\n")
}

/// Registers a Node that [`metal`] can initialise, and gives its name.
async fn register(scope: &Scope) -> String {
    // A trusted pin must be no other Node's address, in any scope.
    static COUNT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(1);
    let count = COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let (name, [high, low]) = (scope.name(&count.to_string()), count.to_be_bytes());
    scope.add(NodeSpec::new(&name).pin(&format!("10.200.{high}.{low}"))).await;
    name
}

/// Registers a Node, and waits until some controller has initialised it.
async fn join(scope: &Scope) {
    scope.wait_initialised(&register(scope).await).await;
}
