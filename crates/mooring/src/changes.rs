//! Has the controllers say what they would do to the Nodes, and to the load balancers that follow them.

use std::collections::BTreeMap;

use mooring_cloud::load_balancer::Report;
use mooring_controller::preview::{self, Forecast, Members, ServiceForecast, ServicePreview};
use mooring_core::NodeAddress;
use mooring_inspect::snapshot::{MemberMove, Snapshot};
use mooring_k8s::{ApiError, Cluster};

use crate::sources::{Answers, Sources};

pub fn forecast(sources: &Sources, snapshot: &Snapshot<'_>) -> Forecast {
    let entries = sources.nodes.iter().zip(&snapshot.nodes).filter(|(_, entry)| entry.is_managed());
    let managed: Vec<_> = entries.map(|(record, entry)| (record.clone(), entry.found())).collect();
    let api_endpoints = snapshot.api_endpoints.clone().unwrap_or_default();
    preview::forecast(&sources.nodes, &managed, &sources.settings.policy.clone().into(), api_endpoints, sources.time)
}

/// The addresses that Nodes are to get, by name.
pub fn planned_addresses(forecast: &Forecast) -> BTreeMap<&str, &[NodeAddress]> {
    forecast.changes.iter().map(|change| (&*change.node.name, change.addresses.as_slice())).collect()
}

/// Every load balancer, or that of the Service with this namespace and name.
pub async fn services(
    sources: &Sources,
    cluster: &Cluster,
    only: Option<(&str, &str)>,
    answers: &Answers,
    planned: BTreeMap<&str, &[NodeAddress]>,
) -> Result<Vec<ServiceForecast>, ApiError> {
    let members = Members { nodes: &sources.nodes, answers, planned };
    let read = preview::services(cluster, &sources.cloud, &sources.settings.cluster_name, only, &members);
    let mut forecasts = sources.progress().during("Reading load balancers", read).await?;
    forecasts.retain(|forecast| only.is_some() || !matches!(forecast.before, ServicePreview::Unmanaged(_)));
    Ok(forecasts)
}

/// The members that change because their Nodes do.
pub fn member_moves(forecast: &ServiceForecast) -> Vec<MemberMove> {
    let (ServicePreview::Planned(before), Some(ServicePreview::Planned(after))) = (&forecast.before, &forecast.after)
    else {
        return Vec::new();
    };
    let earlier: BTreeMap<_, _> = before.members.iter().map(|member| (&member.name, member.address)).collect();
    let moves = after.members.iter().map(|member| MemberMove {
        node: member.name.clone(),
        from: earlier.get(&member.name).copied().flatten(),
        to: member.address,
    });
    moves.filter(|moved| moved.from != moved.to).collect()
}

/// The plan for the load balancer once the Nodes have their addresses.
pub fn final_report(forecast: &ServiceForecast) -> Option<&Report> {
    match forecast.after.as_ref().unwrap_or(&forecast.before) {
        ServicePreview::Planned(report) => Some(report),
        _ => None,
    }
}
