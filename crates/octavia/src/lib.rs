//! Load balancers on OpenStack Octavia.
//!
//! `wanted` reads a Service and the config, `observe` reads Octavia and Neutron, and `plan` turns the two into a list
//! of `change`s without any I/O. `execution` steps through that list, and `apply` is the one place that writes.

mod apply;
mod change;
mod config;
mod creation;
mod execution;
mod members;
mod model;
mod names;
mod observe;
mod ownership;
mod plan;
mod subnet_filter;
#[cfg(test)]
mod tests;
mod wanted;

use std::sync::Arc;

use async_trait::async_trait;
use mooring_cloud::balancer::{Backend, Goal, Orphan, Plan, Service};
use mooring_cloud::{Balancer, Context, Trouble};
use mooring_input::Diagnostic;
use mooring_openstack::api::Session;

use apply::Writer;
use config::Config;
use execution::Execution;
use observe::Observer;
use wanted::Wanted;

/// Reads and checks the config, and contacts nothing. `None` if the config turns load balancers off.
pub fn connect(context: &Context) -> Result<Option<Arc<dyn Balancer>>, Diagnostic> {
    let (session, file) = Session::connect(context)?;
    let mut warnings = Vec::new();
    let config = Config::read(&file, &mut warnings);
    warnings.iter().for_each(|warning| context.warn(warning));
    let octavia = |config| Octavia { config, observer: Observer::new(session.clone()), writer: Writer::new(session) };
    Ok(config?.map(|config| Arc::new(octavia(config)) as _))
}

struct Octavia {
    config: Config,
    observer: Observer,
    writer: Writer,
}

#[async_trait]
impl Balancer for Octavia {
    async fn plan(&self, service: &Service, goal: Goal, backends: &[Backend]) -> Result<Box<dyn Plan>, Trouble> {
        if goal == Goal::Absent {
            self.writer.forget(&service.uid);
        }
        let mut wanted = Wanted::read(service, &self.config);
        wanted.creates_bare |= self.writer.has_refused_to_create(&service.uid);
        let observed = self.observer.observe(&wanted, goal, backends).await?;
        let (changes, report) = plan::plan(&wanted, goal, backends, &observed);
        let existing = creation::existing(&wanted, &observed);
        Ok(Box::new(Execution::new(self.writer.clone(), service.uid.clone(), changes, report, existing)))
    }

    async fn orphans(&self, cluster: &str, services: &[Service]) -> Result<Vec<Orphan>, Trouble> {
        let wanted: Vec<_> = services.iter().map(|service| Wanted::read(service, &self.config)).collect();
        Ok(ownership::orphans(cluster, &wanted, &self.observer.all_balancers().await?))
    }
}
