//! A real kubelet, containerd and pods on a machine with two networks. Suites that use it say `needs: kubelet`.
//!
//! ```text
//! storage              machine                 control plane
//! 10.22.0.1 ---- eth0 10.22.0.10
//!                eth1 10.21.0.10 ------------- 10.21.0.1
//! ```
//!
//! Each is a network namespace with no default route, so the API server cannot reach the first NIC's address.

mod image;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::api::Access;
use crate::netns::{self, Netns};
use crate::node::text;
use crate::process::{Process, Scratch};
use crate::{Api, Cluster, ClusterOptions, Node, Output, Scope, repository, tools, wait};

const CSRS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const PODS: &str = "/api/v1/namespaces/default/pods";

/// Says why this machine cannot run a kubelet, if it cannot.
pub fn check() -> Result<()> {
    netns::check()?;
    tools::on_path("apt-get").map(drop).context("containerd is taken from a Debian package, and there is no apt-get")
}

/// Installs the programs and returns the folders that hold them.
pub(crate) fn install() -> Result<[PathBuf; 3]> {
    let debian = tools::unpacked_debian_packages("debian")?;
    Ok([tools::bin_dir("kubelet")?, debian.join("usr/bin"), debian.join("bin")])
}

/// A private cluster and one machine, on which a test starts the kubelet.
pub struct Testbed {
    kubelet: Option<Process>,
    machine: Process,
    _controller_manager: Process,
    cluster: Cluster,
    /// The machine's network: for [`Launch::netns`](crate::Launch::netns), and to add addresses to.
    pub machine_net: Netns,
    /// The API server's. Its end of the link is `eth0`.
    pub control_net: Netns,
    /// The far end of the storage network, also `eth0`.
    pub storage_net: Netns,
    path: OsString,
    dir: Scratch,
}

impl Testbed {
    /// The machine's hostname, and so the name of its Node.
    pub const NODE: &str = "node1";
    /// On `eth0`, in a /24 to which the API server has no route.
    pub const UNREACHABLE: &str = "10.22.0.10";
    /// On `eth1`, in the API server's /24.
    pub const REACHABLE: &str = "10.21.0.10";
    pub const API_SERVER: &str = "10.21.0.1";

    /// Starts everything but the kubelet.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[], "csrsigning").await
    }

    /// With further flags for the API server, and these of kube-controller-manager's controllers.
    pub async fn start_with(api_server_flags: &[&str], controllers: &str) -> Result<Self> {
        let programs = tokio::task::spawn_blocking(install).await??;
        let (machine_net, control_net, storage_net) = (Netns::new().await?, Netns::new().await?, Netns::new().await?);
        let subnet = |address| format!("{address}/24");
        machine_net.connect(("eth0", &subnet(Self::UNREACHABLE)), &storage_net, ("eth0", "10.22.0.1/24"))?;
        machine_net.connect(("eth1", &subnet(Self::REACHABLE)), &control_net, ("eth0", &subnet(Self::API_SERVER)))?;

        // As kubeadm sets them.
        let flags = [
            "--enable-admission-plugins=NodeRestriction",
            "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
            "--kubelet-certificate-authority=ca.crt",
        ];
        let options = ClusterOptions {
            flags: flags.iter().chain(api_server_flags).map(|&flag| flag.to_owned()).collect(),
            netns: Some(control_net.clone()),
            names: vec![Self::API_SERVER.to_owned()],
        };
        let cluster = Cluster::start(options).await?;
        let manager_flags = [
            &format!("--controllers={controllers}"),
            "--cluster-signing-cert-file=ca.crt",
            "--cluster-signing-key-file=ca.key",
            "--root-ca-file=ca.crt",
        ];
        let _controller_manager = cluster.run_component("kube-controller-manager", &manager_flags)?;

        let dir = Scratch::new("machine")?;
        write_files(&dir, &cluster, &programs)?;
        let path =
            std::env::join_paths(programs.into_iter().chain(["/usr/bin", "/usr/sbin", "/bin"].map(PathBuf::from)))?;
        let mut machine = machine_net.command("unshare");
        machine.args(["--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        machine.arg(repository().join("lab/kubelet/machine.sh")).arg(dir.path()).arg(Self::NODE);
        let mut machine = Process::spawn("containerd", machine.env_clear().env("PATH", &path))?;
        machine.wait_for_line("machine is ready").await?;
        Ok(Self {
            kubelet: None,
            machine,
            _controller_manager,
            cluster,
            machine_net,
            control_net,
            storage_net,
            path,
            dir,
        })
    }

    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    /// The whole cluster, in which to start a controller.
    pub fn scope(&self) -> Scope {
        self.cluster.scope()
    }

    /// The text of an administrator's kubeconfig that works from [`machine_net`](Self::machine_net).
    pub fn kubeconfig_on_machine(&self) -> String {
        access_from_machine(&self.cluster).kubeconfig()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Runs a program on the machine. `ctr` and `kubeadm` are on its `PATH`.
    pub fn command(&self, program: &str) -> Command {
        let (mut command, pid) = (Command::new("nsenter"), self.machine.pid());
        command.env_clear().env("PATH", &self.path).args(["--mount", "--uts", "--ipc", "--net"]);
        command.args([format!("--target={pid}"), format!("--pid=/proc/{pid}/ns/pid_for_children")]).arg(program);
        command
    }

    /// Starts or restarts the kubelet with `--cloud-provider=external` and `flags`, and waits for its Node to exist.
    pub async fn start_kubelet(&mut self, flags: &[&str]) -> Node {
        self.start_kubelet_with_only(&[&["--cloud-provider=external"], flags].concat()).await
    }

    pub async fn start_kubelet_with_only(&mut self, flags: &[&str]) -> Node {
        self.stop_kubelet();
        let (mut command, dir) = (self.command("kubelet"), self.dir.path().display());
        command.args([format!("--config={dir}/kubelet.yaml"), format!("--kubeconfig={dir}/kubeconfig")]);
        let mut kubelet = Process::spawn("kubelet", command.arg("--v=2").args(flags)).expect("nsenter runs");
        kubelet.wait_for_line("Successfully registered node").await.expect("the kubelet registers");
        self.kubelet = Some(kubelet);
        self.api().node(Self::NODE).await
    }

    /// Kills the kubelet. Its pods run on.
    pub fn stop_kubelet(&mut self) {
        self.kubelet = None;
    }

    /// The kubelet's log since it last started.
    pub fn kubelet_log(&self) -> String {
        self.kubelet.as_ref().map(Process::log).unwrap_or_default()
    }

    /// Every request for a serving certificate that the kubelet has made.
    pub async fn csrs(&self) -> Vec<Value> {
        self.api().list(CSRS).await
    }

    /// Approves those that wait, and returns how many there were.
    pub async fn approve_csrs(&self) -> usize {
        let mut waiting = self.csrs().await;
        waiting.retain(|csr| csr["status"]["conditions"].is_null());
        let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "Lab"}]}});
        for csr in &waiting {
            self.api().patch(&format!("{CSRS}/{}/approval", text(&csr["metadata"]["name"])), approval.clone()).await;
        }
        waiting.len()
    }

    /// Runs a pod on the host's network that prints `hello from NAME`, and returns it once it runs and has an address.
    pub async fn run_pod(&self, name: &str) -> Value {
        let script = format!("echo hello from {name}; exec /bin/busybox sleep 999999");
        let container = json!({"name": "main", "image": image::NAME, "imagePullPolicy": "Never", "command": ["/bin/busybox", "sh", "-c", script]});
        let spec =
            json!({"nodeName": Self::NODE, "hostNetwork": true, "dnsPolicy": "Default", "containers": [container]});
        self.api().create(PODS, json!({"metadata": {"name": name}, "spec": spec})).await;
        wait::value(&format!("pod {name} to run"), async || {
            let pod = self.api().get(&format!("{PODS}/{name}")).await;
            let status = &pod["status"];
            if status["phase"] == "Running" && status["podIP"].is_string() { Ok(pod) } else { Err(status.to_string()) }
        })
        .await
    }

    /// Runs `kubectl logs` once.
    pub async fn logs(&self, pod: &str) -> Output {
        self.api().kubectl(&["logs", pod]).await
    }

    /// Approves certificates until `kubectl logs` works, and returns what it printed.
    pub async fn wait_logs(&self, pod: &str) -> String {
        wait::value("kubectl logs to work", async || {
            self.approve_csrs().await;
            let output = self.logs(pod).await;
            if output.code == 0 && !output.stdout.is_empty() { Ok(output.stdout) } else { Err(output.stderr) }
        })
        .await
    }
}

fn access_from_machine(cluster: &Cluster) -> Access {
    Access { url: format!("https://{}:{}", Testbed::API_SERVER, cluster.port()), ..cluster.api().access.clone() }
}

fn write_files(dir: &Scratch, cluster: &Cluster, programs: &[PathBuf]) -> Result<()> {
    let source = repository().join("lab/kubelet");
    for name in ["containerd.toml", "kubelet.yaml"] {
        let text = fs::read_to_string(source.join(name))?.replace("{image}", image::NAME);
        dir.write(
            name,
            text.replace("{dir}", &dir.path().to_string_lossy()).replace("{source}", &source.to_string_lossy()),
        )?;
    }
    // With any network configured the Node is Ready, and pods on the host's network never call the plugin.
    dir.write(
        "cni/lo.conflist",
        json!({"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}).to_string(),
    )?;
    let busybox = programs.iter().find_map(|dir| fs::read(dir.join("busybox")).ok()).context("busybox is missing")?;
    dir.write("image.tar", image::archive(&busybox)?)?;
    dir.write("ca.crt", cluster.ca().cert())?;

    let identity = cluster.ca().client(&format!("system:node:{}", Testbed::NODE), "system:nodes");
    let [cert, key] = [identity.cert, identity.key].map(|pem| BASE64_STANDARD.encode(pem));
    let user = json!({"client-certificate-data": cert, "client-key-data": key});
    dir.write("kubeconfig", access_from_machine(cluster).kubeconfig_as(user)).map(drop)
}
