//! Why an address won, lost or was never in the running, as data and in words.

use std::fmt;
use std::net::IpAddr;

use crate::{Family, Origin, Rule};

/// The test that separated two candidates, in the order in which the tests are applied.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Test {
    Pin,
    /// The winner is the primary InternalIP, which the stock vSphere config repeats as ExternalIP.
    Mirror,
    /// The winner matches this rule, and the loser only a later one or none.
    Order(Rule),
    Settled,
    /// So many pinned Nodes use the winner's network.
    Learnt(u32),
    NotCni,
    NicOrder,
    Private,
    CloudPrimary,
    Declared,
    /// The loser is a suspected VIP.
    NotVip(Suspicion),
    AlreadyListed,
    Origin {
        winner: Origin,
        loser: Origin,
    },
    ListedFirst,
    Lowest,
    /// A case of [`Self::NicOrder`]: the winner belongs to no NIC, as Nova's access IPs do.
    NoNic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suspicion {
    HostPrefix,
    OnTwoMachines,
    ApiEndpoint,
}

/// Why an address cannot have a role.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exclusion {
    /// Loopback, link-local, unspecified, multicast, or one that a CNI gives to every Node.
    Scope(&'static str),
    /// Temporary, deprecated or tentative.
    State(&'static str),
    GuestDevice,
    Rule(Rule),
    /// None of the `internal` rules matches it.
    NotInternal(Vec<Rule>),
    /// `ours` is false where the list of families is the stock config's.
    Family {
        family: Family,
        ours: bool,
    },
    Omitted,
    /// The same address counts once, on another NIC.
    Repeat,
}

/// Why a candidate got its verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    Pinned,
    /// Pinned, and accepted although the cloud does not list it.
    PinnedUnseen {
        by_trust: bool,
    },
    OnlyCandidate,
    Won {
        over: IpAddr,
        test: Test,
    },
    Lost {
        to: IpAddr,
        test: Test,
    },
    Public,
    External(Rule),
    /// The pin names only the other family.
    OtherFamilyPinned,
    CniNic,
    RuledOut(Exclusion),
}

impl Test {
    /// A short stable name, for JSON and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Mirror => "mirror",
            Self::Order(_) => "policy-order",
            Self::Settled => "settled",
            Self::Learnt(_) => "learnt-network",
            Self::NotCni => "cni-nic",
            Self::NicOrder | Self::NoNic => "nic-order",
            Self::Private => "private",
            Self::CloudPrimary => "cloud-primary",
            Self::Declared => "declared",
            Self::NotVip(_) => "suspected-vip",
            Self::AlreadyListed => "already-listed",
            Self::Origin { .. } => "origin",
            Self::ListedFirst => "listed-first",
            Self::Lowest => "lowest",
        }
    }

    /// Whether it separates two addresses without saying which one the operator meant.
    pub fn is_guess(&self) -> bool {
        matches!(self, Self::Origin { loser: Origin::Static | Origin::Unknown, .. } | Self::ListedFirst | Self::Lowest)
    }

    /// Why the winner won. The winner is always the subject, so the words are true on its own row.
    pub(crate) fn why_won(&self, winner: &dyn fmt::Display, loser: &dyn fmt::Display) -> String {
        let merit = match self {
            Self::Pin => "is kubelet's --node-ip".to_owned(),
            Self::Mirror => "is the first InternalIP, which vSphere repeats as the ExternalIP".to_owned(),
            Self::Order(rule) => format!("matches {rule}, and {loser} does not"),
            Self::Settled => "is already listed first on the Node".to_owned(),
            Self::Learnt(1) => "shares a network with the --node-ip of 1 Node".to_owned(),
            Self::Learnt(nodes) => format!("shares a network with the --node-ip of {nodes} Nodes"),
            Self::NotCni => format!("is the machine's own address, while {loser} is on a NIC that a CNI attached"),
            Self::NoNic => format!("belongs to the whole machine, while {loser} belongs to one NIC"),
            Self::NicOrder => format!("is on an earlier NIC than {loser}"),
            Self::Private => format!("is the NIC's own address, while {loser} is a public address mapped to it"),
            Self::CloudPrimary => "is the NIC's primary address".to_owned(),
            Self::Declared => format!("is declared as a static address, ahead of {loser}"),
            Self::NotVip(suspicion) => {
                format!("looks like the machine's own address, while {loser} looks like a VIP ({suspicion})")
            }
            Self::AlreadyListed => format!("is already listed on the Node, ahead of {loser}"),
            Self::Origin { winner: Origin::Dhcp, .. } => format!("comes from DHCP, and {loser} does not"),
            Self::Origin { winner: Origin::Static, .. } => {
                format!("is a static address, while {loser} comes from SLAAC")
            }
            Self::Origin { .. } => format!("may have been assigned on purpose, while {loser} comes from SLAAC"),
            Self::ListedFirst => format!("is listed before {loser} on the NIC"),
            Self::Lowest => format!("is lower than {loser}, and nothing else tells them apart"),
        };
        format!("{winner} {merit}")
    }

    /// Why the loser lost: its own fault if it has one, else the winner's merit.
    fn why_lost(&self, winner: &IpAddr) -> String {
        match self {
            Self::NotCni => Reason::CniNic.to_string(),
            Self::NotVip(suspicion) => format!("it looks like a VIP ({suspicion})"),
            _ => self.why_won(winner, &"this one"),
        }
    }
}

impl Reason {
    /// A short stable name, for JSON and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Pinned | Self::PinnedUnseen { .. } | Self::OtherFamilyPinned => "pin",
            Self::OnlyCandidate => "only-candidate",
            Self::Won { test, .. } | Self::Lost { test, .. } => test.code(),
            Self::Public => "public",
            Self::External(_) => "external-rule",
            Self::CniNic => "cni-nic",
            Self::RuledOut(Exclusion::Scope(_) | Exclusion::State(_) | Exclusion::GuestDevice | Exclusion::Repeat) => {
                "ineligible"
            }
            Self::RuledOut(_) => "excluded",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pinned => f.write_str("it is kubelet's --node-ip"),
            Self::PinnedUnseen { by_trust: true } => f.write_str("it is kubelet's --node-ip, and lies in trustNodeIPs"),
            Self::PinnedUnseen { by_trust: false } => {
                f.write_str("it is kubelet's --node-ip, and an allowed address pair of the NIC")
            }
            Self::OnlyCandidate => f.write_str("it is the only eligible address of its IP family"),
            Self::Won { over, test } => f.write_str(&test.why_won(&"it", over)),
            Self::Lost { to, test } => f.write_str(&test.why_lost(to)),
            Self::Public => f.write_str("it is a public address"),
            Self::External(rule) => write!(f, "it matches {rule}"),
            Self::OtherFamilyPinned => f.write_str("kubelet's --node-ip has no address of this IP family"),
            Self::CniNic => f.write_str("it is on a NIC that a CNI attached"),
            Self::RuledOut(exclusion) => exclusion.fmt(f),
        }
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope(what) | Self::State(what) => write!(f, "it is {what}"),
            Self::GuestDevice => f.write_str("it is on a virtual device, such as a container bridge or a tunnel"),
            Self::Rule(rule) => write!(f, "it is ruled out by {rule}"),
            Self::NotInternal(rules) => write!(f, "it does not match {}", list_rules(rules)),
            Self::Family { family, ours: true } => write!(f, "{family} is not in the policy's families"),
            Self::Family { family, ours: false } => write!(f, "{family} is not in the cloud config's IP families"),
            Self::Omitted => f.write_str("the policy omits ExternalIP"),
            Self::Repeat => f.write_str("the machine has this address twice"),
        }
    }
}

impl fmt::Display for Suspicion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HostPrefix => "a /32 or /128 beside an address with a subnet",
            Self::OnTwoMachines => "another machine has it too",
            Self::ApiEndpoint => "the cluster's API endpoint",
        })
    }
}

/// `internal: a, b`, with each setting named once.
pub(crate) fn list_rules(rules: &[Rule]) -> String {
    let one_setting =
        |group: &[Rule]| format!("{}: {}", group[0].setting, join(group.iter().map(|rule| &rule.selector)));
    rules.chunk_by(|a, b| a.setting == b.setting).map(one_setting).collect::<Vec<_>>().join(" or ")
}

/// A comma list that stays short enough for an Event.
pub(crate) fn join(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let text = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}
