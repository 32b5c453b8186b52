//! Which VM is a Node's.

use mooring_lab::fake::{Fault, Rule};

use crate::*;

fn named(name: &str) -> NodeQuery {
    NodeQuery { name: name.to_owned(), ..NodeQuery::default() }
}

#[tokio::test]
async fn a_vm_is_found_by_uuid_in_either_byte_order_then_by_guest_name_then_by_address() {
    let vm = Vm { host_name: "N1.example.com".into(), ..vm("inventory-name") };
    let decoy = Vm::new("n1").nic("workers", &["10.70.0.9/24"]);
    let vcenter = vcenter_with(&[&vm, &decoy]).await;
    let stranger = Some(Vm::new("stranger").uuid);
    for node in [
        NodeQuery { provider_id: Some(vm.provider_id()), ..named("n1") },
        NodeQuery { provider_id: Some(format!("vsphere://{}", vm.swapped_uuid().to_uppercase())), ..named("n1") },
        NodeQuery { system_uuid: Some(vm.uuid.clone()), ..named("n1") },
        NodeQuery { system_uuid: Some(vm.swapped_uuid()), ..named("n1") },
        NodeQuery { system_uuid: stranger.clone(), ..named("n1.example.com") },
        named("10.70.0.6"),
    ] {
        assert_eq!(Rig::new(&vcenter, "").machine(&node).await.provider_id, vm.provider_id(), "{node:?}");
    }
    // A providerID is final, and the inventory name is never a key.
    for node in [NodeQuery { provider_id: stranger, ..named("n1") }, named("inventory-name")] {
        assert_eq!(Rig::new(&vcenter, "").ask(&node, Need::Existence).await, Answer::NotFound);
    }
}

#[tokio::test]
async fn a_duplicate_is_an_error_that_names_both_unless_the_datacenters_leave_one() {
    let original = vm("twin");
    let clone = Vm { id: 7, name: "twin-clone".into(), datacenter: 1, ..original.clone() };
    let vcenter = vcenter_with(&[&original, &clone]).await;
    for node in [settled(&original), named("twin")] {
        let trouble = Rig::new(&vcenter, "").trouble(&node).await;
        assert_eq!(trouble.kind, TroubleKind::Ambiguous);
        assert!(trouble.to_string().contains("\"twin\"") && trouble.to_string().contains("\"twin-clone\""));
    }
    for spelling in ["dc1", "/emea/dc1", "Datacenter:datacenter-1", "retired, dc1"] {
        let rig = Rig::new(&vcenter, &format!("datacenters = {spelling}\n"));
        assert_eq!(rig.machine(&settled(&original)).await.name, "twin-clone", "{spelling}");
    }
}

#[tokio::test]
async fn a_datacenter_that_cannot_be_seen_makes_a_miss_unknown() {
    let vcenter = vcenter_with(&[]).await;
    let trouble = Rig::new(&vcenter, "datacenters = dc0, dc9\n").trouble(&settled(&vm("teak"))).await;
    assert!(trouble.to_string().contains("no datacenter \"dc9\""), "{trouble}");
}

#[tokio::test]
async fn several_vcenters_are_searched_and_a_silent_one_makes_a_miss_unknown() {
    let (a, b, both) = (vm("a"), vm("b"), vm("both"));
    let (first, second) = (vcenter_with(&[&a, &both]).await, vcenter_with(&[&b, &both]).await);
    let config = format!("{}{}ip-family = ipv6\n", first.section(), second.section());
    let start = || Rig::with(&[&first, &second], &config, Context::default());
    let rig = start();
    assert_eq!(rig.machine(&joining(&a)).await.stock_rules.families, [mooring_core::Family::V4]);
    assert_eq!(rig.machine(&joining(&b)).await.stock_rules.families, [mooring_core::Family::V6]);
    assert_eq!(rig.trouble(&settled(&both)).await.kind, TroubleKind::Ambiguous);
    assert_eq!(rig.ask(&settled(&vm("nowhere")), Need::Existence).await, Answer::NotFound);

    second.server().stop().await;
    let rig = start();
    assert_eq!(rig.trouble(&settled(&b)).await.kind, TroubleKind::Unreachable);
    // The name fits a VM in the first, but the UUID may be in the second.
    assert_eq!(rig.trouble(&NodeQuery { name: "a".into(), ..joining(&b) }).await.kind, TroubleKind::Unreachable);
    assert_eq!(rig.machine(&joining(&a)).await.name, "a");

    second.server().inject(Rule::new(Fault::Hang));
    second.server().resume().await;
    assert_eq!(start().machine(&joining(&a)).await.name, "a");
}

#[tokio::test]
async fn a_node_made_anew_under_the_same_name_gets_its_own_vm() {
    let (old, new) = (vm("old"), vm("new"));
    let vcenter = vcenter_with(&[&old, &new]).await;
    let rig = Rig::new(&vcenter, "");
    for vm in [&old, &new] {
        assert_eq!(rig.machine(&NodeQuery { name: "n1".into(), ..joining(vm) }).await.name, vm.name);
    }
}

#[tokio::test]
async fn a_sole_running_vm_wins_over_its_copies_and_a_template_never_counts() {
    let teak = vm("teak");
    let replica = Vm { id: 7, name: "replica".into(), powered_on: false, ..teak.clone() };
    let template = Vm { id: 8, name: "template".into(), template: true, ..replica.clone() };
    let vcenter = vcenter_with(&[&replica, &template, &teak]).await;
    for node in [settled(&teak), joining(&teak), named("teak")] {
        assert_eq!(Rig::new(&vcenter, "").machine(&node).await.name, "teak");
    }
    vcenter.put_vm(&Vm { powered_on: false, ..teak.clone() });
    assert!(Rig::new(&vcenter, "").trouble(&settled(&teak)).await.to_string().starts_with("2 VMs fit"));
    vcenter.destroy(&replica);
    assert_eq!(Rig::new(&vcenter, "").machine(&settled(&teak)).await.name, "teak");
    vcenter.destroy(&teak);
    assert_eq!(Rig::new(&vcenter, "").ask(&settled(&teak), Need::Existence).await, Answer::NotFound);
}

#[tokio::test]
async fn a_stopped_copy_does_not_stand_in_while_the_running_vm_s_vcenter_is_down() {
    let teak = vm("teak");
    let replica = Vm { name: "replica".into(), powered_on: false, ..teak.clone() };
    let (first, second) = (vcenter_with(&[&replica]).await, vcenter_with(&[&teak]).await);
    let rig = Rig::with(&[&first, &second], &(first.section() + &second.section()), Context::default());
    second.server().stop().await;
    assert_eq!(rig.trouble(&settled(&teak)).await.kind, TroubleKind::Unreachable);
    second.server().resume().await;
    rig.wait_for(&settled(&teak), |answer| matches!(answer, Answer::Found(it) if it.name == "teak")).await;
}

#[tokio::test]
async fn without_a_provider_id_a_stopped_vm_is_found_and_a_name_is_no_proof_of_removal() {
    let teak = vm("teak");
    let by_name_alone = NodeQuery { system_uuid: Some(Vm::new("stranger").uuid), ..named("teak") };
    for (node, once_destroyed) in
        [(joining(&teak), Answer::Gone), (named("teak"), Answer::NotFound), (by_name_alone, Answer::NotFound)]
    {
        let vcenter = vcenter_with(&[&teak]).await;
        let rig = Rig::new(&vcenter, "");
        rig.machine(&node).await;
        // The guest's name goes with VMware Tools.
        vcenter.put_vm(&Vm { powered_on: false, host_name: String::new(), ..teak.clone() });
        rig.wait_for(&node, |answer| matches!(answer, Answer::Found(it) if it.stopped)).await;
        vcenter.destroy(&teak);
        rig.wait_for(&node, |answer| !is_found(answer)).await;
        assert_eq!(rig.ask(&node, Need::Existence).await, once_destroyed);
    }
}
