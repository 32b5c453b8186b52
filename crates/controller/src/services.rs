//! The service controller.

use crate::run::Shared;

pub struct ServiceSettings {
    /// `--cluster-name`, which is part of every load balancer's name.
    pub cluster_name: String,
    /// `--concurrent-service-syncs`, if given.
    pub concurrent_syncs: Option<usize>,
    /// How often load balancers are compared with the cloud when nothing has changed.
    pub resync: std::time::Duration,
}

pub(crate) async fn run(_shared: Shared, _settings: ServiceSettings) {}
