//! 200 Nodes join 1,000 while EC2 allows five calls a second and throttles every third.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use mooring_lab::aws::{FakeEc2, parameter};
use mooring_lab::fake::{FakeCloud, FakeMachine, Fault, MachineState, Request, Rule};
use mooring_lab::{Controller, NodeSpec, Scope, Signal, wait};

const OLD: usize = 1000;
const NEW: usize = 200;
const LABELS_PENDING: &str = "mooring.node.cluster.x-k8s.io/labels-pending";

fn address(index: usize) -> String {
    format!("10.80.{}.{}", index / 250, index % 250 + 1)
}

async fn add_all(scope: &Scope, nodes: impl Iterator<Item = NodeSpec>) {
    stream::iter(nodes).for_each_concurrent(8, async |node| drop(scope.add(node).await)).await;
}

async fn next_refresh(controller: &Controller) -> usize {
    let count = || controller.count_log("Refreshed every Node");
    let before = count();
    wait::value("a refresh", async || Some(count()).filter(|&now| now > before).ok_or("none")).await
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_scale_up_under_throttling_takes_few_calls_and_loses_no_node() {
    let (scope, ec2) = (Scope::new().await, FakeEc2::start().await);
    let machine = |index: usize| FakeMachine::new(&scope.name(&format!("n{index}"))).nic("workers", &[&address(index)]);
    let machines: Vec<_> = (0..OLD + NEW).map(machine).collect();
    machines.iter().for_each(|machine| ec2.put(machine));
    let (old, new) = machines.split_at(OLD);
    let registered = |machine: &FakeMachine| ec2.node(machine).provider_id(&ec2.provider_id(machine));
    let settled = |(index, machine): (usize, &FakeMachine)| {
        let name = &machine.name;
        let addresses =
            [format!("InternalIP {}", address(index)), format!("InternalDNS {name}"), format!("Hostname {name}")];
        registered(machine).untainted().addresses(&addresses.each_ref().map(String::as_str))
    };
    add_all(&scope, old.iter().enumerate().map(settled)).await;
    let recorder = scope.record().await;
    ec2.limit_rate(Some(5));
    ec2.throttle_every(Some(3));

    // No refresh gets an answer, so the new Nodes cannot have waited for one.
    let new_ids: Vec<_> =
        new.iter().filter_map(|it| Some(ec2.provider_id(it).rsplit_once('/')?.1.to_owned())).collect();
    let is_refresh = move |request: &Request| {
        let form = request.form();
        form.len() > 200 && form.iter().filter(|(_, id)| id.starts_with("i-") && !new_ids.contains(id)).count() > 1
    };
    let stalled = ec2.server().inject(Rule::new(Fault::Hang).when(is_refresh));
    let pace = ["--node-status-update-frequency=2s", "--node-monitor-period=300ms", "--node-deletion-delay=0s"];
    let controller = scope.start(ec2.launch().arg("--v=3").args(pace)).await;
    wait::until("the first refresh to stall", async || stalled.hits() > 0).await;

    // The pause makes them join at once, however slow this machine is.
    let unknown = FakeMachine::new(&scope.name("unknown"));
    controller.signal(Signal::STOP);
    add_all(&scope, [&unknown].into_iter().chain(new).map(registered)).await;
    controller.signal(Signal::CONT);
    let join = async |(index, machine): (usize, &FakeMachine)| {
        scope.heartbeat(&machine.name).await;
        scope.heartbeat(&machine.name).await;
        scope.wait_ips(&machine.name, &[&format!("InternalIP {}", address(OLD + index))]).await;
    };
    stream::iter(new.iter().enumerate()).for_each_concurrent(8, join).await;
    assert!(!scope.node(&unknown.name).await.is_initialised());

    stalled.lift();
    ec2.server().resume().await;
    let (refreshes, calls) = (next_refresh(&controller).await, ec2.server().calls());
    let refreshes = next_refresh(&controller).await - refreshes;
    let calls = ec2.server().calls() - calls;
    assert!(calls < 60 * refreshes, "{calls} calls in {refreshes} refreshes");

    // Only the first of these fits the first page, and the others are deleted if the second page counts as empty.
    ec2.fail_later_pages(true);
    for machine in &old[..3] {
        scope.set_ready(&machine.name, false).await;
    }
    ec2.server().clear_log();
    let is_later_page_of_three = |it: &Request| parameter(it, "NextToken").is_some() && it.form().len() < 10;
    wait::until("failed pages", async || ec2.server().count(is_later_page_of_three) >= 8).await;
    ec2.fail_later_pages(false);
    ec2.put(&old[0].clone().state(MachineState::Terminated));
    scope.wait_deleted(&old[0].name).await;

    assert_eq!(recorder.deleted().await, [old[0].name.clone()]);
    recorder.assert_never_untainted_without_addresses().await;
    // A Node whose label call was throttled for too long is initialised without it, and gets one more write later.
    let states = recorder.all().await;
    let labelled_late: BTreeSet<_> =
        states.iter().filter(|node| node.annotation(LABELS_PENDING).is_some()).map(|node| node.name()).collect();
    let expected = 2 * NEW + labelled_late.len();
    let patches = async || {
        let count = controller.node_writes().iter().filter(|it| it.verb == "patch" && it.code == 200).count();
        Some(count).filter(|&count| count >= expected).ok_or(count)
    };
    assert_eq!(wait::value("the audit log", patches).await, expected, "each new Node is initialised once");
}
