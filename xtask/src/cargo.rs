//! Calling cargo.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use mooring_lab::{release, repository};
use serde_json::Value;
use tokio::process::Command;

/// An executable that a build made.
pub struct Artifact {
    /// The name of its target.
    pub name: String,
    pub path: PathBuf,
    /// The folder of its package.
    pub package_dir: PathBuf,
    pub is_test: bool,
    /// Whether it comes from a `tests` folder.
    pub is_integration_test: bool,
}

/// Cargo, at the root of the repository.
pub fn command() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    release::forget_own_package(cargo.as_std_mut());
    cargo.current_dir(repository()).kill_on_drop(true);
    cargo
}

/// Runs a cargo command that builds, showing its progress, and returns the executables.
pub async fn build(args: &[&str]) -> Result<Vec<Artifact>> {
    let mut cargo = command();
    cargo.args(args).arg("--message-format=json-render-diagnostics").stdout(Stdio::piped());
    let output = cargo.spawn().context("cannot run cargo")?.wait_with_output().await?;
    ensure!(output.status.success(), "cargo {} failed", args.join(" "));
    let artifact = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Artifact {
            name: message["target"]["name"].as_str()?.to_owned(),
            path: message["executable"].as_str()?.into(),
            package_dir: PathBuf::from(message["manifest_path"].as_str()?).parent()?.to_owned(),
            is_test: message["profile"]["test"] == true,
            is_integration_test: message["target"]["kind"][0] == "test",
        })
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(artifact).collect())
}

/// The binary that `MOORING_BIN` names, if it is set.
pub fn given_mooring() -> Option<PathBuf> {
    std::env::var_os("MOORING_BIN").filter(|path| !path.is_empty()).and_then(|path| std::path::absolute(path).ok())
}

/// The program called `name` among `artifacts`.
pub fn program(artifacts: &[Artifact], name: &str) -> Option<PathBuf> {
    artifacts.iter().find(|artifact| artifact.name == name && !artifact.is_test).map(|artifact| artifact.path.clone())
}

/// `MOORING_BIN`, or else a fresh debug build of the binary.
pub async fn mooring() -> Result<PathBuf> {
    match given_mooring() {
        Some(path) => Ok(path),
        None => program(&build(&["build", "--package", "mooring"]).await?, "mooring").context("cargo built no binary"),
    }
}
