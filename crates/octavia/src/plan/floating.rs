//! The address that clients use: a floating IP, or the VIP itself.

use std::net::IpAddr;

use mooring_cloud::load_balancer::Notice;

use super::planner::Planner;
use crate::change::{NewFloatingIp, Write};
use crate::model::{FloatingIp, FloatingNetwork, LoadBalancer, Observed};
use crate::ownership::{self, Claim};
use crate::subnet_filter::SubnetFilter;
use crate::wanted::Wanted;

/// Whether the plan may have to make a floating IP.
pub(crate) fn needs_floating_network(wanted: &Wanted<'_>, balancer: &LoadBalancer, observed: &Observed) -> bool {
    let is_external = wanted.internal == Some(false) && balancer.vip_address.is_some_and(|vip| vip.is_ipv4());
    let is_owner = matches!(ownership::identify(wanted, &observed.balancers), Claim::Own { .. });
    is_external && is_owner && usable(wanted, balancer, observed).is_none()
}

fn attached<'a>(balancer: &LoadBalancer, observed: &'a Observed) -> Option<&'a FloatingIp> {
    observed.floating_ips.iter().find(|ip| ip.is_attached_to(balancer))
}

/// Made for the Service and attached to nothing: left by a load balancer that was deleted by hand, or waiting to
/// replace another. The description alone is no proof, as an earlier Service of this name may have kept its address.
fn unattached_floating_ips<'a>(wanted: &Wanted<'_>, observed: &'a Observed) -> impl Iterator<Item = &'a FloatingIp> {
    observed.floating_ips.iter().filter(|ip| {
        let is_named =
            wanted.requested_ip.iter().chain(&wanted.published).any(|named| *named == ip.floating_ip_address);
        ip.port_id.is_none() && ip.description == wanted.names.floating_description && is_named
    })
}

/// The floating IP that the Service should have, if it exists.
fn usable<'a>(wanted: &Wanted<'_>, balancer: &LoadBalancer, observed: &'a Observed) -> Option<&'a FloatingIp> {
    match wanted.requested_ip {
        Some(requested) => observed.floating_ips.iter().find(|ip| ip.floating_ip_address == requested),
        None => attached(balancer, observed).or_else(|| unattached_floating_ips(wanted, observed).next()),
    }
}

impl<'a> Planner<'a> {
    pub(super) fn floating_ip_of(&self, balancer: &LoadBalancer) -> Option<&'a FloatingIp> {
        attached(balancer, self.observed)
    }

    /// Gives the address once no change of it remains. The way in from outside opens only if `may_open`.
    pub(super) fn place_address(&mut self, balancer: &LoadBalancer, may_open: bool) -> Result<Option<IpAddr>, Notice> {
        let (Some(vip), Some(port)) = (balancer.vip_address, &balancer.vip_port_id) else {
            return Err(Notice::failure("The load balancer has no address", "ask the cloud's operator to look at it"));
        };
        let change_count = self.changes.len();
        let address = match self.wanted.internal {
            _ if vip.is_ipv6() => {
                self.warn_of_floating_annotations();
                Some(vip)
            }
            _ if self.is_guest => Some(self.shared_address(balancer, vip)),
            // It is not clear whether the Service is internal, so the address stays as it is.
            None => return Ok(self.address_in_use(balancer, vip)),
            Some(true) => {
                if let Some(ip) = self.floating_ip_of(balancer) {
                    self.release_floating_ip(ip);
                }
                self.delete_unattached_floating_ips();
                Some(vip)
            }
            Some(false) => self.external_address(balancer, port, may_open)?,
        };
        let is_settled = self.changes.len() == change_count;
        Ok(address.filter(|_| is_settled && may_open))
    }

    /// Guests have the owner's address, so it changes only in a way that they all ask for.
    pub(super) fn check_owner_address(&self, balancer: &LoadBalancer) -> Result<(), Notice> {
        let (wanted, others) = (self.wanted, self.others(balancer));
        let (guest, change) = match (wanted.internal, self.floating_ip_of(balancer)) {
            _ if balancer.vip_address.is_some_and(|vip| vip.is_ipv6()) => return Ok(()),
            (Some(true), Some(_)) => (others.first_guest(false), "cannot become internal, as it has the external"),
            (Some(false), None) => (others.first_guest(true), "gets no floating IP, as it has the internal"),
            (Some(false), Some(ip)) if wanted.requested_ip.is_some_and(|asked| asked != ip.floating_ip_address) => {
                (others.first_guest(false), "cannot move to loadBalancerIP, as it has the")
            }
            _ => return Ok(()),
        };
        let Some(guest) = guest else { return Ok(()) };
        let problem = format!("The load balancer {change} guest {guest}");
        Err(Notice::failure(problem, "set the Service back, or change or move that guest first"))
    }

    fn shared_address(&mut self, balancer: &LoadBalancer, vip: IpAddr) -> IpAddr {
        let address = self.floating_ip_of(balancer).map_or(vip, |ip| ip.floating_ip_address);
        if self.wanted.requested_ip.is_some_and(|asked| asked != address) {
            let problem = format!("loadBalancerIP has no effect, since the shared load balancer has {address}");
            self.warn("LoadBalancerSettingIgnored", problem, "remove it");
        }
        address
    }

    fn warn_of_floating_annotations(&mut self) {
        let mut keys = self.wanted.service.annotations.keys();
        if keys.any(|key| key.starts_with("loadbalancer.openstack.org/floating-")) {
            let problem = "An IPv6 load balancer has no floating IP";
            self.warn("LoadBalancerFloatingIPSkipped", problem, "remove the floating annotations");
        }
    }

    fn address_in_use(&self, balancer: &LoadBalancer, vip: IpAddr) -> Option<IpAddr> {
        match self.floating_ip_of(balancer) {
            Some(ip) => Some(ip.floating_ip_address),
            None => self.wanted.published.contains(&vip).then_some(vip),
        }
    }

    /// `None` while the right floating IP is not yet on `port`, which is the load balancer's.
    fn external_address(
        &mut self,
        balancer: &LoadBalancer,
        port: &String,
        may_open: bool,
    ) -> Result<Option<IpAddr>, Notice> {
        let usable = usable(self.wanted, balancer, self.observed);
        if let Some(ip) = usable.filter(|ip| ip.is_attached_to(balancer)) {
            if let Some(asked) = &self.wanted.placement.floating_network
                && *asked != ip.floating_network_id
            {
                self.warn_of_fixed_setting("floating-network-id", asked, &ip.floating_network_id);
            }
            self.delete_unattached_floating_ips();
            return Ok(Some(ip.floating_ip_address));
        }
        if !may_open {
            return Ok(None);
        }
        let present = self.floating_ip_of(balancer);
        if let Some(ip) = usable {
            self.attach_floating_ip(ip, present, port)?;
            return Ok(None);
        }
        if let Some(network) = &self.observed.floating_network {
            // A replacement is created unattached, so that the new address is secured before the old one goes.
            self.allocate(network, present.is_none().then_some(port))?;
            return Ok(None);
        }
        if self.wanted.requested_ip.is_some() {
            let problem = "loadBalancerIP is no floating IP of this project, and no external network offers it";
            return Err(Notice::failure(problem, "set floating-network-id, or remove loadBalancerIP"));
        }
        let problem = "The cloud has no external network, so the load balancer is internal";
        self.warn("LoadBalancerForcedInternal", problem, "set floating-network-id, or internal-lb = true");
        Ok(balancer.vip_address)
    }

    fn attach_floating_ip(&mut self, ip: &FloatingIp, present: Option<&FloatingIp>, port: &str) -> Result<(), Notice> {
        let address = ip.floating_ip_address;
        match (&ip.port_id, present) {
            (Some(other), _) => {
                let problem = format!("The floating IP {address} is in use on the port {other}");
                return Err(Notice::failure(problem, "detach it there, or change loadBalancerIP"));
            }
            (None, Some(present)) => self.release_floating_ip(present),
            (None, None) => {
                let write = Write::MoveFloatingIp { id: ip.id.clone(), port: Some(port.to_owned()) };
                self.push(write, format!("attach the floating IP {address}"));
            }
        }
        Ok(())
    }

    fn allocate(&mut self, network: &FloatingNetwork, port: Option<&String>) -> Result<(), Notice> {
        let (wanted, address) = (self.wanted, self.wanted.requested_ip);
        let subnets = match &wanted.placement.floating_subnets {
            None => Vec::new(),
            // A project may use subnets that it cannot list, and Neutron checks that one is of the network.
            Some(SubnetFilter::Id(id)) => vec![id.clone()],
            Some(filter) => {
                let can_give = |range: ipnet::IpNet| address.map_or(range.addr().is_ipv4(), |ip| range.contains(&ip));
                let fitting = network.subnets.iter().filter(|subnet| filter.matches(subnet) && can_give(subnet.cidr));
                let ids: Vec<_> = fitting.map(|subnet| subnet.id.clone()).collect();
                if ids.is_empty() {
                    let problem = format!("No subnet of the floating network {} fits", network.id);
                    return Err(Notice::failure(
                        problem,
                        "check floating-subnet, floating-subnet-tags and loadBalancerIP",
                    ));
                }
                ids
            }
        };
        let summary = match address {
            Some(address) => format!("create the floating IP {address}"),
            None => format!("create a floating IP on the network {}", network.id),
        };
        if port.is_none() {
            self.report.gives_up = wanted.published.first().copied();
        }
        let description = wanted.names.floating_description.clone();
        let new = NewFloatingIp { network: network.id.clone(), subnets, address, port: port.cloned(), description };
        self.push(Write::CreateFloatingIp(new), summary);
        Ok(())
    }

    fn release_floating_ip(&mut self, ip: &FloatingIp) {
        self.report.gives_up = Some(ip.floating_ip_address);
        if self.may_delete(ip) {
            self.delete_floating_ip(ip);
        } else {
            let write = Write::MoveFloatingIp { id: ip.id.clone(), port: None };
            self.push(write, format!("detach the floating IP {}", ip.floating_ip_address));
        }
    }

    pub(super) fn delete_unattached_floating_ips(&mut self) {
        for ip in unattached_floating_ips(self.wanted, self.observed) {
            if self.may_delete(ip) {
                self.delete_floating_ip(ip);
            }
        }
    }

    pub(super) fn may_delete(&self, ip: &FloatingIp) -> bool {
        self.wanted.names.marks_floating_ip(&ip.description) && !self.wanted.keep_floating_ip
    }

    pub(super) fn delete_floating_ip(&mut self, ip: &FloatingIp) {
        let summary = format!("delete the floating IP {}", ip.floating_ip_address);
        self.push(Write::DeleteFloatingIp { id: ip.id.clone() }, summary);
    }
}
