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

#[tokio::test]
async fn a_refused_tag_or_category_leaves_pending_only_the_labels_that_it_could_decide() {
    let oak = vm("oak");
    let vcenter = vcenter_with(&[&oak]).await;
    vcenter.tag("vm-1", "k8s-region", "emea");
    vcenter.tag("host-0", "k8s-zone", "near");
    vcenter.tag("datacenter-0", "k8s-zone", "far");
    vcenter.tag("vm-1", "owner", "someone");
    for (forbidden, zone) in [("near", None), ("k8s-zone", None), ("far", Some("near")), ("owner", Some("near"))] {
        let rig = Rig::new(&vcenter, LABELS);
        vcenter.forbid_tag(forbidden, true);
        let machine = rig.machine(&joining(&oak)).await;
        assert_eq!((machine.zone.as_deref(), machine.region.as_deref()), (zone, Some("emea")), "{forbidden}");
        assert_eq!(machine.labels_pending, zone.is_none(), "{forbidden}");
        assert_eq!(machine.notes.iter().any(|note| note.contains("Read-only role")), zone.is_none(), "{forbidden}");

        vcenter.forbid_tag(forbidden, false);
        let machine = rig.machine(&joining(&oak)).await;
        assert_eq!((machine.zone.as_deref(), machine.labels_pending), (Some("near"), false));
    }
}

#[tokio::test]
async fn an_odd_tag_costs_only_the_vms_under_it_their_labels() {
    let (oak, elm) = (vm("oak"), Vm { datacenter: 1, ..vm("elm") });
    let vcenter = vcenter_with(&[&oak, &elm]).await;
    vcenter.tag("host-0", "k8s-zone", "a");
    vcenter.tag("host-1", "k8s-zone", "b");
    let json = |body: &str| Fault::Reply(200, "application/json", body.to_owned());
    let attached = r#"{"value": [{"object_id": {"id": "host-0"}, "tag_ids": [7]},
        {"object_id": {"id": "host-1"}, "tag_ids": ["urn:tag:1"]}]}"#;
    for (fault, path) in [
        (json(r#"{"value": {"name": null}}"#), "urn:tag:0"),
        (Fault::Status(500), "urn:tag:0"),
        (json(attached), "association"),
    ] {
        let rule = vcenter.server().inject(Rule::new(fault).when(move |request| request.path().ends_with(path)));
        let rig = Rig::new(&vcenter, "[Labels]\nzone = k8s-zone\n");
        let answers = rig.provider.lookup(&[joining(&oak), joining(&elm)], Need::Addresses).await;
        let [Answer::Found(oak), Answer::Found(elm)] = &answers[..] else { panic!("{answers:?}") };
        assert!(oak.labels_pending && oak.zone.is_none(), "{path}");
        assert_eq!((elm.zone.as_deref(), elm.labels_pending), (Some("b"), false), "{path}");
        rule.lift();
    }
}
