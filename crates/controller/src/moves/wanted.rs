//! A move that a Node waits to make, and the probe that must come before it.

use std::net::IpAddr;
use std::num::NonZeroU16;

use mooring_core::{Address, Cause, Decision, Family, primaries_of};
use mooring_k8s::NodeRecord;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WantedMove {
    /// The primary of each family, the leading one first.
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    pub cause: Cause,
    /// The id of the Node's request for it, which has been checked.
    pub request: Option<String>,
}

/// One address that would be given up for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trade {
    pub old: IpAddr,
    pub new: IpAddr,
}

/// Asks whether kubelet answers on the old address of a trade and not on the new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Probe {
    pub port: NonZeroU16,
    /// At most three: one for each family, and one if the other family is to lead.
    pub trades: Vec<Trade>,
}

impl WantedMove {
    pub fn new(node: &NodeRecord, decision: &Decision, cause: Cause) -> Self {
        let to = primaries_of(decision.addresses().unwrap_or_default());
        Self { from: primaries_of(&node.addresses), to, cause, request: None }
    }

    pub fn is_undo(&self) -> bool {
        self.cause == Cause::Undo
    }

    /// `None` if the Node names no kubelet port, or the move trades nothing.
    pub fn probe(&self, node: &NodeRecord) -> Option<Probe> {
        let mut trades = Vec::new();
        for (old_position, &old) in self.from.iter().enumerate() {
            for (new_position, &new) in self.to.iter().enumerate() {
                let both_lead = old_position == 0 && new_position == 0;
                let replaces = old != new && (both_lead || Family::of(old) == Family::of(new));
                // A kubelet may have written the old address, which must not point the controller at a link-local service.
                if replaces && Address::new(old).is_usable() {
                    trades.push(Trade { old, new });
                }
            }
        }
        Some(Probe { port: node.kubelet_port?, trades }).filter(|probe| !probe.trades.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_primary_and_the_leading_one_are_probed_if_the_node_has_a_kubelet_port() {
        let ips = |text: &str| text.split(' ').map(|ip| ip.parse().unwrap()).collect();
        for (port, from, to, expected) in [
            (10250, "10.0.0.1 fd00::1", "10.1.0.1 fd00::1", "10.0.0.1>10.1.0.1"),
            (10250, "10.0.0.1 fd00::1", "fd01::1 10.0.0.1", "10.0.0.1>fd01::1 fd00::1>fd01::1"),
            (10250, "10.0.0.1 fd00::1", "fd00::1", "10.0.0.1>fd00::1"),
            (10250, "10.0.0.1 fd00::1", "10.0.0.1", ""),
            (10250, "169.254.0.7", "10.0.0.1", ""),
            (0, "10.0.0.1", "10.1.0.1", ""),
            (70000, "10.0.0.1", "10.1.0.1", ""),
        ] {
            let node = json!({"metadata": {}, "status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}});
            let wanted = WantedMove { from: ips(from), to: ips(to), cause: Cause::Policy, request: None };
            let probe = wanted.probe(&serde_json::from_str(&node.to_string()).unwrap());
            let trades =
                probe.iter().flat_map(|probe| &probe.trades).map(|trade| format!("{}>{}", trade.old, trade.new));
            assert_eq!(trades.collect::<Vec<_>>().join(" "), expected);
        }
    }
}
