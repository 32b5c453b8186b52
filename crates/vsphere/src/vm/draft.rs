//! Builds a VM from its properties as they arrive.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use mooring_core::Named;

use super::instance_type::instance_type;
use super::interface::{Interface, guest_nics, merge, virtual_nic};
use super::properties::{
    CONNECTION, CPUS, DEVICES, EXTRA_CONFIG, GUEST_ID, GUEST_NICS, HOST_NAME, MEMORY, POWER, TEMPLATE, UUID, Value,
};
use super::{Adapter, Vm, guestinfo};
use crate::uuid::Uuid;

/// Values that many VMs have in common, stored once.
#[derive(Default)]
pub(crate) struct Shared {
    networks: HashMap<(String, String), Arc<Named>>,
    instance_types: HashSet<Arc<str>>,
}

impl Shared {
    fn network(&mut self, id: String, name: String) -> Option<Arc<Named>> {
        let known = !id.is_empty() || !name.is_empty();
        known.then(|| self.networks.entry((id, name)).or_insert_with_key(|(id, name)| Named::new(id, name)).clone())
    }

    fn instance_type(&mut self, text: String) -> Arc<str> {
        let shared = self.instance_types.get(text.as_str()).cloned().unwrap_or_else(|| text.into());
        self.instance_types.insert(shared.clone());
        shared
    }
}

/// A VM whose properties are still arriving.
#[derive(Default)]
pub(crate) struct Draft {
    vm: Vm,
    cpus: Option<u32>,
    memory_mb: u64,
    guest_id: String,
    hardware: Vec<Interface>,
    reported: Vec<Interface>,
    metadata: String,
    encoding: String,
}

impl Draft {
    pub fn set<'a>(&mut self, path: &str, value: impl Value<'a>) {
        if path == GUEST_NICS {
            self.reported = guest_nics(value);
            return self.vm.fingerprint.record(path, &self.reported);
        }
        self.vm.fingerprint.set(path, Some(value));
        let text = value.text();
        match path {
            "name" => self.vm.name = text.into(),
            UUID | POWER | CONNECTION if text.is_empty() => {}
            UUID => match Uuid::parse(&text) {
                Some(uuid) => self.vm.uuid = Some(uuid),
                None => self.set_unreadable(&format!("its {UUID} is no UUID")),
            },
            TEMPLATE => self.vm.template = text == "true",
            HOST_NAME => self.vm.host_name = text.trim().into(),
            POWER => match &*text {
                "poweredOn" => {}
                "poweredOff" | "suspended" => self.vm.stopped = true,
                _ => self.set_unreadable(&format!("its {POWER} is of no known kind")),
            },
            CONNECTION if text != "connected" => self.vm.unreadable = Some(text.into()),
            CPUS => self.cpus = text.parse().ok(),
            MEMORY => self.memory_mb = text.parse().unwrap_or(0),
            GUEST_ID => self.guest_id = text.into(),
            DEVICES => self.hardware = value.items().filter_map(virtual_nic).collect(),
            EXTRA_CONFIG => value.items().for_each(|option| self.set_option(option)),
            _ if path.starts_with(EXTRA_CONFIG) => self.set_option(value),
            _ => {}
        }
    }

    /// vCenter gave a fault in place of a property. The VM is still served if its addresses and state are known.
    pub fn set_missing(&mut self, path: &str, fault: &str) {
        match path {
            UUID | GUEST_NICS | DEVICES | POWER | CONNECTION => self.set_unreadable(&format!("{fault} for its {path}")),
            CPUS | MEMORY | GUEST_ID => self.vm.instance_type_pending = true,
            _ => {}
        }
    }

    pub fn set_unreadable(&mut self, why: &str) {
        self.vm.unreadable.get_or_insert_with(|| format!("unreadable ({why})").into());
    }

    fn set_option<'a>(&mut self, option: impl Value<'a>) {
        match &*option.string("key") {
            "guestinfo.metadata" => self.metadata = option.string("value").into(),
            "guestinfo.metadata.encoding" => self.encoding = option.string("value").into(),
            _ => {}
        }
    }

    pub fn finish(self, shared: &mut Shared) -> Vm {
        let mut vm = self.vm;
        let cpus = self.cpus.filter(|_| !vm.instance_type_pending);
        vm.instance_type = cpus.map(|cpus| shared.instance_type(instance_type(cpus, self.memory_mb, &self.guest_id)));
        vm.adapters = (merge(self.hardware, self.reported).into_iter())
            .map(|interface| Adapter {
                key: interface.key,
                mac: interface.mac,
                network: shared.network(interface.network_id, interface.network_name),
                disconnected: interface.disconnected,
                addresses: interface.addresses.into(),
                declared: Vec::new(),
            })
            .collect();
        if !self.metadata.is_empty() {
            match guestinfo::declarations(&self.metadata, &self.encoding) {
                Ok(declarations) => declarations.into_iter().for_each(|it| declare(&mut vm.adapters, &it)),
                Err(why) => vm.metadata_fault = Some(why),
            }
        }
        vm
    }
}

/// Gives each address to the NIC that shows it. One that has not appeared yet is expected on the NIC with the declared
/// MAC address, else on one that shows another address of the declaration, else on the first.
fn declare(adapters: &mut [Adapter], declaration: &guestinfo::Declaration) {
    let showing = |ip: &IpAddr| adapters.iter().position(|adapter| adapter.addresses.iter().any(|it| it.ip == *ip));
    let shown_on: Vec<Option<usize>> = declaration.addresses.iter().map(showing).collect();
    let has_mac = |adapter: &Adapter| declaration.mac.is_some() && adapter.mac == declaration.mac;
    let matching = adapters.iter().position(|adapter| adapter.is_virtual() && has_mac(adapter));
    let expected_on = matching.or_else(|| shown_on.iter().flatten().copied().min()).unwrap_or(0);
    for (&ip, position) in declaration.addresses.iter().zip(shown_on) {
        if let Some(adapter) = adapters.get_mut(position.unwrap_or(expected_on)) {
            adapter.declared.push(ip);
        }
    }
}
