//! The listeners that a Service calls for, each with its pool, members and monitor.

use std::collections::BTreeMap;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use mooring_cloud::load_balancer::{Notice, Port, Protocol};
use mooring_core::Family;

use crate::members::{Membership, Target};
use crate::model::{Features, Listener, ListenerSettings, Member, Monitor, MonitorSettings, Persistence, Pool, socket};
use crate::names::cut;
use crate::wanted::Wanted;

pub(super) const FORWARDED_FOR: &str = "X-Forwarded-For";
pub(super) const SOURCE_IP: &str = "SOURCE_IP";
/// The first is the default, and the only one that older drivers have.
const OVN_METHODS: [&str; 2] = ["SOURCE_IP_PORT", SOURCE_IP];
const SETTING_IGNORED: &str = "LoadBalancerSettingIgnored";

pub(super) struct Blueprint {
    /// In the order of the Service's ports.
    pub listeners: Vec<Listener>,
    /// The clients that may connect. Never empty.
    pub sources: Vec<IpNet>,
    pub features: Features,
}

impl Blueprint {
    /// `family` is that of the load balancer's own address.
    pub fn draw(
        wanted: &Wanted<'_>,
        features: Features,
        family: Family,
        membership: &Membership,
        warnings: &mut Vec<Notice>,
    ) -> Result<Self, Notice> {
        if wanted.service.ports.is_empty() {
            return Err(Notice::failure("The Service has no ports", "add one"));
        }
        if features.is_ovn && (wanted.proxy.is_some() || wanted.forwarded_for) {
            let problem = "The ovn provider can do neither proxy-protocol nor x-forwarded-for";
            return Err(Notice::failure(problem, "remove the annotation: ovn keeps the client's address as it is"));
        }
        warnings.extend(shortfalls(wanted, features, family));
        let mut blueprint = Self { listeners: Vec::new(), sources: sources(wanted, family)?, features };
        let listener = |(index, port)| blueprint.listener(wanted, index, port, &membership.targets);
        blueprint.listeners = wanted.service.ports.iter().enumerate().map(listener).collect();
        Ok(blueprint)
    }

    fn listener(&self, wanted: &Wanted<'_>, index: usize, port: &Port, targets: &[Target]) -> Listener {
        let is_http = wanted.forwarded_for && port.protocol == Protocol::Tcp;
        let protocol = if is_http { "HTTP" } else { port.protocol.name() };
        let [client_data, member_connect, member_data, tcp_inspect] =
            wanted.timeouts.map(|timeout| self.features.timeouts.then_some(timeout));
        Listener {
            name: wanted.names.child("listener", index),
            protocol: protocol.to_owned(),
            protocol_port: port.port,
            settings: ListenerSettings {
                connection_limit: Some(wanted.connection_limit),
                timeout_client_data: client_data,
                timeout_member_connect: member_connect,
                timeout_member_data: member_data,
                timeout_tcp_inspect: tcp_inspect,
                insert_headers: is_http.then(|| BTreeMap::from([(FORWARDED_FOR.to_owned(), "true".to_owned())])),
                allowed_cidrs: self.features.source_ranges.then(|| self.sources.iter().map(IpNet::to_string).collect()),
                tags: self.features.tags.then(|| vec![wanted.names.balancer.clone()]),
            },
            default_pool: Some(self.pool(wanted, index, port, protocol, targets)),
            ..Listener::default()
        }
    }

    fn pool(&self, wanted: &Wanted<'_>, index: usize, port: &Port, protocol: &str, targets: &[Target]) -> Pool {
        let can_ask_kube_proxy =
            !self.features.is_ovn && (port.protocol == Protocol::Tcp || self.features.http_monitors_on_udp);
        let monitor_port = wanted.service.health_check_port.filter(|_| wanted.timing.is_some() && can_ask_kube_proxy);
        let if_http = |text: &str| monitor_port.map(|_| text.to_owned());
        let monitor = |timing| Monitor {
            name: wanted.names.child("monitor", index),
            kind: match port.protocol {
                _ if monitor_port.is_some() => "HTTP",
                Protocol::Udp => "UDP-CONNECT",
                protocol => protocol.name(),
            }
            .to_owned(),
            settings: MonitorSettings {
                timing,
                http_method: if_http("GET"),
                url_path: if_http("/healthz"),
                expected_codes: if_http("200"),
            },
            ..Monitor::default()
        };
        let member = |Target { node, ip, subnet, .. }: &Target| {
            let node_port = port.node_port?;
            Some(Member {
                name: if wanted.config.serial { cut(format!("member_{node}_{ip}_{node_port}")) } else { node.clone() },
                address: ip.to_string(),
                protocol_port: node_port,
                subnet_id: subnet.clone(),
                monitor_port,
                ..Member::default()
            })
        };
        let method = match self.features.is_ovn {
            true => wanted.method.filter(|method| OVN_METHODS.contains(method)).unwrap_or(OVN_METHODS[0]),
            false => wanted.method.unwrap_or("ROUND_ROBIN"),
        };
        Pool {
            name: wanted.names.child("pool", index),
            protocol: wanted.proxy.filter(|_| port.protocol == Protocol::Tcp).unwrap_or(protocol).to_owned(),
            lb_algorithm: method.to_owned(),
            session_persistence: wanted.service.client_affinity.then(|| Persistence { kind: SOURCE_IP.to_owned() }),
            healthmonitor: wanted.timing.filter(|_| can_monitor(self.features, port)).map(monitor),
            members: targets.iter().filter_map(member).collect(),
            ..Pool::default()
        }
    }
}

fn can_monitor(features: Features, port: &Port) -> bool {
    !(features.is_ovn && port.protocol == Protocol::Sctp)
}

fn sources(wanted: &Wanted<'_>, family: Family) -> Result<Vec<IpNet>, Notice> {
    let mut ranges = wanted.source_ranges.clone();
    if ranges.is_empty() {
        ranges = vec![Ipv4Net::default().into(), Ipv6Net::default().into()];
    }
    ranges.retain(|range| Family::of(range.addr()) == family);
    match ranges.is_empty() {
        // To Octavia, no range means every client.
        true => {
            Err(Notice::failure(format!("The load balancer is {family}, and no source range is"), "add one that is"))
        }
        false => Ok(ranges),
    }
}

/// What the Service asks for and will not get.
fn shortfalls(wanted: &Wanted<'_>, features: Features, family: Family) -> Vec<Notice> {
    let service = wanted.service;
    let mut notices = Vec::new();
    let lacking = if features.is_ovn { "The ovn provider has" } else { "This version of Octavia has" };
    let mut lacks = |is_asked: bool, reason, what: &str, fix: &str| {
        notices.extend(is_asked.then(|| Notice::new(reason, format!("{lacking} no {what}"), fix)));
    };
    let group_filters = features.is_ovn && wanted.config.manage_security_groups;
    lacks(
        !wanted.source_ranges.is_empty() && !features.source_ranges && !group_filters,
        "LoadBalancerSourceRangesIgnored",
        "source ranges, so every client may connect",
        if features.is_ovn { "set manage-security-groups = true" } else { "filter clients by other means" },
    );
    let is_zoned = wanted.zone.is_some() && !features.zones;
    lacks(is_zoned, "LoadBalancerAvailabilityZonesIgnored", "availability zones", "remove availability-zone");
    lacks(wanted.flavor.is_some() && !features.flavors, SETTING_IGNORED, "flavors", "remove flavor-id");
    let has_timeouts = service.annotations.keys().any(|key| key.starts_with("loadbalancer.openstack.org/timeout-"));
    lacks(has_timeouts && !features.timeouts, SETTING_IGNORED, "timeouts", "remove the timeout annotations");
    let is_limited = features.is_ovn && wanted.connection_limit >= 0;
    lacks(is_limited, SETTING_IGNORED, "connection limit", "remove connection-limit");
    let has_other_method = features.is_ovn && wanted.method.is_some_and(|method| !OVN_METHODS.contains(&method));
    lacks(
        has_other_method,
        "LoadBalancerLbMethodUnknown",
        "method but SOURCE_IP_PORT and SOURCE_IP",
        "remove lb-method",
    );

    for port in &service.ports {
        let socket = socket(port.protocol.name(), port.port);
        if port.node_port.is_none() {
            let problem = format!("{socket} has no node port, so its pool has no members");
            notices.push(Notice::new(
                "LoadBalancerMemberSkipped",
                problem,
                "set allocateLoadBalancerNodePorts to true",
            ));
        }
        if wanted.timing.is_some() && !can_monitor(features, port) {
            let problem =
                format!("The ovn provider has no monitor for {socket}, so Nodes that do not serve it get traffic too");
            let fix = "serve that port from a Service with externalTrafficPolicy: Cluster and no monitor";
            notices.push(Notice::new("LoadBalancerMonitorMissing", problem, fix));
        }
        if port.protocol != Protocol::Tcp && (wanted.proxy.is_some() || wanted.forwarded_for) {
            let problem = format!("proxy-protocol and x-forwarded-for work only over TCP, so {socket} goes without");
            notices.push(Notice::new(SETTING_IGNORED, problem, "move that port to a Service of its own"));
        }
    }
    if service.dual_stack || family != service.family {
        let problem = format!("A load balancer has one family, so this one serves only {family}");
        notices.push(Notice::new(SETTING_IGNORED, problem, "use one Service for each family"));
    }
    notices
}
