//! The result of [`crate::decide`], with the words for each part of it.

use std::fmt;
use std::net::IpAddr;

use crate::reason::{join, list_rules};
use crate::{AddressType, Exclusion, Family, NodeAddress, PREFER_ANNOTATION, Reason, Rule, Suspicion, Test};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    pub outcome: Outcome,
    /// Every address of the machine: the published ones in their order, then the rest by NIC.
    pub candidates: Vec<Candidate>,
    pub warnings: Vec<Warning>,
    /// The primaries of an initialised Node that the outcome would change.
    pub moves: Vec<Move>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The whole of `status.addresses`. It always holds an IP address.
    Publish(Vec<NodeAddress>),
    /// The facts are incomplete: leave the Node alone and look again.
    Hold(Hold),
    /// `--node-ip`, the annotation or the policy cannot be met: leave the Node alone until it or the machine changes.
    Refuse(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    pub ip: IpAddr,
    pub prefix_len: Option<u8>,
    /// The index of its NIC in [`crate::Machine::nics`].
    pub nic: Option<usize>,
    pub verdict: Verdict,
    /// The types under which it is published.
    pub types: Vec<AddressType>,
    pub reason: Reason,
    pub suspicion: Option<Suspicion>,
    pub(crate) may_be_internal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The first InternalIP of its family.
    Primary,
    /// A further InternalIP.
    Secondary,
    External,
    /// Eligible, but the `publish` mode leaves it out.
    Unpublished,
    Excluded,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hold {
    /// The machine shows no usable address at all.
    NoAddress { agent: Option<&'static str> },
    /// A new Node's declared address has not appeared yet.
    AwaitingDeclared { ip: IpAddr },
    /// A new Node's NIC that may hold the better address shows none yet.
    AwaitingNic { nic: String },
    /// A published address is missing, but its NIC is still attached and shows no other.
    Partial { ip: IpAddr, nic: String, agent: Option<&'static str> },
    /// The primary would move to an address that is the primary of the Node `by`.
    PrimaryTaken { from: IpAddr, to: IpAddr, by: String },
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refusal {
    MalformedPin { text: String },
    UnusablePin { pin: IpAddr, why: Exclusion },
    PinNotOnMachine { pin: IpAddr, addresses: Vec<IpAddr> },
    PinTaken { pin: IpAddr, by: String, addresses: Vec<IpAddr> },
    BadAnnotation { problem: String, fix: String },
    NothingEligible { ruled_out: Vec<(IpAddr, Exclusion)> },
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    PinOverrides {
        pin: IpAddr,
        exclusion: Exclusion,
    },
    AmbiguousNetwork {
        rule: Rule,
        ids: Vec<String>,
    },
    Guess {
        chosen: IpAddr,
        over: IpAddr,
        test: Test,
    },
    PreferUnmatched {
        rules: Vec<Rule>,
    },
    /// A stock config's rules match no address of a family, which falls back to `chosen`.
    RulesUnmatched {
        rules: Vec<Rule>,
        chosen: IpAddr,
    },
    InvalidName {
        kind: AddressType,
        name: String,
    },
    /// One of [`crate::Machine::notes`].
    Provider(String),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Move {
    pub from: IpAddr,
    /// `None` if no address of that family is left.
    pub to: Option<IpAddr>,
    pub cause: MoveCause,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MoveCause {
    /// One read may be wrong, so a second one must agree before this is written.
    LeftMachine,
    /// The new primary's reason, or the old one's if it was ruled out.
    Chosen {
        ip: IpAddr,
        reason: Reason,
    },
    LeadingFamily,
    /// It goes back to where it was.
    Undo,
}

impl Decision {
    /// The addresses to publish, unless the Node is to be left alone.
    pub fn addresses(&self) -> Option<&[NodeAddress]> {
        match &self.outcome {
            Outcome::Publish(addresses) => Some(addresses),
            Outcome::Hold(_) | Outcome::Refuse(_) => None,
        }
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Secondary => "secondary",
            Self::External => "external",
            Self::Unpublished => "unpublished",
            Self::Excluded => "excluded",
        }
    }
}

impl Hold {
    /// The reason of its Event.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoAddress { .. } => "NoAddressReported",
            Self::AwaitingDeclared { .. } | Self::AwaitingNic { .. } => "WaitingForAddress",
            Self::Partial { .. } => "AddressReportIncomplete",
            Self::PrimaryTaken { .. } => "PrimaryAddressTaken",
        }
    }

    /// Whether it is part of an ordinary boot and ends by itself.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::AwaitingDeclared { .. } | Self::AwaitingNic { .. })
    }

    pub fn problem(&self) -> String {
        match self {
            Self::NoAddress { agent: None } => {
                "The machine shows no usable address, so the Node is left as it is".to_owned()
            }
            Self::NoAddress { agent: Some(agent) } => {
                format!(
                    "The guest reports no usable address, so the Node is left as it is. The likely cause is {agent}"
                )
            }
            Self::AwaitingDeclared { ip } => format!("Waiting up to a minute for the declared address {ip} to appear"),
            Self::AwaitingNic { nic } => format!("Waiting up to a minute for an address on {nic}"),
            Self::Partial { ip, nic, agent } => {
                let family = Family::of(*ip);
                let problem = format!(
                    "{ip} is no longer reported, but {nic} is still attached and shows no other {family} address, \
                     so the Node keeps its addresses"
                );
                match agent {
                    Some(agent) => format!("{problem}. The likely cause is {agent}: check that it runs in the guest"),
                    None => problem,
                }
            }
            Self::PrimaryTaken { from, to, by } => format!(
                "The primary address would move from {from} to {to}, which is the primary of Node {by}, \
                 so the Node keeps its addresses"
            ),
        }
    }

    /// `None` for a wait that ends by itself.
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::NoAddress { agent: None } => {
                "give it one, or set kubelet's --node-ip and list that range in trustNodeIPs".to_owned()
            }
            Self::NoAddress { agent: Some(_) } => "check that it runs in the guest".to_owned(),
            Self::AwaitingDeclared { .. } | Self::AwaitingNic { .. } => return None,
            Self::Partial { ip, .. } => {
                format!("if the address is gone for good, detach the NIC or add {ip} to the policy's exclude")
            }
            Self::PrimaryTaken { to, by, .. } => format!(
                "correct the machine's address in the cloud or the inventory; \
                 if {to} is this machine's, delete Node {by} or set kubelet's --node-ip"
            ),
        })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_with_fix(f, &self.problem(), self.fix())
    }
}

impl Refusal {
    /// The reason of its Event.
    pub fn code(&self) -> &'static str {
        match self {
            Self::MalformedPin { .. }
            | Self::UnusablePin { .. }
            | Self::PinNotOnMachine { .. }
            | Self::PinTaken { .. } => "NodeIPRefused",
            Self::BadAnnotation { .. } => "InvalidAnnotation",
            Self::NothingEligible { .. } => "NoEligibleAddress",
        }
    }

    pub fn problem(&self) -> String {
        let has =
            |addresses: &[IpAddr]| if addresses.is_empty() { "no known address".to_owned() } else { join(addresses) };
        match self {
            Self::MalformedPin { text } => format!("Kubelet's --node-ip {text:?} is not valid"),
            Self::UnusablePin { pin, why } => {
                format!("Kubelet's --node-ip {pin} cannot be a Node's address: {why}")
            }
            Self::PinNotOnMachine { pin, addresses } => {
                format!("Kubelet's --node-ip {pin} is not on the machine, which has {}", has(addresses))
            }
            Self::PinTaken { pin, by, addresses } => {
                format!("Kubelet's --node-ip {pin} is an address of Node {by}; this machine has {}", has(addresses))
            }
            Self::BadAnnotation { problem, .. } => {
                format!("The annotation {PREFER_ANNOTATION} is not valid: {problem}")
            }
            Self::NothingEligible { ruled_out } => {
                let each = ruled_out.iter().map(|(ip, why)| format!("{ip} ({why})"));
                format!("The policy leaves no address to be the InternalIP: {}", join(each))
            }
        }
    }

    pub fn fix(&self) -> String {
        match self {
            Self::MalformedPin { .. } => {
                "set --node-ip to one address, or to one IPv4 and one IPv6 joined by a comma".to_owned()
            }
            Self::UnusablePin { .. } | Self::PinTaken { .. } => {
                "set --node-ip to one of this machine's own addresses".to_owned()
            }
            Self::PinNotOnMachine { pin, .. } => format!(
                "set --node-ip to one of the machine's addresses or, if the provider cannot see {pin}, \
                 add \"trustNodeIPs: [{pin}/{}]\" or its whole range to the policy",
                if pin.is_ipv4() { 32 } else { 128 }
            ),
            Self::BadAnnotation { fix, .. } => fix.clone(),
            Self::NothingEligible { .. } => {
                "widen that setting, give this Node a pool of its own in the policy, or set kubelet's --node-ip"
                    .to_owned()
            }
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Fix: {}", self.problem(), self.fix())
    }
}

impl Warning {
    /// The reason of its Event.
    pub fn code(&self) -> &'static str {
        match self {
            Self::PinOverrides { .. } => "NodeIPOverridesPolicy",
            Self::AmbiguousNetwork { .. } => "AmbiguousNetworkName",
            Self::Guess { .. } => "PrimaryAddressGuessed",
            Self::PreferUnmatched { .. } | Self::RulesUnmatched { .. } => "PreferenceUnmatched",
            Self::InvalidName { .. } | Self::Provider(_) => "ProviderWarning",
        }
    }

    pub fn problem(&self) -> String {
        match self {
            Self::PinOverrides { pin, exclusion } => {
                format!("Kubelet's --node-ip {pin} is published although {exclusion}")
            }
            Self::AmbiguousNetwork { rule, ids } => {
                format!("{rule} fits the networks with ids {}, and matches them all", join(ids))
            }
            Self::Guess { chosen, over, test } => {
                format!("Choosing {chosen} over {over} was a guess: {}", test.why_won(chosen, over))
            }
            Self::PreferUnmatched { rules } => {
                format!("No eligible address matches {}, so it has no effect on this Node", list_rules(rules))
            }
            Self::RulesUnmatched { rules, chosen } => format!(
                "No {} address matches {}, so the Node gets {chosen} as if there were no such rule",
                Family::of(*chosen),
                list_rules(rules)
            ),
            Self::InvalidName { kind, name } => {
                format!("The machine's {kind} {name:?} is not a DNS name, so it is not published")
            }
            Self::Provider(note) => note.clone(),
        }
    }

    /// `None` if there may be nothing to fix, or the provider's note has its own.
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::PinOverrides { .. } | Self::Provider(_) => return None,
            Self::AmbiguousNetwork { .. } => "name one by its id".to_owned(),
            Self::Guess { .. } => {
                "set kubelet's --node-ip, or add the address that is not the Node's own to the policy's exclude"
                    .to_owned()
            }
            Self::PreferUnmatched { .. } | Self::RulesUnmatched { .. } => "check the name or range".to_owned(),
            Self::InvalidName { kind, .. } => {
                format!("use only letters, digits, hyphens and dots, or add {kind} to the policy's omit")
            }
        })
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_with_fix(f, &self.problem(), self.fix())
    }
}

fn write_with_fix(f: &mut fmt::Formatter<'_>, problem: &str, fix: Option<String>) -> fmt::Result {
    match fix {
        Some(fix) => write!(f, "{problem}. Fix: {fix}"),
        None => f.write_str(problem),
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to {
            Some(to) => write!(f, "The primary address moves from {} to {to}", self.from)?,
            None => write!(f, "The primary address {} is withdrawn", self.from)?,
        }
        match &self.cause {
            MoveCause::LeftMachine => write!(f, ", because {} has left the machine", self.from),
            MoveCause::Chosen { ip, reason } => write!(f, " ({ip}: {reason})"),
            MoveCause::LeadingFamily => {
                f.write_str(", because kubelet's --node-ip or the policy puts that IP family first")
            }
            MoveCause::Undo => f.write_str(", because of mooring undo"),
        }
    }
}
