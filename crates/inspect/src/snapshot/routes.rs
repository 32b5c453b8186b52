//! The routes to the Nodes' pods, as the route controller sees them.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;
use serde::Serialize;

use super::load_balancers::Notice;

#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// By name. Only managed Nodes with a pod range are among them.
    pub nodes: BTreeMap<String, NodeRoutes>,
    /// The writes that clear away what no Node needs, in words.
    pub cleanups: Vec<String>,
    /// The routes in the cluster's range that are left alone, in words.
    pub strays: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRoutes {
    pub routes: Vec<Route>,
    pub obstacle: Option<Notice>,
    /// It has a range outside `--cluster-cidr`.
    pub outside: Option<Notice>,
    /// In words, in order.
    pub changes: Vec<String>,
}

/// One pod range in one table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub destination: IpNet,
    pub table: String,
    /// The next hops that it has now.
    pub present: Vec<String>,
    /// The one that it is to get, if that differs.
    pub planned: Option<String>,
    /// `None` if the cloud does not show the Node's machine.
    pub reaches_node: Option<bool>,
    /// The interface that it is to use drops the range's packets.
    pub is_filtered: bool,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { destination, table, present, planned, .. } = self;
        match present.as_slice() {
            [] => write!(f, "{destination} has no route in {table}")?,
            hops => write!(f, "{destination} goes to {} in {table}", hops.join(" and "))?,
        }
        planned.iter().try_for_each(|hop| write!(f, ", and is to go to {hop}"))
    }
}
