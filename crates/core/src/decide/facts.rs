//! The input of one decision.

use std::net::IpAddr;

use crate::policy::Effective;
use crate::selector::Place;
use crate::{Address, Family, Fleet, Machine, Node};

/// Everything that one decision rests on.
pub(super) struct Facts<'a> {
    pub node: &'a Node<'a>,
    pub machine: &'a Machine,
    pub policy: Effective,
    pub fleet: &'a Fleet,
    /// The addresses of kubelet's `--node-ip`. Empty if there is none, or it is refused.
    pub pins: Vec<IpAddr>,
    /// Set while the Node's chosen move is held.
    pub kept: Option<Kept>,
}

/// What a Node keeps whatever the policy says, besides the family that leads.
pub(crate) struct Kept {
    /// Each is kept for as long as the machine has it.
    pub primaries: Vec<IpAddr>,
    /// A new `--node-ip` of one family drops the other family, kept or not.
    pub pin_is_new: bool,
}

impl Facts<'_> {
    pub fn keeps(&self, ip: IpAddr) -> bool {
        self.kept.as_ref().is_some_and(|kept| kept.primaries.contains(&ip))
    }

    pub fn keeps_family(&self, family: Family) -> bool {
        let is_kept = |kept: &Kept| !kept.pin_is_new && kept.primaries.iter().any(|&ip| Family::of(ip) == family);
        self.kept.as_ref().is_some_and(is_kept)
    }
}

/// An address that is on none of the machine's NICs: an access IP, or an accepted pin that the cloud does not list.
pub(super) struct Extra {
    address: Address,
    nic: Option<usize>,
    pub unseen_pin: bool,
}

impl Extra {
    pub fn access_ip(ip: IpAddr) -> Self {
        Self { address: Address { public: true, ..Address::new(ip) }, nic: None, unseen_pin: false }
    }

    /// `nic` is the position of the NIC whose allowed address pairs hold it, if any does.
    pub fn unseen_pin(ip: IpAddr, nic: Option<usize>) -> Self {
        Self { address: Address::new(ip), nic, unseen_pin: true }
    }

    pub fn place<'a>(&'a self, machine: &'a Machine) -> Place<'a> {
        Place { nic: self.nic.map(|position| (position, &machine.nics[position])), address: &self.address }
    }
}
