//! Routes on AWS and OpenStack: a burst of new Nodes, lone ones, and idling.
//!
//! A second process initialises the Nodes, since its reads of machines could not otherwise be told from the routes'.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use mooring_lab::aws::{self, FakeEc2};
use mooring_lab::balancers::{BalancerCloud, POD_NETWORK};
use mooring_lab::fake::{FakeMachine, Request};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::{Cluster, ClusterOptions, Scope, wait};

use super::report::table;
use super::results::{grouped, rounded};
use super::stage::{CLOUD_LATENCY, Programs};

const HEAD: [&str; 7] = ["Cloud", "Work", "Time, s", "Reads", "Writes", "Of them to the router", "Reads for addresses"];
const ADDRESSES_AGENT: &str = "addresses";
const CONCURRENT_REGISTRATIONS: usize = 16;
const MOST_READS: usize = 10;
const MOST_ROUTER_UPDATES: usize = 10;
const LONGEST_LONE_JOIN: Duration = Duration::from_secs(1);

struct Size {
    burst: u8,
    lone: u8,
    idle_time: Duration,
}

const FULL: Size = Size { burst: 200, lone: 20, idle_time: Duration::from_secs(130) };
const QUICK: Size = Size { burst: 4, lone: 1, idle_time: Duration::ZERO };

struct Cost {
    time: Duration,
    reads: usize,
    writes: usize,
    router_updates: usize,
    address_reads: usize,
}

struct Site {
    scope: Scope,
    cloud: Arc<dyn BalancerCloud>,
}

/// Prints its table, and fails if a target is missed.
pub async fn measure(programs: &Programs, quick: bool) -> Result<()> {
    let size = if quick { QUICK } else { FULL };
    let (mut rows, mut misses) = (Vec::new(), Vec::new());
    for (name, cloud) in [("AWS", aws().await), ("OpenStack", openstack().await)] {
        let cluster = Cluster::start(ClusterOptions::default()).await?;
        cloud.server().set_latency(CLOUD_LATENCY);
        let site = Site { scope: cluster.scope(), cloud };
        let launch = site.cloud.launch().program(&programs.mooring);
        let for_addresses = launch.clone().args(["--controllers=cloud-node", "--user-agent", ADDRESSES_AGENT]);
        let for_routes = launch.args(["--controllers=route", "--cluster-cidr", POD_NETWORK]);
        let _controllers = tokio::join!(site.scope.start(for_addresses), site.scope.start(for_routes));
        // The first Node also shows that they are up and logged in.
        site.join(0..=0).await;

        let burst = site.join(1..=size.burst).await;
        let mut lone = Vec::new();
        for number in (size.burst + 1..).take(size.lone.into()) {
            lone.push(site.join(number..=number).await);
        }
        let slowest = lone.into_iter().max_by_key(|cost| cost.time).expect("there is at least one");
        site.cloud.server().clear_log();
        tokio::time::sleep(size.idle_time).await;
        let idle = site.cost(size.idle_time);

        let is_frugal = match name {
            "AWS" => burst.writes <= 2 * usize::from(size.burst) && burst.reads <= MOST_READS,
            _ => burst.router_updates <= MOST_ROUTER_UPDATES,
        };
        let targets =
            [(is_frugal, "calls"), (slowest.time <= LONGEST_LONE_JOIN, "a lone Node"), (idle.writes == 0, "idling")];
        misses
            .extend(targets.into_iter().filter(|(is_met, _)| !is_met).map(|(_, target)| format!("{target} on {name}")));
        let works =
            [format!("{} Nodes join", size.burst), format!("The slowest of {} lone Nodes", size.lone), "Idle".into()];
        for (work, cost) in works.into_iter().zip([burst, slowest, idle]) {
            let [reads, writes, router_updates, address_reads] =
                [cost.reads, cost.writes, cost.router_updates, cost.address_reads].map(grouped);
            let time = rounded(cost.time.as_secs_f64());
            rows.push([name.to_owned(), work, time, reads, writes, router_updates, address_reads]);
        }
    }
    println!("## Routes\n\n{}", table(HEAD, rows.into_iter()));
    ensure!(quick || misses.is_empty(), "these targets are missed: {}", misses.join(", "));
    Ok(())
}

async fn aws() -> Arc<dyn BalancerCloud> {
    let cloud = FakeEc2::with_vpc().await;
    cloud.edit_account(|account| account.add_route_table("rtb-pods").routes.clear());
    Arc::new(cloud)
}

async fn openstack() -> Arc<dyn BalancerCloud> {
    let cloud = FakeOpenStack::start().await;
    cloud.add_router(&["workers"]);
    cloud.edit_router(|router| router.max_routes = 1000);
    Arc::new(cloud)
}

impl Site {
    /// The time runs from the first registration until each of these Nodes' conditions says that it has its route.
    async fn join(&self, numbers: std::ops::RangeInclusive<u8>) -> Cost {
        let boot = |number: u8| {
            let machine = FakeMachine::new(&format!("n{number}"))
                .nic("workers", &[&format!("10.10.1.{number}")])
                .nic("storage", &[&format!("10.20.1.{number}")]);
            self.cloud.put(&machine);
            let node = self.cloud.node(&machine).provider_id(&self.cloud.provider_id(&machine));
            node.images(20).pod_ranges(&[&format!("10.244.{number}.0/24")])
        };
        let nodes: Vec<_> = numbers.clone().map(boot).collect();
        self.cloud.server().clear_log();
        let began = Instant::now();
        let register = async |node| drop(self.scope.add(node).await);
        futures::stream::iter(nodes).for_each_concurrent(CONCURRENT_REGISTRATIONS, register).await;
        for name in numbers.map(|number| format!("n{number}")) {
            self.scope.wait_node(&name, "have its route", |node| node.network_reason() == Some("RouteCreated")).await;
        }
        let time = began.elapsed();
        let expected = self.scope.nodes().await.len();
        wait::until("every route to be open", async || self.cloud.survey().flows.len() == expected).await;
        // Calls that only follow the work count too.
        tokio::time::sleep(LONGEST_LONE_JOIN).await;
        self.cost(time)
    }

    fn cost(&self, time: Duration) -> Cost {
        let server = self.cloud.server();
        let writes = server.count(|request| request.method == "PUT" || aws::is_write(request));
        let is_router_update = |request: &Request| request.method == "PUT" && request.path().contains("/routers/");
        let address_reads = server
            .count(|request| request.header("user-agent").is_some_and(|agent| agent.starts_with(ADDRESSES_AGENT)));
        let reads = server.count(|_| true) - writes - address_reads;
        Cost { time, reads, writes, router_updates: server.count(is_router_update), address_reads }
    }
}
