//! What each annotation gives a network load balancer. A number is that of a known fault of the stock controller.

use mooring_cloud::load_balancer::{Goal, Ingress, Port, Protocol};
use serde_json::{Value, json};

use crate::site::*;

fn check(site: &Site) -> Value {
    let settings = site.target_group().settings;
    let fields = ["HealthCheckProtocol", "HealthCheckPort", "HealthCheckPath", "HealthCheckIntervalSeconds"];
    fields
        .iter()
        .chain(&["HealthyThresholdCount", "UnhealthyThresholdCount"])
        .map(|&name| settings[name].clone())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_plain_service_gets_the_stock_controller_s_names_tags_and_rules() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    let synced = site.ensure(&mut service).await;
    let (built, group) = (site.network(), site.target_group());
    assert_eq!(synced.report.ingress, Some(Ingress::Hostname(built.dns_name.clone())));
    let tags = json!({"kubernetes.io/cluster/lab": "owned", "kubernetes.io/service-name": "default/web-1"});
    assert_eq!(json!([built.tags, group.tags]), json!([tags, tags]));
    assert_eq!((built.subnets(), built.groups.len()), (vec!["subnet-public-a", "subnet-public-b"], 0));
    assert_eq!(["Port", "Protocol", "TargetType"].map(|name| &group.settings[name]), ["30180", "TCP", "instance"]);
    assert_eq!(check(&site), json!(["TCP", "traffic-port", null, "30", "3", "3"]));
    assert_eq!(site.node_rules(), ["icmp 3-4 from 0.0.0.0/0 mtu", "tcp 30180 from 0.0.0.0/0 client=L"]);
    assert_eq!((site.flows(&service), service.annotations.len(), synced.reasons().len()), (2, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_check_follows_the_traffic_policy_and_the_shared_probe_beats_annotations() {
    let (site, mut service) = (Site::with(SHARED).await, network(1, &[("healthcheck-path", "/ready")]));
    assert!(site.ensure(&mut service).await.warning().contains("healthcheck-path"));
    assert_eq!(check(&site), json!(["HTTP", "10256", "/healthz", "30", "3", "3"]));
    service.health_check_port = Some(32_000);
    site.ensure(&mut service).await;
    assert_eq!(check(&site), json!(["HTTP", "32000", "/ready", "10", "2", "2"]));
    let health = ["tcp 32000 from 10.0.0.0/24 health=L", "tcp 32000 from 10.0.1.0/24 health=L"];
    assert_eq!(site.node_rules()[2..], health);
}

#[tokio::test(start_paused = true)]
async fn attributes_are_set_and_a_target_group_s_are_never_reset() {
    let site = Site::new().await;
    let annotations = [
        ("cross-zone-load-balancing-enabled", "true"),
        ("access-log-enabled", "true"),
        ("access-log-s3-bucket-name", "logs"),
        ("access-log-s3-bucket-prefix", "web"),
        ("target-group-attributes", "preserve_client_ip.enabled=false, proxy_protocol_v2.enabled=true"),
    ];
    site.ensure(&mut network(1, &annotations)).await;
    let keys = [
        "load_balancing.cross_zone.enabled",
        "access_logs.s3.enabled",
        "access_logs.s3.bucket",
        "access_logs.s3.prefix",
    ];
    assert_eq!(keys.map(|key| site.network().attributes[key].clone()), ["true", "true", "logs", "web"]);
    assert_eq!(site.ensure(&mut network(1, &[])).await.writes, ["ModifyLoadBalancerAttributes"]);
    assert_eq!(keys.map(|key| site.network().attributes[key].clone())[..2], ["false", "false"]);
    let expected = json!({"preserve_client_ip.enabled": "false", "proxy_protocol_v2.enabled": "true"});
    assert_eq!(json!(site.target_group().attributes), expected);
}

#[tokio::test(start_paused = true)]
async fn a_new_node_port_gets_a_full_target_group_before_the_listener_is_switched() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    service.ports[0].node_port = Some(31_000);
    let mut writes = site.ensure(&mut service).await.writes;
    writes.retain(|action| !action.contains("SecurityGroup"));
    assert_eq!(writes, ["CreateTargetGroup", "RegisterTargets", "ModifyListener", "DeleteTargetGroup"]);
    assert_eq!(site.node_rules()[1..], ["tcp 31000 from 0.0.0.0/0 client=L"]);
}

#[tokio::test(start_paused = true)]
async fn a_target_group_under_another_name_is_kept_and_then_deleted() {
    let (mut site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    site.cloud.edit_account(|account| {
        account.target_groups.values_mut().for_each(|group| group.settings["TargetGroupName"] = "k8s-tg-old".into());
    });
    site.restart();
    assert_eq!(site.ensure(&mut service).await.writes, NOTHING);
    site.delete(&mut service).await;
    assert!(site.cloud.account().target_groups.is_empty());
}

#[tokio::test(start_paused = true)]
async fn fault_11_tls_is_added_to_a_port_and_changed_in_place() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    let other = format!("{CERTIFICATE}-2");
    for (name, value, expected) in [
        ("ssl-cert", CERTIFICATE, json!(["TLS", CERTIFICATE, "ELBSecurityPolicy-2016-08"])),
        ("ssl-negotiation-policy", "Modern", json!(["TLS", CERTIFICATE, "Modern"])),
        ("ssl-cert", &other, json!(["TLS", other, "Modern"])),
        ("ssl-cert", "", json!(["TCP", null, null])),
    ] {
        annotate(&mut service, name, value);
        assert_eq!(site.ensure(&mut service).await.writes, ["ModifyListener"]);
        let listener = &site.network().listeners[&80];
        assert_eq!(
            json!([listener["Protocol"], listener["Certificates"][0]["CertificateArn"], listener["SslPolicy"]]),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_managed_group_gets_tcp_for_a_tls_port_and_udp_never_gets_tls() {
    let site = Site::with(MANAGED).await;
    let mut service = network(1, &[("ssl-cert", CERTIFICATE), ("backend-protocol", "ssl")]);
    service.ports.push(Port::new(Protocol::Udp, 53, Some(30_053)));
    site.ensure(&mut service).await;
    let built = site.network();
    assert_eq!([80, 53].map(|port| &built.listeners[&port]["Protocol"]), ["TLS", "UDP"]);
    assert_eq!(
        site.rules(&built.groups[0]),
        ["icmp 3-4 from 0.0.0.0/0", "tcp 80 from 0.0.0.0/0", "udp 53 from 0.0.0.0/0"]
    );
    let group = &site.cloud.account().groups[&built.groups[0]];
    assert_eq!(group.description, "[k8s] Managed SecurityGroup for LoadBalancer");
    assert_eq!(site.flows(&service), 4);
}

#[tokio::test(start_paused = true)]
async fn one_that_was_made_without_a_group_stays_so() {
    let (mut site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    site.restart_with(|config| config + MANAGED);
    assert_eq!(site.ensure(&mut service).await.writes, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn fault_14_new_tags_reach_it_and_its_target_groups() {
    let mut site = Site::new().await;
    site.ensure(&mut network(1, &[])).await;
    site.restart();
    site.ensure(&mut network(1, &[("additional-resource-tags", "team=web")])).await;
    assert_eq!([&site.network().tags["team"], &site.target_group().tags["team"]], ["web", "web"]);
}

#[tokio::test(start_paused = true)]
async fn fault_15_the_timeout_and_each_threshold_are_applied_alone() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    site.ensure(&mut service).await;
    for (name, field) in [
        ("healthcheck-timeout", "HealthCheckTimeoutSeconds"),
        ("healthcheck-unhealthy-threshold", "UnhealthyThresholdCount"),
        ("healthcheck-healthy-threshold", "HealthyThresholdCount"),
    ] {
        annotate(&mut service, name, "7");
        assert_eq!(site.ensure(&mut service).await.writes, ["ModifyTargetGroup"]);
        assert_eq!(site.target_group().settings[field], "7");
    }
}

#[tokio::test(start_paused = true)]
async fn fault_17_one_port_takes_tcp_and_udp() {
    let (site, mut service) = (Site::new().await, network(1, &[]));
    service.ports.push(Port::new(Protocol::Udp, 80, Some(30_180)));
    site.ensure(&mut service).await;
    assert_eq!([&site.network().listeners[&80]["Protocol"], &site.target_group().settings["Protocol"]], ["TCP_UDP"; 2]);
    assert!(site.node_rules().contains(&"udp 30180 from 0.0.0.0/0 client=L".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn fault_18_a_stopped_instance_holds_up_no_other_and_is_registered_once_it_runs() {
    let (mut site, mut service) = (Site::new().await, network(1, &[]));
    site.join(&instance(3)).await;
    site.ensure(&mut classic(2, &[])).await;
    // It stops after it was last read.
    site.cloud.put_instance(&mooring_lab::aws::Instance { state: "stopped", ..instance(2) });
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert_eq!(site.sync(&mut service, Goal::Present).await.failure, None);
    assert_eq!(site.targets(), [instance(1).id, instance(3).id]);
    site.cloud.put_instance(&instance(2));
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    assert_eq!(site.ensure(&mut service).await.writes, ["RegisterTargets"]);
}
