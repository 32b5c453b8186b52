//! One odd VM harms only itself, and no reply goes on for ever.

use mooring_lab::fake::{FakeMachine, Fault, Rule};
use mooring_lab::vsphere::Oddity;

use crate::*;

fn xml(content: &str) -> Oddity {
    Oddity::Xml(content.to_owned())
}

/// The answer for the VM with this oddity, once those for eleven others in the same replies are checked.
async fn answer_beside_others(path: &str, oddity: Oddity) -> Answer {
    let vms: Vec<Vm> = (0..12).map(|number| vm(&format!("n{number}"))).collect();
    let vcenter = vcenter_with(&vms.iter().collect::<Vec<_>>()).await;
    vcenter.spoil_property(&vms[0], path, Some(oddity));
    let nodes: Vec<_> = vms.iter().map(joining).map(|node| NodeQuery { name: node.name + "-node", ..node }).collect();
    let mut answers = Rig::new(&vcenter, "").provider.lookup(&nodes, Need::Addresses).await;
    assert!(answers[1..].iter().all(is_found), "{path}: {:?}", answers[1]);
    answers.remove(0)
}

#[tokio::test]
async fn a_vm_with_an_odd_property_that_matters_is_unknown_and_the_others_are_found() {
    for (path, oddity, told) in [
        ("runtime.powerState", xml("&#0;"), "runtime.powerState"),
        ("runtime.powerState", xml("poweringOn"), "runtime.powerState"),
        ("summary.config.uuid", xml("42&#0;"), "summary.config.uuid"),
        ("summary.config.uuid", xml("not-a-uuid"), "summary.config.uuid"),
        ("guest.net", Oddity::Fault("SystemError"), "SystemError"),
        ("guest.net", xml(&"<a/>".repeat(200_001)), "limit"),
        ("guest.net", xml(&("<a>".repeat(70) + &"</a>".repeat(70))), "limit"),
    ] {
        let answer = answer_beside_others(path, oddity).await;
        assert!(is_unknown(TroubleKind::MachineUnreadable)(&answer), "{path}: {answer:?}");
        assert!(format!("{answer:?}").contains(told), "{path}: {answer:?}");
    }
}

#[tokio::test]
async fn a_vm_that_reports_little_but_enough_is_served() {
    for (path, oddity, labels_pending) in [
        ("name", xml("a&#0;b&nbsp;"), false),
        ("guest.hostName", xml("&#xD800;"), false),
        ("guest.hostName", Oddity::Fault("SystemError"), false),
        ("config.hardware.device", xml(""), false),
        ("summary.config.numCpu", Oddity::Fault("SystemError"), true),
        ("summary.config.guestId", Oddity::Fault("SystemError"), true),
    ] {
        let Answer::Found(machine) = answer_beside_others(path, oddity).await else { panic!("{path}") };
        assert_eq!(ips(&machine), ["10.70.0.6"], "{path}");
        assert_eq!((machine.labels_pending, machine.instance_type.is_none()), (labels_pending, labels_pending));
    }
}

#[tokio::test]
async fn a_watched_vm_that_turns_unreadable_is_unknown_until_it_recovers() {
    let machine = FakeMachine::new("teak").nic("workers", &["10.70.0.7"]);
    let (teak, oak) = (Vm::from(&machine), vm("oak"));
    let vcenter = vcenter_with(&[&teak, &oak]).await;
    let mut rig = Rig::new(&vcenter, "");
    until_quiet(&rig, &vcenter, &[settled(&teak), settled(&oak)]).await;
    vcenter.spoil_record(&machine, true);
    assert_eq!(rig.pushed().await, "teak");
    assert_eq!(rig.trouble(&settled(&teak)).await.kind, TroubleKind::MachineUnreadable);
    rig.machine(&settled(&oak)).await;
    vcenter.spoil_record(&machine, false);
    rig.wait_for(&settled(&teak), is_found).await;
    assert_eq!(calls(&vcenter, "CreatePropertyCollector"), 1);
}

fn always_answer(vcenter: &FakeVCenter, method: &str, content: &str) {
    let body = format!(
        "<Envelope><Body><{method}Response><returnval>{content}</returnval></{method}Response></Body></Envelope>"
    );
    vcenter.server().inject(Rule::new(Fault::Reply(200, "text/xml", body)).when(FakeVCenter::is_call(method)));
}

#[tokio::test]
async fn an_inventory_that_pages_for_ever_is_refused_by_name() {
    let vcenter = vcenter_with(&[]).await;
    let page =
        format!("<token>more</token>{}", "<objects><obj type='VirtualMachine'>vm-1</obj></objects>".repeat(2000));
    for method in ["RetrievePropertiesEx", "ContinueRetrievePropertiesEx"] {
        always_answer(&vcenter, method, &page);
    }
    let (rig, node) = (Rig::new(&vcenter, ""), settled(&vm("nowhere")));
    let trouble = tokio::time::timeout(wait::DEADLINE, rig.trouble(&node)).await.expect("the paging ends");
    assert!(trouble.to_string().contains("limit of 200000 items"), "{trouble}");
}

#[tokio::test]
async fn a_watch_whose_updates_never_end_is_started_afresh() {
    let teak = vm("teak");
    let vcenter = vcenter_with(&[&teak]).await;
    let updates = "<objectSet/>".repeat(20_000);
    let content = format!("<version>1</version><filterSet>{updates}</filterSet><truncated>true</truncated>");
    always_answer(&vcenter, "WaitForUpdatesEx", &content);
    let rig = Rig::new(&vcenter, "");
    rig.machine(&settled(&teak)).await;
    wait::until("the collector is replaced", async || calls(&vcenter, "DestroyPropertyCollector") > 0).await;
}
