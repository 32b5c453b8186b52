//! What the controllers would do, without doing it: for `explain`, `audit`, `plan` and the check at start-up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use mooring_cloud::load_balancer::{Backend, LoadBalancers, Orphan, Report, Wiring};
use mooring_cloud::{Answer, Backoff, Connection, Need, NodeQuery, Provider, RepeatFilter, Trouble};
use mooring_k8s::store::WatchedService;
use mooring_k8s::{ApiError, Cluster, NodeRecord};

pub use crate::moves::{Forecast, MoveHold, NodeForecast, NodesByCause, Timing, added_addresses, forecast};
use crate::service::{UnconfirmedCreate, backend_of, wiring_of};
use crate::service_record::ServiceRecord;
use crate::settings::concurrent_service_syncs;
use crate::unserved::{STRAY_FINALIZER, is_for_stock_controller};

const ALL_SERVICES: &str = "/api/v1/services";

/// What the controller would do about one Service.
pub enum ServicePreview {
    /// Nothing, for this reason.
    Unmanaged(String),
    Planned(Box<Report>),
    /// The cloud could not be read.
    Unknown(Trouble),
}

/// Every Service, or only the one given by namespace and name, each under `namespace/name`.
pub async fn services(
    cluster: &Cluster,
    cloud: &Connection,
    cluster_name: &str,
    only: Option<(&str, &str)>,
) -> Result<Vec<(String, ServicePreview)>, ApiError> {
    let path = match only {
        // The stock roles may list Services but not get one.
        Some((namespace, name)) => {
            let selector = Cluster::escape(&format!("metadata.name={name}"));
            format!("/api/v1/namespaces/{}/services?fieldSelector={selector}", Cluster::escape(namespace))
        }
        None => ALL_SERVICES.to_owned(),
    };
    let records = list_services(cluster, &path, cluster_name).await?;
    let mut backends = Vec::new();
    if cloud.load_balancers.is_some() && records.iter().any(|record| record.goal().is_some()) {
        backends = read_backends(cluster.list("/api/v1/nodes").await?, &*cloud.provider).await;
    }
    let look = async |record: ServiceRecord| {
        (record.key(), preview(&record, cloud.load_balancers.as_deref(), &backends).await)
    };
    Ok(futures::stream::iter(records).map(look).buffered(concurrent_service_syncs(None)).collect().await)
}

/// One Service's load balancer, before and after Nodes get other addresses.
pub struct ServiceForecast {
    /// `namespace/name`.
    pub service: String,
    pub before: ServicePreview,
    pub after: ServicePreview,
}

/// `machines` has an answer for each of the provider's Nodes, and `changes` the Nodes that are to get other addresses.
pub async fn forecast_services(
    cluster: &Cluster,
    cloud: &Connection,
    cluster_name: &str,
    machines: &[(Arc<NodeRecord>, Option<Answer>)],
    changes: &[NodeForecast],
) -> Result<Vec<ServiceForecast>, ApiError> {
    let mut records = list_services(cluster, ALL_SERVICES, cluster_name).await?;
    records.retain(|record| record.goal().is_some());
    let wiring = |answer: &Option<Answer>| answer.clone().map_or(Wiring::Foreign, |answer| wiring_of(&answer.into()));
    let before: Vec<_> = machines.iter().map(|(node, answer)| backend_of(node, wiring(answer))).collect();
    let planned: BTreeMap<_, _> = changes.iter().map(|change| (&change.node.name, &change.addresses)).collect();
    let mut after = before.clone();
    for backend in &mut after {
        if let Some(&addresses) = planned.get(&backend.name) {
            (backend.initialised, backend.addresses) = (true, addresses.clone());
        }
    }
    let load_balancers = cloud.load_balancers.as_deref();
    let look = async |record: ServiceRecord| ServiceForecast {
        service: record.key(),
        before: preview(&record, load_balancers, &before).await,
        after: preview(&record, load_balancers, &after).await,
    };
    Ok(futures::stream::iter(records).map(look).buffered(concurrent_service_syncs(None)).collect().await)
}

async fn preview(record: &ServiceRecord, cloud: Option<&dyn LoadBalancers>, backends: &[Backend]) -> ServicePreview {
    let Some(goal) = record.goal() else {
        return ServicePreview::Unmanaged(match &record.class {
            Some(class) => format!("its loadBalancerClass is {class}"),
            None if record.is_load_balancer => "it is being deleted".to_owned(),
            None => "its type is not LoadBalancer".to_owned(),
        });
    };
    let Some(load_balancers) = cloud else {
        return ServicePreview::Unmanaged(
            "this provider has no load balancers, or its config turns them off".to_owned(),
        );
    };
    let plan = match load_balancers.plan(&record.service, goal, backends).await {
        Ok(plan) => plan,
        Err(trouble) => return ServicePreview::Unknown(trouble),
    };
    let mut report = plan.report().clone();
    if let Some(create) = UnconfirmedCreate::of(record)
        && create.may_still_land(&*plan, Timestamp::now())
    {
        report.warnings.push(create.notice());
    }
    ServicePreview::Planned(Box::new(report))
}

async fn read_backends(nodes: Vec<Arc<NodeRecord>>, provider: &dyn Provider) -> Vec<Backend> {
    let (ours, foreign): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| provider.owns(&node.query()));
    let mut backends: Vec<_> = foreign.iter().map(|node| backend_of(node, Wiring::Foreign)).collect();
    if !ours.is_empty() {
        let queries: Vec<_> = ours.iter().map(|node| NodeQuery { wants_labels: false, ..node.query() }).collect();
        for (node, answer) in ours.iter().zip(provider.lookup(&queries, Need::Addresses).await) {
            backends.push(backend_of(node, wiring_of(&answer.into())));
        }
    }
    backends.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    backends
}

/// This cluster's load balancers that have no Service. The inner error is the cloud's.
pub async fn orphans(
    cluster: &Cluster,
    cloud: &Connection,
    cluster_name: &str,
) -> Result<Result<Vec<Orphan>, Trouble>, ApiError> {
    let Some(load_balancers) = cloud.load_balancers.as_deref() else { return Ok(Ok(Vec::new())) };
    let suspects = match look_for_orphans(cluster, load_balancers, cluster_name).await? {
        Ok(suspects) if !suspects.is_empty() => suspects,
        none_or_trouble => return Ok(none_or_trouble),
    };
    // A Service that came just after the first listing would have its load balancer called an orphan.
    let second_look = look_for_orphans(cluster, load_balancers, cluster_name).await?;
    Ok(second_look.map(|orphans| orphans.into_iter().filter(|orphan| suspects.contains(orphan)).collect()))
}

async fn look_for_orphans(
    cluster: &Cluster,
    load_balancers: &dyn LoadBalancers,
    cluster_name: &str,
) -> Result<Result<Vec<Orphan>, Trouble>, ApiError> {
    let mut owners = list_services(cluster, ALL_SERVICES, cluster_name).await?;
    owners.retain(|record| record.is_load_balancer || record.has_finalizer());
    let owners: Vec<_> = owners.into_iter().map(|record| record.service).collect();
    Ok(load_balancers.orphans(cluster_name, &owners).await)
}

/// `NAMESPACE/NAME` of every Service whose load balancer a stock controller made. It waits for the API server.
///
/// A Service that has the stock finalizer and no such load balancer only gets a warning in the log.
pub async fn services_with_stock_finalizer(cluster: &Cluster) -> Vec<String> {
    let mut names = Vec::new();
    for record in wait_for_services(cluster).await.iter().filter(|record| record.has_finalizer()) {
        if is_for_stock_controller(record) {
            names.push(record.key());
        } else {
            tracing::warn!(service = record.key(), "A Service has a stray finalizer. {STRAY_FINALIZER}");
        }
    }
    names
}

async fn wait_for_services(cluster: &Cluster) -> Vec<ServiceRecord> {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
    let mut errors = RepeatFilter::default();
    loop {
        match list_services(cluster, ALL_SERVICES, "").await {
            Ok(services) => return services,
            Err(error) if error.code() == Some(403) => {
                tracing::warn!(
                    "Services cannot be checked for load balancers that nothing manages: {error}. \
                     Fix: grant list and watch on services, or add -service to --controllers"
                );
                return Vec::new();
            }
            Err(error) => {
                if errors.is_change(error.to_string()) {
                    tracing::warn!("Cannot list Services, and will keep trying: {error}");
                }
                tokio::time::sleep(backoff.next_delay()).await;
            }
        }
    }
}

async fn list_services(cluster: &Cluster, path: &str, cluster_name: &str) -> Result<Vec<ServiceRecord>, ApiError> {
    let services = cluster.list::<WatchedService>(path).await?;
    let readable = services.into_iter().filter_map(WatchedService::read);
    Ok(readable.map(|service| ServiceRecord::new(service, cluster_name)).collect())
}
