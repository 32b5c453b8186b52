//! Joins what Nova and Neutron say into a machine.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use mooring_cloud::Context;
use mooring_core::{Address, AddressType, Machine, Named, Nic, NicKind, NodeAddress, parse_ip, parse_range};

use crate::ProviderId;
use crate::config::Networking;
use crate::neutron::networks::Networks;
use crate::neutron::{self, Port};
use crate::server::{Attachment, Server, Status};

/// What the config adds to every machine.
pub(crate) struct Site {
    pub region: Option<String>,
    regional_ids: bool,
    networking: Networking,
}

/// What Neutron says about one server.
pub(crate) struct Wiring<'a> {
    pub ports: Vec<&'a Port>,
    /// By id. It may hold other servers' too.
    pub subports: &'a HashMap<&'a str, &'a Port>,
    pub networks: &'a Networks,
}

impl Wiring<'_> {
    /// How many attached ports have an address, on themselves or on a subport.
    pub fn addressed_ports(&self) -> usize {
        let has_address = |port: &Port| !port.fixed_ips.is_empty() || !port.trunk_details.sub_ports.is_empty();
        let is_own = |port: &Port| is_attached(port) && !self.subports.contains_key(port.id.as_str());
        self.ports.iter().filter(|port| is_own(port) && has_address(port)).count()
    }
}

fn is_attached(port: &Port) -> bool {
    neutron::is_attached(&port.device_owner, &port.status)
}

impl Site {
    pub fn new(context: &Context, region: Option<String>, networking: Networking) -> Self {
        Self { region, regional_ids: context.var("OS_CCM_REGIONAL") == Some("true"), networking }
    }

    /// A machine from what Nova alone says.
    pub fn machine_without_ports(&self, server: Server) -> Machine {
        let wiring = Wiring { ports: Vec::new(), subports: &HashMap::new(), networks: &Networks::default() };
        self.machine(server, wiring)
    }

    pub fn machine(&self, server: Server, wiring: Wiring<'_>) -> Machine {
        let nics = self.nics(&server.attachments, wiring);
        let listed = nics.iter().take(server.attachments.len());
        let region = self.region.as_deref().filter(|_| self.regional_ids);
        let hostname = server.hostname.filter(|name| !name.is_empty());
        Machine {
            provider_id: ProviderId { region, server: &server.id }.to_string(),
            name: server.name,
            stopped: server.status == Status::Stopped,
            stock_rules: self.networking.rules_for(listed.filter_map(|nic| nic.network.as_deref())),
            nics,
            public_addresses: server.access,
            names: hostname.map(|name| NodeAddress::new(AddressType::Hostname, name)).into_iter().collect(),
            zone: server.zone,
            region: self.region.clone(),
            notes: server.notes,
            ..Machine::default()
        }
    }

    /// Nova's attachments in its order, then ports that it does not list yet, then subports.
    fn nics(&self, attachments: &[Attachment], wiring: Wiring<'_>) -> Vec<Nic> {
        let Wiring { mut ports, subports, networks } = wiring;
        ports.retain(|port| !subports.contains_key(port.id.as_str()));
        ports.sort_unstable_by_key(|port| &port.id);
        let matched = take_matching(attachments, &mut ports, networks);
        ports.retain(|port| is_attached(port));

        let mut nics = Vec::with_capacity(attachments.len() + ports.len());
        nics.extend(
            attachments.iter().zip(&matched).map(|(attachment, port)| self.listed(attachment, *port, networks)),
        );
        nics.extend(ports.iter().map(|port| port_nic(port, networks)));
        for parent in matched.iter().flatten().chain(&ports) {
            let mut children: Vec<_> = parent.trunk_details.sub_ports.iter().collect();
            children.sort_unstable();
            for port in children.iter().filter_map(|child| subports.get(child.port_id.as_str())) {
                let nic = port_nic(port, networks);
                let kind = if is_kuryr(port, nic.network.as_deref()) { NicKind::Cni } else { NicKind::Machine };
                nics.push(Nic { kind, ..nic });
            }
        }
        nics
    }

    fn listed(&self, attachment: &Attachment, port: Option<&Port>, networks: &Networks) -> Nic {
        // A port of another project is invisible, yet attached.
        let unseen = || Nic {
            mac: attachment.mac.to_string(),
            addresses: attachment.fixed.iter().copied().map(Address::new).collect(),
            ..Nic::default()
        };
        let mut nic = port.map_or_else(unseen, |port| port_nic(port, networks));
        nic.network = Some(self.network(&attachment.network, nic.network.take()));
        nic.addresses.reserve_exact(attachment.floating.len());
        nic.addresses.extend(attachment.floating.iter().map(|&ip| Address { public: true, ..Address::new(ip) }));
        nic
    }

    /// Nova keeps a renamed network's old name until the server reboots, and the stock controller goes by that one.
    /// So it stands while the config uses it, and where Neutron shows no name.
    fn network(&self, in_nova: &str, in_neutron: Option<Arc<Named>>) -> Arc<Named> {
        match in_neutron {
            None => Named::new("", in_nova),
            Some(network) if network.name == in_nova => network,
            Some(network) if network.name.is_empty() || self.networking.mentions(in_nova) => {
                Named::new(&network.id, in_nova)
            }
            Some(network) => network,
        }
    }
}

/// Takes each attachment's port out of `ports`, the surest matches first. A MAC is unique only within a network, and
/// an SR-IOV port's changes when the server moves.
fn take_matching<'a>(attachments: &[Attachment], ports: &mut Vec<&'a Port>, known: &Networks) -> Vec<Option<&'a Port>> {
    type Test<'t> = &'t dyn Fn(&Attachment, &Port) -> bool;
    let mac: Test<'_> = &|attachment, port| attachment.mac.eq_ignore_ascii_case(&port.mac_address);
    let address: Test<'_> = &|attachment, port| fixed_ips(port).any(|(ip, _)| attachment.fixed.contains(&ip));
    let both: Test<'_> = &|attachment, port| mac(attachment, port) && address(attachment, port);
    let bare: Test<'_> = &|attachment, port| {
        let is_on_network = known.networks.get(&port.network_id).is_some_and(|own| own.name == *attachment.network);
        attachment.fixed.is_empty() && is_on_network
    };
    let mut matched = vec![None; attachments.len()];
    for test in [both, mac, address, bare] {
        for (attachment, slot) in attachments.iter().zip(&mut matched).filter(|(_, slot)| slot.is_none()) {
            *slot = ports.iter().position(|port| test(attachment, port)).map(|index| ports.remove(index));
        }
    }
    matched
}

fn fixed_ips(port: &Port) -> impl Iterator<Item = (IpAddr, &String)> {
    port.fixed_ips.iter().filter_map(|fixed| Some((parse_ip(&fixed.ip_address)?, &fixed.subnet_id)))
}

/// The port's status plays no part: it follows the network agent, and an address stays assigned while it is DOWN.
fn port_nic(port: &Port, known: &Networks) -> Nic {
    let mut addresses = Vec::with_capacity(port.fixed_ips.len());
    addresses.extend(fixed_ips(port).map(|(ip, subnet)| match known.subnets.get(subnet) {
        Some(subnet) => Address {
            subnet: Some(subnet.named.clone()),
            prefix_len: subnet.prefix_len,
            origin: subnet.origin,
            ..Address::new(ip)
        },
        None => Address::new(ip),
    }));
    let pairs = port.allowed_address_pairs.iter().filter_map(|pair| parse_range(&pair.ip_address));
    Nic {
        id: port.id.clone(),
        name: port.name.clone(),
        mac: port.mac_address.clone(),
        network: known.networks.get(&port.network_id).cloned(),
        addresses,
        // A pair of /0, or two of /1, only turns off spoofing protection, and would make any typo a valid pin.
        pinnable: pairs.filter(|range| range.prefix_len() > 1).map(|range| range.trunc()).collect(),
        ..Nic::default()
    }
}

/// Neutron overwrites a subport's owner on some backends, so the names that Kuryr gives count too.
fn is_kuryr(port: &Port, network: Option<&Named>) -> bool {
    let network = network.map_or("", |network| &network.name);
    port.device_owner.contains("kuryr")
        || port.name.starts_with("kuryr-")
        || (network.starts_with("ns/") && network.ends_with("-net"))
}
