//! Upgrades under the real scheduler and Deployment controller. The test stands in for the kubelets.

use http::Method;
use mooring_lab::{Api, Cluster, ClusterOptions, NodeSpec, wait};
use serde_json::json;

use crate::chart::{REPOSITORY, Release, text, values};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// A Node as it is before a CNI or a cloud controller has run.
async fn add_new_node(api: &Api, name: &str, role: &str) {
    let node = NodeSpec::new(name).label(role, "true").label("kubernetes.io/hostname", name).ready(false);
    api.create_node(node.taint(CONTROL_PLANE).taint("node.kubernetes.io/not-ready")).await;
    api.patch_node_status(name, json!({"allocatable": {"cpu": "2", "memory": "2Gi", "pods": "10"}})).await;
}

/// Starts and ends pods until the only ones are of this tag, on these Nodes. A pod that has no Node counts as "".
async fn roll(api: &Api, release: &Release, tag: &str, nodes: [&str; 2]) {
    let pods = release.path("/api/v1", "pods");
    let image = format!("{REPOSITORY}:{tag}");
    wait::value(&format!("pods of {image} on {nodes:?}"), async || {
        let mut seen = Vec::new();
        for pod in api.list(&pods).await {
            let path = format!("{pods}/{}", text(&pod["metadata"]["name"]));
            let node = pod["spec"]["nodeName"].as_str().unwrap_or_default().to_owned();
            if pod["metadata"]["deletionTimestamp"].is_string() {
                api.delete(&format!("{path}?gracePeriodSeconds=0")).await;
            } else if !node.is_empty() && pod["status"]["phase"] != "Running" {
                let ready =
                    json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
                api.send(Method::PATCH, &format!("{path}/status"), Some(&ready)).await.unwrap();
            }
            seen.push((node, text(&pod["spec"]["containers"][0]["image"]).to_owned()));
        }
        seen.sort();
        if seen == nodes.map(|node| (node.to_owned(), image.clone())) { Ok(()) } else { Err(format!("{seen:?}")) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn two_replicas_start_on_uninitialised_nodes_and_roll_on_one_or_two() {
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let api = cluster.api();
    let _scheduler = cluster.run_component("kube-scheduler", &[]).unwrap();
    let _manager = cluster.run_component("kube-controller-manager", &["--controllers=deployment,replicaset"]).unwrap();
    let version = |tag| values("aws", json!({"image": {"repository": REPOSITORY, "tag": tag}}));
    add_new_node(api, "worker", "worker").await;
    add_new_node(api, "first", CONTROL_PLANE).await;

    let release = Release::install(api, &version("1")).await;
    roll(api, &release, "1", ["", "first"]).await;
    release.upgrade(&version("2")).await;
    roll(api, &release, "2", ["", "first"]).await;

    add_new_node(api, "second", CONTROL_PLANE).await;
    roll(api, &release, "2", ["first", "second"]).await;
    release.upgrade(&version("3")).await;
    let allowance = release.deployment().await["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"].take();
    assert_eq!(allowance, 1, "with a Node for each, one replica keeps running");
    roll(api, &release, "3", ["first", "second"]).await;
}
