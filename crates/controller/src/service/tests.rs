use mooring_cloud::Need;
use serde_json::json;

use crate::settings::Settings;
use crate::simulation::{BalancerFault, CloudFault, World, WriteFault, address, seconds, usual_settings};

/// The Nodes `a` and `b` are members of the Service `web`, and nothing has been counted yet.
fn with_a_load_balancer() -> World {
    let mut world = World::calm();
    world.join("a");
    world.join("b");
    world.run_for(seconds(1));
    world.expose("web");
    world.run_for(seconds(9));
    assert_eq!(member_names(&world), ["a", "b"]);
    world.reads.clear();
    world.events.clear();
    world.balancers.state().changes.clear();
    world
}

fn member_names(world: &World) -> Vec<String> {
    world.members("web").unwrap().into_keys().collect()
}

#[test]
fn a_load_balancer_is_built_and_deleted_with_the_stock_events() {
    let mut world = World::calm();
    world.join("a");
    world.run_for(seconds(1));
    world.expose("web");
    world.run_for(seconds(200));
    assert!(world.service("web").unwrap()["status"]["loadBalancer"]["ingress"][0]["hostname"].is_string());
    world.delete_service("web");
    world.run_for(seconds(1));
    assert_eq!((world.service("web"), world.cloud_changes()), (None, vec!["create".to_owned(), "delete".to_owned()]));
    let reasons = ["EnsuringLoadBalancer", "EnsuredLoadBalancer", "DeletingLoadBalancer", "DeletedLoadBalancer"];
    assert_eq!(world.reasons("web"), reasons);
}

#[test]
fn the_node_and_service_controllers_share_their_reads() {
    let mut world = with_a_load_balancer();
    world.join("c");
    world.run_for(seconds(2));
    assert_eq!((member_names(&world).len(), &*world.reads), (3, &[(Need::Addresses, 1)][..]));
    world.reads.clear();
    world.run_for(seconds(180));
    assert_eq!(world.reads, [(Need::Addresses, 3); 3]);
}

#[test]
fn the_cloud_is_asked_only_about_what_may_have_changed() {
    let mut world = with_a_load_balancer();
    world.settings = || Settings { nodes: None, lifecycle: None, ..usual_settings() };
    world.checker.allow_primary("foreign", address(9, 0));
    let foreign = json!({
        "spec": {"providerID": "other:///1", "taints": []},
        "status": {"addresses": [{"type": "InternalIP", "address": address(9, 0)}]},
    });
    world.register("foreign", foreign);
    world.register("lost", json!({}));
    world.start_leader();
    let mut sizes_of_reads = |action: fn(&mut World), wait| {
        action(&mut world);
        world.run_for(seconds(wait));
        world.reads.drain(..).map(|(_, nodes)| nodes).collect::<Vec<_>>()
    };
    assert_eq!(sizes_of_reads(|_| {}, 1), [3], "all but the foreign Node");
    assert_eq!(sizes_of_reads(|world| world.set_ready("a", false), 1), [0; 0]);
    assert_eq!(sizes_of_reads(|_| {}, 3), [1], "the Node whose machine is unknown");
    let move_a = |world: &mut World| {
        let moved = world.renumber("a");
        world.patch_node("a", json!({"status": {"addresses": [{"type": "InternalIP", "address": moved}]}}));
    };
    assert_eq!(sizes_of_reads(move_a, 1), [1]);
    assert!(sizes_of_reads(|_| {}, 60).contains(&3), "the resync");
}

#[test]
fn excluded_and_deleted_nodes_leave_at_once_while_the_cloud_hangs() {
    let mut world = with_a_load_balancer();
    world.cloud.fault = Some(CloudFault::Hangs);
    world.join("c");
    world.run_for(seconds(60));
    world.exclude("a", true);
    world.run_for(seconds(1));
    assert_eq!(member_names(&world), ["b"]);
    world.run_for(seconds(10));
    world.delete_node("b");
    world.run_for(seconds(1));
    assert!(member_names(&world).is_empty());
}

#[test]
fn a_leader_that_starts_while_the_cloud_hangs_keeps_the_members_and_serves_the_services() {
    let mut world = with_a_load_balancer();
    world.cloud.fault = Some(CloudFault::Hangs);
    world.start_leader();
    world.exclude("a", true);
    world.run_for(seconds(12));
    assert_eq!(member_names(&world), ["b"]);
}

#[test]
fn a_member_follows_the_primary() {
    let mut world = with_a_load_balancer();
    world.pin("a", address(1, 1));
    world.run_for(seconds(10));
    assert_eq!(
        (world.members("web").unwrap()["a"], world.reasons("web")),
        (address(1, 1), vec!["UpdatedLoadBalancer"])
    );
}

#[test]
fn a_create_of_unknown_result_is_not_sent_again_while_it_may_land_even_by_the_next_leader() {
    for (fault, creates) in [(BalancerFault::CreatesLate, 1), (BalancerFault::LosesCreates, 2)] {
        let mut world = World::calm();
        world.set_balancer_fault(Some(fault));
        world.expose("web");
        world.run_for(seconds(1));
        world.set_balancer_fault(None);
        world.start_leader();
        world.run_for(seconds(295));
        assert_eq!(world.cloud_changes().len(), 1, "{fault:?}");
        world.run_for(seconds(20));
        assert_eq!((world.cloud_changes().len(), world.reasons("web").pop()), (creates, Some("EnsuredLoadBalancer")));
    }
}

#[test]
fn a_deleted_service_waits_for_its_late_load_balancer() {
    let mut world = World::calm();
    world.set_balancer_fault(Some(BalancerFault::CreatesLate));
    world.expose("web");
    world.run_for(seconds(1));
    world.delete_service("web");
    world.run_for(seconds(30));
    assert!(world.service("web").is_some());
    world.run_for(seconds(30));
    assert_eq!((world.service("web"), world.cloud_changes().len()), (None, 2));
}

#[test]
fn a_failure_is_reported_once_and_tried_again_ever_more_slowly() {
    let mut world = World::calm();
    world.set_balancer_fault(Some(BalancerFault::RefusesChanges));
    world.expose("web");
    world.run_for(seconds(120));
    assert_eq!(world.reasons("web"), ["EnsuringLoadBalancer", "SyncLoadBalancerFailed"]);
    assert!((5..=8).contains(&world.cloud_changes().len()), "{:?}", world.cloud_changes());
}

#[test]
fn a_change_that_never_takes_effect_ends_in_a_warning() {
    let mut world = with_a_load_balancer();
    world.set_balancer_fault(Some(BalancerFault::IgnoresChanges));
    world.exclude("a", true);
    world.run_for(seconds(2));
    assert_eq!((world.reasons("web"), world.cloud_changes().len()), (vec!["UpdateLoadBalancerFailed"], 5));
    assert!(world.last_message("web").contains("does not settle"));
}

#[test]
fn a_dry_run_asks_for_no_change() {
    let mut world = World::new(0);
    world.is_dry_run = true;
    world.expose("web");
    world.start_leader();
    world.run_for(seconds(200));
    let dry_runs = world.metrics.service_syncs.get_or_create(&[("result", "dry_run")]).get();
    assert!(dry_runs > 0 && world.cloud_changes().is_empty() && world.events.is_empty());
}

#[test]
fn a_config_that_turns_load_balancers_off_stops_all_work_on_them() {
    let mut world = with_a_load_balancer();
    world.reload_cloud_config(false);
    world.exclude("a", true);
    world.run_for(seconds(200));
    assert!(world.cloud_changes().is_empty());
}

#[test]
fn without_a_service_controller_a_pending_service_gets_one_warning_after_a_grace() {
    let mut world = World::new(0);
    world.settings = || Settings { services: None, report_unserved: true, ..usual_settings() };
    world.start_leader();
    world.expose("web");
    world.run_for(seconds(14));
    world.patch_service("web", json!({"metadata": {"annotations": {"edited": "yes"}}}));
    assert!(world.events.is_empty());
    for wait in [2, 200] {
        world.run_for(seconds(wait));
        assert_eq!((world.reasons("web"), world.metrics.unserved_services.get()), (vec!["LoadBalancerUnserved"], 1));
    }
    world.delete_service("web");
    world.run_for(seconds(1));
    assert_eq!(world.metrics.unserved_services.get(), 0);
}

#[test]
fn a_service_counts_as_failing_until_it_settles() {
    let mut world = World::calm();
    world.join("a");
    world.set_balancer_fault(Some(BalancerFault::RefusesChanges));
    world.expose("web");
    for _ in 0..20 {
        world.run_for(seconds(10));
        assert_eq!(world.metrics.services_failing.get(), 1);
    }
    world.set_balancer_fault(None);
    world.run_for(seconds(400));
    assert_eq!(world.metrics.services_failing.get(), 0);
}

#[test]
fn a_burst_of_services_is_written_a_few_at_a_time() {
    let mut world = with_a_load_balancer();
    world.writes.clear();
    world.write_fault = Some((WriteFault::Slow, 1.0));
    let names: Vec<String> = (0..40).map(|number| format!("burst-{number}")).collect();
    names.iter().for_each(|name| world.expose(name));
    world.run_for(seconds(9));
    assert_eq!(world.writes.len(), super::step::CONCURRENT_EDITS, "those that were sent at first have just landed");
    world.write_fault = None;
    world.run_for(seconds(30));
    assert!(names.iter().all(|name| world.members(name).is_some_and(|members| members.len() == 2)));
}
