//! Reads what the service controller would do, for an audit's snapshot.

use mooring_cloud::load_balancer;
use mooring_controller::preview::{self, ServicePreview};
use mooring_inspect::snapshot::{LoadBalancerPlan, LoadBalancers, Member, Notice, Obstacle, Orphan, ServicePlan};

use crate::live::{Live, Progress};

/// `fault` is what is wrong with the cloud config's load balancer settings.
pub(super) async fn read(live: &Live, fault: Option<anyhow::Error>, progress: Progress) -> LoadBalancers {
    let in_words = |error: anyhow::Error| format!("{error:#}");
    if let Some(fault) = fault {
        return LoadBalancers::Managed { plans: Err(in_words(fault)), orphans: Ok(Vec::new()) };
    }
    if live.cloud.load_balancers.is_none() {
        return LoadBalancers::NotManaged;
    }
    let plans = progress.during("Reading load balancers", read_plans(live)).await;
    let orphans = progress.during("Looking for load balancers with no Service", read_orphans(live)).await;
    LoadBalancers::Managed { plans: plans.map_err(in_words), orphans: orphans.map_err(in_words) }
}

async fn read_plans(live: &Live) -> anyhow::Result<Vec<ServicePlan>> {
    let mut plans = Vec::new();
    for (service, found) in preview::services(&live.cluster, &live.cloud, &live.cluster_name, None).await? {
        let plan = match found {
            ServicePreview::Unmanaged(_) => continue,
            ServicePreview::Planned(report) => Ok(plan(*report)),
            ServicePreview::Unknown(trouble) => Err(trouble.to_string()),
        };
        plans.push(ServicePlan { service, plan });
    }
    Ok(plans)
}

async fn read_orphans(live: &Live) -> anyhow::Result<Vec<Orphan>> {
    let found = preview::orphans(&live.cluster, &live.cloud, &live.cluster_name).await??;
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
