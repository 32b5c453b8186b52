//! `audit` on an OpenStack that can be read only in part.

use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::{NodeSpec, Scope};

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn one_server_that_cannot_be_read_is_one_finding() {
    let (scope, cloud) = tokio::join!(Scope::new(), FakeOpenStack::start());
    for (short, ip) in [("odd", "10.1.0.1"), ("sound", "10.1.0.2"), ("well", "10.1.0.3")] {
        let machine = FakeMachine::new(&scope.name(short)).nic("workers", &[ip]);
        cloud.put(&machine);
        let node = NodeSpec::new(&machine.name).provider_id(&cloud.provider_id(&machine)).untainted();
        scope.add(node.addresses(&[&format!("InternalIP {ip}")])).await;
    }
    cloud.server().inject(Rule::new(Fault::Status(500)).on("GET", &FakeMachine::new(&scope.name("odd")).uuid()));

    let audit = Launch::new(["audit", "-o", "json", "--node-selector", &scope.selector()]).with(cloud.launch());
    let report = scope.run(audit).await.expect_code(1).json();
    let is_unknown = |node: &&Value| items(&node["findings"]).iter().any(|finding| finding["code"] == "MachineUnknown");
    let unknown: Vec<_> = items(&report["nodes"]).iter().filter(is_unknown).map(|node| text(&node["name"])).collect();
    assert_eq!(unknown, [scope.name("odd")], "{report:#}");
}
