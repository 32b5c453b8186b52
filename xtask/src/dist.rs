//! `cargo xtask dist`: the static binary, its image and their checksums.

mod dns;
mod elf;
mod empty_root;
mod image;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mooring_lab::repository;
use mooring_lab::tools::sha256;

use crate::cargo;

const SIZE_LIMIT: usize = 20_000_000;
/// With an older glibc such a binary links, and crashes as it starts.
const PACKED_RELOCATIONS_SINCE: (u32, u32) = (2, 36);
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Package this static binary, in place of a fresh release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// The image's name [default: localhost/mooring:VERSION]
    #[arg(long, value_name = "REGISTRY/NAME:TAG", value_parser = image::Name::parse)]
    image: Option<image::Name>,

    /// Where the files go [default: dist in the repository]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// First try TLS and name resolution with the binary in an empty root. Needs root and the lab
    #[arg(long)]
    check: bool,

    /// The half of --check that runs inside a network namespace.
    #[arg(long, hide = true, requires = "binary")]
    check_here: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let path = match args.binary {
        Some(path) => path,
        None => build().await?,
    };
    if args.check_here {
        return empty_root::check_here(&path).await;
    }
    let binary = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let elf = elf::Elf::read(&binary).with_context(|| format!("{} is no 64-bit Linux program", path.display()))?;
    ensure!(
        elf.is_static,
        "{} is linked dynamically. Fix: build it with -C target-feature=+crt-static",
        path.display()
    );
    if args.check {
        empty_root::check(&path).await?;
    }
    let name = match args.image {
        Some(name) => name,
        None => image::Name::parse(&format!("localhost/mooring:{VERSION}"))?,
    };
    let out = args.out.unwrap_or_else(|| repository().join("dist"));
    write(&out, &binary, elf.architecture, &name)
}

/// Builds the binary that ships, and returns its path.
///
/// It links glibc statically. musl would be smaller, but its allocator is much slower.
pub async fn build() -> Result<PathBuf> {
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).context("set CARGO_HOME")?;
    let mut flags = vec![
        "-Ctarget-feature=+crt-static".to_owned(),
        // Panic messages hold source paths, which would differ between builders.
        format!("--remap-path-prefix={}=cargo", cargo_home.display()),
    ];
    if glibc_version()? >= PACKED_RELOCATIONS_SINCE {
        // All relocations are read at the start and stay resident. Packing them saves 0.7 MiB.
        flags.push("-Clink-arg=-Wl,-z,pack-relative-relocs".to_owned());
    }
    // Naming a target keeps the flags away from procedural macros, which cannot be static.
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut build = cargo::command();
    build.args(["build", "--release", "--locked", "--package", "mooring", "--target", &target]);
    let dir =
        std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| Ok(repository().join("target")), std::path::absolute)?;
    build.arg("--target-dir").arg(&dir).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    ensure!(build.status().await.context("cannot run cargo")?.success(), "the release build failed");
    Ok(dir.join(target).join("release/mooring"))
}

fn glibc_version() -> Result<(u32, u32)> {
    let output =
        std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output().context("cannot run getconf")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers = text.split([' ', '.', '\n']).filter_map(|part| part.parse().ok());
    numbers.next().zip(numbers.next()).context("the static binary needs glibc, and getconf names none")
}

fn write(out: &Path, binary: &[u8], architecture: &str, name: &image::Name) -> Result<()> {
    ensure!(binary.len() <= SIZE_LIMIT, "the binary has {} bytes, and the limit is {SIZE_LIMIT}", binary.len());
    let image = image::build(binary, architecture, name)?;
    let stem = format!("mooring-{VERSION}-linux-{architecture}");
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let mut sums = String::new();
    for (file, contents, mode) in [(stem.clone(), binary, 0o755), (format!("{stem}.oci.tar"), &image.archive, 0o644)] {
        let path = out.join(&file);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
        sums += &format!("{}  {file}\n", sha256(contents));
        println!("{}  {:.1} MB", path.display(), contents.len() as f64 / 1e6);
    }
    fs::write(out.join("SHA256SUMS"), sums)?;
    println!("The image is {name}, with the digest {}", image.digest);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn write_to_new_folder(binary: &[u8]) -> (tempfile::TempDir, Result<()>) {
        let dir = tempfile::tempdir().unwrap();
        let result = write(dir.path(), binary, "amd64", &image::Name::parse("localhost/mooring:1").unwrap());
        (dir, result)
    }

    #[test]
    fn two_runs_give_the_same_checksums_and_sha256sum_accepts_them() {
        let sums = [(); 2].map(|()| {
            let (dir, result) = write_to_new_folder(b"a program");
            result.unwrap();
            let check = Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(dir.path()).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&check.stdout).matches(": OK").count(), 2, "{check:?}");
            fs::read_to_string(dir.path().join("SHA256SUMS")).unwrap()
        });
        assert_eq!(sums[0], sums[1]);
    }

    #[test]
    fn a_binary_over_the_limit_is_refused_and_nothing_is_written() {
        let (dir, result) = write_to_new_folder(&vec![0; SIZE_LIMIT + 1]);
        assert!(result.unwrap_err().to_string().contains("20000001 bytes"));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}
