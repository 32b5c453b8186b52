//! Short ways to ask for a decision and to read one.

use std::net::IpAddr;
use std::time::Duration;

use mooring_core::{Candidate, Decision, Family, Node, parse_pin, primary_of};

/// The same Node as if it had just joined, on a machine that has finished booting.
pub(crate) fn as_new<'a>(node: &Node<'a>) -> Node<'a> {
    Node { initialised: false, age: Duration::MAX, ..*node }
}

/// `None` if the Node is to be left alone, or gets no address of this family.
pub(crate) fn primary(decision: &Decision, family: Family) -> Option<IpAddr> {
    primary_of(decision.addresses()?, Some(family))
}

pub(crate) fn candidate(decision: &Decision, ip: IpAddr) -> Option<&Candidate> {
    decision.candidates.iter().find(|candidate| candidate.ip == ip)
}

/// The addresses of the Node's `--node-ip`, if it is valid.
pub(crate) fn pins(node: &Node<'_>) -> Vec<IpAddr> {
    node.pin.and_then(|text| parse_pin(text).ok()).unwrap_or_default()
}
