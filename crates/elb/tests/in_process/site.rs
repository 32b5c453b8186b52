//! A VPC with two Nodes, and as much of the service controller as it takes to carry plans out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::load_balancer::{Backend, Goal, LoadBalancers, Port, Protocol, Report, Service, Step, Wiring};
use mooring_cloud::{Answer, ConnectOptions, Connection, Context, Need, NodeQuery, in_process};
use mooring_core::{AddressType, NodeAddress};
use mooring_lab::aws::{self, Classic, Eni, FakeEc2, Instance, NODE_GROUP, Network, SecurityGroup, TargetGroup};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::FakeCloud;
use tokio::time::sleep;

pub const PREFIX: &str = "service.beta.kubernetes.io/aws-load-balancer-";
pub const TARGETS: &str = "mooring.node.cluster.x-k8s.io/targets";
pub const CERTIFICATE: &str = "arn:aws:acm:us-east-1:111122223333:certificate/web";
pub const MANAGED: &str = "NLBSecurityGroupMode = Managed";
pub const SHARED: &str = "ClusterServiceLoadBalancerHealthProbeMode = Shared";
/// The name of the load balancer of Service number 1.
pub const NAME: &str = "a0000000100004000800000000000000";
pub const NOTHING: [&str; 0] = [];

pub struct Site {
    pub cloud: FakeEc2,
    pub nodes: Vec<Backend>,
    connection: Connection,
}

/// How a sync ended.
pub struct Synced {
    pub report: Report,
    /// What the Warning `SyncLoadBalancerFailed` would say.
    pub failure: Option<String>,
    /// The actions of the writes that were sent.
    pub writes: Vec<String>,
}

/// `default/web-NUMBER`, with the TCP port 80 on the node port 30080 + 100 × NUMBER.
pub fn classic(number: u16, annotations: &[(&str, &str)]) -> Service {
    let uid = format!("{number:08x}-0000-4000-8000-000000000000");
    let mut service = Service::new("kubernetes", "default", &format!("web-{number}"), &uid);
    service.ports.push(tcp(80, 30_080 + 100 * number));
    annotations.iter().for_each(|(name, value)| annotate(&mut service, name, value));
    service
}

pub fn network(number: u16, annotations: &[(&str, &str)]) -> Service {
    classic(number, &[annotations, &[("type", "nlb")]].concat())
}

pub fn tcp(port: u16, node_port: u16) -> Port {
    Port::new(Protocol::Tcp, port, Some(node_port))
}

/// A name without a slash gets AWS's prefix. An empty value removes the annotation.
pub fn annotate(service: &mut Service, name: &str, value: &str) {
    let key = if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") };
    service.annotations.insert(key, value.to_owned());
    service.annotations.retain(|_, value| !value.is_empty());
}

/// It has one ENI, at 10.10.0.NUMBER.
pub fn instance(number: u64) -> Instance {
    Instance::new(number, [Eni::new(0, &[&format!("10.10.0.{number}")]).subnet("subnet-private-a")])
}

fn connect(cloud: &FakeEc2, edit_config: impl Fn(String) -> String) -> Connection {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, edit_config(cloud.config().replace("RoleARN", "; RoleARN"))).unwrap();
    let context = Context { config: Some(file.path().into()), env: cloud.launch().env, ..Context::default() };
    let options = ConnectOptions::default().with_load_balancers(true);
    in_process::with(cloud.server().in_process(), || mooring_elb::DESCRIPTOR.connect(&context, options)).unwrap()
}

impl Site {
    pub async fn new() -> Self {
        Self::with("").await
    }

    /// `config` is added to `[Global]`.
    pub async fn with(config: &str) -> Self {
        let cloud = FakeEc2::with_vpc().await;
        cloud.add_config(config);
        cloud.server().set_latency(Duration::from_millis(20));
        let mut site = Self { connection: connect(&cloud, |config| config), cloud, nodes: Vec::new() };
        site.join(&instance(1)).await;
        site.join(&instance(2)).await;
        site
    }

    /// Forgets all that was read.
    pub fn restart(&mut self) {
        self.restart_with(|config| config);
    }

    pub fn restart_with(&mut self, edit_config: impl Fn(String) -> String) {
        self.connection = connect(&self.cloud, edit_config);
    }

    /// Adds a Node whose primary is its first ENI's address. It has the label `name`.
    pub async fn join(&mut self, instance: &Instance) -> &mut Backend {
        self.cloud.put_instance(instance);
        let name = &instance.private_dns_name;
        let query = NodeQuery { name: name.clone(), provider_id: Some(instance.provider_id()), ..NodeQuery::default() };
        let answers = self.connection.provider.lookup(&[query], Need::Addresses).await;
        let [Answer::Found(machine)] = &answers[..] else { panic!("{answers:?}") };
        let labels = BTreeMap::from([("name".to_owned(), name.clone())]);
        let mut node = Backend::new(name.as_str().into(), Arc::new(labels), Wiring::Known(machine.nics.clone().into()));
        node.provider_id = Some(instance.provider_id());
        node.addresses = vec![NodeAddress::new(AddressType::InternalIP, instance.enis[0].addresses[0])];
        self.nodes.push(node);
        self.nodes.last_mut().unwrap()
    }

    pub fn add_group(&self, id: &str, edit: impl FnOnce(&mut SecurityGroup) -> &mut SecurityGroup) {
        self.cloud.edit_account(|account| {
            edit(account.add_group(id));
        });
    }

    pub fn balancers(&self) -> &dyn LoadBalancers {
        self.connection.load_balancers.as_deref().unwrap()
    }

    /// Syncs a Service that must work, and checks that a second sync finds nothing to do.
    pub async fn ensure(&self, service: &mut Service) -> Synced {
        let synced = self.sync(service, Goal::Present).await;
        assert_eq!(synced.failure, None);
        assert_eq!(self.sync(service, Goal::Present).await.writes, NOTHING);
        synced
    }

    pub async fn delete(&self, service: &mut Service) -> Synced {
        let synced = self.sync(service, Goal::Absent).await;
        assert_eq!(synced.failure, None);
        synced
    }

    /// Gives the failure of a Service that must change nothing.
    pub async fn refuse(&self, service: &mut Service) -> String {
        let synced = self.sync(service, Goal::Present).await;
        assert_eq!(synced.writes, NOTHING, "{service:?}");
        assert_eq!(synced.report.warnings, []);
        synced.failure.unwrap_or_else(|| panic!("{service:?} was taken"))
    }

    pub async fn sync(&self, service: &mut Service, goal: Goal) -> Synced {
        self.sync_at_most(service, goal, usize::MAX).await
    }

    /// Stops after this many changes, as a controller does that is killed.
    pub async fn sync_at_most(&self, service: &mut Service, goal: Goal, mut changes: usize) -> Synced {
        let writes_before = aws::writes(self.cloud.server()).len();
        for _ in 0..1000 {
            let mut plan = self.balancers().plan(service, goal, &self.nodes).await.unwrap();
            let report = plan.report().clone();
            for (key, value) in &report.annotations {
                annotate(service, key, value.as_deref().unwrap_or_default());
            }
            if report.busy.is_some() {
                sleep(Duration::from_secs(2)).await;
                continue;
            }
            let (mut failure, mut has_changed) = (None, false);
            while changes > 0 {
                match plan.advance().await {
                    Step::Applied(_) => (changes, has_changed) = (changes - 1, true),
                    Step::Busy => sleep(Duration::from_secs(1)).await,
                    Step::Failed(why) => failure = failure.or(Some(why)),
                    Step::Done => break,
                }
            }
            if report.changes.is_empty() || changes == 0 || (failure.is_some() && !has_changed) {
                let failure = failure.or(report.obstacle.as_ref().map(ToString::to_string));
                return Synced { report, failure, writes: aws::writes(self.cloud.server()).split_off(writes_before) };
            }
        }
        panic!("{service:?} does not settle");
    }

    /// Lets all that was read grow old.
    pub async fn much_later(&self) {
        sleep(Duration::from_secs(11 * 60)).await;
    }

    /// That of Service number 1.
    pub fn classic(&self) -> Classic {
        self.cloud.account().classic[NAME].clone()
    }

    pub fn network(&self) -> Network {
        self.cloud.account().network.into_values().find(|network| network.name == NAME).unwrap()
    }

    /// The only one.
    pub fn target_group(&self) -> TargetGroup {
        let [group] = &Vec::from_iter(self.cloud.account().target_groups.into_values())[..] else { panic!("not one") };
        group.clone()
    }

    pub fn targets(&self) -> Vec<String> {
        self.target_group().targets.into_keys().map(|(id, _)| id).collect()
    }

    pub fn rules(&self, group: &str) -> Vec<String> {
        let rules = self.cloud.account().groups[group].rule_list().into_iter();
        rules.map(|rule| rule.replace("kubernetes.io/rule/nlb/", "").replace(NAME, "L")).collect()
    }

    /// Those of the Nodes' group, but the one that it begins with.
    pub fn node_rules(&self) -> Vec<String> {
        self.rules(NODE_GROUP).into_iter().filter(|rule| *rule != format!("all from {NODE_GROUP}")).collect()
    }

    /// How many pairs of a port and a machine get the Service's traffic.
    pub fn flows(&self, service: &Service) -> usize {
        self.cloud.survey().flows.iter().filter(|flow| flow.service == service.name).count()
    }
}

impl Synced {
    pub fn reasons(&self) -> Vec<&str> {
        self.report.warnings.iter().map(|warning| warning.reason).collect()
    }

    pub fn warning(&self) -> String {
        let [warning] = &self.report.warnings[..] else { panic!("{:?}", self.report.warnings) };
        warning.to_string()
    }
}
