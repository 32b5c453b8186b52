//! Reads a VM's properties, whether they come as SOAP or as JSON.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use mooring_core::{AddressState, Named, Origin, parse_ip};

use super::instance_type::instance_type;
use super::{Adapter, GuestAddress, Mac, Vm, guestinfo};
use crate::uuid::Uuid;
use crate::vim::Element;

pub(crate) const UUID: &str = "summary.config.uuid";
pub(crate) const CONNECTION: &str = "runtime.connectionState";
pub(crate) const HOST_NAME: &str = "guest.hostName";
pub(crate) const EXTRA_CONFIG: &str = "config.extraConfig";
const POWER: &str = "runtime.powerState";
const GUEST_NICS: &str = "guest.net";
const CPUS: &str = "summary.config.numCpu";
const MEMORY: &str = "summary.config.memorySizeMB";
const GUEST_ID: &str = "summary.config.guestId";
const TEMPLATE: &str = "summary.config.template";
const DEVICES: &str = "config.hardware.device";

/// A change to any other property that is read comes with a new `config.changeVersion`.
pub(crate) const WATCHED: [&str; 5] = [GUEST_NICS, HOST_NAME, POWER, CONNECTION, "config.changeVersion"];
pub(crate) const UNWATCHED: [&str; 7] = ["name", UUID, TEMPLATE, CPUS, MEMORY, GUEST_ID, DEVICES];
/// Asking by key leaves out the rest of `extraConfig`, which is large and holds the VM's bootstrap secrets.
pub(crate) const METADATA: [&str; 2] =
    ["config.extraConfig[\"guestinfo.metadata\"]", "config.extraConfig[\"guestinfo.metadata.encoding\"]"];

/// A value of the vSphere API.
pub(crate) trait Value<'a>: Copy {
    /// The values of a field: one, or several if it is a list.
    fn all(self, field: &'static str) -> impl Iterator<Item = Self>;

    /// The items of a value that is itself a list.
    fn items(self) -> impl Iterator<Item = Self>;

    fn text(self) -> Cow<'a, str>;

    fn get(self, field: &'static str) -> Option<Self> {
        self.all(field).next()
    }

    /// The text of a field, which is empty if it is unset.
    fn string(self, field: &'static str) -> Cow<'a, str> {
        self.get(field).map(Self::text).unwrap_or_default()
    }

    fn parsed<T: FromStr>(self, field: &'static str) -> Option<T> {
        self.string(field).trim().parse().ok()
    }
}

impl<'a> Value<'a> for Element<'a> {
    fn all(self, field: &'static str) -> impl Iterator<Item = Self> {
        Element::all(self, field)
    }

    fn items(self) -> impl Iterator<Item = Self> {
        self.children()
    }

    fn text(self) -> Cow<'a, str> {
        Element::text(self)
    }
}

/// A digest of each [`WATCHED`] property, as far as it matters. Zero stands for unset or empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Fingerprint([u64; WATCHED.len()]);

impl Fingerprint {
    pub fn set<'a>(&mut self, path: &str, value: Option<impl Value<'a>>) {
        match path {
            GUEST_NICS => self.record(path, &value.map(guest_nics).unwrap_or_default()),
            _ => self.record(path, value.map(Value::text).unwrap_or_default().as_bytes()),
        }
    }

    fn record(&mut self, path: &str, content: &[impl Hash]) {
        if let Some(slot) = WATCHED.iter().position(|&watched| watched == path) {
            self.0[slot] = if content.is_empty() { 0 } else { digest(content) };
        }
    }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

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

/// An interface as the hardware list or the guest describes it.
#[derive(Default, Hash)]
struct Interface {
    /// The device's key. Negative for a device that the guest made.
    key: i32,
    mac: Option<Mac>,
    network_id: String,
    network_name: String,
    disconnected: bool,
    addresses: Vec<GuestAddress>,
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

/// Virtual NICs in device order with what the guest reports for them, then the guest's own devices.
fn merge(mut interfaces: Vec<Interface>, reported: Vec<Interface>) -> Vec<Interface> {
    for report in reported {
        // A bond or VLAN that borrows a NIC's MAC address is reported under that NIC's key too.
        match interfaces.iter_mut().find(|known| known.key == report.key && report.key >= 0) {
            Some(known) => {
                known.addresses.extend(report.addresses);
                if !report.network_name.is_empty() {
                    known.network_name = report.network_name;
                }
            }
            None => interfaces.push(report),
        }
    }
    // "Network adapter 1" has key 4000. Other kinds, such as SR-IOV functions, have keys on either side.
    interfaces.sort_by_key(|interface| (interface.key < 0, !(4000..5000).contains(&interface.key), interface.key));
    interfaces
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

fn virtual_nic<'a>(device: impl Value<'a>) -> Option<Interface> {
    // JSON does not name a device's type, but only network cards have these fields.
    device.get("macAddress").or_else(|| device.get("addressType"))?;
    let backing = device.get("backing");
    let network_id = backing.and_then(|backing| {
        let distributed = || backing.get("port")?.get("portgroupKey");
        backing.get("network").or_else(distributed).or_else(|| backing.get("opaqueNetworkId"))
    });
    Some(Interface {
        key: device.parsed("key")?,
        mac: Mac::parse(&device.string("macAddress")),
        network_id: network_id.map(Value::text).unwrap_or_default().into(),
        network_name: backing.map(|backing| backing.string("deviceName")).unwrap_or_default().into(),
        disconnected: device.get("connectable").is_some_and(|cable| cable.string("connected") == "false"),
        addresses: Vec::new(),
    })
}

fn guest_nics<'a>(list: impl Value<'a>) -> Vec<Interface> {
    let interfaces = list.items().map(|nic| Interface {
        key: nic.parsed("deviceConfigId").unwrap_or(-1),
        mac: Mac::parse(&nic.string("macAddress")),
        network_id: String::new(),
        network_name: nic.string("network").into(),
        disconnected: nic.string("connected") == "false",
        addresses: guest_addresses(nic),
    });
    // Every pod adds a device with only a link-local address. Those would cost memory and a lookup each.
    let link_local = |address: &GuestAddress| matches!(address.ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    let mut interfaces: Vec<_> = interfaces.filter(|it| it.key >= 0 || !it.addresses.iter().all(link_local)).collect();
    interfaces.sort_by_key(|interface| interface.key);
    interfaces
}

/// The plain list gives the order that the stock controller sees, and `ipConfig` the details.
fn guest_addresses<'a>(nic: impl Value<'a>) -> Vec<GuestAddress> {
    let ip = |text: &str| parse_ip(text.split('%').next()?);
    let listed = nic.all("ipAddress").filter_map(|address| ip(&address.text()));
    let mut addresses: Vec<_> = listed.map(|ip| GuestAddress::new(ip, None, "", "")).collect();
    let mut unlisted = Vec::new();
    let positions: HashMap<IpAddr, usize> = addresses.iter().enumerate().map(|(at, it)| (it.ip, at)).rev().collect();
    for entry in nic.get("ipConfig").into_iter().flat_map(|config| config.all("ipAddress")) {
        let Some(ip) = ip(&entry.string("ipAddress")) else { continue };
        let address =
            GuestAddress::new(ip, entry.parsed("prefixLength"), &entry.string("origin"), &entry.string("state"));
        match positions.get(&ip) {
            Some(&at) => addresses[at] = address,
            None => unlisted.push(address),
        }
    }
    addresses.extend(unlisted);
    addresses
}

impl GuestAddress {
    fn new(ip: IpAddr, prefix_len: Option<u8>, origin: &str, state: &str) -> Self {
        let is_eui64 = matches!(ip, IpAddr::V6(ip) if ip.octets()[11..13] == [0xff, 0xfe]);
        let is_privacy = origin == "random" && ip.is_ipv6();
        Self {
            ip,
            prefix_len: prefix_len.filter(|length| (1..=if ip.is_ipv4() { 32 } else { 128 }).contains(length)),
            origin: match origin {
                "manual" => Origin::Static,
                "dhcp" => Origin::Dhcp,
                "linklayer" => Origin::Slaac,
                // Guests need not report an origin, but an address made from a MAC address gives itself away.
                _ if is_privacy || is_eui64 => Origin::Slaac,
                _ => Origin::Unknown,
            },
            state: match state {
                "deprecated" => AddressState::Deprecated,
                "tentative" | "duplicate" | "invalid" | "inaccessible" => AddressState::Tentative,
                _ if is_privacy => AddressState::Temporary,
                _ => AddressState::Usable,
            },
        }
    }
}
