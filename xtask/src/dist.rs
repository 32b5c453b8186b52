//! `cargo xtask dist`: the static binary, its image and their checksums.

mod dns;
mod elf;
mod empty_root;
mod image;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mooring_lab::tools::sha256;
use mooring_lab::{release, repository};

const SIZE_LIMIT: usize = 20_000_000;
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Package this static binary, in place of a fresh release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// Build for this architecture [default: the machine's own]
    #[arg(long, value_parser = ["amd64", "arm64"], conflicts_with = "binary")]
    arch: Option<String>,

    /// The image's name [default: localhost/mooring:VERSION]
    #[arg(long, value_name = "REGISTRY/NAME:TAG", value_parser = image::Name::parse)]
    image: Option<image::Name>,

    /// Where the files go [default: dist in the repository]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// First try TLS and name resolution with the binary in an empty root. Needs root and the lab, and for another
    /// architecture a static QEMU
    #[arg(long)]
    check: bool,

    /// The half of --check that runs inside a network namespace.
    #[arg(long, hide = true, requires = "binary")]
    check_here: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let path = match args.binary {
        Some(path) => path,
        None => release::static_binary(args.arch.as_deref())?,
    };
    let binary = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let elf = elf::Elf::read(&binary).with_context(|| format!("{} is no 64-bit Linux program", path.display()))?;
    ensure!(
        elf.is_static,
        "{} is linked dynamically. Fix: build it with -C target-feature=+crt-static",
        path.display()
    );
    if args.check_here {
        return empty_root::check_here(&path, elf.cpu).await;
    }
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

fn write(out: &Path, binary: &[u8], architecture: &str, name: &image::Name) -> Result<()> {
    ensure!(binary.len() <= SIZE_LIMIT, "the binary has {} bytes, and the limit is {SIZE_LIMIT}", binary.len());
    let image = image::build(binary, architecture, name)?;
    let stem = format!("mooring-{VERSION}-linux-{architecture}");
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    for (file, contents, mode) in [(stem.clone(), binary, 0o755), (format!("{stem}.oci.tar"), &image.archive, 0o644)] {
        let path = out.join(&file);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
        println!("{}  {:.1} MB", path.display(), contents.len() as f64 / 1e6);
    }
    fs::write(out.join("SHA256SUMS"), checksums(out)?)?;
    println!("The image is {name}, with the digest {}", image.digest);
    Ok(())
}

/// Of this version's files, with those that an earlier run wrote for another architecture.
fn checksums(out: &Path) -> Result<String> {
    let mut lines = BTreeMap::new();
    for entry in fs::read_dir(out)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        if file.starts_with(&format!("mooring-{VERSION}-linux-")) {
            let line = format!("{}  {file}\n", sha256(&fs::read(out.join(&file))?));
            lines.insert(file, line);
        }
    }
    Ok(lines.into_values().collect())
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
    fn the_checksums_cover_both_architectures() {
        let (dir, _) = write_to_new_folder(b"a program");
        write(dir.path(), b"another", "arm64", &image::Name::parse("localhost/mooring:1").unwrap()).unwrap();
        let sums = fs::read_to_string(dir.path().join("SHA256SUMS")).unwrap();
        assert_eq!(["amd64", "arm64"].map(|architecture| sums.matches(architecture).count()), [2, 2], "{sums}");
    }

    #[test]
    fn a_binary_over_the_limit_is_refused_and_nothing_is_written() {
        let (dir, result) = write_to_new_folder(&vec![0; SIZE_LIMIT + 1]);
        assert!(result.unwrap_err().to_string().contains("20000001 bytes"));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}
