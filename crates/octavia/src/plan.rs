//! From what a Service asks for and what the cloud has, to the changes between the two. No I/O happens here.
//!
//! No change in a plan depends on another, so a failure or a kill at any point leaves a state that the next plan
//! goes on from. What needs an earlier change, or the id that it brings, is left to that next plan.

mod balancer;
mod blueprint;
mod floating;
mod guest;
mod listeners;
mod planner;
mod pool_members;
mod removal;
mod security;
mod tls;

use mooring_cloud::load_balancer::{Backend, Goal, Notice, Report};

use crate::change::Change;
use crate::model::Observed;
use crate::ownership;
use crate::wanted::Wanted;
pub(crate) use floating::needs_floating_network;
use planner::Planner;

pub(crate) fn plan(
    wanted: &Wanted<'_>,
    goal: Goal,
    backends: &[Backend],
    observed: &Observed,
) -> (Vec<Change>, Report) {
    let is_guest = ownership::identify(wanted, &observed.balancers).is_guest();
    let mut planner = Planner { wanted, backends, observed, is_guest, changes: Vec::new(), report: Report::default() };
    let outcome = match (observed.version, goal) {
        (None, _) => Err(Notice::failure(
            "The cloud's catalog lists no load-balancer service for this region",
            "set enabled = false under [LoadBalancer] if something else serves this cluster's load balancers",
        )),
        (Some(version), Goal::Present) => planner.ensure(version),
        (Some(_), Goal::Absent) => planner.remove(),
    };
    let Planner { changes, mut report, .. } = planner;
    report.obstacle = outcome.err();
    report.changes = changes.iter().map(Change::to_string).collect();
    report.only_members_change = changes.iter().all(|change| change.write.follows_nodes());
    report.reads_labels = !wanted.node_selector.is_empty();
    (changes, report)
}
