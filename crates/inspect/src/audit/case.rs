//! One Node with its machine, and the decisions that an audit compares: for the Node as it is, and as if it were new.

use std::collections::HashMap;
use std::net::IpAddr;

use mooring_core::{Address, Decision, Fleet, Machine, Nic, Node, Origin, Policy, decide};

use crate::decisions::{as_new, candidate};

/// The Service that lists each address, as `namespace/name`.
pub(super) type ServicesByAddress = HashMap<IpAddr, String>;

pub(super) struct Case<'a> {
    pub node: Node<'a>,
    pub machine: &'a Machine,
    /// The selector of its pool in the policy.
    pub pool: Option<String>,
    /// What Mooring would do now.
    pub planned: Decision,
    /// What it would give a new Node on this machine.
    pub fresh: Decision,
    /// As `fresh`, with Services' addresses suspected of being VIPs. `None` if the machine has no such address.
    fresh_knowing_services: Option<Decision>,
}

/// Where a machine has an address.
pub(super) struct Place<'a> {
    pub position: usize,
    pub nic: &'a Nic,
    pub address: &'a Address,
}

impl<'a> Case<'a> {
    pub fn new(
        node: Node<'a>,
        machine: &'a Machine,
        policy: &Policy,
        fleet: &mut Fleet,
        api_endpoints: &[IpAddr],
        services: &ServicesByAddress,
    ) -> Self {
        let planned = decide(&node, machine, policy, fleet);
        let fresh = decide(&as_new(&node), machine, policy, fleet);
        if !node.initialised
            && let Some(addresses) = planned.addresses()
        {
            // As in the controller, the first of two new Nodes with one trusted pin gets it.
            fleet.set_published(node.name, addresses);
        }
        let mut fresh_knowing_services = None;
        let of_services = service_addresses(machine, services);
        if !of_services.is_empty() {
            // The controller knows no Services, so their addresses are given the suspicion that API endpoints get.
            fleet.set_api_endpoints([&of_services, api_endpoints].concat());
            fresh_knowing_services = Some(decide(&as_new(&node), machine, policy, fleet));
            fleet.set_api_endpoints(api_endpoints.to_vec());
        }
        let pool = policy.pool_for(&node, Some(machine)).map(ToString::to_string);
        Self { node, machine, pool, planned, fresh, fresh_knowing_services }
    }

    /// What a new Node should get, by all that the audit knows.
    pub fn best_informed(&self) -> &Decision {
        self.fresh_knowing_services.as_ref().unwrap_or(&self.fresh)
    }

    pub fn place(&self, ip: IpAddr) -> Option<Place<'a>> {
        let position = candidate(&self.fresh, ip)?.nic?;
        let nic = self.machine.nics.get(position)?;
        let address = nic.addresses.iter().find(|address| address.ip == ip)?;
        Some(Place { position, nic, address })
    }
}

/// A leased address is the machine's own, whoever else lists it.
fn service_addresses(machine: &Machine, services: &ServicesByAddress) -> Vec<IpAddr> {
    let addresses = machine.nics.iter().flat_map(|nic| &nic.addresses);
    let not_leased = addresses.filter(|address| address.origin != Origin::Dhcp).map(|address| address.ip);
    not_leased.filter(|ip| services.contains_key(ip)).collect()
}
