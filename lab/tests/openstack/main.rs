//! The OpenStack provider through the built binary: on real OpenStack, and on the fake for TLS, outages and scale.
//!
//! needs: kubernetes, openstack

mod addresses;
mod config;
mod faults;
mod from_files;
mod lifecycle;
mod login;
mod provider;

use std::time::Duration;

use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::{Client, FakeOpenStack, Project};
use mooring_lab::servers::OpenStack;
use mooring_lab::{Launch, NodeSpec, Scope, wait};
use serde_json::{Value, json};

/// A controller that refreshes every second.
fn launch(config: &str) -> Launch {
    mooring_lab::openstack::launch(config).arg("--node-status-update-frequency=1s")
}

/// A machine in the fake, with a Node that has just registered.
async fn join(scope: &Scope, cloud: &FakeOpenStack, short: &str, address: &str) -> FakeMachine {
    let machine = FakeMachine::new(&scope.name(short)).nic("workers", &[address]);
    cloud.put(&machine);
    scope.add(cloud.node(&machine)).await;
    machine
}
