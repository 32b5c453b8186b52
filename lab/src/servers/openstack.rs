//! Keystone, Placement, Glance, Neutron, Nova and Octavia.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Server;
use crate::process::{Process, Scratch, log_dir};
use crate::tls::Ca;
use crate::{Launch, free_port, repository, tools, unique};

const REQUIREMENTS: &str = include_str!("../../openstack/requirements.lock");

/// What the migrated databases depend on, besides the packages.
const MIGRATION: [&str; 2] = [include_str!("../../openstack/stack.py"), include_str!("../../openstack/etc/mysql.cnf")];

/// A real OpenStack control plane over plain HTTP. Servers boot on Nova's fake driver, so no packets flow.
///
/// It has the users `admin` and `demo`, each with a project of its name; tests make their own networks and servers.
pub struct OpenStack {
    auth_url: String,
    _owned: Option<(Process, Scratch)>,
}

impl OpenStack {
    pub const REGION: &str = "RegionOne";
    pub const DOMAIN: &str = "Default";
    /// The administrator, and its project.
    pub const ADMIN: &str = "admin";
    /// A user with the role `member`, and its project.
    pub const USER: &str = "demo";
    /// The password of both.
    pub const PASSWORD: &str = "lab-password";
    /// The name of the public image.
    pub const IMAGE: &str = "fake";
    pub const FLAVOR_ID: &str = "1";
    pub const FLAVOR_NAME: &str = "m1.small";

    /// The one that the run shares.
    pub fn shared() -> Self {
        Self { auth_url: Server::OpenStack.address(), _owned: None }
    }

    pub(super) async fn start() -> Result<Self> {
        let template = tokio::task::spawn_blocking(migrated_databases).await??;
        let (dir, ca) = (Scratch::new("openstack")?, Ca::generate());
        dir.write("ca.crt", ca.cert())?;
        dir.write("ca.key", ca.key())?;
        let ports: [String; 6] = std::array::from_fn(|_| free_port().to_string());
        let mut command = stack("run", dir.path())?;
        let mut process =
            Process::spawn("openstack", command.arg("--template").arg(template).arg("--ports").args(&ports))?;
        process.wait_for_line("stack is ready").await?;
        Ok(Self { auth_url: format!("http://127.0.0.1:{}/v3", ports[0]), _owned: Some((process, dir)) })
    }

    /// Keystone's URL, ending in `/v3`.
    pub fn auth_url(&self) -> &str {
        &self.auth_url
    }

    /// The `openstack` command, logged in as [`USER`](Self::USER).
    pub fn cli(&self, args: &[&str]) -> Launch {
        Launch::new(args)
            .program(python_bin().expect("OpenStack installs").join("openstack"))
            .env("OS_AUTH_URL", &self.auth_url)
            .env("OS_USERNAME", Self::USER)
            .env("OS_PASSWORD", Self::PASSWORD)
            .env("OS_PROJECT_NAME", Self::USER)
            .env("OS_USER_DOMAIN_NAME", Self::DOMAIN)
            .env("OS_PROJECT_DOMAIN_NAME", Self::DOMAIN)
    }
}

fn python_bin() -> Result<PathBuf> {
    tools::python_env("openstack", REQUIREMENTS)
}

/// `stack.py` in `dir`, with none of the user's `OS_*` or proxy variables.
fn stack(action: &str, dir: &Path) -> Result<Command> {
    let mut command = Command::new(python_bin()?.join("python"));
    command.current_dir(dir).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", dir).env("TMPDIR", dir);
    command.arg(repository().join("lab/openstack/stack.py")).args([action, "--password", OpenStack::PASSWORD]);
    command.arg("--mysqld").arg(tools::bin_dir("mysql")?.join("mysqld"));
    command.arg("--logs").arg(log_dir().join(unique("openstack-")));
    Ok(command)
}

/// Migrating takes longer than all the rest, so it is done once and each start copies the result.
fn migrated_databases() -> Result<PathBuf> {
    let (python, mysql) = (python_bin()?, tools::bin_dir("mysql")?);
    let inputs = [&python.to_string_lossy(), &mysql.to_string_lossy(), MIGRATION[0], MIGRATION[1]];
    tools::cached("openstack-databases", &inputs, |template| {
        // The cache's path may be too long for the database's socket.
        let dir = Scratch::new("openstack")?;
        Process::run("openstack-migrate", &mut stack("migrate", dir.path())?)?;
        Process::run("openstack-migrate", Command::new("cp").arg("-Rp").arg(dir.path()).arg(template))
    })
}
