//! What one Service asks for: its annotations over its class over the config.

use std::net::IpAddr;

use mooring_balance::annotations::Annotations;
use mooring_balance::members::NodeSelector;
use mooring_balance::sources::SourceRanges;
use mooring_balance::status::published_addresses;
use mooring_cloud::load_balancer::{Notice, Service};
use mooring_core::parse_ip;

use crate::config::{self, Config, METHODS, Placement, RETRIES, SECONDS};
use crate::keys::{
    self, ADDRESS_ANNOTATION, ANNOTATION_PREFIX, CONSENT_ANNOTATION, GUEST_ANNOTATION, ID_ANNOTATION,
    INTERNAL_ANNOTATION,
};
use crate::model::{Listener, Timing, socket};
use crate::names::Names;

/// Octavia's limit, of 24 days in milliseconds.
const TIMEOUTS: std::ops::RangeInclusive<i64> = 0..=2_073_600_000;
/// Each costs a few reads in every sync until the Service has left it.
const MOST_HOSTS: usize = 16;

#[derive(Clone)]
pub(crate) struct Wanted<'a> {
    pub service: &'a Service,
    pub config: &'a Config,
    pub names: Names,
    /// The load balancer that the Service's annotation names.
    pub id: Option<String>,
    /// The load balancers on which it has been a guest, and may still have parts.
    pub hosts: Vec<String>,
    /// `id` is one that the Service no longer names, and nothing but its parts there is in question.
    pub is_leaving_former_host: bool,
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
    pub source_ranges: SourceRanges,
    pub method: Option<&'static str>,
    pub node_selector: NodeSelector,
    /// `None` without monitors.
    pub timing: Option<Timing>,
    pub connection_limit: i64,
    pub timeouts: Timeouts,
    /// The pools' protocol under the PROXY protocol.
    pub proxy: Option<&'static str>,
    pub forwarded_for: bool,
    /// With it, TCP ports terminate TLS.
    pub certificate: Option<String>,
    pub flavor: Option<String>,
    pub zone: Option<String>,
    pub hostname: Option<String>,
    pub warnings: Vec<Notice>,
    /// Why nothing may be built or changed. It does not stand in the way of deletion.
    pub refusal: Option<Notice>,
}

/// A listener's timeouts, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub client_data: i64,
    pub member_connect: i64,
    pub member_data: i64,
    pub tcp_inspect: i64,
}

impl<'a> Wanted<'a> {
    pub fn read(service: &'a Service, config: &'a Config) -> Self {
        let mut annotations = Annotations::new(&service.annotations, ANNOTATION_PREFIX);
        annotations.warn_of_unknown(&keys::known_annotations(), keys::suggest_annotation);
        let internal = internal(&mut annotations, config);
        if annotations.text("port-id").is_some() {
            annotations.warn_of_unused("network-id", "beside port-id");
        }
        let proxy = proxy(&mut annotations);
        let forwarded_for = annotations.flag("x-forwarded-for") == Some(true);

        // A refused setting takes its default, since the load balancer must still be found and deleted.
        let placement = placement(&annotations, config, internal);
        let requested_ip = requested_ip(service);
        let source_ranges = SourceRanges::of(service);
        let refusal = (placement.as_ref().err().cloned())
            .or_else(|| requested_ip.as_ref().err().cloned())
            .or_else(|| source_ranges.as_ref().err().cloned())
            .or_else(|| (proxy.is_some() && forwarded_for).then(both_proxy_modes_refusal));

        let annotated_address = annotations.raw(ADDRESS_ANNOTATION).and_then(parse_ip);
        Self {
            service,
            config,
            names: Names::of(service),
            id: annotations.text(ID_ANNOTATION).map(|id| id.to_ascii_lowercase()),
            hosts: hosts(&annotations),
            is_leaving_former_host: false,
            has_consent: annotations.raw(CONSENT_ANNOTATION) == Some(&*service.uid),
            creates_bare: config.serial,
            placement: placement.unwrap_or_default(),
            vip_port: annotations.text("port-id").map(|id| id.to_ascii_lowercase()),
            internal,
            requested_ip: requested_ip.unwrap_or_default(),
            published: published_addresses(service).chain(annotated_address).collect(),
            keep_floating_ip: keeps_floating_ip(&mut annotations),
            source_ranges: source_ranges.unwrap_or_default(),
            method: method(&mut annotations).or(config.method),
            node_selector: NodeSelector::parse(annotations.raw("node-selector").unwrap_or(&config.node_selector)),
            timing: timing(&mut annotations, service, config),
            connection_limit: annotations.number("connection-limit", -1..=i32::MAX.into()).unwrap_or(-1),
            timeouts: timeouts(&mut annotations),
            proxy,
            forwarded_for,
            certificate: annotation_or_key(&annotations, "default-tls-container-ref", &config.certificate),
            flavor: annotation_or_key(&annotations, "flavor-id", &config.flavor),
            zone: annotation_or_key(&annotations, "availability-zone", &config.zone),
            hostname: annotations.text("hostname"),
            warnings: annotations.warnings,
            refusal,
        }
    }

    /// The hosts that the id annotation no longer names.
    pub fn former_hosts(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().map(String::as_str).filter(|&host| Some(host) != self.id.as_deref())
    }

    /// The same Service, for taking its parts off a former host.
    pub fn leaving(&self, host: &str) -> Self {
        Self { id: Some(host.to_owned()), is_leaving_former_host: true, ..self.clone() }
    }

    /// Whether a listener bears the Service's tag or name, and no other Service's tag.
    pub fn has_marked(&self, listener: &Listener) -> bool {
        let is_marked =
            listener.tags().contains(&self.names.balancer) || self.names.is_child("listener", &listener.name);
        is_marked && !self.is_anothers(listener)
    }

    pub fn is_anothers(&self, listener: &Listener) -> bool {
        listener.tags().iter().any(|tag| self.names.is_anothers(tag))
    }

    /// Whether it is marked. For an owner, also if it is nobody's and stands on one of the Service's ports.
    pub fn may_change(&self, listener: &Listener, is_guest: bool) -> bool {
        let is_wanted =
            || self.service.ports.iter().any(|port| socket(port.protocol.name(), port.port) == listener.socket());
        self.has_marked(listener) || (!is_guest && listener.tags().is_empty() && is_wanted())
    }

    /// The subnets that members may be meant to lie on, the strongest claim first.
    pub fn named_subnets(&self) -> impl Iterator<Item = &str> {
        [&self.placement.member_subnet, &self.config.placement.subnet, &self.placement.subnet]
            .into_iter()
            .filter_map(Option::as_deref)
    }
}

fn hosts(annotations: &Annotations<'_>) -> Vec<String> {
    let ids = mooring_input::split_list(annotations.raw(GUEST_ANNOTATION).unwrap_or_default());
    ids.take(MOST_HOSTS).map(str::to_ascii_lowercase).collect()
}

fn internal(annotations: &mut Annotations<'_>, config: &Config) -> Option<bool> {
    let annotated = annotations.flag(INTERNAL_ANNOTATION);
    if config.internal && annotated == Some(false) {
        annotations.warn_of_unused(INTERNAL_ANNOTATION, "while internal-lb is on");
    }
    let is_annotated = annotations.text(INTERNAL_ANNOTATION).is_some();
    let internal = if config.internal || !is_annotated { Some(config.internal) } else { annotated };
    if internal == Some(true) {
        annotations.warn_of_unused("floating-", "on an internal load balancer");
    }
    internal
}

fn both_proxy_modes_refusal() -> Notice {
    Notice::failure("proxy-protocol and x-forwarded-for are both on", "remove one of the two")
}

fn requested_ip(service: &Service) -> Result<Option<IpAddr>, Notice> {
    let Some(text) = &service.requested_ip else { return Ok(None) };
    match parse_ip(text) {
        Some(ip) => Ok(Some(ip)),
        None => Err(Notice::failure(format!("loadBalancerIP {text:?} is not an address"), "correct or remove it")),
    }
}

/// A value that cannot be read keeps the address, since losing it cannot be undone.
fn keeps_floating_ip(annotations: &mut Annotations<'_>) -> bool {
    let is_annotated = annotations.text("keep-floatingip").is_some();
    annotations.flag("keep-floatingip").unwrap_or(is_annotated)
}

/// An empty annotation turns the key off.
fn annotation_or_key(annotations: &Annotations<'_>, name: &str, key: &Option<String>) -> Option<String> {
    if annotations.raw(name).is_some() { annotations.text(name) } else { key.clone() }
}

fn timeouts(annotations: &mut Annotations<'_>) -> Timeouts {
    Timeouts {
        client_data: annotations.number("timeout-client-data", TIMEOUTS).unwrap_or(50_000),
        member_connect: annotations.number("timeout-member-connect", TIMEOUTS).unwrap_or(5_000),
        member_data: annotations.number("timeout-member-data", TIMEOUTS).unwrap_or(50_000),
        tcp_inspect: annotations.number("timeout-tcp-inspect", TIMEOUTS).unwrap_or(0),
    }
}

fn placement(annotations: &Annotations<'_>, config: &Config, internal: Option<bool>) -> Result<Placement, Notice> {
    let own = Placement::read(|key| annotations.text(key))
        .map_err(|fix| Notice::failure("The pattern of the annotation floating-subnet is not valid", fix))?;
    let class = match annotations.text("class") {
        None => &Placement::default(),
        Some(name) => config.classes.get(&name).ok_or_else(|| unknown_class(&name, config))?,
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

fn unknown_class(name: &str, config: &Config) -> Notice {
    let known: Vec<&str> = config.classes.keys().map(String::as_str).collect();
    let fix = match known.as_slice() {
        [] => "add a [LoadBalancerClass] section of that name to the cloud config".to_owned(),
        _ => format!("use one of: {}", known.join(", ")),
    };
    Notice::failure(format!("The cloud config has no load balancer class {name:?}"), fix)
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
        let problem = format!("The lb-method {typed:?} is not known");
        let fix = format!("write one of {}", METHODS.join(", "));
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
        annotations.warn_of_unused("health-monitor-", "while enable-health-monitor is off");
    }
    is_on.then_some(timing)
}
