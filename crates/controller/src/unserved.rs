//! Services that need a load balancer controller, where the provider has none. No job is dropped in silence.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::runtime::watcher;
use mooring_cloud::Backoff;
use tokio::time::Instant;

use crate::Cluster;
use crate::run::Shared;
use mooring_k8s::events::{Severity, Subject};
use mooring_k8s::store::{WatchedService, watch_services};

const STOCK_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
/// Time for another controller, such as MetalLB, to give a new Service its address.
const GRACE: Duration = Duration::from_secs(15);

const AWS_TYPE_ANNOTATION: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
const NO_CONTROLLER: &str = "Mooring has no load balancer controller for this provider, so it will not create, update \
    or delete this Service's load balancer. Fix: run the stock controller or another one for that job, and add -service \
    to Mooring's --controllers";
const STRAY_FINALIZER: &str = "Only a stock service controller removes the finalizer \
    service.kubernetes.io/load-balancer-cleanup, and Mooring does not, so the Service's deletion waits for ever. \
    Fix: check that no stock controller's load balancer is left for it, and remove the finalizer with kubectl edit";

/// `NAMESPACE/NAME` of every Service whose load balancer a stock controller made. It waits for the API server.
///
/// A Service that has the stock finalizer and no such load balancer only gets a warning in the log.
pub async fn services_with_stock_finalizer(cluster: &Cluster) -> Vec<String> {
    let mut names = Vec::new();
    for service in list_services(cluster).await.into_iter().filter_map(WatchedService::read).filter(has_stock_finalizer)
    {
        let name = format!("{}/{}", service.namespace().unwrap_or_default(), service.name_any());
        if is_for_stock_controller(&service) {
            names.push(name);
        } else {
            tracing::warn!(service = name, "A Service has a stray finalizer. {STRAY_FINALIZER}");
        }
    }
    names
}

async fn list_services(cluster: &Cluster) -> Vec<WatchedService> {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
    let mut last_complaint = None;
    loop {
        match cluster.list("/api/v1/services").await {
            Ok(services) => return services,
            Err(error) if error.code() == Some(403) => {
                tracing::warn!(
                    "Services cannot be checked for load balancers that nothing manages: {error}. \
                     Fix: grant list and watch on services, or add -service to --controllers"
                );
                return Vec::new();
            }
            Err(error) => {
                if last_complaint.replace(error.to_string()) != Some(error.to_string()) {
                    tracing::warn!("Cannot list Services, and will keep trying: {error}");
                }
                tokio::time::sleep(backoff.next_delay()).await;
            }
        }
    }
}

struct Unserved {
    subject: Subject,
    message: &'static str,
    /// `None` once it has been reported.
    due: Option<Instant>,
    in_latest_list: bool,
}

/// Gives each such Service one Warning, for ever.
pub(crate) async fn report(shared: &Shared) {
    let mut events = pin!(watch_services(&shared.cluster));
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
    let mut known = HashMap::<String, Unserved>::new();
    loop {
        let next_due = known.values().filter_map(|service| service.due).min();
        let event = tokio::select! {
            event = events.next() => event,
            () = tokio::time::sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => None,
        };
        match event {
            Some(Ok(watcher::Event::Init)) => known.values_mut().for_each(|service| service.in_latest_list = false),
            Some(Ok(watcher::Event::InitApply(service) | watcher::Event::Apply(service))) => note(&mut known, service),
            Some(Ok(watcher::Event::Delete(service))) => drop(known.remove(service.uid())),
            Some(Ok(watcher::Event::InitDone)) => {
                known.retain(|_, service| service.in_latest_list);
                backoff.reset();
            }
            // The check at start-up has named a missing right, and the watch on Nodes reports an outage.
            Some(Err(_)) => tokio::time::sleep(backoff.next_delay()).await,
            None => {}
        }
        for service in known.values_mut() {
            if service.due.take_if(|due| *due <= Instant::now()).is_some() {
                let (subject, message) = (service.subject.clone(), service.message.into());
                shared.events.record(subject, Severity::Warning, "LoadBalancerUnserved", message);
            }
        }
        let reported = known.values().filter(|service| service.due.is_none()).count();
        shared.metrics.unserved_services.set(i64::try_from(reported).unwrap_or(i64::MAX));
    }
}

fn note(known: &mut HashMap<String, Unserved>, watched: WatchedService) {
    let uid = watched.uid().to_owned();
    let Some(service) = watched.read() else {
        known.entry(uid).and_modify(|entry| entry.in_latest_list = true);
        return;
    };
    let Some(grace) = grace(&service) else { return drop(known.remove(&uid)) };
    let message = if is_for_stock_controller(&service) { NO_CONTROLLER } else { STRAY_FINALIZER };
    let subject = Subject {
        component: "service-controller",
        kind: "Service",
        namespace: service.namespace().map(Into::into),
        name: service.name_any().into(),
        uid: uid.as_str().into(),
    };
    let due = Some(Instant::now() + grace);
    let entry = known.entry(uid).or_insert(Unserved { subject, message, due, in_latest_list: true });
    (entry.message, entry.due, entry.in_latest_list) = (message, entry.due.min(due), true);
}

/// How long to wait before the Warning, or `None` if the Service needs nothing of a cloud controller.
fn grace(service: &Service) -> Option<Duration> {
    if has_stock_finalizer(service) {
        // Beside another controller's load balancer, the finalizer does no harm until the Service is deleted.
        let is_harmless = is_for_other_controller(service) && service.metadata.deletion_timestamp.is_none();
        return (!is_harmless).then_some(Duration::ZERO);
    }
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    let is_pending = is_for_stock_controller(service) && ingress.is_none_or(Vec::is_empty);
    // A controller that has put its own finalizer there is at work.
    (is_pending && service.finalizers().is_empty()).then_some(GRACE)
}

fn has_stock_finalizer(service: &Service) -> bool {
    service.finalizers().iter().any(|name| name == STOCK_FINALIZER)
}

fn is_for_stock_controller(service: &Service) -> bool {
    let is_load_balancer = service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
    is_load_balancer && !is_for_other_controller(service)
}

/// The stock controller adds its finalizer before it sees that an AWS type hands the Service to another.
fn is_for_other_controller(service: &Service) -> bool {
    let has_class = service.spec.as_ref().is_some_and(|spec| spec.load_balancer_class.is_some());
    let aws_type = service.annotations().get(AWS_TYPE_ANNOTATION).map(String::as_str);
    has_class || matches!(aws_type, Some("external" | "nlb-ip"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_services_that_nobody_else_serves_are_reported() {
        let grace = |service| grace(&serde_json::from_value(service).unwrap());
        let balanced = json!({"type": "LoadBalancer"});
        assert_eq!(grace(json!({"metadata": {"finalizers": [STOCK_FINALIZER]}})), Some(Duration::ZERO));
        assert_eq!(grace(json!({"spec": balanced})), Some(GRACE));
        assert_eq!(grace(json!({"spec": {"type": "NodePort"}})), None);
        assert_eq!(grace(json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": "x"}})), None);
        assert_eq!(grace(json!({"spec": balanced, "metadata": {"finalizers": ["service.k8s.aws/resources"]}})), None);
        assert_eq!(grace(json!({"spec": balanced, "status": {"loadBalancer": {"ingress": [{"ip": "::1"}]}}})), None);
        let mut external = json!({"finalizers": [STOCK_FINALIZER], "annotations": {AWS_TYPE_ANNOTATION: "external"}});
        assert_eq!(grace(json!({"spec": balanced, "metadata": external})), None);
        external["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert_eq!(grace(json!({"spec": balanced, "metadata": external})), Some(Duration::ZERO));
    }
}
