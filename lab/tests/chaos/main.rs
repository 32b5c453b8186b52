//! The controller under seeded faults, the checker that judges it, and a scale-up under throttling.
//!
//! needs: kubernetes

mod checker;
mod throttling;

use mooring_lab::Launch;
use mooring_lab::chaos::{self, Options};

fn options(cloud: &str, seed: u64) -> Options {
    Options {
        cloud: cloud.into(),
        binary: Launch::binary(),
        seed,
        nodes: 16,
        rounds: 1,
        waves: 3,
        endless_hangs: false,
    }
}

async fn keeps_its_promises(cloud: &str, seed: u64) {
    let report = chaos::run(options(cloud, seed)).await.unwrap();
    assert!(report.violations.is_empty(), "{report:#?}");
    let tally = report.tally;
    assert!(tally.initialised > 50 && tally.moves_with_cause > 0 && tally.dead_nodes_deleted > 10, "{report:#?}");
    assert!(tally.chosen_moves > 8, "more than one interval's budget must have moved: {report:#?}");
    assert_eq!(report.faults.values().filter(|&&times| times > 0).count(), 17, "{report:#?}");
}

async fn keeps_its_promises_for_load_balancers(cloud: &str, seed: u64) {
    let report = chaos::run_balancers(Options { nodes: 5, ..options(cloud, seed) }).await.unwrap();
    assert!(report.violations.is_empty(), "{report:#?}");
    assert!(report.tally.flows_opened > 30, "{report:#?}");
    assert_eq!(report.faults.values().filter(|&&times| times > 0).count(), 13, "{report:#?}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn all_promises_hold_for_elb() {
    keeps_its_promises_for_load_balancers("aws", 4).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn all_promises_hold_for_octavia() {
    keeps_its_promises_for_load_balancers("openstack", 5).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn all_promises_hold_on_aws() {
    keeps_its_promises("aws", 1).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn all_promises_hold_on_openstack() {
    keeps_its_promises("openstack", 2).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn all_promises_hold_on_vsphere() {
    keeps_its_promises("vsphere", 3).await;
}
