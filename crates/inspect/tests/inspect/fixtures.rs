//! Short ways to write Nodes and machines, and to read reports.

use std::collections::BTreeMap;
use std::time::Duration;

use mooring_core::{Address, AddressType, Machine, Named, Nic, Node, NodeAddress, Policy, parse_range};
use mooring_input::Source;
use mooring_inspect::audit::{Report, audit};
use mooring_inspect::snapshot::{Lookup, NodeEntry, Snapshot};

pub const TWO_NICS: &[&str] = &["workers 10.1.0.5/24", "storage 172.20.0.5/24"];

/// Each NIC as its name, which is also its network's, and then its addresses.
pub fn machine(nics: &[&str]) -> Machine {
    Machine { nics: nics.iter().map(|text| nic(text)).collect(), ..Machine::default() }
}

fn nic(text: &str) -> Nic {
    let mut words = text.split_whitespace();
    let name = words.next().unwrap();
    let ranges = words.map(|word| parse_range(word).unwrap());
    let addresses = ranges.map(|range| Address { prefix_len: Some(range.prefix_len()), ..Address::new(range.addr()) });
    Nic { name: name.into(), network: Some(Named::new("", name)), addresses: addresses.collect(), ..Nic::default() }
}

pub fn policy(yaml: &str) -> Policy {
    Policy::parse(&Source::new("policy.yaml", yaml)).unwrap()
}

pub fn internal_ips(ips: &str) -> Vec<NodeAddress> {
    ips.split_whitespace().map(|ip| NodeAddress::new(AddressType::InternalIP, ip)).collect()
}

/// A Node with what a snapshot borrows of it.
#[derive(Clone)]
pub struct TestNode {
    /// Its `addresses` are set by [`Self::entry`].
    pub node: Node<'static>,
    pub addresses: Vec<NodeAddress>,
    pub machine: Machine,
    /// Stands in for the machine having been found.
    pub lookup: Option<Lookup<'static>>,
    pub ready: bool,
}

/// An initialised Node with these InternalIPs.
pub fn node(name: &'static str, ips: &str, nics: &[&str]) -> TestNode {
    TestNode {
        node: Node { name, initialised: true, provider_id: Some("test://1"), ..Node::default() },
        addresses: internal_ips(ips),
        machine: machine(nics),
        lookup: None,
        ready: true,
    }
}

impl TestNode {
    pub fn pinned(mut self, pin: &'static str) -> Self {
        self.node.pin = Some(pin);
        self
    }

    pub fn in_pool(mut self, pool: &str) -> Self {
        self.node.labels = Box::leak(Box::new(BTreeMap::from([("pool".to_owned(), pool.to_owned())])));
        self
    }

    pub fn tainted_for(mut self, seconds: u64) -> Self {
        self.node.initialised = false;
        self.node.age = Duration::from_secs(seconds);
        self
    }

    pub fn looked_up(self, lookup: Lookup<'static>) -> Self {
        Self { lookup: Some(lookup), ..self }
    }

    pub fn entry(&self) -> NodeEntry<'_> {
        let machine = self.lookup.clone().unwrap_or(Lookup::Found(&self.machine));
        NodeEntry { ready: self.ready, ..NodeEntry::new(Node { addresses: &self.addresses, ..self.node }, machine) }
    }
}

/// A cluster of which everything could be read, and which has nothing but these Nodes.
pub fn snapshot(nodes: &[TestNode]) -> Snapshot<'_> {
    Snapshot {
        api_endpoints: Ok(Vec::new()),
        services: Ok(Vec::new()),
        certificate_requests: Ok(Vec::new()),
        ..Snapshot::new(nodes.iter().map(TestNode::entry).collect())
    }
}

pub fn audit_under(snapshot: &Snapshot<'_>, yaml: &str) -> Report {
    audit(snapshot, &policy(yaml))
}

/// Each finding as `NAME SEVERITY CODE`.
pub fn findings(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, findings) in report.nodes.iter().chain(&report.services) {
        lines.extend(findings.iter().map(|each| format!("{name} {} {}", each.severity().name(), each.code())));
    }
    lines
}
