//! What each annotation gives a classic load balancer.

use mooring_cloud::load_balancer::{Goal, Ingress, Port, Protocol};
use serde_json::json;

use crate::site::*;

#[tokio::test(start_paused = true)]
async fn a_plain_service_gets_the_stock_controller_s_names_tags_and_rules() {
    let (site, mut service) = (Site::new().await, classic(1, &[]));
    service.ports.push(Port::new(Protocol::Tcp, 81, None));
    let synced = site.ensure(&mut service).await;
    let built = site.classic();
    assert_eq!(synced.report.ingress, Some(Ingress::Hostname(built.dns_name)));
    assert_eq!(
        json!(built.tags),
        json!({"kubernetes.io/cluster/lab": "owned", "kubernetes.io/service-name": "default/web-1"})
    );
    assert_eq!(
        json!([built.scheme, built.subnets]),
        json!(["internet-facing", ["subnet-public-a", "subnet-public-b"]])
    );
    assert_eq!(
        json!(built.listeners),
        json!({"80": {"LoadBalancerPort": "80", "Protocol": "TCP", "InstancePort": "30180", "InstanceProtocol": "TCP"}})
    );
    let check = json!({"Target": "TCP:30180", "Interval": "10", "Timeout": "5", "HealthyThreshold": "2", "UnhealthyThreshold": "6"});
    assert_eq!(built.check, check);
    let [id] = &built.groups[..] else { panic!("{:?}", built.groups) };
    let group = &site.cloud.account().groups[id];
    assert_eq!(group.name, format!("k8s-elb-{NAME}"));
    assert_eq!(group.description, format!("Security group for Kubernetes ELB {NAME} (default/web-1)"));
    assert_eq!(json!(group.tags), json!({"kubernetes.io/cluster/lab": "owned"}));
    assert_eq!(site.rules(id), ["icmp 3-4 from 0.0.0.0/0", "tcp 80 from 0.0.0.0/0", "tcp 81 from 0.0.0.0/0"]);
    assert_eq!(site.node_rules(), [format!("all from {id}")]);
    assert_eq!((site.flows(&service), service.annotations.len(), synced.reasons().len()), (2, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn listeners_and_the_check_follow_the_backend_protocol() {
    for (backend, with_tls, without, check) in [
        ("", "SSL TCP", "TCP TCP", "TCP:30180"),
        ("ssl", "SSL SSL", "TCP TCP", "SSL:30180"),
        ("http", "HTTPS HTTP", "HTTP HTTP", "TCP:30180"),
        ("https", "HTTPS HTTPS", "TCP TCP", "SSL:30180"),
    ] {
        let site = Site::new().await;
        let mut service =
            classic(1, &[("backend-protocol", backend), ("ssl-cert", CERTIFICATE), ("ssl-ports", "secure,8443")]);
        service.ports.extend([tcp(443, 30_443), tcp(8443, 30_444)]);
        service.ports[1].name = Some("secure".into());
        site.ensure(&mut service).await;
        let built = site.classic();
        let protocols =
            |port| format!("{} {}", built.listeners[&port]["Protocol"], built.listeners[&port]["InstanceProtocol"]);
        assert_eq!([80, 443, 8443].map(|port| protocols(port).replace('"', "")), [without, with_tls, with_tls]);
        assert_eq!(built.listeners[&443]["SSLCertificateId"], CERTIFICATE);
        assert_eq!(built.check["Target"], check);
    }
}

#[tokio::test(start_paused = true)]
async fn policies_are_set_once_and_follow_the_ports() {
    let mut site = Site::new().await;
    let mut service =
        classic(1, &[("ssl-cert", CERTIFICATE), ("ssl-negotiation-policy", "Modern"), ("proxy-protocol", "*")]);
    site.ensure(&mut service).await;
    service.ports[0].node_port = Some(31_000);
    site.ensure(&mut service).await;
    let built = site.classic();
    assert_eq!(json!(built.listener_policies), json!({"80": ["k8s-SSLNegotiationPolicy-Modern"]}));
    assert_eq!(json!(built.backend_policies), json!({"31000": ["k8s-proxyprotocol-enabled"]}));
    let contents = built
        .policies
        .values()
        .map(|policy| json!([policy["PolicyTypeName"], policy["PolicyAttributeDescriptions"][0]]));
    let expected = json!([
        ["SSLNegotiationPolicyType", {"AttributeName": "Reference-Security-Policy", "AttributeValue": "Modern"}],
        ["ProxyProtocolPolicyType", {"AttributeName": "ProxyProtocol", "AttributeValue": "true"}],
    ]);
    assert_eq!(json!(contents.collect::<Vec<_>>()), expected);
    site.restart();
    assert_eq!(site.ensure(&mut service).await.writes, NOTHING);

    annotate(&mut service, "proxy-protocol", "");
    annotate(&mut service, "ssl-negotiation-policy", "");
    assert_eq!(site.ensure(&mut service).await.writes, ["SetLoadBalancerPoliciesForBackendServer"]);
    assert_eq!((site.classic().backend_policies.len(), site.classic().listener_policies.len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn attributes_are_set_and_reset() {
    let annotations = [
        ("cross-zone-load-balancing-enabled", "True"),
        ("access-log-enabled", "true"),
        ("access-log-s3-bucket-name", "logs"),
        ("access-log-s3-bucket-prefix", "a&b <c>"),
        ("access-log-emit-interval", "5"),
        ("connection-draining-enabled", "1"),
        ("connection-draining-timeout", "45"),
        ("connection-idle-timeout", " 120 "),
    ];
    let mut site = Site::new().await;
    site.ensure(&mut classic(1, &annotations)).await;
    let expected = json!({
        "CrossZoneLoadBalancing": {"Enabled": "true"},
        "AccessLog": {"Enabled": "true", "S3BucketName": "logs", "S3BucketPrefix": "a&b <c>", "EmitInterval": "5"},
        "ConnectionDraining": {"Enabled": "true", "Timeout": "45"},
        "ConnectionSettings": {"IdleTimeout": "120"},
    });
    assert_eq!(site.classic().attributes, expected);
    site.restart();
    assert_eq!(site.ensure(&mut classic(1, &annotations)).await.writes, NOTHING);

    assert_eq!(site.ensure(&mut classic(1, &[])).await.writes, ["ModifyLoadBalancerAttributes"]);
    let now = site.classic().attributes;
    assert_eq!(
        ["CrossZoneLoadBalancing", "AccessLog", "ConnectionDraining"].map(|name| &now[name]["Enabled"]),
        ["false"; 3]
    );
    assert_eq!(now["ConnectionSettings"]["IdleTimeout"], "60");
}

#[tokio::test(start_paused = true)]
async fn the_check_follows_the_traffic_policy_then_the_config_and_annotations_beat_both() {
    let own_probe =
        "ClusterServiceSharedLoadBalancerHealthProbePort = 9000\nClusterServiceSharedLoadBalancerHealthProbePath = /up";
    let (site, mut service) = (Site::with(&format!("{SHARED}\n{own_probe}")).await, classic(1, &[]));
    site.ensure(&mut service).await;
    assert_eq!(site.classic().check["Target"], "HTTP:9000/up");
    service.health_check_port = Some(32_000);
    site.ensure(&mut service).await;
    assert_eq!(site.classic().check["Target"], "HTTP:32000/healthz");
    let settings = [("protocol", "https"), ("port", "8443"), ("path", "/ready"), ("interval", "20"), ("timeout", "7")];
    for (name, value) in settings.into_iter().chain([("healthy-threshold", "3"), ("unhealthy-threshold", "4")]) {
        annotate(&mut service, &format!("healthcheck-{name}"), value);
    }
    site.ensure(&mut service).await;
    let check = json!({"Target": "HTTPS:8443/ready", "Interval": "20", "Timeout": "7", "HealthyThreshold": "3", "UnhealthyThreshold": "4"});
    assert_eq!(site.classic().check, check);
}

#[tokio::test(start_paused = true)]
async fn tags_are_added_later_and_never_removed() {
    let site = Site::new().await;
    site.ensure(&mut classic(1, &[("additional-resource-tags", "team=web=x, flag")])).await;
    assert_eq!(site.cloud.account().groups[&site.classic().groups[0]].tags["team"], "web");
    let synced =
        site.ensure(&mut classic(1, &[("additional-resource-tags", "cost=7,kubernetes.io/service-name=x")])).await;
    assert_eq!(synced.writes, ["AddTags"]);
    let tags = site.classic().tags;
    assert_eq!(
        ["team", "flag", "cost", "kubernetes.io/service-name"].map(|key| &tags[key]),
        ["web", "", "7", "default/web-1"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_listener_whose_successor_is_refused_is_put_back() {
    let site = Site::new().await;
    site.ensure(&mut classic(1, &[("ssl-cert", CERTIFICATE)])).await;
    let mut service = classic(1, &[("ssl-cert", &format!("{CERTIFICATE}-missing"))]);
    let failure = site.sync(&mut service, Goal::Present).await.failure.unwrap();
    assert!(failure.ends_with("Fix: check the annotation ssl-cert"), "{failure}");
    assert_eq!(site.classic().listeners[&80]["SSLCertificateId"], CERTIFICATE);
    let again = site.sync(&mut service, Goal::Present).await;
    assert_eq!((again.writes.len(), again.failure), (0, Some(failure)));
}
