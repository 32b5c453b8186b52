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
            Self::NicOrder => "nic-order",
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
    pub(crate) fn is_guess(&self) -> bool {
        matches!(self, Self::Origin { loser: Origin::Static | Origin::Unknown, .. } | Self::ListedFirst | Self::Lowest)
    }

    /// One sentence that serves both sides: the caller says what to call each.
    pub(crate) fn sentence(&self, winner: &dyn fmt::Display, loser: &dyn fmt::Display) -> String {
        match self {
            Self::Pin => format!("{winner} is the pin (kubelet's --node-ip)"),
            Self::Mirror => format!("{winner} is the primary InternalIP"),
            Self::Order(rule) => format!("{winner} comes first by {rule}"),
            Self::Settled => format!("{winner} already leads on the Node"),
            Self::Learnt(1) => format!("{winner} is on the network of 1 pinned Node"),
            Self::Learnt(nodes) => format!("{winner} is on the network of {nodes} pinned Nodes"),
            Self::NotCni => format!("{loser} is on a NIC that a CNI attached"),
            Self::NicOrder => format!("{winner} is on an earlier NIC than {loser}"),
            Self::Private => format!("{loser} is a public address"),
            Self::CloudPrimary => format!("{winner} is the NIC's primary address"),
            Self::Declared => format!("{winner} is declared as a static address"),
            Self::NotVip(suspicion) => format!("{loser} looks like a VIP: {suspicion}"),
            Self::AlreadyListed => format!("{winner} is already listed on the Node"),
            Self::Origin { winner: Origin::Dhcp, .. } => format!("{winner} comes from DHCP and {loser} does not"),
            Self::Origin { .. } => format!("{loser} comes from SLAAC"),
            Self::ListedFirst => format!("the NIC lists {winner} before {loser}"),
            Self::Lowest => format!("nothing else tells them apart, and {winner} is lower than {loser}"),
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
            Self::Pinned => f.write_str("it is the pin (kubelet's --node-ip)"),
            Self::PinnedUnseen { by_trust: true } => f.write_str("it is the pin, and lies in trustNodeIPs"),
            Self::PinnedUnseen { by_trust: false } => {
                f.write_str("it is the pin, and an allowed address pair of the NIC")
            }
            Self::OnlyCandidate => f.write_str("it is the only eligible address of its family"),
            Self::Won { over, test } => f.write_str(&test.sentence(&"it", over)),
            Self::Lost { to, test } => f.write_str(&test.sentence(to, &"this one")),
            Self::Public => f.write_str("it is a public address"),
            Self::External(rule) => write!(f, "it matches {rule}"),
            Self::OtherFamilyPinned => f.write_str("the pin has no address of this family"),
            Self::CniNic => f.write_str("it is on a NIC that a CNI attached"),
            Self::RuledOut(exclusion) => exclusion.fmt(f),
        }
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope(what) | Self::State(what) => write!(f, "it is {what}"),
            Self::GuestDevice => f.write_str("it is on a device that the guest made"),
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
            Self::HostPrefix => "a lone /32 or /128 beside an address with a real prefix",
            Self::OnTwoMachines => "another machine has it too",
            Self::ApiEndpoint => "it is the cluster's API endpoint",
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
