//! `cargo xtask fuzz`.

#[cfg(test)]
#[path = "../../fuzz/src/checks/mod.rs"]
mod checks;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use mooring_lab::process::Process;
use mooring_lab::repository;

/// Mooring has no unsafe code for a sanitizer to watch.
const BUILD_FLAGS: [&str; 2] = ["--sanitizer=none", "--codegen-units=16"];

/// Each target, with the files that seed it besides those in `fuzz/seeds/TARGET`.
const TARGETS: [(&str, &[&str]); 13] = [
    ("aws", &[]),
    ("ec2", &[]),
    ("env_file", &["crates/mooring/tests/released/0.1.0/node-ip/kubelet"]),
    ("flags", &[]),
    ("gcfg", &["examples/aws/cloud.conf", "examples/openstack/cloud.conf", "examples/vsphere/vsphere.conf"]),
    ("inventory", &["examples/multi-nic-inventory.yaml"]),
    (
        "kubernetes",
        &[
            "crates/k8s/testdata/nodes-list.pb",
            "crates/k8s/testdata/nodes-watch.json",
            "crates/k8s/testdata/nodes-watch.pb",
        ],
    ),
    ("openstack", &[]),
    ("policy", &["examples/policy.yaml", "examples/aws/ipv6-inside.yaml", "examples/host/policy.yaml"]),
    (
        "saved",
        &[
            "examples/aws/describe-instances.json",
            "examples/host/bonded.json",
            "examples/host/bonded.txt",
            "examples/openstack/nova-server.json",
            "examples/openstack/server-show-old.json",
            "examples/openstack/server-show.json",
            "examples/vsphere/govc-vm-info.json",
        ],
    ),
    ("selectors", &[]),
    ("soap", &["crates/vsphere/testdata/retrieve-vm.xml"]),
    ("yaml", &["examples/openstack/clouds.yaml", "examples/vsphere/vsphere.yaml"]),
];

#[derive(clap::Args)]
pub struct Args {
    /// The targets to run, one after another [default: all]
    #[arg(value_parser = PossibleValuesParser::new(TARGETS.map(|(name, _)| name)))]
    targets: Vec<String>,
    /// How long each runs
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub async fn run(args: Args) -> Result<()> {
    let is_installed = cargo_fuzz().arg("--version").stdout(Stdio::null()).status().is_ok_and(|it| it.success());
    ensure!(is_installed, "fuzzing needs: rustup toolchain install nightly && cargo install cargo-fuzz");
    // So that the versions of the dependencies are the ones that ship.
    fs::copy(repository().join("Cargo.lock"), repository().join("fuzz/Cargo.lock"))?;
    let built = cargo_fuzz().arg("build").args(BUILD_FLAGS).status()?;
    ensure!(built.success(), "the targets did not build");

    let mut failed = Vec::new();
    for (name, examples) in TARGETS {
        if (args.targets.is_empty() || args.targets.iter().any(|it| it == name)) && !fuzz(name, examples, args.seconds)?
        {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "{} failed; the inputs are in fuzz/artifacts", failed.join(", "));
    Ok(())
}

/// Says whether the target lasted its time.
fn fuzz(name: &str, examples: &[&str], seconds: u32) -> Result<bool> {
    let corpus = repository().join("fuzz/corpus").join(name);
    fs::create_dir_all(&corpus)?;
    for (index, seed) in seeds(name, examples).iter().enumerate() {
        fs::copy(seed, corpus.join(format!("seed-{index}"))).with_context(|| seed.display().to_string())?;
    }
    let mut command = cargo_fuzz();
    command.arg("run").args(BUILD_FLAGS).args([name, "--", "-max_len=32768", "-timeout=60", "-print_final_stats=1"]);
    let mut process = Process::spawn(&format!("fuzz-{name}"), command.arg(format!("-max_total_time={seconds}")))?;
    let passed = process.wait()?.success();
    let log = process.log();
    let executions = log.lines().find_map(|line| line.strip_prefix("stat::number_of_executed_units:"));
    println!(
        "{:>8}  {name:<10} {} executions",
        if passed { "ok" } else { "FAILED" },
        executions.unwrap_or("no").trim()
    );
    if !passed {
        log.lines().skip_while(|line| !line.contains("panicked at")).take(4).for_each(|line| println!("{line:.500}"));
        println!("The whole log is {}", process.log_path().display());
    }
    Ok(passed)
}

fn seeds(name: &str, examples: &[&str]) -> Vec<PathBuf> {
    let own = fs::read_dir(repository().join("fuzz/seeds").join(name)).into_iter().flatten().flatten();
    own.map(|entry| entry.path()).chain(examples.iter().map(|path| repository().join(path))).collect()
}

fn cargo_fuzz() -> Command {
    let mut command = Command::new("rustup");
    command.args(["run", "nightly", "cargo", "fuzz"]).current_dir(repository());
    // They name the toolchain that runs xtask.
    command.env_remove("CARGO").env_remove("RUSTC");
    command
}

#[cfg(test)]
mod tests {
    use super::checks::*;
    use super::*;

    #[test]
    fn every_target_has_seeds_and_its_checks_hold_on_them() {
        let checks: [fn(&[u8]); TARGETS.len()] =
            [aws, ec2, env_file, flags, gcfg, inventory, kubernetes, openstack, policy, saved, selectors, soap, yaml];
        for ((name, examples), check) in TARGETS.into_iter().zip(checks) {
            let seeds = seeds(name, examples);
            assert!(!seeds.is_empty() && repository().join(format!("fuzz/src/bin/{name}.rs")).exists(), "{name}");
            for seed in seeds {
                eprintln!("{}", seed.display());
                check(&fs::read(seed).unwrap());
            }
        }
    }
}
