//! The selector by which a recommended policy names an address's network.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use mooring_core::{Address, Family, Nic, NicKind, Selector, Verdict};

use super::case::{Case, Place};

pub(super) struct Selectors {
    /// Those that cover two NICs or subnets of some machine, as a VPC does, and so tell nothing apart.
    too_wide: HashSet<String>,
}

impl Selectors {
    pub fn new(cases: &[Case<'_>]) -> Self {
        Self { too_wide: cases.iter().flat_map(too_wide_for).collect() }
    }

    /// The widest selector that tells this address's network from the machine's others.
    pub fn widest_for(&self, case: &Case<'_>, ip: IpAddr) -> Option<String> {
        let Place { position, nic, address } = case.place(ip)?;
        let named = widest_first(nic, address).into_iter().find(|selector| !self.too_wide.contains(selector));
        Some(named.unwrap_or_else(|| Selector::NicPosition(position).to_string()))
    }
}

/// The selectors that match eligible addresses of one family in two places of this machine.
fn too_wide_for(case: &Case<'_>) -> Vec<String> {
    let mut too_wide = Vec::new();
    let mut first_places = HashMap::new();
    let eligible = case.fresh.candidates.iter().filter(|candidate| candidate.verdict != Verdict::Excluded);
    for Place { position, nic, address } in eligible.filter_map(|candidate| case.place(candidate.ip)) {
        let is_machines_own = nic.kind == NicKind::Machine && !address.public && !address.borrowed;
        // A lone /32 has no subnet of its own to be told apart by.
        if !is_machines_own || has_host_prefix(address) {
            continue;
        }
        let place = (position, address.range(), address.subnet.as_deref());
        for selector in widest_first(nic, address) {
            // Selectors match names in any letter case.
            let first_place = first_places.entry((selector.to_lowercase(), Family::of(address.ip))).or_insert(place);
            if *first_place != place {
                too_wide.push(selector);
            }
        }
    }
    too_wide
}

/// The ways to name an address's network.
fn widest_first(nic: &Nic, address: &Address) -> Vec<String> {
    let mut selectors = Vec::new();
    for (key, named) in [("network", &nic.network), ("subnet", &address.subnet)] {
        let Some(named) = named else { continue };
        let words = [&named.name, &named.id].into_iter().filter(|word| can_be_typed(word));
        selectors.extend(words.map(|word| format!("{key}={word}")));
    }
    if let Some(range) = address.range()
        && !has_host_prefix(address)
    {
        selectors.push(Selector::Range(range).to_string());
    }
    selectors
}

fn has_host_prefix(address: &Address) -> bool {
    address.range().is_some_and(|range| range.prefix_len() == range.max_prefix_len())
}

/// Whether a name survives a comma list and a trip through the clipboard.
fn can_be_typed(word: &str) -> bool {
    !word.is_empty() && word.trim() == word && !word.contains(|c: char| c.is_control() || ",\"'`".contains(c))
}

#[cfg(test)]
mod tests {
    use mooring_core::Named;

    use super::*;

    #[test]
    fn a_name_that_a_list_would_split_gives_way_to_the_id() {
        let nic = Nic { network: Some(Named::new("net-1", "red, green")), ..Nic::default() };
        let address = Address { prefix_len: Some(24), ..Address::new([10, 1, 0, 5].into()) };
        assert_eq!(widest_first(&nic, &address), ["network=net-1", "10.1.0.0/24"]);
    }
}
