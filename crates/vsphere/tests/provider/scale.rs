//! How many calls the work takes.

use mooring_lab::fake::{Fault, Rule};

use crate::*;

const LABELS: &str = "datacenters = dc0\n[Labels]\nzone = k8s-zone\nregion = k8s-region\n";

async fn tagged_vcenter(vms: usize) -> (FakeVCenter, Vec<Vm>) {
    let vms: Vec<Vm> = (0..vms).map(|number| vm(&format!("n{number}"))).collect();
    let vcenter = vcenter_with(&vms.iter().collect::<Vec<_>>()).await;
    vcenter.tag("domain-c0", "k8s-zone", "a");
    vcenter.tag("datacenter-0", "k8s-region", "emea");
    (vcenter, vms)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_nodes_among_ten_thousand_vms_take_fifty_calls_and_a_refresh_takes_none() {
    let (vcenter, vms) = tagged_vcenter(10_000).await;
    let rig = Rig::new(&vcenter, LABELS);
    let answers = rig.provider.lookup(&vms.iter().step_by(10).map(joining).collect::<Vec<_>>(), Need::Addresses).await;
    for (answer, vm) in answers.iter().zip(vms.iter().step_by(10)) {
        assert!(matches!(answer, Answer::Found(it) if it.name == vm.name && it.zone.is_some()), "{answer:?}");
    }
    wait::until("every VM is watched", async || vcenter.watched_vms() == 1000).await;
    assert!(vcenter.server().calls() <= 50, "{} calls", vcenter.server().calls());
    until_quiet(&rig, &vcenter, &vms.iter().step_by(10).map(settled).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn a_joining_node_waits_for_one_search_one_read_and_one_call_for_tags() {
    let (vcenter, vms) = tagged_vcenter(2).await;
    let rig = Rig::new(&vcenter, LABELS);
    rig.machine(&joining(&vms[0])).await;
    until_quiet(&rig, &vcenter, &[settled(&vms[0])]).await;
    vcenter.server().clear_log();
    vcenter.server().inject(Rule::new(Fault::Hang).when(FakeVCenter::is_call("ModifyListView")));
    assert_eq!(rig.machine(&joining(&vms[1])).await.region.as_deref(), Some("emea"));
    // The two searches, one for each byte order, run side by side.
    assert_eq!([calls(&vcenter, "FindAllByUuid"), calls(&vcenter, "RetrievePropertiesEx")], [2, 1]);
    assert_eq!(vcenter.server().calls() - calls(&vcenter, "ModifyListView") - calls(&vcenter, "WaitForUpdatesEx"), 4);
}

#[tokio::test]
async fn vms_made_or_registered_anew_since_the_last_pass_over_the_inventory_are_found() {
    let (vcenter, vms) = tagged_vcenter(20).await;
    let rig = Rig::new(&vcenter, "");
    let mut nodes: Vec<_> = vms.iter().map(settled).collect();
    assert!(rig.provider.lookup(&nodes[..10], Need::Addresses).await.iter().all(is_found));
    for (round, count) in [3, 12].into_iter().enumerate() {
        for number in 0..count {
            let new = vm(&format!("new{round}-{number}"));
            vcenter.put_vm(&new);
            nodes.push(settled(&new));
        }
        vcenter.destroy(&vms[15]);
        vcenter.put_vm(&vms[15]);
        assert!(rig.provider.lookup(&nodes, Need::Existence).await.iter().all(is_found));
        assert_eq!(calls(&vcenter, "CreateContainerView"), round + 1);
    }
}

#[tokio::test]
async fn throttling_costs_no_answer_and_one_unknown_node_does_not_fail_its_batch() {
    let (vcenter, vms) = tagged_vcenter(30).await;
    vcenter.throttle_every(Some(3));
    let nodes: Vec<_> = vms.iter().chain([&vm("nowhere")]).map(joining).collect();
    let answers = Rig::new(&vcenter, "").provider.lookup(&nodes, Need::Addresses).await;
    assert!(answers[..30].iter().all(is_found));
    assert_eq!(answers[30], Answer::NotFound);
}
