//! `cargo xtask semver`: checks that a program written against the release still compiles.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mooring_lab::process::Process;
use mooring_lab::release::FIRST_COMMIT as RELEASE;
use mooring_lab::{repository, tools};

const TOOL: &str = "cargo-semver-checks";
const TOOL_VERSION: &str = "0.51.0";

#[derive(clap::Args)]
pub struct Args {
    /// Check only these folders of crates/ [default: every library of the release]
    crates: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let released = released_libraries()?;
    for name in &args.crates {
        ensure!(released.contains(name), "the release has no library {name:?}; it has {}", released.join(", "));
    }
    let chosen = if args.crates.is_empty() { &released } else { &args.crates };
    refuse_waivers(chosen)?;
    let tool = find_or_install_tool()?;

    let mut failed = Vec::new();
    for name in chosen {
        if !passes(&tool, name)? {
            failed.push(name.as_str());
        }
    }
    ensure!(failed.is_empty(), "these break the interface of {RELEASE}, or cannot be checked: {}", failed.join(", "));
    eprintln!("The interface of {RELEASE} is kept by: {}", chosen.join(", "));
    Ok(())
}

/// The folders of `crates/` that had a `lib.rs` in the release.
fn released_libraries() -> Result<Vec<String>> {
    let mut git = Command::new("git");
    git.args(["ls-tree", "-r", "--name-only", RELEASE, "crates"]).current_dir(repository());
    let listing = git.stderr(Stdio::inherit()).output().context("cannot run git")?.stdout;
    let library = |file: &str| Some(file.strip_prefix("crates/")?.strip_suffix("/src/lib.rs")?.to_owned());
    let libraries: Vec<String> = String::from_utf8_lossy(&listing).lines().filter_map(library).collect();
    ensure!(!libraries.is_empty(), "the commit {RELEASE} cannot be read. Fix: run `git fetch --unshallow`");
    Ok(libraries)
}

/// A manifest's `metadata.cargo-semver-checks` table can turn lints off.
fn refuse_waivers(crates: &[String]) -> Result<()> {
    let packages = crates.iter().map(|name| repository().join("crates").join(name));
    for manifest in packages.chain([repository().to_owned()]).map(|dir| dir.join("Cargo.toml")) {
        let text = std::fs::read_to_string(&manifest).with_context(|| format!("cannot read {}", manifest.display()))?;
        ensure!(!text.contains(TOOL), "{} has settings for {TOOL}. Fix: remove them", manifest.display());
    }
    Ok(())
}

/// Each version has other lints, so only the pinned one is taken from `PATH`.
fn find_or_install_tool() -> Result<PathBuf> {
    if let Some(tool) = tools::on_path(TOOL).filter(|tool| is_pinned_version(tool)) {
        return Ok(tool);
    }
    let root = tools::cached(TOOL, &[TOOL_VERSION], |root| {
        let mut install = Command::new("cargo");
        install.args(["install", "--locked", TOOL, "--version", TOOL_VERSION, "--root"]).arg(root);
        Process::run("install-semver-checks", &mut install)
    })?;
    Ok(root.join("bin").join(TOOL))
}

fn is_pinned_version(tool: &Path) -> bool {
    let output = Command::new(tool).arg("--version").output();
    output
        .is_ok_and(|output| String::from_utf8_lossy(&output.stdout).split_whitespace().any(|word| word == TOOL_VERSION))
}

fn passes(tool: &Path, name: &str) -> Result<bool> {
    eprintln!("== {name}");
    let mut check = Command::new(tool);
    check.args(["semver-checks", "--color=never", "--baseline-rev", RELEASE, "--package", &format!("mooring-{name}")]);
    // Left to guess from a version below 1.0, the tool may take the change for a major one and run no lint.
    check.arg("--release-type=minor");
    // The tool builds each crate in a folder of its own. With this, they share their dependencies' builds.
    check.env("CARGO_BUILD_BUILD_DIR", repository().join("target/semver-build"));
    let output = check.current_dir(repository()).stdout(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", tool.display()))?;
    let log = String::from_utf8_lossy(&output.stderr);
    eprint!("{log}");
    if output.status.success() {
        ensure!(lints_run(&log) > 0, "{TOOL} ran no lint on {name}");
    }
    Ok(output.status.success())
}

/// The count in a line such as `Checked [0.1s] 196 checks: 196 pass, 49 skip`.
fn lints_run(log: &str) -> usize {
    let count = |line: &str| line.split_once(" checks:")?.0.split_whitespace().last()?.parse().ok();
    log.lines().find_map(count).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_skipped_every_lint_or_gave_no_count_is_told_from_a_real_one() {
        assert_eq!(lints_run("    Checking a v0.1.0\n     Checked [   0.012s] 196 checks: 196 pass, 49 skip\n"), 196);
        assert_eq!(lints_run("     Checked [   0.000s] 0 checks: 0 pass, 245 skip\n"), 0);
        assert_eq!(lints_run("    Finished [   0.000s]\n"), 0);
    }
}
