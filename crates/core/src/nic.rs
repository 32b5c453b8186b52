//! One network interface as a provider reports it.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use crate::{Address, Family, Named};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nic {
    /// Stays the same while the NIC is attached: a port id, an ENI id, a device key. May be empty.
    pub id: String,
    /// May be empty.
    pub name: String,
    /// May be empty.
    pub mac: String,
    pub kind: NicKind,
    pub network: Option<Arc<Named>>,
    /// In any order; see [`Address::order`].
    pub addresses: Vec<Address>,
    /// Static addresses that provisioning data promises, in its order, whether or not they have appeared.
    pub declared: Vec<IpAddr>,
    /// Ranges that the cloud lets this NIC use without assigning them. Valid as a pin, otherwise unpublished.
    pub pinnable: Vec<IpNet>,
    /// Its cable is out, so no address is to be expected on it.
    pub disconnected: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NicKind {
    /// Part of the machine as the operator built it.
    #[default]
    Machine,
    /// Attached by a CNI for pods, and may be taken away again.
    Cni,
    /// Made inside the guest: a container bridge, an overlay.
    Guest,
}

impl Nic {
    /// Whether it has a usable address of its own: of one family, or of any.
    pub(crate) fn shows(&self, family: Option<Family>) -> bool {
        let fits = |address: &Address| !address.public && family.is_none_or(|family| Family::of(address.ip) == family);
        self.kind != NicKind::Guest
            && self.addresses.iter().any(|address| fits(address) && address.is_usable() && !address.is_ovn_masquerade())
    }

    /// `NIC 1 (storage)`.
    pub(crate) fn describe(&self, position: usize) -> String {
        let network = self.network.as_ref().map_or("", |network| network.label());
        match [network, &self.name].into_iter().find(|text| !text.is_empty()) {
            Some(label) => format!("NIC {position} ({label})"),
            None => format!("NIC {position}"),
        }
    }
}
