use std::collections::BTreeMap;

use mooring_core::parse_ip;

use super::fields::FLOATING_NOTE;
use super::*;
use crate::read_snapshot;

fn read(text: &str) -> Option<Result<Vec<Machine>, Diagnostic>> {
    read_snapshot(&Source::new("saved.json", text), &Context::default())
}

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../examples/openstack/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn layout(machine: &Machine) -> Vec<String> {
    let addresses = machine.nics.iter().flat_map(|nic| nic.addresses.iter().map(move |address| (nic, address)));
    let describe = |(nic, address): (&mooring_core::Nic, &mooring_core::Address)| {
        format!(
            "{} {}{}",
            nic.network.as_ref().unwrap().name,
            address.ip,
            if address.public { " floating" } else { "" }
        )
    };
    addresses.map(describe).collect()
}

#[test]
fn every_shape_gives_the_same_server_and_says_what_it_lacks() {
    let attached = ["workers 10.1.0.34", "workers 203.0.113.253 floating", "storage 10.128.0.34"];
    let sorted = [attached[2], attached[0], attached[1]];
    let nova = example("nova-server.json");
    let bare = &nova[nova[1..].find('{').unwrap() + 1..nova.rfind('}').unwrap()];
    let listed = r#"[{"ID": "b4d44d5d-b6fa-41cc-bb89-b66df253e424", "Name": "worker-1", "Status": "ACTIVE",
        "Networks": {"workers": ["10.1.0.34", "203.0.113.253"], "storage": ["10.128.0.34"]}, "Flavor": "m1.small"}]"#;
    let mut reserialised: BTreeMap<String, &RawValue> = serde_json::from_str(bare).unwrap();
    let networks: BTreeMap<String, &RawValue> = parse(reserialised["addresses"]).unwrap();
    let networks = serde_json::value::to_raw_value(&networks).unwrap();
    reserialised.insert("addresses".to_owned(), &networks);
    let cases: [(String, _, &[&str]); 7] = [
        (serde_json::to_string(&reserialised).unwrap(), sorted, &[SORTED_NOTE]),
        (nova.clone(), attached, &[]),
        (bare.to_owned(), attached, &[]),
        (format!(r#"{{"servers": [{bare}]}}"#), attached, &[]),
        (example("server-show.json"), attached, &[FLOATING_NOTE]),
        (listed.to_owned(), attached, &[FLOATING_NOTE]),
        (example("server-show-old.json"), sorted, &[SORTED_NOTE, FLOATING_NOTE]),
    ];
    for (text, addresses, notes) in cases {
        let machine = read(&text).unwrap().unwrap().remove(0);
        assert_eq!(layout(&machine), addresses, "{text}");
        assert_eq!(machine.notes, notes, "{text}");
        assert_eq!(machine.provider_id, "openstack:///b4d44d5d-b6fa-41cc-bb89-b66df253e424");
        assert_eq!((machine.name.as_str(), machine.instance_type.as_deref()), ("worker-1", Some("m1.small")));
    }
}

#[test]
fn the_hostname_and_access_addresses_are_read() {
    let text = example("server-show-old.json").replace(r#""accessIPv4": """#, r#""accessIPv4": "198.51.100.7""#);
    let machine = read(&text).unwrap().unwrap().remove(0);
    assert_eq!(machine.names[0].to_string(), "Hostname worker-1");
    assert_eq!(machine.public_addresses, [parse_ip("198.51.100.7").unwrap()]);
}

#[test]
fn the_config_s_address_keys_apply_without_credentials() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("c"), "[Global]\nregion=east\n[Networking]\ninternal-network-name=storage").unwrap();
    let context = Context { config: Some(dir.path().join("c")), ..Context::default() };
    let machine = read_snapshot(&Source::new("f", example("nova-server.json")), &context).unwrap().unwrap().remove(0);
    assert_eq!(machine.stock_rules.internal[0].to_string(), "internal-network-name: network=storage");
    assert_eq!(machine.region.as_deref(), Some("east"));
}

#[test]
fn other_formats_are_left_to_their_readers() {
    for text in ["", "[]", "machines: []", r#"{"machines": []}"#, r#"[{"ifname": "lo"}]"#, r#"{"Reservations": ["#, "7"]
    {
        assert!(read(text).is_none(), "{text}");
    }
}

#[test]
fn a_damaged_file_gives_its_line() {
    let old = example("server-show-old.json");
    for (text, expected) in [
        (old[..old.find("\"id\"").unwrap()].to_owned(), "saved.json:8: the JSON is broken or cut short"),
        (old.replace("10.1.0.34", "10.1.0"), "saved.json:6: \"10.1.0\" is not an IP address"),
        (example("nova-server.json").replace("10.1.0.34", "x"), "\"x\" is not an IP address"),
        (old.replace("storage=", "storage "), "saved.json:6: the addresses are in no form"),
        (
            "{\"servers\": [\n{\"id\": \"a\", \"name\": \"b\"}]}".to_owned(),
            "saved.json:2: this server has no addresses",
        ),
        (r#"[{"ID": "a", "Name": "b"}]"#.to_owned(), "this server has no addresses, as in a listing narrowed by -c"),
        (r#"[{"Name": "b", "Networks": {}}]"#.to_owned(), "this server has no id, as in a listing narrowed by -c"),
        (r#"[{"ID": "a", "Networks": {}}]"#.to_owned(), "this server has no status"),
        ("{\"servers\": []}".to_owned(), "saved.json:1: it lists no server"),
    ] {
        let error = read(&text).unwrap().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_output_of_several_runs_may_share_a_file() {
    let both = example("server-show.json") + &example("nova-server.json");
    assert_eq!(read(&both).unwrap().unwrap().len(), 2);
    assert!(read(&(both + "7")).unwrap().unwrap_err().to_string().contains("this is not a server"));
}

#[test]
fn an_odd_server_leaves_the_others_of_a_listing_readable() {
    let good = |name: &str| {
        format!(
            r#"{{"id": "{name}", "name": "{name}", "status": "ACTIVE", "addresses": {{"a": [{{"addr": "10.0.0.1"}}]}}}}"#
        )
    };
    for odd in [
        r#"{"id": "odd", "status": "UNKNOWN", "created": "2026-01-01T00:00:00Z", "links": []}"#,
        r#"{"id": "odd", "name": "b", "status": "ACTIVE", "addresses": {"a": [{"addr": null}]}}"#,
        r#"{"id": null, "name": "b", "status": "ACTIVE", "addresses": {}}"#,
        "null",
    ] {
        let list = format!("[{odd}, {}, {odd}, {}]", good("first"), good("second"));
        for text in [format!(r#"{{"servers": {list}}}"#), list] {
            let names: Vec<_> = read(&text).unwrap().unwrap().into_iter().map(|machine| machine.name).collect();
            assert_eq!(names, ["first", "second"], "{text}");
        }
    }
}

#[test]
fn the_client_s_yaml_reads_once_it_is_json() {
    let text = r#"{"OS-EXT-AZ:availability_zone": "nova", "OS-EXT-STS:vm_state": "active", "accessIPv4": "",
        "accessIPv6": "", "addresses": {"machines": ["10.21.0.17"], "storage": ["172.23.0.17"]},
        "flavor": "m1.small (1)", "id": "7d1c0a52", "name": "worker-4", "properties": {}, "status": "ACTIVE"}"#;
    let machine = read(text).unwrap().unwrap().remove(0);
    assert_eq!(layout(&machine), ["machines 10.21.0.17", "storage 172.23.0.17"]);
    assert_eq!((machine.zone.as_deref(), machine.instance_type.as_deref()), (Some("nova"), Some("m1.small")));
}

#[test]
fn one_server_that_is_not_in_order_shows_that_the_client_keeps_the_order_of_all() {
    let server = |[first, second]: [&str; 2]| {
        format!(
            r#"{{"ID": "{first}", "Status": "ACTIVE", "Networks": {{"{first}": ["10.0.0.1"], "{second}": ["10.1.0.1"]}}}}"#
        )
    };
    let listing = |text: String| read_listing(&Source::new("f", text), &Context::default()).unwrap().unwrap();
    assert!(listing(format!("[{}]", server(["a", "b"]))).gaps.nic_order);
    let both = listing(format!("[{}, {}]", server(["a", "b"]), server(["b", "a"])));
    assert!(!both.gaps.nic_order && both.gaps.address_kinds && both.machines[0].0.notes.is_empty());

    let page = format!(r#"{{"servers": [{}], "servers_links": [{{"rel": "next"}}]}}"#, server(["a", "b"]));
    assert_eq!((listing(page).incomplete, both.incomplete), (Some(ONE_PAGE), None));
}
