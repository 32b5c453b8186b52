//! Routes inside the cluster's range that lead to no Node with that range, and the pairs that went with them.

use mooring_cloud::routes::{Host, NextHop, Route, Standing, Table, Write};

use super::{Lead, Planner, StrayRoute};
use crate::routes::hop::{interface_behind, leads_to};
use crate::routes::node::RouteNode;

impl<'a> Planner<'a> {
    pub(super) fn clear_away_strays(&mut self) {
        let scene = self.scene;
        for table in &scene.facts.tables {
            for route in &table.routes {
                if scene.range.contains(route.destination) && self.owners.of(route.destination).is_none() {
                    self.clear_away(route, table);
                }
            }
        }
        // A Node that never got its route, as under a quota, has its pair all the same.
        for (node, host) in scene.departed.iter().filter_map(|node| Some((node, scene.facts.host_of(node)?))) {
            for &range in node.ranges.iter().filter(|&&range| self.owners.of(range).is_none()).collect::<Vec<_>>() {
                for interface in &host.interfaces {
                    self.remove_pair(interface, range, None);
                }
            }
        }
    }

    fn clear_away(&mut self, route: &Route, table: &Table) {
        let Route { destination, hop, .. } = route.clone();
        let facts = self.scene.facts;
        // It may be about to get this very range.
        let awaits_range = |node: &RouteNode| {
            node.ranges.is_empty() && facts.host_of(node).is_some_and(|host| leads_to(&hop, host, table))
        };
        match self.lead_of(route, table) {
            Lead::Removable { .. } if self.scene.nodes.values().any(awaits_range) => {}
            Lead::Removable { interface, .. } => {
                if !interface.is_some_and(|interface| self.remove_pair(interface, destination, None)) {
                    self.push(Write::Delete { table: table.id.clone(), destination, hop }, None);
                }
            }
            // Where pods take the VPC's own addresses, its local route lies in the cluster's range.
            Lead::Foreign if matches!(hop, NextHop::Other(_)) => {}
            Lead::Foreign => self.plan.strays.push(StrayRoute { table: table.id.clone(), destination, hop }),
            Lead::Untraced => {}
        }
    }

    pub(super) fn lead_of(&self, route: &Route, table: &Table) -> Lead<'a> {
        let (facts, hop) = (self.scene.facts, &route.hop);
        let nowhere = Lead::Removable { interface: None, is_alive: false };
        if matches!(hop, NextHop::Other(_)) {
            return if route.is_blackhole { nowhere } else { Lead::Foreign };
        }
        if !facts.traced.contains(hop) {
            return Lead::Untraced;
        }
        // An address can pass to another machine at any time, so only this pass's lookup tells who has it.
        let known = self.own_hosts().filter(|_| !table.hops_are_addresses);
        let Some(host) = facts.behind.iter().chain(known).find(|host| leads_to(hop, host, table)) else {
            let was_a_nodes = self.scene.departed.iter().any(|node| node.ranges.contains(&route.destination));
            return if route.is_blackhole || table.hops_are_addresses || was_a_nodes { nowhere } else { Lead::Foreign };
        };
        // A trunk's subport does not name its machine.
        let is_own = |own: &Host| own.id == host.id || own.interfaces.iter().any(|each| each.id == host.id);
        if host.standing == Standing::Unmarked && !self.own_hosts().any(is_own) {
            return Lead::Foreign;
        }
        let is_alive = host.standing != Standing::Gone && !route.is_blackhole;
        Lead::Removable { interface: interface_behind(hop, host, table), is_alive }
    }

    fn own_hosts(&self) -> impl Iterator<Item = &'a Host> + use<'a> {
        self.scene.facts.hosts.values().flatten()
    }
}
