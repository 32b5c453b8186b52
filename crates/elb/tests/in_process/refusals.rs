//! Services that are refused, warned of, or someone else's.

use mooring_cloud::load_balancer::{Goal, Port, Protocol, Service};

use crate::site::*;

const BAD_ON_BOTH: [(&str, &str); 14] = [
    ("subnets", "subnet-nowhere"),
    ("subnets", "public-a,private-a"),
    ("additional-resource-tags", "=x"),
    ("additional-resource-tags", "aws:name=x"),
    ("ssl-cert", "my certificate"),
    ("ssl-negotiation-policy", "a&b=c"),
    ("cross-zone-load-balancing-enabled", "yes please"),
    ("access-log-enabled", "true"),
    ("healthcheck-protocol", "icmp"),
    ("healthcheck-port", "70000"),
    ("healthcheck-interval", "10s"),
    ("healthcheck-timeout", "-1"),
    ("healthcheck-healthy-threshold", "11"),
    (TARGETS, "pods"),
];
const BAD_ON_CLASSIC: [(&str, &str); 8] = [
    ("proxy-protocol", "true"),
    ("connection-idle-timeout", "4001"),
    ("connection-draining-timeout", "1.5"),
    ("healthcheck-timeout", "10"),
    ("security-groups", "web"),
    ("extra-security-groups", "sg-nowhere"),
    ("target-group-attributes", "proxy_protocol_v2.enabled=true"),
    (TARGETS, "primary-addresses"),
];
const BAD_ON_NETWORK: [(&str, &str); 4] = [
    ("extra-security-groups", "sg-1"),
    ("target-group-attributes", "stickiness.enabled=true"),
    ("eip-allocations", "203.0.113.7"),
    ("private-ipv4-addresses", "10.0.0.300"),
];

#[tokio::test(start_paused = true)]
async fn a_bad_annotation_is_named_with_a_fix_and_changes_nothing() {
    for (make, own) in [(classic as fn(_, &[_]) -> _, &BAD_ON_CLASSIC[..]), (network, &BAD_ON_NETWORK)] {
        let site = Site::new().await;
        site.ensure(&mut make(1, &[])).await;
        for &(name, value) in BAD_ON_BOTH.iter().chain(own) {
            // The first has a load balancer, and the second has none. The other edit must not be made either.
            for number in [1, 2] {
                let mut service: Service = make(number, &[(name, value)]);
                service.ports.push(tcp(443, 30_443));
                let failure = site.refuse(&mut service).await;
                assert!(failure.contains(name) && failure.contains(". Fix: "), "{name}: {failure}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_value_is_refused_in_few_words() {
    let failure = Site::new().await.refuse(&mut classic(1, &[("subnets", &"é\u{1b},".repeat(10_000))])).await;
    assert!(failure.contains("limit of 32 KiB") && failure.len() < 600 && !failure.contains('\u{1b}'), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn what_the_stock_controller_misreads_builds_nothing_new_and_leaves_the_old_as_it_is() {
    for (built, typed) in [
        (vec![], vec![("type", "NLB")]),
        (vec![("internal", "true")], vec![("internal", "False")]),
        (vec![], vec![("backend-protocol", "grpc")]),
    ] {
        let site = Site::new().await;
        assert!(site.refuse(&mut classic(1, &typed)).await.contains(typed[0].0));
        site.ensure(&mut classic(1, &built)).await;
        let synced = site.ensure(&mut classic(1, &typed)).await;
        assert!(synced.writes.is_empty() && synced.warning().contains(typed[0].0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_annotation_without_effect_gets_one_warning() {
    for (name, words) in
        [("proxy-protocol", "network load balancer"), ("scheme", "Controller"), ("interal", "internal")]
    {
        let warning = Site::new().await.ensure(&mut network(1, &[(name, "*")])).await.warning();
        assert!(warning.contains(name) && warning.contains(words), "{warning}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_spec_that_aws_cannot_serve_is_refused() {
    type Edit = fn(&mut Service);
    let site = Site::new().await;
    let edits: [(&str, Edit); 5] = [
        ("ClientIP", |service| service.client_affinity = true),
        ("loadBalancerIP", |service| service.requested_ip = Some("203.0.113.7".to_owned())),
        ("node port", |service| service.ports[0].node_port = None),
        ("SCTP", |service| service.ports[0].protocol = Protocol::Sctp),
        ("UDP", |service| service.ports.push(Port::new(Protocol::Udp, 53, Some(30_053)))),
    ];
    for (word, edit) in edits {
        let mut service = classic(1, &[]);
        edit(&mut service);
        assert!(site.refuse(&mut service).await.contains(word), "{word}");
    }
    assert!(site.refuse(&mut network(1, &[("eip-allocations", "eipalloc-1")])).await.contains("one for each subnet"));
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_named() {
    let site = Site::new().await;
    site.cloud.edit_conduct(|conduct| (conduct.classic_quota, conduct.network_quota) = (0, 0));
    for mut service in [classic(1, &[]), network(2, &[])] {
        let failure = site.sync(&mut service, Goal::Present).await.failure.unwrap();
        assert!(failure.contains("The AWS quota \"Load Balancers per Region\" is used up"), "{failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn two_types_belong_to_the_aws_load_balancer_controller() {
    let site = Site::new().await;
    let owners =
        ["external", "nlb-ip", "nlb", ""].map(|kind| site.balancers().other_controller(&classic(1, &[("type", kind)])));
    assert_eq!(owners.map(|owner| owner.is_some()), [true, true, false, false]);
}
