use mooring_core::{Fleet, Node, Outcome, Policy, decide};
use mooring_input::{Source, gcfg};
use serde_json::{Value, json};

use super::*;
use crate::server::attachments;

/// A port on the network whose id is `net-` and its name.
fn port(id: &str, network: &str, mac: &str, addresses: &[&str]) -> Value {
    let fixed: Vec<_> = addresses.iter().map(|ip| json!({"ip_address": ip})).collect();
    json!({"id": id, "network_id": format!("net-{network}"), "mac_address": mac, "fixed_ips": fixed,
        "device_owner": "compute:nova", "allowed_address_pairs": null})
}

fn with(mut port: Value, key: &str, value: Value) -> Value {
    port[key] = value;
    port
}

/// `in_nova` has each key of `addresses` with its entries, written as `MAC ADDRESS [TYPE]`.
fn machine(networking: &str, in_nova: &[(&str, &[&str])], ports: &[Value]) -> Machine {
    let entry = |text: &&str| {
        let words: Vec<_> = text.split(' ').chain(["fixed"]).collect();
        json!({"OS-EXT-IPS-MAC:mac_addr": words[0], "addr": words[1], "OS-EXT-IPS:type": words[2]})
    };
    let keys =
        in_nova.iter().map(|(name, entries)| format!("{name:?}: {}", entries.iter().map(entry).collect::<Value>()));
    let addresses = format!("{{{}}}", keys.collect::<Vec<_>>().join(","));
    let server = Server { attachments: attachments(serde_json::from_str(&addresses).unwrap()), ..Server::default() };

    let ports: Vec<Port> = serde_json::from_value(ports.into()).unwrap();
    let named = |port: &Port| (port.network_id.clone(), Named::new(&port.network_id, &port.network_id[4..]));
    let networks = Networks { networks: ports.iter().map(named).collect(), ..Networks::default() };
    let (subports, ports): (Vec<&Port>, _) = ports.iter().partition(|port| port.id.starts_with("sub"));
    let subports = &subports.into_iter().map(|port| (port.id.as_str(), port)).collect();

    let ini = gcfg::Config::parse(&Source::new("f", format!("[Networking]\n{networking}"))).unwrap();
    let networking = Networking::read(&ini.all_sections()[0], &mut Vec::new()).unwrap();
    Site::new(&Context::default(), None, networking).machine(server, Wiring { ports, subports, networks: &networks })
}

fn nic_ids(machine: &Machine) -> Vec<&str> {
    machine.nics.iter().map(|nic| nic.id.as_str()).collect()
}

fn published(machine: &Machine) -> Vec<String> {
    match decide(&Node::default(), machine, &Policy::default(), &Fleet::default()).outcome {
        Outcome::Publish(addresses) => addresses.iter().map(ToString::to_string).collect(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn nics_follow_nova_then_unlisted_ports_then_subports() {
    let trunk =
        json!({"sub_ports": [{"port_id": "sub-a", "segmentation_id": 9}, {"port_id": "sub-b", "segmentation_id": 2}]});
    let ports = [
        port("1-new", "hot", "m4", &["10.4.0.1"]),
        port("2", "alpha", "m3", &["10.3.0.1"]),
        port("3", "bare", "m5", &[]),
        port("4", "zeta", "m2", &["10.1.0.1"]),
        with(port("5", "zeta", "m1", &["10.1.0.2"]), "trunk_details", trunk),
        with(port("6-never-attached", "hot", "m6", &["10.4.0.2"]), "device_owner", "".into()),
        port("sub-a", "vlan", "m1", &["10.9.0.1"]),
        port("sub-b", "ns/shop-net", "m1", &["10.200.0.1"]),
    ];
    let in_nova: [(_, &[_]); 3] =
        [("zeta", &["m1 10.1.0.2", "m2 10.1.0.1"]), ("bare", &[]), ("alpha", &["M3 10.3.0.1"])];
    let machine = machine("", &in_nova, &ports);
    assert_eq!(nic_ids(&machine), ["5", "4", "3", "2", "1-new", "sub-b", "sub-a"]);
    let for_pods: Vec<_> = machine.nics.iter().filter(|nic| nic.kind == NicKind::Cni).map(|nic| &nic.id).collect();
    assert_eq!(for_pods, ["sub-b"]);
}

#[test]
fn ports_are_matched_when_macs_repeat_or_change() {
    let ports =
        [port("1", "b", "m", &["10.2.0.1"]), port("2", "a", "m", &["10.1.0.1"]), port("3", "c", "new", &["10.3.0.1"])];
    let machine = machine("", &[("c", &["old 10.3.0.1"]), ("a", &["m 10.1.0.1"]), ("b", &["m 10.2.0.1"])], &ports);
    assert_eq!(nic_ids(&machine), ["3", "2", "1"]);
}

#[test]
fn neutron_has_the_last_word_on_fixed_addresses_where_it_shows_the_port() {
    let in_nova: [(_, &[_]); 2] = [("a", &["m1 10.1.0.9", "m1 203.0.113.1 floating"]), ("foreign", &["m2 10.2.0.1"])];
    let machine = machine("", &in_nova, &[port("1", "a", "m1", &["10.1.0.1"])]);
    assert_eq!(published(&machine), ["InternalIP 10.1.0.1", "InternalIP 10.2.0.1", "ExternalIP 203.0.113.1"]);
}

#[test]
fn name_filters_go_by_port_and_cover_ports_that_nova_lacks() {
    let ports = [
        port("1", "a", "m1", &["10.0.0.5"]),
        port("2", "z", "m2", &["10.0.0.5"]),
        port("3", "new", "m3", &["10.3.0.1"]),
    ];
    let machine = machine("internal-network-name=a", &[("z", &["m2 10.0.0.5"]), ("a", &["m1 10.0.0.5"])], &ports);
    assert_eq!(published(&machine), ["InternalIP 10.0.0.5"]);
}

#[test]
fn each_networking_key_has_its_stock_meaning() {
    let in_nova: [(_, &[_]); 2] = [("a", &["m1 10.1.0.1", "m1 2001:db8::1"]), ("b", &["m2 10.2.0.1"])];
    let (a, a6, b) = ("InternalIP 10.1.0.1", "InternalIP 2001:db8::1", "InternalIP 10.2.0.1");
    let cases: [(&str, &[&str]); 6] = [
        ("", &[a, a6, b]),
        ("ipv6-support-disabled=true", &[a, b]),
        ("internal-network-name=b\ninternal-network-name=a", &[a, a6, b]),
        ("internal-network-name=b\ninternal-network-name=A", &[b]),
        ("public-network-name=b", &[a, a6, "ExternalIP 10.2.0.1"]),
        ("address-sort-order=10.9.0.0/16 10.2.0.0/16,10.1.0.0/16\nipv6-support-disabled", &[b, a]),
    ];
    for (networking, expected) in cases {
        assert_eq!(published(&machine(networking, &in_nova, &[])), expected, "{networking}");
    }
}

#[test]
fn a_machine_with_only_a_public_network_still_gets_an_internal_address() {
    let machine = machine("public-network-name=a", &[("a", &["m1 203.0.113.1"])], &[]);
    assert_eq!(published(&machine), ["InternalIP 203.0.113.1", "ExternalIP 203.0.113.1"]);
}

#[test]
fn a_renamed_network_keeps_its_old_name_while_the_config_uses_it() {
    for (networking, name) in [("internal-network-name=old", "old"), ("internal-network-name=new", "new"), ("", "new")]
    {
        let machine = machine(networking, &[("old", &["m 10.1.0.1"])], &[port("1", "new", "m", &["10.1.0.1"])]);
        assert_eq!(machine.nics[0].network, Some(Named::new("net-new", name)));
    }
}

#[test]
fn a_pair_that_allows_everything_makes_no_pin_valid() {
    let pairs = ["10.1.0.200", "10.5.0.9/24", "0.0.0.0/0", "128.0.0.0/1"].map(|range| json!({"ip_address": range}));
    let ports = [with(port("1", "a", "m", &["10.1.0.1"]), "allowed_address_pairs", pairs.to_vec().into())];
    let machine = machine("", &[("a", &["m 10.1.0.1"])], &ports);
    let pinnable: Vec<_> = machine.nics[0].pinnable.iter().map(ToString::to_string).collect();
    assert_eq!(pinnable, ["10.1.0.200/32", "10.5.0.0/24"]);
}
