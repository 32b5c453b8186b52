//! The fake's servers, ports and networks, indexed so that no request walks them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;

use ipnet::IpNet;

use super::FakeOpenStack;
use crate::fake::{FakeMachine, FakeNic, MachineState};

pub const PROJECT: &str = "8f61d13a7a414f5da4f0b41b7108b0ab";

#[derive(Default)]
pub struct Store {
    /// By order of creation.
    pub servers: BTreeMap<u64, Server>,
    /// The key of every id that was ever used, since a deleted server still works as a marker.
    pub keys: HashMap<String, u64>,
    /// Names in lower case.
    pub names: BTreeSet<(String, u64)>,
    pub networks: HashMap<String, String>,
    pub subnets: HashMap<String, IpNet>,
    pub subports: HashMap<String, Port>,
    clock: u64,
}

pub struct Server {
    pub id: String,
    pub name: String,
    pub status: &'static str,
    pub flavor_name: &'static str,
    pub updated: u64,
    /// In attach order.
    pub ports: Vec<Port>,
    /// How many of the ports Nova's cache has.
    pub cached: usize,
    pub cell_down: bool,
}

pub struct Port {
    pub id: String,
    pub mac: String,
    pub network_id: String,
    pub addresses: Vec<IpAddr>,
    pub subports: Vec<String>,
}

impl Store {
    pub fn put(&mut self, machine: &FakeMachine) {
        self.remove(machine);
        self.clock += 1;
        let key = *self.keys.entry(machine.uuid()).or_insert(self.clock);
        let (status, nics) = match machine.state {
            MachineState::Running => ("ACTIVE", &machine.nics[..]),
            MachineState::Stopped => ("SHUTOFF", &machine.nics[..]),
            MachineState::Terminated => ("DELETED", &[][..]),
        };
        let port = |(index, nic): (usize, &FakeNic)| {
            let earlier = nics[..index].iter().filter(|other| other.network == nic.network).count();
            self.port(nic, (machine.id, earlier))
        };
        let server = Server {
            id: machine.uuid(),
            name: machine.name.clone(),
            status,
            flavor_name: FakeOpenStack::FLAVOR_NAME,
            ports: nics.iter().enumerate().map(port).collect(),
            updated: self.clock,
            cached: usize::MAX,
            cell_down: false,
        };
        self.names.insert((machine.name.to_lowercase(), key));
        self.servers.insert(key, server);
    }

    pub fn remove(&mut self, machine: &FakeMachine) {
        if let Some(&key) = self.keys.get(&machine.uuid())
            && let Some(server) = self.servers.remove(&key)
        {
            self.names.remove(&(server.name.to_lowercase(), key));
        }
    }

    pub fn server(&self, id: &str) -> Option<&Server> {
        self.servers.get(self.keys.get(id)?)
    }

    /// It walks every server, so it is for small fleets.
    pub fn ports(&self) -> impl Iterator<Item = (&Server, &Port)> {
        self.servers.values().flat_map(|server| server.ports.iter().map(move |port| (server, port)))
    }

    /// Subports too, which name no device.
    pub fn ports_with_devices(&self) -> impl Iterator<Item = (&Port, &str)> {
        let attached = self.ports().map(|(server, port)| (port, server.id.as_str()));
        attached.chain(self.subports.values().map(|port| (port, "")))
    }

    /// The id and the range of each subnet of the network with this name.
    pub fn subnets_of(&self, network: &str) -> Vec<(String, IpNet)> {
        let own = self.subnets.iter().filter(|(id, range)| subnet(&uuid(network), range.addr()).0 == **id);
        own.map(|(id, range)| (id.clone(), *range)).collect()
    }

    pub fn edit(&mut self, machine: &FakeMachine) -> &mut Server {
        self.servers.get_mut(&self.keys[&machine.uuid()]).expect("the machine was put")
    }

    pub fn add_subport(&mut self, machine: &FakeMachine, nic: &FakeNic) {
        let port = self.port(nic, (machine.id, "subport", self.subports.len()));
        self.edit(machine).ports[0].subports.push(port.id.clone());
        self.subports.insert(port.id.clone(), port);
    }

    /// Its id and MAC follow from `seed` and its network, so they outlast changes to the other NICs.
    fn port(&mut self, nic: &FakeNic, seed: impl Hash) -> Port {
        let network_id = uuid(&nic.network);
        self.networks.entry(network_id.clone()).or_insert_with(|| nic.network.clone());
        self.subnets.extend(nic.addresses.iter().map(|&ip| subnet(&network_id, ip)));
        let id = uuid((&nic.network, seed));
        let mac = format!("fa:16:{}:{}:{}:{}", &id[..2], &id[2..4], &id[4..6], &id[6..8]);
        Port { id, mac, network_id, addresses: nic.addresses.clone(), subports: Vec::new() }
    }
}

/// Every IPv4 subnet is a /16, and every IPv6 one a /64.
pub fn subnet(network_id: &str, ip: IpAddr) -> (String, IpNet) {
    let range = IpNet::new(ip, if ip.is_ipv4() { 16 } else { 64 }).expect("the length fits the family").trunc();
    (uuid((network_id, range)), range)
}

fn uuid(seed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let hash = hasher.finish();
    format!("{:08x}-5eed-4ab1-8000-{:012x}", hash >> 32, hash & 0xffff_ffff)
}
