//! Nodes and `node-ip` files that release 0.1.0 wrote still mean the same. The README beside them says how they were
//! made.
//!
//! needs: kubernetes, netns

use std::fs;

use mooring_lab::netns::Netns;
use mooring_lab::process::Scratch;
use mooring_lab::{Launch, Node, NodeSpec, Scope, repository, wait};
use serde_json::Value;

fn released(name: &str) -> String {
    fs::read_to_string(repository().join("crates/mooring/tests/released/0.1.0").join(name)).unwrap()
}

fn released_nodes() -> Vec<Node> {
    let nodes: Vec<Value> = serde_json::from_str(&released("nodes.json")).unwrap();
    assert!(!nodes.is_empty());
    nodes.into_iter().map(Node).collect()
}

/// With the inventory and the policy under which the Nodes were recorded. It refreshes often, and logs each time.
fn controller() -> Launch {
    Launch::new(["--cloud-provider=metal", "--cloud-config=inventory.yaml", "--policy=policy.yaml"])
        .args(["--node-status-update-frequency=200ms", "--v=3"])
        .file("inventory.yaml", released("examples/founding-cases.yaml"))
        .file("policy.yaml", released("examples/policy.yaml"))
}

/// The Node as kubelet registered it, with its labels and annotations and nothing from a controller.
fn as_registered(node: &Node) -> NodeSpec {
    let mut spec = NodeSpec::new(node.name());
    for (key, value) in node["metadata"]["labels"].as_object().unwrap() {
        spec = spec.label(key, value.as_str().unwrap());
    }
    for (key, value) in node["metadata"]["annotations"].as_object().unwrap() {
        spec = spec.annotation(key, value.as_str().unwrap());
    }
    spec
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn nodes_that_the_release_initialised_get_no_write() {
    let scope = Scope::exclusive().await;
    for node in released_nodes() {
        scope.create("/api/v1/nodes", node.0).await;
    }
    let controller = scope.start(controller()).await;
    wait::until("three refreshes", async || controller.count_log("Refreshed every Node") >= 3).await;
    assert_eq!(controller.node_writes(), []);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn new_nodes_with_the_released_annotations_get_the_released_addresses() {
    let scope = Scope::exclusive().await;
    let _controller = scope.start(controller()).await;
    for released in released_nodes() {
        scope.create_node(as_registered(&released)).await;
        let node = scope.wait_initialised(released.name()).await;
        assert_eq!(node.addresses(), released.addresses(), "{}", released.name());
        assert_eq!(node.provider_id(), released.provider_id());
    }
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn node_ip_keeps_the_choice_in_a_file_that_the_release_wrote() {
    let (host, switch) = (Netns::new().await.unwrap(), Netns::new().await.unwrap());
    host.connect(("eth0", "10.0.0.9/24"), &switch, ("eth0", "10.0.0.1/24")).unwrap();
    host.connect(("eth1", "10.1.0.9/24"), &switch, ("eth1", "10.1.0.1/24")).unwrap();
    host.ip("addr add fd00:1::9/64 dev eth1 nodad").unwrap();
    // The files were written while the default route used eth1.
    host.ip("route add default via 10.0.0.1").unwrap();
    let node_ip = Launch::new(["node-ip"]).netns(&host);
    assert_eq!(node_ip.clone().run().await.expect_code(0).stdout, "10.0.0.9\n");

    let dir = Scratch::new("released").unwrap();
    for (name, variable, stored) in [
        ("node-ip.env", "KUBELET_NODE_IP_ARGS", "10.1.0.9\n"),
        ("dual-stack.env", "KUBELET_NODE_IP_ARGS", "10.1.0.9,fd00:1::9\n"),
        ("kubelet", "KUBELET_EXTRA_ARGS", "10.1.0.9\n"),
    ] {
        let text = released(&format!("node-ip/{name}"));
        let path = dir.write(name, &text).unwrap();
        let flags = [format!("--env-file={}", path.display()), format!("--env-var={variable}")];
        assert_eq!(node_ip.clone().args(flags).run().await.expect_code(0).stdout, stored, "{name}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text, "{name}");
    }
}
