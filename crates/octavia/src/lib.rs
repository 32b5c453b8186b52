//! Load balancers on OpenStack Octavia.
//!
//! `wanted` reads a Service and the config, `observe` reads Octavia and Neutron, and `plan` turns the two into a list
//! of `change`s without any I/O. `apply` is the one place that writes.

mod apply;
mod change;
mod config;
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
use mooring_cloud::balancer::{Backend, Goal, Plan, Service};
use mooring_cloud::{Balancer, Context, Trouble};
use mooring_input::Diagnostic;
use mooring_openstack::api::Session;

use apply::{Execution, Writer};
use config::Config;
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
        let wanted = Wanted::read(service, &self.config);
        let observed = self.observer.observe(&wanted, goal, backends).await?;
        let (changes, report) = plan::plan(&wanted, goal, backends, &observed);
        Ok(Box::new(Execution::new(self.writer.clone(), changes, report)))
    }
}
