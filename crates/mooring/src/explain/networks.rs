//! The network and subnet of a candidate, as tables and JSON name them.

use mooring_core::{Candidate, Machine};

pub(super) fn network_of<'a>(candidate: &Candidate, machine: &'a Machine) -> Option<&'a str> {
    Some(machine.nics.get(candidate.nic?)?.network.as_ref()?.label()).filter(|label| !label.is_empty())
}

pub(super) fn subnet_of<'a>(candidate: &Candidate, machine: &'a Machine) -> Option<&'a str> {
    let address = machine.nics.get(candidate.nic?)?.addresses.iter().find(|address| address.ip == candidate.ip)?;
    Some(address.subnet.as_ref()?.label()).filter(|label| !label.is_empty())
}
