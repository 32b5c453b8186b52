//! Services that need a load balancer controller, where the provider has none. No job is dropped in silence.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::runtime::watcher;
use mooring_cloud::Backoff;
use serde::Deserialize;
use tokio::time::Instant;

use crate::Cluster;
use crate::cluster::PAGE_SIZE;
use crate::events::{Severity, Subject};
use crate::run::Shared;

const STOCK_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
/// Time for another controller, such as MetalLB, to give a new Service its address.
const GRACE: Duration = Duration::from_secs(15);

/// `NAMESPACE/NAME` of every Service whose load balancer a stock controller made. It waits for the API server.
pub async fn services_with_stock_finalizer(cluster: &Cluster) -> Vec<String> {
    #[derive(Deserialize)]
    struct Item {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        namespace: String,
        name: String,
        finalizers: Vec<String>,
    }
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
    let mut last_complaint = None;
    loop {
        match cluster.list::<Item>("/api/v1/services").await {
            Ok(items) => {
                let all = items.into_iter().map(|item| item.metadata);
                let held = all.filter(|service| service.finalizers.iter().any(|name| name == STOCK_FINALIZER));
                return held.map(|service| format!("{}/{}", service.namespace, service.name)).collect();
            }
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
    /// `None` once it has been reported.
    due: Option<Instant>,
    in_latest_list: bool,
}

/// Gives each such Service one Warning, for ever.
pub(crate) async fn report(shared: &Shared) {
    let config = watcher::Config::default().page_size(PAGE_SIZE);
    let mut events = pin!(watcher(kube::Api::<Service>::all(shared.cluster.client()), config));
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
            Some(Ok(watcher::Event::InitApply(service) | watcher::Event::Apply(service))) => note(&mut known, &service),
            Some(Ok(watcher::Event::Delete(service))) => drop(known.remove(&service.uid().unwrap_or_default())),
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
                let message = "Mooring has no load balancer controller for this provider, so it will not create, update \
                    or delete this Service's load balancer. Fix: run the stock controller or another one for that job, \
                    and add -service to Mooring's --controllers";
                shared.events.record(
                    service.subject.clone(),
                    Severity::Warning,
                    "LoadBalancerUnserved",
                    message.into(),
                );
            }
        }
        let reported = known.values().filter(|service| service.due.is_none()).count();
        shared.metrics.unserved_services.set(i64::try_from(reported).unwrap_or(i64::MAX));
    }
}

fn note(known: &mut HashMap<String, Unserved>, service: &Service) {
    let uid = service.uid().unwrap_or_default();
    let Some(grace) = grace(service) else { return drop(known.remove(&uid)) };
    let subject = Subject {
        component: "service-controller",
        kind: "Service",
        namespace: service.namespace().map(Into::into),
        name: service.name_any().into(),
        uid: uid.as_str().into(),
    };
    let due = Some(Instant::now() + grace);
    let entry = known.entry(uid).or_insert(Unserved { subject, due, in_latest_list: true });
    (entry.due, entry.in_latest_list) = (entry.due.min(due), true);
}

/// How long to wait before the Warning, or `None` if the Service needs nothing of a cloud controller.
fn grace(service: &Service) -> Option<Duration> {
    if service.finalizers().iter().any(|name| name == STOCK_FINALIZER) {
        return Some(Duration::ZERO);
    }
    let spec = service.spec.as_ref()?;
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    let is_pending = spec.type_.as_deref() == Some("LoadBalancer") && ingress.is_none_or(Vec::is_empty);
    // A controller that has put its own finalizer there is at work.
    (is_pending && spec.load_balancer_class.is_none() && service.finalizers().is_empty()).then_some(GRACE)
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
    }
}
