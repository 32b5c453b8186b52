//! The one watch on Services. It follows every Service, since one that has changed its type may still carry the finalizer.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::watcher;
use mooring_cloud::load_balancer::LoadBalancers;
use mooring_cloud::{Backoff, Connection, RepeatFilter};
use mooring_k8s::Cluster;
use mooring_k8s::store::{WatchedService, describe_watch_error, watch_services};
use tokio::time::Instant;

use crate::service_record::{ServiceChange, ServiceRecord};
use crate::settings::Settings;

pub(super) struct ServiceWatch {
    cluster: Cluster,
    purpose: Purpose,
    /// `None` while nothing needs the Services.
    running: Option<Running>,
    load_balancers: Option<Arc<dyn LoadBalancers>>,
}

enum Purpose {
    Nothing,
    LoadBalancers { cluster_name: String },
    ReportingUnserved,
}

struct Running {
    events: BoxStream<'static, watcher::Result<watcher::Event<WatchedService>>>,
    cluster_name: String,
    /// The UIDs of all Services.
    known: HashSet<String>,
    /// Those that the list under way has not shown yet. The ones left at its end were deleted while no watch ran.
    unlisted: HashSet<String>,
    changes: VecDeque<ServiceChange>,
    backoff: Backoff,
    resume_at: Option<Instant>,
    /// `None` if errors are not logged.
    logged_errors: Option<RepeatFilter>,
}

impl ServiceWatch {
    pub fn new(cluster: &Cluster, settings: &Settings, connection: &Connection) -> Self {
        let purpose = match &settings.services {
            Some(services) => Purpose::LoadBalancers { cluster_name: services.cluster_name.clone() },
            None if settings.report_unserved => Purpose::ReportingUnserved,
            None => Purpose::Nothing,
        };
        let mut watch = Self { cluster: cluster.clone(), purpose, running: None, load_balancers: None };
        watch.adapt_to(connection);
        watch
    }

    /// A reloaded config may turn load balancers on or off.
    pub fn adapt_to(&mut self, connection: &Connection) {
        let seconds = Duration::from_secs;
        self.load_balancers.clone_from(&connection.load_balancers);
        match &self.purpose {
            Purpose::LoadBalancers { .. } if connection.load_balancers.is_none() => self.running = None,
            _ if self.running.is_some() => {}
            Purpose::LoadBalancers { cluster_name } => {
                let backoff = Backoff::new(Duration::from_millis(200), seconds(10));
                self.running = Some(Running::new(&self.cluster, cluster_name, backoff, Some(RepeatFilter::default())));
            }
            // The check at start-up has named a missing right, and the watch on Nodes reports an outage.
            Purpose::ReportingUnserved => {
                self.running = Some(Running::new(&self.cluster, "", Backoff::new(seconds(1), seconds(60)), None));
            }
            Purpose::Nothing => {}
        }
    }

    /// No change is lost if the future is dropped before it is ready.
    pub async fn next(&mut self) -> ServiceChange {
        while let Some(running) = &mut self.running {
            if let Some(change) = running.changes.pop_front() {
                return change;
            }
            if let Some(time) = running.resume_at {
                tokio::time::sleep_until(time).await;
                running.resume_at = None;
            }
            match running.events.next().await {
                Some(Ok(event)) => running.on_event(event, self.load_balancers.as_deref()),
                Some(Err(error)) => running.on_error(&error),
                None => break,
            }
        }
        std::future::pending().await
    }
}

impl Running {
    fn new(cluster: &Cluster, cluster_name: &str, backoff: Backoff, logged_errors: Option<RepeatFilter>) -> Self {
        Self {
            events: watch_services(cluster).boxed(),
            cluster_name: cluster_name.to_owned(),
            known: HashSet::new(),
            unlisted: HashSet::new(),
            changes: VecDeque::new(),
            backoff,
            resume_at: None,
            logged_errors,
        }
    }

    fn on_event(&mut self, event: watcher::Event<WatchedService>, cloud: Option<&dyn LoadBalancers>) {
        match event {
            watcher::Event::Init => {
                // This comes before each attempt to list, so it does not show that the API server answers.
                self.unlisted = self.known.clone();
                return;
            }
            watcher::Event::InitApply(service) | watcher::Event::Apply(service) => {
                self.unlisted.remove(service.uid());
                self.known.insert(service.uid().to_owned());
                if let Some(service) = service.read() {
                    let record = ServiceRecord::new(service, &self.cluster_name).read_by(cloud);
                    self.changes.push_back(ServiceChange::Updated(Box::new(record)));
                }
            }
            watcher::Event::InitDone => std::mem::take(&mut self.unlisted).into_iter().for_each(|uid| self.delete(uid)),
            watcher::Event::Delete(service) => self.delete(service.uid().to_owned()),
        }
        self.backoff.reset();
        if let Some(logged) = &mut self.logged_errors {
            logged.clear();
        }
    }

    fn delete(&mut self, uid: String) {
        self.known.remove(&uid);
        self.changes.push_back(ServiceChange::Deleted { uid });
    }

    fn on_error(&mut self, error: &watcher::Error) {
        if let Some(logged) = &mut self.logged_errors
            && let Some(text) = describe_watch_error(error)
            && logged.is_change(&text)
        {
            tracing::warn!("Cannot watch Services, and will keep trying: {text}");
        }
        self.resume_at = Some(Instant::now() + self.backoff.next_delay());
    }
}
