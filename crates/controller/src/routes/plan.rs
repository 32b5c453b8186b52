//! From the Nodes and the facts to the writes that are safe now. No I/O happens here.
//!
//! What has to wait for one of those writes is left to the next plan. So a route is made only to an interface that lets
//! its packets through, and it is deleted only after its pair, since nothing else shows that the pair was ours.

mod owners;
mod strays;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use ipnet::IpNet;
use mooring_cloud::load_balancer::Notice;
use mooring_cloud::routes::{Filter, Host, Interface, NextHop, Route, Table, Write};

use self::owners::Owners;
use super::cluster_range::ClusterRange;
use super::facts::{Facts, has_pair};
use super::hop::{self, Target, interface_behind};
use super::node::{FAILED, RouteNode};

const OUTSIDE: &str = "RouteOutsideCluster";
/// How many plans one pass may make. A pass needs six at most, unless Nodes keep changing.
pub(super) const MOST_ROUNDS: usize = 50;

#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub range: &'a ClusterRange,
    pub nodes: &'a BTreeMap<Arc<str>, RouteNode>,
    /// Managed Nodes that were seen to be deleted. Their machines may live on.
    pub departed: &'a [RouteNode],
    pub facts: &'a Facts,
}

#[derive(Default)]
pub(super) struct Plan {
    pub changes: Vec<Change>,
    /// The managed Nodes that have a pod range, and whose machines have been read.
    pub nodes: BTreeMap<Arc<str>, NodeRoutes>,
    pub strays: Vec<StrayRoute>,
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub write: Write,
    /// The Node whose routes it serves.
    pub node: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct NodeRoutes {
    /// One for each range and table.
    pub routes: Vec<PlannedRoute>,
    /// Why a route cannot be made, whatever the cloud would say.
    pub obstacle: Option<Notice>,
    pub warning: Option<Notice>,
}

#[derive(Clone, Debug)]
pub struct PlannedRoute {
    pub table: Arc<str>,
    pub destination: IpNet,
    /// Where the table sends it now.
    pub present: Vec<NextHop>,
    /// Whether one of those is on the Node's machine. `None` if that cannot be told.
    pub reaches_node: Option<bool>,
    /// Where it is to lead, if that differs.
    pub planned: Option<NextHop>,
    /// The interface that it is to use drops the range's packets.
    pub is_filtered: bool,
}

/// A route inside the cluster's range that is no Node's, and that is left alone since it may be somebody else's.
#[derive(Clone, Debug)]
pub struct StrayRoute {
    pub table: Arc<str>,
    pub destination: IpNet,
    pub hop: NextHop,
}

impl fmt::Display for StrayRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, destination, hop } = self;
        write!(f, "{table} sends {destination} to {hop}, a machine that is no Node")
    }
}

impl NodeRoutes {
    /// Whether every table leads all its ranges to its machine. `None` if that cannot be told.
    pub fn is_routed(&self) -> Option<bool> {
        if self.routes.iter().any(|route| route.reaches_node == Some(false)) {
            return Some(false);
        }
        self.routes.iter().all(|route| route.reaches_node.is_some()).then_some(true)
    }
}

/// One range in one table.
struct Slot<'a> {
    table: &'a Table,
    range: IpNet,
    present: &'a [&'a Route],
}

/// What the far end of a route says about it, if that is not the Node with its range.
enum Lead<'a> {
    /// It leads nowhere, or to a machine of this cluster.
    Removable { interface: Option<&'a Interface>, is_alive: bool },
    /// It leads to a gateway, or to a machine that may be another cluster's.
    Foreign,
    /// Its hop has not been looked up.
    Untraced,
}

type RoutesByDestination<'a> = BTreeMap<IpNet, Vec<&'a Route>>;
/// By interface, then the Node that they are for.
type PairEdits = BTreeMap<(Arc<str>, Option<Arc<str>>), BTreeSet<IpNet>>;

struct Planner<'a> {
    scene: Scene<'a>,
    owners: Owners<'a>,
    plan: Plan,
    pairs_to_add: PairEdits,
    pairs_to_remove: PairEdits,
}

pub(super) fn plan(scene: Scene<'_>) -> Plan {
    let owners = Owners::new(scene.nodes.values(), scene.facts);
    let (pairs_to_add, pairs_to_remove) = Default::default();
    let mut planner = Planner { scene, owners, plan: Plan::default(), pairs_to_add, pairs_to_remove };
    let tables: Vec<_> = scene.facts.tables.iter().map(|table| (table, by_destination(table))).collect();
    for node in scene.nodes.values().filter(|node| node.is_managed && !node.ranges.is_empty()) {
        if scene.facts.is_read(node) {
            planner.plan_node(node, &tables);
        }
    }
    planner.clear_away_strays();
    planner.finish()
}

/// The hops that must be looked up before anything is decided about their routes.
pub(super) fn hops_to_trace(scene: Scene<'_>) -> Vec<NextHop> {
    let owners = Owners::new(scene.nodes.values(), scene.facts);
    let mut hops = BTreeSet::new();
    for table in &scene.facts.tables {
        for route in table.routes.iter().filter(|route| scene.range.contains(route.destination)) {
            let is_in_doubt = owners.of(route.destination).is_none_or(|node| {
                let host = scene.facts.host_of(node).filter(|_| node.is_managed);
                host.is_some_and(|host| interface_behind(&route.hop, host, table).is_none())
            });
            if is_in_doubt && !matches!(route.hop, NextHop::Other(_)) {
                hops.insert(route.hop.clone());
            }
        }
    }
    hops.into_iter().collect()
}

fn by_destination(table: &Table) -> RoutesByDestination<'_> {
    let mut routes = RoutesByDestination::new();
    table.routes.iter().for_each(|route| routes.entry(route.destination).or_default().push(route));
    routes
}

impl Planner<'_> {
    fn plan_node(&mut self, node: &RouteNode, tables: &[(&Table, RoutesByDestination<'_>)]) {
        let mut outcome = NodeRoutes::default();
        for &range in &node.ranges {
            if !self.scene.range.contains(range) && self.owners.check_hides_no_node(range).is_ok() {
                let problem = format!(
                    "The pod range {range} lies outside --cluster-cidr, so its route is never moved or deleted"
                );
                outcome.warning = Some(Notice::new(OUTSIDE, problem, "give --cluster-cidr a range that covers it"));
            }
            for (table, routes) in tables {
                let slot = Slot { table, range, present: routes.get(&range).map_or(&[], Vec::as_slice) };
                let mut route = PlannedRoute {
                    table: table.id.clone(),
                    destination: range,
                    present: slot.present.iter().map(|route| route.hop.clone()).collect(),
                    reaches_node: self.reaches(node, &slot),
                    planned: None,
                    is_filtered: false,
                };
                outcome.obstacle = outcome.obstacle.or(self.plan_slot(node, &slot, &mut route).err());
                outcome.routes.push(route);
            }
        }
        self.plan.nodes.insert(node.name.clone(), outcome);
    }

    fn reaches(&self, node: &RouteNode, slot: &Slot<'_>) -> Option<bool> {
        let Some(host) = self.scene.facts.host_of(node) else { return slot.present.is_empty().then_some(false) };
        Some(slot.present.iter().any(|route| interface_behind(&route.hop, host, slot.table).is_some()))
    }

    fn plan_slot(&mut self, node: &RouteNode, slot: &Slot<'_>, outcome: &mut PlannedRoute) -> Result<(), Notice> {
        let Slot { table, range, present } = *slot;
        let is_inside = self.scene.range.contains(range);
        self.owners.check_claim(node, range)?;
        let Some(host) = self.scene.facts.host_of(node) else {
            return if present.is_empty() { Err(no_machine(node)) } else { Ok(()) };
        };
        let target = hop::choose(node, host, table, range, present, !is_inside).ok_or_else(|| out_of_reach(slot))?;
        let is_met = present.iter().any(|route| target.is_met_by(route, host, table));
        if !is_inside && !is_met {
            self.owners.check_hides_no_node(range)?;
        }

        let mut wrong = Vec::new();
        for route in present.iter().filter(|route| !target.is_met_by(route, host, table)) {
            let lead = match interface_behind(&route.hop, host, table) {
                _ if !is_inside => Lead::Foreign,
                Some(_) => Lead::Removable { interface: None, is_alive: !route.is_blackhole },
                None => self.lead_of(route, table),
            };
            match lead {
                Lead::Removable { interface, is_alive } => {
                    // A pair on the Node's own machine stays until no route leads there.
                    if let Some(interface) = interface {
                        self.remove_pair(interface, range, Some(node));
                    }
                    wrong.push((route.hop.clone(), is_alive));
                }
                _ if is_met => {}
                Lead::Foreign => return Err(taken(slot, route)),
                Lead::Untraced => return Ok(()),
            }
        }
        outcome.planned = (!is_met).then(|| target.hop.clone());
        outcome.is_filtered = !self.let_through(node, host, target.interface, range);
        if !outcome.is_filtered {
            self.write_route(node, slot, outcome.planned.clone(), wrong);
        }
        self.remove_pairs_left_behind(node, host, slot, &target);
        Ok(())
    }

    /// Returns whether the interface passes the range's packets already.
    fn let_through(&mut self, node: &RouteNode, host: &Host, interface: &Interface, range: IpNet) -> bool {
        match &interface.filter {
            Filter::Off => return true,
            Filter::AddressPairs(pairs) if pairs.contains(&range) => return true,
            Filter::AddressPairs(_) => {
                self.pairs_to_add.entry((interface.id.clone(), Some(node.name.clone()))).or_default().insert(range);
            }
            Filter::SourceDestinationCheck => {
                let host = host.has_one_interface.then(|| host.id.clone());
                self.push(Write::DisableCheck { interface: interface.id.clone(), host }, Some(node));
            }
        }
        false
    }

    /// `wrong` has each hop that must go, and whether traffic may still use it.
    fn write_route(
        &mut self,
        node: &RouteNode,
        slot: &Slot<'_>,
        planned: Option<NextHop>,
        wrong: Vec<(NextHop, bool)>,
    ) {
        let (table, destination) = (slot.table.id.clone(), slot.range);
        match (planned, wrong.as_slice()) {
            (Some(hop), []) => self.push(Write::Create { table, destination, hop }, Some(node)),
            (Some(hop), [(old, true), ..]) => {
                self.push(Write::Replace { table, destination, old: old.clone(), hop }, Some(node));
            }
            _ => {
                for (hop, _) in wrong {
                    self.push(Write::Delete { table: table.clone(), destination, hop }, Some(node));
                }
            }
        }
    }

    fn remove_pairs_left_behind(&mut self, node: &RouteNode, host: &Host, slot: &Slot<'_>, target: &Target<'_>) {
        let is_in_use = |interface: &Interface| {
            let mut behind = slot.present.iter().filter_map(|route| interface_behind(&route.hop, host, slot.table));
            interface.id == target.interface.id || behind.any(|used| used.id == interface.id)
        };
        for interface in host.interfaces.iter().filter(|interface| !is_in_use(interface)) {
            self.remove_pair(interface, slot.range, Some(node));
        }
    }

    /// Returns whether there is one to remove.
    fn remove_pair(&mut self, interface: &Interface, range: IpNet, node: Option<&RouteNode>) -> bool {
        let is_there = has_pair(interface, range) && self.scene.range.contains(range);
        if is_there {
            let key = (interface.id.clone(), node.map(|node| node.name.clone()));
            self.pairs_to_remove.entry(key).or_default().insert(range);
        }
        is_there
    }

    fn push(&mut self, write: Write, node: Option<&RouteNode>) {
        self.plan.changes.push(Change { write, node: node.map(|node| node.name.clone()) });
    }

    fn finish(mut self) -> Plan {
        for ((interface, node), ranges) in self.pairs_to_remove {
            let write = Write::RemovePairs { interface, ranges: ranges.into_iter().collect() };
            self.plan.changes.push(Change { write, node });
        }
        for ((interface, node), ranges) in self.pairs_to_add {
            let write = Write::AddPairs { interface, ranges: ranges.into_iter().collect() };
            self.plan.changes.push(Change { write, node });
        }
        self.plan
    }
}

fn no_machine(node: &RouteNode) -> Notice {
    match node.provider_id {
        Some(_) => {
            Notice::new(FAILED, "The cloud shows no network interface of the Node's machine", "check its providerID")
        }
        None => Notice::new(FAILED, "The Node has no providerID", "set spec.providerID, or register the Node again"),
    }
}

fn out_of_reach(Slot { table, range, .. }: &Slot<'_>) -> Notice {
    let problem = format!("{range} cannot be routed, as the machine has no address for it that {} reaches", table.id);
    let fix = match table.hops_are_addresses {
        true => "add one of the machine's subnets of that family to the router",
        false => "use a route table of the machine's VPC",
    };
    Notice::new(FAILED, problem, fix)
}

fn taken(Slot { table, range, .. }: &Slot<'_>, route: &Route) -> Notice {
    let problem = format!("A route in {} sends {range} to {}, and may not be this cluster's", table.id, route.hop);
    Notice::new(FAILED, problem, "delete that route if it is left over, or give the cluster a pod range of its own")
}
