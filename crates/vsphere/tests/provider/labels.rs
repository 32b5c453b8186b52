//! Zone and region.

use mooring_lab::fake::{Fault, Rule};

use crate::*;

const LABELS: &str = "[Labels]\nzone = k8s-zone\nregion = k8s-region\n";

#[tokio::test]
async fn the_nearest_tag_wins_and_zone_and_region_may_come_from_different_branches() {
    let oak = Vm { datacenter: 1, ..vm("oak") };
    let vcenter = vcenter_with(&[&oak]).await;
    let rig = Rig::new(&vcenter, LABELS);
    let untagged = rig.machine(&joining(&oak)).await;
    assert!(untagged.zone.is_none() && !untagged.labels_pending && untagged.notes[0].contains("\"k8s-zone\""));
    assert_eq!(vcenter.server().count(|request| request.header("vmware-use-header-authn").is_some()), 1);

    vcenter.tag("group-v1", "k8s-region", "emea");
    vcenter.tag("host-1", "owner", "someone");
    let farthest_first =
        ["group-d1", "group-e1", "datacenter-1", "group-v1", "group-h1", "domain-c1", "resgroup-1", "host-1", "vm-1"];
    for object in farthest_first {
        vcenter.tag(object, "k8s-zone", object);
        let machine = rig.machine(&joining(&oak)).await;
        assert_eq!((machine.zone.as_deref(), machine.region.as_deref()), (Some(object), Some("emea")));
        assert_eq!(machine.notes, [""; 0]);
    }
    vcenter.tag("vm-1", "k8s-zone", "another");
    let machine = rig.machine(&joining(&oak)).await;
    assert!(machine.zone.unwrap() == "another" && machine.notes[0].contains("several tags"));
}

#[tokio::test]
async fn a_tag_failure_leaves_the_addresses_and_marks_the_labels_as_pending() {
    let oak = vm("oak");
    let vcenter = vcenter_with(&[&oak]).await;
    vcenter.tag("host-0", "k8s-zone", "a");
    let rig = Rig::new(&vcenter, LABELS);
    let empty = Fault::Reply(200, "application/json", "{}".into());
    for (fault, path) in
        [(Fault::Html(404), "/tag/"), (Fault::Html(200), "/category/"), (empty, "association"), (Fault::Hang, "/rest/")]
    {
        let rule = vcenter.server().inject(Rule::new(fault).when(move |request| request.path().contains(path)));
        let machine = rig.machine(&joining(&oak)).await;
        assert!(machine.labels_pending && machine.zone.is_none(), "{path}");
        assert_eq!(ips(&machine), ["10.70.0.6"]);
        rule.lift();
    }
    vcenter.server().clear_log();
    assert!(!rig.machine(&settled(&oak)).await.labels_pending);
    assert_eq!(vcenter.server().count(|request| request.path() != "/sdk"), 0);
}
