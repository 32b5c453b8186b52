//! What counts as proof that a VM is gone.

use mooring_lab::fake::{Fault, Rule};

use crate::*;

#[tokio::test]
async fn an_inaccessible_vm_is_unknown_even_after_a_restart_and_absent_once_destroyed() {
    for connection in ["inaccessible", "orphaned", "invalid", "disconnected"] {
        let teak = vm("teak");
        let vcenter = vcenter_with(&[&teak, &vm("other")]).await;
        let (node, before) = (settled(&teak), Rig::new(&vcenter, ""));
        before.machine(&node).await;

        vcenter.put_vm(&Vm { connection, name: "/vmfs/volumes/a/b.vmx".into(), ..teak.clone() });
        before.wait_for(&node, is_unknown(TroubleKind::MachineUnreadable)).await;
        let after = Rig::new(&vcenter, "");
        for _ in 0..3 {
            let trouble = after.trouble(&node).await;
            assert!(trouble.kind == TroubleKind::MachineUnreadable && trouble.to_string().contains(connection));
        }
        assert_eq!(calls(&vcenter, "CreateContainerView"), 1, "asking again walks no inventory");

        vcenter.destroy(&teak);
        assert_eq!(before.ask(&node, Need::Existence).await, Answer::Gone);
        // Only a VM that was identified leaves proof.
        let identified = matches!(connection, "orphaned" | "disconnected");
        assert_eq!(after.ask(&node, Need::Existence).await, if identified { Answer::Gone } else { Answer::NotFound });
    }
}

#[tokio::test]
async fn a_vm_that_becomes_accessible_again_is_found() {
    let teak = vm("teak");
    let vcenter = vcenter_with(&[&Vm { connection: "inaccessible", ..teak.clone() }]).await;
    let rig = Rig::new(&vcenter, "");
    rig.trouble(&settled(&teak)).await;
    vcenter.put_vm(&teak);
    assert_eq!(ips(&rig.machine(&settled(&teak)).await), ["10.70.0.6"]);
}

#[tokio::test]
async fn a_seen_removal_is_proof_despite_other_inaccessible_vms_and_stays_so() {
    let teak = vm("teak");
    let vcenter = vcenter_with(&[&teak, &Vm { connection: "inaccessible", ..vm("other") }]).await;
    let mut rig = Rig::new(&vcenter, "");
    until_quiet(&rig, &vcenter, &[settled(&teak)]).await;
    vcenter.destroy(&teak);
    assert_eq!(rig.pushed().await, "teak");
    for _ in 0..2 {
        assert_eq!(rig.ask(&settled(&teak), Need::Existence).await, Answer::Gone);
    }
}

#[tokio::test]
async fn a_vm_that_is_registered_anew_or_moves_to_another_vcenter_is_not_gone() {
    let teak = vm("teak");
    let (first, second) = (vcenter_with(&[&teak]).await, vcenter_with(&[]).await);
    let rig = Rig::with(&[&first, &second], &(first.section() + &second.section()), Context::default());
    rig.machine(&settled(&teak)).await;
    for (home, address) in [(&first, "10.70.0.7"), (&second, "10.70.0.8")] {
        first.destroy(&teak);
        home.put_vm(&teak.reporting(&[address]));
        wait::until("it is found again", async || ips(&rig.machine(&settled(&teak)).await) == [address]).await;
    }
}

#[tokio::test]
async fn a_running_copy_wins_over_its_orphan_but_a_stopped_one_does_not() {
    let teak = vm("teak");
    let vms: Vec<Vm> = (0..9).map(|number| vm(&format!("n{number}"))).chain([teak.clone()]).collect();
    let vcenter = vcenter_with(&vms.iter().collect::<Vec<_>>()).await;
    vcenter.put_vm(&Vm { id: 7, connection: "orphaned", ..teak.clone() });
    let nodes: Vec<_> = vms.iter().map(settled).collect();
    assert!(is_found(&Rig::new(&vcenter, "").provider.lookup(&nodes, Need::Existence).await[9]));
    vcenter.put_vm(&Vm { powered_on: false, ..teak });
    assert!(is_unknown(TroubleKind::Ambiguous)(
        &Rig::new(&vcenter, "").provider.lookup(&nodes, Need::Existence).await[9]
    ));
}

#[tokio::test]
async fn a_lost_permission_is_not_a_removal() {
    let teak = vm("teak");
    let vcenter = vcenter_with(&[&teak]).await;
    let mut rig = Rig::new(&vcenter, "");
    until_quiet(&rig, &vcenter, &[settled(&teak)]).await;
    vcenter.wrong_project(true);
    rig.pushed().await;
    assert!(rig.trouble(&settled(&teak)).await.to_string().contains("NoPermission"));
    vcenter.wrong_project(false);
    rig.machine(&settled(&teak)).await;
}

#[tokio::test]
async fn another_vcenter_at_the_same_address_gives_no_proof_of_removal() {
    let teak = vm("teak");
    let vcenter = vcenter_with(&[&teak]).await;
    let rig = Rig::new(&vcenter, "");
    rig.machine(&settled(&teak)).await;
    vcenter.reinstall();
    rig.wait_for(&settled(&teak), |answer| {
        assert_ne!(*answer, Answer::Gone);
        *answer == Answer::NotFound
    })
    .await;
}

#[tokio::test]
async fn a_powered_off_vm_is_found_and_stopped() {
    let teak = Vm { powered_on: false, ..vm("teak") };
    let vcenter = vcenter_with(&[&teak]).await;
    let machine = Rig::new(&vcenter, "").machine(&settled(&teak)).await;
    assert!(machine.stopped && machine.nics[0].disconnected && ips(&machine).is_empty());
}

#[tokio::test]
async fn no_failed_call_or_foreign_reply_counts_as_absence() {
    let teak = vm("teak");
    let vcenter = vcenter_with(&[&teak]).await;
    let xml = |body: String| Fault::Reply(200, "text/xml", body);
    let faults = [
        Fault::Html(200),
        Fault::Html(404),
        Fault::Status(500),
        Fault::CutShort,
        xml(String::new()),
        xml("<a>".repeat(100_000)),
        xml(format!("<a>{}</a>", "<b/>".repeat(200_001))),
    ];
    for fault in faults {
        for method in ["FindAllByUuid", "RetrievePropertiesEx"] {
            let rule = vcenter.server().inject(Rule::new(fault.clone()).when(FakeVCenter::is_call(method)));
            assert!(Rig::new(&vcenter, "soap-roundtrip-count = 1").trouble(&settled(&teak)).await.kind.is_cloud_wide());
            rule.lift();
        }
    }
}

#[tokio::test]
async fn a_failed_page_of_the_inventory_is_not_absence() {
    let vcenter = vcenter_with(&[&vm("a"), &vm("b"), &vm("c")]).await;
    let (rig, node) = (Rig::new(&vcenter, ""), settled(&vm("nowhere")));
    vcenter.fail_later_pages(true);
    assert!(rig.trouble(&node).await.to_string().contains("SystemError"));
    vcenter.fail_later_pages(false);
    assert_eq!(rig.ask(&node, Need::Existence).await, Answer::NotFound);
}
