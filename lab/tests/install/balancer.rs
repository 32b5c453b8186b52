//! A load balancer on real Octavia, under a release's rights.

use std::time::Duration;

use mooring_lab::openstack::Project;
use mooring_lab::{Cluster, ClusterOptions, NodeSpec, wait};
use serde_json::json;

use crate::chart::{items, values};
use crate::work;

const SERVICES: &str = "/api/v1/namespaces/default/services";
/// Octavia has one worker, which other suites may keep busy.
const TIMEOUT: Duration = wait::DEADLINE.saturating_mul(4);

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn on_openstack_it_builds_and_removes_a_load_balancer() {
    // A cluster of its own, since every controller sees every Service.
    let (cluster, project) = tokio::join!(Cluster::start(ClusterOptions::default()), Project::new());
    let cluster = cluster.unwrap();
    let network = project.network("cluster", &["10.1.0.0/24"]).await;
    project.boot("yew", &[&project.port(&network, &["10.1.0.5"]).await]).await;
    let config =
        format!("{}[LoadBalancer]\nsubnet-id = {}\ninternal-lb = true\n", project.config(), network.subnets[0]);
    let values = values("openstack", json!({"cloudConfig": {"inline": config}, "clusterName": "harbour"}));
    let (_, job) = work::start(cluster.scope(), values).await;
    let api = &job.scope;
    api.add(NodeSpec::new("yew")).await;
    api.wait_initialised("yew").await;

    let service = json!({"metadata": {"name": "web"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    api.create(SERVICES, service).await;
    let path = format!("{SERVICES}/web");
    let service = wait::value_within(TIMEOUT, "the Service's address", async || {
        let service = api.get(&path).await;
        if service["status"]["loadBalancer"]["ingress"].is_array() { Ok(service) } else { Err(service) }
    })
    .await;
    let balancers = async || project.get("load-balancer", "/v2/lbaas/loadbalancers").await["loadbalancers"].take();
    let balancer = balancers().await[0].take();
    assert_eq!(balancer["name"], "kube_service_harbour_default_web");
    assert_eq!(service["status"]["loadBalancer"]["ingress"][0]["ip"], balancer["vip_address"]);
    assert_eq!(service["metadata"]["annotations"]["loadbalancer.openstack.org/load-balancer-id"], balancer["id"]);

    api.delete(&path).await;
    wait::value_within(TIMEOUT, "the finalizer to go", async || api.find(&path).await.map_or(Ok(()), Err)).await;
    assert!(items(&balancers().await).is_empty());
    assert_eq!(job.forbidden_requests(), []);
}
