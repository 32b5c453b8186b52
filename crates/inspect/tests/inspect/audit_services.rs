//! What an audit finds about Services and load balancers.

use mooring_core::Origin;
use mooring_inspect::Snapshot;
use mooring_inspect::audit::Check;
use mooring_inspect::snapshot::{
    LoadBalancerPlan, LoadBalancers, Member, Notice, Obstacle, Orphan, Service, ServicePlan,
};
use serde_json::{Value, json};

use crate::fixtures::*;

const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

fn service(name: &str, finalizers: &[&str], spec: Value) -> Service {
    let metadata = json!({"namespace": "shop", "name": name, "finalizers": finalizers});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

#[test]
fn a_services_address_is_a_vip_unless_it_is_leased() {
    for (origin, expected) in [(Origin::Static, "PrimaryIsServiceAddress"), (Origin::Dhcp, "PrimaryAddressGuessed")] {
        let mut nodes = [node("a", "10.1.0.5", &["workers 10.1.0.5/24 10.1.0.6/24"])];
        nodes[0].machine.nics[0].addresses[0].origin = origin;
        let services = vec![service("web", &[], json!({"externalIPs": ["10.1.0.5"]}))];
        let report = audit_under(&Snapshot { services: Ok(services), ..snapshot(&nodes) }, "");
        assert_eq!(findings(&report), [format!("a warning {expected}")]);
    }
}

#[test]
fn only_a_cloud_controllers_services_need_the_stock_one() {
    let services = vec![
        service("stock", &[FINALIZER], json!({})),
        service("classed", &[FINALIZER], json!({"loadBalancerClass": "other"})),
        service("metallb", &[], json!({})),
    ];
    let report = audit_under(&Snapshot { services: Ok(services), ..snapshot(&[]) }, "");
    assert_eq!(findings(&report), ["shop/stock warning NeedsStockController"]);
}

#[test]
fn each_part_of_a_plan_is_reported_once() {
    let notice = || Notice { problem: "problem".into(), fix: "fix".into() };
    let (old, new) = ("10.1.0.5".parse().unwrap(), "10.1.0.6".parse().unwrap());
    let settled = LoadBalancerPlan::default;
    let changing =
        |only_members_change| LoadBalancerPlan { changes: vec!["x".into()], only_members_change, ..settled() };
    let members =
        |planned, on_wrong_network| vec![Member { planned, present: vec![old], on_wrong_network, ..Member::default() }];
    let cases = [
        (LoadBalancerPlan { members: members(Some(old), false), ..settled() }, ""),
        (LoadBalancerPlan { members: members(Some(new), true), ..changing(true) }, "error MemberOnWrongNetwork"),
        (LoadBalancerPlan { members: members(Some(new), false), ..changing(true) }, "error MemberStale"),
        (
            LoadBalancerPlan { members: members(None, false), ..changing(false) },
            "warning MemberStale, warning LoadBalancerDiffers",
        ),
        (changing(true), "warning LoadBalancerDiffers"),
        (LoadBalancerPlan { obstacle: Some(Obstacle::Refused(notice())), ..settled() }, "error LoadBalancerRefused"),
        (
            LoadBalancerPlan { obstacle: Some(Obstacle::Unsupported(notice())), ..settled() },
            "warning LoadBalancerUnsupported",
        ),
        (LoadBalancerPlan { gives_up: Some(old), ..settled() }, "warning LoadBalancerAddressMoves"),
        (LoadBalancerPlan { busy: Some("PENDING_UPDATE".into()), ..settled() }, "warning LoadBalancerBusy"),
        (LoadBalancerPlan { warnings: vec![notice()], ..settled() }, "warning LoadBalancerWarning"),
    ];
    for (plan, expected) in cases {
        let plans = Ok(vec![ServicePlan { service: "shop/web".into(), plan: Ok(plan) }]);
        let load_balancers = LoadBalancers::Managed { plans, orphans: Ok(Vec::new()) };
        let report = audit_under(&Snapshot { load_balancers, ..snapshot(&[]) }, "");
        assert_eq!(findings(&report).join(", ").replace("shop/web ", ""), expected);
    }
}

#[test]
fn plans_and_orphans_are_checked_or_skipped_apart() {
    let orphans = Ok(vec![Orphan { id: "lb-1".into(), service: "shop/old".into() }]);
    let load_balancers = LoadBalancers::Managed { plans: Err("denied".into()), orphans };
    let report = audit_under(&Snapshot { load_balancers, ..snapshot(&[]) }, "");
    assert_eq!(findings(&report), ["shop/old warning LoadBalancerOrphaned"]);
    assert_eq!(report.skipped[0].check, Check::LoadBalancers);

    let plans = Ok(vec![ServicePlan { service: "shop/web".into(), plan: Err("500".into()) }]);
    let load_balancers = LoadBalancers::Managed { plans, orphans: Err("denied".into()) };
    let report = audit_under(&Snapshot { load_balancers, ..snapshot(&[]) }, "");
    assert_eq!(findings(&report), ["shop/web warning LoadBalancerUnknown"]);
    assert_eq!(report.skipped[0].check, Check::OrphanedLoadBalancers);
}
