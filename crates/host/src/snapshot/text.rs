//! The plain output of `ip addr` and `ip route`, as people paste it. Indentation does not count, and lines of no known
//! kind, such as prompts, are passed over.

use mooring_core::{parse_ip, parse_range};
use mooring_input::Diagnostic;

use super::listing::{AddressInfo, Entry, Ip, LinkInfo, Listing};
use crate::facts::LinkAddress;

/// With `-d`, one of these starts a line of its own. Any other kind is inferred, as without `-d`.
const KINDS: [&str; 25] = [
    "bond",
    "bridge",
    "dsa",
    "dummy",
    "geneve",
    "gre",
    "gretap",
    "hsr",
    "ifb",
    "ip6gre",
    "ip6tnl",
    "ipip",
    "ipoib",
    "ipvlan",
    "macsec",
    "macvlan",
    "netkit",
    "openvswitch",
    "sit",
    "team",
    "tun",
    "veth",
    "vlan",
    "vxlan",
    "wireguard",
];

pub(super) fn recognises(text: &str) -> bool {
    let starts_address = |line| matches!(words(line).next(), Some("inet" | "inet6"));
    text.lines().any(starts_address) && text.lines().any(|line| link(&words(line).collect::<Vec<_>>()).is_some())
}

pub(super) fn read(listing: &mut Listing<'_>) -> Result<(), Diagnostic> {
    // The link or route that the lines so far belong to. It is empty after one that is left out.
    let mut open = Entry::default();
    let mut last_address_was_read = false;
    for line in listing.source.text().lines() {
        let words: Vec<&str> = words(line).collect();
        let Some(&first) = words.first() else { continue };
        match first {
            _ if index(first).is_some() => {
                let next = link(&words);
                if next.is_none() {
                    listing.skip(line, "an interface is left out, as its first line cannot be read");
                }
                listing.add(std::mem::replace(&mut open, next.unwrap_or_default()))?;
            }
            // Each interface has one such line, so a second means that a heading was lost.
            _ if first.starts_with("link/") && open.link_type.is_some() => {
                listing.skip(line, "an interface is left out, as its first line is missing");
                listing.add(std::mem::take(&mut open))?;
            }
            _ if first.starts_with("link/") => read_link_layer(&words, &mut open),
            "inet" | "inet6" => {
                let address = address(&words);
                if address.is_none() {
                    listing.skip(line, "an address is left out, as it cannot be read");
                }
                last_address_was_read = address.is_some();
                open.addresses.extend(address);
            }
            // BusyBox prints no `dynamic`.
            "valid_lft" if last_address_was_read && let Some(address) = open.addresses.last_mut() => {
                address.dynamic |= after(&words, "valid_lft").is_some_and(|lifetime| lifetime.ends_with("sec"));
            }
            "alias" => open.ifalias = words[1..].join(" "),
            "nexthop" if open.dst.as_deref() == Some("default") => open.nexthops.push(route(&words)),
            _ if KINDS.contains(&first) => open.linkinfo = LinkInfo { info_kind: Some(first.to_owned()) },
            _ if first == "default" || parse_range(first).is_some() => {
                listing.add(std::mem::replace(&mut open, route(&words)))?;
            }
            _ => {}
        }
    }
    listing.add(open)
}

/// Without the marks of a quotation in mail or Markdown.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace().skip_while(|word| word.bytes().all(|byte| byte == b'>'))
}

fn after<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().skip_while(|word| **word != key).nth(1).copied()
}

fn index(word: &str) -> Option<u32> {
    word.strip_suffix(':')?.parse().ok()
}

/// `6: bond0.22@bond0: <BROADCAST,UP> mtu 1500 master br0`
fn link(words: &[&str]) -> Option<Entry> {
    let [number, name, flags, ..] = words else { return None };
    let flags = flags.strip_prefix('<')?.strip_suffix('>')?;
    let name = name.strip_suffix(':')?;
    let (name, parent) = name.split_once('@').unwrap_or((name, "NONE"));
    // A peer in another namespace is known only by its index, as in `eth0@if7`.
    let peer_is_elsewhere = parent.strip_prefix("if").is_some_and(|index| index.parse::<u32>().is_ok());
    Some(Entry {
        ifindex: Some(index(number)?),
        ifname: Some(name.to_owned()),
        flags: Some(flags.split(',').map(str::to_owned).collect()),
        master: after(words, "master").map(str::to_owned),
        link: (parent != "NONE" && !peer_is_elsewhere).then(|| parent.to_owned()),
        link_netnsid: peer_is_elsewhere.then_some(0),
        ..Entry::default()
    })
}

/// `link/ether 02:00:00:00:00:06 brd ff:ff:ff:ff:ff:ff`
fn read_link_layer(words: &[&str], link: &mut Entry) {
    link.link_type = words[0].strip_prefix("link/").map(str::to_owned);
    if let Some(mac) = words.get(1).filter(|word| word.contains(':')) {
        link.address = (*mac).to_owned();
    }
}

/// `inet 10.0.0.5/24 scope global dynamic eth0`, or `inet 10.0.0.5 peer 10.0.0.1/32 scope global ppp0`
fn address(words: &[&str]) -> Option<LinkAddress> {
    let own = *words.get(1)?;
    let (_, prefix_len) = after(words, "peer").unwrap_or(own).split_once('/')?;
    let has = |flag: &str| words.contains(&flag);
    let info = AddressInfo {
        local: parse_ip(own.split('/').next()?).map(Ip),
        prefixlen: prefix_len.parse().ok(),
        scope: after(words, "scope").map(str::to_owned),
        dynamic: has("dynamic"),
        secondary: has("secondary"),
        nodad: has("nodad"),
        temporary: has("temporary"),
        tentative: has("tentative"),
        dadfailed: has("dadfailed"),
        deprecated: has("deprecated"),
    };
    info.link_address()
}

/// `default via 10.0.0.1 dev eth0 src 10.0.0.5 metric 100`, or a `nexthop` line under it
fn route(words: &[&str]) -> Entry {
    let text = |key| after(words, key).map(str::to_owned);
    let ip = |key| after(words, key).and_then(parse_ip).map(Ip);
    Entry {
        dst: Some(words[0].to_owned()),
        table: text("table"),
        metric: after(words, "metric").and_then(|metric| metric.parse().ok()).unwrap_or(0),
        pref: text("pref"),
        dev: text("dev"),
        gateway: ip("via"),
        prefsrc: ip("src"),
        ..Entry::default()
    }
}
