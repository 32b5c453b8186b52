//! Network namespaces that vanish with the test that made them. They need root and iproute2.

use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::process::Process;
use crate::tools::on_path;

/// Says why this machine cannot make namespaces, if it cannot.
pub fn check() -> Result<()> {
    for program in ["ip", "unshare", "nsenter"] {
        on_path(program).with_context(|| format!("{program} is missing: install iproute2 and util-linux"))?;
    }
    let works = Command::new("unshare").args(["--net", "true"]).output()?.status.success();
    ensure!(works, "making a network namespace needs root");
    Ok(())
}

/// A namespace with `lo` up and no way out. It has no name: a sleeping process keeps it alive.
#[derive(Clone)]
pub struct Netns(Arc<Process>);

impl Netns {
    pub async fn new() -> Result<Self> {
        check()?;
        let mut holder = Process::spawn("netns", Command::new("unshare").args(["--net", "sleep", "infinity"]))?;
        let (ours, theirs) = (std::fs::read_link("/proc/self/ns/net")?, format!("/proc/{}/ns/net", holder.pid()));
        holder.wait_ready(|| std::future::ready(std::fs::read_link(&theirs).is_ok_and(|link| link != ours))).await?;
        let netns = Self(Arc::new(holder));
        netns.ip("link set lo up")?;
        Ok(netns)
    }

    /// A command that runs inside. It keeps its process id.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.0.pid())).arg("--").arg(program);
        command
    }

    /// Runs `ip` inside, with arguments that are separated by spaces, and returns its output.
    pub fn ip(&self, arguments: &str) -> Result<String> {
        let ip = on_path("ip").context("ip is missing")?;
        let output = self.command(ip).args(arguments.split_whitespace()).output()?;
        ensure!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Joins two namespaces with a veth pair. Each end is a device name and an address with its prefix length.
    pub fn connect(&self, here: (&str, &str), peer: &Netns, there: (&str, &str)) -> Result<()> {
        self.ip(&format!("link add {} type veth peer name {} netns {}", here.0, there.0, peer.0.pid()))?;
        for (netns, (device, address)) in [(self, here), (peer, there)] {
            netns.ip(&format!("address add {address} dev {device}"))?;
            netns.ip(&format!("link set {device} up"))?;
        }
        Ok(())
    }

    /// Makes a loopback port inside reachable at the same port outside, with no interface added to the host.
    pub async fn relay(&self, port: u16) -> Result<Relay> {
        const COPY_BOTH_WAYS: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/$1" 4<&0; cat <&3 & cat <&4 >&3 & wait -n; kill 0"#;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let netns = self.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut copiers: Vec<Process> = Vec::new();
            loop {
                let socket = listener.accept().await?.0.into_std()?;
                socket.set_nonblocking(false)?;
                socket.set_nodelay(true)?;
                let socket = OwnedFd::from(socket);
                let mut copy = netns.command("bash");
                copy.args(["-c", COPY_BOTH_WAYS, "lab-relay", &port.to_string()]);
                copy.stdin(socket.try_clone()?).stdout(socket).stderr(std::process::Stdio::null());
                copiers.retain_mut(|copier| copier.status().is_none());
                copiers.push(Process::spawn_with_own_streams("relay", &mut copy, PathBuf::from("/dev/null"))?);
            }
        });
        Ok(Relay { _task: task })
    }
}

/// See [`Netns::relay`]. It ends on drop.
pub struct Relay {
    _task: JoinSet<Result<()>>,
}

/// A command that runs in `netns`, or on the host if there is none.
pub(crate) fn command_in(netns: Option<&Netns>, program: impl AsRef<OsStr>) -> Command {
    match netns {
        Some(netns) => netns.command(program),
        None => Command::new(program),
    }
}
