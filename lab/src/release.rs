//! The binaries that ship: this checkout's, and that of the first release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::{Process, Scratch};
use crate::{repository, tools};

pub const FIRST_VERSION: &str = "0.1.0";
pub const FIRST_COMMIT: &str = "6f1b110";

/// Builds the static binary of this checkout, for `amd64`, `arm64` or else this machine.
pub fn static_binary(architecture: Option<&str>) -> Result<PathBuf> {
    build(static_build(repository()).args(architecture))
}

/// The static binary of the first release, which is built from the repository's history on first use.
pub fn first_binary() -> Result<PathBuf> {
    let dir = tools::cached(&format!("mooring-{FIRST_VERSION}"), &[FIRST_COMMIT], |dir| {
        let source = Scratch::new("release")?;
        let archive = source.path().join("source.tar");
        let mut git = Command::new("git");
        Process::run("git", git.args(["archive", FIRST_COMMIT, "--output"]).arg(&archive).current_dir(repository()))
            .with_context(|| format!("the commit {FIRST_COMMIT} cannot be read. Fix: run `git fetch --unshallow`"))?;
        Process::run("tar", Command::new("tar").arg("-xf").arg(&archive).current_dir(source.path()))?;
        let binary = build(static_build(source.path()).env_remove("CARGO_TARGET_DIR"))?;
        fs::create_dir_all(dir)?;
        Ok(fs::copy(binary, dir.join("mooring")).map(drop)?)
    })?;
    Ok(dir.join("mooring"))
}

/// `cargo run` and `cargo test` describe their package in variables that some build scripts watch, and would be
/// rebuilt for.
pub fn forget_own_package(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

fn static_build(workspace: &Path) -> Command {
    let mut command = Command::new(repository().join("deploy/image/static-build.sh"));
    forget_own_package(&mut command).current_dir(workspace).stderr(Stdio::inherit());
    command
}

fn build(command: &mut Command) -> Result<PathBuf> {
    let output = command.output().context("cannot run deploy/image/static-build.sh")?;
    ensure!(output.status.success(), "the static build failed");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}
