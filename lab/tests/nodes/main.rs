//! The node controller through the built binary, with machines from an inventory or a fake cloud.
//!
//! needs: kubernetes

mod bad_input;
mod choosing;
mod events;
mod faults;
mod labels;
mod late_writes;
mod reading;
mod steady;

use mooring_lab::{Controller, Launch, NodeSpec, Scope, wait};

const REFRESHED: &str = "Refreshed every Node";
const STORAGE_FIRST: &str = "[{network: storage, addresses: [172.20.0.5/24]}, \
    {network: machines, addresses: [10.1.0.5/24], public: [203.0.113.5]}, {network: backup, addresses: [172.21.0.5/24]}]";

/// Each machine is a name and its NICs in YAML.
fn inventory(machines: &[(&str, &str)]) -> String {
    let entries = machines.iter().map(|(name, nics)| format!("  - {{name: {name}, nics: {nics}}}\n"));
    format!("machines:\n{}", entries.collect::<String>())
}

/// A controller that refreshes often, and logs each refresh.
fn quick(launch: Launch) -> Launch {
    launch.args(["--node-status-update-frequency=200ms", "--v=3"])
}

fn metal(machines: &[(&str, &str)], policy: &str) -> Launch {
    let launch = Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml", "--policy=policy.yaml"]);
    quick(launch.file("inventory.yaml", inventory(machines)).file("policy.yaml", policy))
}

async fn refreshes(controller: &Controller, count: usize) {
    let enough = controller.count_log(REFRESHED) + count;
    wait::until("more refreshes", async || controller.count_log(REFRESHED) >= enough).await;
}
