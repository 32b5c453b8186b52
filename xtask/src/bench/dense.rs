//! The cold start on EC2's largest instances, each with every address that the VPC CNI can give it.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use mooring_lab::fake::{FakeMachine, FakeNic};

use super::cold;
use super::report::table;
use super::results::{Case, Cloud, Cold, Runner, grouped, rounded};
use super::stage::{Programs, Stage};

/// Each count of Nodes, with its target in MiB.
const TARGETS: [(usize, f64); 2] = [(600, 48.0), (5000, 96.0)];
const ENIS: u32 = 15;
const ADDRESSES_PER_ENI: u32 = 50;
const HEAD: [&str; 7] = ["Nodes", "Each instance", "Time, s", "CPU, s", "Cloud calls", "Peak, MiB", "Target, MiB"];

/// Prints its table, and fails if a peak is over its target. The targets are not for a debug build.
pub async fn measure(programs: &Programs, is_debug_build: bool) -> Result<()> {
    let (mut rows, mut is_met) = (Vec::new(), true);
    for (nodes, target_mib) in if is_debug_build { &TARGETS[..1] } else { &TARGETS }.iter().copied() {
        let cold = cold_start(programs, nodes).await?;
        is_met &= cold.peak_mib <= target_mib;
        rows.push([
            grouped(nodes),
            format!("{ENIS} ENIs of {ADDRESSES_PER_ENI} addresses"),
            rounded(cold.seconds),
            rounded(cold.cpu_seconds),
            grouped(cold.cloud_calls),
            rounded(cold.peak_mib),
            rounded(target_mib),
        ]);
    }
    print!("## Large instances on AWS\n\n{}", table(HEAD, rows.into_iter()));
    ensure!(is_debug_build || is_met, "a peak is over its target");
    Ok(())
}

async fn cold_start(programs: &Programs, nodes: usize) -> Result<Cold> {
    let case = Case { nodes, others: 0, runner: Runner::Mooring(Cloud::Aws) };
    let mut stage = Stage::set(case).await?;
    for (number, machine) in (0..).zip(&mut stage.machines) {
        fill(machine, number);
        stage.cloud.put(machine);
    }
    let launch = programs.launch(case.runner, &stage).expect("Mooring is a program");
    cold::controller(&mut stage, launch).await
}

/// Keeps the first address, after which the Node is named. The others are counted up from `100.64.0.0`.
fn fill(machine: &mut FakeMachine, number: u32) {
    let FakeNic { network, addresses } = machine.nics[0].clone();
    machine.nics.clear();
    for eni in 0..ENIS {
        let first = Ipv4Addr::new(100, 64, 0, 0).to_bits() + (number * ENIS + eni) * ADDRESSES_PER_ENI;
        let addresses = (first..first + ADDRESSES_PER_ENI).map(|bits| Ipv4Addr::from_bits(bits).into()).collect();
        machine.nics.push(FakeNic { network: network.clone(), addresses });
    }
    machine.nics[0].addresses[0] = addresses[0];
}
