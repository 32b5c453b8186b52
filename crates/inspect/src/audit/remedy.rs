//! The changes of policy that an audit recommends, as data and in words.

use std::net::IpAddr;
use std::rc::Rc;

use crate::words::count;

/// One line of the policy, which has been tried on the whole cluster.
#[derive(Debug, PartialEq, Eq)]
pub struct Amendment {
    /// It takes the place of the file's line with the same key.
    pub line: String,
    /// The selector of the pool that it is for, unless it is for the top level.
    pub pool: Option<String>,
    /// The whole policy file with that line.
    pub file: String,
    /// `--node-ips` would override the line, and so has to go.
    pub replaces_flag: bool,
    /// Every Node that it gives another primary than the present policy does.
    pub moves: Vec<String>,
}

/// Many Nodes share each amendment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remedy {
    /// `None` if no line is safe for the other Nodes.
    pub amendment: Option<Rc<Amendment>>,
    /// The line for an operator who knows that the present address is the right one.
    pub to_keep: Option<Rc<Amendment>>,
}

/// What a remedy is to bring about.
#[derive(Clone, Copy)]
pub(super) enum Aim {
    Keep,
    /// With the address, unless the words are for many Nodes.
    LeaveVip(Option<IpAddr>),
    Move(Option<IpAddr>),
}

impl Remedy {
    pub(super) fn describe(&self, aim: Aim) -> String {
        let by_policy = self.amendment.as_deref().map(Amendment::describe);
        match aim {
            Aim::Keep => {
                let action = by_policy.unwrap_or_else(|| "make it kubelet's --node-ip".to_owned());
                format!("its peers agree with the present address, so {action}")
            }
            Aim::LeaveVip(wanted) => by_policy.unwrap_or_else(|| by_node_ip(wanted)),
            Aim::Move(wanted) => {
                let to_keep = match &self.to_keep {
                    Some(amendment) => format!("set `{}`", amendment.line),
                    None => "make it kubelet's --node-ip".to_owned(),
                };
                let to_move = by_policy.unwrap_or_else(|| by_node_ip(wanted));
                format!("{to_move}. If the present address is right, {to_keep}")
            }
        }
    }
}

impl Amendment {
    fn describe(&self) -> String {
        let moved = match self.moves.len() {
            0 => "no Node".to_owned(),
            moved => format!("only {}", count(moved, "flagged Node")),
        };
        let flag = if self.replaces_flag { ", in place of --node-ips" } else { "" };
        let pool = self.pool.as_ref().map(|pool| format!("'s pool {pool}")).unwrap_or_default();
        format!("set `{}` in the policy{pool}{flag}, which moves {moved}", self.line)
    }
}

fn by_node_ip(wanted: Option<IpAddr>) -> String {
    match wanted {
        Some(ip) => format!("drain the Node, then give kubelet --node-ip={ip}"),
        None => "drain each Node, then give kubelet the other address as --node-ip".to_owned(),
    }
}
