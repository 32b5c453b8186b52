//! VMware's simulator of vCenter.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::Server;
use crate::process::{Process, Scratch};
use crate::tls::Ca;
use crate::{Launch, free_port, repository, tools};

/// The inventory that a simulator starts with, and its settings.
#[derive(Clone, Debug)]
pub struct VcsimOptions {
    /// They are named `DC0`, `DC1` and so on.
    pub datacenters: u32,
    /// Each datacenter has two resource pools.
    pub vms_per_pool: u32,
    /// In each datacenter, besides `VM Network`.
    pub port_groups: u32,
    /// Ends sessions that are idle for this long.
    pub session_timeout: Option<Duration>,
}

impl Default for VcsimOptions {
    fn default() -> Self {
        Self { datacenters: 1, vms_per_pool: 2, port_groups: 1, session_timeout: None }
    }
}

/// govmomi's simulator on 127.0.0.1, over TLS with a certificate from a CA of its own.
pub struct Vcsim {
    dir: PathBuf,
    port: u16,
    _owned: Option<(Process, Scratch)>,
}

impl Vcsim {
    pub const USER: &str = "lab";
    pub const PASSWORD: &str = "lab-password";

    /// The one that the run shares, with the default options.
    pub fn shared() -> Self {
        let dir = PathBuf::from(Server::Vcsim.address());
        let port = read(&dir, "port").parse().expect("the port is a number");
        Self { dir, port, _owned: None }
    }

    /// Starts one of the caller's own. With few VMs that takes well under a second.
    pub async fn start(options: VcsimOptions) -> Result<Self> {
        let program = tokio::task::spawn_blocking(|| build("vcsim", ".")).await??;
        let (dir, ca, port) = (Scratch::new("vcsim")?, Ca::generate(), free_port());
        let identity = ca.loopback();
        dir.write("ca.crt", ca.cert())?;
        dir.write("server.crt", identity.cert)?;
        dir.write("server.key", identity.key)?;
        dir.write("port", port.to_string())?;

        let mut command = Command::new(program);
        command.current_dir(dir.path()).env_clear().env("TMPDIR", dir.path());
        command
            .args(["-cert=server.crt", "-key=server.key", "-username", Self::USER, "-password", Self::PASSWORD])
            .args([
                format!("-listen=127.0.0.1:{port}"),
                format!("-datacenters={}", options.datacenters),
                format!("-vms={}", options.vms_per_pool),
                format!("-portgroups={}", options.port_groups),
                format!("-session-timeout={}ms", options.session_timeout.unwrap_or_default().as_millis()),
            ]);
        let mut process = Process::spawn("vcsim", &mut command)?;
        process.wait_for_line("listening on").await?;
        Ok(Self { dir: dir.path().to_owned(), port, _owned: Some((process, dir)) })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The scheme, address and port, without `/sdk`.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The CA's certificate in PEM.
    pub fn ca(&self) -> String {
        read(&self.dir, "ca.crt")
    }

    /// The server's own certificate in PEM, from which to take a thumbprint.
    pub fn cert(&self) -> String {
        read(&self.dir, "server.crt")
    }

    /// `govc`, logged in, with its `vm.*` and `object.*` commands, `collect` and `find`. It is built on first use.
    pub fn govc(&self, args: &[&str]) -> Launch {
        Launch::new(args)
            .program(build("govc", "./govc").expect("govc builds"))
            .env("GOVC_URL", self.url() + "/sdk")
            .env("GOVC_USERNAME", Self::USER)
            .env("GOVC_PASSWORD", Self::PASSWORD)
            .env("GOVC_TLS_CA_CERTS", self.dir.join("ca.crt").to_string_lossy())
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }
}

fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap_or_else(|error| panic!("no simulator in {}: {error}", dir.display()))
}

/// Builds a package of the Go module in `lab/vcsim`.
fn build(name: &str, package: &str) -> Result<PathBuf> {
    let module = repository().join("lab/vcsim");
    let sources =
        [fs::read_to_string(module.join("go.mod"))?, fs::read_to_string(module.join(package).join("main.go"))?];
    let dir = tools::cached(name, &[&sources[0], &sources[1]], |dir| {
        let mut go = Command::new(tools::bin_dir("go")?.join("go"));
        go.current_dir(&module).env_remove("GOROOT").env("GOTOOLCHAIN", "local").env("CGO_ENABLED", "0");
        Process::run(
            &format!("install-{name}"),
            go.args(["build", "-buildvcs=false", "-o"]).arg(dir.join(name)).arg(package),
        )
    })?;
    Ok(dir.join(name))
}
