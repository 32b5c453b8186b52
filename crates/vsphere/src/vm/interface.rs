//! A VM's network interfaces, as its hardware list and its guest describe them.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;

use mooring_core::{AddressState, Origin, parse_ip};

use super::properties::Value;

/// An interface as the hardware list or the guest describes it.
#[derive(Default, Hash)]
pub(super) struct Interface {
    /// The device's key. Negative for a device that the guest made.
    pub key: i32,
    pub mac: Option<Mac>,
    pub network_id: String,
    pub network_name: String,
    pub disconnected: bool,
    pub addresses: Vec<GuestAddress>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct GuestAddress {
    pub ip: IpAddr,
    pub prefix_len: Option<u8>,
    pub origin: Origin,
    pub state: AddressState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mac([u8; 6]);

/// Virtual NICs in device order with what the guest reports for them, then the guest's own devices.
pub(super) fn merge(mut interfaces: Vec<Interface>, reported: Vec<Interface>) -> Vec<Interface> {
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

pub(super) fn virtual_nic<'a>(device: impl Value<'a>) -> Option<Interface> {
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

pub(super) fn guest_nics<'a>(list: impl Value<'a>) -> Vec<Interface> {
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

impl Hash for GuestAddress {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ip, self.prefix_len, self.origin as u8, self.state as u8).hash(state);
    }
}

impl Mac {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().split([':', '-']);
        let mut bytes = [0; 6];
        for byte in &mut bytes {
            *byte = u8::from_str_radix(parts.next()?, 16).ok()?;
        }
        parts.next().is_none().then_some(Self(bytes))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}
