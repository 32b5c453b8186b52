//! Health checks: the stock controller's defaults, with the annotations laid over them.

use mooring_cloud::load_balancer::{Notice, Service};

use super::reader::Reader;
use crate::config::{Config, HEALTH_PATH, is_health_path};
use crate::model::{ClassicCheck, GroupCheck, TRAFFIC_PORT};

/// A target group's check. The first two fields are part of its name.
pub(super) struct NetworkCheck {
    pub protocol: &'static str,
    pub interval: u16,
    pub rest: GroupCheck,
}

/// Where a check goes.
struct Probe<'a> {
    protocol: &'static str,
    /// `None` for the port that takes the traffic.
    port: Option<u16>,
    path: &'a str,
}

impl<'a> Probe<'a> {
    fn of_node_port(protocol: &'static str) -> Self {
        Self { protocol, port: None, path: "/" }
    }

    fn of_local_policy(service: &Service) -> Option<Self> {
        Some(Self { protocol: "HTTP", port: Some(service.health_check_port?), path: HEALTH_PATH })
    }

    fn of_kube_proxy(config: &'a Config) -> Option<Self> {
        config.shared_probe.as_ref().map(|probe| Self { protocol: "HTTP", port: Some(probe.port), path: &probe.path })
    }

    /// `traffic-port` gives `traffic_port`.
    fn with_annotations(
        self,
        reader: &Reader<'a>,
        protocols: &[&'static str],
        traffic_port: Option<u16>,
    ) -> Result<Self, Notice> {
        let port = |text: &str| match text {
            TRAFFIC_PORT => Some(traffic_port),
            _ => text.parse().ok().filter(|&port| port != 0).map(Some),
        };
        let mut probe = Self {
            protocol: reader.one_of("healthcheck-protocol", protocols)?.unwrap_or(self.protocol),
            port: reader.parsed("healthcheck-port", "a port's number, or traffic-port", port)?.unwrap_or(self.port),
            path: self.path,
        };
        if probe.path().is_some() {
            let path = |text| is_health_path(text).then_some(text);
            probe.path = reader.parsed("healthcheck-path", "a path such as /healthz", path)?.unwrap_or(self.path);
        }
        Ok(probe)
    }

    fn path(&self) -> Option<&'a str> {
        self.protocol.starts_with("HTTP").then_some(self.path)
    }
}

pub(super) fn classic(service: &Service, config: &Config, reader: &Reader<'_>) -> Result<ClassicCheck, Notice> {
    let backend = reader.text("backend-protocol").unwrap_or_default().to_ascii_lowercase();
    let of_node_port = Probe::of_node_port(if matches!(&*backend, "ssl" | "https") { "SSL" } else { "TCP" });
    let default = Probe::of_local_policy(service).or_else(|| Probe::of_kube_proxy(config)).unwrap_or(of_node_port);
    // The stock controller reads traffic-port as "the default" here.
    let default_port = default.port;
    let probe = default.with_annotations(reader, &["TCP", "SSL", "HTTP", "HTTPS"], default_port)?;
    let port = probe.port.or_else(|| service.ports.iter().find_map(|port| port.node_port)).unwrap_or_default();
    let check = ClassicCheck {
        target: format!("{}:{port}{}", probe.protocol, probe.path().unwrap_or_default()),
        interval: reader.number("healthcheck-interval", 5..=300)?.unwrap_or(10),
        timeout: reader.number("healthcheck-timeout", 2..=60)?.unwrap_or(5),
        healthy_threshold: reader.number("healthcheck-healthy-threshold", 2..=10)?.unwrap_or(2),
        unhealthy_threshold: reader.number("healthcheck-unhealthy-threshold", 2..=10)?.unwrap_or(6),
    };
    if check.timeout >= check.interval {
        let name =
            if reader.text("healthcheck-timeout").is_some() { "healthcheck-timeout" } else { "healthcheck-interval" };
        let problem = format!("gives a timeout of {} s and an interval of {} s", check.timeout, check.interval);
        return Err(reader.refusal(name, &problem, "make healthcheck-timeout less than healthcheck-interval"));
    }
    Ok(check)
}

pub(super) fn network(service: &Service, config: &Config, reader: &mut Reader<'_>) -> Result<NetworkCheck, Notice> {
    let local = Probe::of_local_policy(service);
    let (interval, threshold) = if local.is_some() { (10, 2) } else { (30, 3) };
    let probe = match (local, Probe::of_kube_proxy(config)) {
        (None, Some(shared)) => {
            for name in ["healthcheck-protocol", "healthcheck-port", "healthcheck-path"] {
                reader.annotations.warn_of_unused(name, "while ClusterServiceLoadBalancerHealthProbeMode is Shared");
            }
            shared
        }
        (local, _) => {
            local.unwrap_or(Probe::of_node_port("TCP")).with_annotations(reader, &["TCP", "HTTP", "HTTPS"], None)?
        }
    };
    let interval = reader.number("healthcheck-interval", 5..=300)?.unwrap_or(interval);
    let mut timeout = reader.number("healthcheck-timeout", 2..=120)?;
    // The stock controller never sent it, so a Service that works may well have one that AWS would refuse.
    if timeout.take_if(|timeout| *timeout > interval).is_some() {
        reader.doubt("healthcheck-timeout", "is longer than the interval", &format!("write at most {interval}"));
    }
    let rest = GroupCheck {
        port: probe.port.map_or(TRAFFIC_PORT.to_owned(), |port| port.to_string()),
        path: probe.path().map(str::to_owned),
        timeout,
        healthy_threshold: reader.number("healthcheck-healthy-threshold", 2..=10)?.unwrap_or(threshold),
        unhealthy_threshold: reader.number("healthcheck-unhealthy-threshold", 2..=10)?.unwrap_or(threshold),
    };
    Ok(NetworkCheck { protocol: probe.protocol, interval, rest })
}
