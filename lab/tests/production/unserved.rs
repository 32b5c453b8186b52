//! Services that are not Mooring's to serve. Every controller sees every Service, so each test has a cluster of its own.

use mooring_lab::{Cluster, ClusterOptions, Scope};
use serde_json::{Value, json};

use crate::replicas::{self, LEADING, LONG_TERM, candidate};
use crate::{join, metal};

const SERVICES: &str = "/api/v1/namespaces/default/services";

/// Creates a Service of type LoadBalancer with the stock finalizer.
async fn add_service(scope: &Scope, name: &str, aws_type: &str, mut spec: Value) {
    let metadata = json!({
        "name": name,
        "finalizers": ["service.kubernetes.io/load-balancer-cleanup"],
        "annotations": {"service.beta.kubernetes.io/aws-load-balancer-type": aws_type},
    });
    spec["ports"] = json!([{"port": 80}]);
    if spec["type"].is_null() {
        spec["type"] = "LoadBalancer".into();
    }
    scope.create(SERVICES, json!({"metadata": metadata, "spec": spec})).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn only_a_stock_load_balancer_stops_the_start_and_only_until_mooring_has_led() {
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let scope = cluster.scope();
    add_service(&scope, "external", "external", json!({})).await;
    add_service(&scope, "by-ip", "nlb-ip", json!({})).await;
    add_service(&scope, "classed", "", json!({"loadBalancerClass": "example.com/other"})).await;
    add_service(&scope, "retyped", "", json!({"type": "NodePort"})).await;
    let mut first = replicas::start(&scope, LONG_TERM, LEADING).await;
    join(&scope).await;
    assert_eq!(first.count_log("has a stray finalizer. Only a stock service controller removes"), 4);

    // The advice, when followed, lets the Service go.
    let external = format!("{SERVICES}/external");
    scope.delete(&external).await;
    scope.wait_event("external", "remove the finalizer").await;
    scope.patch(&external, json!({"metadata": {"finalizers": null}})).await;
    assert!(scope.find(&external).await.is_none());
    assert_eq!(scope.events("by-ip").await, []);
    first.stop().await;

    add_service(&scope, "stock", "nlb", json!({})).await;
    let mut under_another_lease = scope.start(candidate(&cluster.scope(), LONG_TERM).await).await;
    assert_eq!(under_another_lease.exited().await.code(), Some(2));
    let restarted = replicas::start(&scope, LONG_TERM, LEADING).await;
    assert!(restarted.wait_log("of these Services: default/stock.").await.contains("WARN"));
    join(&scope).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_service_with_a_time_that_no_library_reads_hides_neither_itself_nor_another() {
    const LAST_SECOND: &str = "9999-12-31T23:59:59Z";
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let scope = cluster.scope();
    let condition = json!({"type": "Odd", "status": "True", "reason": "Odd", "lastTransitionTime": LAST_SECOND});
    scope.create(SERVICES, json!({"metadata": {"name": "odd"}, "spec": {"ports": [{"port": 80}]}})).await;
    scope.patch(&format!("{SERVICES}/odd/status"), json!({"status": {"conditions": [condition]}})).await;
    let controller = scope.start(metal()).await;
    controller.wait_log("Watching Nodes").await;

    add_service(&scope, "sound", "", json!({})).await;
    scope.wait_event("sound", "LoadBalancerUnserved").await;
    assert_eq!(controller.count_log("left as it is"), 0);
}
