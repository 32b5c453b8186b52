//! A cloud that hangs, or lacks machines, or cannot read one.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine, Fault, Request, Rule};
use mooring_lab::free_port;
use mooring_lab::openstack::FakeOpenStack;

use crate::*;

fn machine(scope: &Scope, number: u8) -> FakeMachine {
    FakeMachine::new(&scope.name(&format!("n{number}"))).nic("workers", &[&format!("10.8.0.{number}")])
}

async fn join(scope: &Scope, cloud: &impl FakeCloud, number: u8) -> FakeMachine {
    let machine = machine(scope, number);
    cloud.put(&machine);
    scope.add(cloud.node(&machine)).await;
    machine
}

async fn wait_metric(port: u16, sample: &str) {
    // Making the lab's client installs the TLS provider that this one needs.
    drop(mooring_lab::tls::client(None));
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    wait::until(sample, async || {
        let reply = client.get(format!("https://127.0.0.1:{port}/metrics")).send().await.unwrap();
        reply.text().await.unwrap().lines().any(|line| line == sample)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn reads_that_hang_are_reported_and_hold_up_no_node_once_the_cloud_answers_again() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let controller = scope.start(cloud.launch()).await;
    scope.wait_initialised(&join(&scope, &cloud, 1).await.name).await;
    let hang = cloud.server().inject(Rule::new(Fault::Hang));
    // Enough to fill every place in the lane.
    for number in 2..=7 {
        let id = join(&scope, &cloud, number).await.uuid();
        wait::until("its read to hang", async || cloud.server().count(|it| it.path().contains(&id)) > 0).await;
        assert_eq!(controller.count_log("The cloud cannot be read"), 0, "it had to wait for a timeout");
    }
    assert!(scope.wait_event(&scope.name("n2"), "CloudUnavailable").await.message.contains("slow to answer"));
    hang.lift();

    join(&scope, &cloud, 8).await;
    wait::until("every Node", async || scope.nodes().await.iter().all(|node| node.is_initialised())).await;
    let lines = ["The cloud has not answered", "The cloud answers again", "The cloud cannot be read"];
    assert_eq!(lines.map(|line| controller.count_log(line)), [1, 1, 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn credentials_that_see_none_of_the_cluster_raise_an_alarm_and_one_missing_machine_does_not() {
    let (scope, cloud, port) = (Scope::new().await, FakeOpenStack::start().await, free_port());
    let serving = ["--bind-address=127.0.0.1", "--authorization-always-allow-paths=/metrics"];
    let controller = scope.start(quick(cloud.launch()).args(serving).arg(format!("--secure-port={port}"))).await;
    for number in 1..=3 {
        scope.wait_initialised(&join(&scope, &cloud, number).await.name).await;
    }
    cloud.remove(&machine(&scope, 3));
    refreshes(&controller, 3).await;
    assert_eq!(controller.count_log("MachinesUnseen"), 0);

    cloud.wrong_project(true);
    refreshes(&controller, 5).await;
    assert_eq!(controller.count_log("MachinesUnseen"), 1);
    wait_metric(port, "mooring_machines_unseen 3").await;

    cloud.wrong_project(false);
    wait_metric(port, "mooring_machines_unseen 0").await;
    let warnings = async |number| scope.events(&machine(&scope, number).name).await;
    let events = [warnings(1).await, warnings(2).await, warnings(3).await].concat();
    assert_eq!(events.iter().filter(|event| event.reason == "MachinesUnseen" && event.kind == "Warning").count(), 1);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_machine_that_cannot_be_read_is_a_warning_on_its_own_node_and_no_outage() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    for number in 1..=6 {
        join(&scope, &cloud, number).await;
    }
    let odd = machine(&scope, 1);
    cloud.set_status(&odd, "BUILD");
    let controller = scope.start(quick(cloud.launch())).await;
    assert!(scope.wait_event(&odd.name, "MachineUnknown").await.message.contains(&odd.uuid()));
    let is_served = |node: &mooring_lab::Node| node.is_initialised() != (node.name() == odd.name);
    wait::until("the other Nodes", async || scope.nodes().await.iter().all(is_served)).await;
    let lines = ["MachineUnknown", "CloudUnavailable", "The cloud cannot be read"];
    assert_eq!(lines.map(|line| controller.count_log(line)), [1, 0, 0]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn nodes_whose_machines_are_not_found_end_up_in_one_batch_whenever_they_joined() {
    const NODES: u8 = 40;
    let (scope, cloud) = (Scope::new().await, FakeEc2::start().await);
    let _controller = scope.start(cloud.launch()).await;
    for machine in (1..=NODES).map(|number| machine(&scope, number)) {
        scope.add(cloud.node(&machine).provider_id(&cloud.provider_id(&machine))).await;
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let asks_for_all =
        |call: &Request| call.form().iter().filter(|(_, id)| id.starts_with("i-")).count() == usize::from(NODES);
    let last_two_ask_for_all =
        async || cloud.server().requests().last_chunk().is_some_and(|[a, b]| asks_for_all(a) && asks_for_all(b));
    wait::until("two retries of one call each", last_two_ask_for_all).await;
}
