//! What the flags fix for the life of the process.

use std::time::Duration;

use mooring_cloud::tags::Tags;
use mooring_core::LabelSelector;

use crate::routes::ClusterRange;

const DEFAULT_CONCURRENT_SERVICE_SYNCS: usize = 8;

/// A controller with no settings does not run.
pub struct Settings {
    pub node_selector: LabelSelector,
    pub nodes: Option<NodeSettings>,
    pub lifecycle: Option<LifecycleSettings>,
    pub services: Option<ServiceSettings>,
    /// Warn of Services that need a load balancer controller, because the provider has none.
    pub report_unserved: bool,
    /// `--use-service-account-credentials`.
    pub controller_accounts: bool,
}

pub struct NodeSettings {
    /// How often every Node's machine is read again.
    pub refresh: Duration,
    pub concurrent_writes: usize,
    /// Labels for every new Node.
    pub labels: Vec<(String, String)>,
}

pub struct LifecycleSettings {
    pub period: Duration,
    /// How long a machine must stay not found.
    pub deletion_delay: Duration,
}

pub struct ServiceSettings {
    /// `--cluster-name`, which is part of every load balancer's name.
    pub cluster_name: String,
    /// `--concurrent-service-syncs`, if given.
    pub concurrent_syncs: Option<usize>,
    /// How often load balancers are compared with the cloud when nothing has changed.
    pub resync: Duration,
}

/// Those of the controllers that came after [`Settings`] was released, and so cannot be among its fields.
#[derive(Clone, Default)]
pub struct MoreSettings {
    pub routes: Option<RouteSettings>,
    pub tagging: Option<TagSettings>,
}

#[derive(Clone)]
pub struct RouteSettings {
    pub range: ClusterRange,
    /// How often every table and machine is read again.
    pub resync: Duration,
}

#[derive(Clone)]
pub struct TagSettings {
    pub tags: Tags,
    /// From `--tagging-controller-rate-limit`.
    pub gap_between_calls: Duration,
}

/// How many Services may have a call to the cloud under way, given the flag's value.
pub(crate) fn concurrent_service_syncs(flag: Option<usize>) -> usize {
    flag.unwrap_or(DEFAULT_CONCURRENT_SERVICE_SYNCS).max(1)
}
