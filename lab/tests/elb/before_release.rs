//! From release 0.1.0 to this version and back. That release had no load balancers on AWS.

use mooring_lab::{Controller, Launch, aws, release};

use super::*;

async fn wait_refreshes(controller: &Controller) {
    wait::until("three refreshes", async || controller.count_log("Refreshed every Node") >= 3).await;
}

async fn hand_over(scope: &Scope, mut old: Controller, new: Launch) -> Controller {
    let new = scope.start(new).await;
    assert!(old.stop().await.success());
    wait_refreshes(&new).await;
    assert_eq!(new.node_writes(), []);
    new
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test --before-release"]
async fn an_upgrade_and_a_rollback_move_no_node_and_leave_load_balancers_to_the_operator_s_word() {
    let first_release = release::first_binary().unwrap();
    let ((scope, _cluster), cloud) = (own_cluster().await, FakeEc2::with_vpc().await);
    let present = cloud.launch().args(["--leader-elect=true", "--node-status-update-frequency=500ms", "--v=3"]);
    let released = present.clone().arg("--controllers=cloud-node,cloud-node-lifecycle").program(first_release);
    let mut controller = scope.start(released.clone()).await;
    for host in 1..=20 {
        let [workers, storage] = ["10.10.0", "10.20.0"].map(|network| format!("{network}.{host}"));
        let machine = FakeMachine::new(&format!("n{host}")).nic("workers", &[&workers]).nic("storage", &[&storage]);
        cloud.put(&machine);
        let node = if host % 4 == 0 { cloud.node(&machine).pin(&storage) } else { cloud.node(&machine) };
        scope.wait_initialised(scope.add(node).await.name()).await;
    }
    expose(&scope, "web", json!({"type": "nlb"})).await;
    let nodes = scope.list(mooring_lab::NODES).await;

    controller = hand_over(&scope, controller, present.clone()).await;
    controller.wait_log("pass --take-over-load-balancers").await;
    assert_eq!(aws::writes(cloud.server()), NOTHING);

    controller = hand_over(&scope, controller, present.arg("--take-over-load-balancers")).await;
    ensured(&scope, "web", 1).await;
    let (service, writes) = (scope.get(&path("web")).await, aws::writes(cloud.server()));

    let _controller = hand_over(&scope, controller, released).await;
    assert_eq!((scope.get(&path("web")).await, aws::writes(cloud.server())), (service, writes));
    assert_eq!(scope.list(mooring_lab::NODES).await, nodes);
}
