//! The contract, on Octavia: observe, plan, and hand the plan out.

use std::sync::Arc;

use async_trait::async_trait;
use mooring_cloud::load_balancer::{Backend, Goal, LoadBalancers, Orphan, Plan, Service};
use mooring_cloud::{Context, Trouble};
use mooring_input::{Diagnostic, gcfg};
use mooring_openstack::api::Session;

use crate::apply::Writer;
use crate::config::Config;
use crate::execution::Execution;
use crate::observe::Observer;
use crate::wanted::Wanted;
use crate::{creation, ownership, plan};

/// Checks the load balancer sections of `file`, and contacts nothing. `None` if they turn load balancers off.
pub(crate) fn load_balancers(
    session: Session,
    file: &gcfg::Config,
    context: &Context,
) -> Result<Option<Arc<dyn LoadBalancers>>, Diagnostic> {
    let mut warnings = Vec::new();
    let config = Config::read(file, &mut warnings);
    for warning in &warnings {
        context.warn(warning);
    }
    let Some(config) = config? else { return Ok(None) };
    Ok(Some(Arc::new(Octavia { config, observer: Observer::new(session.clone()), writer: Writer::new(session) })))
}

struct Octavia {
    config: Config,
    observer: Observer,
    writer: Writer,
}

#[async_trait]
impl LoadBalancers for Octavia {
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        if goal == Goal::Absent {
            self.writer.forget(&service.uid);
        }
        let mut wanted = Wanted::read(service, &self.config);
        if self.writer.has_refused_to_create(&service.uid) {
            wanted.creates_bare = true;
        }
        let mut observed = self.observer.observe(&wanted, goal, backends).await?;
        let (mut changes, mut report) = plan::plan(&wanted, goal, backends, &observed);
        // An empty plan lets the Service go, and credentials of another project would give one too. The Service
        // cannot say whether it has a load balancer, since it may be deleted just after the create. The
        // credentials can change between two calls, so the read that counts has a check on each side.
        if goal == Goal::Absent && changes.is_empty() && observed.balancers.is_empty() {
            self.observer.check_project(backends).await?;
            observed = self.observer.observe(&wanted, goal, backends).await?;
            self.observer.check_project(backends).await?;
            (changes, report) = plan::plan(&wanted, goal, backends, &observed);
        }
        let existing = creation::existing(&wanted, &observed);
        Ok(Box::new(Execution::new(self.writer.clone(), service.uid.clone(), changes, report, existing)))
    }

    async fn orphans(&self, cluster: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        let wanted: Vec<_> = services.iter().map(|service| Wanted::read(service, &self.config)).collect();
        Ok(ownership::orphans(cluster, &wanted, &self.observer.all_balancers().await?))
    }
}
