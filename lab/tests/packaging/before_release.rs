//! Each of these builds the last commit, or the checkout, from nothing.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use mooring_lab::process::{Process, Scratch};
use mooring_lab::{Launch, NodeSpec, Scope, release, tools};

use super::*;

/// The variable that names another image to build in than the Containerfile's own.
const BUILDER: &str = "MOORING_LAB_BUILDER";

fn build(name: &str, command: &mut Command) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    Process::run(name, release::forget_own_package(command)).unwrap();
}

fn cargo(dir: &Path) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(dir).env("CARGO_TARGET_DIR", repository().join("target/packaging"));
    cargo
}

/// It is not optimised, which would take twice as long and show no more.
fn install(dir: &Scratch) -> Command {
    let mut cargo = cargo(dir.path());
    cargo.args(["install", "--locked", "--debug", "--root=."]);
    cargo
}

async fn initialises_a_node(dir: &Scratch) {
    let (scope, mooring) = (Scope::new().await, Launch::default().program(dir.path().join("bin/mooring")));
    let help = mooring.clone().args(["run", "--help"]).run().await.expect_code(0).stdout;
    assert!(["aws", "openstack", "vsphere"].iter().all(|provider| help.contains(provider)), "{help}");
    let name = scope.name("maple");
    let inventory = format!("machines: [{{name: {name}, nics: [{{addresses: [10.1.0.5]}}]}}]");
    let launch = mooring.args(["--cloud-provider=metal", "--cloud-config=inventory.yaml"]);
    let _controller = scope.start(launch.file("inventory.yaml", inventory)).await;
    scope.add(NodeSpec::new(&name)).await;
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("10.1.0.5"));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test --before-release"]
async fn it_installs_from_a_git_url() {
    let dir = Scratch::new("from-git").unwrap();
    build("install-git", install(&dir).args(["--git", &format!("file://{}", repository().display()), "mooring"]));
    initialises_a_node(&dir).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test --before-release"]
async fn it_installs_from_the_archives_of_cargo_package() {
    let dir = Scratch::new("from-archives").unwrap();
    build("package", cargo(repository()).args(["package", "--locked", "--no-verify", "--allow-dirty"]));
    // The archives name each other as if they were published.
    let mut patches = "[patch.crates-io]\n".to_owned();
    for entry in fs::read_dir(repository().join("target/packaging/package")).unwrap().map(Result::unwrap) {
        let file = entry.file_name().into_string().unwrap();
        let Some(name) = file.strip_suffix(&format!("-{VERSION}.crate")) else { continue };
        Process::run("tar", Command::new("tar").arg("-xzf").arg(entry.path()).current_dir(dir.path())).unwrap();
        patches += &format!("{name}.path = '{}/{name}-{VERSION}'\n", dir.path().display());
    }
    dir.write(".cargo/config.toml", patches).unwrap();
    let source = dir.path().join(format!("mooring-{VERSION}"));
    // This puts the patches into the archive's lock file, and keeps every other version.
    build("fetch", cargo(&source).arg("fetch"));
    build("install-archives", install(&dir).arg("--path").arg(source));
    initialises_a_node(&dir).await;
}

#[test]
#[ignore = "needs the lab: run cargo xtask test --before-release"]
fn the_containerfile_gives_the_image_that_dist_makes_of_its_binary() {
    let buildah = tools::on_path("buildah").expect("this needs buildah, and root");
    let dir = Scratch::new("containerfile").unwrap();
    let archive = dir.path().join("image.tar");
    let mut command = Command::new(buildah);
    command.args(["build", "--isolation=chroot", "--identity-label=false", "--disable-compression"]);
    command.args(std::env::var(BUILDER).map(|image| format!("--build-arg=BUILDER={image}")));
    build("buildah", command.arg(format!("--tag=oci-archive:{}", archive.display())).arg(repository()));

    let built = fs::read(archive).unwrap();
    let layer = entries(&built).into_values().map(|(_, contents)| contents).max_by_key(Vec::len).unwrap();
    let (binary, built) = (&entries(&layer)["bin/mooring"].1, Contents::of(&built));
    assert_eq!(built, Contents::from_dist(binary, built.architecture.as_str().unwrap()));

    let program = dir.write("mooring", binary).unwrap();
    Process::run("chmod", Command::new("chmod").arg("+x").arg(&program)).unwrap();
    // In an empty root, only a static binary starts.
    let version = Command::new("chroot").arg(dir.path()).args(["/mooring", "--version"]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(version).unwrap(), format!("mooring {VERSION}\n"));
    println!("The binary's SHA-256 is {}", sha256(binary));
}
