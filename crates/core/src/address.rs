//! One IP address as a provider reports it, and the readers of addresses.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv6Net};

/// OVN-Kubernetes' default masquerade range, which is a /125 at its start in older clusters. Its IPv4 ones are link-local.
const OVN_MASQUERADE_RANGE: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfd69, 0, 0, 0, 0, 0, 0, 0), 112);
/// The address of that range that it puts on every Node's uplink bridge.
pub(crate) const OVN_MASQUERADE_HOST: Ipv6Addr = Ipv6Addr::new(0xfd69, 0, 0, 0, 0, 0, 0, 2);

/// A network or a subnet. Either field may be empty. Share one `Arc` among machines to save memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Named {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub ip: IpAddr,
    pub prefix_len: Option<u8>,
    pub subnet: Option<Arc<Named>>,
    /// The cloud marks it as the NIC's primary. On a public address: it maps to that primary.
    pub primary: bool,
    /// A floating or elastic address.
    pub public: bool,
    /// A CNI may take it away, as with a secondary address on AWS.
    pub borrowed: bool,
    pub origin: Origin,
    pub state: AddressState,
    /// Its place in the guest's or kernel's own list. `None` where the source's order means nothing.
    pub order: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Unknown,
    Dhcp,
    Static,
    Slaac,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressState {
    #[default]
    Usable,
    Temporary,
    Deprecated,
    /// Not yet cleared by duplicate address detection, or failed it.
    Tentative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    V4,
    V6,
}

impl Named {
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { id: id.into(), name: name.into() })
    }

    /// The name, else the id.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    /// The id, else the name.
    pub(crate) fn identity(&self) -> &str {
        if self.id.is_empty() { &self.name } else { &self.id }
    }
}

impl Address {
    /// An address of which nothing else is known. Add the rest with `..Address::new(ip)`.
    pub fn new(ip: IpAddr) -> Self {
        Self {
            ip: ip.to_canonical(),
            prefix_len: None,
            subnet: None,
            primary: false,
            public: false,
            borrowed: false,
            origin: Origin::Unknown,
            state: AddressState::Usable,
            order: None,
        }
    }

    /// Whether its state and scope let other machines reach it.
    pub fn is_usable(&self) -> bool {
        self.state == AddressState::Usable && unusable_scope(self.ip).is_none()
    }

    /// The prefix length tells it from a real network that starts alike, such as `fd69::/64`, and from a lease's /128.
    pub(crate) fn is_ovn_masquerade(&self) -> bool {
        matches!(self.range(), Some(IpNet::V6(range)) if OVN_MASQUERADE_RANGE.contains(&range) && range.prefix_len() < 128)
    }

    /// The range that the prefix length gives, without host bits.
    pub fn range(&self) -> Option<IpNet> {
        Some(IpNet::new(self.ip, self.prefix_len?).ok()?.trunc())
    }
}

impl Family {
    /// IPv4, then IPv6.
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    /// `ipv4` or `ipv6`, in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "ipv4" => Some(Self::V4),
            "ipv6" => Some(Self::V6),
            _ => None,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

/// What makes an address useless to other machines, if anything does.
pub(crate) fn unusable_scope(ip: IpAddr) -> Option<&'static str> {
    match ip {
        _ if ip.is_loopback() => Some("a loopback address"),
        _ if ip.is_unspecified() => Some("the unspecified address"),
        _ if ip.is_multicast() => Some("a multicast address"),
        IpAddr::V4(ip) if ip.is_broadcast() => Some("the broadcast address"),
        IpAddr::V4(ip) if ip.is_link_local() => Some("link-local"),
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Some("link-local"),
        _ => None,
    }
}

/// An address as Kubernetes reads one: leading zeros in IPv4 are decimal, and an IPv4-mapped address is IPv4.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    if let Ok(ip) = text.parse::<IpAddr>() {
        return Some(ip.to_canonical());
    }
    let octet = |part: &str| part.bytes().all(|b| b.is_ascii_digit()).then(|| part.parse::<u8>().ok())?;
    let octets: [u8; 4] = text.split('.').map(octet).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(octets.into())
}

/// An address with a prefix length, whose host bits are kept; a bare address is a range of one.
pub fn parse_range(text: &str) -> Option<IpNet> {
    match text.split_once('/') {
        Some((ip, length)) => IpNet::new(parse_ip(ip)?, length.trim().parse().ok()?).ok(),
        None => parse_ip(text).map(IpNet::from),
    }
}
