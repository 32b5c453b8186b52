//! What is the same on both clouds: which Nodes get routes, and what they are told.

use std::time::Duration;

use mooring_core::LabelSelector;
use mooring_lab::aws::action;
use serde_json::json;

use super::*;
use crate::Settings;
use crate::simulation::{WriteFault, usual_settings};

#[test]
fn a_new_node_is_routed_at_once_with_one_write_that_leaves_kubelet_s_conditions_alone() {
    let mut site = on_aws();
    site.lead();
    site.add_plain([1]);
    let kubelet_s = site.conditions("n1").clone();
    site.run_for(Duration::from_millis(700));
    let (ours, others) = site.conditions("n1").split_last().unwrap();
    assert_eq!(others, kubelet_s);
    let fields = ["status", "reason", "message"].map(|field| ours[field].as_str().unwrap());
    assert_eq!(fields, ["False", "RouteCreated", "RouteController created a route"]);
    // The other two initialise it.
    assert_eq!(site.writes.len(), 3);
}

#[test]
fn a_cni_s_reason_is_replaced_once_a_pass_and_keeps_its_time() {
    let mut site = on_aws();
    site.add_plain([1]);
    site.lead();
    let time = "2026-01-01T00:00:00Z";
    let by_cni =
        json!({"type": "NetworkUnavailable", "status": "False", "reason": "CiliumIsUp", "lastTransitionTime": time});
    site.api.patch_strategically("/api/v1/nodes/n1", &json!({"status": {"conditions": [by_cni]}})).unwrap();
    site.run_for(seconds(40));
    assert_eq!(site.network_reason("n1"), Some("CiliumIsUp"));
    site.run_for(seconds(20));
    assert_eq!(
        (site.network_reason("n1"), &site.conditions("n1").last().unwrap()["lastTransitionTime"]),
        (ROUTED, &time.into())
    );
}

#[test]
fn one_lost_answer_brings_no_taint_and_a_refused_condition_is_written_later() {
    let mut site = on_aws();
    site.fake.server().inject(Rule::new(Fault::Reset).when(action("CreateRoute")).times(1));
    site.add_plain([1]);
    site.start_leader();
    site.run_for(Duration::from_millis(600));
    assert_eq!((site.network_reason("n1"), site.warnings("n1")), (None, vec![]));
    site.write_fault = Some((WriteFault::Forbidden, 1.0));
    site.run_for(seconds(10));
    site.write_fault = None;
    site.run_for(seconds(6));
    assert_eq!(site.network_reason("n1"), ROUTED);
}

#[test]
fn a_node_without_a_range_addresses_or_our_selector_loses_no_route() {
    let mut site = on_aws();
    site.settings =
        || Settings { node_selector: LabelSelector::parse("!skip").unwrap(), nodes: None, ..usual_settings() };
    for number in 1..=3 {
        site.set_route(&range(number), &eni(&plain(number), 0));
    }
    site.add(&plain(1), &[]);
    site.add_plain([2, 3]);
    let initialised = |number: u8| json!({"spec": {"taints": null}, "status": {"addresses": [{"type": "InternalIP", "address": format!("10.10.0.{number}")}]}});
    site.patch_node("n1", initialised(1));
    site.patch_node("n3", initialised(3));
    site.patch_node("n3", json!({"metadata": {"labels": {"skip": ""}}}));
    site.lead();
    assert_eq!((site.take_writes().len(), site.count_with(None, 1..=3)), (0, 3));
}

#[test]
fn of_two_nodes_with_one_range_the_first_keeps_it() {
    let mut site = on_aws();
    site.add(&plain(2), &[&range(1)]);
    site.lead();
    site.add_plain([1]);
    site.run_for(seconds(5));
    assert_eq!((site.target(&range(1)), site.network_reason("n1")), (Some(eni(&plain(2), 0)), UNROUTED));
    assert!(site.last_message("n1").starts_with("The Node n2 has the pod range 10.244.1.0/24 too"));
    site.assert_idle();
}

#[test]
fn a_range_outside_the_cluster_s_is_routed_and_never_deleted_unless_it_would_hide_machines() {
    let mut site = on_aws();
    for (number, range) in [(1, "10.99.1.0/24"), (2, "10.10.0.0/24"), (3, "0.0.0.0/0")] {
        site.add(&plain(number), &[range]);
    }
    site.lead();
    assert_eq!(["n1", "n2", "n3"].map(|name| site.network_reason(name)), [ROUTED, UNROUTED, UNROUTED]);
    assert_eq!(site.warnings("n1"), ["RouteOutsideCluster"]);
    site.delete_node("n1");
    site.run_for(seconds(70));
    assert_eq!(site.take_writes(), ["ModifyInstanceAttribute", "CreateRoute"]);
}

#[test]
fn a_dry_run_writes_nothing() {
    let mut site = on_aws();
    site.is_dry_run = true;
    site.set_route("10.244.7.0/24", "eni-gone");
    site.add_plain([1]);
    site.lead();
    assert_eq!((site.take_writes().len(), site.writes.len()), (0, 0));
    assert!(site.metrics.route_syncs.get_or_create(&[("result", "dry_run")]).get() > 0);
}
