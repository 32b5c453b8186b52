//! Selectors: the words that a policy uses to name addresses.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use wildmatch::WildMatch;

use crate::{Address, Family, Named, Nic, parse_range};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// An address or a CIDR.
    Range(IpNet),
    Family(Family),
    /// A name in any letter case, or an id.
    Network(String),
    /// As `Network`, but letter case counts, as in OpenStack's stock config.
    NetworkExact(String),
    Subnet(String),
    NicPosition(usize),
    /// An id, a MAC address, or a name pattern with `*` and `?`.
    Nic(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a selector")]
pub struct SelectorError {
    text: String,
}

impl SelectorError {
    pub fn fix(&self) -> String {
        let key = self.text.split(['=', ':']).next().unwrap_or_default();
        match mooring_input::nearest(key, &["network", "subnet", "nic"]) {
            Some(key) => format!("write {key}=VALUE"),
            None => "write an address, a CIDR, ipv4, ipv6, network=NAME, subnet=NAME or nic=POSITION".to_owned(),
        }
    }
}

/// Where an address sits on its machine: all that a selector looks at.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The NIC and its position in attach order. `None` for an address that belongs to no NIC.
    pub nic: Option<(usize, &'a Nic)>,
    pub address: &'a Address,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let text = text.trim();
        let parsed = match text.split_once('=') {
            Some((key, value)) => Self::keyed(key.trim(), mooring_input::unquote(value)),
            None => {
                Family::parse(text).map(Self::Family).or_else(|| parse_range(text).map(|net| Self::Range(net.trunc())))
            }
        };
        parsed.ok_or_else(|| SelectorError { text: text.chars().take(80).collect() })
    }

    fn keyed(key: &str, value: &str) -> Option<Self> {
        match key.to_ascii_lowercase().as_str() {
            _ if value.is_empty() => None,
            "network" => Some(Self::Network(value.to_owned())),
            "subnet" => Some(Self::Subnet(value.to_owned())),
            "nic" => Some(value.parse().map_or_else(|_| Self::Nic(value.to_owned()), Self::NicPosition)),
            _ => None,
        }
    }

    /// The one family that it can match, if it is tied to one.
    pub(crate) fn family(&self) -> Option<Family> {
        match self {
            Self::Range(range) => Some(Family::of(range.addr())),
            Self::Family(family) => Some(*family),
            _ => None,
        }
    }

    pub(crate) fn matches(&self, place: Place<'_>) -> bool {
        let address = place.address;
        match self {
            Self::Range(range) => range.contains(&address.ip),
            Self::Family(family) => Family::of(address.ip) == *family,
            Self::Subnet(wanted) => {
                address.subnet.as_deref().is_some_and(|subnet| is_called(subnet, wanted))
                    || parse_range(wanted).is_some_and(|range| range.contains(&address.ip))
            }
            _ => place.nic.is_some_and(|(position, nic)| self.matches_nic(position, nic)),
        }
    }

    /// Whether it matches an address that is on no known NIC.
    pub(crate) fn matches_ip(&self, ip: IpAddr) -> bool {
        self.matches(Place { nic: None, address: &Address::new(ip) })
    }

    /// Whether it could match an address that this NIC does not show yet.
    pub(crate) fn could_match_nic(&self, position: usize, nic: &Nic) -> bool {
        matches!(self, Self::Range(_) | Self::Family(_) | Self::Subnet(_)) || self.matches_nic(position, nic)
    }

    /// Whether it names this NIC as a whole, whatever addresses the NIC shows.
    pub(crate) fn matches_nic(&self, position: usize, nic: &Nic) -> bool {
        let network = nic.network.as_deref();
        match self {
            Self::Network(wanted) => {
                network.is_some_and(|network| is_called(network, wanted) || differ_by_escapes(&network.name, wanted))
            }
            Self::NetworkExact(wanted) => {
                network.is_some_and(|network| network.name == *wanted || network.id == *wanted)
            }
            // vSphere's device keys are numbers too, far above any position.
            Self::NicPosition(wanted) => position == *wanted || (*wanted >= 1000 && nic.id == wanted.to_string()),
            Self::Nic(wanted) => {
                nic.id.eq_ignore_ascii_case(wanted) || same_mac(&nic.mac, wanted) || glob(wanted, &nic.name)
            }
            Self::Range(_) | Self::Family(_) | Self::Subnet(_) => false,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(range) if range.prefix_len() == range.max_prefix_len() => write!(f, "{}", range.addr()),
            Self::Range(range) => write!(f, "{range}"),
            Self::Family(family) => f.write_str(&family.to_string().to_lowercase()),
            Self::Network(name) | Self::NetworkExact(name) => write!(f, "network={name}"),
            Self::Subnet(name) => write!(f, "subnet={name}"),
            Self::NicPosition(position) => write!(f, "nic={position}"),
            Self::Nic(name) => write!(f, "nic={name}"),
        }
    }
}

fn lowercase(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}

fn is_called(named: &Named, wanted: &str) -> bool {
    named.id.eq_ignore_ascii_case(wanted) || lowercase(&named.name).eq(lowercase(wanted))
}

/// vCenter spells `/`, `\` and `%` in a name as `%2f`, `%5c` and `%25`. Either side may be spelt so.
fn differ_by_escapes(a: &str, b: &str) -> bool {
    let unescapes_to = |escaped: &str, plain: &str| {
        escaped.contains('%')
            && escaped.to_lowercase().replace("%2f", "/").replace("%5c", "\\").replace("%25", "%")
                == plain.to_lowercase()
    };
    unescapes_to(a, b) || unescapes_to(b, a)
}

/// Matches a whole name against a pattern with `*` and `?`, in any letter case.
fn glob(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

/// In any letter case, and with the colons of Linux, the hyphens of Windows or the dots of switches.
fn same_mac(own: &str, wanted: &str) -> bool {
    fn digits(mac: &str) -> impl Iterator<Item = u8> {
        mac.bytes().filter(|byte| !b":-.".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    !own.is_empty() && digits(own).eq(digits(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_address_matches_in_every_usual_spelling() {
        let nic = Nic { mac: "fa:16:3e:00:11:22".into(), ..Nic::default() };
        let matches = |text: &str, nic| Selector::parse(&format!("nic={text}")).unwrap().matches_nic(0, nic);
        for text in ["FA:16:3E:00:11:22", "FA-16-3E-00-11-22", "fa16.3e00.1122", "fa163e001122"] {
            assert!(matches(text, &nic), "{text}");
        }
        let without_mac = Nic::default();
        assert!(!matches("fa:16:3e:00:11:23", &nic) && !matches("-", &without_mac));
    }

    #[test]
    fn selectors_parse_in_near_spellings() {
        let cases = [
            ("10.30.0.5/16", "10.30.0.0/16"),
            (" 010.030.0.5 ", "10.30.0.5"),
            ("2001:DB8::1/64", "2001:db8::/64"),
            ("IPv6", "ipv6"),
            ("Network = VM Network", "network=VM Network"),
            ("nic=1", "nic=1"),
            ("nic=\"ens*\"", "nic=ens*"),
        ];
        for (typed, canonical) in cases {
            assert_eq!(Selector::parse(typed).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_bad_selector_says_how_to_write_it() {
        for text in ["", "workers", "10.0.0.0/33", "10.0.0", "network=", "zone=a"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
        assert_eq!(Selector::parse("netwrok=a").unwrap_err().fix(), "write network=VALUE");
    }

    #[test]
    fn name_patterns_match_whole_names() {
        for (pattern, name, matches) in [
            ("ens*", "ENS192", true),
            ("*.10?", "bond0.100", true),
            ("eth?", "eth10", false),
            ("e.h0", "eth0", false),
            ("*a*b", "aab-ab", true),
        ] {
            assert_eq!(glob(pattern, name), matches, "{pattern} {name}");
        }
    }
}
