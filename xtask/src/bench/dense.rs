//! The cold start on EC2's largest instances, each with every address that the VPC CNI can give it.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use mooring_lab::fake::{FakeMachine, FakeNic};

use super::cold;
use super::report::table;
use super::results::{Case, Cloud, Runner, grouped, rounded};
use super::stage::{Programs, Stage};

const NODES: usize = 600;
const ENIS: u32 = 15;
const ADDRESSES_PER_ENI: u32 = 50;
const TARGET_MIB: f64 = 48.0;
const HEAD: [&str; 7] = ["Nodes", "Each instance", "Time, s", "CPU, s", "Cloud calls", "Peak, MiB", "Target, MiB"];

/// Prints its table, and fails if the peak is over the target. The target is not for a debug build.
pub async fn measure(programs: &Programs, is_debug_build: bool) -> Result<()> {
    let case = Case { nodes: NODES, others: 0, runner: Runner::Mooring(Cloud::Aws) };
    let mut stage = Stage::set(case).await?;
    for (number, machine) in (0..).zip(&mut stage.machines) {
        fill(machine, number);
        stage.cloud.put(machine);
    }
    let launch = programs.launch(case.runner, &stage).expect("Mooring is a program");
    let cold = cold::controller(&mut stage, launch).await?;
    let row = [
        grouped(NODES),
        format!("{ENIS} ENIs of {ADDRESSES_PER_ENI} addresses"),
        rounded(cold.seconds),
        rounded(cold.cpu_seconds),
        grouped(cold.cloud_calls),
        rounded(cold.peak_mib),
        rounded(TARGET_MIB),
    ];
    print!("## Large instances on AWS\n\n{}", table(HEAD, [row].into_iter()));
    ensure!(is_debug_build || cold.peak_mib <= TARGET_MIB, "the peak is over the target of {TARGET_MIB} MiB");
    Ok(())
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
