//! The listeners that a Service calls for, each with its pool, members and monitor.

use std::collections::BTreeMap;

use ipnet::IpNet;
use mooring_cloud::load_balancer::{Notice, Port, Protocol};
use mooring_core::Family;

use crate::members::{Membership, Target};
use crate::model::{
    Features, Listener, ListenerSettings, Member, Monitor, MonitorSettings, Persistence, Pool, Timing, socket,
};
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
    pub fn new(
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
        if features.is_ovn && wanted.certificate.is_some() {
            let fix = "set the annotation default-tls-container-ref to an empty value, and end TLS inside the cluster";
            return Err(Notice::failure("The ovn provider cannot terminate TLS", fix));
        }
        warnings.extend(missing_features(wanted, features));
        for port in &wanted.service.ports {
            warnings.extend(port_warnings(wanted, features, port));
        }
        if wanted.service.dual_stack || family != wanted.service.family {
            let problem = format!("A load balancer has one family, so this one serves only {family}");
            warnings.push(Notice::new(SETTING_IGNORED, problem, "use one Service for each family"));
        }
        let sources = wanted.source_ranges.for_family(family)?;
        let mut blueprint = Self { listeners: Vec::new(), sources, features };
        let listener = |(index, port)| blueprint.listener(wanted, index, port, &membership.targets);
        blueprint.listeners = wanted.service.ports.iter().enumerate().map(listener).collect();
        Ok(blueprint)
    }

    fn listener(&self, wanted: &Wanted<'_>, index: usize, port: &Port, targets: &[Target]) -> Listener {
        let certificate = wanted.certificate.clone().filter(|_| port.protocol == Protocol::Tcp);
        let is_http = certificate.is_some() || (wanted.forwarded_for && port.protocol == Protocol::Tcp);
        let protocol = if is_http { "HTTP" } else { port.protocol.name() };
        let headers = wanted.forwarded_for.then(|| (FORWARDED_FOR.to_owned(), "true".to_owned()));
        let timeouts = self.features.timeouts.then_some(wanted.timeouts);
        Listener {
            name: wanted.names.child("listener", index),
            protocol: if certificate.is_some() { "TERMINATED_HTTPS" } else { protocol }.to_owned(),
            protocol_port: port.port,
            settings: ListenerSettings {
                connection_limit: Some(wanted.connection_limit),
                timeout_client_data: timeouts.map(|timeouts| timeouts.client_data),
                timeout_member_connect: timeouts.map(|timeouts| timeouts.member_connect),
                timeout_member_data: timeouts.map(|timeouts| timeouts.member_data),
                timeout_tcp_inspect: timeouts.map(|timeouts| timeouts.tcp_inspect),
                insert_headers: is_http.then(|| BTreeMap::from_iter(headers)),
                default_tls_container_ref: certificate,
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
        let timing = wanted.timing.filter(|_| can_monitor(self.features, port));
        let method = match self.features.is_ovn {
            true => wanted.method.filter(|method| OVN_METHODS.contains(method)).unwrap_or(OVN_METHODS[0]),
            false => wanted.method.unwrap_or("ROUND_ROBIN"),
        };
        Pool {
            name: wanted.names.child("pool", index),
            protocol: wanted.proxy.filter(|_| port.protocol == Protocol::Tcp).unwrap_or(protocol).to_owned(),
            lb_algorithm: method.to_owned(),
            session_persistence: wanted.service.client_affinity.then(|| Persistence { kind: SOURCE_IP.to_owned() }),
            healthmonitor: timing
                .map(|timing| monitor(wanted.names.child("monitor", index), port, timing, monitor_port)),
            members: targets.iter().filter_map(|target| member(wanted, target, port, monitor_port)).collect(),
            ..Pool::default()
        }
    }
}

fn can_monitor(features: Features, port: &Port) -> bool {
    !(features.is_ovn && port.protocol == Protocol::Sctp)
}

/// With a `monitor_port`, it asks kube-proxy there whether the Node has a pod of the Service.
fn monitor(name: String, port: &Port, timing: Timing, monitor_port: Option<u16>) -> Monitor {
    let mut settings = MonitorSettings { timing, ..MonitorSettings::default() };
    let kind = if monitor_port.is_some() {
        settings.http_method = Some("GET".to_owned());
        settings.url_path = Some("/healthz".to_owned());
        settings.expected_codes = Some("200".to_owned());
        "HTTP"
    } else if port.protocol == Protocol::Udp {
        "UDP-CONNECT"
    } else {
        port.protocol.name()
    };
    Monitor { name, kind: kind.to_owned(), settings, ..Monitor::default() }
}

/// `None` if the port has no node port.
fn member(wanted: &Wanted<'_>, target: &Target, port: &Port, monitor_port: Option<u16>) -> Option<Member> {
    let Target { node, ip, subnet, .. } = target;
    let node_port = port.node_port?;
    Some(Member {
        name: if wanted.config.serial { cut(format!("member_{node}_{ip}_{node_port}")) } else { node.clone() },
        address: ip.to_string(),
        protocol_port: node_port,
        subnet_id: subnet.clone(),
        monitor_port,
        ..Member::default()
    })
}

/// What the Service asks for that the provider, or this version of Octavia, does not have.
fn missing_features(wanted: &Wanted<'_>, features: Features) -> Vec<Notice> {
    let subject = if features.is_ovn { "The ovn provider" } else { "This version of Octavia" };
    let lacks = |reason, what: &str, fix: &str| Notice::new(reason, format!("{subject} has no {what}"), fix);
    let mut notices = Vec::new();
    let group_filters_clients = features.is_ovn && wanted.config.manage_security_groups;
    if wanted.source_ranges.are_set() && !features.source_ranges && !group_filters_clients {
        let fix = if features.is_ovn { "set manage-security-groups = true" } else { "filter clients by other means" };
        notices.push(lacks("LoadBalancerSourceRangesIgnored", "source ranges, so every client may connect", fix));
    }
    if wanted.zone.is_some() && !features.zones {
        notices.push(lacks("LoadBalancerAvailabilityZonesIgnored", "availability zones", "remove availability-zone"));
    }
    if wanted.flavor.is_some() && !features.flavors {
        notices.push(lacks(SETTING_IGNORED, "flavors", "remove flavor-id"));
    }
    let has_timeouts =
        wanted.service.annotations.keys().any(|key| key.starts_with("loadbalancer.openstack.org/timeout-"));
    if has_timeouts && !features.timeouts {
        notices.push(lacks(SETTING_IGNORED, "timeouts", "remove the timeout annotations"));
    }
    if features.is_ovn && wanted.connection_limit >= 0 {
        notices.push(lacks(SETTING_IGNORED, "connection limit", "remove connection-limit"));
    }
    if features.is_ovn && wanted.method.is_some_and(|method| !OVN_METHODS.contains(&method)) {
        let what = "method but SOURCE_IP_PORT and SOURCE_IP";
        notices.push(lacks("LoadBalancerLbMethodUnknown", what, "remove lb-method"));
    }
    notices
}

/// What one port has to go without.
fn port_warnings(wanted: &Wanted<'_>, features: Features, port: &Port) -> Vec<Notice> {
    let mut notices = Vec::new();
    let socket = socket(port.protocol.name(), port.port);
    if port.node_port.is_none() {
        let problem = format!("{socket} has no node port, so its pool has no members");
        notices.push(Notice::new("LoadBalancerMemberSkipped", problem, "set allocateLoadBalancerNodePorts to true"));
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
    if port.protocol != Protocol::Tcp && wanted.certificate.is_some() {
        let problem = format!("TLS is terminated only over TCP, so {socket} goes without");
        let fix = "move that port to a Service whose annotation default-tls-container-ref is empty";
        notices.push(Notice::new(SETTING_IGNORED, problem, fix));
    }
    notices
}
