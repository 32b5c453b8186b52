//! Warns of Services that need a load balancer controller, where the provider has none. No job is dropped in silence.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mooring_k8s::events::{Severity, Subject};

use crate::action::Account;
use crate::controller::{Context, Controller, Event};
use crate::service_record::{ServiceChange, ServiceRecord};
use crate::time::Timers;

/// Time for another controller, such as MetalLB, to give a new Service its address.
const GRACE: Duration = Duration::from_secs(15);

const AWS_TYPE_ANNOTATION: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
const NO_CONTROLLER: &str = "Mooring has no load balancer controller for this provider, or has not been told to take \
    over, so it will not create, update or delete this Service's load balancer. Fix: run the stock controller or another \
    one for that job, and add -service to Mooring's --controllers. On AWS, pass --take-over-load-balancers instead once \
    no stock controller runs";
pub(crate) const STRAY_FINALIZER: &str = "Only a stock service controller removes the finalizer \
    service.kubernetes.io/load-balancer-cleanup, and Mooring does not, so the Service's deletion waits for ever. \
    Fix: check that no stock controller's load balancer is left for it, and remove the finalizer with kubectl edit";

/// Gives each such Service one Warning.
#[derive(Default)]
pub(crate) struct UnservedReporter {
    /// By UID.
    services: BTreeMap<String, Unserved>,
    warnings_due: Timers<String>,
}

struct Unserved {
    subject: Subject,
    message: &'static str,
    /// `None` once it has been reported.
    warn_at: Option<Instant>,
}

impl Controller for UnservedReporter {
    fn account(&self) -> Account {
        "service-controller"
    }

    fn step(&mut self, event: Event<'_>, context: &mut Context<'_>) {
        match event {
            Event::Service(ServiceChange::Updated(record)) => match grace(record) {
                Some(grace) => self.note(record, context.now.instant + grace),
                None => self.forget(&record.service.uid, context),
            },
            Event::Service(ServiceChange::Deleted { uid }) => self.forget(uid, context),
            Event::Tick => self.warn_of_those_due(context),
            _ => {}
        }
    }
}

impl UnservedReporter {
    fn note(&mut self, record: &ServiceRecord, warn_at: Instant) {
        let uid = &record.service.uid;
        let message = if is_for_stock_controller(record) { NO_CONTROLLER } else { STRAY_FINALIZER };
        let new = Unserved { subject: record.subject(), message, warn_at: Some(warn_at) };
        let service = self.services.entry(uid.clone()).or_insert(new);
        service.message = message;
        // An edit of the Service must not put its Warning off.
        if let Some(time) = &mut service.warn_at {
            *time = warn_at.min(*time);
            self.warnings_due.set(uid, *time);
        }
    }

    fn forget(&mut self, uid: &String, context: &Context<'_>) {
        self.warnings_due.cancel(uid);
        let was_reported = self.services.remove(uid).is_some_and(|service| service.warn_at.is_none());
        if was_reported {
            context.metrics.unserved_services.dec();
        }
    }

    fn warn_of_those_due(&mut self, context: &mut Context<'_>) {
        while let Some(uid) = self.warnings_due.pop_due(context.now.instant) {
            let Some(service) = self.services.get_mut(&uid) else { continue };
            service.warn_at = None;
            context.record(service.subject.clone(), Severity::Warning, "LoadBalancerUnserved", service.message.into());
            context.metrics.unserved_services.inc();
        }
        context.wake_at(self.warnings_due.next_due());
    }
}

/// How long to wait before the Warning, or `None` if the Service needs nothing of a cloud controller.
fn grace(record: &ServiceRecord) -> Option<Duration> {
    if record.has_finalizer() {
        // Beside another controller's load balancer, the finalizer does no harm until the Service is deleted.
        let is_harmless = is_for_other_controller(record) && !record.deleting;
        return if is_harmless { None } else { Some(Duration::ZERO) };
    }
    let is_pending = is_for_stock_controller(record) && record.service.ingress.is_empty();
    // A controller that has put its own finalizer there is at work.
    (is_pending && record.finalizers.is_empty()).then_some(GRACE)
}

pub(crate) fn is_for_stock_controller(record: &ServiceRecord) -> bool {
    record.is_load_balancer && !is_for_other_controller(record)
}

/// The stock controller adds its finalizer before it sees that an AWS type hands the Service to another.
fn is_for_other_controller(record: &ServiceRecord) -> bool {
    let aws_type = record.service.annotations.get(AWS_TYPE_ANNOTATION).map(String::as_str);
    record.class.is_some() || matches!(aws_type, Some("external" | "nlb-ip"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::service_record::FINALIZER;

    #[test]
    fn only_services_that_nobody_else_serves_are_reported() {
        let grace = |service| grace(&ServiceRecord::new(serde_json::from_value(service).unwrap(), ""));
        let balanced = json!({"type": "LoadBalancer"});
        assert_eq!(grace(json!({"metadata": {"finalizers": [FINALIZER]}})), Some(Duration::ZERO));
        assert_eq!(grace(json!({"spec": balanced})), Some(GRACE));
        assert_eq!(grace(json!({"spec": {"type": "NodePort"}})), None);
        assert_eq!(grace(json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": "x"}})), None);
        assert_eq!(grace(json!({"spec": balanced, "metadata": {"finalizers": ["service.k8s.aws/resources"]}})), None);
        assert_eq!(grace(json!({"spec": balanced, "status": {"loadBalancer": {"ingress": [{"ip": "::1"}]}}})), None);
        let mut external = json!({"finalizers": [FINALIZER], "annotations": {AWS_TYPE_ANNOTATION: "external"}});
        assert_eq!(grace(json!({"spec": balanced, "metadata": external})), None);
        external["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert_eq!(grace(json!({"spec": balanced, "metadata": external})), Some(Duration::ZERO));
    }
}
