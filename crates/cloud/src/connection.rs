use std::sync::Arc;

use crate::Provider;
use crate::load_balancer::LoadBalancers;

/// All that one cloud offers, from one reading of its config and over one session.
#[derive(Clone)]
#[non_exhaustive]
pub struct Connection {
    pub provider: Arc<dyn Provider>,
    /// `None` if the cloud has no load balancers, they were not asked for, or its config turns them off.
    pub load_balancers: Option<Arc<dyn LoadBalancers>>,
}

impl Connection {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, load_balancers: None }
    }
}
