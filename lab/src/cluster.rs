//! etcd and kube-apiserver.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use http::Method;
use serde_json::json;

use crate::api::Access;
use crate::netns::{Netns, Relay, command_in};
use crate::process::{Process, Scratch};
use crate::tls::Ca;
use crate::{Api, Scope, free_port, tools, unique};

/// ServiceAccounts of this namespace may do anything.
pub(crate) const CONTROLLER_NAMESPACE: &str = "lab-controllers";
pub(crate) const AUDIT_LOG: &str = "audit.log";

/// Paths are relative to the cluster's folder.
const API_SERVER_FLAGS: &[&str] = &[
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--cert-dir=.",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--client-ca-file=ca.crt",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=Node,RBAC",
    "--kubelet-client-certificate=kubelet-client.crt",
    "--kubelet-client-key=kubelet-client.key",
    "--service-account-issuer=https://lab.invalid",
    "--service-account-key-file=service-account.key",
    "--service-account-signing-key-file=service-account.key",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--allow-privileged",
    // No controller runs here to make default ServiceAccounts or to lift the not-ready taint.
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    "--audit-policy-file=audit-policy.yaml",
    "--audit-log-maxsize=10000",
];

#[derive(Clone, Default)]
pub struct ClusterOptions {
    /// Further flags for kube-apiserver, which win over the lab's. It runs in [`Cluster::dir`].
    pub flags: Vec<String>,
    /// Runs the servers in a namespace, on all its addresses. [`Cluster::api`] still works from outside.
    pub netns: Option<Netns>,
    /// Further names and addresses for the serving certificate.
    pub names: Vec<String>,
}

/// A control plane of the caller's own, with RBAC on. It takes seconds to start: most tests want a [`Scope`].
pub struct Cluster {
    api_server: Option<Process>,
    _etcd: Process,
    _relay: Option<Relay>,
    api: Api,
    ca: Ca,
    options: ClusterOptions,
    port: u16,
    etcd_url: String,
    dir: Scratch,
}

impl Cluster {
    pub async fn start(options: ClusterOptions) -> Result<Self> {
        let etcd = tokio::task::spawn_blocking(|| tools::kubernetes("etcd")).await??;
        let (dir, ca, port) = (Scratch::new("cluster")?, Ca::generate(), free_port());
        let access = Access {
            url: format!("https://127.0.0.1:{port}"),
            ca: ca.cert().to_owned(),
            token: unique(&unique(&unique("admin-"))),
            dir: dir.path().to_owned(),
        };
        write_files(&dir, &ca, &access, &options.names)?;

        let [etcd_url, peer_url] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = command_in(options.netns.as_ref(), etcd);
        etcd.current_dir(dir.path()).args([
            "--data-dir=etcd".to_owned(),
            "--unsafe-no-fsync".to_owned(),
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
        ]);
        let _etcd = Process::spawn("etcd", &mut etcd)?;
        let _relay = match &options.netns {
            Some(netns) => Some(netns.relay(port).await?),
            None => None,
        };
        let api = Api::new(access);
        let mut cluster = Self { api_server: None, _etcd, _relay, api, ca, options, port, etcd_url, dir };
        cluster.resume().await?;

        let binding = json!({
            "metadata": {"name": CONTROLLER_NAMESPACE},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": format!("system:serviceaccounts:{CONTROLLER_NAMESPACE}")}],
        });
        let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
        cluster.api.try_call(Method::POST, bindings, Some(&binding)).await?;
        Ok(cluster)
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// A scope that covers the whole cluster: its controllers get no `--node-selector`, and it removes nothing.
    pub fn scope(&self) -> Scope {
        Scope::private(self.api.clone(), self.options.netns.clone())
    }

    /// The folder with `kubeconfig`, `ca.crt` and `ca.key`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The authority that the API server trusts for client certificates.
    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The API server's process, unless it is stopped.
    pub fn api_server(&self) -> Option<&Process> {
        self.api_server.as_ref()
    }

    /// Starts kube-controller-manager or kube-scheduler as the administrator, with no Lease and no port.
    pub fn run_component(&self, program: &str, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(tools::kubernetes(program)?);
        command.current_dir(self.dir()).args(["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]);
        Process::spawn(program, command.args(tools::no_plain_http("--port")?).args(flags))
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop(&mut self) {
        self.api_server = None;
    }

    /// Starts the API server on the same port, after killing it if it runs, and waits until it is ready.
    pub async fn resume(&mut self) -> Result<()> {
        self.stop();
        let bind = if self.options.netns.is_some() { "0.0.0.0" } else { "127.0.0.1" };
        let mut command = command_in(self.options.netns.as_ref(), tools::kubernetes("kube-apiserver")?);
        // A flag that takes a list would add to the lab's, and not replace it.
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let is_replaced = |flag: &str| self.options.flags.iter().any(|given| name(given) == name(flag));
        command
            .args(API_SERVER_FLAGS.iter().filter(|flag| !is_replaced(flag)))
            .args(tools::no_plain_http("--insecure-port")?);
        command.current_dir(self.dir.path()).args([
            format!("--etcd-servers={}", self.etcd_url),
            format!("--bind-address={bind}"),
            format!("--secure-port={}", self.port),
            format!("--audit-log-path={AUDIT_LOG}"),
        ]);
        let mut process = Process::spawn("kube-apiserver", command.args(&self.options.flags))?;
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
            process.wait_ready(|| async { self.api.try_call(Method::GET, path, None).await.is_ok() }).await?;
        }
        self.api_server = Some(process);
        Ok(())
    }

    /// [`resume`](Self::resume) with other [`flags`](ClusterOptions::flags).
    pub async fn restart_with(&mut self, flags: &[&str]) -> Result<()> {
        self.options.flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        self.resume().await
    }
}

fn write_files(dir: &Scratch, ca: &Ca, access: &Access, names: &[String]) -> Result<()> {
    let names: Vec<&str> = ["localhost", "127.0.0.1"].into_iter().chain(names.iter().map(String::as_str)).collect();
    for (name, identity) in
        [("server", ca.server(&names)), ("kubelet-client", ca.client("apiserver", "system:masters"))]
    {
        dir.write(&format!("{name}.crt"), identity.cert)?;
        dir.write(&format!("{name}.key"), identity.key)?;
    }
    dir.write("ca.crt", ca.cert())?;
    dir.write("ca.key", ca.key())?;
    // Given a PKCS #8 key, the API server looks for the public half beside it.
    let signer = rcgen::KeyPair::generate()?;
    dir.write("service-account.key", signer.serialize_pem() + &signer.public_key_pem())?;
    dir.write("tokens.csv", format!("{},admin,admin,system:masters\n", access.token))?;
    dir.write("audit-policy.yaml", include_str!("cluster/audit-policy.yaml"))?;
    dir.write("kubeconfig", access.kubeconfig())?;
    dir.write(Access::FILE, serde_json::to_vec(access)?)?;
    Ok(())
}
