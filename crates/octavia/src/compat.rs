//! The interface of release 0.1.0.

use std::sync::Arc;

use mooring_cloud::balancer::to_released;
use mooring_cloud::{Balancer, Context};
use mooring_input::Diagnostic;
use mooring_openstack::api::Session;

use crate::load_balancers;

/// Reads and checks the config, and contacts nothing. `None` if the config turns load balancers off.
pub fn connect(context: &Context) -> Result<Option<Arc<dyn Balancer>>, Diagnostic> {
    let (session, file) = Session::connect(context)?;
    Ok(load_balancers(session, &file, context)?.map(to_released))
}
