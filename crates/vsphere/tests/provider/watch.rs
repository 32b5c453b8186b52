//! Changes arrive by push.

use crate::*;

#[tokio::test]
async fn only_changes_that_matter_to_a_node_are_pushed() {
    let (iris, quiet, unrelated) = (vm("iris"), vm("quiet"), vm("unrelated"));
    let vcenter = vcenter_with(&[&iris, &quiet, &unrelated]).await;
    let mut rig = Rig::new(&vcenter, "");
    until_quiet(&rig, &vcenter, &[settled(&iris), settled(&quiet)]).await;
    assert_eq!(vcenter.watched_vms(), 2);

    vcenter.put_vm(&unrelated.reporting(&["10.9.9.9/24"]));
    vcenter.put_vm(&quiet.guest_device(&["fe80::1/64"]));
    let renumbered = iris.reporting(&["10.70.0.99/24"]);
    vcenter.put_vm(&renumbered);
    assert_eq!(rig.pushed().await, "iris");
    assert_eq!(ips(&rig.machine(&settled(&iris)).await), ["10.70.0.99"]);

    vcenter.put_vm(&renumbered.nic("hot-added", &[]));
    assert_eq!(rig.pushed().await, "iris");
    assert_eq!(rig.machine(&settled(&iris)).await.nics.len(), 2);
    assert!(rig.changed.is_empty());
}

#[tokio::test]
async fn nothing_is_answered_from_memory_while_the_watch_is_down_and_what_it_missed_is_pushed() {
    let iris = vm("iris");
    let vcenter = vcenter_with(&[&iris]).await;
    let mut rig = Rig::new(&vcenter, "");
    until_quiet(&rig, &vcenter, &[settled(&iris)]).await;

    vcenter.server().stop().await;
    wait::until("it is unknown", async || !is_found(&rig.ask(&settled(&iris), Need::Addresses).await)).await;
    vcenter.put_vm(&iris.reporting(&["10.70.0.99/24"]));
    vcenter.server().resume().await;
    assert_eq!(rig.pushed().await, "iris");
    assert_eq!(ips(&rig.machine(&settled(&iris)).await), ["10.70.0.99"]);
    assert_eq!((vcenter.sessions().0, vcenter.session_objects()), (1, 2), "the old view and collector are destroyed");
}

#[tokio::test]
async fn a_vm_is_watched_until_its_last_node_is_forgotten() {
    let iris = vm("iris");
    let vcenter = vcenter_with(&[&iris]).await;
    let mut rig = Rig::new(&vcenter, "");
    until_quiet(&rig, &vcenter, &[settled(&iris), NodeQuery { name: "renamed".into(), ..settled(&iris) }]).await;
    rig.provider.forget("iris");
    vcenter.put_vm(&iris.reporting(&["10.70.0.99/24"]));
    assert_eq!(rig.pushed().await, "renamed");

    rig.provider.forget("renamed");
    until_quiet(&rig, &vcenter, &[settled(&iris)]).await;
    rig.provider.forget("iris");
    wait::until("nothing is watched", async || vcenter.watched_vms() == 0).await;
}
