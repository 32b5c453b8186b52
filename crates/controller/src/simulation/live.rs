//! A real cloud crate in front of one of the lab's fakes, on a paused clock that follows the world's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, Need, NodeQuery, gather_answers, in_process};
use mooring_lab::aws::FakeEc2;
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::openstack::FakeOpenStack;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::action::{ReadId, Reply, Request, RequestId};
use crate::cache::CloudFacts;
use crate::engine::Input;
use crate::shell::send_to_cloud;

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
        if provider == "aws" { Self::aws().0 } else { Self::openstack().0 }
    }

    pub fn aws() -> (Self, Arc<FakeEc2>) {
        Self::around(FakeEc2::with_vpc(), mooring_elb::DESCRIPTOR)
    }

    pub fn openstack() -> (Self, Arc<FakeOpenStack>) {
        Self::around(FakeOpenStack::start(), mooring_octavia::DESCRIPTOR)
    }

    fn around<C: BalancerCloud + 'static>(
        start: impl Future<Output = C>,
        descriptor: &'static dyn Descriptor,
    ) -> (Self, Arc<C>) {
        let runtime = Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let fake = Arc::new(runtime.block_on(start));
        fake.server().set_latency(Duration::from_millis(20));
        let began = runtime.block_on(async { Instant::now() });
        let (calls, locks) = Default::default();
        (Self { fake: fake.clone(), descriptor, connection: None, calls, locks, began, runtime }, fake)
    }

    /// For a new leader, which knows nothing of what the last one had read.
    pub fn connect(&mut self) -> CloudFacts {
        let _clock = self.runtime.enter();
        let launch = self.fake.launch();
        let file = tempfile::NamedTempFile::new().unwrap();
        // No call may reach a socket, and STS is another server.
        let config = String::from_utf8_lossy(&launch.files["cloud.conf"]).replace("RoleARN", "; RoleARN");
        std::fs::write(&file, config).unwrap();
        let context = Context { config: Some(file.path().into()), env: launch.env, ..Context::default() };
        let connect = || self.descriptor.connect(&context, ConnectOptions::default().with_load_balancers(true));
        CloudFacts::of(self.connection.insert(in_process::with(self.fake.server().in_process(), connect).unwrap()))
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
        let call = async move { Input::MachinesRead(id, gather_answers(&*provider, &queries, need).await) };
        self.calls.spawn_on(call, self.runtime.handle());
    }

    /// Gives the request back if it is not for the cloud.
    pub fn start_call(&mut self, id: RequestId, request: Request) -> Option<Request> {
        let key = match &request {
            Request::ChangeCloud(plan) => plan.upcoming_lock(),
            Request::WriteCloud(write) => write.lock(),
            Request::PlanLoadBalancer { .. } | Request::ReadRoutes(_) | Request::TraceHops(_) => None,
            _ => return Some(request),
        };
        let lock = key.map(|key| self.locks.entry(key).or_default().clone()).unwrap_or_default();
        let cloud = self.connection.clone().unwrap();
        let call = async move {
            let _exclusive = lock.lock().await;
            Input::Reply(id, answer(request, cloud).await)
        };
        self.calls.spawn_on(call, self.runtime.handle());
        None
    }
}

#[expect(clippy::disallowed_methods, reason = "it stands in for the executor")]
async fn answer(request: Request, cloud: Connection) -> Reply {
    match request {
        Request::PlanLoadBalancer { service, goal, backends } => {
            Reply::Planned(cloud.load_balancers.unwrap().plan(&service, goal, &backends).await)
        }
        Request::ChangeCloud(mut plan) => Reply::CloudChanged { step: Ok(plan.advance().await), plan },
        Request::ReadRoutes(provider_ids) => Reply::RoutesRead(cloud.routes.unwrap().read(&provider_ids).await),
        Request::TraceHops(hops) => Reply::HopsTraced(cloud.routes.unwrap().hosts_behind(&hops).await),
        Request::WriteCloud(write) => Reply::CloudWritten(send_to_cloud(&write, &cloud).await),
        _ => unreachable!("the rest are not for the cloud"),
    }
}
