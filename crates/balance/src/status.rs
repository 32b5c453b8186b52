//! `status.loadBalancer.ingress` of a Service.

use std::net::IpAddr;

use mooring_cloud::load_balancer::{Ingress, Service};

/// How a load balancer's address is published.
#[derive(Clone, Copy, Debug, Default)]
pub struct IngressSettings<'a> {
    /// Published in place of the address.
    pub hostname: Option<&'a str>,
    /// The load balancer speaks the PROXY protocol, so traffic from inside the cluster must pass through it too.
    pub proxied: bool,
    /// Publishes a proxied address as `ADDRESS.SUFFIX`, since kube-proxy never takes a short cut to a host name.
    pub hostname_suffix: Option<&'a str>,
}

impl IngressSettings<'_> {
    pub fn ingress(&self, ip: IpAddr) -> Ingress {
        if let Some(hostname) = self.hostname {
            return Ingress::Hostname(hostname.to_owned());
        }
        match self.hostname_suffix {
            // An IPv6 address cannot be part of a host name.
            Some(suffix) if self.proxied && ip.is_ipv4() => Ingress::Hostname(format!("{ip}.{suffix}")),
            _ => Ingress::Ip { ip, proxied: self.proxied },
        }
    }
}

/// The addresses that the status holds now.
pub fn published_addresses(service: &Service) -> impl Iterator<Item = IpAddr> {
    service.ingress.iter().filter_map(|ingress| match ingress {
        Ingress::Ip { ip, .. } => Some(*ip),
        Ingress::Hostname(_) => None,
    })
}
