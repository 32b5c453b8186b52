//! A Service on a load balancer that is another's, or was made by hand.
//!
//! It is checked first, then it tags the load balancer, and only the next plan builds. So whatever it has there is
//! counted, and no other Service's deletion takes it.

use mooring_cloud::load_balancer::Notice;

use super::planner::Planner;
use crate::change::Write;
use crate::keys::{GUEST_ANNOTATION, ID_ANNOTATION, INTERNAL_ANNOTATION};
use crate::model::{Features, LoadBalancer, Status, socket};
use crate::names::internal_tag;

impl Planner<'_> {
    pub(super) fn serve_guest(&mut self, balancer: &LoadBalancer, features: Features) -> Result<(), Notice> {
        let (wanted, id) = (self.wanted, &balancer.id);
        // A tag proves that Octavia has them, even while its version cannot be read.
        let features = Features { tags: features.tags || !balancer.tags.is_empty(), ..features };
        if !features.tags {
            let problem = "A load balancer can be shared only where Octavia has tags, from version 2.5 of its API";
            return Err(Notice::failure(problem, format!("remove the annotation {ID_ANNOTATION}")));
        }
        if balancer.provisioning_status == Status::Error {
            return Err(in_error(balancer));
        }
        let has_listeners = self.observed.listeners.iter().any(|listener| wanted.has_marked(listener));
        let is_tagged = balancer.tags.contains(&wanted.names.balancer);
        if !is_tagged && !has_listeners {
            self.check_admission(balancer, features)?;
        }
        let hosts = wanted.former_hosts().chain([id.as_str()]).collect::<Vec<_>>().join(",");
        self.report.annotations.insert(GUEST_ANNOTATION, Some(hosts));
        self.tag_as_guest(balancer);
        if !is_tagged && !has_listeners {
            return Ok(());
        }
        self.update(balancer, features)
    }

    fn check_admission(&mut self, balancer: &LoadBalancer, features: Features) -> Result<(), Notice> {
        let (wanted, id) = (self.wanted, &balancer.id);
        let (users, limit) = (self.others(balancer).count(), wanted.config.max_shared);
        if users >= limit {
            let problem = format!("The load balancer {id} is full, as max-shared-lb is {limit}");
            return Err(Notice::failure(problem, format!("raise that key, or remove the annotation {ID_ANNOTATION}")));
        }
        self.check_guest_address(balancer)?;
        self.check_ports_are_free(balancer)?;
        // It refuses what could never be built.
        self.design(balancer, features).map(drop)
    }

    /// Whatever their protocols, two listeners cannot have one port of one transport.
    pub(super) fn check_ports_are_free(&self, balancer: &LoadBalancer) -> Result<(), Notice> {
        let wanted = self.wanted;
        let sockets: Vec<String> =
            wanted.service.ports.iter().map(|port| socket(port.protocol.name(), port.port)).collect();
        let mut foreign = self.observed.listeners.iter().filter(|listener| self.belongs_to_others(listener));
        let Some(taken) = foreign.find(|listener| sockets.contains(&listener.socket())) else { return Ok(()) };
        let problem =
            format!("{} of the load balancer {} is taken by the listener {}", taken.socket(), balancer.id, taken.id);
        Err(Notice::failure(problem, "give the Service another port, or a load balancer of its own"))
    }

    /// A guest takes the address as it is, so it must be the kind that the guest asks for.
    pub(super) fn check_guest_address(&self, balancer: &LoadBalancer) -> Result<(), Notice> {
        let id = &balancer.id;
        match (self.wanted.internal, self.floating_ip_of(balancer)) {
            _ if balancer.vip_address.is_some_and(|vip| vip.is_ipv6()) => Ok(()),
            (None, _) => Err(unclear_if_internal()),
            (Some(true), Some(ip)) => {
                let address = ip.floating_ip_address;
                let problem =
                    format!("The Service is internal, and the load balancer {id} has the floating IP {address}");
                Err(Notice::failure(problem, "make all Services on it internal, or give this one its own"))
            }
            (Some(false), None) => {
                let problem = format!("The Service is external, and the load balancer {id} has no floating IP");
                let fix = format!("wait for its owner to get one, or set {INTERNAL_ANNOTATION} to true");
                Err(Notice::failure(problem, fix))
            }
            _ => Ok(()),
        }
    }

    fn tag_as_guest(&mut self, balancer: &LoadBalancer) {
        let own = &self.wanted.names.balancer;
        let mut tags = balancer.tags.clone();
        let mut set = |tag: String, is_wanted: bool| match is_wanted {
            true if !tags.contains(&tag) => tags.push(tag),
            true => {}
            false => tags.retain(|other| *other != tag),
        };
        set(own.clone(), true);
        if let Some(is_internal) = self.wanted.internal {
            set(internal_tag(own), is_internal);
        }
        if tags != balancer.tags {
            tags.retain(|tag| !tag.is_empty());
            self.push(Write::TagBalancer { id: balancer.id.clone(), tags }, "tag the load balancer with its guest");
        }
    }
}

pub(super) fn unclear_if_internal() -> Notice {
    let problem = "It is not clear whether the load balancer is to be internal";
    Notice::failure(problem, format!("set {INTERNAL_ANNOTATION} to true or false"))
}

pub(super) fn in_error(balancer: &LoadBalancer) -> Notice {
    let problem = format!("The load balancer {} is in ERROR, and takes no changes", balancer.id);
    // Failover is for administrators, and ovn has none.
    let fix = match balancer.provider.as_str() {
        "ovn" => "delete it so that a new one is made",
        _ => "ask the cloud's operator to fail it over, or delete it so that a new one is made",
    };
    Notice::failure(problem, fix)
}
