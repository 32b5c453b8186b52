//! What a saved listing does not tell, and the questions that it therefore cannot answer.

use std::fmt;

use mooring_core::{AddressType, Machine, NodeAddress, Policy, Rule, Selector, parse_range};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gaps {
    /// Subnets, the ids of networks and NICs, and the further addresses that a NIC may use.
    pub ports: bool,
    /// Which of a network's addresses share a NIC, and which are floating.
    pub address_kinds: bool,
    pub nic_order: bool,
}

/// A rule of the policy that rests on what the listing lacks.
#[derive(Debug)]
pub struct Unanswerable {
    rule: Rule,
    lacks: &'static str,
}

impl Gaps {
    pub fn check_policy<'a>(
        self,
        policy: &Policy,
        machines: impl Iterator<Item = &'a Machine> + Clone,
    ) -> Result<(), Unanswerable> {
        for rule in policy.rules() {
            let is_in_listing = || machines.clone().any(|machine| rule.selector.matches_machine(machine));
            let lacks = match &rule.selector {
                Selector::NicPosition(_) if self.nic_order => "the order of the NICs",
                _ if !self.ports => continue,
                Selector::Subnet(subnet) if parse_range(subnet).is_none() => "subnets",
                Selector::Nic(_) if !is_in_listing() => "the names and ids of NICs",
                Selector::Network(name) if looks_like_uuid(name) && !is_in_listing() => "the ids of networks",
                _ => continue,
            };
            return Err(Unanswerable { rule: rule.clone(), lacks });
        }
        Ok(())
    }

    /// Where the listing does not mark floating addresses, the Node's present list does.
    pub fn fill_from_node(self, machine: &mut Machine, present: &[NodeAddress]) {
        if !self.address_kinds {
            return;
        }
        // A network's first address is always a fixed one.
        for address in machine.nics.iter_mut().flat_map(|nic| nic.addresses.iter_mut().skip(1)) {
            if let Some(entry) = present.iter().find(|entry| entry.ip() == Some(address.ip)) {
                address.public = entry.kind == AddressType::ExternalIP && address.ip.is_ipv4();
            }
        }
    }
}

fn looks_like_uuid(text: &str) -> bool {
    text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

impl fmt::Display for Unanswerable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, lacks } = self;
        write!(
            f,
            "the listing lacks {lacks}, which {rule} needs. \
             Fix: leave out --from and ask the cloud itself, or name the network or a range in the policy"
        )
    }
}

impl std::error::Error for Unanswerable {}
