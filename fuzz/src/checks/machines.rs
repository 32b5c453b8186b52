//! Whatever is accepted as a policy or as a machine must lead to a sound choice of addresses.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use mooring_cloud::Context;
use mooring_core::{Fleet, Machine, Node, NodeAddress, Policy, decide};
use mooring_input::Source;

use super::read_file;

const MACHINE: &str = "machines: [{name: a, nics: [
    {name: eth0, network: workers, addresses: [10.30.0.5/16, 10.30.0.6/32, '2001:db8::5/64'], public: 203.0.113.5},
    {name: eth1, network: storage, subnet: fast, addresses: [172.20.0.5/24, 'fe80::1', 127.0.0.1]}]}]";

pub fn policy(data: &[u8]) {
    let Ok(policy) = read_file(data, Policy::parse) else { return };
    let machines = mooring_metal::read_inventory(&Source::new("machine", MACHINE)).expect("the inventory is valid");
    for pin in [None, Some("172.20.0.5")] {
        check_choice(&machines[0], &policy, pin);
    }
}

pub fn inventory(data: &[u8]) {
    check_choices(&read_file(data, mooring_metal::read_inventory).unwrap_or_default());
}

/// The files that `--from` and `apply` take. Every reader is shown every input.
pub fn saved(data: &[u8]) {
    let _ = (read_file(data, mooring::fuzzing::read_saved), read_file(data, mooring::fuzzing::read_plan));
    for read in [
        mooring_openstack::read_snapshot,
        mooring_aws::read_snapshot,
        mooring_vsphere::read_snapshot,
        mooring_host::read_snapshot,
    ] {
        let machines = read_file(data, |source| read(source, &Context::default()).unwrap_or(Ok(Vec::new())));
        check_choices(&machines.unwrap_or_default());
    }
}

pub(super) fn check_choices(machines: &[Machine]) {
    machines.iter().take(8).for_each(|machine| check_choice(machine, &Policy::default(), None));
}

fn check_choice(machine: &Machine, policy: &Policy, pin: Option<&str>) {
    let labels = BTreeMap::from([("role".to_owned(), "edge".to_owned())]);
    let new = Node { age: Duration::MAX, labels: &labels, pin, ..Node::default() };
    let first = decide(&new, machine, policy, &Fleet::default());
    let Some(addresses) = first.addresses() else { return };

    assert_eq!(HashSet::<_>::from_iter(addresses).len(), addresses.len(), "the API server refuses {addresses:?}");
    let on_nics = machine.nics.iter().flat_map(|nic| &nic.addresses).map(|address| address.ip);
    let own: Vec<_> = on_nics.chain(machine.public_addresses.iter().copied()).collect();
    let ips: Vec<_> = addresses.iter().filter_map(NodeAddress::ip).collect();
    assert!(!ips.is_empty(), "no IP address in {addresses:?}");
    for ip in ips {
        assert!(own.contains(&ip) && !ip.is_loopback() && !ip.is_unspecified() && !ip.is_multicast(), "{ip} is unfit");
    }

    let second = decide(&Node { initialised: true, addresses, ..new }, machine, policy, &Fleet::default());
    assert!(second.moves.is_empty(), "the next pass moves a primary: {:?}", second.moves);
    assert_eq!(second.addresses(), Some(addresses), "the next pass writes again");
}
