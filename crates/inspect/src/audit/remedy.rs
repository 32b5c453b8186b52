//! The changes of policy that an audit recommends, as data and in words.

use std::fmt;
use std::net::IpAddr;

use crate::words::count;

/// One line of a policy file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyLine {
    Prefer(Vec<String>),
    Exclude(IpAddr),
}

/// A way to move a Node to a better address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveBy {
    /// `replaces_flag` says that `--node-ips` would override the line, and so has to go.
    Preferring {
        line: PolicyLine,
        replaces_flag: bool,
    },
    Excluding(PolicyLine),
    /// No policy line is safe for the other Nodes.
    NodeIp(IpAddr),
}

/// A way to make a Node's primary and a new Node's agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Other Nodes' `--node-ip` shows that the present address is the right one.
    FollowPins { line: PolicyLine, replaces_flag: bool, other_nodes_moved: usize },
    /// Only the operator knows which is right. With no line to keep it, `--node-ip` does.
    MoveOrKeep { to_move: MoveBy, to_keep: Option<PolicyLine> },
}

impl MoveBy {
    pub(super) fn policy_line(&self) -> Option<&PolicyLine> {
        match self {
            Self::Preferring { line, .. } | Self::Excluding(line) => Some(line),
            Self::NodeIp(_) => None,
        }
    }
}

impl Remedy {
    pub(super) fn policy_line(&self) -> Option<&PolicyLine> {
        match self {
            Self::FollowPins { line, .. } => Some(line),
            Self::MoveOrKeep { to_move, .. } => to_move.policy_line(),
        }
    }
}

impl fmt::Display for PolicyLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefer(selectors) => {
                let items: Vec<String> = selectors.iter().map(|selector| yaml_item(selector)).collect();
                write!(f, "prefer: [{}]", items.join(", "))
            }
            Self::Exclude(ip) => write!(f, "exclude: [{}]", yaml_item(&ip.to_string())),
        }
    }
}

/// Quotes a list item where YAML may need it. A JSON string is valid YAML.
fn yaml_item(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "=./_-".contains(c));
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

impl fmt::Display for MoveBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("drain the Node, then ")?;
        match self {
            Self::Preferring { line, replaces_flag } => f.write_str(&set_in_policy(line, *replaces_flag)),
            Self::Excluding(line) => write!(f, "add `{line}` to the policy"),
            Self::NodeIp(ip) => write!(f, "give kubelet --node-ip={ip}"),
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FollowPins { line, replaces_flag, other_nodes_moved } => {
                write!(
                    f,
                    "the pinned Nodes agree with the present address, so {}",
                    set_in_policy(line, *replaces_flag)
                )?;
                if *other_nodes_moved > 0 {
                    write!(f, ", which moves {}", count(*other_nodes_moved, "other Node"))?;
                }
                Ok(())
            }
            Self::MoveOrKeep { to_move, to_keep } => {
                write!(f, "to move it, {to_move}. If the present address is right, ")?;
                match to_keep {
                    Some(line) => write!(f, "set `{line}`"),
                    None => f.write_str("make it kubelet's --node-ip"),
                }
            }
        }
    }
}

fn set_in_policy(line: &PolicyLine, replaces_flag: bool) -> String {
    format!("set `{line}` in the policy{}", if replaces_flag { ", in place of --node-ips" } else { "" })
}

#[cfg(test)]
mod tests {
    use mooring_core::{Policy, Selector};
    use mooring_input::Source;

    use super::*;

    #[test]
    fn a_line_reads_back_as_the_selectors_that_it_was_made_from() {
        let selectors = ["network=VM Network", "network=a: [b] #c", "subnet=réseau\\1", "2001:db8::/64", "10.0.0.0/8"];
        let text = PolicyLine::Prefer(selectors.map(String::from).into()).to_string();
        let parsed = format!("{:?}", Policy::parse(&Source::new("policy", &text)).unwrap());
        for selector in selectors {
            assert!(parsed.contains(&format!("{:?}", Selector::parse(selector).unwrap())), "{selector} in {text}");
        }
    }
}
