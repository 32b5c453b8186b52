//! Asks `mooring_balance` for each Node's member address, and adds the subnet that Octavia is told for it.
//!
//! Octavia takes any address with any subnet, so nothing else checks these.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mooring_balance::drain::Drain;
use mooring_balance::members::{self as balance, PresentMember, Request, SettingNames, SubnetRule};
use mooring_cloud::load_balancer::{self, Backend, Notice};

use crate::model::{Listener, Member, Observed};
use crate::names::node_of_member;
use crate::ownership;
use crate::wanted::Wanted;

const SETTING_NAMES: SettingNames =
    SettingNames { selector: "node-selector", required_subnet: "member-subnet-id", preferred_subnet: "subnet-id" };

/// Where one Node takes traffic.
pub(crate) struct Target {
    pub node: String,
    pub ip: IpAddr,
    /// The subnet from which the load balancer reaches the address, which need not lie on it.
    pub subnet: Option<String>,
    /// The Neutron port that has the address, where that is known.
    pub port: Option<String>,
}

pub(crate) struct Membership {
    /// By Node name. No two have the same address.
    pub targets: Vec<Target>,
    pub drain: Drain,
    pub explained: Vec<load_balancer::Member>,
    pub warnings: Vec<Notice>,
}

/// `vip_subnet` is the load balancer's own, where that is known.
pub(crate) fn choose(
    wanted: &Wanted<'_>,
    backends: &[Backend],
    observed: &Observed,
    vip_subnet: Option<&str>,
) -> Membership {
    let selection = balance::select(&request(wanted, observed), backends);
    let drain = Drain::new(&selection);
    let mut targets = Vec::new();
    let mut explained = Vec::new();
    for mut choice in selection.choices {
        if let Some(target) = choice.target {
            // A member's subnet cannot change, so one that exists keeps it, unless `member-subnet-id` asks for another.
            let subnet = match target.present {
                Some(member) if target.is_kept || wanted.placement.member_subnet.is_none() => member.subnet,
                _ => selection.subnet.or_else(|| subnet_for_primary(target.subnet, vip_subnet, observed)),
            };
            choice.explanation.subnet = subnet.map(|id| describe_subnet(id, observed).label.to_owned());
            targets.push(Target {
                node: target.node.name.to_string(),
                ip: target.ip,
                subnet: subnet.map(str::to_owned),
                port: target.nic.map(|nic| nic.id.clone()).filter(|id| !id.is_empty()),
            });
        }
        explained.push(choice.explanation);
    }
    Membership { targets, drain, explained, warnings: selection.warnings }
}

/// The subnet that most Nodes have their primary address on, for a load balancer whose own is not set.
pub(crate) fn commonest_subnet(wanted: &Wanted<'_>, backends: &[Backend], observed: &Observed) -> Option<String> {
    let of_primaries = balance::subnets_of_primaries(&request(wanted, observed), backends);
    if let Some(subnet) = commonest(of_primaries) {
        return Some(subnet.to_owned());
    }
    // Nodes that are not initialised have no primary address yet, but may be members on `member-subnet-id`.
    let targets = choose(wanted, backends, observed, None).targets;
    commonest(targets.iter().filter_map(|target| target.subnet.as_deref())).map(str::to_owned)
}

/// Of several that are equally common, the lowest.
fn commonest<'a>(ids: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for id in ids {
        *counts.entry(id).or_default() += 1;
    }
    counts.into_iter().min_by_key(|&(_, count)| std::cmp::Reverse(count)).map(|(id, _)| id)
}

fn request<'a>(wanted: &'a Wanted<'_>, observed: &'a Observed) -> Request<'a> {
    let subnet_rule = match &wanted.placement.member_subnet {
        Some(id) => SubnetRule::Required(describe_subnet(id, observed)),
        None => SubnetRule::Preferred(wanted.named_subnets().map(|id| describe_subnet(id, observed)).collect()),
    };
    let is_guest = ownership::identify(wanted, &observed.balancers).is_guest();
    let own_listeners = observed.listeners.iter().filter(|listener| wanted.may_change(listener, is_guest));
    Request {
        family: wanted.service.family,
        selector: &wanted.node_selector,
        subnet_rule,
        ranges: observed.subnets.iter().map(|(id, subnet)| (id.as_str(), subnet.cidr)).collect(),
        present: own_listeners.flat_map(Listener::members).map(describe_member).collect(),
        setting_names: SETTING_NAMES,
    }
}

fn describe_subnet<'a>(id: &'a str, observed: &'a Observed) -> balance::Subnet<'a> {
    let subnet = observed.subnets.get(id);
    let name = subnet.map(|subnet| subnet.name.as_str()).filter(|name| !name.is_empty());
    balance::Subnet { id, label: name.unwrap_or(id), range: subnet.map(|subnet| subnet.cidr) }
}

fn describe_member(member: &Member) -> PresentMember<'_> {
    PresentMember { name: node_of_member(&member.name), ip: member.ip(), subnet: member.subnet_id.as_deref() }
}

/// A primary address is reached from its own subnet, except on a routed provider network. The load balancer has one
/// port on a network, and Neutron keeps a port within one segment.
fn subnet_for_primary<'a>(own: Option<&'a str>, vip_subnet: Option<&'a str>, observed: &Observed) -> Option<&'a str> {
    let is_on_a_segment = observed.subnets.get(own?).is_some_and(|subnet| subnet.segment_id.is_some());
    if is_on_a_segment { vip_subnet } else { own }
}
