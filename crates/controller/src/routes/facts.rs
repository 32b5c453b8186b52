//! What the cloud has, as it was read and then written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ipnet::IpNet;
use mooring_cloud::routes::{Filter, Host, Interface, NextHop, Route, Survey, Table, Write};

use super::node::RouteNode;

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub tables: Vec<Table>,
    /// The Nodes' machines that have been read, by providerID. `None` for one that the cloud does not show.
    pub hosts: BTreeMap<String, Option<Host>>,
    /// The hops that were looked up since the tables were read. No other stray route is deleted.
    pub traced: BTreeSet<NextHop>,
    /// The machines that those lead to.
    pub behind: Vec<Host>,
}

impl Facts {
    pub fn take_survey(&mut self, asked: Vec<String>, survey: Survey) {
        self.tables = survey.tables;
        self.hosts.extend(asked.into_iter().zip(survey.hosts));
        self.take_traces(Vec::new(), Vec::new());
    }

    pub fn take_traces(&mut self, hops: Vec<NextHop>, behind: Vec<Host>) {
        (self.traced, self.behind) = (hops.into_iter().collect(), behind);
    }

    pub fn host_of(&self, node: &RouteNode) -> Option<&Host> {
        self.hosts.get(node.provider_id.as_ref()?)?.as_ref()
    }

    pub fn is_read(&self, node: &RouteNode) -> bool {
        node.provider_id.as_ref().is_none_or(|id| self.hosts.contains_key(id))
    }

    /// Makes them show a write that the cloud took. A second time changes nothing.
    pub fn apply(&mut self, write: &Write) {
        match write {
            Write::DisableCheck { interface, .. } => {
                self.filters_of(interface).for_each(|filter| *filter = Filter::Off)
            }
            Write::AddPairs { interface, ranges } => self.set_pairs(interface, ranges, true),
            Write::RemovePairs { interface, ranges } => self.set_pairs(interface, ranges, false),
            Write::Create { table, destination, hop } => self.set_route(table, *destination, hop, Some(hop)),
            Write::Delete { table, destination, hop } => self.set_route(table, *destination, hop, None),
            Write::Replace { table, destination, old, hop } => self.set_route(table, *destination, old, Some(hop)),
        }
    }

    fn set_route(&mut self, table: &Arc<str>, destination: IpNet, old: &NextHop, new: Option<&NextHop>) {
        let Some(table) = self.tables.iter_mut().find(|each| each.id == *table) else { return };
        let is_another = |hop: &NextHop| table.hops_are_addresses && hop != old && Some(hop) != new;
        table.routes.retain(|route| route.destination != destination || is_another(&route.hop));
        table.routes.extend(new.map(|hop| Route { destination, hop: hop.clone(), is_blackhole: false }));
    }

    fn set_pairs(&mut self, interface: &Arc<str>, ranges: &[IpNet], are_there: bool) {
        for filter in self.filters_of(interface) {
            if let Filter::AddressPairs(pairs) = filter {
                pairs.retain(|pair| !ranges.contains(pair));
                pairs.extend(ranges.iter().filter(|_| are_there));
            }
        }
    }

    fn filters_of(&mut self, id: &Arc<str>) -> impl Iterator<Item = &mut Filter> {
        let interfaces =
            self.hosts.values_mut().flatten().chain(&mut self.behind).flat_map(|host| &mut host.interfaces);
        interfaces.filter(move |interface| interface.id == *id).map(|interface| &mut interface.filter)
    }
}

pub(super) fn has_pair(interface: &Interface, range: IpNet) -> bool {
    matches!(&interface.filter, Filter::AddressPairs(pairs) if pairs.contains(&range))
}
