//! The controller with each cloud's real code, in front of the lab's fakes.

mod aws;
mod nodes;
mod openstack;

use mooring_lab::aws::{FakeEc2, Instance};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::{FakeCloud, FakeMachine, Fault, MachineState, Rule};
use mooring_lab::openstack::FakeOpenStack;

use crate::simulation::{Site, seconds};

const CLUSTER_CIDR: &str = "10.244.0.0/16,fd00:244::/56";
const TABLE: &str = "rtb-pods";
const NOTHING: [&str; 0] = [];
const ROUTED: Option<&str> = Some("RouteCreated");
const UNROUTED: Option<&str> = Some("NoRouteCreated");

/// `nN`, with one NIC.
fn plain(number: u8) -> FakeMachine {
    FakeMachine::new(&format!("n{number}")).nic("workers", &[&format!("10.10.0.{number}")])
}

fn with_storage(number: u8) -> FakeMachine {
    plain(number).nic("storage", &[&format!("10.20.0.{number}")])
}

fn range(number: u8) -> String {
    format!("10.244.{number}.0/24")
}

fn eni(machine: &FakeMachine, nic: usize) -> String {
    let instance = Instance::from(machine);
    instance.enis[nic].id(&instance.id)
}

fn on_aws() -> Site<FakeEc2> {
    let mut site = Site::aws();
    site.manage_routes(CLUSTER_CIDR);
    site.fake.edit_account(|account| account.add_route_table(TABLE).routes.clear());
    site
}

/// The router is on the network `workers`.
fn on_openstack() -> Site<FakeOpenStack> {
    let mut site = Site::openstack();
    site.manage_routes(CLUSTER_CIDR);
    site.fake.add_router(&["workers"]);
    site
}

impl<C: BalancerCloud> Site<C> {
    /// Adds `plain` machines, each with the `range` of its number.
    fn add_plain(&mut self, numbers: impl IntoIterator<Item = u8>) {
        numbers.into_iter().for_each(|number| self.add(&plain(number), &[&range(number)]));
    }

    fn network_reason(&self, name: &str) -> Option<&str> {
        self.conditions(name).iter().find(|each| each["type"] == "NetworkUnavailable")?["reason"].as_str()
    }

    fn count_with(&self, reason: Option<&str>, numbers: impl IntoIterator<Item = u8>) -> usize {
        numbers.into_iter().filter(|number| self.network_reason(&format!("n{number}")) == reason).count()
    }

    /// Neither this leader nor the next writes anything, to the cloud or to a Node.
    #[track_caller]
    fn assert_idle(&mut self) {
        self.clear_log();
        let node_writes = self.writes.len();
        self.run_for(seconds(130));
        self.lead();
        let is_write =
            |request: &mooring_lab::fake::Request| request.method == "PUT" || mooring_lab::aws::is_write(request);
        assert_eq!((self.fake.server().count(is_write), self.writes.len()), (0, node_writes));
    }
}

impl Site<FakeEc2> {
    fn target(&self, destination: &str) -> Option<String> {
        self.fake.account().route_tables[TABLE].routes.get(&destination.parse().unwrap()).cloned()
    }

    fn set_route(&self, destination: &str, target: &str) {
        self.fake.edit_account(|account| {
            account.route_tables.get_mut(TABLE).unwrap().route(destination, target);
        });
    }
}
