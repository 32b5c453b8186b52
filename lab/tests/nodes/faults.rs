//! Failures in the middle of the work.

use mooring_lab::fake::{FakeCloud, FakeMachine, Fault, Rule};
use mooring_lab::openstack::FakeOpenStack;
use serde_json::json;

use crate::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn no_failure_midway_leaves_a_node_untainted_without_its_addresses() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let (proxy, recorder) = (scope.proxy().await, scope.record().await);
    let rowan = FakeMachine::new(&scope.name("rowan")).nic("workers", &["10.61.0.8"]);
    cloud.put(&rowan);
    scope.add(cloud.node(&rowan).taint("example.com/other")).await;
    let hung_read = cloud.server().inject(Rule::new(Fault::Hang).on("GET", "/servers").times(1));
    let failed_write = proxy.inject(Rule::new(Fault::Status(500)).on("PATCH", "/status").times(1));
    let hung_write = proxy.inject(Rule::new(Fault::Hang).on("PATCH", &format!("{}?", rowan.name)).times(1));

    let mut controller = scope.start(cloud.launch().via(&proxy)).await;
    wait::until("the last write to hang", async || hung_write.hits() == 1).await;
    let midway = scope.node(&rowan.name).await;
    assert!(!midway.is_initialised() && midway.primary() == Some("10.61.0.8"), "{midway:?}");
    controller.restart();

    assert_eq!(scope.wait_initialised(&rowan.name).await.taints(), ["example.com/other"]);
    assert_eq!((hung_read.hits(), failed_write.hits()), (1, 1));
    let provider_id = cloud.provider_id(&rowan);
    for state in recorder.all().await.iter().filter(|state| state.is_initialised()) {
        assert_eq!((state.provider_id(), state.primary()), (Some(&*provider_id), Some("10.61.0.8")));
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_taint_that_is_added_during_the_write_survives() {
    let scope = Scope::new().await;
    let (name, proxy) = (scope.name("larch"), scope.proxy().await);
    scope.add(NodeSpec::new(&name)).await;
    let slow = Rule::new(Fault::Delay(std::time::Duration::from_secs(2))).on("PATCH", &format!("{name}?")).times(1);
    let slow = proxy.inject(slow);
    let _controller = scope.start(metal(&[(&name, STORAGE_FIRST)], "{}").via(&proxy)).await;
    wait::until("the write to be under way", async || slow.hits() == 1).await;
    let taints = [mooring_lab::UNINITIALIZED_TAINT, "example.com/late"];
    let taints = taints.map(|key| json!({"key": key, "effect": "NoSchedule"}));
    scope.patch_node(&name, json!({"spec": {"taints": taints}})).await;
    assert_eq!(scope.wait_initialised(&name).await.taints(), ["example.com/late"]);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_write_whose_answer_is_lost_does_no_harm() {
    let scope = Scope::new().await;
    let (name, proxy, recorder) = (scope.name("lime"), scope.proxy().await, scope.record().await);
    scope.add(NodeSpec::new(&name)).await;
    let lost = proxy.inject(Rule::new(Fault::LoseAnswer).on("PATCH", &name).times(2));
    let controller = scope.start(metal(&[(&name, STORAGE_FIRST)], "{}").via(&proxy)).await;
    scope.wait_initialised(&name).await;
    refreshes(&controller, 3).await;
    assert_eq!((lost.hits(), recorder.states(&name).await.len()), (2, 3));
    recorder.assert_never_untainted_without_addresses().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn reads_that_overtake_the_watch_repeat_no_write() {
    let scope = Scope::new().await;
    let machines: Vec<_> =
        (1..=30).map(|n| (scope.name(&format!("n{n}")), format!("[{{addresses: [10.5.0.{n}]}}]"))).collect();
    for (name, _) in &machines {
        scope.add(NodeSpec::new(name)).await;
    }
    let listed: Vec<_> = machines.iter().map(|(name, nics)| (&**name, &**nics)).collect();
    let controller = scope.start(metal(&listed, "{}").arg("--node-status-update-frequency=10ms")).await;
    wait::until("every Node", async || scope.nodes().await.iter().all(|node| node.is_initialised())).await;
    refreshes(&controller, 20).await;
    assert_eq!(controller.node_writes().len(), 60);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_node_that_is_created_again_is_initialised_again() {
    let scope = Scope::new().await;
    let name = scope.name("alder");
    let _controller = scope.start(metal(&[(&name, STORAGE_FIRST)], "{}")).await;
    scope.add(NodeSpec::new(&name).pin("172.21.0.5")).await;
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("172.21.0.5"));
    scope.delete_node(&name).await;
    scope.add(NodeSpec::new(&name)).await;
    assert_eq!(scope.wait_initialised(&name).await.primary(), Some("172.20.0.5"));
}
