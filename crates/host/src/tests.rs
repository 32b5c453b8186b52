use mooring_core::{Fleet, NicKind, Node, Policy, decide, primary_of};
use serde_json::{Value, json};

use super::*;

const BONDED: &str = include_str!("../../../examples/host/bonded.json");
const BONDED_TEXT: &str = include_str!("../../../examples/host/bonded.txt");

fn read(text: &str) -> Result<Machine, Diagnostic> {
    read_snapshot(&Source::new("ip.json", text), &Context::default()).unwrap().map(|mut machines| machines.remove(0))
}

fn counted(machine: &Machine) -> Vec<&str> {
    machine.nics.iter().filter(|nic| nic.kind == NicKind::Machine).map(|nic| nic.name.as_str()).collect()
}

fn published(machine: &Machine) -> Vec<String> {
    let decision = decide(&Node::default(), machine, &Policy::default(), &Fleet::default());
    decision.addresses().unwrap().iter().map(|entry| entry.address.clone()).collect()
}

/// Each link is `NAME KIND [master=NAME] [link=NAME] [ADDRESS/PREFIX]...`, with `-` as the kind of hardware.
fn host(links: &[&str], routes: Value) -> Machine {
    let link = |(index, line): (usize, &&str)| {
        let words: Vec<&str> = line.split(' ').collect();
        let address = |word: &&str| {
            word.split_once('/').map(|(ip, length)| json!({"local": ip, "prefixlen": length.parse::<u8>().unwrap()}))
        };
        let mut link = json!({
            "ifindex": index, "ifname": words[0], "promiscuity": 0,
            "linkinfo": {"info_kind": (words[1] != "-").then_some(words[1])},
            "addr_info": words.iter().filter_map(address).collect::<Vec<_>>(),
        });
        words.iter().filter_map(|word| word.split_once('=')).for_each(|(key, value)| link[key] = value.into());
        link
    };
    read(&format!("{}{routes}", Value::from_iter(links.iter().enumerate().map(link)))).unwrap()
}

#[test]
fn a_bridge_on_a_vlan_on_a_bond_leads_with_or_without_details() {
    let (links, routes) = BONDED.trim_end().rsplit_once('\n').unwrap();
    let mut plain: Vec<serde_json::Map<String, Value>> = serde_json::from_str(links).unwrap();
    plain.iter_mut().for_each(|link| link.retain(|key, _| key != "linkinfo" && key != "promiscuity"));
    for text in [BONDED.to_owned(), format!("{}{routes}", json!(plain))] {
        let machine = read(&text).unwrap();
        assert_eq!(counted(&machine), ["br0", "bond0.22"]);
        assert_eq!(published(&machine), ["10.33.0.30", "2001:db8:33::30", "172.22.0.30"]);
    }
    assert_eq!(counted(&read(links).unwrap()), ["bond0.22", "br0"], "with no routes, interface index decides");
}

#[test]
fn container_overlay_and_tunnel_devices_do_not_count() {
    let devices = [
        "docker0 bridge",
        "br-0123456789ab bridge",
        "virbr0 bridge",
        "lonely bridge",
        "kube-ipvs0 dummy",
        "nodelocaldns dummy",
        "anycast dummy",
        "cilium_host veth",
        "cilium_vxlan vxlan",
        "lxc12ab veth",
        "cali0123456789a veth",
        "eni0123456789a veth",
        "tunl0 ipip",
        "vxlan.calico vxlan",
        "flannel.1 vxlan",
        "tailscale0 tun",
        "wg0 wireguard",
        "gre1 gre",
        "pod7 veth",
        "shim macvlan link=eno1",
        "vrrp.51 macvlan link=eno1",
        "idrac -",
    ];
    for device in devices {
        let machine = host(&[&format!("{device} 10.0.0.1/24"), "eno1 - 192.0.2.7/24"], json!([]));
        assert_eq!(published(&machine), ["192.0.2.7"], "{device}");
    }
}

#[test]
fn an_open_vswitch_bridge_counts_only_with_an_uplink() {
    let switch = ["ovs-system openvswitch", "ovn-k8s-mp0 openvswitch 10.244.0.2/24", "br-ex openvswitch 10.1.0.5/24"];
    assert_eq!(counted(&host(&[&switch[..], &["eno1 - master=ovs-system"]].concat(), json!([]))), ["br-ex"]);
    assert_eq!(counted(&host(&[&switch[..], &["eno1 - 10.2.0.5/24"]].concat(), json!([]))), ["eno1"]);
}

#[test]
fn a_bridge_of_guests_does_not_count_and_one_with_a_nic_does() {
    let links = ["vmbr1 bridge 10.9.0.1/24", "tap1 tun master=vmbr1", "cbr0 bridge 10.1.0.5/24", "eno1 - master=cbr0"];
    assert_eq!(counted(&host(&links, json!([]))), ["cbr0"]);
}

#[test]
fn a_default_route_makes_a_tunnel_count_but_never_a_container_device() {
    let links = ["eno1 - 10.1.0.5/24", "wg0 wireguard 10.8.0.2/32", "cni0 bridge 10.244.0.1/24"];
    assert_eq!(counted(&host(&links, json!([{"dst": "default", "dev": "wg0"}]))), ["wg0", "eno1"]);
    assert_eq!(counted(&host(&links, json!([{"dst": "default", "dev": "cni0"}]))), ["eno1"]);
}

#[test]
fn a_routed_host_leads_with_the_source_of_its_default_route() {
    let links = ["mgmt - 192.168.0.9/24", "swp1 -", "swp2 -", "router-id dummy 10.255.0.9/32"];
    let routes = json!([{"dst": "default", "prefsrc": "10.255.0.9", "nexthops": [{"dev": "swp1"}, {"dev": "swp2"}]}]);
    assert_eq!(published(&host(&links, routes))[0], "10.255.0.9");
}

#[test]
fn a_nic_with_only_a_vip_comes_after_one_with_a_subnet() {
    assert_eq!(counted(&host(&["eno1 - 10.0.0.5/32", "eno2 - 10.1.0.5/24"], json!([]))), ["eno2", "eno1"]);
}

#[test]
fn a_lease_that_arrived_after_a_vip_still_wins() {
    let addresses = json!([
        {"local": "10.0.0.5", "prefixlen": 24},
        {"local": "10.0.0.31", "prefixlen": 24, "secondary": true, "dynamic": true},
    ]);
    let machine = read(&json!([{}, {"ifname": "eth0", "addr_info": addresses}]).to_string()).unwrap();
    let decision = decide(&Node::default(), &machine, &Policy::default(), &Fleet::default());
    assert_eq!(primary_of(decision.addresses().unwrap(), None).unwrap().to_string(), "10.0.0.31");
}

#[test]
fn links_that_hold_each_other_end_the_search() {
    let links = ["a bridge master=b 10.0.0.1/24", "b bridge master=a", "v vlan link=v 10.0.1.1/24"];
    assert!(counted(&host(&links, json!([]))).is_empty());
}

#[test]
fn a_damaged_file_is_an_error_that_says_where() {
    for (text, expected) in [
        (BONDED[..BONDED.find("bond0.33").unwrap()].to_owned(), "ip.json:8: "),
        (r#"[{"addr_info": 7}]"#.to_owned(), "no interface"),
        (BONDED_TEXT.repeat(2), "twice"),
        (BONDED.repeat(2), "twice"),
    ] {
        let error = read(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(read_snapshot(&Source::new("other", r#"[{"id": 1}]"#), &Context::default()).is_none());
}

#[test]
fn plain_text_reads_like_the_json_however_it_was_pasted() {
    let each_line = |change: fn(&str) -> String| BONDED_TEXT.lines().map(change).collect::<Vec<_>>().join("\r\n");
    for text in [
        BONDED_TEXT.to_owned(),
        format!("[root@n1 ~]# ip a\n```console\n{BONDED_TEXT}```\n[root@n1 ~]# "),
        BONDED_TEXT.replace(' ', "\u{a0}"),
        // BusyBox shows a lease only by its lifetime.
        BONDED_TEXT.replace(" dynamic", ""),
        each_line(|line| line.trim().to_owned()),
        each_line(|line| format!("> {line}\n")),
    ] {
        assert_eq!(read(&text), read(BONDED), "{text}");
    }
}

#[test]
fn plain_text_gives_kinds_aliases_peers_and_next_hops() {
    let text = "2: eno1: <BROADCAST,UP,LOWER_UP> mtu 1500\n link/ether 02:00:00:00:00:02 promiscuity 0\n alias rack four\n\
        inet 10.21.0.200/32 scope global eno1\n inet 10.21.0.19/24 scope global dynamic eno1\n\
        3: shim@eno1: <BROADCAST,UP,LOWER_UP> mtu 1500\n link/ether 02:00:00:00:00:03 promiscuity 0\n macvlan mode bridge\n\
        inet 10.21.0.7/24 scope global shim\n\
        4: ppp0: <POINTOPOINT,UP,LOWER_UP> mtu 1492\n link/ppp\n inet 192.0.2.9 peer 192.0.2.1/32 scope global ppp0\n";
    let machine = read(text).unwrap();
    assert_eq!(published(&machine), ["10.21.0.19", "192.0.2.9"]);
    assert_eq!(machine.nics[0].network.as_ref().unwrap().name, "rack four");
    let routes = "default dev eno1 metric 200\ndefault metric 100\n\tnexthop via 192.0.2.1 dev ppp0 weight 1\n\
        10.9.0.0/16\n\tnexthop via 10.21.0.1 dev eno1 weight 1\ndefault dev eno1 table 7\n";
    assert_eq!(counted(&read(&format!("{text}{routes}")).unwrap()), ["ppp0", "eno1"]);
}

#[test]
fn ovn_s_masquerade_addresses_on_the_uplink_bridge_are_passed_over() {
    let bridge = "br-ex openvswitch 10.21.0.14/24 169.254.169.2/29 fd69::2/125 fd70::14/64";
    let machine = host(&["eno1 - master=ovs-system", "ovs-system openvswitch", bridge], json!([]));
    assert_eq!(published(&machine), ["10.21.0.14", "fd70::14"]);
}

#[test]
fn an_odd_record_or_line_costs_only_itself_and_is_warned_about() {
    for (clean, from, to, line) in [
        (BONDED, "172.22.0.30", "172.22.0", 7),
        (BONDED, r#""172.22.0.30","prefixlen":24"#, r#""172.22.0.30","prefixlen":33"#, 7),
        (BONDED, r#""ifindex":6"#, r#""ifindex":"six""#, 7),
        (BONDED, r#""ifname":"bond0.22","#, "", 7),
        (BONDED_TEXT, "inet 172.22.0.30/24", "inet 172.22.x.x/24", 19),
        (BONDED_TEXT, "inet 172.22.0.30/24", "inet 172.22.0.30/33", 19),
        (BONDED_TEXT, "6: bond0.22@bond0: <", "6: bond0.22@bo", 17),
        (BONDED_TEXT, "6: bond0.22@bond0: <", "", 18),
    ] {
        let text = clean.replace(from, to);
        assert_eq!(published(&read(&text).unwrap()), ["10.33.0.30", "2001:db8:33::30"], "{to}");
        let mut warnings = Vec::new();
        snapshot::parse(&Source::new("ip", &text), &mut warnings);
        assert_eq!(warnings.iter().map(Diagnostic::line).collect::<Vec<_>>(), [Some(line)], "{to}");
    }
}
