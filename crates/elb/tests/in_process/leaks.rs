//! Nothing is left behind, however a Service ends. A number is that of a known fault of the stock controller.

use std::time::Duration;

use mooring_cloud::load_balancer::{Goal, Service};
use mooring_lab::aws::{NODE_GROUP, action};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::{FakeCloud, Fault, Rule};
use tokio::time::{Instant, sleep};

use crate::site::*;

async fn site_with_spare_group() -> Site {
    let site = Site::with(&format!("{MANAGED}\n{SHARED}")).await;
    site.add_group("sg-spare", |group| group.allow("all from 0.0.0.0/0", ""));
    site
}

/// Changes all that leads to the Service's parts, but its UID.
fn disguise(service: &mut Service) {
    service.annotations.retain(|key, _| !key.starts_with(PREFIX));
    service.ports = vec![tcp(9, 30_009)];
}

#[tokio::test(start_paused = true)]
async fn a_build_or_an_edit_can_stop_after_any_change() {
    for make in [classic, network] {
        for stop in 1.. {
            let (mut site, mut service) = (site_with_spare_group().await, make(1, &[]));
            let before = site.cloud.survey();
            service.ports.push(tcp(443, 30_443));
            let mut done = site.sync_at_most(&mut service, Goal::Present, stop).await.writes.len();
            annotate(&mut service, "security-groups", "sg-spare");
            service.ports = vec![tcp(80, 31_000)];
            done += site.sync_at_most(&mut service, Goal::Present, stop.saturating_sub(done)).await.writes.len();
            site.restart();
            disguise(&mut service);
            site.delete(&mut service).await;
            assert_eq!(site.cloud.survey(), before, "stopped after {stop}");
            if done < stop {
                assert!(stop > 10);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_can_stop_after_any_change() {
    for (make, annotations) in
        [(classic as fn(_, &[_]) -> _, &[("security-groups", "sg-spare")][..]), (classic, &[]), (network, &[])]
    {
        for stop in 1..6 {
            let (mut site, mut service) = (site_with_spare_group().await, make(1, annotations));
            let before = site.cloud.survey();
            site.ensure(&mut service).await;
            disguise(&mut service);
            site.sync_at_most(&mut service, Goal::Absent, stop).await;
            site.restart();
            site.delete(&mut service).await;
            assert_eq!(site.cloud.survey(), before, "stopped after {stop}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn fault_3_a_deletion_ends_only_once_aws_has_let_go_of_the_group() {
    let (site, mut service) = (Site::new().await, classic(1, &[]));
    site.cloud.edit_conduct(|conduct| conduct.group_hold = Duration::from_secs(15 * 60));
    let (before, began) = (site.cloud.survey(), Instant::now());
    site.ensure(&mut service).await;
    let another = async {
        sleep(Duration::from_secs(60)).await;
        let mut other = network(2, &[]);
        site.sync(&mut other, Goal::Present).await;
        assert_eq!((site.flows(&other), site.cloud.account().groups.len()), (2, 2));
        site.delete(&mut other).await;
    };
    tokio::join!(site.delete(&mut service), another);
    assert!(began.elapsed() >= Duration::from_secs(15 * 60));
    assert_eq!(site.cloud.survey(), before);
}

#[tokio::test(start_paused = true)]
async fn fault_4_a_detached_group_that_could_not_be_deleted_is_found_again() {
    for make in [classic, network] {
        let mut site = site_with_spare_group().await;
        site.cloud.edit_conduct(|conduct| conduct.group_hold = Duration::from_secs(120));
        site.ensure(&mut make(1, &[])).await;
        site.ensure(&mut make(1, &[("security-groups", "sg-spare")])).await;
        assert_eq!(site.cloud.survey().unused.len(), 1);
        site.much_later().await;
        site.restart();
        assert_eq!(site.ensure(&mut make(1, &[("security-groups", "sg-spare")])).await.writes, ["DeleteSecurityGroup"]);
    }
}

#[tokio::test(start_paused = true)]
async fn fault_5_a_change_of_kind_is_refused_by_what_the_cloud_has() {
    for (old, new) in [(classic(1, &[]), network(1, &[])), (network(1, &[]), classic(1, &[]))] {
        let (site, mut old, mut new) = (Site::new().await, old, new);
        let before = site.cloud.survey();
        site.ensure(&mut old).await;
        assert!(site.refuse(&mut new).await.contains("cannot become"));
        site.delete(&mut new).await;
        assert_eq!(site.cloud.survey(), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_group_whose_listener_was_never_made_is_found_by_its_name() {
    let mut site = Site::new().await;
    let mut service = network(1, &[("ssl-cert", &format!("{CERTIFICATE}-missing"))]);
    let before = site.cloud.survey();
    assert!(site.sync(&mut service, Goal::Present).await.failure.is_some());
    assert_eq!(site.cloud.survey().unused.len(), 1);
    site.restart();
    // As the stock controller would have left it, with no note.
    site.delete(&mut network(1, &[])).await;
    assert_eq!(site.cloud.survey(), before);
}

#[tokio::test(start_paused = true)]
async fn a_create_that_lands_after_the_service_was_deleted_is_undone() {
    for create in ["CreateSecurityGroup", "CreateLoadBalancer", "CreateTargetGroup", "AuthorizeSecurityGroupIngress"] {
        let (site, mut service) = (Site::with(MANAGED).await, network(1, &[]));
        let before = site.cloud.survey();
        site.cloud.server().inject(Rule::new(Fault::LandsLate(Duration::from_secs(40))).when(action(create)));
        assert!(site.sync(&mut service, Goal::Present).await.failure.is_some());
        site.delete(&mut service).await;
        site.much_later().await;
        assert_eq!(site.cloud.survey(), before, "{create}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_supplied_group_s_rule_is_not_kept_for_an_nlb_that_has_yet_to_be_planned() {
    let mut site = site_with_spare_group().await;
    let (before, supplied) = (site.cloud.survey(), [("security-groups", "sg-spare")]);
    let mut services = [classic(1, &supplied), network(2, &supplied)];
    for service in &mut services {
        site.ensure(service).await;
    }
    site.restart();
    for service in &mut services {
        site.delete(service).await;
    }
    assert_eq!(site.cloud.survey(), before);
}

#[tokio::test(start_paused = true)]
async fn credentials_of_another_account_do_not_make_it_look_deleted() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    site.much_later().await;
    site.cloud.wrong_project(true);
    let trouble = site.balancers().plan(&service, Goal::Absent, &site.nodes).await.err().unwrap();
    assert!(trouble.to_string().contains("check the credentials"), "{trouble}");
}

#[tokio::test(start_paused = true)]
async fn what_stands_in_the_way_of_a_deletion_is_named_and_left_alone() {
    let site = Site::new().await;
    let (mut referenced, mut protected) = (classic(1, &[]), network(2, &[]));
    site.ensure(&mut referenced).await;
    site.ensure(&mut protected).await;
    let rule = format!("tcp 5432 from {}", site.classic().groups[0]);
    site.cloud.edit_account(|account| {
        account.add_group("sg-database").allow(&rule, "");
        let attributes = &mut account.network.values_mut().next().unwrap().attributes;
        attributes.insert("deletion_protection.enabled".to_owned(), "true".to_owned());
    });
    site.much_later().await;
    let failure = site.sync(&mut protected, Goal::Absent).await.failure.unwrap();
    assert!(failure.ends_with("Fix: turn its deletion protection off") && site.flows(&protected) == 2, "{failure}");
    site.balancers().orphans("", &[]).await.unwrap();
    let failure = site.sync(&mut referenced, Goal::Absent).await.failure.unwrap();
    assert!(failure.contains("sg-database has a rule that Mooring did not make"), "{failure}");
    assert_eq!(site.rules("sg-database"), [rule]);
}

#[tokio::test(start_paused = true)]
async fn a_forged_note_deletes_nothing_of_another_s() {
    let site = Site::with(MANAGED).await;
    site.ensure(&mut classic(2, &[])).await;
    site.ensure(&mut network(3, &[])).await;
    let (before, account) = (site.cloud.survey(), site.cloud.account());
    let names = account.target_groups.values().map(|group| group.settings["TargetGroupName"].as_str().unwrap());
    let note = names.chain(account.groups.keys().map(String::as_str)).collect::<Vec<_>>().join(",");
    assert!(note.contains(NODE_GROUP));
    let mut service = network(1, &[("mooring.node.cluster.x-k8s.io/loose-parts", &note)]);
    service.name = "web-3".to_owned();
    assert_eq!(site.delete(&mut service).await.writes, NOTHING);
    assert_eq!(site.cloud.survey(), before);
}

#[tokio::test(start_paused = true)]
async fn orphans_are_the_cluster_s_own_that_have_no_service() {
    let site = Site::new().await;
    site.cloud.prepare_drill(0);
    let mut services = [classic(1, &[]), network(2, &[]), network(3, &[])];
    for service in &mut services {
        site.ensure(service).await;
    }
    site.much_later().await;
    let orphans = site.balancers().orphans("kubernetes", &services[2..]).await.unwrap();
    assert_eq!(orphans.iter().map(|orphan| &orphan.service).collect::<Vec<_>>(), ["default/web-1", "default/web-2"]);
}
