//! A machine's candidate addresses, as tables, pages and JSON name them.

use mooring_core::{AddressType, Candidate, Machine, Verdict};

pub fn network_of<'a>(candidate: &Candidate, machine: &'a Machine) -> Option<&'a str> {
    Some(machine.nics.get(candidate.nic?)?.network.as_ref()?.label()).filter(|label| !label.is_empty())
}

pub fn subnet_of<'a>(candidate: &Candidate, machine: &'a Machine) -> Option<&'a str> {
    let address = machine.nics.get(candidate.nic?)?.addresses.iter().find(|address| address.ip == candidate.ip)?;
    Some(address.subnet.as_ref()?.label()).filter(|label| !label.is_empty())
}

/// The headings, and a row for each candidate.
pub fn rows(candidates: &[Candidate], machine: &Machine) -> ([&'static str; 5], Vec<[String; 5]>) {
    let by_subnet = only_subnets_differ(candidates, machine);
    let row = |candidate| {
        let network = if by_subnet { subnet_of(candidate, machine) } else { network_of(candidate, machine) };
        [
            address_cell(candidate),
            nic_cell(candidate, machine),
            network.unwrap_or("-").to_owned(),
            verdict_cell(candidate),
            candidate.reason.to_string(),
        ]
    };
    let headings = ["ADDRESS", "NIC", if by_subnet { "SUBNET" } else { "NETWORK" }, "VERDICT", "REASON"];
    (headings, candidates.iter().map(row).collect())
}

fn address_cell(candidate: &Candidate) -> String {
    match candidate.prefix_len {
        Some(length) => format!("{}/{length}", candidate.ip),
        None => candidate.ip.to_string(),
    }
}

fn nic_cell(candidate: &Candidate, machine: &Machine) -> String {
    let Some(position) = candidate.nic else { return "-".to_owned() };
    let name = machine.nics.get(position).map_or("", |nic| &nic.name);
    format!("{position} {name}").trim_end().to_owned()
}

fn verdict_cell(Candidate { verdict, types, .. }: &Candidate) -> String {
    let also_external = *verdict != Verdict::External && types.contains(&AddressType::ExternalIP);
    format!("{}{}", verdict.name(), if also_external { ", external" } else { "" })
}

/// As in a VPC, where the network's name would be the same on every row.
fn only_subnets_differ(candidates: &[Candidate], machine: &Machine) -> bool {
    let mut with_subnet = candidates.iter().filter(|each| subnet_of(each, machine).is_some());
    let Some(first) = with_subnet.next() else { return false };
    let mut networks = candidates.iter().filter_map(|each| network_of(each, machine));
    let has_one_network = networks.all(|network| Some(network) == network_of(first, machine));
    let is_elsewhere =
        |other: &Candidate| other.nic != first.nic && subnet_of(other, machine) != subnet_of(first, machine);
    has_one_network && with_subnet.any(is_elsewhere)
}
