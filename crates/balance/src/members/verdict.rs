//! The member address of one Node, without regard to the other Nodes.

use std::net::IpAddr;

use mooring_cloud::load_balancer::{Backend, Wiring};
use mooring_core::{Address, Family, Nic, NicKind, primary_of};

use super::present::{PresentMember, PresentMembers, listed_addresses};
use super::request::{Request, Subnet};
use super::selector::NodeSelector;

/// Where one Node takes traffic.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// It knows the providerID and the zone.
    pub node: &'a Backend,
    pub ip: IpAddr,
    /// The id of the subnet that the address lies on, where that is known.
    pub subnet: Option<&'a str>,
    /// The NIC that has the address, where that is known.
    pub nic: Option<&'a Nic>,
    /// The Node's member with this address, if it has one already.
    pub present: Option<PresentMember<'a>>,
    /// No address could be chosen, so this is the Node's present member, left as it is.
    pub is_kept: bool,
}

pub(super) enum Verdict<'a> {
    Chosen {
        target: Target<'a>,
        reason: String,
    },
    /// Nothing can be said of the Node just now, for this reason.
    Unknown(String),
    /// It should be a member, and has no address that could serve.
    NoAddress,
    /// It should not be a member, for this reason.
    Excluded(String),
}

/// Why the Node is no member, whatever its machine is like. `setting` names the source of `selector`.
pub fn exclusion(node: &Backend, selector: &NodeSelector, setting: &str) -> Option<String> {
    if let Some(reason) = node.excluded {
        return Some(reason.to_owned());
    }
    (!selector.matches(&*node.labels)).then(|| format!("the Node does not match {setting}"))
}

pub(super) struct Chooser<'r, 'a> {
    pub request: &'r Request<'a>,
    pub present: PresentMembers<'a>,
}

impl<'a> Chooser<'_, 'a> {
    /// Chooses the machine's address on `subnet`, or with `None` the Node's primary address.
    pub fn verdict(&self, node: &'a Backend, subnet: Option<Subnet<'a>>) -> Verdict<'a> {
        if let Some(reason) = exclusion(node, self.request.selector, self.request.setting_names.selector) {
            return Verdict::Excluded(reason);
        }
        match (&node.wiring, subnet) {
            (Wiring::Gone, _) => Verdict::Excluded("its machine is gone".to_owned()),
            (Wiring::Unknown(reason), _) => Verdict::Unknown(reason.to_string()),
            (Wiring::Known(nics), _) if machine_addresses(nics).next().is_none() => {
                Verdict::Unknown("its machine shows no address at all".to_owned())
            }
            (Wiring::Known(nics), Some(subnet)) => self.machine_address_on(subnet, node, nics),
            (Wiring::Known(nics), None) => self.primary_address(node, nics),
            (Wiring::Foreign, Some(subnet)) => self.listed_address_on(subnet, node),
            (Wiring::Foreign, None) => self.primary_address(node, &[]),
        }
    }

    /// The member that the Node has now. Of several, the one with the lowest address.
    pub fn kept_target(&self, node: &'a Backend) -> Option<Target<'a>> {
        let ip = self.present.of(node).iter().filter_map(|member| member.ip).min()?;
        let target = self.target(node, ip, None, None);
        Some(Target { subnet: target.present?.subnet, is_kept: true, ..target })
    }

    fn machine_address_on(&self, subnet: Subnet<'a>, node: &'a Backend, nics: &'a [Nic]) -> Verdict<'a> {
        let best = machine_addresses(nics)
            .filter(|candidate| Family::of(candidate.address.ip) == self.request.family && candidate.is_on(subnet))
            .min_by_key(|candidate| self.rank(node, candidate));
        let Some(best) = best else { return Verdict::NoAddress };
        let target = self.target(node, best.address.ip, Some(subnet.id), Some(best.nic));
        Verdict::Chosen { target, reason: "the machine's address on the member subnet".to_owned() }
    }

    fn rank(&self, node: &Backend, candidate: &MachineAddress<'_>) -> Rank {
        let ip = candidate.address.ip;
        Rank {
            is_new: !self.present.contains(ip),
            position_on_node: listed_addresses(node).position(|listed| listed == ip).unwrap_or(usize::MAX),
            nic_position: candidate.nic_position,
            ip,
        }
    }

    /// The cloud knows nothing of a foreign Node's machine, so the Node's own list has to do.
    fn listed_address_on(&self, subnet: Subnet<'a>, node: &'a Backend) -> Verdict<'a> {
        let found = listed_addresses(node).find(|&ip| Family::of(ip) == self.request.family && subnet.contains(ip));
        let Some(ip) = found else { return Verdict::NoAddress };
        let reason = "the address on the member subnet of a Node that is not this cloud's".to_owned();
        Verdict::Chosen { target: self.target(node, ip, Some(subnet.id), None), reason }
    }

    fn primary_address(&self, node: &'a Backend, nics: &'a [Nic]) -> Verdict<'a> {
        if !node.initialised {
            return Verdict::Unknown("the Node is not initialised, so its primary address may still change".to_owned());
        }
        if node.addresses.is_empty() {
            return Verdict::Unknown("the Node lists no address".to_owned());
        }
        let Some(ip) = primary_of(&node.addresses, Some(self.request.family)) else { return Verdict::NoAddress };
        let nearest = nearest_machine_address(nics, ip);
        let subnet = nearest.and_then(|nearest| nearest.address.subnet.as_ref()).map(|subnet| subnet.id.as_str());
        let subnet = subnet.or_else(|| self.kept_target(node).filter(|kept| kept.ip == ip)?.subnet);
        let target = self.target(node, ip, subnet, nearest.map(|nearest| nearest.nic));
        Verdict::Chosen { target, reason: "the Node's primary address".to_owned() }
    }

    fn target(&self, node: &'a Backend, ip: IpAddr, subnet: Option<&'a str>, nic: Option<&'a Nic>) -> Target<'a> {
        let present = self.present.of(node).iter().find(|member| member.ip == Some(ip)).copied();
        Target { node, ip, subnet, nic, present, is_kept: false }
    }
}

/// The lowest wins, and the first field that differs decides. So a second address never displaces a member.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_new: bool,
    position_on_node: usize,
    nic_position: usize,
    ip: IpAddr,
}

#[derive(Clone, Copy)]
struct MachineAddress<'a> {
    nic_position: usize,
    nic: &'a Nic,
    address: &'a Address,
}

impl MachineAddress<'_> {
    fn is_on(&self, subnet: Subnet<'_>) -> bool {
        match &self.address.subnet {
            Some(assigned) => assigned.id == subnet.id,
            None => subnet.contains(self.address.ip),
        }
    }
}

/// The machine's private addresses. A NIC that a CNI attached has pods' addresses, so it does not count.
fn machine_addresses(nics: &[Nic]) -> impl Iterator<Item = MachineAddress<'_>> {
    let own_nics = nics.iter().enumerate().filter(|(_, nic)| nic.kind == NicKind::Machine);
    own_nics.flat_map(|(nic_position, nic)| {
        let private = nic.addresses.iter().filter(|address| !address.public);
        private.map(move |address| MachineAddress { nic_position, nic, address })
    })
}

/// `ip` itself, or else an address whose range holds it. kubelet's `--node-ip` may be one that the cloud allows on a
/// NIC without listing it there.
fn nearest_machine_address(nics: &[Nic], ip: IpAddr) -> Option<MachineAddress<'_>> {
    let is_in_range = |other: &MachineAddress<'_>| other.address.range().is_some_and(|range| range.contains(&ip));
    let exact = machine_addresses(nics).find(|candidate| candidate.address.ip == ip);
    exact.or_else(|| machine_addresses(nics).find(is_in_range))
}
