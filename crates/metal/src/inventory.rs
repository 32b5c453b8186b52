//! The inventory, and finding a Node's machine in it.

mod file;

use std::collections::HashMap;
use std::net::IpAddr;

use mooring_cloud::{Answer, NodeQuery, Trouble, TroubleKind};
use mooring_core::{Machine, NicKind};
use mooring_input::{Diagnostic, MIB, Source};

pub(crate) use file::SCHEME;

pub(crate) const INVENTORY_SIZE_LIMIT: usize = 16 * MIB;

/// Reads an inventory for `explain --from`.
pub fn read_inventory(source: &Source) -> Result<Vec<Machine>, Diagnostic> {
    source.check_size(INVENTORY_SIZE_LIMIT)?;
    Inventory::parse(source).map(Inventory::into_machines)
}

#[derive(Default)]
pub(crate) struct Inventory {
    machines: Vec<Machine>,
    /// The machine that has each identity.
    index: HashMap<Identity, usize>,
    /// The machines whose name starts with each host name.
    by_host_name: HashMap<String, Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Name(String),
    ProviderId(String),
    SystemUuid(String),
}

impl Inventory {
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        let listing = file::parse(source)?;
        let mut inventory = Self { machines: Vec::with_capacity(listing.len()), ..Self::default() };
        let mut lines = Vec::new();
        for listed in listing {
            let position = inventory.machines.len();
            let name = listed.machine.name.to_lowercase();
            inventory.by_host_name.entry(host_name(&name).to_owned()).or_default().push(position);
            let identities = [
                ("name", Some(Identity::Name(name))),
                ("providerID", Some(Identity::ProviderId(listed.machine.provider_id.clone()))),
                ("systemUUID", listed.system_uuid.map(Identity::SystemUuid)),
            ];
            for (key, identity) in identities {
                if let Some(first) = identity.and_then(|identity| inventory.index.insert(identity, position)) {
                    let problem =
                        format!("{} has the same {key} as the machine on line {}", listed.machine.name, lines[first]);
                    return Err(source.error(problem, "remove one of the two, or change it").at_line(listed.line));
                }
            }
            lines.push(listed.line);
            inventory.machines.push(listed.machine);
        }
        inventory.note_shared_addresses(&lines);
        Ok(inventory)
    }

    /// An entry that was copied and half edited would give two Nodes one address. It is no error, since a link that
    /// never leaves its machine may repeat. An address that has others beside it is taken for a VIP, and passed over.
    fn note_shared_addresses(&mut self, lines: &[usize]) {
        let mut holders: HashMap<(&str, IpAddr), usize> = HashMap::new();
        let mut notes = Vec::new();
        for position in 0..self.machines.len() {
            let shared = sole_addresses(&self.machines[position]).into_iter().find_map(|(network, ip)| {
                Some((ip, *holders.entry((network, ip)).or_insert(position))).filter(|&(_, first)| first != position)
            });
            if let Some((ip, first)) = shared {
                let note = format!(
                    "The inventory gives {ip} to this machine (line {}) and to {} (line {}). \
                     Fix: correct one of them or, if their networks differ, name each under network.",
                    lines[position], self.machines[first].name, lines[first]
                );
                notes.push((position, note));
            }
        }
        for (position, note) in notes {
            self.machines[position].notes.push(note);
        }
    }

    pub fn into_machines(self) -> Vec<Machine> {
        self.machines
    }

    /// By providerID, else system UUID, else name, else a short name against a full one.
    pub fn find(&self, node: &NodeQuery) -> Answer {
        let name = node.name.to_lowercase();
        let identities = [
            node.provider_id.clone().map(Identity::ProviderId),
            node.system_uuid.as_ref().map(|uuid| Identity::SystemUuid(uuid.to_lowercase())),
            Some(Identity::Name(name.clone())),
        ];
        if let Some(&position) = identities.iter().flatten().find_map(|identity| self.index.get(identity)) {
            return self.machines[position].clone().into();
        }
        let same_host =
            self.by_host_name.get(host_name(&name)).into_iter().flatten().map(|&position| &self.machines[position]);
        // Two full names that differ are two machines.
        let fitting: Vec<&Machine> =
            same_host.filter(|machine| !name.contains('.') || !machine.name.contains('.')).collect();
        match fitting[..] {
            [] => Answer::NotFound,
            [machine] => machine.clone().into(),
            _ => {
                let names: Vec<&str> = fitting.iter().map(|machine| machine.name.as_str()).collect();
                let message =
                    format!("the inventory's {} all fit this Node; give one its name or systemUUID", names.join(", "));
                Answer::Unknown(Trouble::new(TroubleKind::Ambiguous, message))
            }
        }
    }
}

/// Each private address that is its NIC's only one of that family, with the NIC's network.
fn sole_addresses(machine: &Machine) -> Vec<(&str, IpAddr)> {
    let mut sole = Vec::new();
    for nic in machine.nics.iter().filter(|nic| nic.kind == NicKind::Machine) {
        let network = nic.network.as_ref().map_or("", |network| &network.name);
        for is_ipv4 in [true, false] {
            let mut own = nic.addresses.iter().filter(|address| !address.public && address.ip.is_ipv4() == is_ipv4);
            if let (Some(only), None) = (own.next(), own.next()) {
                sole.push((network, only.ip));
            }
        }
    }
    sole
}

fn host_name(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Inventory, Diagnostic> {
        Inventory::parse(&Source::new("inventory.yaml", text))
    }

    #[test]
    fn a_node_is_found_by_provider_id_then_uuid_then_name() {
        let inventory = parse(
            "machines:\n- {name: A, providerID: 'metal3://x'}\n- {name: b, systemUUID: AB-12}\n\
             - {name: c.one.example}\n- {name: c.two.example}\n- {name: d.one.example}",
        )
        .unwrap();
        let find = |name: &str, provider_id: Option<&str>, uuid: Option<&str>| {
            let (provider_id, system_uuid) = (provider_id.map(Into::into), uuid.map(Into::into));
            match inventory.find(&NodeQuery { name: name.into(), provider_id, system_uuid, wants_labels: true }) {
                Answer::Found(machine) => machine.name,
                Answer::Unknown(trouble) => trouble.to_string(),
                other => format!("{other:?}"),
            }
        };
        assert_eq!(find("b", Some("metal3://x"), Some("ab-12")), "A");
        assert_eq!(find("a", None, Some("ab-12")), "b");
        assert_eq!(find("a", None, Some("other")), "A");
        assert_eq!(find("b.corp.example", None, None), "b");
        assert_eq!(find("d", None, None), "d.one.example");
        assert_eq!(find("d.two.example", None, None), "NotFound");
        assert!(find("c", None, None).contains("c.one.example, c.two.example"));
    }

    #[test]
    fn the_file_s_zone_applies_wherever_it_stands_and_machines_may_share_an_anchor() {
        let list = "machines:\n- &a {name: a, type: small}\n- {<<: *a, name: b, zone: own}\n-\n";
        for text in [format!("zone: all\n{list}"), format!("{list}zone: all\n")] {
            let machines = parse(&text).unwrap().into_machines();
            let facts: Vec<_> = machines.iter().map(|it| (it.zone.as_deref(), it.instance_type.as_deref())).collect();
            assert_eq!(facts, [(Some("all"), Some("small")), (Some("own"), Some("small"))]);
        }
        assert_eq!(parse("machines: {name: lone}").unwrap().into_machines()[0].name, "lone");
    }

    #[test]
    fn a_mac_address_is_read_in_every_vendor_s_spelling() {
        for mac in ["3C:EC:EF:01:02:03", "3c-ec-ef-01-02-03", "3cec.ef01.0203", "3CECEF010203"] {
            let machines =
                parse(&format!("machines: [{{name: a, nics: [{{mac: '{mac}'}}]}}]")).unwrap().into_machines();
            assert_eq!(machines[0].nics[0].mac, "3c:ec:ef:01:02:03");
        }
    }

    #[test]
    fn an_address_that_two_machines_would_lead_with_is_noted() {
        let notes = |second: &str| {
            let text =
                format!("machines:\n- {{name: a, nics: [{{addresses: 10.0.0.5}}]}}\n- {{name: b, nics: [{second}]}}");
            parse(&text).unwrap().into_machines().into_iter().flat_map(|machine| machine.notes).collect::<String>()
        };
        let copied = notes("{addresses: [10.0.0.5/24, 'fd00::6']}");
        assert!(
            copied.starts_with("The inventory gives 10.0.0.5 to this machine (line 3) and to a (line 2)"),
            "{copied}"
        );
        for fine in ["{addresses: [10.0.0.5, 10.0.0.6]}", "{network: edge, addresses: 10.0.0.5}", "{public: 10.0.0.5}"]
        {
            assert_eq!(notes(fine), "", "{fine}");
        }
    }

    #[test]
    fn mistakes_are_reported_with_line_and_fix() {
        let cases = [
            ("", "inventory.yaml:1: machines is missing"),
            ("machines:\n- name: a\n- name: A", "inventory.yaml:3: A has the same name as the machine on line 2"),
            ("machines:\n- name: a\n  nic: []", "inventory.yaml:3: unknown key \"nic\". Fix: did you mean \"nics\"?"),
            ("machines:\n- zone: a", "inventory.yaml:2: name is missing"),
            (
                "machines:\n- name: a\n  nics:\n  - addresses: [10.0.0.300]",
                "inventory.yaml:4: \"10.0.0.300\" is not an address",
            ),
            (
                "machines:\n- name: a\n  nics:\n  - addresses: [10.0.0.0/24]",
                "inventory.yaml:4: 10.0.0.0/24 is a network",
            ),
            ("machines:\n- name: a\n  labels: {k8s.io/x: y}", "inventory.yaml:3: \"k8s.io/x\" cannot be set"),
            (
                "machines:\n- name: a\n  labels: {rack: Rack 4}",
                "inventory.yaml:3: \"Rack 4\" is not a valid label value",
            ),
            ("machines:\n  a: {nics: []}", "inventory.yaml:2: machines is not a list"),
            ("machines:\n- name: node 1", "inventory.yaml:2: \"node 1\" is not a host name"),
            ("machines:\n- name: a\n  hostname: a.example/", "inventory.yaml:3: \"a.example/\" is not a host name"),
            ("machines:\n- name: a\n  nics: [{mac: 3c-ec}]", "inventory.yaml:3: \"3c-ec\" is not a MAC address"),
            (
                "machines:\n- name: a\n  nics: [{addresses: 10.0.0.255/24}]",
                "inventory.yaml:3: 10.0.0.255/24 is a broadcast",
            ),
            ("version: 2\nmachines: []", "inventory.yaml:1: unknown key \"version\""),
        ];
        for (text, expected) in cases {
            let message = parse(text).err().expect(text).to_string();
            assert!(message.starts_with(expected) && message.contains("Fix: "), "{message}");
        }
    }
}
