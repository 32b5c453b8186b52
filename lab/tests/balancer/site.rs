//! One test's cluster and project.

use std::fmt::Debug;
use std::ops::Deref;
use std::time::Duration;

use mooring_lab::openstack::{Client, Network, Project};
use mooring_lab::{Cluster, ClusterOptions, Controller, NodeSpec, Scope, unique};

use super::*;
use crate::gateway::Gateway;

const SERVICES: &str = "/api/v1/namespaces/default/services";

/// It dereferences to the cluster's [`Scope`].
pub struct Site {
    scope: Scope,
    pub project: Project,
    pub gateway: Gateway,
    _cluster: Option<Cluster>,
}

pub struct Machine {
    pub name: String,
    pub server: String,
    pub ports: Vec<String>,
}

pub fn path(service: &str) -> String {
    format!("{SERVICES}/{service}")
}

/// Octavia does the work of all tests in one Python process, so it gets long to do it and is seldom asked.
pub async fn patiently<T, E: Debug>(what: &str, mut probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    wait::value_within(4 * wait::DEADLINE, what, async || {
        let result = probe().await.map_err(|seen| format!("{seen:#?}"));
        if result.is_err() {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        result
    })
    .await
}

impl Site {
    /// A controller sees every Service, so each test needs a cluster. This one is dual-stack.
    pub async fn new() -> Self {
        let flags = vec!["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112".to_owned()];
        let (cluster, project) =
            tokio::join!(Cluster::start(ClusterOptions { flags, ..Default::default() }), Project::new());
        let cluster = cluster.expect("the cluster starts");
        Self { scope: cluster.scope(), project, gateway: Gateway::start().await, _cluster: Some(cluster) }
    }

    /// Saves one test the start of a cluster.
    pub async fn on_the_shared_cluster() -> Self {
        let (scope, project) = tokio::join!(Scope::exclusive(), Project::new());
        Self { scope, project, gateway: Gateway::start().await, _cluster: None }
    }

    pub async fn boot(&self, name: &str, nics: &[(&Network, &[&str])]) -> Machine {
        let ports = futures::future::join_all(nics.iter().map(|(network, ips)| self.project.port(network, ips))).await;
        // Nova shares its time among all boots, so nine at once would each miss the deadline on a loaded machine.
        static BOOTS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);
        let _turn = BOOTS.acquire().await;
        let server = self.project.boot(name, &ports.iter().map(String::as_str).collect::<Vec<_>>()).await;
        Machine { name: name.to_owned(), server, ports }
    }

    pub async fn join(&self, machine: &Machine) {
        self.add(NodeSpec::new(&machine.name).system_uuid(&machine.server)).await;
    }

    /// An external network with a subnet `public-N` for each CIDR, and a router from it to `inside`.
    pub async fn way_out(&self, inside: &Network, cidrs: &[&str]) -> Network {
        let admin = Client::admin().await;
        let id = admin.neutron("network", json!({"name": unique("public-"), "router:external": true})).await;
        let mut subnets = Vec::new();
        for (index, cidr) in cidrs.iter().enumerate() {
            let subnet = json!({"network_id": id, "name": format!("public-{index}"), "cidr": cidr, "ip_version": 4});
            subnets.push(admin.neutron("subnet", subnet).await);
        }
        let router = self.project.neutron("router", json!({"external_gateway_info": {"network_id": id}})).await;
        let path = format!("/v2.0/routers/{router}/add_router_interface");
        self.project.call(Method::PUT, "network", &path, json!({"subnet_id": inside.subnets[0]})).await;
        Network { id, subnets }
    }

    /// The flags that name the cloud, with `keys` under `[LoadBalancer]`.
    pub fn cloud(&self, keys: &str) -> Launch {
        mooring_lab::openstack::launch(&format!(
            "{}[LoadBalancer]\n{keys}\n",
            self.gateway.reroute(&self.project.config())
        ))
    }

    /// A controller that compares with the cloud only when something changes in the cluster.
    pub fn launch(&self, keys: &str) -> Launch {
        self.cloud(keys).arg("--service-resync-period=1h")
    }

    /// A controller that compares with the cloud all the time.
    pub async fn start_restless(&self, keys: &str) -> Controller {
        self.start(self.cloud(keys).arg("--service-resync-period=1s")).await
    }

    pub async fn expose(&self, name: &str, short_annotations: Value, mut spec: Value) {
        spec["type"] = "LoadBalancer".into();
        let metadata = json!({"name": name, "annotations": annotations(short_annotations)});
        self.create(SERVICES, json!({"metadata": metadata, "spec": spec})).await;
    }

    pub async fn edit(&self, name: &str, short_annotations: Value, spec: Value) {
        self.patch(&path(name), json!({"metadata": {"annotations": annotations(short_annotations)}, "spec": spec}))
            .await;
    }

    /// Does `action`, and waits for one more Event that says that work on the Service is over.
    pub async fn settle<T>(&self, name: &str, action: impl Future<Output = T>) -> T {
        let endings = ["EnsuredLoadBalancer", "UpdatedLoadBalancer", "DeletedLoadBalancer"];
        let count =
            |events: &[mooring_lab::Event]| events.iter().filter(|event| endings.contains(&&*event.reason)).count();
        let before = count(&self.events(name).await);
        let result = action.await;
        patiently(&format!("work on {name} to end"), async || {
            let events = self.events(name).await;
            if count(&events) > before { Ok(()) } else { Err(events) }
        })
        .await;
        result
    }

    pub async fn remove(&self, name: &str) {
        self.settle(name, self.delete(&path(name))).await;
        assert_eq!(self.find(&path(name)).await, None);
    }

    pub async fn ingress(&self, name: &str) -> Value {
        self.get(&path(name)).await["status"]["loadBalancer"]["ingress"].take()
    }

    pub async fn warnings(&self, name: &str) -> Vec<String> {
        let warnings = self.events(name).await.into_iter().filter(|event| event.kind == "Warning");
        warnings.map(|event| format!("{}: {}", event.reason, event.message)).collect()
    }
}

impl Deref for Site {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}
