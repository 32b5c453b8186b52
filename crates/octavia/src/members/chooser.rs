//! The member address of one Node.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;
use mooring_cloud::load_balancer::{self, Backend, Notice, Wiring};
use mooring_core::{Address, Family, Nic, NicKind, NodeAddress, primary_of};

use super::Target;
use crate::model::{Listener, Member, Subnet};
use crate::names::node_of_member;
use crate::wanted::Wanted;

pub(super) enum Verdict {
    Chosen(Target, String),
    /// It is not on `subnet-id`, so the load balancer reaches its primary address through a router.
    Routed(Target),
    /// Nothing can be said of the Node just now, so its member stays if it has one.
    Unsure(String),
    /// It should be a member, and has no address that could serve.
    Unfit,
    Out(&'static str),
}

/// A subnet that the settings name. Without its range, only addresses that the cloud assigns to it count as on it.
#[derive(Clone, Copy)]
pub(super) struct Home<'a> {
    pub id: &'a str,
    pub label: &'a str,
    pub range: Option<IpNet>,
}

pub(super) struct Chooser<'a> {
    wanted: &'a Wanted<'a>,
    pub family: Family,
    /// The present members, by Node name.
    present: BTreeMap<&'a str, Vec<&'a Member>>,
    present_ips: HashSet<IpAddr>,
}

impl<'a> Chooser<'a> {
    pub fn new(wanted: &'a Wanted<'a>, backends: &'a [Backend], listeners: &'a [Listener]) -> Self {
        let nodes: HashSet<&str> = backends.iter().map(|node| &*node.name).collect();
        let mut present = BTreeMap::<_, Vec<_>>::new();
        let listeners = listeners.iter().filter(|listener| wanted.may_change(listener));
        for member in listeners.flat_map(Listener::members) {
            // Old stock controllers, and people, give members other names.
            let by_address = || backends.iter().find(|node| published(node).any(|ip| Some(ip) == member.ip()));
            let name = match node_of_member(&member.name) {
                name if nodes.contains(name) => name,
                name => by_address().map_or(name, |node| &node.name),
            };
            present.entry(name).or_default().push(member);
        }
        let present_ips = present.values().flatten().filter_map(|member| member.ip()).collect();
        Self { wanted, family: wanted.service.family, present, present_ips }
    }

    /// `member-subnet-id` always holds. The load balancer's own subnet stands in for it only if some machine is on
    /// it, since a load balancer may reach its members through a router.
    pub fn home(
        &self,
        backends: &[Backend],
        subnets: &'a BTreeMap<String, Subnet>,
        warnings: &mut Vec<Notice>,
    ) -> Option<Home<'a>> {
        let home = |id| Home { id, label: label(id, subnets), range: subnets.get(id).map(|subnet| subnet.cidr) };
        if let Some(id) = &self.wanted.placement.member_subnet {
            return Some(home(id));
        }
        let is_on = |node: &Backend, home: Home<'_>| match self.verdict(node, Some(home)) {
            Verdict::Chosen(..) => true,
            Verdict::Unsure(_) => {
                self.present_target(node).is_some_and(|kept| home.range.is_none_or(|range| range.contains(&kept.ip)))
            }
            Verdict::Routed(_) | Verdict::Unfit | Verdict::Out(_) => false,
        };
        let mut candidates = self.wanted.named_subnets().map(home);
        let found = candidates.find(|&home| backends.iter().any(|node| is_on(node, home)));
        let passed_over = self.wanted.placement.subnet.as_deref().map(home).filter(|_| found.is_none());
        if let Some(home) = passed_over
            && backends.iter().any(|node| matches!(self.verdict(node, None), Verdict::Chosen(..)))
        {
            let problem = format!(
                "No machine has an {} address on the subnet {}, so members are the Nodes' primary addresses",
                self.family, home.label
            );
            warnings.push(Notice::new("LoadBalancerMemberSubnetUnset", problem, "set member-subnet-id"));
        }
        found
    }

    /// Only `member-subnet-id` keeps out a Node that has no address on it.
    pub fn verdict_with_routing(&self, node: &Backend, home: Option<Home<'_>>) -> Verdict {
        let may_be_routed = home.is_some() && self.wanted.placement.member_subnet.is_none();
        match self.verdict(node, home) {
            Verdict::Unfit if may_be_routed => match self.verdict(node, None) {
                Verdict::Chosen(target, _) => Verdict::Routed(target),
                other => other,
            },
            verdict => verdict,
        }
    }

    /// The subnet that Octavia is told for a target. A member's cannot change, so one that exists keeps its own, unless
    /// `member-subnet-id` asks for another.
    pub fn member_subnet(&self, target: &Target, if_new: Option<&str>) -> Option<String> {
        let mut present = self.present.get(&*target.node).into_iter().flatten();
        match present.find(|member| member.ip() == Some(target.ip)) {
            Some(member) if self.wanted.placement.member_subnet.is_none() => member.subnet_id.clone(),
            _ => if_new.map(str::to_owned),
        }
    }

    pub fn verdict(&self, node: &Backend, home: Option<Home<'_>>) -> Verdict {
        if let Some(why) = node.excluded {
            return Verdict::Out(why);
        }
        if !self.wanted.node_selector.matches(&*node.labels) {
            return Verdict::Out("the Node does not match node-selector");
        }
        let nics = match &node.wiring {
            Wiring::Gone => return Verdict::Out("its machine is gone"),
            Wiring::Unknown(why) => return Verdict::Unsure(why.to_string()),
            Wiring::Known(nics) if fixed_addresses(nics).next().is_none() => {
                return Verdict::Unsure("its machine shows no address at all".to_owned());
            }
            Wiring::Known(nics) => Some(&**nics),
            Wiring::Foreign => None,
        };
        match (home, nics) {
            (Some(home), Some(nics)) => self.on_subnet(node, nics, home),
            (Some(home), None) => {
                let is_on_it =
                    |ip: &IpAddr| Family::of(*ip) == self.family && home.range.is_some_and(|range| range.contains(ip));
                published(node).find(is_on_it).map_or(Verdict::Unfit, |ip| {
                    let reason = "the address on the member subnet of a Node that is not this cloud's";
                    Verdict::Chosen(target(node, ip, Some(home.id), None), reason.to_owned())
                })
            }
            (None, nics) => self.by_primary(node, nics.unwrap_or_default()),
        }
    }

    fn on_subnet(&self, node: &Backend, nics: &[Nic], home: Home<'_>) -> Verdict {
        let is_on_it = |address: &Address| match &address.subnet {
            Some(subnet) => subnet.id == home.id,
            None => home.range.is_some_and(|range| range.contains(&address.ip)),
        };
        let candidates =
            fixed_addresses(nics).filter(|(_, _, address)| Family::of(address.ip) == self.family && is_on_it(address));
        let rank = |&(position, _, address): &(usize, &Nic, &Address)| {
            let on_node = published(node).position(|ip| ip == address.ip);
            (!self.present_ips.contains(&address.ip), on_node.unwrap_or(usize::MAX), position, address.ip)
        };
        candidates.min_by_key(rank).map_or(Verdict::Unfit, |(_, nic, address)| {
            let reason = "the machine's address on the member subnet".to_owned();
            Verdict::Chosen(target(node, address.ip, Some(home.id), Some(nic)), reason)
        })
    }

    fn by_primary(&self, node: &Backend, nics: &[Nic]) -> Verdict {
        if !node.initialised {
            return Verdict::Unsure("the Node is not initialised, so its primary address may still change".to_owned());
        }
        let Some(ip) = primary_of(&node.addresses, Some(self.family)) else {
            return match node.addresses.is_empty() {
                true => Verdict::Unsure("the Node lists no address".to_owned()),
                false => Verdict::Unfit,
            };
        };
        // A pinned address that is only an allowed pair lies in the range of one that the port does have.
        let holder = fixed_addresses(nics).find(|(_, _, address)| address.ip == ip).or_else(|| {
            fixed_addresses(nics).find(|(_, _, address)| address.range().is_some_and(|range| range.contains(&ip)))
        });
        let known = holder.and_then(|(_, _, address)| Some(address.subnet.as_ref()?.id.clone()));
        let subnet = known.or_else(|| self.present_target(node).filter(|kept| kept.ip == ip)?.subnet);
        let chosen = target(node, ip, subnet.as_deref(), holder.map(|(_, nic, _)| nic));
        Verdict::Chosen(chosen, "the Node's primary address".to_owned())
    }

    pub fn present_target(&self, node: &Backend) -> Option<Target> {
        let members = self.present.get(&*node.name)?.iter();
        let (ip, member) = members.filter_map(|member| Some((member.ip()?, member))).min_by_key(|(ip, _)| *ip)?;
        Some(target(node, ip, member.subnet_id.as_deref(), None))
    }

    pub fn present_addresses(&self, name: &str) -> Vec<IpAddr> {
        let mut ips: Vec<_> = self.present.get(name).into_iter().flatten().filter_map(|member| member.ip()).collect();
        ips.sort_unstable();
        ips.dedup();
        ips
    }

    /// Members that belong to no Node.
    pub fn strangers(&self, backends: &[Backend]) -> Vec<load_balancer::Member> {
        let nodes: HashSet<&str> = backends.iter().map(|node| &*node.name).collect();
        let stranger = |name: &&str| load_balancer::Member {
            name: (*name).to_owned(),
            address: None,
            subnet: None,
            reason: "there is no such Node".to_owned(),
            present: self.present_addresses(name),
            on_wrong_network: false,
        };
        self.present.keys().filter(|name| !nodes.contains(*name)).map(stranger).collect()
    }
}

fn target(node: &Backend, ip: IpAddr, subnet: Option<&str>, nic: Option<&Nic>) -> Target {
    let port = nic.map(|nic| nic.id.clone()).filter(|id| !id.is_empty());
    Target { node: node.name.to_string(), ip, subnet: subnet.map(str::to_owned), port }
}

fn published(node: &Backend) -> impl Iterator<Item = IpAddr> {
    node.addresses.iter().filter_map(NodeAddress::ip)
}

/// Each with its NIC and that NIC's position. A NIC that a CNI attached has pods' addresses, not the machine's.
fn fixed_addresses(nics: &[Nic]) -> impl Iterator<Item = (usize, &Nic, &Address)> {
    let own = nics.iter().enumerate().filter(|(_, nic)| nic.kind == NicKind::Machine);
    own.flat_map(|(position, nic)| nic.addresses.iter().map(move |address| (position, nic, address)))
        .filter(|(_, _, address)| !address.public)
}

pub(super) fn label<'a>(id: &'a str, subnets: &'a BTreeMap<String, Subnet>) -> &'a str {
    subnets.get(id).map(|subnet| subnet.name.as_str()).filter(|name| !name.is_empty()).unwrap_or(id)
}
