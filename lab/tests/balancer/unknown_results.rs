//! Creates that get no clear answer, and calls that keep failing. A fake stands in for Octavia, as nothing here rests on
//! how one is built.

#[path = "../../../crates/octavia/tests/balancer/fake.rs"]
mod fake;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mooring_lab::fake::{FakeCloud, FakeMachine, FakeServer};
use mooring_lab::openstack::{FakeOpenStack, launch};
use mooring_lab::{Cluster, ClusterOptions, Controller, NodeSpec, Scope};

use super::*;

const SERVICES: &str = "/api/v1/namespaces/default/services";
/// Long enough for a restart and several passes.
const LATE: Fault = Fault::LandsLate(Duration::from_secs(6));

/// A cluster whose Nodes are another cloud's, so that they are members with no machine to read.
struct Stage {
    scope: Scope,
    server: FakeServer,
    cloud: Arc<Mutex<fake::State>>,
    _cluster: Cluster,
}

impl Stage {
    async fn new() -> Self {
        let cluster = Cluster::start(ClusterOptions::default()).await.expect("the cluster starts");
        let cloud = Arc::<Mutex<fake::State>>::default();
        let shared = cloud.clone();
        let server = FakeServer::start(None, move |request| shared.lock().unwrap().answer(request)).await;
        let stage = Self { scope: cluster.scope(), server, cloud, _cluster: cluster };
        stage.join(1).await;
        stage
    }

    fn launch(&self) -> Launch {
        launch(&format!(
            "[Global]\nauth-url = {}/v3\napplication-credential-id = a\napplication-credential-secret = b\n\
             [LoadBalancer]\nsubnet-id = workers\nfloating-network-id = public\nmanage-security-groups = true\n",
            self.server.url()
        ))
    }

    /// Starts a story afresh: an empty cloud, one fault and a new Service.
    async fn expose(&self, name: &str, fault: Rule) {
        *self.cloud.lock().unwrap() = fake::State::default();
        self.cloud.lock().unwrap().all("subnets").push(json!({"id": "workers", "cidr": "10.1.0.0/24"}));
        self.server.clear_faults();
        self.server.clear_log();
        let fault = self.server.inject(fault);
        add_service(&self.scope, name).await;
        wait::until("the fault to strike", async || fault.hits() > 0).await;
    }

    async fn join(&self, host: u8) {
        let node = NodeSpec::new(&format!("n{host}")).provider_id(&format!("metal://{host}")).untainted();
        self.scope.add(node.addresses(&[&format!("InternalIP 10.1.0.{host}")])).await;
    }

    async fn remove(&self, name: &str) {
        self.scope.delete(&path(name)).await;
        wait::until("the Service to go", async || self.scope.find(&path(name)).await.is_none()).await;
    }

    fn count(&self, method: Method, collection: &str) -> usize {
        self.server.count(|request| request.method == method && request.path().contains(collection))
    }

    fn size(&self, collection: &str) -> usize {
        self.cloud.lock().unwrap().all(collection).len()
    }

    async fn wait_address(&self, name: &str) -> Value {
        wait::value("an address", async || {
            let service = self.scope.get(&path(name)).await;
            if service["status"]["loadBalancer"]["ingress"].is_array() { Ok(service) } else { Err(service) }
        })
        .await
    }

    async fn warnings(&self, name: &str) -> Vec<String> {
        let events = self.scope.events(name).await.into_iter();
        events.filter(|event| event.kind == "Warning").map(|event| event.message).collect()
    }
}

async fn add_service(scope: &Scope, name: &str) {
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    scope.create(SERVICES, json!({"metadata": {"name": name}, "spec": spec})).await;
}

fn creates(collection: &str, fault: Fault) -> Rule {
    Rule::new(fault).on("POST", collection)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_deleted_service_waits_for_what_lands_late_across_a_restart() {
    let stage = Stage::new().await;
    let mut controller = stage.scope.start(stage.launch()).await;
    for collection in ["loadbalancers", "floatingips", "security-groups"] {
        stage.expose(collection, creates(collection, LATE).times(1)).await;
        stage.scope.wait_event(collection, "504").await;
        controller.restart();
        stage.remove(collection).await;
        let writes = [Method::POST, Method::DELETE].map(|method| stage.count(method, collection));
        assert_eq!(writes, [1, 1], "{collection}");
        assert_eq!(["loadbalancers", "floatingips", "security_groups"].map(|kind| stage.size(kind)), [0; 3]);
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn joining_nodes_repeat_neither_a_create_whose_result_is_unknown_nor_one_that_was_refused() {
    let stage = Stage::new().await;
    let controller = stage.scope.start(stage.launch()).await;

    // This request is lost for good, so only the time ends the wait.
    stage.expose("lost", creates("loadbalancers", Fault::Html(504))).await;
    for host in 2..6 {
        let passes = stage.count(Method::GET, "loadbalancers");
        stage.join(host).await;
        wait::until("another pass", async || stage.count(Method::GET, "loadbalancers") > passes).await;
    }
    assert_eq!(stage.count(Method::POST, "loadbalancers"), 1);
    stage.server.clear_faults();
    let long_ago = json!({"creates": "the load balancer", "sent": "2020-01-01T00:00:00Z"}).to_string();
    stage.scope.patch(&path("lost"), json!({"metadata": {"annotations": {UNCONFIRMED: long_ago}}})).await;
    assert_eq!(stage.wait_address("lost").await["metadata"]["annotations"][UNCONFIRMED], Value::Null);
    // The last join may still be gathered when the address is published.
    wait::until("five members", async || stage.size("members") == 5).await;
    assert_eq!(stage.size("loadbalancers"), 1);
    let warnings = stage.warnings("lost").await;
    assert!(warnings.len() == 1 && warnings[0].contains("waits up to 5 minutes"), "{warnings:#?}");
    stage.remove("lost").await;

    stage.expose("refused", creates("floatingips", Fault::Status(409))).await;
    stage.scope.wait_event("refused", "409").await;
    members_follow_while_it_backs_off(&stage, &controller).await;
    assert_eq!(stage.warnings("refused").await.len(), 1);
}

async fn members_follow_while_it_backs_off(stage: &Stage, controller: &Controller) {
    stage.server.clear_log();
    for host in 6..12 {
        stage.join(host).await;
        controller.wait_log(&format!("add n{host} ")).await;
    }
    let is_try = |request: &mooring_lab::fake::Request| {
        request.method == Method::POST && request.path().ends_with("floatingips")
    };
    let tries: Vec<_> = stage.server.requests().into_iter().filter(is_try).map(|request| request.received).collect();
    // The shortest pause after a failure.
    assert!(tries.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(2500)), "{}", controller.tail());
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn audit_lists_a_load_balancer_that_has_no_service() {
    let stage = Stage::new().await;
    stage.scope.delete_node("n1").await;
    let leaked = json!({"id": "abc", "name": octavia::stock_name("gone"), "provisioning_status": "ACTIVE"});
    stage.cloud.lock().unwrap().all("loadbalancers").push(leaked);
    let report = stage.scope.run(Launch::new(["audit", "-o", "json"]).with(stage.launch())).await.expect_code(1).json();
    let (name, finding) = (&report["services"][0]["name"], &report["services"][0]["findings"][0]);
    assert_eq!([name, &finding["code"]], ["default/gone", "LoadBalancerOrphaned"]);
    assert!(text(&finding["message"]).contains("abc"), "{finding}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn neither_a_bad_setting_nor_an_odd_service_holds_up_anything_else() {
    let (cluster, cloud) = tokio::join!(Cluster::start(ClusterOptions::default()), FakeOpenStack::start());
    let cluster = cluster.expect("the cluster starts");
    let scope = cluster.scope();
    // The API server takes this time, and not every library does.
    let time = "9999-12-31T23:59:59Z";
    let condition =
        json!({"type": "Odd", "status": "True", "reason": "Odd", "message": "", "lastTransitionTime": time});
    add_service(&scope, "odd").await;
    scope.patch(&format!("{}/status", path("odd")), json!({"status": {"conditions": [condition]}})).await;
    add_service(&scope, "web").await;
    let machine = FakeMachine::new("alder").nic("workers", &["10.1.0.1"]);
    cloud.put(&machine);
    scope.add(NodeSpec::new("alder").system_uuid(&machine.uuid())).await;

    let config = |delay| format!("{}[LoadBalancer]\nmonitor-delay = {delay}\n", cloud.config());
    let controller = scope.start(launch(&config("soon"))).await;
    scope.wait_initialised("alder").await;
    let place = format!("cloud.conf:{}: the value of monitor-delay is not valid. Fix: ", config("").lines().count());
    for name in ["odd", "web"] {
        assert_eq!(scope.wait_event(name, &place).await.kind, "Warning");
    }
    controller.write_file("cloud.conf", config("5s"));
    scope.wait_event("web", "catalog lists no load-balancer service").await;
}
