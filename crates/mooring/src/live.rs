//! A read-only view of a running cluster and its cloud, for `explain` and `audit`.

use mooring_controller::{Cloud, Cluster};

pub struct Live {
    /// It refuses every write.
    pub cluster: Cluster,
    pub cloud: Cloud,
    /// `--cluster-name`.
    pub cluster_name: String,
}
