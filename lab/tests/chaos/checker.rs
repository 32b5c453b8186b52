//! Each promise is really broken once, and the checker must say so.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use mooring_lab::aws::FakeEc2;
use mooring_lab::chaos::{Memory, Pace, Promise, Trial};
use mooring_lab::fake::MachineState;
use mooring_lab::{Launch, Scope, Signal, wait};
use serde_json::json;

async fn without_replicas() -> Trial {
    Trial::new(Scope::new().await, Box::new(FakeEc2::start().await), &Launch::binary(), 4, 1).await.unwrap()
}

async fn converged() -> Trial {
    let mut trial = without_replicas().await;
    trial.start_replicas(&[]).await;
    assert!(trial.converge(wait::DEADLINE).await.unwrap(), "{:#?}", trial.violations());
    trial
}

async fn assert_broken(mut trial: Trial, promise: Promise) {
    let first = trial.wait("a violation", |trial| trial.violations().into_iter().next()).await.unwrap();
    assert_eq!(first.promise, promise, "{first}");
    assert!(!trial.converge(wait::DEADLINE).await.unwrap());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_primary_that_moves_for_no_known_cause_is_caught() {
    let mut trial = converged().await;
    trial.start_replicas(&["--node-ips=network=storage"]).await;
    assert_broken(trial, Promise::SteadyPrimary).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn moves_beyond_the_budget_are_caught() {
    let mut trial = converged().await;
    trial.expect_rollout(Pace { budget: 1, interval: jiff::SignedDuration::from_secs(60) }).await.unwrap();
    trial.start_replicas(&["--node-ips=network=storage"]).await;
    assert_broken(trial, Promise::MoveBudget).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_that_is_untainted_for_one_version_without_addresses_is_caught() {
    let trial = without_replicas().await;
    let name = trial.first_machine().name;
    let taints = trial.scope().node(&name).await["spec"]["taints"].clone();
    for taints in [json!(null), taints] {
        trial.scope().patch_node(&name, json!({"spec": {"taints": taints}})).await;
    }
    assert_broken(trial, Promise::AddressesBeforePods).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_deletion_of_a_live_node_is_caught() {
    let trial = converged().await;
    let machine = trial.first_machine();
    trial.scope().set_ready(&machine.name, false).await;
    // The cloud lies, and the controller believes it.
    trial.cloud().put(&machine.state(MachineState::Terminated));
    assert_broken(trial, Promise::LiveNodesStay).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_controller_that_writes_nothing_is_caught() {
    let mut trial = without_replicas().await;
    trial.start_replicas(&["--dry-run"]).await;
    trial.converge(Duration::from_secs(1)).await.unwrap();
    assert_broken(trial, Promise::Convergence).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_crash_is_caught() {
    let mut trial = converged().await;
    trial.signal_leader(Signal::KILL).await.unwrap();
    assert_broken(trial, Promise::NoCrash).await;
}

#[test]
#[ignore = "needs the lab: run cargo xtask test"]
fn a_process_that_keeps_what_it_reads_is_caught_and_one_that_drops_it_is_not() {
    let broken_by = |program: &str| {
        let mut child = Command::new(program).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut memory = Memory::default();
        for _ in 0..6 {
            child.stdin.as_mut().unwrap().write_all(&vec![b'x'; 4 << 20]).unwrap();
            memory.sample(child.id()).unwrap();
        }
        child.wait().unwrap();
        memory.violation().map(|violation| violation.promise)
    };
    // With no line end in sight, tail must keep everything.
    assert_eq!([broken_by("tail"), broken_by("cat")], [Some(Promise::FlatMemory), None]);
}
