//! What is wrong with the routes to the Nodes' pods, whichever controller made them.

use super::finding::{ClusterFinding, Finding, STUCK_AFTER};
use super::report::{Check, Report};
use super::severity::Severity;
use crate::snapshot::{NodeRoutes, Notice, Route, Snapshot};
use crate::words::FirstFew;

const LEAVE_IT_TO_MOORING: &str = "let Mooring manage routes; if it does, see the Node's Events and mooring status";

pub(super) fn check(snapshot: &Snapshot<'_>, report: &mut Report) {
    let routes = match &snapshot.routes {
        None => return,
        Some(Err(why)) => return report.skip(Check::Routes, why),
        Some(Ok(routes)) => routes,
    };
    for node in snapshot.nodes.iter().map(|entry| &entry.node) {
        let Some(own) = routes.nodes.get(node.name) else { continue };
        // A young Node may simply not have had its turn.
        let severity = if node.age < STUCK_AFTER { Severity::Warning } else { Severity::Error };
        let outside = own.outside.as_ref().map(|notice| of_notice(Severity::Warning, "RouteOutsideCluster", notice));
        for finding in worst_fault(own, severity).into_iter().chain(outside) {
            report.add(node.name, Finding::Route(finding));
        }
    }
    let groups = [
        ("RouteLeftOver", &routes.cleanups, "Mooring would", "let Mooring manage routes; if it does, see its log"),
        (
            "RouteStray",
            &routes.strays,
            "In the cluster's range,",
            "delete such a route if its machine has left the cluster",
        ),
    ];
    for (code, items, opening, fix) in groups.into_iter().filter(|(_, items, ..)| !items.is_empty()) {
        let message = format!("{opening} {}", FirstFew::at_most(2, items));
        report.cluster.push(Finding::Cluster(ClusterFinding {
            severity: Severity::Warning,
            code,
            message,
            fix: fix.into(),
        }));
    }
}

/// `severity` is that of a fault which cuts the Node's pods off.
fn worst_fault(own: &NodeRoutes, severity: Severity) -> Option<ClusterFinding> {
    if let Some(obstacle) = &own.obstacle {
        return Some(of_notice(Severity::Error, "RouteBlocked", obstacle));
    }
    let first = |test: fn(&Route) -> bool| own.routes.iter().find(|route| test(route));
    let (severity, code, message) = if let Some(route) = first(|route| route.reaches_node == Some(false)) {
        (severity, "RouteMissing", format!("Its pods cannot be reached: {route}"))
    } else if let Some(route) = first(|route| route.is_filtered && route.planned.is_none()) {
        let cause = "a source/destination check, or a missing address pair";
        (severity, "RouteFiltered", format!("{route}, where {cause}, drops its packets"))
    } else {
        let route = first(|route| route.planned.is_some())?;
        (Severity::Warning, "RouteOffPrimary", format!("Its route does not follow its primary address: {route}"))
    };
    Some(ClusterFinding { severity, code, message, fix: LEAVE_IT_TO_MOORING.into() })
}

fn of_notice(severity: Severity, code: &'static str, notice: &Notice) -> ClusterFinding {
    ClusterFinding { severity, code, message: notice.problem.clone(), fix: notice.fix.clone() }
}
