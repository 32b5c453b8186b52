//! Every key and annotation is honoured or warned of, and so is what a provider lacks.

use super::world::read_config;
use super::*;
use crate::keys::{INTERNAL_ANNOTATION, OTHER_ANNOTATIONS, OTHER_KEYS, PLACEMENT_KEYS};

const MANUAL: &str = include_str!("../../../../docs/reference/load-balancers.md");

/// A name, a value, and what then shows in the [`story`].
type Case = (&'static str, &'static str, &'static str);

const BOTH: [Case; 12] = [
    ("subnet-id", "vips", "vip_subnet_id: Some(\"vips\")"),
    ("network-id", "net", "vip_network_id: Some(\"net\")"),
    ("member-subnet-id", "workers", "address: \"10.1.0.1\""),
    ("floating-network-id", "outer", "network: \"outer\""),
    ("floating-subnet-id", "far", "subnets: [\"far\"]"),
    ("floating-subnet", "w*", "subnets: [\"west\"]"),
    ("floating-subnet-tags", "east-tag", "subnets: [\"east\"]"),
    ("lb-method", "SOURCE_IP", "lb_algorithm: \"SOURCE_IP\""),
    ("node-selector", "name=b", "does not match node-selector"),
    ("flavor-id", "big", "flavor_id: Some(\"big\")"),
    ("availability-zone", "north", "availability_zone: Some(\"north\")"),
    ("default-tls-container-ref", "containers/1", "Some(\"containers/1\")"),
];
const KEYS: [Case; 17] = [
    ("enabled", "false", "turned off"),
    ("lb-version", "v1", "only version 2"),
    ("lb-provider", "F5", "provider: \"f5\""),
    ("internal-lb", "true", "Hostname(\"10.2.0."),
    ("create-monitor", "false", "healthmonitor: None"),
    ("monitor-delay", "1m", "delay: 60"),
    ("monitor-timeout", "4s", "timeout: 4"),
    ("monitor-max-retries", "6", "max_retries: 6"),
    ("monitor-max-retries-down", "7", "max_retries_down: 7"),
    ("manage-security-groups", "true", "port_range_min: Some(30080)"),
    ("cascade-delete", "false", "cascade: false"),
    ("enable-ingress-hostname", "false", "proxied: true"),
    ("ingress-hostname-suffix", "example.org", "203.0.113.2.example.org"),
    ("provider-requires-serial-api-calls", "true", "AddMember"),
    ("container-store", "external", ""),
    ("max-shared-lb", "-3", "so 2 is used"),
    ("use-octavia", "false", "always used"),
];
const ANNOTATIONS: [Case; 19] = [
    ("class", "edge", "network: \"edge-net\""),
    ("port-id", "mine", "vip_port_id: Some(\"mine\")"),
    (INTERNAL_ANNOTATION, "true", "Hostname(\"10.2.0."),
    ("keep-floatingip", "true", "1 floating IPs left"),
    ("enable-health-monitor", "false", "healthmonitor: None"),
    ("health-monitor-delay", "60", "delay: 60"),
    ("health-monitor-timeout", "4", "timeout: 4"),
    ("health-monitor-max-retries", "6", "max_retries: 6"),
    ("health-monitor-max-retries-down", "7", "max_retries_down: 7"),
    ("connection-limit", "9", "connection_limit: Some(9)"),
    ("timeout-client-data", "9", "timeout_client_data: Some(9)"),
    ("timeout-member-connect", "9", "timeout_member_connect: Some(9)"),
    ("timeout-member-data", "9", "timeout_member_data: Some(9)"),
    ("timeout-tcp-inspect", "9", "timeout_tcp_inspect: Some(9)"),
    ("proxy-protocol", "v2", "protocol: \"PROXYV2\""),
    ("x-forwarded-for", "true", "are both on"),
    ("hostname", "shop.example.org", "Hostname(\"shop.example.org\")"),
    ("load-balancer-id", "abc", "abc no longer exists"),
    ("load-balancer-address", "192.0.2.1", ""),
];

/// All that is said and written from creation to deletion, with monitors and the PROXY protocol on.
fn story(keys: &str, annotation: Option<(&str, &str)>) -> String {
    let keys = format!(
        "create-monitor = true\nenable-ingress-hostname = true\n{keys}\n[LoadBalancerClass \"edge\"]\nfloating-network-id = edge-net"
    );
    let warnings = match read_config(&format!("[LoadBalancer]\n{keys}")) {
        Ok((Some(_), warnings)) => warnings,
        Ok((None, _)) => return "turned off".into(),
        Err(error) => return error.to_string(),
    };
    let mut world = World::new(&keys);
    world.annotate("proxy-protocol", "true");
    annotation.into_iter().for_each(|(name, value)| world.annotate(name, value));
    let first = world.plan();
    world.settle();
    world.reach(Goal::Absent);
    let left = world.cloud.state.floating_ips.len();
    format!("{warnings:?} {first:?} {:?} {:?} {left} floating IPs left", world.writes, world.service.ingress)
}

#[test]
fn every_key_and_annotation_has_its_effect_and_its_row_in_the_manual() {
    let plain = story("", None);
    let check = |(name, _, expected): Case, story: String| {
        assert!(story.contains(expected), "{name}: {story}");
        // The address is written, not read, and Octavia alone reads certificates.
        assert!(
            ["load-balancer-address", "container-store"].contains(&name) || !plain.contains(expected),
            "{name}: {plain}"
        );
        assert!(MANUAL.contains(&format!("`{name}`")), "{name} is not in the manual");
    };
    for case @ (name, value, _) in BOTH.into_iter().chain(KEYS) {
        check(case, story(&format!("{name} = {value}"), None));
    }
    for case @ (name, value, _) in BOTH.into_iter().chain(ANNOTATIONS) {
        check(case, story("", Some((name, value))));
    }
    let is_among = |cases: &[Case], name: &&str| BOTH.iter().chain(cases).any(|case| case.0 == *name);
    assert!(PLACEMENT_KEYS.iter().chain(&OTHER_KEYS).all(|name| is_among(&KEYS, name)));
    assert!(OTHER_ANNOTATIONS.iter().all(|name| is_among(&ANNOTATIONS, name)));
}

#[test]
fn an_annotation_that_cannot_act_is_warned_of() {
    for (keys, name, value, expected) in [
        ("", "conection-limit", "9", "did you mean connection-limit?"),
        ("", "connection-limit", "many", "a whole number"),
        ("create-monitor = true", "health-monitor-max-retries", "11", "from 1 to 10"),
        ("", "enable-health-monitor", "True", "true or false"),
        ("", "proxy-protocol", "v3", "v1, v2"),
        ("", "lb-method", "FASTEST", "ROUND_ROBIN, "),
        ("", "class", "core", "use one of: edge"),
        ("", "floating-subnet", "~(", "regular expression"),
        ("", "floating-subnet", "nowhere", "No subnet"),
        ("create-monitor = false", "health-monitor-delay", "9", "while enable-health-monitor is off"),
        ("internal-lb = true", "floating-network-id", "outer", "on an internal load balancer"),
        ("internal-lb = true", INTERNAL_ANNOTATION, "false", "while internal-lb is on"),
    ] {
        let mut world = World::new(&format!("{keys}\n[LoadBalancerClass \"edge\"]"));
        world.annotate(name, value);
        world.settle();
        let report = world.plan();
        let said: Vec<_> = report.obstacle.iter().chain(&report.warnings).map(Notice::to_string).collect();
        assert!(said.len() == 1 && said[0].contains(expected), "{name}: {said:?}");
    }
}

#[test]
fn a_bad_key_is_placed_by_its_line() {
    for line in ["monitor-max-retries = 11", "monitor-delay = soon", "internal-lb = perhaps", "floating-subnet = ~("] {
        let error = read_config(&format!("[LoadBalancer]\n\n{line}")).unwrap_err().to_string();
        assert!(error.contains("cloud.conf:3"), "{error}");
    }
    let warnings = read_config("[LoadBalancer]\nsubnet-ib = x").unwrap().1;
    assert!(warnings[0].to_string().contains("subnet-id"), "{warnings:?}");
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let read = |text: &str| format!("{:?}", read_config(text).unwrap());
    let clean = read("[LoadBalancer]\nsubnet-id = abc\ninternal-lb = true\nlb-method = SOURCE_IP\n");
    let untidy =
        "\u{feff}[loadbalancer]\r\n Subnet-ID=\"ABC\" \r\ninternal-lb=True\r\nlb-method=source_ip\r\nflavor-id=\r\n";
    assert_eq!(read(untidy), clean);
}

#[test]
fn an_annotation_beats_the_class_for_members_and_loses_to_it_for_the_way_out() {
    let class = "[LoadBalancerClass \"edge\"]\nsubnet-id = vips\nmember-subnet-id = storage";
    let mut world = World::new(&format!("subnet-id = storage\n{class}"));
    for (name, value) in [("class", "edge"), ("subnet-id", "workers"), ("member-subnet-id", "workers")] {
        world.annotate(name, value);
    }
    world.settle();
    assert_eq!(world.cloud.state.balancers[0].vip_subnet_id.as_deref(), Some("vips"));
    assert_eq!(world.members()[0], "a 10.1.0.1 workers");
}

#[test]
fn ovn_is_sent_only_what_it_takes_and_filters_clients_by_security_group() {
    let mut world = World::new("lb-provider = ovn\nmanage-security-groups = true");
    (world.service.source_ranges, world.service.health_check_port) = (vec!["192.0.2.0/24".into()], Some(31_000));
    world.settle();
    assert_eq!(world.notices(), NOTHING);
    let listener = &world.cloud.state.listeners[0];
    let pool = listener.default_pool.as_ref().unwrap();
    assert_eq!(serde_json::json!(listener.settings), serde_json::json!({"connection_limit": -1, "tags": [NAME]}));
    assert_eq!((&*pool.lb_algorithm, &*pool.healthmonitor.as_ref().unwrap().kind), ("SOURCE_IP_PORT", "TCP"));
    assert_eq!(pool.members[0].monitor_port, None);
    let rules = world.cloud.state.security_groups[0].security_group_rules.iter();
    let rules: Vec<_> =
        rules.map(|rule| (rule.port_range_min.unwrap(), rule.remote_ip_prefix.as_deref().unwrap())).collect();
    assert_eq!(rules, [(30_080, "192.0.2.0/24"), (30_080, "10.2.0.0/24"), (31_000, "10.2.0.0/24")]);
    world.keys = "lb-provider = amphora".into();
    assert_eq!(world.notices(), ["LoadBalancerSourceRangesIgnored"], "the load balancer's own provider counts");
}

#[test]
fn what_ovn_lacks_is_warned_of_or_refused() {
    for (name, value, reason) in [
        ("proxy-protocol", "true", Notice::SYNC_FAILED),
        ("x-forwarded-for", "true", Notice::SYNC_FAILED),
        ("lb-method", "ROUND_ROBIN", "LoadBalancerLbMethodUnknown"),
        ("availability-zone", "north", "LoadBalancerAvailabilityZonesIgnored"),
        ("flavor-id", "big", "LoadBalancerSettingIgnored"),
        ("timeout-client-data", "9", "LoadBalancerSettingIgnored"),
        ("connection-limit", "9", "LoadBalancerSettingIgnored"),
    ] {
        let mut world = World::new("lb-provider = ovn");
        world.annotate(name, value);
        world.settle();
        assert_eq!(world.notices(), [reason], "{name}");
    }
}

#[test]
fn an_old_octavia_is_sent_no_field_that_it_lacks() {
    let mut world = World::new("");
    world.cloud.state.version = Some(Version(0));
    world.service.source_ranges = vec!["192.0.2.0/24".into()];
    world.settle();
    assert_eq!(serde_json::json!(world.cloud.state.listeners[0].settings), serde_json::json!({"connection_limit": -1}));
    assert_eq!(world.notices(), ["LoadBalancerSourceRangesIgnored"]);
    world.reach(Goal::Absent);
    world.assert_cloud_is_empty();
}

#[test]
fn zero_retries_mean_the_default() {
    let timing = |keys: &str| read_config(&format!("[LoadBalancer]\n{keys}")).unwrap().0.unwrap().timing;
    assert_eq!(timing("monitor-max-retries=0\nmonitor-max-retries-down=0"), timing(""));
}

#[test]
fn on_ovn_an_sctp_port_goes_without_a_monitor() {
    let mut world = World::new("lb-provider = ovn");
    world.service.ports.push(port(Protocol::Sctp, 99));
    world.service.health_check_port = Some(31_000);
    world.settle();
    let monitored: Vec<_> = world.cloud.pools().map(|pool| pool.healthmonitor.is_some()).collect();
    assert_eq!(monitored, [true, false]);
    assert_eq!(world.notices(), ["LoadBalancerMonitorMissing"]);
}

#[test]
fn ovn_is_given_the_method_source_ip() {
    let mut world = World::built("lb-provider = ovn\nlb-method = SOURCE_IP");
    assert!(world.cloud.pools().map(|pool| &pool.lb_algorithm).eq(["SOURCE_IP"]));
    assert_eq!(world.notices(), NOTHING);
}
