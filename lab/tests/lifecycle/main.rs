//! The lifecycle controller through the built binary: dead Nodes go, and live ones never.
//!
//! needs: kubernetes, vcsim, openstack

mod deleting;
mod keeping;
mod no_provider_id;
mod odd_records;
mod real;
mod regions;
mod vsphere;

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine, MachineState};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Controller, Launch, NodeSpec, SHUTDOWN_TAINT, Scope, wait};

/// Makes a test for each cloud from `async fn NAME(site: Site)`.
macro_rules! on_each_cloud {
    ($test:ident) => {
        mod $test {
            use super::*;
            on_each_cloud!($test, aws, FakeEc2);
            on_each_cloud!($test, openstack, FakeOpenStack);
            on_each_cloud!($test, vsphere, FakeVCenter);
        }
    };
    ($test:ident, $name:ident, $cloud:ident) => {
        #[tokio::test]
        #[ignore = "needs the lab: run cargo xtask test"]
        async fn $name() {
            $test(Site::new($cloud::start().await).await).await;
        }
    };
}
use on_each_cloud;

const CHECKED: &str = "Checked the Nodes that are not Ready";

/// A share of the cluster, and a fake cloud of the test's own.
struct Site {
    scope: Scope,
    cloud: Box<dyn FakeCloud>,
}

/// A machine and the name of its Node.
struct Member {
    machine: FakeMachine,
    name: String,
}

impl Site {
    async fn new(cloud: impl FakeCloud + 'static) -> Self {
        Self { scope: Scope::new().await, cloud: Box::new(cloud) }
    }

    /// A machine that the cloud does not have yet.
    fn member(&self, number: u8) -> Member {
        let machine = FakeMachine::new(&self.scope.name(&format!("n{number}")));
        let machine = machine.nic("workers", &[&format!("10.70.0.{number}")]);
        Member { name: self.cloud.node_name(&machine), machine }
    }

    fn initialised(&self, member: &Member) -> NodeSpec {
        self.cloud.node(&member.machine).untainted().provider_id(&self.cloud.provider_id(&member.machine))
    }

    /// A running machine with an initialised Node.
    async fn join(&self, number: u8, ready: bool) -> Member {
        let member = self.member(number);
        self.cloud.put(&member.machine);
        self.scope.add(self.initialised(&member).ready(ready)).await;
        member
    }

    fn set_state(&self, member: &Member, state: MachineState) {
        self.cloud.put(&member.machine.clone().state(state));
    }

    async fn start(&self, deletion_delay: &str) -> Controller {
        self.scope.start(quick(self.cloud.launch(), deletion_delay)).await
    }
}

/// A controller that checks often, and logs each check.
fn quick(launch: Launch, deletion_delay: &str) -> Launch {
    launch.args(["--node-monitor-period=100ms", "--v=3", "--node-deletion-delay", deletion_delay])
}

async fn checks(controller: &Controller, count: usize) {
    let enough = controller.count_log(CHECKED) + count;
    wait::until("more checks", async || controller.count_log(CHECKED) >= enough).await;
}

fn deletions(controller: &Controller) -> Vec<String> {
    controller.node_writes().into_iter().filter(|write| write.verb == "delete").map(|write| write.name).collect()
}
