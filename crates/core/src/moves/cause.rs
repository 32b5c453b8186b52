//! What is behind a move.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Decision, Fleet, Machine, Node, PREFER_ANNOTATION, Policy, StockRules, decide, primaries_of};

/// The names that serde gives these are stored on Nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    NodeIp,
    LeftMachine,
    Annotation,
    Pool,
    Flag,
    Policy,
    CloudConfig,
    /// No setting asks for it, as when the primary is an address that a CNI may take away.
    Defaults,
    Undo,
}

impl Cause {
    /// Whether a setting chose the move, so that it is guarded and can be undone.
    pub fn is_chosen(self) -> bool {
        !matches!(self, Self::NodeIp | Self::LeftMachine | Self::Undo)
    }

    /// The name under which it is stored.
    pub fn code(self) -> &'static str {
        match self {
            Self::NodeIp => "node-ip",
            Self::LeftMachine => "left-machine",
            Self::Annotation => "annotation",
            Self::Pool => "pool",
            Self::Flag => "flag",
            Self::Policy => "policy",
            Self::CloudConfig => "cloud-config",
            Self::Defaults => "defaults",
            Self::Undo => "undo",
        }
    }
}

/// Words that follow "because of".
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeIp => f.write_str("kubelet's --node-ip"),
            Self::LeftMachine => f.write_str("the loss of the address"),
            Self::Annotation => write!(f, "the Node's annotation {PREFER_ANNOTATION}"),
            Self::Pool => f.write_str("the Node's pool in the policy"),
            Self::Flag => f.write_str("the controller's --node-ips or --publish flag"),
            Self::Policy => f.write_str("the policy"),
            Self::CloudConfig => f.write_str("the cloud config"),
            Self::Defaults => f.write_str("Mooring's default rules"),
            Self::Undo => f.write_str("mooring undo"),
        }
    }
}

/// Takes the settings away one by one, the strongest first. The cause is the first without which the Node would not get
/// these primaries.
pub(super) fn of_chosen_move(
    decision: &Decision,
    node: &Node<'_>,
    machine: &Machine,
    policy: &Policy,
    fleet: &Fleet,
) -> Cause {
    let planned = decision.addresses().map(primaries_of);
    let unannotated = Node { prefer: None, ..*node };
    let differs = |machine: &Machine, policy: &Policy| {
        decide(&unannotated, machine, policy, fleet).addresses().map(primaries_of) != planned
    };
    let unconfigured = || {
        let stock_rules = StockRules { dialect: machine.stock_rules.dialect, ..StockRules::default() };
        Machine { stock_rules: stock_rules.into(), ..machine.clone() }
    };
    if node.prefer.is_some() && differs(machine, policy) {
        Cause::Annotation
    } else if differs(machine, &policy.without_pools()) {
        Cause::Pool
    } else if differs(machine, &policy.without_pools_and_flags()) {
        Cause::Flag
    } else if differs(machine, &policy.without_choices()) {
        Cause::Policy
    } else if differs(&unconfigured(), &policy.without_choices()) {
        Cause::CloudConfig
    } else {
        Cause::Defaults
    }
}
