//! The facts about a Node that a decision rests on.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Family, parse_ip};

/// Where kubelet records its `--node-ip`.
pub const PIN_ANNOTATION: &str = "alpha.kubernetes.io/provided-node-ip";
/// Sets `prefer` for one Node. Cluster API copies annotations of this domain from Machine to Node.
pub const PREFER_ANNOTATION: &str = "mooring.node.cluster.x-k8s.io/node-ips";

/// One entry of `status.addresses`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeAddress {
    #[serde(rename = "type")]
    pub kind: AddressType,
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AddressType {
    InternalIP,
    ExternalIP,
    Hostname,
    InternalDNS,
    ExternalDNS,
    /// The API server stores any text as a type. Mooring never writes this one.
    #[serde(other)]
    Unknown,
}

/// Read access to a Node's labels, so that a cache may store them as tightly as it likes.
pub trait Labels: Sync {
    fn get(&self, key: &str) -> Option<&str>;
}

/// A borrowed view of a Node. The default is one that has just registered, with no pin.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub name: &'a str,
    /// It no longer carries the `uninitialized` taint.
    pub initialised: bool,
    /// Time since it registered.
    pub age: Duration,
    pub provider_id: Option<&'a str>,
    /// The value of [`PIN_ANNOTATION`].
    pub pin: Option<&'a str>,
    /// The value of [`PREFER_ANNOTATION`].
    pub prefer: Option<&'a str>,
    pub labels: &'a dyn Labels,
    pub addresses: &'a [NodeAddress],
}

impl NodeAddress {
    pub fn new(kind: AddressType, address: impl ToString) -> Self {
        Self { kind, address: address.to_string() }
    }

    /// The address of an InternalIP or ExternalIP entry.
    pub fn ip(&self) -> Option<IpAddr> {
        matches!(self.kind, AddressType::InternalIP | AddressType::ExternalIP).then(|| parse_ip(&self.address))?
    }
}

impl fmt::Display for NodeAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.address)
    }
}

impl AddressType {
    /// A type's name in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        let all = [Self::InternalIP, Self::ExternalIP, Self::Hostname, Self::InternalDNS, Self::ExternalDNS];
        all.into_iter().find(|kind| mooring_input::same_key(&kind.to_string(), text))
    }
}

impl fmt::Display for AddressType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Labels for BTreeMap<String, String> {
    fn get(&self, key: &str) -> Option<&str> {
        BTreeMap::get(self, key).map(String::as_str)
    }
}

impl Default for Node<'_> {
    fn default() -> Self {
        static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
        Self {
            name: "",
            initialised: false,
            age: Duration::ZERO,
            provider_id: None,
            pin: None,
            prefer: None,
            labels: &NO_LABELS,
            addresses: &[],
        }
    }
}

impl Node<'_> {
    /// The entries that count as settled. What kubelet guessed before initialisation does not.
    pub(crate) fn settled(&self) -> &[NodeAddress] {
        if self.initialised { self.addresses } else { &[] }
    }
}

/// The address that pods and kube-proxy take from a list: the first InternalIP, else the first ExternalIP.
/// With a family, the same among that family's.
pub fn primary_of(addresses: &[NodeAddress], family: Option<Family>) -> Option<IpAddr> {
    first_of(addresses, AddressType::InternalIP, family)
        .or_else(|| first_of(addresses, AddressType::ExternalIP, family))
}

/// The primary of each family that a list has, the leading one first.
pub fn primaries_of(addresses: &[NodeAddress]) -> Vec<IpAddr> {
    let leading = primary_of(addresses, None);
    let of_each_family = Family::BOTH.into_iter().filter_map(|family| primary_of(addresses, Some(family)));
    leading.into_iter().chain(of_each_family.filter(|&primary| Some(primary) != leading)).collect()
}

pub(crate) fn first_of(addresses: &[NodeAddress], kind: AddressType, family: Option<Family>) -> Option<IpAddr> {
    let of_kind = addresses.iter().filter(|entry| entry.kind == kind);
    of_kind.filter_map(NodeAddress::ip).find(|&ip| family.is_none_or(|family| Family::of(ip) == family))
}
