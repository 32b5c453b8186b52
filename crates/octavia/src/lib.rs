//! Load balancers on OpenStack Octavia.

use std::sync::Arc;

use mooring_cloud::{Balancer, Context};
use mooring_input::Diagnostic;

/// `None` if the config turns load balancers off.
pub fn connect(_context: &Context) -> Result<Option<Arc<dyn Balancer>>, Diagnostic> {
    Ok(None)
}
