//! An upgrade must not start a fight with a stock controller that runs beside Mooring.

use http::Method;
use mooring_lab::aws;

use super::*;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn after_release_0_1_0_load_balancers_wait_for_the_flag_and_after_a_stock_controller_they_do_not() {
    let (scope, _cluster) = own_cluster().await;
    let cloud = fake_with_nodes(&scope).await;
    let leave_lease = async |name: &str, manager: &str| {
        let lease = json!({"metadata": {"name": name}, "spec": {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": "2026-01-01T00:00:00.000000Z"}});
        scope.try_call(Method::POST, &format!("{LEASES}?fieldManager={manager}"), Some(&lease)).await.unwrap();
        cloud.launch().args(["--leader-elect=true", &format!("--leader-elect-resource-name={name}")])
    };
    let upgraded = leave_lease("of-mooring", "mooring").await;
    expose(&scope, "first", json!({})).await;
    // A restart must not pass for the operator's word.
    for _ in 0..2 {
        let mut controller = scope.start(upgraded.clone()).await;
        controller.wait_log("pass --take-over-load-balancers").await;
        controller.wait_log("Leading").await;
        scope.wait_event("first", "--take-over-load-balancers").await;
        controller.stop().await;
    }
    assert_eq!(aws::writes(cloud.server()), NOTHING);
    assert!(scope.get(&path("first")).await["metadata"]["finalizers"].is_null());

    let after_stock = leave_lease("of-stock", "aws-cloud-controller-manager").await;
    let launches = [upgraded.clone().arg("--take-over-load-balancers"), upgraded, after_stock];
    for (launch, name) in launches.into_iter().zip(["with-flag", "after-flag", "after-stock"]) {
        expose(&scope, name, json!({"type": "nlb"})).await;
        let mut controller = scope.start(launch).await;
        ensured(&scope, name, 1).await;
        controller.stop().await;
    }
}
