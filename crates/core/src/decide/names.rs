//! The Hostname and DNS entries of a Node.

use std::net::IpAddr;

use super::facts::Facts;
use crate::{AddressType, NodeAddress, Warning};

const LONGEST_NAME: usize = 253;

/// The provider's valid names, and the Hostname that the Node has if none of those is one.
pub(super) fn published(facts: &Facts<'_>) -> Vec<NodeAddress> {
    let is_valid = |entry: &&NodeAddress| is_valid_name(&entry.address);
    let is_hostname = |entry: &&NodeAddress| entry.kind == AddressType::Hostname;
    let mut offered: Vec<&NodeAddress> = facts.machine.names.iter().filter(is_valid).collect();
    if !offered.iter().any(is_hostname) {
        offered.extend(facts.node.addresses.iter().filter(is_hostname).filter(is_valid));
    }
    let mut names = Vec::new();
    for name in offered {
        if !facts.policy.omit.contains(&name.kind) && !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

pub(super) fn warnings(facts: &Facts<'_>) -> Vec<Warning> {
    let wanted =
        facts.machine.names.iter().filter(|name| !name.address.is_empty() && !facts.policy.omit.contains(&name.kind));
    let invalid = wanted.filter(|name| !is_valid_name(&name.address));
    invalid
        .map(|name| Warning::InvalidName { kind: name.kind, name: name.address.chars().take(100).collect() })
        .collect()
}

/// Laxer than the RFCs, since capitals, underscores, a final dot and an address all work for reaching a kubelet.
fn is_valid_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let labels = name.strip_suffix('.').unwrap_or(name);
    (labels.len() <= LONGEST_NAME && labels.split('.').all(is_label)) || name.parse::<IpAddr>().is_ok()
}
