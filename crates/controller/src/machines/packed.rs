//! A machine in a quarter of its usual memory, for the time between its read and its Node's turn.
//!
//! A whole cluster's machines wait at once, and one of them can have 750 addresses.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use mooring_cloud::digest;
use mooring_core::{Address, AddressState, Machine, Named, Nic, NicKind, NodeAddress, Origin, StockRules};
use serde::{Deserialize, Serialize};

pub(crate) struct PackedMachine {
    /// An [`Outline`], and then the [`Details`].
    bytes: Box<[u8]>,
    shared: Box<[Arc<Named>]>,
    guest_agent: Option<&'static str>,
    stock_rules: Arc<StockRules>,
}

#[derive(Serialize, Deserialize)]
struct Outline {
    provider_id: String,
    region: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Details {
    name: String,
    stopped: bool,
    nics: Vec<PackedNic>,
    public_addresses: Vec<IpAddr>,
    names: Vec<NodeAddress>,
    instance_type: Option<String>,
    zone: Option<String>,
    extra_labels: Vec<(String, String)>,
    labels_pending: bool,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct PackedNic {
    id: String,
    name: String,
    mac: String,
    #[serde(with = "NicKindTag")]
    kind: NicKind,
    /// A position in [`PackedMachine::shared`].
    network: Option<usize>,
    addresses: Vec<Run>,
    declared: Vec<IpAddr>,
    pinnable: Vec<IpNet>,
    disconnected: bool,
}

/// Addresses in a row that differ in nothing else, as those of pods do.
#[derive(Serialize, Deserialize)]
struct Run {
    ips: Vec<IpAddr>,
    prefix_len: Option<u8>,
    /// A position in [`PackedMachine::shared`].
    subnet: Option<usize>,
    primary: bool,
    public: bool,
    borrowed: bool,
    #[serde(with = "OriginTag")]
    origin: Origin,
    #[serde(with = "AddressStateTag")]
    state: AddressState,
    order: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "NicKind")]
enum NicKindTag {
    Machine,
    Cni,
    Guest,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Origin")]
enum OriginTag {
    Unknown,
    Dhcp,
    Static,
    Slaac,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AddressState")]
enum AddressStateTag {
    Usable,
    Temporary,
    Deprecated,
    Tentative,
}

const OWN_BYTES: &str = "the bytes were written from these types";

impl PackedMachine {
    pub fn new(machine: Machine) -> Self {
        let mut shared = Vec::new();
        let outline = Outline { provider_id: machine.provider_id, region: machine.region };
        let details = Details {
            name: machine.name,
            stopped: machine.stopped,
            nics: machine.nics.into_iter().map(|nic| PackedNic::new(nic, &mut shared)).collect(),
            public_addresses: machine.public_addresses,
            names: machine.names,
            instance_type: machine.instance_type,
            zone: machine.zone,
            extra_labels: machine.extra_labels,
            labels_pending: machine.labels_pending,
            notes: machine.notes,
        };
        let bytes = postcard::to_allocvec(&(outline, details)).expect("every list has a known length");
        // A copy, since shrinking in place would leave a hole beside each machine.
        let (bytes, shared) = (bytes.as_slice().into(), shared.as_slice().into());
        Self { bytes, shared, guest_agent: machine.guest_agent, stock_rules: machine.stock_rules }
    }

    /// It covers all that a [`Fleet`](mooring_core::Fleet) looks at.
    pub fn digest(&self) -> u64 {
        let of_names = self.shared.iter().fold(0, |so_far, named| digest((so_far, &named.id, &named.name)));
        digest((&self.bytes, of_names))
    }

    /// Only the providerID and the region, which are quick to read.
    pub fn outline(&self) -> Machine {
        let Outline { provider_id, region } = postcard::from_bytes(&self.bytes).expect(OWN_BYTES);
        Machine { provider_id, region, ..Machine::default() }
    }

    pub fn unpack(&self) -> Machine {
        let (outline, details): (Outline, Details) = postcard::from_bytes(&self.bytes).expect(OWN_BYTES);
        Machine {
            provider_id: outline.provider_id,
            name: details.name,
            stopped: details.stopped,
            nics: details.nics.into_iter().map(|nic| nic.unpack(&self.shared)).collect(),
            public_addresses: details.public_addresses,
            names: details.names,
            instance_type: details.instance_type,
            zone: details.zone,
            region: outline.region,
            extra_labels: details.extra_labels,
            labels_pending: details.labels_pending,
            guest_agent: self.guest_agent,
            notes: details.notes,
            stock_rules: self.stock_rules.clone(),
        }
    }
}

impl PackedNic {
    fn new(nic: Nic, shared: &mut Vec<Arc<Named>>) -> Self {
        let differ_only_in_ip = |a: &Address, b: &Address| *a == Address { ip: a.ip, ..b.clone() };
        Self {
            id: nic.id,
            name: nic.name,
            mac: nic.mac,
            kind: nic.kind,
            network: nic.network.as_ref().map(|network| position_in(shared, network)),
            addresses: nic.addresses.chunk_by(differ_only_in_ip).map(|run| Run::new(run, shared)).collect(),
            declared: nic.declared,
            pinnable: nic.pinnable,
            disconnected: nic.disconnected,
        }
    }

    fn unpack(self, shared: &[Arc<Named>]) -> Nic {
        let mut addresses = Vec::with_capacity(self.addresses.iter().map(|run| run.ips.len()).sum());
        for run in &self.addresses {
            addresses.extend(run.ips.iter().map(|&ip| run.address(ip, shared)));
        }
        Nic {
            id: self.id,
            name: self.name,
            mac: self.mac,
            kind: self.kind,
            network: self.network.map(|position| shared[position].clone()),
            addresses,
            declared: self.declared,
            pinnable: self.pinnable,
            disconnected: self.disconnected,
        }
    }
}

impl Run {
    fn new(addresses: &[Address], shared: &mut Vec<Arc<Named>>) -> Self {
        let Address { ip: _, prefix_len, ref subnet, primary, public, borrowed, origin, state, order } = addresses[0];
        let ips = addresses.iter().map(|address| address.ip).collect();
        let subnet = subnet.as_ref().map(|subnet| position_in(shared, subnet));
        Self { ips, prefix_len, subnet, primary, public, borrowed, origin, state, order }
    }

    fn address(&self, ip: IpAddr, shared: &[Arc<Named>]) -> Address {
        let Self { ips: _, prefix_len, subnet, primary, public, borrowed, origin, state, order } = *self;
        let subnet = subnet.map(|position| shared[position].clone());
        Address { ip, prefix_len, subnet, primary, public, borrowed, origin, state, order }
    }
}

fn position_in(shared: &mut Vec<Arc<Named>>, named: &Arc<Named>) -> usize {
    shared.iter().position(|known| known == named).unwrap_or_else(|| {
        shared.push(named.clone());
        shared.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use mooring_core::AddressType;

    use super::*;

    fn text(random: &mut Rng) -> String {
        ["", "a", "réseau", "b\0"][random.usize(..4)].to_owned()
    }

    fn ip(random: &mut Rng) -> IpAddr {
        if random.bool() { random.u32(..).to_be_bytes().into() } else { random.u128(..).to_be_bytes().into() }
    }

    fn some<T>(random: &mut Rng, make: fn(&mut Rng) -> T) -> Vec<T> {
        (0..random.usize(..4)).map(|_| make(random)).collect()
    }

    fn maybe<T>(random: &mut Rng, make: fn(&mut Rng) -> T) -> Option<T> {
        random.bool().then(|| make(random))
    }

    fn named(random: &mut Rng) -> Arc<Named> {
        Named::new(text(random), text(random))
    }

    fn run(random: &mut Rng) -> Vec<Address> {
        use AddressState::{Deprecated, Temporary, Tentative, Usable};
        let like = Address {
            ip: ip(random),
            prefix_len: maybe(random, |random| random.u8(..)),
            subnet: maybe(random, named),
            primary: random.bool(),
            public: random.bool(),
            borrowed: random.bool(),
            origin: [Origin::Unknown, Origin::Dhcp, Origin::Static, Origin::Slaac][random.usize(..4)],
            state: [Usable, Temporary, Deprecated, Tentative][random.usize(..4)],
            order: maybe(random, |random| random.u32(..)),
        };
        some(random, ip).into_iter().map(|ip| Address { ip, ..like.clone() }).collect()
    }

    fn nic(random: &mut Rng) -> Nic {
        Nic {
            id: text(random),
            name: text(random),
            mac: text(random),
            kind: [NicKind::Machine, NicKind::Cni, NicKind::Guest][random.usize(..3)],
            network: maybe(random, named),
            addresses: some(random, run).concat(),
            declared: some(random, ip),
            pinnable: some(random, |random| IpNet::new(ip(random), random.u8(..=32)).unwrap()),
            disconnected: random.bool(),
        }
    }

    #[test]
    fn any_machine_comes_back_as_it_was() {
        let random = &mut Rng::with_seed(1);
        for _ in 0..500 {
            let machine = Machine {
                provider_id: text(random),
                name: text(random),
                stopped: random.bool(),
                nics: some(random, nic),
                public_addresses: some(random, ip),
                names: some(random, |random| NodeAddress::new(AddressType::Hostname, text(random))),
                instance_type: maybe(random, text),
                zone: maybe(random, text),
                region: maybe(random, text),
                extra_labels: some(random, |random| (text(random), text(random))),
                labels_pending: random.bool(),
                guest_agent: maybe(random, |_| "agent"),
                notes: some(random, text),
                stock_rules: Arc::default(),
            };
            let packed = PackedMachine::new(machine.clone());
            assert_eq!(packed.unpack(), machine);
            let Machine { provider_id, region, .. } = packed.outline();
            assert_eq!((provider_id, region), (machine.provider_id, machine.region));
        }
    }

    #[test]
    fn the_digest_tells_a_new_address_and_another_network() {
        let digest_of = |host: u8, network: &str| {
            let addresses = vec![Address::new([10, 0, 0, host].into())];
            let nics = vec![Nic { addresses, network: Some(Named::new(network, "")), ..Nic::default() }];
            PackedMachine::new(Machine { nics, ..Machine::default() }).digest()
        };
        let is_same = |(host, network)| digest_of(host, network) == digest_of(1, "a");
        assert_eq!([(1, "a"), (2, "a"), (1, "b")].map(is_same), [true, false, false]);
    }

    #[test]
    fn a_pod_s_address_takes_five_bytes() {
        let size_with = |count: u8| {
            let pod = |host| Address { borrowed: true, ..Address::new([10, 0, 0, host].into()) };
            let nics = vec![Nic { addresses: (0..count).map(pod).collect(), ..Nic::default() }];
            PackedMachine::new(Machine { nics, ..Machine::default() }).bytes.len()
        };
        assert_eq!(size_with(50) - size_with(1), 49 * 5);
    }
}
