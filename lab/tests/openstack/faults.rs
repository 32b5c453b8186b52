//! The controller on a cloud that misbehaves, or is large.

use mooring_lab::fake::{Fault, Rule};

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_unreachable_cloud_changes_no_node_and_needs_no_restart() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let machine = join(&scope, &cloud, "hazel", "10.1.0.5").await;
    cloud.server().stop().await;
    let controller = scope.start(launch(&cloud.config())).await;
    controller.wait_log("login to 127.0.0.1").await;
    assert!(controller.node_writes().is_empty());
    cloud.server().resume().await;
    scope.wait_ips(&machine.name, &["InternalIP 10.1.0.5"]).await;

    scope.set_ready(&machine.name, false).await;
    let recorder = scope.record().await;
    for fault in [Fault::Html(404), Fault::Status(500), Fault::Reset] {
        let rule = cloud.server().inject(Rule::new(fault));
        wait::until("several calls to fail", async || rule.hits() >= 3).await;
        cloud.server().clear_faults();
    }
    assert_eq!(recorder.states(&machine.name).await.len(), 1);

    cloud.put(&machine.clone().nic("storage", &["10.0.0.5"]));
    scope.wait_ips(&machine.name, &["InternalIP 10.1.0.5", "InternalIP 10.0.0.5"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_expired_token_is_replaced() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let _controller = scope.start(launch(&cloud.config())).await;
    for (short, address) in [("ivy-1", "10.1.0.5"), ("ivy-2", "10.1.0.6")] {
        let machine = join(&scope, &cloud, short, address).await;
        assert_eq!(scope.wait_initialised(&machine.name).await.primary(), Some(address));
        cloud.expire_credentials();
    }
    assert!(cloud.server().count(|request| request.path() == "/v3/auth/tokens") >= 2);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn many_nodes_are_read_in_pages_and_then_left_alone() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    cloud.limit_pages(25);
    cloud.reorder_lists(Some(7));
    for number in 1..=60 {
        let (first, second) = (format!("10.9.0.{number}"), format!("10.1.0.{number}"));
        let machine = FakeMachine::new(&scope.name(&format!("n{number}"))).nic("z", &[&first]).nic("a", &[&second]);
        cloud.put(&machine);
        scope.add(cloud.node(&machine)).await;
    }
    let controller = scope.start(mooring_lab::openstack::launch(&cloud.config())).await;
    wait::until("every Node", async || scope.nodes().await.iter().all(|node| node.is_initialised())).await;
    assert!(scope.nodes().await.iter().all(|node| node.primary().unwrap().starts_with("10.9.0.")));
    // The login, three pages of servers, five of ports, the networks and the subnets.
    assert!((11..=22).contains(&cloud.server().calls()), "{}", cloud.server().calls());
    drop(controller);

    cloud.server().clear_log();
    let controller = scope.start(launch(&cloud.config()).arg("--node-status-update-frequency=200ms")).await;
    let refreshes = || cloud.server().count(|request| request.path().ends_with("/subnets"));
    wait::until("ten refreshes", async || refreshes() > 10).await;
    wait::holds(Duration::from_millis(300), "no writes", async || controller.node_writes().is_empty()).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_server_that_cannot_be_read_is_one_finding_and_the_rest_are_served() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    let mut all = Vec::new();
    for number in 1..=10 {
        all.push(join(&scope, &cloud, &format!("n{number}"), &format!("10.1.0.{number}")).await);
    }
    let (odd, down) = (&all[0], &all[1]);
    cloud.spoil_record(odd, true);
    cloud.take_cell_down(down);
    cloud.refuse_partial_listings();
    let controller = scope.start(launch(&cloud.config())).await;
    for machine in &all[2..] {
        scope.wait_initialised(&machine.name).await;
    }
    scope.wait_event(&odd.name, &format!("server {} is not usable: its field status", odd.uuid())).await;
    scope.wait_event(&down.name, "MachineUnknown").await;
    assert_eq!(controller.count_log("The cloud cannot be read"), 0);
    assert_eq!(controller.count_log("Servers are read one by one"), 1);

    let audit = Launch::new(["audit", "-owide", &format!("--node-selector={}", scope.selector())]).with(cloud.launch());
    let report = scope.run(audit).await.expect_code(1).stdout;
    assert!(report.contains(&odd.uuid()) && report.contains("other servers can be read"), "{report}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_call_outside_the_access_rules_is_reported_once() {
    let (scope, cloud) = (Scope::new().await, FakeOpenStack::start().await);
    cloud.set_access_rules(&["/v2.1/servers/*", "/v2.1/flavors/*", "/v2.0/ports"]);
    let controller = scope.start(launch(&cloud.config())).await;
    for (short, address) in [("oak-1", "10.1.0.5"), ("oak-2", "10.1.0.6")] {
        let machine = join(&scope, &cloud, short, address).await;
        assert_eq!(scope.wait_initialised(&machine.name).await.primary(), Some(address));
    }
    for path in ["networks", "subnets"] {
        assert_eq!(controller.count_log(&format!("allow GET /v2.0/{path} ")), 1);
    }
}
