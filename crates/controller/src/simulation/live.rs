//! A real cloud crate in front of one of the lab's fakes, on a paused clock that follows the world's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::load_balancer::{Backend, Goal, Plan, Service};
use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, Need, NodeQuery, Provider, in_process};
use mooring_lab::aws::FakeEc2;
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::openstack::FakeOpenStack;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::action::{ReadId, Reply, RequestId};
use crate::engine::Input;

pub(crate) struct LiveCloud {
    pub fake: Arc<dyn BalancerCloud>,
    descriptor: &'static dyn Descriptor,
    /// The present leader's, like the calls and the locks.
    connection: Option<Connection>,
    calls: JoinSet<Input>,
    locks: HashMap<String, Arc<Mutex<()>>>,
    began: Instant,
    runtime: Runtime,
}

impl LiveCloud {
    pub fn start(provider: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let (fake, descriptor): (Arc<dyn BalancerCloud>, _) = match provider {
            "aws" => (Arc::new(runtime.block_on(FakeEc2::with_vpc())), mooring_elb::DESCRIPTOR),
            _ => (Arc::new(runtime.block_on(FakeOpenStack::start())), mooring_octavia::DESCRIPTOR),
        };
        fake.server().set_latency(Duration::from_millis(20));
        let began = runtime.block_on(async { Instant::now() });
        Self { fake, descriptor, connection: None, calls: JoinSet::new(), locks: HashMap::new(), began, runtime }
    }

    /// For a new leader, which knows nothing of what the last one had read.
    pub fn connect(&mut self) -> Arc<dyn Provider> {
        let _clock = self.runtime.enter();
        let launch = self.fake.launch();
        let file = tempfile::NamedTempFile::new().unwrap();
        // No call may reach a socket, and STS is another server.
        let config = String::from_utf8_lossy(&launch.files["cloud.conf"]).replace("RoleARN", "; RoleARN");
        std::fs::write(&file, config).unwrap();
        let context = Context { config: Some(file.path().into()), env: launch.env, ..Context::default() };
        let connect = || self.descriptor.connect(&context, ConnectOptions::default().with_load_balancers(true));
        self.connection.insert(in_process::with(self.fake.server().in_process(), connect).unwrap()).provider.clone()
    }

    /// Calls that have been sent still land.
    pub fn disconnect(&mut self) {
        (self.connection, self.calls) = (None, JoinSet::new());
        self.locks.clear();
    }

    /// Lets time pass until `time`, or until a call ends before that. Gives its result, and when it came.
    pub fn run_until(&mut self, time: Duration) -> Option<(Duration, Input)> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                Some(result) = self.calls.join_next() => Some((self.began.elapsed(), result.unwrap())),
                () = sleep_until(self.began + time) => None,
            }
        })
    }

    pub fn read(&mut self, id: ReadId, queries: Vec<NodeQuery>, need: Need) {
        let provider = self.connection.as_ref().unwrap().provider.clone();
        let call = async move { Input::MachinesRead(id, provider.lookup(&queries, need).await) };
        self.calls.spawn_on(call, self.runtime.handle());
    }

    pub fn plan(&mut self, id: RequestId, service: Box<Service>, goal: Goal, backends: Arc<[Backend]>) {
        let balancers = self.connection.as_ref().unwrap().load_balancers.clone().unwrap();
        let call = async move { Input::Reply(id, Reply::Planned(balancers.plan(&service, goal, &backends).await)) };
        self.calls.spawn_on(call, self.runtime.handle());
    }

    pub fn change(&mut self, id: RequestId, mut plan: Box<dyn Plan>) {
        let lock = plan.upcoming_lock().map(|key| self.locks.entry(key).or_default().clone()).unwrap_or_default();
        let call = async move {
            let _exclusive = lock.lock().await;
            #[expect(clippy::disallowed_methods, reason = "it stands in for the executor")]
            let step = Ok(plan.advance().await);
            Input::Reply(id, Reply::CloudChanged { plan, step })
        };
        self.calls.spawn_on(call, self.runtime.handle());
    }
}
