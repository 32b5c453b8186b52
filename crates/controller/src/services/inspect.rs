//! Plans without carrying anything out, for `explain` and `audit`.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use mooring_cloud::Trouble;
use mooring_cloud::balancer::{Orphan, Plan, Report};

use super::DEFAULT_CONCURRENT_SYNCS;
use super::backends::{Census, Reread};
use super::record::Record;
use super::unconfirmed::Unconfirmed;
use super::wire::Service;
use crate::{ApiError, Cloud, Cluster, NodeRecord};

/// What the controller would do about one Service.
pub enum Inspection {
    /// Nothing, for this reason.
    Unmanaged(String),
    Planned(Box<Report>),
    /// The cloud could not be read.
    Unknown(Trouble),
}

/// Every Service, or only the one given by namespace and name, each under `namespace/name`.
pub async fn inspect(
    cluster: &Cluster,
    cloud: &Cloud,
    cluster_name: &str,
    only: Option<(&str, &str)>,
) -> Result<Vec<(String, Inspection)>, ApiError> {
    // The stock roles may list Services but not get one.
    let path = only.map_or_else(
        || "/api/v1/services".to_owned(),
        |(namespace, name)| {
            let selector = Cluster::escape(&format!("metadata.name={name}"));
            format!("/api/v1/namespaces/{}/services?fieldSelector={selector}", Cluster::escape(namespace))
        },
    );
    let services = cluster.list::<Service>(&path).await?;
    let records: Vec<Record> = services.into_iter().map(|service| Record::new(service, cluster_name)).collect();
    let mut census = Census::default();
    if cloud.balancer.is_some() && records.iter().any(|record| record.goal().is_some()) {
        let nodes = cluster.list::<Arc<NodeRecord>>("/api/v1/nodes").await?;
        census.update(nodes, &*cloud.provider, Reread::All).await;
    }
    let backends = census.backends();
    let look = async |record: Record| {
        let unmanaged = |why: &str| Inspection::Unmanaged(why.to_owned());
        let inspection = match (record.goal(), &cloud.balancer, &record.class) {
            (Some(goal), Some(balancer), _) => match balancer.plan(&record.service, goal, &backends).await {
                Ok(plan) => Inspection::Planned(Box::new(report_on(&record, &*plan))),
                Err(trouble) => Inspection::Unknown(trouble),
            },
            (Some(_), None, _) => unmanaged("this provider has no load balancers, or its config turns them off"),
            (None, _, Some(class)) => unmanaged(&format!("its loadBalancerClass is {class}")),
            (None, ..) if record.is_load_balancer => unmanaged("it is being deleted"),
            (None, ..) => unmanaged("its type is not LoadBalancer"),
        };
        (record.key(), inspection)
    };
    Ok(futures::stream::iter(records).map(look).buffered(DEFAULT_CONCURRENT_SYNCS).collect().await)
}

fn report_on(record: &Record, plan: &dyn Plan) -> Report {
    let mut report = plan.report().clone();
    let awaited = Unconfirmed::of(record).filter(|create| create.may_still_land(plan, Timestamp::now()));
    report.warnings.extend(awaited.map(|create| create.notice()));
    report
}

/// This cluster's load balancers that have no Service. The inner error is the cloud's.
pub async fn orphans(
    cluster: &Cluster,
    cloud: &Cloud,
    cluster_name: &str,
) -> Result<Result<Vec<Orphan>, Trouble>, ApiError> {
    let Some(balancer) = &cloud.balancer else { return Ok(Ok(Vec::new())) };
    let look = async || {
        let services = cluster.list::<Service>("/api/v1/services").await?;
        let records = services.into_iter().map(|service| Record::new(service, cluster_name));
        let owners = records.filter(|record| record.is_load_balancer || record.has_finalizer());
        let owners: Vec<_> = owners.map(|record| record.service).collect();
        Ok::<_, ApiError>(balancer.orphans(cluster_name, &owners).await)
    };
    let suspects = match look().await? {
        Ok(suspects) if !suspects.is_empty() => suspects,
        none_or_trouble => return Ok(none_or_trouble),
    };
    // A Service that came just after the first listing would have its load balancer called an orphan.
    Ok(look().await?.map(|again| again.into_iter().filter(|orphan| suspects.contains(orphan)).collect()))
}
