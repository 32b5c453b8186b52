//! The IAM policies that Mooring must work under.

use std::collections::BTreeSet;

use mooring_cloud::load_balancer::Goal;
use mooring_lab::aws::{Eni, Instance, NODE_GROUP, Rights, parameter};
use mooring_lab::balancers::BalancerCloud;
use mooring_lab::fake::FakeCloud;

use crate::site::*;

/// What neither the stock controller's policy nor kOps's has.
const BEYOND_BOTH: [&str; 2] = ["DescribeTags", "SetSubnets"];
const BEYOND_STOCK: [&str; 2] = ["DescribeTargetGroupAttributes", "ModifyTargetGroupAttributes"];
/// They are for Nodes, as the AWS suite shows, but for the last, which AWS asks of whoever makes the first load balancer.
const NOT_CALLED_HERE: [&str; 3] =
    ["ec2:DescribeAvailabilityZones", "ec2:DescribeInstanceTopology", "iam:CreateServiceLinkedRole"];

fn example_policy() -> BTreeSet<String> {
    Rights::of_example_policy(&["Nodes", "LoadBalancers", "FirstLoadBalancerOfTheAccount"]).actions
}

fn policy_without(names: &[&str]) -> BTreeSet<String> {
    example_policy().into_iter().filter(|action| !names.contains(&action.split(':').nth(1).unwrap())).collect()
}

/// Uses every feature, and gives the reasons of the Warnings.
async fn use_everything(site: &mut Site) -> BTreeSet<String> {
    site.add_group("sg-spare", |group| group.allow("all from 0.0.0.0/0", ""));
    let before = site.cloud.survey();
    let mut services = [classic(1, &[("internal", "true")]), network(2, &[("subnets", "public-a")])];
    for service in &mut services {
        service.ports.push(tcp(443, service.ports[0].node_port.unwrap() + 1));
        site.ensure(service).await;
    }
    if site.cloud.account().groups.values().all(|group| !group.tags.contains_key("KubernetesCluster")) {
        let own = &site.classic().groups[0];
        site.cloud.edit_account(|account| account.groups.get_mut(own).unwrap().tags.clear());
        site.much_later().await;
        site.ensure(&mut services[0]).await;
    }
    let enis = [Eni::new(0, &["10.11.0.3"]).subnet("subnet-private-b")];
    site.join(&Instance { zone: "us-east-1b".to_owned(), ..Instance::new(3, enis) }).await;
    site.nodes.remove(0);
    annotate(&mut services[0], "proxy-protocol", "*");
    annotate(&mut services[1], "target-group-attributes", "proxy_protocol_v2.enabled=true");
    // Time for all that is known of the target group to be read again.
    site.much_later().await;
    site.ensure(&mut services[1]).await;
    site.much_later().await;
    let mut reasons = BTreeSet::new();
    for (service, subnets) in services.iter_mut().zip(["storage-a,private-b", "public-a,public-b"]) {
        service.ports.pop();
        for (name, value) in [
            ("subnets", subnets),
            ("ssl-cert", CERTIFICATE),
            ("ssl-negotiation-policy", "Modern"),
            ("additional-resource-tags", "team=web"),
            ("cross-zone-load-balancing-enabled", "true"),
            ("healthcheck-healthy-threshold", "5"),
            ("security-groups", "sg-spare"),
        ] {
            annotate(service, name, value);
        }
        reasons.extend(site.ensure(service).await.reasons().into_iter().map(str::to_owned));
        assert_eq!(site.flows(service), 2);
    }
    assert_eq!(site.classic().tags["team"], "web");
    assert_eq!(site.balancers().orphans("", &services).await.unwrap(), []);
    for service in &mut services {
        site.delete(service).await;
    }
    assert_eq!(site.cloud.survey(), before);
    reasons
}

#[tokio::test(start_paused = true)]
async fn the_example_policy_lists_exactly_the_calls_that_are_made() {
    let mut site = Site::with(MANAGED).await;
    assert_eq!(use_everything(&mut site).await, BTreeSet::new());
    let requests = site.cloud.server().requests();
    let service =
        |request| if parameter(request, "Version").unwrap() == "2016-11-15" { "ec2" } else { "elasticloadbalancing" };
    let called =
        requests.iter().map(|request| format!("{}:{}", service(request), parameter(request, "Action").unwrap()));
    assert_eq!(called.chain(NOT_CALLED_HERE.map(str::to_owned)).collect::<BTreeSet<_>>(), example_policy());
}

#[tokio::test(start_paused = true)]
async fn the_stock_controller_s_policy_is_enough() {
    let mut site = Site::with(MANAGED).await;
    let actions = policy_without(&[BEYOND_BOTH, BEYOND_STOCK].concat());
    site.cloud.edit_conduct(|conduct| conduct.rights = Some(Rights { actions, required_tag: None }));
    assert_eq!(
        Vec::from_iter(use_everything(&mut site).await),
        ["LoadBalancerRightMissing", "LoadBalancerZoneMissing"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_policy_of_kops_is_enough() {
    let mut site = Site::with(MANAGED).await;
    site.restart_with(|config| config.replace("KubernetesClusterID", "KubernetesClusterTag"));
    let (key, value) = ("KubernetesCluster".to_owned(), "lab".to_owned());
    site.cloud
        .edit_account(|account| account.groups.get_mut(NODE_GROUP).unwrap().tags.insert(key.clone(), value.clone()));
    let rights = Rights { actions: policy_without(&BEYOND_BOTH), required_tag: Some((key, value)) };
    site.cloud.edit_conduct(|conduct| conduct.rights = Some(rights));
    assert_eq!(Vec::from_iter(use_everything(&mut site).await), ["LoadBalancerZoneMissing"]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_right_is_named() {
    let site = Site::new().await;
    let actions = policy_without(&["CreateListener"]);
    site.cloud.edit_conduct(|conduct| conduct.rights = Some(Rights { actions, required_tag: None }));
    let failure = site.sync(&mut network(1, &[]), Goal::Present).await.failure.unwrap();
    assert!(failure.ends_with("Fix: allow elasticloadbalancing:CreateListener in the IAM policy"), "{failure}");
}
