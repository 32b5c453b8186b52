//! The built binary with load balancers on AWS: against moto behind a correcting proxy, and against the fake for lag,
//! throttling and groups that stay in use. Each annotation has its test in `crates/elb`.
//!
//! needs: kubernetes, moto

mod before_release;
mod fake;
mod moto;
mod takeover;
mod tools;

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::{Api, Cluster, ClusterOptions, Scope, wait};
use serde_json::{Map, Value, json};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const TARGETS: &str = "mooring.node.cluster.x-k8s.io/targets";
const NOTHING: [&str; 0] = [];

/// A controller sees every Service, so each test needs a cluster.
async fn own_cluster() -> (Scope, Cluster) {
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    (cluster.scope(), cluster)
}

/// The Nodes `n1` and `n2`, each with a second ENI on the storage subnet. They are initialised.
async fn fake_with_nodes(scope: &Scope) -> FakeEc2 {
    let cloud = FakeEc2::with_vpc().await;
    for host in 1..=2 {
        let machine = FakeMachine::new(&format!("n{host}"))
            .nic("workers", &[&format!("10.10.0.{host}")])
            .nic("storage", &[&format!("10.20.0.{host}")]);
        cloud.put(&machine);
        let node = cloud.node(&machine).provider_id(&cloud.provider_id(&machine)).untainted();
        scope
            .add(node.addresses(&[&format!("InternalIP 10.10.0.{host}"), &format!("InternalIP 10.20.0.{host}")]))
            .await;
    }
    cloud
}

fn path(service: &str) -> String {
    format!("{SERVICES}/{service}")
}

/// A name without a slash gets AWS's prefix.
fn annotations(short: Value) -> Map<String, Value> {
    let full = |name: String| {
        if name.contains('/') { name } else { format!("service.beta.kubernetes.io/aws-load-balancer-{name}") }
    };
    serde_json::from_value::<Map<_, _>>(short).unwrap().into_iter().map(|(name, value)| (full(name), value)).collect()
}

/// With the port 80.
async fn expose(api: &Api, name: &str, short_annotations: Value) {
    let spec = json!({"type": "LoadBalancer", "ports": [{"name": "web", "port": 80}]});
    api.create(
        SERVICES,
        json!({"metadata": {"name": name, "annotations": annotations(short_annotations)}, "spec": spec}),
    )
    .await;
}

async fn annotate(api: &Api, name: &str, short_annotations: Value) {
    api.patch(&path(name), json!({"metadata": {"annotations": annotations(short_annotations)}})).await;
}

/// Waits until the Service has been brought up to date for the `count`th time, and gives its host name.
async fn ensured(api: &Api, name: &str, count: usize) -> String {
    wait::value(&format!("{name} to be ensured"), async || {
        let events = api.events(name).await;
        let times = events.iter().filter(|event| event.reason == "EnsuredLoadBalancer").count();
        if times >= count { Ok(()) } else { Err(format!("{events:#?}")) }
    })
    .await;
    api.get(&path(name)).await["status"]["loadBalancer"]["ingress"][0]["hostname"].as_str().unwrap().to_owned()
}

async fn wait_gone(api: &Api, name: &str) {
    wait::until(&format!("{name} to go"), async || api.find(&path(name)).await.is_none()).await;
}

async fn warnings(api: &Api, name: &str) -> Vec<String> {
    let warnings = api.events(name).await.into_iter().filter(|event| event.kind == "Warning");
    warnings.map(|event| format!("{}: {}", event.reason, event.message)).collect()
}
