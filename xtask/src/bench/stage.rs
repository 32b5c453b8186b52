//! A fresh API server full of uninitialised Nodes, and a fake cloud with their machines.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use mooring_lab::aws::{FakeEc2, REGION};
use mooring_lab::fake::{FakeCloud, FakeMachine, FakeNic};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Api, Cluster, ClusterOptions, Launch, NODES, Node};
use serde_json::{Value, json};

use super::audit::Audit;
use super::results::{Case, Cloud, Runner};

pub const CLOUD_LATENCY: Duration = Duration::from_millis(20);
pub const CONNECTIONS: usize = 32;
const IMAGES: usize = 20;
const NETWORKS: [&str; 3] = ["workers", "storage", "backup"];
const ACCOUNT: (&str, &str) = ("kube-system", "cloud-controller-manager");
const AUDIT_LOG: &str = "bench-audit.log";
/// 32 workers, and a client rate limit that is never reached.
const PEER_TUNING: [&str; 3] = ["--concurrent-node-syncs=32", "--kube-api-qps=100000", "--kube-api-burst=100000"];

pub struct Programs {
    pub mooring: PathBuf,
    pub first_release: Option<PathBuf>,
    pub peer: Option<PathBuf>,
}

pub struct Stage {
    pub case: Case,
    pub cluster: Cluster,
    pub cloud: Box<dyn FakeCloud>,
    pub audit: Audit,
    /// The machines that are Nodes.
    pub machines: Vec<FakeMachine>,
}

impl Programs {
    /// `None` for the limit, which runs no program.
    pub fn launch(&self, runner: Runner, stage: &Stage) -> Option<Launch> {
        let launch = stage.cloud.launch().service_account(ACCOUNT.0, ACCOUNT.1);
        match runner {
            Runner::Limit => None,
            Runner::Mooring(_) => Some(launch.program(&self.mooring)),
            Runner::PeerTuned => Some(for_peer(launch).program(self.peer.as_ref()?).args(PEER_TUNING)),
            Runner::PeerDefaults => Some(for_peer(launch).program(self.peer.as_ref()?)),
        }
    }
}

/// The environment switches the metadata service off. Should the peer ask it anyway, the override keeps that on loopback.
pub fn for_peer(mut launch: Launch) -> Launch {
    let url = &launch.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"];
    let section = format!(
        "[ServiceOverride \"imds\"]\nService = ec2imds\nRegion = {REGION}\nURL = {url}\nSigningRegion = {REGION}\n"
    );
    launch.files.entry("cloud.conf".to_owned()).or_default().extend(section.bytes());
    launch.env("AWS_REGION", REGION).arg("--configure-cloud-routes=false")
}

impl Stage {
    pub async fn set(case: Case) -> Result<Self> {
        let flags = vec![format!("--audit-log-path={AUDIT_LOG}")];
        let cluster = Cluster::start(ClusterOptions { flags, ..ClusterOptions::default() }).await?;
        let binding = json!({
            "metadata": {"name": "bench"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": ACCOUNT.0, "name": ACCOUNT.1}],
        });
        cluster.api().create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding).await;
        let cloud: Box<dyn FakeCloud> = match case.runner {
            Runner::Mooring(Cloud::Openstack) => Box::new(FakeOpenStack::start().await),
            Runner::Mooring(Cloud::Vsphere) => Box::new(FakeVCenter::start().await),
            _ => Box::new(FakeEc2::start().await),
        };
        cloud.server().set_latency(CLOUD_LATENCY);
        let audit = Audit::open(&cluster.dir().join(AUDIT_LOG))?;
        let mut stage = Self { case, cluster, cloud, audit, machines: Vec::new() };
        // The others are spread among the Nodes, so that no listing meets the Nodes first.
        for _ in 0..case.nodes {
            let each = case.others / case.nodes;
            let first = stage.machines.len() * each;
            (first..first + each).for_each(|number| stage.cloud.put(&stage.machine("other", 16, number)));
            stage.add_machine();
        }
        stream::iter(&stage.machines).map(Ok).try_for_each_concurrent(CONNECTIONS, |each| stage.register(each)).await?;
        Ok(stage)
    }

    /// As the administrator, whose calls the audit log leaves out.
    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    /// As the account that controllers run under.
    pub async fn controller_api(&self) -> Api {
        self.api().with_token(&self.api().service_account_token(ACCOUNT.0, ACCOUNT.1).await)
    }

    pub fn api_server_pid(&self) -> Result<u32> {
        Ok(self.cluster.api_server().context("the API server is stopped")?.pid())
    }

    /// Boots one more machine, whose Node is yet to be registered.
    pub fn add_machine(&mut self) -> FakeMachine {
        let machine = self.machine("worker", 1, self.machines.len());
        self.cloud.put(&machine);
        self.machines.push(machine.clone());
        machine
    }

    pub async fn register(&self, machine: &FakeMachine) -> Result<()> {
        let node = self.cloud.node(machine).images(IMAGES).into_json();
        self.api().try_call(Method::POST, NODES, Some(&node)).await.map(drop)
    }

    /// A fast run counts only if every Node came out right.
    pub async fn verify(&self) -> Result<()> {
        let wanted: std::collections::HashMap<_, _> =
            self.machines.iter().map(|machine| (self.cloud.node_name(machine), machine)).collect();
        let (mut seen, mut token) = (0, String::new());
        loop {
            let mut page =
                self.api().try_call(Method::GET, &format!("{NODES}?limit=500&continue={token}"), None).await?;
            let Value::Array(items) = page["items"].take() else { anyhow::bail!("a list of Nodes has no items") };
            for node in items.into_iter().map(Node) {
                let machine = wanted.get(node.name()).context("a Node has no machine")?;
                let is_right = node.is_initialised()
                    && node.primary() == Some(&machine.nics[0].addresses[0].to_string())
                    && node.provider_id() == Some(&self.cloud.provider_id(machine));
                ensure!(is_right, "a Node came out wrong: {node:?}");
                seen += 1;
            }
            match page["metadata"]["continue"].as_str() {
                Some(next) if !next.is_empty() => token = next.to_owned(),
                _ => break,
            }
        }
        ensure!(seen == wanted.len(), "{seen} of {} Nodes are left", wanted.len());
        Ok(())
    }

    /// Each NIC has one address, counted up from `10.BLOCK.0.10` on the first and 64 blocks higher on each next.
    fn machine(&self, family: &str, block: u8, number: usize) -> FakeMachine {
        let address =
            |nic: u8| Ipv4Addr::from_bits(Ipv4Addr::new(10, block + 64 * nic, 0, 10).to_bits() + number as u32);
        let name = match self.cloud.provider() {
            "aws" => format!("ip-{}.ec2.internal", address(0).to_string().replace('.', "-")),
            _ => format!("{family}-{number:05}"),
        };
        let nic =
            |(nic, network): (u8, &str)| FakeNic { network: network.into(), addresses: vec![address(nic).into()] };
        FakeMachine { nics: (0..).zip(NETWORKS).map(nic).collect(), ..FakeMachine::new(&name) }
    }
}
