//! The static addresses that cloud-init metadata in `guestinfo.metadata` declares.

use std::io::Read;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use mooring_core::parse_ip;
use mooring_input::yaml::Node;
use mooring_input::{MIB, Source};

use super::interface::Mac;

const DECODED_LIMIT: usize = MIB;

/// One interface of the metadata that has static addresses.
#[derive(Debug, PartialEq)]
pub(super) struct Declaration {
    pub mac: Option<Mac>,
    pub addresses: Vec<IpAddr>,
}

/// The error says what is wrong without quoting the metadata, which can hold secrets.
pub(super) fn declarations(metadata: &str, encoding: &str) -> Result<Vec<Declaration>, &'static str> {
    let root = decode(metadata, encoding)?;
    let Some(mut network) = get(&root, "network").cloned() else { return Ok(Vec::new()) };
    if let Ok(encoded) = network.text() {
        network = decode(encoded, text(&root, "network.encoding").unwrap_or_default())?;
    }
    let network = get(&network, "network").unwrap_or(&network);

    let ethernets = get(network, "ethernets").and_then(|ethernets| ethernets.entries().ok()).unwrap_or_default();
    let version_2 = ethernets.iter().map(|entry| Declaration {
        mac: get(&entry.value, "match").and_then(|rule| Mac::parse(text(rule, "macaddress")?)),
        addresses: items(&entry.value, "addresses").iter().filter_map(address).collect(),
    });
    let physical = items(network, "config").iter().filter(|device| text(device, "type") == Some("physical"));
    let version_1 = physical.map(|device| Declaration {
        mac: text(device, "mac_address").and_then(Mac::parse),
        addresses: items(device, "subnets").iter().filter_map(|subnet| address(get(subnet, "address")?)).collect(),
    });
    Ok(version_2.chain(version_1).filter(|declaration| !declaration.addresses.is_empty()).collect())
}

fn decode(text: &str, encoding: &str) -> Result<Node, &'static str> {
    let base64 = || {
        let digits: Vec<u8> = text.bytes().filter(|&byte| !byte.is_ascii_whitespace() && byte != b'=').collect();
        STANDARD_NO_PAD.decode(digits).map_err(|_| "it is not valid base64")
    };
    let bytes = match encoding.trim().to_ascii_lowercase().as_str() {
        "" => text.as_bytes().to_vec(),
        "base64" | "b64" => base64()?,
        "gzip+base64" | "gz+b64" => {
            let (packed, mut bytes) = (base64()?, Vec::new());
            let mut unpacked = flate2::read::GzDecoder::new(&packed[..]).take(DECODED_LIMIT as u64 + 1);
            unpacked.read_to_end(&mut bytes).map_err(|_| "it is not valid gzip")?;
            bytes
        }
        _ => return Err("its encoding is neither base64 nor gzip+base64"),
    };
    if bytes.len() > DECODED_LIMIT {
        return Err("it is larger than the limit of 1 MiB");
    }
    let root = Node::parse(&Source::new("guestinfo.metadata", bytes)).ok();
    root.filter(|root| root.is_map() || root.is_null()).ok_or("it is not a YAML or JSON mapping")
}

fn get<'a>(node: &'a Node, key: &str) -> Option<&'a Node> {
    node.entries().ok()?.iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
}

fn text<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    get(node, key)?.text().ok()
}

fn items<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    get(node, key).map_or(&[], Node::items)
}

/// An address with options is a mapping whose one key is the address.
fn address(node: &Node) -> Option<IpAddr> {
    let text = node.text().ok().or_else(|| Some(&node.entries().ok()?.first()?.key))?;
    parse_ip(text.split('/').next()?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const NETWORK: &str = "{version: 2, ethernets: {z: {match: {macaddress: '00:50:56:AA:00:01'}, \
        addresses: [10.0.0.9/24, {'fd00::9/64': {lifetime: 0}}]}, dhcp: {dhcp4: true}, a: {addresses: [10.1.0.9/24]}}}";

    fn gzip(text: &str) -> String {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        STANDARD.encode(encoder.finish().unwrap())
    }

    #[test]
    fn every_encoding_gives_the_addresses_in_written_order() {
        let plain = format!("instance-id: x\nnetwork: {NETWORK}\n");
        let inner = format!("network: {}\nnetwork.encoding: gz+b64\n", gzip(NETWORK));
        let version_1 = "network: {version: 1, config: [{type: physical, mac_address: '00:50:56:aa:00:01', subnets: \
            [{address: 10.0.0.9/24}, {address: 'fd00::9'}]}, {type: physical, subnets: [{address: 10.1.0.9}]}]}";
        let ips = |list: &[&str]| list.iter().map(|ip| ip.parse().unwrap()).collect();
        let expected = [
            Declaration { mac: Mac::parse("00:50:56:aa:00:01"), addresses: ips(&["10.0.0.9", "fd00::9"]) },
            Declaration { mac: None, addresses: ips(&["10.1.0.9"]) },
        ];
        for (metadata, encoding) in [
            (plain.clone(), ""),
            (STANDARD.encode(&plain) + "\n", "base64"),
            (STANDARD.encode(&inner), "b64"),
            (gzip(&plain), "gzip+base64"),
            (format!("network: {{network: {NETWORK}}}"), ""),
            (version_1.to_owned(), ""),
        ] {
            assert_eq!(declarations(&metadata, encoding).unwrap(), expected, "{metadata}");
        }
    }

    #[test]
    fn broken_or_huge_metadata_is_an_error() {
        let huge = gzip(&" ".repeat(2 * MIB));
        for (metadata, encoding, why) in
            [("%%", "base64", "base64"), ("AAAA", "gz+b64", "gzip"), ("a: [", "", "YAML"), (&huge, "gz+b64", "1 MiB")]
        {
            assert!(declarations(metadata, encoding).unwrap_err().contains(why), "{why}");
        }
    }
}
