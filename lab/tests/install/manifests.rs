//! The plain manifests.

use mooring_lab::aws::FakeEc2;
use mooring_lab::fake::{FakeCloud, FakeMachine};
use mooring_lab::openstack::FakeOpenStack;
use mooring_lab::process::Scratch;
use mooring_lab::vsphere::FakeVCenter;
use mooring_lab::{Cluster, ClusterOptions, Launch, NodeSpec, Scope, repository, tools};
use serde_json::{Value, json};

use crate::chart::{Release, examples};

const OBJECTS: &str = "/api/v1/namespaces/kube-system";

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn they_are_what_the_chart_renders() {
    let check = Launch::xtask().env("MOORING_LAB_CACHE", tools::cache_dir().to_string_lossy());
    assert_eq!(check.args(["manifests", "--check"]).run().await.expect_code(0).stdout.lines().count(), 4);
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_manual_s_kustomization_names_another_image() {
    let checkout = Scratch::new("checkout").unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), checkout.path().join("deploy")).unwrap();
    let file = checkout.write("own/kustomization.yaml", &examples("resources:")[0]).unwrap();
    let kustomize = Launch::new(["kustomize", &file.parent().unwrap().to_string_lossy()]).program(tools::kubectl());
    let image = format!("image: registry.example.com/mooring:{}\n", env!("CARGO_PKG_VERSION"));
    assert!(kustomize.run().await.expect_code(0).stdout.contains(&image));
}

/// Applies a provider's folder, starts the binary as its pod would, and removes the objects again.
async fn initialises(scope: &Scope, provider: &str, more: Launch, node: NodeSpec) {
    let dir = repository().join("deploy/manifests").join(provider);
    let dir = dir.to_string_lossy();
    scope.kubectl(&["apply", "--kustomize", &dir]).await.expect_code(0);
    let launch = Release::plain(scope).launch().await.with(more).arg("--secure-port=0");
    let mut controller = scope.start(launch).await;
    let node = scope.add(node).await;
    assert_eq!(scope.wait_initialised(node.name()).await.primary(), Some("10.1.0.5"), "{provider}");
    assert!(controller.stop().await.success());
    assert!(controller.requests().iter().all(|request| request.code != 403), "{provider}");
    scope.delete_node(node.name()).await;
    // The file alone must name each object's namespace, since a ClusterResourceSet fills in none.
    scope.kubectl(&["delete", "--filename", &format!("{dir}/mooring.yaml")]).await.expect_code(0);
}

async fn initialises_on(scope: &Scope, cloud: &dyn FakeCloud, more: Launch) {
    let machine = FakeMachine::new(cloud.provider()).nic("cluster", &["10.1.0.5"]);
    cloud.put(&machine);
    initialises(scope, cloud.provider(), more, cloud.node(&machine)).await;
}

async fn put_secret(scope: &Scope, name: &str, data: Value) {
    scope.delete(&format!("{OBJECTS}/secrets/{name}")).await;
    scope.create(&format!("{OBJECTS}/secrets"), json!({"metadata": {"name": name}, "stringData": data})).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn each_provider_s_applies_and_gives_the_rights_and_files_that_it_needs() {
    let cluster = Cluster::start(ClusterOptions::default()).await.unwrap();
    let scope = cluster.scope();

    let aws = FakeEc2::start().await;
    // On EC2 the instance's own identity says all this.
    let mut launch = aws.launch();
    launch.args.clear();
    initialises_on(&scope, &aws, launch.arg("--cloud-config=cloud.conf")).await;

    let openstack = FakeOpenStack::start().await;
    put_secret(&scope, "cloud-config", json!({"cloud.conf": openstack.config()})).await;
    initialises_on(&scope, &openstack, Launch::default()).await;

    let vsphere = FakeVCenter::start().await;
    let login = json!({"127.0.0.1.username": FakeVCenter::USER, "127.0.0.1.password": FakeVCenter::PASSWORD});
    put_secret(&scope, "vsphere-cloud-secret", login).await;
    let config = json!({
        "global": {"secretName": "vsphere-cloud-secret", "secretNamespace": "kube-system", "insecureFlag": true},
        "vcenter": {"lab": {"server": "127.0.0.1", "port": vsphere.server().port(), "datacenters": ["dc0"]}},
    });
    put_secret(&scope, "cloud-config", json!({"vsphere.conf": config.to_string()})).await;
    initialises_on(&scope, &vsphere, Launch::default()).await;

    let inventory = json!({"inventory.yaml": "machines: [{name: metal, nics: [{addresses: [10.1.0.5]}]}]"});
    let inventory = json!({"metadata": {"name": "mooring-inventory"}, "data": inventory});
    scope.create(&format!("{OBJECTS}/configmaps"), inventory).await;
    initialises(&scope, "metal", Launch::default(), NodeSpec::new("metal")).await;
}
