//! What one Service asks for: its annotations over its class over the config.

pub(crate) mod annotations;

use std::net::IpAddr;

use ipnet::IpNet;
use mooring_cloud::load_balancer::{Ingress, Notice, Service};
use mooring_core::{Labels, parse_ip, parse_range};

use crate::config::{self, Config, METHODS, Placement, RETRIES, SECONDS, Timing};
use crate::model::{Listener, socket};
use crate::names::Names;
use annotations::Annotations;
pub(crate) use annotations::{ADDRESS_ANNOTATION, CONSENT_ANNOTATION, ID_ANNOTATION, INTERNAL_ANNOTATION};

/// Octavia's limit, of 24 days in milliseconds.
const TIMEOUTS: std::ops::RangeInclusive<i64> = 0..=2_073_600_000;

pub(crate) struct Wanted<'a> {
    pub service: &'a Service,
    pub config: &'a Config,
    pub names: Names,
    /// The load balancer that the Service's annotation names.
    pub id: Option<String>,
    /// The Service may take over a load balancer that was made for one with another UID.
    pub has_consent: bool,
    /// The load balancer is created with no parts. Octavia leaks its port if it refuses one of them in that call.
    pub creates_bare: bool,
    pub placement: Placement,
    pub vip_port: Option<String>,
    /// `None` if the annotation cannot be read. Guessing could put a private Service on the internet.
    pub internal: Option<bool>,
    pub requested_ip: Option<IpAddr>,
    /// The addresses that the Service has been given before.
    pub published: Vec<IpAddr>,
    pub keep_floating_ip: bool,
    pub source_ranges: Vec<IpNet>,
    pub method: Option<&'static str>,
    pub node_selector: NodeSelector,
    /// `None` without monitors.
    pub timing: Option<Timing>,
    pub connection_limit: i64,
    /// Client data, member connect, member data and TCP inspect.
    pub timeouts: [i64; 4],
    /// The pools' protocol under the PROXY protocol.
    pub proxy: Option<&'static str>,
    pub forwarded_for: bool,
    pub flavor: Option<String>,
    pub zone: Option<String>,
    pub hostname: Option<String>,
    pub warnings: Vec<Notice>,
    /// Why nothing may be built or changed. It does not stand in the way of deletion.
    pub refusal: Option<Notice>,
}

impl<'a> Wanted<'a> {
    pub fn read(service: &'a Service, config: &'a Config) -> Self {
        let mut annotations = Annotations::new(&service.annotations);
        let mut refusals = Vec::from_iter(tls_refusal(&annotations, config));
        let internal = match annotations.flag(INTERNAL_ANNOTATION) {
            _ if config.internal => Some(true),
            None if annotations.text(INTERNAL_ANNOTATION).is_none() => Some(false),
            flag => flag,
        };
        if config.internal && annotations.raw(INTERNAL_ANNOTATION) == Some("false") {
            annotations.remark_as_idle(&[INTERNAL_ANNOTATION], "while internal-lb is on");
        }
        if internal == Some(true) {
            annotations.remark_as_idle(&["floating-"], "on an internal load balancer");
        }
        if annotations.text("port-id").is_some() {
            annotations.remark_as_idle(&["network-id"], "beside port-id");
        }
        let placement = placement(&annotations, config, internal).map_err(|refusal| refusals.push(refusal));
        let requested_ip = service.requested_ip.as_deref().and_then(|text| {
            let refusal =
                || Notice::failure(format!("loadBalancerIP {text:?} is not an address"), "correct or remove it");
            parse_ip(text).ok_or_else(|| refusals.push(refusal())).ok()
        });
        let source_ranges = source_ranges(service).map_err(|refusal| refusals.push(refusal));
        let (proxy, forwarded_for) = (proxy(&mut annotations), annotations.flag("x-forwarded-for") == Some(true));
        if proxy.is_some() && forwarded_for {
            refusals.push(Notice::failure("proxy-protocol and x-forwarded-for are both on", "remove one of the two"));
        }
        let in_status = service.ingress.iter().filter_map(|ingress| match ingress {
            Ingress::Ip { ip, .. } => Some(*ip),
            Ingress::Hostname(_) => None,
        });
        let or_key = |name, key: &Option<String>| match annotations.raw(name) {
            Some(_) => annotations.text(name),
            None => key.clone(),
        };
        let (flavor, zone) = (or_key("flavor-id", &config.flavor), or_key("availability-zone", &config.zone));
        Self {
            service,
            config,
            names: Names::of(service),
            id: annotations.text(ID_ANNOTATION).map(|id| id.to_ascii_lowercase()),
            has_consent: annotations.raw(CONSENT_ANNOTATION) == Some(&*service.uid),
            creates_bare: config.serial,
            placement: placement.unwrap_or_default(),
            vip_port: annotations.text("port-id").map(|id| id.to_ascii_lowercase()),
            internal,
            requested_ip,
            published: in_status.chain(annotations.raw(ADDRESS_ANNOTATION).and_then(parse_ip)).collect(),
            // A value that cannot be read keeps the address, since losing it cannot be undone.
            keep_floating_ip: annotations
                .flag("keep-floatingip")
                .unwrap_or(annotations.text("keep-floatingip").is_some()),
            source_ranges: source_ranges.unwrap_or_default(),
            method: method(&mut annotations).or(config.method),
            node_selector: NodeSelector::parse(annotations.raw("node-selector").unwrap_or(&config.node_selector)),
            timing: timing(&mut annotations, service, config),
            connection_limit: annotations.number("connection-limit", -1..=i32::MAX.into()).unwrap_or(-1),
            timeouts: [
                ("timeout-client-data", 50_000),
                ("timeout-member-connect", 5_000),
                ("timeout-member-data", 50_000),
                ("timeout-tcp-inspect", 0),
            ]
            .map(|(name, default)| annotations.number(name, TIMEOUTS).unwrap_or(default)),
            proxy,
            forwarded_for,
            flavor,
            zone,
            hostname: annotations.text("hostname"),
            warnings: annotations.warnings,
            refusal: refusals.into_iter().next(),
        }
    }

    /// Whether a listener of the Service's load balancer bears the Service's tag or name.
    pub fn has_marked(&self, listener: &Listener) -> bool {
        listener.tags().contains(&self.names.balancer) || self.names.is_child("listener", &listener.name)
    }

    /// Whether it is marked, or is nobody's and stands on one of the Service's ports.
    pub fn may_change(&self, listener: &Listener) -> bool {
        let is_wanted =
            || self.service.ports.iter().any(|port| socket(port.protocol.name(), port.port) == listener.socket());
        self.has_marked(listener) || (listener.tags().is_empty() && is_wanted())
    }

    /// The subnets that members may be meant to lie on, the strongest claim first.
    pub fn named_subnets(&self) -> impl Iterator<Item = &str> {
        [&self.placement.member_subnet, &self.config.placement.subnet, &self.placement.subnet]
            .into_iter()
            .filter_map(Option::as_deref)
    }
}

fn tls_refusal(annotations: &Annotations<'_>, config: &Config) -> Option<Notice> {
    let reference = annotations.raw("default-tls-container-ref");
    reference.map_or(config.terminates_tls, |reference| !reference.is_empty()).then(|| {
        Notice::new(
            Notice::UNSUPPORTED,
            "Mooring does not support TLS termination (default-tls-container-ref), and leaves this load balancer as it is",
            "end TLS inside the cluster, or let the stock controller run the service controller",
        )
    })
}

fn placement(annotations: &Annotations<'_>, config: &Config, internal: Option<bool>) -> Result<Placement, Notice> {
    let own = Placement::read(|key| annotations.text(key))
        .map_err(|fix| Notice::failure("The pattern of the annotation floating-subnet is not valid", fix))?;
    let class = match annotations.text("class") {
        None => &Placement::default(),
        Some(name) => config.classes.get(&name).ok_or_else(|| {
            let known = config.classes.keys().map(String::as_str).collect::<Vec<_>>();
            let fix = match known.as_slice() {
                [] => "add a [LoadBalancerClass] section of that name to the cloud config".to_owned(),
                _ => format!("use one of: {}", known.join(", ")),
            };
            Notice::failure(format!("The cloud config has no load balancer class {name:?}"), fix)
        })?,
    };
    fn first<T: Clone>(layers: [&Placement; 3], field: impl Fn(&Placement) -> &Option<T>) -> Option<T> {
        layers.into_iter().find_map(|layer| field(layer).clone())
    }
    // A class describes a way out to the world, so it has the last word on all that serves one.
    let (own_first, class_first) = ([&own, class, &config.placement], [class, &own, &config.placement]);
    let vip = if internal == Some(true) { own_first } else { class_first };
    Ok(Placement {
        subnet: first(vip, |layer| &layer.subnet),
        network: first(vip, |layer| &layer.network),
        member_subnet: first(own_first, |layer| &layer.member_subnet),
        floating_network: first(class_first, |layer| &layer.floating_network),
        floating_subnets: first(class_first, |layer| &layer.floating_subnets),
    })
}

fn source_ranges(service: &Service) -> Result<Vec<IpNet>, Notice> {
    let parse = |text: &String| {
        let refusal =
            || Notice::failure(format!("The source range {text:?} is not a CIDR"), "write it as 192.0.2.0/24");
        parse_range(text).map(|range| range.trunc()).ok_or_else(refusal)
    };
    let mut ranges = service.source_ranges.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    ranges.sort_unstable();
    ranges.dedup();
    Ok(ranges)
}

fn proxy(annotations: &mut Annotations<'_>) -> Option<&'static str> {
    let read = |text: &str| match text {
        "true" | "v1" => Some(Some("PROXY")),
        "v2" => Some(Some("PROXYV2")),
        "false" => Some(None),
        _ => None,
    };
    annotations.parsed("proxy-protocol", "v1, v2, true or false", read).flatten()
}

fn method(annotations: &mut Annotations<'_>) -> Option<&'static str> {
    let typed = annotations.text("lb-method")?;
    let method = config::method(&typed);
    if method.is_none() {
        let (problem, fix) =
            (format!("The lb-method {typed:?} is not known"), format!("write one of {}", METHODS.join(", ")));
        annotations.warnings.push(Notice::new("LoadBalancerLbMethodUnknown", problem, fix));
    }
    method
}

fn timing(annotations: &mut Annotations<'_>, service: &Service, config: &Config) -> Option<Timing> {
    let timing = Timing {
        delay: annotations.number("health-monitor-delay", SECONDS).unwrap_or(config.timing.delay),
        timeout: annotations.number("health-monitor-timeout", SECONDS).unwrap_or(config.timing.timeout),
        max_retries: annotations.number("health-monitor-max-retries", RETRIES).unwrap_or(config.timing.max_retries),
        max_retries_down: annotations
            .number("health-monitor-max-retries-down", RETRIES)
            .unwrap_or(config.timing.max_retries_down),
    };
    let is_local = service.health_check_port.is_some();
    let is_on = annotations.flag("enable-health-monitor").or(config.monitors).unwrap_or(is_local);
    if is_local && !is_on {
        annotations.warnings.push(Notice::new(
            "LoadBalancerMonitorMissing",
            "externalTrafficPolicy is Local and monitors are turned off, so Nodes without a pod get traffic and drop it",
            "set the annotation loadbalancer.openstack.org/enable-health-monitor to true",
        ));
    }
    if !is_on {
        annotations.remark_as_idle(&["health-monitor-"], "while enable-health-monitor is off");
    }
    is_on.then_some(timing)
}

/// Labels that a member's Node must all have. An empty value stands for any.
pub(crate) struct NodeSelector(Vec<(String, String)>);

impl NodeSelector {
    fn parse(text: &str) -> Self {
        let term = |item: &str| {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            (key.trim().to_owned(), value.trim().to_owned())
        };
        Self(mooring_input::split_list(text).map(term).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &dyn Labels) -> bool {
        self.0.iter().all(|(key, wanted)| labels.get(key).is_some_and(|value| wanted.is_empty() || value == wanted))
    }
}
