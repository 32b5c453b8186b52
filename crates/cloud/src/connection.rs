use std::sync::Arc;

use mooring_input::Diagnostic;

use crate::Provider;
use crate::load_balancer::{self, LoadBalancers};
use crate::routes::Routes;
use crate::tags::Tagger;

/// All that one cloud offers, from one reading of its config and over one session.
#[derive(Clone)]
#[non_exhaustive]
pub struct Connection {
    pub provider: Arc<dyn Provider>,
    /// `None` if the cloud has no load balancers, they were not asked for, or its config turns them off.
    pub load_balancers: Option<Arc<dyn LoadBalancers>>,
    /// A fault in the load balancer settings. Every call to `load_balancers` then fails with it.
    pub load_balancer_fault: Option<Diagnostic>,
    /// The setting in the config that would make the stock controller manage routes, worded to follow "with". A fault
    /// in it matters only where routes are asked for.
    pub route_setting: Result<Option<&'static str>, Diagnostic>,
    /// `None` if Mooring has no routes for this cloud, or its config lacks what they need.
    #[doc(hidden)]
    pub routes: Option<Arc<dyn Routes>>,
    #[doc(hidden)]
    pub tagger: Option<Arc<dyn Tagger>>,
    /// The config's [rules for addresses](mooring_core::StockRules::settings), in words.
    pub address_settings: Vec<String>,
}

impl Connection {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self {
            provider,
            load_balancers: None,
            load_balancer_fault: None,
            route_setting: Ok(None),
            routes: None,
            tagger: None,
            address_settings: Vec::new(),
        }
    }

    /// Adds what reading the load balancer settings gave. A fault in them leaves the machines usable.
    #[must_use]
    pub fn with_load_balancers(mut self, configured: Result<Option<Arc<dyn LoadBalancers>>, Diagnostic>) -> Self {
        (self.load_balancers, self.load_balancer_fault) = match configured {
            Ok(load_balancers) => (load_balancers, None),
            Err(fault) => (Some(load_balancer::misconfigured(&fault)), Some(fault)),
        };
        self
    }
}
