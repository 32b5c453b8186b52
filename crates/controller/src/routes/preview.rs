//! What the controller would do about routes, without doing it: for dry runs and the tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use mooring_cloud::Trouble;
use mooring_cloud::routes::Routes;
use mooring_core::NodeAddress;
use mooring_k8s::NodeRecord;

use super::cluster_range::ClusterRange;
use super::facts::Facts;
use super::node::RouteNode;
use super::plan::{self, Change, NodeRoutes, Scene, StrayRoute};
use super::round::first_stage;

pub struct RoutePreview {
    /// The managed Nodes that have a pod range.
    pub nodes: BTreeMap<Arc<str>, NodeRoutes>,
    /// Every write in words and in order, with the Node that it is for.
    pub changes: Vec<(Option<Arc<str>>, String)>,
    pub strays: Vec<StrayRoute>,
}

/// The routes as the Nodes are, and once they have their planned addresses.
pub struct RouteForecast {
    pub before: RoutePreview,
    pub after: RoutePreview,
}

/// `nodes` must be all of the cluster's, and only those that are `ours` have their machines read.
pub async fn preview_routes(
    cloud: &dyn Routes,
    range: &ClusterRange,
    nodes: &[Arc<NodeRecord>],
    is_ours: impl Fn(&NodeRecord) -> bool,
    planned: &BTreeMap<&str, &[NodeAddress]>,
) -> Result<RouteForecast, Trouble> {
    let nodes_with = |planned: &BTreeMap<&str, &[NodeAddress]>| -> BTreeMap<_, _> {
        let of = |node: &Arc<NodeRecord>| RouteNode::of(node, is_ours(node), planned.get(&*node.name).copied());
        nodes.iter().map(|node| (node.name.clone(), of(node))).collect()
    };
    let (before, after) = (nodes_with(&BTreeMap::new()), nodes_with(planned));
    let asked: Vec<String> = after.values().filter_map(RouteNode::machine_to_read).cloned().collect();
    let mut facts = Facts::default();
    let survey = cloud.read(&asked).await?;
    facts.take_survey(asked, survey);
    let hops = plan::hops_to_trace(Scene { range, nodes: &after, departed: &[], facts: &facts });
    let behind = cloud.hosts_behind(&hops).await?;
    facts.take_traces(hops, behind);
    let preview = |nodes| {
        let scene = Scene { range, nodes, departed: &[], facts: &facts };
        let plan = plan::plan(scene);
        RoutePreview {
            nodes: plan.nodes,
            changes: all_changes(scene).into_iter().map(|change| (change.node, change.write.to_string())).collect(),
            strays: plan.strays,
        }
    };
    Ok(RouteForecast { before: preview(&before), after: preview(&after) })
}

/// The writes of a pass in which the cloud refuses none.
pub(super) fn all_changes(scene: Scene<'_>) -> Vec<Change> {
    let (mut facts, mut all) = (scene.facts.clone(), Vec::new());
    for _ in 0..plan::MOST_ROUNDS {
        let plan = plan::plan(Scene { facts: &facts, ..scene });
        if plan.changes.is_empty() {
            break;
        }
        for change in first_stage(plan.changes.iter().collect()) {
            facts.apply(&change.write);
            all.push(change.clone());
        }
    }
    all
}
