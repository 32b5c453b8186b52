//! How many calls are made, and how lag and throttling are met. This is the stock controller's known fault 10.

use std::time::Duration;

use futures::future::join_all;
use mooring_cloud::load_balancer::{Goal, Service};
use mooring_lab::aws::{self, Instance, action};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::FakeCloud;
use tokio::time::sleep;

use crate::site::*;

/// Ten of each kind, with all that the stock controller rewrites at each sync.
fn services() -> Vec<Service> {
    let annotations =
        [("ssl-cert", CERTIFICATE), ("healthcheck-protocol", "http"), ("cross-zone-load-balancing-enabled", "true")];
    (1..=20).map(|number| if number % 2 == 0 { classic } else { network }(number, &annotations)).collect()
}

async fn sync_all(site: &Site, services: &mut [Service], goal: Goal) {
    site.cloud.server().clear_log();
    for synced in join_all(services.iter_mut().map(|service| site.sync(service, goal))).await {
        assert_eq!(synced.failure, None);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_are_shared_and_a_node_costs_one_write_for_each_load_balancer() {
    let (mut site, mut services) = (Site::new().await, services());
    site.join(&instance(9)).await;
    site.cloud.put_instance(&Instance { cluster: None, ..instance(9) });
    sync_all(&site, &mut services, Goal::Present).await;
    let count = |site: &Site, name| site.cloud.server().count(action(name));
    assert_eq!([count(&site, "DescribeSecurityGroups"), count(&site, "DescribeInstances")], [1, 1]);

    site.join(&instance(3)).await;
    sync_all(&site, &mut services, Goal::Present).await;
    assert_eq!((aws::writes(site.cloud.server()).len(), site.cloud.server().calls()), (20, 21));
    site.nodes.pop();
    sync_all(&site, &mut services, Goal::Present).await;
    assert_eq!((aws::writes(site.cloud.server()).len(), site.cloud.server().calls()), (20, 20));

    sleep(Duration::from_secs(61)).await;
    sync_all(&site, &mut services, Goal::Present).await;
    assert_eq!((aws::writes(site.cloud.server()).len(), site.cloud.server().calls()), (0, 6));
    site.restart();
    sync_all(&site, &mut services, Goal::Present).await;
    assert_eq!(aws::writes(site.cloud.server()), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn lag_throttling_and_small_pages_fail_nothing_and_leave_nothing() {
    let (site, mut services) = (Site::with(MANAGED).await, services());
    let before = site.cloud.survey();
    site.cloud
        .edit_conduct(|conduct| (conduct.lag, conduct.group_hold) = (Duration::from_secs(8), Duration::from_secs(90)));
    site.cloud.limit_rate(Some(5));
    site.cloud.set_page_size(Some(7));
    sync_all(&site, &mut services, Goal::Present).await;
    assert_eq!(site.cloud.survey().flows.len(), 40);
    sync_all(&site, &mut services, Goal::Absent).await;
    assert_eq!(site.cloud.survey(), before);
}

#[tokio::test(start_paused = true)]
async fn what_someone_changes_in_aws_is_put_right() {
    let (site, mut services) = (Site::new().await, services());
    sync_all(&site, &mut services, Goal::Present).await;
    let flows = site.cloud.survey().flows;
    site.cloud.edit_account(|account| {
        account.groups.values_mut().for_each(|group| group.rules.clear());
        account.classic.values_mut().for_each(|classic| classic.instances.clear());
        account.target_groups.values_mut().for_each(|group| group.targets.clear());
        account.network.values_mut().for_each(|network| network.listeners.clear());
        account.classic.pop_first();
        account.network.pop_first();
    });
    site.much_later().await;
    sync_all(&site, &mut services, Goal::Present).await;
    assert_eq!(site.cloud.survey().flows, flows);
}
