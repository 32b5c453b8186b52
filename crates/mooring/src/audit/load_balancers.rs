//! Reads what the service controller would do, for an audit's snapshot.

use mooring_cloud::load_balancer;
use mooring_controller::preview::{self, Forecast, ServiceForecast, ServicePreview};
use mooring_inspect::snapshot::{
    LoadBalancerPlan, LoadBalancers, Member, Notice, Obstacle, Orphan, Reading, ServicePlan,
};
use mooring_k8s::Cluster;

use crate::changes;
use crate::sources::{Answers, Sources};

/// What the audit checks, and the forecasts that it is made from.
pub(super) async fn read(
    sources: &Sources,
    answers: &Answers,
    nodes: &Forecast,
) -> (LoadBalancers, Vec<ServiceForecast>) {
    let unread = |why: String| (LoadBalancers::Managed { plans: Err(why), orphans: Ok(Vec::new()) }, Vec::new());
    if let Some(why) = &sources.settings.load_balancers_left {
        return (LoadBalancers::LeftToAnother(why.clone()), Vec::new());
    }
    if let Some(why) = sources.load_balancers_unread() {
        return unread(why.to_owned());
    }
    // A fault in the load balancer settings alone must not hide what is wrong with the Nodes.
    if let Some(fault) = &sources.cloud.load_balancer_fault {
        return unread(fault.to_string());
    }
    let Some(cluster) = sources.cluster().filter(|_| sources.cloud.load_balancers.is_some()) else {
        return (LoadBalancers::NotManaged, Vec::new());
    };
    let forecasts = changes::services(sources, cluster, None, answers, changes::planned_addresses(nodes)).await;
    let plans = match &forecasts {
        Ok(forecasts) => Ok(forecasts.iter().filter_map(service_plan).collect()),
        Err(error) => Err(error.to_string()),
    };
    let orphans =
        sources.progress().during("Looking for load balancers with no Service", read_orphans(sources, cluster)).await;
    (LoadBalancers::Managed { plans, orphans }, forecasts.unwrap_or_default())
}

fn service_plan(forecast: &ServiceForecast) -> Option<ServicePlan> {
    let plan = match &forecast.before {
        ServicePreview::Unmanaged(_) => return None,
        ServicePreview::Planned(report) => {
            Ok(LoadBalancerPlan { member_moves: changes::member_moves(forecast), ..plan((**report).clone()) })
        }
        ServicePreview::Unknown(trouble) => Err(trouble.in_full()),
    };
    Some(ServicePlan { service: forecast.service.clone(), plan })
}

async fn read_orphans(sources: &Sources, cluster: &Cluster) -> Reading<Vec<Orphan>> {
    let read = preview::orphans(cluster, &sources.cloud, &sources.settings.cluster_name).await;
    let found = read.map_err(|error| error.to_string())?.map_err(|trouble| trouble.in_full())?;
    Ok(found.into_iter().map(|orphan| Orphan { id: orphan.id, service: orphan.service }).collect())
}

fn plan(report: load_balancer::Report) -> LoadBalancerPlan {
    LoadBalancerPlan {
        obstacle: report.obstacle.map(obstacle),
        members: report.members.into_iter().map(member).collect(),
        gives_up: report.gives_up,
        busy: report.busy,
        changes: report.changes,
        only_members_change: report.only_members_change,
        warnings: report.warnings.into_iter().map(notice).collect(),
        member_moves: Vec::new(),
    }
}

fn obstacle(obstacle: load_balancer::Notice) -> Obstacle {
    match obstacle.reason {
        load_balancer::Notice::UNSUPPORTED => Obstacle::Unsupported(notice(obstacle)),
        _ => Obstacle::Refused(notice(obstacle)),
    }
}

fn notice(load_balancer::Notice { problem, fix, .. }: load_balancer::Notice) -> Notice {
    Notice { problem, fix }
}

fn member(
    load_balancer::Member { name, address, subnet, reason, present, on_wrong_network }: load_balancer::Member,
) -> Member {
    Member { name, planned: address, subnet, reason, present, on_wrong_network }
}
