//! The programs of `lab/tools.lock`, installed into a cache on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::process::{Process, Scratch};

const LOCK: &str = include_str!("../tools.lock");
/// The variable that names another version of Kubernetes than the pinned one.
pub const KUBERNETES_VERSION: &str = "MOORING_LAB_KUBERNETES_VERSION";

/// `MOORING_LAB_CACHE`, or `mooring-lab` in the user's cache folder.
pub fn cache_dir() -> PathBuf {
    let from = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let dir = from("MOORING_LAB_CACHE").unwrap_or_else(|| {
        let home = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
        from("XDG_CACHE_HOME").unwrap_or_else(home).join("mooring-lab")
    });
    std::path::absolute(&dir).unwrap_or(dir)
}

/// The SHA-256 of `bytes` in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// A folder of the cache, which `build` fills once for each value of `inputs`.
///
/// Other processes wait meanwhile, and what an interrupted build left is thrown away.
pub fn cached(name: &str, inputs: &[&str], build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache_dir();
    let dir = cache.join(format!("{name}-{}", &sha256(inputs.join("\n").as_bytes())[..10]));
    let done = dir.join(".complete");
    if done.exists() {
        return Ok(dir);
    }
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}; set MOORING_LAB_CACHE", cache.display()))?;
    let progress = Progress::start(format!("installing {name} into {} (first use only)", cache.display()));
    let lock = File::create(dir.with_extension("lock"))?;
    lock.lock()?;
    if !done.exists() {
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        build(&dir).with_context(|| format!("cannot install {name}"))?;
        fs::write(done, "")?;
    }
    progress.finish();
    Ok(dir)
}

/// The packages that `lab/tools.lock` pins for a group.
pub(crate) fn pins(group: &str) -> Result<Vec<&'static str>> {
    LOCK.lines()
        .map(str::split_whitespace)
        .find_map(|mut words| (words.next() == Some(group)).then(|| words.collect()))
        .with_context(|| format!("lab/tools.lock has no group {group:?}"))
}

/// The version of Kubernetes that `lab/tools.lock` pins.
pub fn pinned_kubernetes() -> &'static str {
    let pin = LOCK.split_whitespace().find_map(|pin| pin.strip_prefix("kubernetes-server="));
    pin.expect("lab/tools.lock pins kubernetes-server")
}

fn with_chosen_kubernetes(pin: &str) -> String {
    match (pin.split_once('='), std::env::var(KUBERNETES_VERSION)) {
        (Some((package @ ("kubernetes-server" | "kubernetes-client" | "kubernetes-node"), _)), Ok(version)) => {
            format!("{package}={version}")
        }
        _ => pin.to_owned(),
    }
}

/// The 34 of 1.34, from the API server's own program.
pub fn kubernetes_minor() -> Result<u32> {
    static MINOR: OnceLock<u32> = OnceLock::new();
    if let Some(minor) = MINOR.get() {
        return Ok(*minor);
    }
    let output = Command::new(kubernetes("kube-apiserver")?).arg("--version").output()?;
    let minor = String::from_utf8_lossy(&output.stdout).split('.').nth(1).and_then(|minor| minor.parse().ok());
    minor.map(|minor| *MINOR.get_or_init(|| minor)).context("kube-apiserver does not tell its version")
}

/// The `bin` folder of a group of `lab/tools.lock`.
pub fn bin_dir(group: &str) -> Result<PathBuf> {
    let pins: Vec<String> = pins(group)?.into_iter().map(with_chosen_kubernetes).collect();
    let pins: Vec<&str> = pins.iter().map(String::as_str).collect();
    let prefix = cached(group, &pins, |dir| {
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path).context(
            "the lab takes its servers from conda-forge: put micromamba, mamba or conda on PATH \
             (for etcd and kube-apiserver alone, KUBEBUILDER_ASSETS will do)",
        )?;
        // Installs share the package cache of conda, which does not always survive two at once.
        let lock = File::create(cache_dir().join("conda.lock"))?;
        lock.lock()?;
        let mut create = Command::new(conda);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        Process::run(&format!("install-{group}"), create.arg(dir).args(&pins))
    })?;
    Ok(prefix.join("bin"))
}

/// The files of a group of Debian packages. They are unpacked, not installed, so no service starts.
pub(crate) fn unpacked_debian_packages(group: &str) -> Result<PathBuf> {
    let (packages, log) = (pins(group)?, format!("install-{group}"));
    cached(group, &packages, |dir| {
        let downloads = Scratch::new("debs")?;
        Process::run(&log, Command::new("apt-get").arg("download").args(&packages).current_dir(downloads.path()))
            .context("apt-get cannot fetch them; `apt-get update` may help")?;
        for package in fs::read_dir(downloads.path())? {
            Process::run(&log, Command::new("dpkg").arg("--extract").arg(package?.path()).arg(dir))?;
        }
        Ok(())
    })
}

/// A virtual environment with exactly the packages of a requirements file. Returns its `bin` folder.
pub fn python_env(name: &str, requirements: &str) -> Result<PathBuf> {
    let bin = bin_dir("python")?;
    let env = cached(name, &[&bin.to_string_lossy(), requirements], |dir| {
        let log = format!("install-{name}");
        Process::run(&log, Command::new(bin.join("uv")).args(["venv", "--python"]).arg(bin.join("python")).arg(dir))?;
        fs::write(dir.join("requirements.txt"), requirements)?;
        let mut install = Command::new(bin.join("uv"));
        install.args(["pip", "install", "--no-deps", "--python", "bin/python", "--requirement", "requirements.txt"]);
        Process::run(&log, install.current_dir(dir))
    })?;
    Ok(env.join("bin"))
}

/// `etcd`, `kube-apiserver`, `kubectl` or `kube-controller-manager`; from `KUBEBUILDER_ASSETS` if it is there.
pub fn kubernetes(program: &str) -> Result<PathBuf> {
    if let Some(assets) = std::env::var_os("KUBEBUILDER_ASSETS").filter(|value| !value.is_empty()) {
        let path = std::path::absolute(Path::new(&assets).join(program))?;
        if path.is_file() {
            return Ok(path);
        }
        let required = matches!(program, "etcd" | "kube-apiserver");
        anyhow::ensure!(!required, "KUBEBUILDER_ASSETS is set, but {} does not exist", path.display());
    }
    Ok(bin_dir("kubernetes")?.join(program))
}

/// `flag=0` for the versions whose programs would also serve plain HTTP, on a fixed port.
pub fn no_plain_http(flag: &str) -> Result<Option<String>> {
    Ok((kubernetes_minor()? < 22).then(|| format!("{flag}=0")))
}

/// The path of `kubectl`.
pub fn kubectl() -> PathBuf {
    kubernetes("kubectl").expect("kubectl installs")
}

/// The path of `helm`.
pub fn helm() -> PathBuf {
    bin_dir("helm").expect("helm installs").join("helm")
}

/// Finds a program on `PATH` or in the system's `sbin` folders.
pub fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    dirs.map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// Tells on stderr that a long step has begun, that it goes on, and how long it took.
pub struct Progress {
    what: String,
    start: Instant,
    _ticking: mpsc::Sender<()>,
}

impl Progress {
    pub fn start(what: impl Into<String>) -> Self {
        let (what, start) = (what.into(), Instant::now());
        eprintln!("  ... {what}");
        let (ticking, dropped) = mpsc::channel();
        let label = what.clone();
        std::thread::spawn(move || {
            while dropped.recv_timeout(Duration::from_secs(15)) == Err(RecvTimeoutError::Timeout) {
                eprintln!("  ... {label}: {} s so far", start.elapsed().as_secs());
            }
        });
        Self { what, start, _ticking: ticking }
    }

    pub fn finish(self) {
        eprintln!("   ok {} ({:.1} s)", self.what, self.start.elapsed().as_secs_f32());
    }
}
