//! What the controller is told about creates and locks, and about load balancers that have no Service.

use mooring_cloud::load_balancer::{Orphan, Upcoming};

use super::*;

/// Carries plans out up to the first failure. Gives what that change creates, and whether it may land.
async fn first_failed_creation(site: &Site) -> (String, bool) {
    for _ in 0..10 {
        let mut plan = site.plan(Goal::Present).await;
        while let Some(upcoming) = plan.upcoming() {
            if let (Step::Failed(_), Upcoming::Creation(name)) = (plan.advance().await, upcoming) {
                assert!(!plan.has_landed(&name), "{name}");
                return (name, plan.failure_may_land());
            }
        }
    }
    panic!("no create failed");
}

#[tokio::test]
async fn each_create_tells_an_unknown_result_from_a_refusal_and_is_recognised_once_it_lands() {
    let own_error = Fault::Reply(500, "application/json", json!({"faultstring": "No."}).to_string());
    for (collection, name) in [
        ("/loadbalancers", "the load balancer"),
        ("/listeners", "the listener for TCP port 80"),
        ("/floatingips", "a floating IP"),
        ("/security-groups", "the security group"),
    ] {
        for (fault, may_land, lands) in [
            (Fault::LoseAnswer, true, true),
            (Fault::Html(504), true, false),
            (Fault::Status(403), false, false),
            (own_error.clone(), false, false),
        ] {
            let site = Site::new(&format!("{GROUPS}\nprovider-requires-serial-api-calls = true")).await;
            site.server.inject(Rule::new(fault.clone()).on("POST", collection));
            assert_eq!(first_failed_creation(&site).await, (name.to_owned(), may_land), "{fault:?}");
            for goal in [Goal::Present, Goal::Absent] {
                assert_eq!(site.plan(goal).await.has_landed(name), lands, "{name} {fault:?}");
            }
        }
    }
}

#[tokio::test]
async fn only_this_cluster_s_load_balancers_that_no_service_leads_to_are_orphans() {
    let site = Site::new("").await;
    site.cloud().all("loadbalancers").extend([
        json!({"id": "1", "name": "kube_service_c_ns_web"}),
        json!({"id": "2", "name": "kube_service_c_ns_gone", "vip_address": "odd"}),
        json!({"id": "3", "name": "kube_service_c_2_ns_gone"}),
        json!({"id": "4", "name": "kube_service_other_ns_gone"}),
        json!({"id": "5", "name": "kube_service_c_ns_shared", "tags": ["kube_service_c_ns_web"]}),
        json!({"id": "6", "name": "kube_service_c_ns_going", "provisioning_status": "PENDING_DELETE"}),
        json!({"id": "7", "name": null}),
    ]);
    let orphans = site.balancer.orphans("c", std::slice::from_ref(&site.service)).await.unwrap();
    assert_eq!(orphans, [Orphan::new("2", "ns/gone")]);
}

#[tokio::test]
async fn each_edit_names_its_port_or_load_balancer_as_its_lock() {
    let site = Site::new(GROUPS).await;
    let mut locks = Vec::new();
    for _ in 0..10 {
        let mut plan = site.plan(Goal::Present).await;
        while plan.upcoming().is_some() {
            locks.extend(plan.upcoming_lock());
            plan.advance().await;
        }
    }
    let balancer = format!("load-balancer/{}", site.fields("loadbalancers", "id")[0].as_str().unwrap());
    locks.sort();
    assert_eq!(locks, [&balancer, "port/port-1", "port/port-2"]);
}
