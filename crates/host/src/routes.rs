//! The links that routes point at.

use std::cmp::Reverse;
use std::net::IpAddr;

use mooring_core::Family;

use crate::facts::{Host, Link, Lookup, Route, Toward};

/// The link by which a route's packets leave, which ranks ahead of the others.
pub(crate) struct Egress<'a> {
    pub link: &'a Link,
    /// The neighbour that packets go to.
    pub next_hop: Option<IpAddr>,
}

impl Host {
    /// The name of the interface that routes to the address that [`Host::read`] was given.
    pub fn interface_toward(&self) -> Option<&str> {
        self.egress_toward().map(|egress| egress.link.name.as_str())
    }

    /// The name of the interface that has a family's best default route.
    pub fn default_interface(&self, family: Family) -> Option<&str> {
        self.default_egresses(family).first().map(|egress| egress.link.name.as_str())
    }

    /// Lowest metric first. The hops of a multipath route go by interface index, which a reload does not change.
    pub(crate) fn default_egresses(&self, family: Family) -> Vec<Egress<'_>> {
        let is_default =
            |route: &&Route| route.destination.prefix_len() == 0 && Family::of(route.destination.addr()) == family;
        let mut routes: Vec<&Route> = self.routes.iter().filter(is_default).collect();
        routes.sort_by_key(|route| (route.metric, route.link));
        let egresses = routes.into_iter().filter_map(|route| self.egress(route, None));
        egresses.filter(|egress| egress.link.running && self.may_be_egress(egress.link)).collect()
    }

    pub(crate) fn egress_toward(&self) -> Option<Egress<'_>> {
        let Toward { ip, answer } = self.toward.as_ref()?;
        match answer {
            Lookup::Via(route) => self.egress(route, Some(*ip)),
            Lookup::Local => self.egress_to_own_address(*ip),
            Lookup::Unreachable => None,
        }
    }

    /// A route makes a tunnel or a dummy count, but never a container device.
    pub(crate) fn may_be_egress(&self, link: &Link) -> bool {
        !link.serves_workloads() || self.is_uplink(link)
    }

    /// The way that packets would take if another host held the address, so that a failover changes nothing.
    fn egress_to_own_address(&self, ip: IpAddr) -> Option<Egress<'_>> {
        let covers = |route: &&Route| route.destination.contains(&ip) && route.destination != ip.into();
        let mut routes: Vec<&Route> = self.routes.iter().filter(covers).collect();
        routes.sort_by_key(|route| (Reverse(route.destination.prefix_len()), route.metric, route.link));
        let holders = self.links.iter().filter(|link| link.holds(ip)).map(|link| Egress { link, next_hop: Some(ip) });
        let mut egresses = routes.into_iter().filter_map(|route| self.egress(route, Some(ip))).chain(holders);
        egresses
            .find(|egress| self.is_uplink(egress.link) || (!egress.link.holds(ip) && self.may_be_egress(egress.link)))
    }

    fn egress(&self, route: &Route, target: Option<IpAddr>) -> Option<Egress<'_>> {
        let link = self.link(route.link?)?;
        let family = Family::of(route.destination.addr());
        // On a routed host the uplinks are unnumbered, and the route names an address on `lo` or a dummy.
        let unnumbered = !link.global_addresses().any(|address| address.family() == family);
        let holder = |source| self.links.iter().find(|each| each.holds(source) && self.may_be_egress(each));
        let link = route.source.filter(|_| unnumbered).and_then(holder).unwrap_or(link);
        Some(Egress { link, next_hop: route.gateway.or(target) })
    }
}
