//! The run for load balancers and routes: the [drill](crate::balancers), on a real API server and under every fault.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};

use super::checker::Checker;
use super::replicas::{Lease, Replicas};
use super::upset::Upset;
use super::{Journal, Options, Promise, Violation};
use crate::aws::FakeEc2;
use crate::balancers::{BalancerCloud, CREATE_NOTE, Drill, POD_NETWORK, Step, Tally};
use crate::openstack::FakeOpenStack;
use crate::{Cluster, ClusterOptions, NODES, Scope};

const SERVICES: &str = "/api/v1/namespaces/default/services";
/// A failed Service backs off for up to five minutes.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(400);

#[derive(Debug)]
pub struct BalancerReport {
    pub violations: Vec<Violation>,
    pub tally: Tally,
    /// As in [`Report`](super::Report).
    pub faults: BTreeMap<String, usize>,
    pub elapsed: Duration,
    pub journal: PathBuf,
}

struct Run {
    replicas: Replicas,
    checker: Checker,
    drill: Drill,
    cloud: Arc<dyn BalancerCloud>,
    scope: Scope,
    cluster: Cluster,
    random: Rng,
    faults: BTreeMap<String, usize>,
}

/// It has about as many Services as Nodes. An error means that the lab failed.
pub async fn run_balancers(options: Options) -> Result<BalancerReport> {
    let started = Instant::now();
    let cloud: Arc<dyn BalancerCloud> = match options.cloud.as_str() {
        "aws" => Arc::new(FakeEc2::with_vpc().await),
        "openstack" => Arc::new(FakeOpenStack::start().await),
        other => bail!("no fake of {other:?} has load balancers"),
    };
    let cluster = Cluster::start(ClusterOptions::default()).await?;
    let (scope, mut random) = (cluster.scope(), Rng::with_seed(options.seed));
    let journal = Journal::create(&format!("{}-balancers-{}", cloud.provider(), scope.id()))?;
    let (checker, path) = (Checker::new(journal.clone()), journal.path().to_owned());
    let drill = Drill::new(cloud.clone(), options.nodes, random.u64(..));
    let mut replicas = Replicas::none(checker.clone(), journal);
    let launch = cloud.launch().program(&options.binary).arg(format!("--cluster-cidr={POD_NETWORK}"));
    let launch = launch.args(["--service-resync-period=4s", "--route-reconciliation-period=4s"]);
    replicas.replace(&scope, launch, Lease::Brief).await;

    let mut run = Run { replicas, checker, drill, cloud, scope, cluster, random, faults: BTreeMap::new() };
    run.all(&options).await.with_context(|| format!("the journal is {}", path.display()))?;
    let (violations, tally) = (run.violations(), run.drill.tally());
    Ok(BalancerReport { violations, tally, faults: run.faults, elapsed: started.elapsed(), journal: path })
}

impl Run {
    async fn all(&mut self, options: &Options) -> Result<()> {
        self.take(Drill::opening).await?;
        for _ in 0..options.rounds {
            if !self.settle().await? {
                return Ok(());
            }
            self.round(options).await?;
        }
        if self.settle().await? {
            self.take(Drill::closing).await?;
            self.upset(Upset::LeaderKilled).await?;
        }
        if self.settle().await? {
            self.drill.check_nothing_is_left();
        }
        Ok(())
    }

    async fn round(&mut self, options: &Options) -> Result<()> {
        for (weather, upset) in super::shuffled_faults(&mut self.random) {
            self.replicas.journal.note(format_args!("{weather:?} begins"));
            let spell = weather.begin(self.cloud.clone(), self.random.u64(..));
            self.take(|drill| (0..options.nodes.div_ceil(2)).map(|_| drill.next_step()).collect()).await?;
            if let Some(upset) = upset {
                self.upset(upset).await?;
            }
            let struck = spell.end(&mut self.replicas, options.endless_hangs).await?;
            *self.faults.entry(format!("{weather:?}")).or_default() += struck;
        }
        Ok(())
    }

    async fn upset(&mut self, upset: Upset) -> Result<()> {
        *self.faults.entry(format!("{upset:?}")).or_default() += 1;
        upset.inflict(&mut self.cluster, &mut self.replicas).await
    }

    async fn take(&mut self, steps: impl FnOnce(&mut Drill) -> Vec<Step>) -> Result<()> {
        for step in steps(&mut self.drill) {
            self.replicas.journal.note(format_args!("{step:?}"));
            let (method, path, body) = match step {
                Step::AddNode { node, .. } => (Method::POST, NODES.to_owned(), Some(node)),
                Step::PatchNode { name, patch, .. } => (Method::PATCH, format!("{NODES}/{name}"), Some(patch)),
                Step::DeleteNode(name) => (Method::DELETE, format!("{NODES}/{name}"), None),
                Step::AddService { service, .. } => (Method::POST, SERVICES.to_owned(), Some(service)),
                Step::PatchService { name, patch } => (Method::PATCH, format!("{SERVICES}/{name}"), Some(patch)),
                Step::DeleteService(name) => (Method::DELETE, format!("{SERVICES}/{name}"), None),
            };
            let (status, answer) = self.scope.send(method, &path, body.as_ref()).await?;
            ensure!(matches!(status, 200..300), "{path}: {status} {answer}");
        }
        Ok(())
    }

    /// Waits until the cloud agrees with every Service and is left alone. Says whether every promise has held so far.
    async fn settle(&mut self) -> Result<bool> {
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        while self.violations().is_empty() {
            let writes = self.drill.tally().writes;
            self.replicas.pass(Duration::from_secs(2)).await?;
            let (_, list) = self.scope.send(Method::GET, SERVICES, None).await?;
            let services = list["items"].as_array().context("the API server listed no Services")?;
            let (_, nodes) = self.scope.send(Method::GET, NODES, None).await?;
            let nodes = nodes["items"].as_array().context("the API server listed no Nodes")?;
            let differences = [self.drill.differences(services), Drill::unavailable_nodes(nodes)].concat();
            if differences.is_empty() && self.drill.tally().writes == writes {
                self.drill.forget_causes();
                self.replicas.journal.note("settled");
                break;
            }
            if Instant::now() > deadline {
                self.checker.violate(Promise::Convergence, format!("after {SETTLE_TIMEOUT:?}: {differences:#?}"));
            } else if self.drill.tally().writes == writes {
                self.confirm_creates(services).await?;
            }
        }
        Ok(self.violations().is_empty())
    }

    /// No call is under way any more, so the five minutes' wait for a create is ended as the manual says.
    /// The simulation waits them out.
    async fn confirm_creates(&self, services: &[Value]) -> Result<()> {
        for metadata in services.iter().map(|service| &service["metadata"]) {
            if metadata["annotations"][CREATE_NOTE].is_string() {
                let path = format!("{SERVICES}/{}", metadata["name"].as_str().unwrap_or_default());
                self.replicas.journal.note(format_args!("the note of a create is removed from {path}"));
                let edit = json!({"resourceVersion": metadata["resourceVersion"], "annotations": {CREATE_NOTE: null}});
                self.scope.send(Method::PATCH, &path, Some(&json!({"metadata": edit}))).await?;
            }
        }
        Ok(())
    }

    fn violations(&self) -> Vec<Violation> {
        [self.checker.violations(), self.drill.violations()].concat()
    }
}
