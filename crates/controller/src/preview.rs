//! What the controllers would do, without doing it: for `explain`, `audit`, `plan` and the check at start-up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use jiff::Timestamp;
use mooring_cloud::load_balancer::{Backend, LoadBalancers, Orphan, Report, Wiring};
use mooring_cloud::{Answer, Backoff, Connection, Need, NodeQuery, Provider, RepeatFilter, Trouble};
use mooring_core::NodeAddress;
use mooring_k8s::store::WatchedService;
use mooring_k8s::{ApiError, Cluster, NodeRecord};

pub use crate::moves::{Forecast, MoveHold, NodeForecast, NodesByCause, Timing, added_addresses, forecast};
pub use crate::routes::{NodeRoutes, PlannedRoute, RouteForecast, RoutePreview, StrayRoute, preview_routes};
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

/// One Service's load balancer, as the Nodes are and once they have their planned addresses.
pub struct ServiceForecast {
    /// `namespace/name`.
    pub service: String,
    pub before: ServicePreview,
    /// `None` if no Node changes.
    pub after: Option<ServicePreview>,
}

/// The Nodes that load balancers are planned with.
pub struct Members<'a> {
    pub nodes: &'a [Arc<NodeRecord>],
    /// For each Node, its machine if that has been read already.
    pub answers: &'a [Option<Answer>],
    /// The addresses that Nodes are to get, by name.
    pub planned: BTreeMap<&'a str, &'a [NodeAddress]>,
}

/// Every Service, or only the one given by namespace and name.
pub async fn services(
    cluster: &Cluster,
    cloud: &Connection,
    cluster_name: &str,
    only: Option<(&str, &str)>,
    members: &Members<'_>,
) -> Result<Vec<ServiceForecast>, ApiError> {
    let path = match only {
        // The stock roles may list Services but not get one.
        Some((namespace, name)) => {
            let selector = Cluster::escape(&format!("metadata.name={name}"));
            format!("/api/v1/namespaces/{}/services?fieldSelector={selector}", Cluster::escape(namespace))
        }
        None => ALL_SERVICES.to_owned(),
    };
    let load_balancers = cloud.load_balancers.as_deref();
    let records = list_services(cluster, &path, cluster_name).await?;
    let records: Vec<_> = records.into_iter().map(|record| record.read_by(load_balancers)).collect();
    let mut before = Vec::new();
    if load_balancers.is_some() && records.iter().any(|record| record.goal().is_some()) {
        before = read_backends(members, &*cloud.provider).await;
    }
    let after = (!members.planned.is_empty()).then(|| with_planned_addresses(&before, members));
    let look = async |record: ServiceRecord| ServiceForecast {
        service: record.key(),
        before: preview(&record, load_balancers, &before).await,
        after: OptionFuture::from(after.as_deref().map(|after| preview(&record, load_balancers, after))).await,
    };
    Ok(futures::stream::iter(records).map(look).buffered(concurrent_service_syncs(None)).collect().await)
}

fn with_planned_addresses(backends: &[Backend], members: &Members<'_>) -> Vec<Backend> {
    let mut backends = backends.to_vec();
    for backend in &mut backends {
        if let Some(addresses) = members.planned.get(&*backend.name) {
            backend.initialised = true;
            backend.addresses = addresses.to_vec();
        }
    }
    backends
}

async fn preview(record: &ServiceRecord, cloud: Option<&dyn LoadBalancers>, backends: &[Backend]) -> ServicePreview {
    let Some(goal) = record.goal() else {
        return ServicePreview::Unmanaged(match (&record.class, record.other_controller) {
            (Some(class), _) => format!("its loadBalancerClass is {class}"),
            (None, Some(other)) => format!("its annotations hand it to {other}"),
            (None, None) if record.is_load_balancer => "it is being deleted".to_owned(),
            (None, None) => "its type is not LoadBalancer".to_owned(),
        });
    };
    let Some(load_balancers) = cloud else {
        return ServicePreview::Unmanaged(
            "this provider has no load balancers, or its config turns them off".to_owned(),
        );
    };
    let plan = match load_balancers.preview(&record.for_cloud(), goal, backends).await {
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

/// A Node outside `--node-selector` is a member all the same, so its machine is read here.
async fn read_backends(members: &Members<'_>, provider: &dyn Provider) -> Vec<Backend> {
    let mut backends = Vec::new();
    let mut unread = Vec::new();
    for (node, answer) in members.nodes.iter().zip(members.answers) {
        match answer {
            Some(answer) => backends.push(backend_of(node, wiring_of(&answer.clone().into()))),
            None if provider.owns(&node.query()) => unread.push(node),
            None => backends.push(backend_of(node, Wiring::Foreign)),
        }
    }
    if !unread.is_empty() {
        let queries: Vec<_> = unread.iter().map(|node| NodeQuery { wants_labels: false, ..node.query() }).collect();
        for (node, answer) in unread.iter().zip(provider.lookup(&queries, Need::Addresses).await) {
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
