//! The lab's own promises, on which the other suites' proofs rest.
//!
//! needs: kubernetes

use std::path::PathBuf;
use std::time::Duration;

use mooring_lab::fake::{FakeServer, Fault, Response, Rule};
use mooring_lab::{Cluster, ClusterOptions, Controller, Launch, NodeSpec, Scope, Signal, tls, tools, wait};
use serde_json::json;

/// kubectl in the place of a controller, without the flags that only a controller takes.
fn kubectl(args: &[&str]) -> Launch {
    let launch = Launch::new(args).program(tools::kubectl());
    launch.without("--leader-elect").without("--secure-port").without("--node-selector")
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_scope_sees_only_its_nodes_and_removes_them() {
    let (ours, theirs) = (Scope::new().await, Scope::new().await);
    let name = ours.name("a");
    ours.add(NodeSpec::new(&name).images(3)).await;
    theirs.add(NodeSpec::new(&theirs.name("a"))).await;
    assert_eq!(ours.nodes().await.iter().map(|node| node.name()).collect::<Vec<_>>(), [&name]);

    drop(ours);
    assert!(theirs.find_node(&name).await.is_none());
    assert_eq!(theirs.nodes().await.len(), 1);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_exclusive_scope_starts_empty() {
    let scope = Scope::exclusive().await;
    scope.create_node(NodeSpec::new("unlabelled")).await;
    let service =
        json!({"metadata": {"name": "held", "finalizers": ["lab.test/hold"]}, "spec": {"ports": [{"port": 80}]}});
    scope.create("/api/v1/namespaces/default/services", service).await;
    drop(scope);

    let scope = Scope::exclusive().await;
    assert_eq!(scope.nodes().await, []);
    assert_eq!(scope.find("/api/v1/namespaces/default/services/held").await, None);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
#[should_panic(expected = "seen untainted without addresses")]
async fn the_recorder_catches_a_state_that_did_not_last() {
    let scope = Scope::new().await;
    let (name, recorder) = (scope.name("a"), scope.record().await);
    scope.add(NodeSpec::new(&name)).await;
    scope.patch_node(&name, json!({"spec": {"taints": null}})).await;
    scope.set_addresses(&name, &["InternalIP 10.0.0.1"]).await;
    scope.heartbeat(&name).await;
    scope.delete_node(&name).await;

    wait::until("the deletion", async || recorder.deleted().await == [name.as_str()]).await;
    assert_eq!(recorder.states(&name).await.len(), 4);
    assert_eq!(recorder.primaries(&name).await, ["10.0.0.1"]);
    recorder.assert_never_untainted_without_addresses().await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_write_that_changes_nothing_is_counted_and_the_proxy_can_refuse_it() {
    let scope = Scope::new().await;
    let (name, proxy) = (scope.name("a"), scope.proxy().await);
    scope.add(NodeSpec::new(&name)).await;
    let refusal = proxy.inject(Rule::new(Fault::Status(500)).on("PATCH", &name).times(1));

    let mut client = scope.start(kubectl(&["patch", "node", &name, "--type=merge", "--patch={}"]).via(&proxy)).await;
    assert!(!client.exited().await.success());
    assert_eq!((refusal.hits(), client.writes()), (1, vec![]));

    client.restart();
    assert!(client.exited().await.success());
    wait::until("the write in the audit log", async || client.node_writes().len() == 1).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_watch_streams_through_the_proxy() {
    let scope = Scope::new().await;
    let proxy = scope.proxy().await;
    let client = scope.start(kubectl(&["get", "nodes", "--watch", "--selector", &scope.selector()]).via(&proxy)).await;
    wait::until("the watch", async || client.requests().iter().any(|request| request.verb == "watch")).await;
    scope.add(NodeSpec::new(&scope.name("late"))).await;
    client.wait_log(&scope.name("late")).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_service_account_has_no_rights_of_its_own() {
    let scope = Scope::new().await;
    let output = scope.run(kubectl(&["get", "nodes"]).service_account("default", scope.id())).await.expect_code(1);
    assert!(output.stderr.contains("forbidden"), "{output:?}");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn a_private_cluster_keeps_its_data_across_a_restart() {
    let mut cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    cluster.api().create_node(NodeSpec::new("kept")).await;
    cluster.stop();
    assert!(cluster.api().send(http::Method::GET, "/readyz", None).await.is_err());
    cluster.resume().await.unwrap();
    assert_eq!(cluster.api().node("kept").await.addresses(), ["Hostname kept"]);
}

#[tokio::test]
async fn a_fake_server_shows_each_fault_and_recovers() {
    let ca = tls::Ca::generate();
    let config = ca.loopback().server_config(None).unwrap();
    let server = FakeServer::start(Some(config), |_| Response::new(200, "text/plain", "whole answer")).await;
    let client = tls::client(Some(ca.cert()));
    let get = async || client.get(server.url()).send().await?.error_for_status()?.text().await;

    for fault in [Fault::Status(503), Fault::Html(502), Fault::CutShort, Fault::Reset, Fault::LoseAnswer] {
        let rule = server.inject(Rule::new(fault.clone()));
        assert!(get().await.is_err(), "{fault:?}");
        rule.lift();
        assert_eq!(get().await.unwrap(), "whole answer", "after {fault:?}");
    }
    server.inject(Rule::new(Fault::Hang));
    assert!(tokio::time::timeout(Duration::from_millis(200), get()).await.is_err());
    server.clear_faults();

    server.stop().await;
    assert!(get().await.is_err());
    server.resume().await;
    assert_eq!(get().await.unwrap(), "whole answer");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn servers_and_their_files_do_not_outlive_a_killed_owner() {
    let xtask = std::env::var("MOORING_XTASK").expect("cargo xtask test sets MOORING_XTASK");
    let mut launch = Launch::new(["lab", "up", "kubernetes"]).program(xtask).env("MOORING_LAB_LOGS", "{dir}");
    launch = launch.env("KUBEBUILDER_ASSETS", tools::kubernetes("etcd").unwrap().parent().unwrap().to_string_lossy());
    let owner = Controller::start(launch);
    let line = owner.wait_log("export MOORING_LAB_KUBERNETES=").await;
    let dir = PathBuf::from(line.split_once('=').unwrap().1);
    let running_there = || {
        let folders =
            std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.path().join("cwd").read_link().ok());
        // Once the folder is removed, its name ends in " (deleted)".
        folders.filter(|folder| folder.to_string_lossy().starts_with(&*dir.to_string_lossy())).count()
    };
    assert_eq!(running_there(), 2, "etcd and kube-apiserver");

    owner.signal(Signal::KILL);
    wait::until("the servers and their folder to go", async || running_there() == 0 && !dir.exists()).await;
}
