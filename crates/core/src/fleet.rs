//! What one Node's decision needs to know about the other Nodes, and about its own past.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;

use crate::{Address, Family, Machine, Nic, NicKind, Node, NodeAddress, parse_pin, primary_of};

/// A compact index of the cluster. An empty one suits a machine that is looked at alone.
#[derive(Debug, Default)]
pub struct Fleet {
    /// Boxed, since up to half of a map's places are empty.
    members: HashMap<Box<str>, Box<Member>>,
    on_machines: Tally<IpAddr>,
    on_nodes: Tally<IpAddr>,
    pinned_networks: Tally<u64>,
    api_endpoints: Vec<IpAddr>,
}

#[derive(Debug, Default)]
struct Member {
    sightings: Box<[Sighting]>,
    /// Its machine has been read, so what `sightings` lacks is not on it.
    observed: bool,
    published: Box<[IpAddr]>,
    primaries: [Option<IpAddr>; 2],
    pinned_networks: Box<[u64]>,
}

#[derive(Clone, Copy, Debug)]
struct Sighting {
    ip: IpAddr,
    nic: u64,
    /// False for a published address that the latest report lacked; its NIC is remembered.
    present: bool,
}

impl Fleet {
    /// Records a Node's machine as just read. Call it for a whole batch before deciding for any of them.
    ///
    /// For a machine that is known to be gone, pass an empty one: that frees its addresses for other Nodes.
    pub fn observe(&mut self, node: &Node<'_>, machine: &Machine) {
        let pins = node.pin.and_then(|text| parse_pin(text).ok()).unwrap_or_default();
        let member = self.members.entry(node.name.into()).or_default();
        let mut sightings: Vec<Sighting> = Vec::new();
        let mut networks = Vec::new();
        for (position, nic) in machine.nics.iter().enumerate().filter(|(_, nic)| nic.kind != NicKind::Guest) {
            for address in &nic.addresses {
                let pinned = pins.contains(&address.ip);
                // Pod addresses would outnumber the rest many times over, and are no Node's.
                if (pinned || !address.borrowed) && sightings.iter().all(|seen| seen.ip != address.ip) {
                    sightings.push(Sighting { ip: address.ip, nic: nic_key(position, nic), present: true });
                }
                if pinned && !address.public {
                    networks.extend(network_keys(nic, address).into_iter().flatten());
                }
            }
        }
        for old in member.sightings.iter().filter(|old| member.published.contains(&old.ip)) {
            if sightings.iter().all(|seen| seen.ip != old.ip) {
                sightings.push(Sighting { present: false, ..*old });
            }
        }
        networks.sort_unstable();
        networks.dedup();
        self.on_machines.replace(present(&member.sightings), present(&sightings));
        self.pinned_networks.replace(member.pinned_networks.iter().copied(), networks.iter().copied());
        member.sightings = sightings.into();
        member.observed = true;
        member.pinned_networks = networks.into();
    }

    /// Records the addresses that an initialised Node has, or that a Node is about to be given.
    pub fn set_published(&mut self, node: &str, addresses: &[NodeAddress]) {
        let mut ips: Vec<IpAddr> = addresses.iter().filter_map(NodeAddress::ip).collect();
        ips.sort_unstable();
        ips.dedup();
        let member = self.members.entry(node.into()).or_default();
        self.on_nodes.replace(member.published.iter().copied(), ips.iter().copied());
        member.published = ips.into();
        member.primaries = Family::BOTH.map(|family| primary_of(addresses, Some(family)));
    }

    pub fn forget(&mut self, node: &str) {
        if let Some(member) = self.members.remove(node) {
            self.on_machines.replace(present(&member.sightings), []);
            self.on_nodes.replace(member.published, []);
            self.pinned_networks.replace(member.pinned_networks, []);
        }
    }

    /// The addresses at which clients reach the API server, which are often a VIP.
    pub fn set_api_endpoints(&mut self, endpoints: Vec<IpAddr>) {
        self.api_endpoints = endpoints;
    }

    pub(crate) fn is_api_endpoint(&self, ip: IpAddr) -> bool {
        self.api_endpoints.contains(&ip)
    }

    pub(crate) fn is_on_another_machine(&self, ip: IpAddr, node: &str) -> bool {
        let own = self.members.get(node).is_some_and(|member| member.has_on_machine(ip));
        self.on_machines.count(&ip) > u32::from(own)
    }

    /// Another Node that publishes this address or has it on its machine.
    pub(crate) fn other_holder(&self, ip: IpAddr, node: &str) -> Option<&str> {
        let own = self.members.get(node).is_some_and(|member| member.published.contains(&ip));
        if self.on_nodes.count(&ip) <= u32::from(own) && !self.is_on_another_machine(ip, node) {
            return None;
        }
        self.first_other(node, |member| member.published.contains(&ip) || member.has_on_machine(ip))
    }

    /// Another Node whose primary this is, unless its machine was read and lacks the address. That exception lets two
    /// Nodes swap addresses, and one take over a dead Node's.
    pub(crate) fn other_primary_holder(&self, ip: IpAddr, node: &str) -> Option<&str> {
        if self.on_nodes.count(&ip) == 0 {
            return None;
        }
        let holds =
            |member: &Member| member.primaries.contains(&Some(ip)) && (!member.observed || member.has_on_machine(ip));
        self.first_other(node, holds)
    }

    fn first_other(&self, node: &str, fits: impl Fn(&Member) -> bool) -> Option<&str> {
        self.members.iter().filter(|(name, member)| &***name != node && fits(member)).map(|(name, _)| &**name).min()
    }

    /// Whether this is the NIC on which the address was last seen; `None` if it never was seen.
    pub(crate) fn was_on_nic(&self, node: &str, ip: IpAddr, position: usize, nic: &Nic) -> Option<bool> {
        let sighting = self.members.get(node)?.sightings.iter().find(|sighting| sighting.ip == ip)?;
        Some(sighting.nic == nic_key(position, nic))
    }

    /// How many Nodes are pinned on this address's network, and how many on its subnet.
    pub(crate) fn pins_beside(&self, nic: &Nic, address: &Address) -> [u32; 2] {
        network_keys(nic, address).map(|key| key.map_or(0, |key| self.pinned_networks.count(&key)))
    }
}

impl Member {
    fn has_on_machine(&self, ip: IpAddr) -> bool {
        present(&self.sightings).any(|seen| seen == ip)
    }
}

fn present(sightings: &[Sighting]) -> impl Iterator<Item = IpAddr> {
    sightings.iter().filter(|sighting| sighting.present).map(|sighting| sighting.ip)
}

fn key(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn nic_key(position: usize, nic: &Nic) -> u64 {
    [&nic.id, &nic.mac, &nic.name].into_iter().find(|text| !text.is_empty()).map_or_else(|| key(position), key)
}

/// The network and the subnet. A source that names no networks still shows them by prefix.
fn network_keys(nic: &Nic, address: &Address) -> [Option<u64>; 2] {
    let network = nic.network.as_ref().map(|network| network.identity()).filter(|identity| !identity.is_empty());
    let subnet = address.subnet.as_ref().map(|subnet| key(subnet.identity())).or_else(|| address.range().map(key));
    [network.map(key).or(subnet), subnet.map(|subnet| key((network, subnet)))]
}

#[derive(Debug)]
struct Tally<K>(HashMap<K, u32>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq> Tally<K> {
    fn count(&self, key: &K) -> u32 {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn replace(&mut self, old: impl IntoIterator<Item = K>, new: impl IntoIterator<Item = K>) {
        for key in new {
            *self.0.entry(key).or_default() += 1;
        }
        for key in old {
            match self.0.entry(key) {
                Entry::Occupied(mut entry) if *entry.get() > 1 => *entry.get_mut() -= 1,
                Entry::Occupied(entry) => drop(entry.remove()),
                Entry::Vacant(_) => {}
            }
        }
    }
}
