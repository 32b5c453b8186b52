//! vSphere's own ways for a live VM to look dead.

use mooring_lab::vsphere::Vm;

use crate::*;

/// A Ready witness, and the VM of a Node that is not Ready. Both Nodes are initialised.
async fn two_vms(scope: &Scope, vcenter: &FakeVCenter) -> Vm {
    let vms = [("witness", "10.70.0.6/24"), ("teak", "10.70.0.7/24")];
    let [witness, teak] = vms.map(|(short, address)| Vm::new(&scope.name(short)).nic("workers", &[address]));
    for (vm, ready) in [(&witness, true), (&teak, false)] {
        vcenter.put_vm(vm);
        scope.add(vm.node().untainted().provider_id(&vm.provider_id()).ready(ready)).await;
    }
    teak
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn an_inaccessible_vm_keeps_its_node_across_a_restart_until_it_is_destroyed() {
    let (scope, vcenter) = tokio::join!(Scope::new(), FakeVCenter::start());
    let teak = two_vms(&scope, &vcenter).await;
    let mut controller = scope.start(quick(vcenter.launch(), "0s")).await;
    let before = scope.wait_node(&teak.name, "its address", |node| node.primary().is_some()).await;

    vcenter.put_vm(&Vm { connection: "inaccessible", ..teak.clone() });
    checks(&controller, 10).await;
    controller.restart();
    checks(&controller, 10).await;
    assert_eq!(scope.node(&teak.name).await, before);

    vcenter.destroy(&teak);
    scope.wait_deleted(&teak.name).await;
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn failing_logins_neither_delete_nor_taint_a_node_that_is_not_ready() {
    let (scope, vcenter) = tokio::join!(Scope::new(), FakeVCenter::start());
    let sage = two_vms(&scope, &vcenter).await;
    let controller = scope.start(quick(vcenter.launch(), "0s")).await;
    let before = scope.wait_node(&sage.name, "its address", |node| node.primary().is_some()).await;

    vcenter.set_password("rotated");
    vcenter.expire_credentials();
    controller.wait_log("rejected the login").await;
    checks(&controller, 20).await;
    assert_eq!((scope.node(&sage.name).await, vcenter.failed_logins()), (before, 1));
}

#[tokio::test]
#[ignore = "needs the lab: run cargo xtask test"]
async fn skip_node_deletion_keeps_a_destroyed_vm_s_node() {
    let (scope, vcenter) = tokio::join!(Scope::new(), FakeVCenter::start());
    let teak = two_vms(&scope, &vcenter).await;
    vcenter.destroy(&teak);
    let controller = scope.start(quick(vcenter.launch(), "0s").env("SKIP_NODE_DELETION", "true")).await;
    controller.wait_log("set to delete no Node").await;
    checks(&controller, 5).await;
    assert_eq!(deletions(&controller), [""; 0]);
}
