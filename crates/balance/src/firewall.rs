//! The traffic that Nodes must let in for a load balancer to work.

use ipnet::IpNet;
use mooring_cloud::load_balancer::{Protocol, Service};

/// Lets one range reach one port of the Nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub protocol: Protocol,
    pub port: u16,
    pub source: IpNet,
}

/// Opens each node port to `traffic_sources`, and the health check port to `health_check_sources`.
///
/// Traffic comes from the clients' ranges if the load balancer keeps their addresses, and else from its own subnets.
pub fn rules(service: &Service, traffic_sources: &[IpNet], health_check_sources: &[IpNet]) -> Vec<Rule> {
    let mut rules = Vec::new();
    for service_port in &service.ports {
        let Some(port) = service_port.node_port else { continue };
        rules.extend(traffic_sources.iter().map(|&source| Rule { protocol: service_port.protocol, port, source }));
    }
    if let Some(port) = service.health_check_port {
        rules.extend(health_check_sources.iter().map(|&source| Rule { protocol: Protocol::Tcp, port, source }));
    }
    rules
}
