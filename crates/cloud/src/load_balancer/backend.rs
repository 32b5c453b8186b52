//! A Node, as a load balancer sees it.

use std::sync::Arc;

use mooring_core::{Labels, Nic, NodeAddress};

/// A Node, as a possible member.
#[derive(Clone)]
#[non_exhaustive]
pub struct Backend {
    pub name: Arc<str>,
    pub provider_id: Option<String>,
    pub initialised: bool,
    /// Why Kubernetes keeps it out of every load balancer.
    pub excluded: Option<&'static str>,
    pub labels: Arc<dyn Labels + Send>,
    /// `status.addresses`.
    pub addresses: Vec<NodeAddress>,
    pub wiring: Wiring,
}

impl Backend {
    /// An initialised Node that has no addresses and is not excluded.
    pub fn new(name: Arc<str>, labels: Arc<dyn Labels + Send>, wiring: Wiring) -> Self {
        Self { name, provider_id: None, initialised: true, excluded: None, labels, addresses: Vec::new(), wiring }
    }

    /// The value of the Node's zone label, or else of the beta one.
    pub fn zone(&self) -> Option<&str> {
        const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
        ZONE_LABELS.into_iter().filter_map(|key| self.labels.get(key)).find(|zone| !zone.is_empty())
    }
}

/// What the cloud says about a Node's machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Wiring {
    Known(Arc<[Nic]>),
    /// There is no answer to trust, for this reason.
    Unknown(Arc<str>),
    Gone,
    /// The Node is another cloud's, or another region's.
    Foreign,
}
