//! The contract, on Octavia: observe, plan, and hand the plan out.

use std::sync::Arc;

use async_trait::async_trait;
use mooring_cloud::load_balancer::{Backend, Goal, LoadBalancers, Orphan, Plan, Report, Service};
use mooring_cloud::{Context, Trouble};
use mooring_input::{Diagnostic, gcfg};
use mooring_openstack::api::Session;

use crate::apply::Writer;
use crate::config::Config;
use crate::execution::{Execution, Planned};
use crate::keys::GUEST_ANNOTATION;
use crate::observe::Observer;
use crate::ownership::{self, Claim};
use crate::sharing::Others;
use crate::wanted::Wanted;
use crate::{creation, plan};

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
        let mut planned = self.plan_for(&wanted, goal, backends).await?;
        if is_at_rest(&planned.report) {
            planned = self.clear_former_balancers(&wanted, goal, backends, planned).await?;
        }
        Ok(Box::new(Execution::new(self.writer.clone(), service.uid.clone(), planned)))
    }

    async fn orphans(&self, cluster: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        let wanted: Vec<_> = services.iter().map(|service| Wanted::read(service, &self.config)).collect();
        Ok(ownership::orphans(cluster, &wanted, &self.observer.all_balancers().await?))
    }
}

impl Octavia {
    async fn plan_for(&self, wanted: &Wanted<'_>, goal: Goal, backends: &[Backend]) -> Result<Planned, Trouble> {
        let mut observed = self.observer.observe(wanted, goal, backends).await?;
        let (mut changes, mut report) = plan::plan(wanted, goal, backends, &observed);
        // An empty plan lets the Service go, and credentials of another project would give one too. The Service
        // cannot say whether it has a load balancer, since it may be deleted just after the create. The
        // credentials can change between two calls, so the read that counts has a check on each side.
        let claim = ownership::identify(wanted, &observed.balancers);
        if goal == Goal::Absent && changes.is_empty() && matches!(claim, Claim::Nothing) {
            self.observer.check_project(backends).await?;
            observed = self.observer.observe(wanted, goal, backends).await?;
            self.observer.check_project(backends).await?;
            (changes, report) = plan::plan(wanted, goal, backends, &observed);
        }
        let claim = ownership::identify(wanted, &observed.balancers);
        let has_others = |balancer| !Others::on(balancer, &observed.listeners, &wanted.names).are_none();
        Ok(Planned {
            changes,
            report,
            existing: creation::existing(wanted, &observed),
            tags: claim.balancer().map(|balancer| balancer.tags.clone()).unwrap_or_default(),
            is_shared: claim.is_guest() || claim.balancer().is_some_and(has_others),
        })
    }

    /// Takes the Service off the load balancers that its id annotation once named. That waits until `current` is at
    /// rest, so a slip in the annotation loses nothing.
    async fn clear_former_balancers(
        &self,
        wanted: &Wanted<'_>,
        goal: Goal,
        backends: &[Backend],
        mut current: Planned,
    ) -> Result<Planned, Trouble> {
        let mut former: Vec<Wanted<'_>> = wanted.former_hosts().map(|host| wanted.leaving(host)).collect();
        let is_guest = wanted.id.as_ref().is_some_and(|id| wanted.hosts.contains(id));
        // An owner that became a guest keeps its own load balancer, and so its old address, until it is deleted.
        if goal == Goal::Absent && is_guest {
            former.push(Wanted { id: None, ..wanted.clone() });
        }
        for wanted in &former {
            let mut planned = Box::pin(self.plan_for(wanted, Goal::Absent, backends)).await?;
            if !is_at_rest(&planned.report) {
                let Report { id, busy, obstacle, changes, .. } = planned.report;
                planned.report = Report { id, busy, obstacle, changes, only_members_change: false, ..current.report };
                return Ok(planned);
            }
        }
        if !wanted.hosts.is_empty() {
            let host = wanted.id.clone().filter(|_| is_guest && goal == Goal::Present);
            current.report.annotations.insert(GUEST_ANNOTATION, host);
        }
        Ok(current)
    }
}

fn is_at_rest(report: &Report) -> bool {
    report.busy.is_none() && report.obstacle.is_none() && report.changes.is_empty()
}
