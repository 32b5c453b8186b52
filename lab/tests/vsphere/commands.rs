//! `explain` and `audit` on what govc prints.

use mooring_lab::{Launch, from_files};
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

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn what_govc_lists_gives_the_live_audit() {
    let Site { scope, vcenter } = Site::new().await;
    for (host, name) in (11..).zip(["sound", "well", "drifted", "storage-first", "vip", "mispinned", "destroyed"]) {
        let [own, vip, storage] = [format!("10.77.1.{host}"), "10.77.1.200".to_owned(), format!("10.77.2.{host}")];
        let mut vm = Vm::new(&scope.name(name)).nic("VM Network", &[&format!("{own}/24")]);
        vm = vm.nic("storage", &[&format!("{storage}/24")]);
        match name {
            "storage-first" => vm.nics.reverse(),
            "vip" => vm.nics[0].1.insert(0, format!("{vip}/32")),
            _ => {}
        }
        vcenter.put(&vm).await;
        let present = match name {
            "drifted" | "storage-first" => storage,
            "vip" => vip,
            _ => own,
        };
        let node = vm.node().provider_id(&vm.provider_id()).untainted().addresses(&[&format!("InternalIP {present}")]);
        scope.add(if name == "mispinned" { node.pin("10.9.9.9") } else { node }).await;
        if name == "destroyed" {
            vcenter.power_off(&vm).await;
            vcenter.destroy(&vm).await;
        }
    }
    let listing = from_files::as_in_manual("govc vm.info -json '*'", |args| vcenter.govc(args)).await;
    let [causes, skipped] = from_files::assert_same_audit(&scope, vcenter.launch(&vcenter.section()), &listing).await;
    let misplaced = ["PrimaryDiffersFromFresh", "PrimaryDiffersFromPeers", "PrimaryLooksLikeVIP"];
    assert_eq!(causes, [&["MachineNotFound", "NodeIPRefused"][..], &misplaced].concat());
    assert_eq!(skipped, ["api-endpoint", "services", "serving-certificates", "deletions"]);
}
