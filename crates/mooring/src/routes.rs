//! Has the route controller say how the routes stand, and what it would do about them.

use std::collections::BTreeMap;

use mooring_cloud::load_balancer;
use mooring_controller::preview::{self, PlannedRoute, RoutePreview};
use mooring_core::NodeAddress;
use mooring_inspect::snapshot::{NodeRoutes, Notice, Reading, Route, Routes};
use mooring_k8s::NodeRecord;

use crate::sources::{NOT_IN_FILES, Sources};

/// The routes as the Nodes are, and once they have their planned addresses.
pub struct RouteForecast {
    pub before: Routes,
    pub after: Routes,
}

/// `None` if no routes are managed. With `only`, no other Node's machine is read.
pub async fn read(
    sources: &Sources,
    only: Option<&str>,
    planned: &BTreeMap<&str, &[NodeAddress]>,
) -> Option<Reading<RouteForecast>> {
    let wanted = sources.settings.routes.as_ref()?;
    let unread = |why: &str| Some(Err(why.to_owned()));
    let routes = match (&sources.cloud.routes, &sources.cloud.route_setting) {
        _ if sources.cluster().is_none() => return wanted.is_certain.then(|| Err(NOT_IN_FILES.to_owned())),
        (_, Err(fault)) => return unread(&fault.to_string()),
        (None, _) if wanted.is_certain => {
            return unread("this provider has none, or your cloud config lacks router-id");
        }
        (None, _) => return None,
        _ if !sources.has_all_nodes => return unread("you may not list Nodes"),
        (Some(routes), _) => routes,
    };
    let is_ours = |node: &NodeRecord| {
        let is_selected =
            only.is_none_or(|name| *node.name == *name) && sources.settings.node_selector.matches(&node.labels);
        is_selected && sources.cloud.provider.owns(&node.query())
    };
    let read = preview::preview_routes(&**routes, &wanted.range, &sources.nodes, is_ours, planned);
    Some(match sources.progress().during("Reading routes", read).await {
        Ok(forecast) => Ok(RouteForecast { before: convert(forecast.before), after: convert(forecast.after) }),
        Err(trouble) => Err(trouble.in_full()),
    })
}

fn convert(preview: RoutePreview) -> Routes {
    let notice = |load_balancer::Notice { problem, fix, .. }| Notice { problem, fix };
    let mut routes = Routes { strays: preview.strays.iter().map(ToString::to_string).collect(), ..Routes::default() };
    for (name, own) in preview.nodes {
        let own = NodeRoutes {
            routes: own.routes.into_iter().map(route).collect(),
            obstacle: own.obstacle.map(notice),
            outside: own.warning.map(notice),
            changes: Vec::new(),
        };
        routes.nodes.insert(name.to_string(), own);
    }
    for (node, change) in preview.changes {
        match node.and_then(|name| routes.nodes.get_mut(&*name)) {
            Some(own) => own.changes.push(change),
            None => routes.cleanups.push(change),
        }
    }
    routes
}

fn route(route: PlannedRoute) -> Route {
    Route {
        destination: route.destination,
        table: route.table.to_string(),
        present: route.present.iter().map(ToString::to_string).collect(),
        planned: route.planned.map(|hop| hop.to_string()),
        reaches_node: route.reaches_node,
        is_filtered: route.is_filtered,
    }
}
