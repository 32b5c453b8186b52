//! A record that cannot be read harms only its own Node, on every cloud.

use crate::*;

on_each_cloud!(an_odd_record_is_unknown_and_the_other_nodes_are_initialised_and_deleted);
async fn an_odd_record_is_unknown_and_the_other_nodes_are_initialised_and_deleted(site: Site) {
    let (odd_old, dead) = (site.join(1, false).await, site.join(2, false).await);
    site.cloud.remove(&dead.machine);
    let new: Vec<_> = (3..=20).map(|number| site.member(number)).collect();
    for member in &new {
        site.cloud.put(&member.machine);
        site.scope.add(site.cloud.node(&member.machine).provider_id(&site.cloud.provider_id(&member.machine))).await;
    }
    let (odd_new, healthy) = new.split_first().unwrap();
    for member in [&odd_old, odd_new] {
        site.cloud.spoil_record(&member.machine, true);
    }

    let controller = site.start("0s").await;
    for member in healthy {
        site.scope.wait_initialised(&member.name).await;
    }
    site.scope.wait_event(&odd_new.name, "MachineUnknown").await;
    site.scope.wait_deleted(&dead.name).await;
    checks(&controller, 10).await;
    assert_eq!(deletions(&controller), [dead.name]);
    assert!(!site.scope.node(&odd_new.name).await.is_initialised());

    site.cloud.spoil_record(&odd_new.machine, false);
    site.scope.wait_initialised(&odd_new.name).await;
}
