//! What moto cannot do: lag, throttle, and hold on to a security group.

use std::time::Duration;

use mooring_lab::aws::{self, action};
use mooring_lab::balancers::BalancerCloud;

use super::*;

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_group_in_use_keeps_the_finalizer_and_holds_up_no_other_service() {
    let (scope, _cluster) = own_cluster().await;
    let cloud = fake_with_nodes(&scope).await;
    let before = cloud.survey();
    cloud.edit_conduct(|conduct| {
        (conduct.lag, conduct.group_hold) = (Duration::from_secs(1), Duration::from_secs(3600))
    });
    cloud.throttle_every(Some(20));
    let _controller = scope.start(cloud.launch().arg("--concurrent-service-syncs=1")).await;
    expose(&scope, "held", json!({})).await;
    ensured(&scope, "held", 1).await;
    let held = cloud.account().classic.into_values().next().unwrap().groups.remove(0);
    scope.delete(&path("held")).await;
    wait::until("a refused deletion", async || cloud.server().count(action("DeleteSecurityGroup")) > 1).await;

    expose(&scope, "next", json!({"type": "nlb"})).await;
    ensured(&scope, "next", 1).await;
    assert_eq!(cloud.survey().flows.len(), 2);
    assert!(scope.find(&path("held")).await.is_some());

    annotate(&scope, "next", json!({"healthcheck-interval": "often"})).await;
    scope.wait_event("next", "healthcheck-interval").await;
    cloud.server().clear_log();
    scope.delete_node("n2").await;
    wait::holds(Duration::from_secs(2), "no change for a bad annotation", async || {
        aws::writes(cloud.server()).iter().all(|action| action == "DeleteSecurityGroup")
    })
    .await;
    assert_eq!(warnings(&scope, "next").await.len(), 1);

    // It becomes the AWS Load Balancer Controller's, and its old load balancer goes with it.
    annotate(&scope, "next", json!({"type": "external"})).await;
    scope.delete(&path("next")).await;
    cloud.edit_account(|account| account.groups.get_mut(&held).unwrap().held_until = None);
    wait_gone(&scope, "held").await;
    wait_gone(&scope, "next").await;
    assert_eq!(cloud.survey(), before);
    assert_eq!(warnings(&scope, "held").await, NOTHING);
}
