//! A fresh API server with Nodes and Services, and a fake AWS whose quotas are out of the way.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mooring_lab::aws::{self, FakeEc2};
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::{Cluster, ClusterOptions, Controller, Scope};
use serde_json::{Value, json};

use crate::bench::stage::{CLOUD_LATENCY, Programs, for_peer};

pub const SERVICES: &str = "/api/v1/namespaces/default/services";
/// Work is over when the cloud is right and has had no write for this long.
const QUIET: Duration = Duration::from_secs(3);
const LONGEST_WORK: Duration = Duration::from_secs(10 * 60);
/// It runs nothing but its service controller, so that its calls for Nodes do not count against it.
const PEER_TUNING: [&str; 3] = ["--controllers=service", "--kube-api-qps=100000", "--kube-api-burst=100000"];

#[derive(Clone, Copy, PartialEq)]
pub enum Who {
    Mooring,
    Stock,
}

#[derive(Debug)]
pub struct Cost {
    pub seconds: f64,
    pub calls: usize,
    /// By action.
    pub writes: BTreeMap<String, usize>,
    pub throttled: usize,
}

pub struct Site {
    pub scope: Scope,
    pub cloud: FakeEc2,
    machines: Vec<FakeMachine>,
    booted: u16,
    throttled_before: usize,
    _cluster: Cluster,
}

impl Site {
    /// `config` is added to `[Global]`.
    pub async fn new(nodes: usize, config: &str) -> Result<Self> {
        let (cluster, cloud) = (Cluster::start(ClusterOptions::default()).await?, FakeEc2::with_vpc().await);
        cloud.server().set_latency(CLOUD_LATENCY);
        cloud.add_config(config);
        cloud.edit_conduct(|conduct| {
            (conduct.rules_per_group, conduct.classic_quota, conduct.network_quota) = (1000, 1000, 1000)
        });
        let scope = cluster.scope();
        let mut site = Self { scope, cloud, machines: Vec::new(), booted: 0, throttled_before: 0, _cluster: cluster };
        for _ in 0..nodes {
            site.join().await;
        }
        Ok(site)
    }

    pub async fn start(&self, programs: &Programs, who: Who) -> Controller {
        let launch = self.cloud.launch().arg("--concurrent-service-syncs=32");
        let launch = match programs.peer.as_ref().filter(|_| who == Who::Stock) {
            Some(peer) => for_peer(launch).program(peer).args(PEER_TUNING),
            None => launch.program(&programs.mooring),
        };
        self.scope.start(launch).await
    }

    /// The Node is initialised already, so that only the work on load balancers is measured.
    pub async fn join(&mut self) {
        self.booted += 1;
        let [high, low] = self.booted.to_be_bytes();
        let address = format!("10.10.{high}.{low}");
        let machine = FakeMachine::new(&format!("ip-10-10-{high}-{low}.ec2.internal"))
            .nic("workers", &[&address])
            .nic("storage", &[&format!("10.20.{high}.{low}")]);
        self.cloud.put(&machine);
        let node = self.cloud.node(&machine).provider_id(&self.cloud.provider_id(&machine)).images(20);
        self.scope.add(node.untainted().addresses(&[&format!("InternalIP {address}")])).await;
        self.machines.push(machine);
    }

    pub async fn leave(&mut self) {
        self.scope.delete_node(&self.machines.remove(0).name).await;
    }

    /// It has the port 80, unless `more_spec` says otherwise. Annotations are named without their prefix.
    pub async fn expose(&self, name: &str, annotations: &[(&str, &str)], more_spec: Option<Value>) {
        let full = |(name, value): &(&str, &str)| {
            (format!("service.beta.kubernetes.io/aws-load-balancer-{name}"), json!(value))
        };
        let metadata = json!({"name": name, "annotations": Value::Object(annotations.iter().map(full).collect())});
        let mut spec = more_spec.unwrap_or_else(|| json!({}));
        spec["type"] = "LoadBalancer".into();
        if spec["ports"].is_null() {
            spec["ports"] = json!([{"port": 80}]);
        }
        self.scope.create(SERVICES, json!({"metadata": metadata, "spec": spec})).await;
    }

    pub async fn services(&self) -> Vec<Value> {
        self.scope
            .list(SERVICES)
            .await
            .into_iter()
            .filter(|service| service["spec"]["type"] == "LoadBalancer")
            .collect()
    }

    pub fn begin(&mut self) -> Instant {
        self.cloud.server().clear_log();
        self.throttled_before = self.cloud.throttled_calls();
        Instant::now()
    }

    /// Waits until every Service has its address and every load balancer its targets. The time ends there, or with the
    /// last write if that is later. Calls count until the cloud has been quiet.
    pub async fn finish(&self, began: Instant) -> Result<Cost> {
        let (count, mut right_at) = (self.services().await.len(), None);
        loop {
            ensure!(began.elapsed() < LONGEST_WORK, "the work did not end: {:?}", self.cost(began.elapsed()));
            tokio::time::sleep(Duration::from_millis(20)).await;
            if right_at.is_none() && self.has_all_targets(count) {
                let (now, services) = (Instant::now(), self.services().await);
                let has_address = |service: &Value| service["status"]["loadBalancer"]["ingress"][0].is_object();
                right_at = services.iter().all(has_address).then_some(now);
            }
            let Some(right_at) = right_at.filter(|time| time.elapsed() > QUIET) else { continue };
            let requests = self.cloud.server().requests();
            let last_write = requests.iter().rfind(|request| aws::is_write(request)).map(|request| request.received);
            let end = last_write.map_or(right_at, |time| time.max(right_at));
            if end.elapsed() > QUIET {
                return Ok(self.cost(end - began));
            }
        }
    }

    pub fn cost(&self, time: Duration) -> Cost {
        let mut writes = BTreeMap::new();
        for action in aws::writes(self.cloud.server()) {
            *writes.entry(action).or_default() += 1;
        }
        let throttled = self.cloud.throttled_calls() - self.throttled_before;
        Cost { seconds: time.as_secs_f64(), calls: self.cloud.server().calls(), writes, throttled }
    }

    fn has_all_targets(&self, services: usize) -> bool {
        let nodes = self.machines.len();
        self.cloud.edit_account(|account| {
            account.classic.len() + account.network.len() == services
                && account.classic.values().all(|classic| classic.instances.len() == nodes)
                && account.network.values().all(|network| !network.listeners.is_empty())
                && account.target_groups.values().all(|group| group.targets.len() == nodes)
        })
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Mooring { "Mooring" } else { "stock" })
    }
}
