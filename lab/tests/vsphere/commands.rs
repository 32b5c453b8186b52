//! `mooring explain` on what govc prints.

use mooring_lab::Launch;
use serde_json::json;

use crate::*;

fn explain(input: &str) -> Launch {
    Launch::new(["explain", "--from=vm.json", "-o", "json"]).file("vm.json", input)
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn explain_reads_what_govc_prints_with_its_declared_addresses() {
    let vcenter = Simulator::start().await;
    let vm = Vm::new("control-1")
        .nic("VM Network", &["10.50.1.200/32", "10.50.1.4/24", "10.50.1.5/24"])
        .nic("storage", &["172.20.0.4/24"])
        .guest_device(&["172.18.0.1/16"])
        .metadata("network: {ethernets: {id0: {addresses: [10.50.1.5/24]}}}");
    vcenter.put(&vm).await;
    let printed = vcenter.govc(&["vm.info", "-json", "control-1"]).run().await.expect_code(0).stdout;

    let first = async |launch: Launch| launch.run().await.expect_code(0).json()["addresses"][0].clone();
    assert_eq!(first(explain(&printed)).await, json!({"type": "InternalIP", "address": "10.50.1.5"}));
    let by_name = explain(&printed).arg("--cloud-config=c").file("c", "nodes: {internalVmNetworkName: storage}");
    assert_eq!(first(by_name).await["address"], "172.20.0.4");
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn the_examples_work_together_without_credentials() {
    let examples = mooring_lab::repository().join("examples/vsphere");
    let printed = std::fs::read_to_string(examples.join("govc-vm-info.json")).unwrap();
    for config in ["vsphere.conf", "vsphere.yaml"] {
        let launch = explain(&printed).arg(format!("--cloud-config={}", examples.join(config).display()));
        let output = launch.run().await.expect_code(0);
        assert_eq!((&output.json()["addresses"][0]["address"], &*output.stderr), (&json!("10.50.1.4"), ""));
    }
}
