//! Runs the binary as the image's user in a root that holds no library, certificate, `/proc` or `/dev`.
//!
//! A static glibc may still want to load name-service modules, and only this shows that it does not.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::netns::Netns;
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::process::{Process, Scratch};
use mooring_lab::tls::Ca;
use mooring_lab::{Cluster, ClusterOptions, tools};
use tokio::net::UdpSocket;

use super::dns;

/// Only the hosts file knows the first, and only the name server the second.
const ZONES: [&str; 2] = ["hosts.test", "dns.test"];
/// Not 127.0.0.1, which glibc asks even without a `resolv.conf`.
const NAME_SERVER: &str = "127.0.0.53";
/// Its name in the root, if the binary is for another architecture.
const EMULATOR: &str = "qemu";

/// Runs [`check_here`] in a network namespace, where port 53 is free and no query can leave.
pub async fn check(binary: &Path) -> Result<()> {
    tokio::task::spawn_blocking(|| tools::kubernetes("etcd")).await??;
    let netns = Netns::new().await.context("--check cannot run")?;
    let mut again = netns.command(std::env::current_exe()?);
    again.args(["dist", "--check-here", "--binary"]).arg(binary);
    ensure!(tokio::process::Command::from(again).status().await?.success(), "the binary fails in an empty root");
    Ok(())
}

pub async fn check_here(binary: &Path, cpu: &str) -> Result<()> {
    let emulator = (cpu != std::env::consts::ARCH).then(|| find_emulator(cpu)).transpose()?;
    tokio::spawn(dns::serve(UdpSocket::bind((NAME_SERVER, 53)).await?, ZONES[1]));
    let names = ZONES.map(|zone| format!("api.{zone}")).into();
    let cluster = Cluster::start(ClusterOptions { names, ..ClusterOptions::default() }).await?;
    let (api, ca) = (cluster.api(), Ca::generate());
    let keystones = ZONES.map(|zone| format!("keystone.{zone}"));
    let identity = ca.server(&["127.0.0.1", &keystones[0], &keystones[1]]);
    let cloud = FakeOpenStack::start_with(Some(identity.server_config(None)?)).await;

    let resolvers = [
        ("etc/hosts", format!("127.0.0.1 api.{} {}\n", ZONES[0], keystones[0])),
        ("etc/resolv.conf", format!("nameserver {NAME_SERVER}\n")),
    ];
    for (zone, (resolver_file, resolver)) in ZONES.into_iter().zip(resolvers) {
        let root = Scratch::new("root")?;
        fs::copy(binary, root.path().join("mooring"))?;
        if let Some(emulator) = &emulator {
            fs::copy(emulator, root.path().join(EMULATOR))?;
        }
        root.write(resolver_file, resolver)?;
        root.write("kubeconfig", api.kubeconfig_for(api.token()).replace("127.0.0.1", &format!("api.{zone}")))?;
        root.write("ca.crt", ca.cert())?;
        let config = cloud.config().replace("127.0.0.1", &format!("keystone.{zone}"));
        let machine = FakeMachine::new(&zone.replace('.', "-")).nic("cluster", &["10.1.0.5"]);
        cloud.put(&machine);
        api.create_node(cloud.node(&machine)).await;

        // The built-in roots load, and do not vouch for the lab's authority.
        cloud.server().clear_log();
        root.write("cloud.conf", &config)?;
        start(&root)?.wait_for_line("UnknownIssuer").await?;
        ensure!(cloud.server().calls() == 0, "a request went to a server that nothing vouches for");

        root.write("cloud.conf", config + "ca-file = /ca.crt\n")?;
        let initialised = || async { api.node(&machine.name).await.is_initialised() };
        start(&root)?.wait_ready(initialised).await?;
        println!("In an empty root with {resolver_file}: reached the API server and a cloud by name over TLS");
    }
    Ok(())
}

fn find_emulator(cpu: &str) -> Result<PathBuf> {
    let name = format!("qemu-{cpu}-static");
    tools::on_path(&name).with_context(|| format!("{name} is missing. Fix: apt-get install qemu-user-static"))
}

fn start(root: &Scratch) -> Result<Process> {
    fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755))?;
    Process::run("chmod", Command::new("chmod").args(["-R", "a+rX"]).arg(root.path()))?;
    let mut command = Command::new(tools::on_path("chroot").context("chroot is missing")?);
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").arg("--userspec=65532:65532").arg(root.path());
    command.args(root.path().join(EMULATOR).exists().then(|| format!("/{EMULATOR}")));
    command.args(["/mooring", "--cloud-provider=openstack", "--cloud-config=/cloud.conf", "--kubeconfig=/kubeconfig"]);
    Process::spawn("empty-root", command.args(["--controllers=cloud-node", "--leader-elect=false"]))
}
