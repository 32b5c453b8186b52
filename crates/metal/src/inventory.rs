//! The inventory, and finding a Node's machine in it.

mod file;

use std::collections::HashMap;

use mooring_cloud::{Answer, NodeQuery, Trouble, TroubleKind};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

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
        let mut inventory = Self::default();
        let mut lines = Vec::new();
        for listed in file::parse(source)? {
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
        Ok(inventory)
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
            ("version: 2\nmachines: []", "inventory.yaml:1: unknown key \"version\""),
        ];
        for (text, expected) in cases {
            let message = parse(text).err().expect(text).to_string();
            assert!(message.starts_with(expected) && message.contains("Fix: "), "{message}");
        }
    }
}
