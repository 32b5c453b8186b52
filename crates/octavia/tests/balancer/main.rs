//! The balancer over HTTP, against a small fake that can refuse calls and hold odd records.

mod creations;
mod fake;
mod records;
mod refusals;
mod released;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use mooring_cloud::load_balancer::{Backend, Goal, LoadBalancers, Plan, Port, Protocol, Service, Step, Wiring};
use mooring_cloud::{ConnectOptions, Context};
use mooring_core::{Address, AddressType, Named, Nic, NodeAddress};
use mooring_lab::fake::{FakeServer, Fault, Rule};
use serde_json::{Value, json};

const GROUPS: &str = "manage-security-groups = true";
const NOTHING: [&str; 0] = [];

/// A cloud config in which `sections` follow the login.
fn config(server: &FakeServer, sections: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    let login = "application-credential-id = a\napplication-credential-secret = b";
    std::fs::write(&file, format!("[Global]\nauth-url = {}/v3\n{login}\n{sections}", server.url())).unwrap();
    file
}

/// A project with an external network, a Service on TCP port 80, and Nodes.
struct Site {
    server: FakeServer,
    state: Arc<Mutex<fake::State>>,
    balancer: Arc<dyn LoadBalancers>,
    service: Service,
    nodes: Vec<Backend>,
}

impl Site {
    async fn new(keys: &str) -> Self {
        let state = Arc::<Mutex<fake::State>>::default();
        let shared = state.clone();
        let server = FakeServer::start(None, move |request| shared.lock().unwrap().answer(request)).await;
        let file = config(&server, &format!("[LoadBalancer]\n{keys}"));
        let context = Context { config: Some(file.path().into()), ..Context::default() };
        let options = ConnectOptions::default().with_load_balancers(true);
        let balancer = mooring_octavia::DESCRIPTOR.connect(&context, options).unwrap().load_balancers.unwrap();
        let mut service = Service::new("c", "ns", "web", "12-34");
        service.ports = vec![Port::new(Protocol::Tcp, 80, Some(30_080))];
        let mut site = Self { server, state, balancer, service, nodes: Vec::new() };
        site.cloud().all("networks").push(json!({"id": "public", "subnets": ["hidden"]}));
        site.cloud().all("subnets").push(json!({"id": "workers", "cidr": "10.1.0.0/24"}));
        site.join(1);
        site.join(2);
        site
    }

    fn cloud(&self) -> MutexGuard<'_, fake::State> {
        self.state.lock().unwrap()
    }

    /// Adds the Node `nHOST`, at `10.1.0.HOST` on the port `port-HOST`.
    fn join(&mut self, host: u8) {
        let (ip, port) = (format!("10.1.0.{host}"), format!("port-{host}"));
        let record =
            json!({"id": port, "security_groups": [], "fixed_ips": [{"ip_address": ip}], "revision_number": 1});
        self.cloud().all("ports").push(record);
        let address = Address { subnet: Some(Named::new("workers", "workers")), ..Address::new(ip.parse().unwrap()) };
        let wiring = Wiring::Known([Nic { id: port, addresses: vec![address], ..Nic::default() }].into());
        let mut node = Backend::new(format!("n{host}").into(), Arc::new(BTreeMap::<String, String>::new()), wiring);
        node.addresses = vec![NodeAddress::new(AddressType::InternalIP, &ip)];
        self.nodes.push(node);
    }

    async fn plan(&self, goal: Goal) -> Box<dyn Plan> {
        self.balancer.plan(&self.service, goal, &self.nodes).await.unwrap()
    }

    /// Carries out ten plans in a row, and gives the failures.
    async fn reach(&self, goal: Goal) -> Vec<String> {
        let mut failures = Vec::new();
        for _ in 0..10 {
            let mut plan = match self.balancer.plan(&self.service, goal, &self.nodes).await {
                Ok(plan) => plan,
                Err(trouble) => return vec![trouble.to_string()],
            };
            loop {
                match plan.advance().await {
                    Step::Failed(why) => failures.push(why),
                    Step::Applied(_) => {}
                    Step::Busy | Step::Done => break,
                }
            }
        }
        failures
    }

    /// One field of each record in a collection.
    fn fields(&self, collection: &str, field: &str) -> Vec<Value> {
        self.cloud().all(collection).iter().map(|record| record[field].clone()).collect()
    }

    async fn warnings(&self) -> String {
        self.plan(Goal::Present).await.report().warnings.iter().map(|warning| format!("{warning}\n")).collect()
    }
}
