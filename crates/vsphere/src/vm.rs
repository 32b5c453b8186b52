//! What is kept of a VM, and the machine that it describes.

pub(crate) mod draft;
pub(crate) mod fingerprint;
mod guestinfo;
mod instance_type;
mod interface;
pub(crate) mod properties;

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use mooring_core::{Address, AddressType, Machine, Named, Nic, NicKind, NodeAddress, StockRules};

use self::fingerprint::Fingerprint;
use self::interface::{GuestAddress, Mac};
use crate::uuid::Uuid;

pub(crate) const PROVIDER_ID_PREFIX: &str = "vsphere://";

/// One is kept for every Node, so it is a good deal smaller than a [`Machine`].
#[derive(Debug, Default)]
pub(crate) struct Vm {
    /// In the inventory.
    pub name: Box<str>,
    pub uuid: Option<Uuid>,
    pub host_name: Box<str>,
    pub stopped: bool,
    /// It can never run, so it is no Node's machine, though it may have one's UUID.
    pub template: bool,
    /// Why nothing else here can be trusted: `inaccessible`, `orphaned` and the like.
    pub unreadable: Option<Box<str>>,
    pub fingerprint: Fingerprint,
    instance_type: Option<Arc<str>>,
    /// vCenter gave a fault for a part of the instance type.
    instance_type_pending: bool,
    adapters: Box<[Adapter]>,
    metadata_fault: Option<&'static str>,
}

#[derive(Debug)]
struct Adapter {
    key: i32,
    mac: Option<Mac>,
    network: Option<Arc<Named>>,
    disconnected: bool,
    addresses: Box<[GuestAddress]>,
    declared: Vec<IpAddr>,
}

impl Vm {
    pub fn machine(&self, stock_rules: Arc<StockRules>) -> Machine {
        let host_name = (!self.host_name.is_empty()).then(|| NodeAddress::new(AddressType::Hostname, &self.host_name));
        let note = |why| format!("Static addresses in the VM's guestinfo.metadata are not preferred, because {why}.");
        Machine {
            provider_id: self.uuid.map(|uuid| format!("{PROVIDER_ID_PREFIX}{uuid}")).unwrap_or_default(),
            name: self.name.to_string(),
            stopped: self.stopped,
            nics: self.adapters.iter().map(Adapter::nic).collect(),
            names: host_name.into_iter().collect(),
            instance_type: self.instance_type.as_deref().map(str::to_owned),
            labels_pending: self.instance_type_pending,
            guest_agent: Some("VMware Tools"),
            notes: self.metadata_fault.map(note).into_iter().collect(),
            stock_rules,
            ..Machine::default()
        }
    }

    /// Whether nothing was read that tells it from any other.
    pub fn is_blank(&self) -> bool {
        self.name.is_empty() && self.uuid.is_none() && self.adapters.is_empty()
    }

    /// Whether reading it again could bring nothing more.
    pub fn is_whole(&self) -> bool {
        self.unreadable.is_none() && !self.instance_type_pending
    }

    /// Whether the guest reports this address on a virtual NIC.
    pub fn has_address(&self, ip: IpAddr) -> bool {
        self.adapters.iter().any(|adapter| adapter.is_virtual() && adapter.addresses.iter().any(|it| it.ip == ip))
    }
}

impl Adapter {
    fn is_virtual(&self) -> bool {
        self.key >= 0
    }

    fn nic(&self) -> Nic {
        let mut seen = HashSet::new();
        let mut addresses = Vec::with_capacity(self.addresses.len());
        addresses.extend(self.addresses.iter().filter(|it| seen.insert(it.ip)).zip(0..).map(|(it, order)| Address {
            prefix_len: it.prefix_len,
            origin: it.origin,
            state: it.state,
            order: Some(order),
            ..Address::new(it.ip)
        }));
        Nic {
            id: if self.is_virtual() { self.key.to_string() } else { String::new() },
            mac: self.mac.map(|mac| mac.to_string()).unwrap_or_default(),
            kind: if self.is_virtual() { NicKind::Machine } else { NicKind::Guest },
            network: self.network.clone(),
            addresses,
            declared: self.declared.clone(),
            disconnected: self.disconnected,
            ..Nic::default()
        }
    }
}
