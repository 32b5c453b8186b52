//! Names for what must not be created twice. They are kept on Services, so they never change.
//!
//! Pools, monitors, members and rules need none. The cloud refuses a second one, and deletes each with its parent.

use std::net::IpAddr;

use crate::change::Write;
use crate::model::{Listener, Observed};
use crate::ownership;
use crate::wanted::Wanted;

const BALANCER: &str = "the load balancer";
const SECURITY_GROUP: &str = "the security group";

fn floating_ip(address: Option<IpAddr>) -> String {
    address.map_or_else(|| "a floating IP".to_owned(), |address| format!("the floating IP {address}"))
}

fn listener(listener: &Listener) -> String {
    format!("the listener for {}", listener.socket())
}

pub(crate) fn made_by(write: &Write) -> Option<String> {
    match write {
        Write::CreateBalancer(_) => Some(BALANCER.to_owned()),
        Write::CreateListener { listener: new, .. } => Some(listener(new)),
        Write::CreateFloatingIp(new) => Some(floating_ip(new.address)),
        Write::CreateSecurityGroup { .. } => Some(SECURITY_GROUP.to_owned()),
        _ => None,
    }
}

/// The names of those that the cloud has.
pub(crate) fn existing(wanted: &Wanted<'_>, observed: &Observed) -> Vec<String> {
    let mut names: Vec<String> = observed.listeners.iter().map(listener).collect();
    names.extend(observed.floating_ips.iter().map(|ip| floating_ip(Some(ip.floating_ip_address))));
    if !observed.security_groups.is_empty() {
        names.push(SECURITY_GROUP.to_owned());
    }
    if let Some(balancer) = ownership::identify(wanted, &observed.balancers).balancer() {
        names.push(BALANCER.to_owned());
        if observed.floating_ips.iter().any(|ip| ip.is_attached_to(balancer)) {
            names.push(floating_ip(None));
        }
    }
    names
}
