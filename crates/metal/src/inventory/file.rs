//! Reads the inventory file.

use std::collections::HashMap;
use std::sync::Arc;

use mooring_core::{
    Address, AddressType, Machine, Named, Nic, NicKind, NodeAddress, Origin, is_label_key, is_reserved_label,
    label_value, parse_range,
};
use mooring_input::yaml::{Fields, Node};
use mooring_input::{Diagnostic, Source, split_list};

pub(crate) const SCHEME: &str = "metal://";

const MACHINE_KEYS: [&str; 12] = [
    "name",
    "providerID",
    "systemUUID",
    "type",
    "instanceType",
    "zone",
    "region",
    "labels",
    "hostname",
    "internalDNS",
    "externalDNS",
    "nics",
];
const NIC_KEYS: [&str; 7] = ["name", "mac", "network", "subnet", "addresses", "public", "cni"];
const ADDRESS_KEYS: [&str; 5] = ["address", "primary", "public", "origin", "subnet"];

pub(super) struct Listed {
    pub machine: Machine,
    pub system_uuid: Option<String>,
    pub line: usize,
}

pub(super) fn parse(source: &Source) -> Result<Vec<Listed>, Diagnostic> {
    let mut reader = Reader::default();
    let root = Node::parse_streaming(source, "machines", |node| reader.add(node))?;
    let top = root.strict_fields(&["machines", "zone", "region"])?;
    // The key is required so that a file caught empty in mid-write is a broken edit, not an empty inventory.
    let machines = top.require("machines")?;
    if machines.is_map() && machines.fields(&["name"], &mut Vec::new())?.get("name").is_none() {
        return Err(machines.error("machines is not a list", "start each machine with \"- name: NAME\""));
    }
    // A lone machine that is not written as a list is still in the tree.
    machines.items().iter().try_for_each(|node| reader.add(node))?;
    let (zone, region) = (word(top, "zone")?, word(top, "region")?);
    for Listed { machine, .. } in &mut reader.listed {
        machine.zone = machine.zone.take().or_else(|| zone.clone());
        machine.region = machine.region.take().or_else(|| region.clone());
    }
    Ok(reader.listed)
}

#[derive(Default)]
struct Reader {
    listed: Vec<Listed>,
    /// What every machine starts from, so that all share one empty set of stock rules.
    blank: Machine,
    /// One copy of each network's and subnet's name.
    names: HashMap<String, Arc<Named>>,
}

impl Reader {
    fn add(&mut self, node: &Node) -> Result<(), Diagnostic> {
        if node.is_null() {
            return Ok(());
        }
        let listed = self.machine(node)?;
        self.listed.push(listed);
        Ok(())
    }

    fn machine(&mut self, node: &Node) -> Result<Listed, Diagnostic> {
        let fields = node.strict_fields(&MACHINE_KEYS)?;
        let name =
            fields.get("name").ok_or_else(|| node.error("name is missing", "add \"name:\" with the Node's name"))?;
        let name = host_name(name, name.text()?.trim())?.to_owned();
        let mut names = Vec::new();
        for kind in [AddressType::InternalDNS, AddressType::Hostname, AddressType::ExternalDNS] {
            for item in fields.items(&kind.to_string()) {
                for name in split_list(item.text()?) {
                    names.push(NodeAddress::new(kind, host_name(item, name)?));
                }
            }
        }
        // Lists get their exact size here and below: one that grows has room for four, which adds up.
        let mut nics = Vec::with_capacity(fields.items("nics").len());
        for nic in fields.items("nics").iter().filter(|nic| !nic.is_null()) {
            nics.push(self.nic(nic)?);
        }
        let machine = Machine {
            provider_id: word(fields, "providerID")?.unwrap_or_else(|| format!("{SCHEME}{name}")),
            name,
            nics,
            names,
            instance_type: word(fields, "type")?.or(word(fields, "instanceType")?),
            zone: word(fields, "zone")?,
            region: word(fields, "region")?,
            extra_labels: fields.get("labels").map(labels).transpose()?.unwrap_or_default(),
            ..self.blank.clone()
        };
        Ok(Listed {
            machine,
            system_uuid: word(fields, "systemUUID")?.map(|uuid| uuid.to_lowercase()),
            line: node.line(),
        })
    }

    fn nic(&mut self, node: &Node) -> Result<Nic, Diagnostic> {
        let fields = node.strict_fields(&NIC_KEYS)?;
        let subnet = self.named(fields, "subnet")?;
        let mut addresses = Vec::with_capacity(fields.items("addresses").len());
        for item in fields.items("addresses").iter().filter(|item| !item.is_null()) {
            addresses.extend(self.addresses(item, subnet.as_ref())?);
        }
        for item in fields.items("public") {
            addresses.extend(parse_addresses(item)?.into_iter().map(|address| Address { public: true, ..address }));
        }
        for (address, order) in addresses.iter_mut().zip(0..) {
            address.order = Some(order);
        }
        Ok(Nic {
            name: word(fields, "name")?.unwrap_or_default(),
            mac: fields.get("mac").map(mac).transpose()?.unwrap_or_default(),
            network: self.named(fields, "network")?,
            kind: if fields.bool("cni")? == Some(true) { NicKind::Cni } else { NicKind::Machine },
            addresses,
            ..Nic::default()
        })
    }

    /// One item of `addresses`: plain text, or a mapping that says more about it.
    fn addresses(&mut self, item: &Node, nic_subnet: Option<&Arc<Named>>) -> Result<Vec<Address>, Diagnostic> {
        if !item.is_map() {
            let in_subnet = |address| Address { subnet: nic_subnet.cloned(), ..address };
            return Ok(parse_addresses(item)?.into_iter().map(in_subnet).collect());
        }
        let fields = item.strict_fields(&ADDRESS_KEYS)?;
        let mut addresses = parse_addresses(fields.require("address")?)?;
        for address in &mut addresses {
            address.primary = fields.bool("primary")?.unwrap_or(false);
            address.public = fields.bool("public")?.unwrap_or(false);
            address.origin = fields.get("origin").map(origin).transpose()?.unwrap_or_default();
            address.subnet = self.named(fields, "subnet")?.or_else(|| nic_subnet.cloned());
        }
        Ok(addresses)
    }

    fn named(&mut self, fields: Fields<'_>, key: &str) -> Result<Option<Arc<Named>>, Diagnostic> {
        Ok(word(fields, key)?
            .map(|name| self.names.entry(name).or_insert_with_key(|name| Named::new("", name)).clone()))
    }
}

fn word(fields: Fields<'_>, key: &str) -> Result<Option<String>, Diagnostic> {
    Ok(fields.text(key)?.map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned))
}

fn host_name<'a>(node: &Node, text: &'a str) -> Result<&'a str, Diagnostic> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if !is_plain || !(1..=253).contains(&text.len()) {
        return Err(node.error(format!("{text:?} is not a host name"), "use only letters, digits, hyphens and dots"));
    }
    Ok(text)
}

/// BMCs and switches print hyphens, dots or nothing between the digits. Selectors compare the form with colons.
fn mac(node: &Node) -> Result<String, Diagnostic> {
    let text = node.text()?.trim();
    let digits: Vec<char> = text.to_ascii_lowercase().chars().filter(|c| !matches!(c, ':' | '-' | '.')).collect();
    // Ethernet has 6 bytes, and InfiniBand 8 or 20.
    if ![0, 12, 16, 40].contains(&digits.len()) || !digits.iter().all(char::is_ascii_hexdigit) {
        return Err(node.error(format!("{text:?} is not a MAC address"), "write one such as 3c:ec:ef:01:02:03"));
    }
    Ok(digits.chunks(2).map(String::from_iter).collect::<Vec<_>>().join(":"))
}

fn parse_addresses(node: &Node) -> Result<Vec<Address>, Diagnostic> {
    let one = |text: &str| {
        let not_an_address =
            || node.error(format!("{text:?} is not an address"), "write one such as 10.0.0.5 or 10.0.0.5/24");
        let range = parse_range(text).ok_or_else(not_an_address)?;
        let is_broadcast = range.addr().is_ipv4() && range.addr() == range.broadcast();
        if (range.addr() == range.network() || is_broadcast) && range.prefix_len() < range.max_prefix_len() - 1 {
            let what = if is_broadcast { "a broadcast address" } else { "a network" };
            return Err(node.error(format!("{text} is {what}"), "write the machine's own address before the slash"));
        }
        Ok(Address { prefix_len: text.contains('/').then(|| range.prefix_len()), ..Address::new(range.addr()) })
    };
    split_list(node.text()?).map(one).collect()
}

fn origin(node: &Node) -> Result<Origin, Diagnostic> {
    match node.text()?.trim().to_lowercase().as_str() {
        "dhcp" => Ok(Origin::Dhcp),
        "static" => Ok(Origin::Static),
        "slaac" => Ok(Origin::Slaac),
        other => Err(node.error(format!("{other:?} is not an origin"), "write dhcp, static or slaac")),
    }
}

fn labels(node: &Node) -> Result<Vec<(String, String)>, Diagnostic> {
    let mut labels = Vec::new();
    for entry in node.entries()? {
        let key = &*entry.key;
        if !is_label_key(key) || is_reserved_label(key) {
            let fix = "use a valid label key outside kubernetes.io and k8s.io, such as example.com/rack";
            return Err(entry.error(format!("{key:?} cannot be set as a label"), fix));
        }
        let value = if entry.value.is_null() { "" } else { entry.value.text()? };
        if label_value(value) != value {
            let fix = format!("write {:?}", label_value(value));
            return Err(entry.error(format!("{value:?} is not a valid label value"), fix));
        }
        labels.push((key.to_owned(), value.to_owned()));
    }
    Ok(labels)
}
