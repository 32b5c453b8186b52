//! Which Node each pod range belongs to. A kubelet may register its Node with any range.

use std::collections::BTreeMap;

use ipnet::IpNet;
use mooring_cloud::load_balancer::Notice;

use crate::routes::facts::Facts;
use crate::routes::hop::interface_behind;
use crate::routes::node::{FAILED, RouteNode};

pub(super) struct Owners<'a> {
    by_range: BTreeMap<IpNet, &'a RouteNode>,
    nodes: Vec<&'a RouteNode>,
}

impl<'a> Owners<'a> {
    /// Of two Nodes with one range, it is the one's that has the route, and else the older one's.
    pub fn new(nodes: impl Iterator<Item = &'a RouteNode>, facts: &Facts) -> Self {
        let nodes: Vec<_> = nodes.collect();
        let mut by_range = BTreeMap::new();
        for &node in &nodes {
            for &range in &node.ranges {
                let rank = |node: &RouteNode| (!has_route(node, range, facts), node.created);
                let owner = by_range.entry(range).or_insert(node);
                if owner.name != node.name && rank(node) < rank(owner) {
                    *owner = node;
                }
            }
        }
        Self { by_range, nodes }
    }

    pub fn of(&self, range: IpNet) -> Option<&'a RouteNode> {
        self.by_range.get(&range).copied()
    }

    pub fn check_claim(&self, node: &RouteNode, range: IpNet) -> Result<(), Notice> {
        let Some(owner) = self.of(range).filter(|owner| owner.name != node.name) else { return Ok(()) };
        let problem = format!("The Node {} has the pod range {range} too", owner.name);
        Err(Notice::new(FAILED, problem, "delete one of the two Nodes, so that it registers again with a new range"))
    }

    /// A route for such a range would take the traffic between machines, or all traffic.
    pub fn check_hides_no_node(&self, range: IpNet) -> Result<(), Notice> {
        let mut addresses = self.nodes.iter().flat_map(|node| &node.internal_ips);
        if range.prefix_len() > 0 && !addresses.any(|ip| range.contains(ip)) {
            return Ok(());
        }
        let problem = format!("The pod range {range} covers machines' own addresses, so it gets no route");
        Err(Notice::new(FAILED, problem, "delete the Node, so that it registers again with a new range"))
    }
}

fn has_route(node: &RouteNode, range: IpNet, facts: &Facts) -> bool {
    let Some(host) = facts.host_of(node) else { return false };
    facts.tables.iter().any(|table| {
        let mut routes = table.routes.iter().filter(|route| route.destination == range);
        routes.any(|route| interface_behind(&route.hop, host, table).is_some())
    })
}
