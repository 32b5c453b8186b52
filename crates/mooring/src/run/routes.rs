//! The route controller's flags.
//!
//! Their values are checked only where routes are managed, since a deployment without routes may carry any.

use anyhow::anyhow;
use mooring_controller::{ClusterRange, RouteSettings};

use crate::cli::values::{self, GoFlag};

#[derive(clap::Args)]
#[command(next_help_heading = "Routes")]
pub struct RouteFlags {
    /// Manage routes to pods: on AWS with --cluster-cidr, on OpenStack with router-id in the cloud config
    #[arg(long, go_bool = true)]
    pub configure_cloud_routes: bool,

    /// The pod network: one range, or one of each family. Only routes inside it are moved or deleted
    #[arg(long, value_name = "CIDRS")]
    cluster_cidr: Option<String>,

    /// How often routes are compared with the cloud when no Node changes
    #[arg(long, value_name = "DURATION", default_value = "1m", allow_hyphen_values = true)]
    route_reconciliation_period: String,
}

impl RouteFlags {
    pub fn has_cluster_cidr(&self) -> bool {
        self.cluster_cidr.as_deref().is_some_and(|cidr| !cidr.trim().is_empty())
    }

    pub fn settings(&self) -> anyhow::Result<RouteSettings> {
        let range = ClusterRange::parse(self.cluster_cidr.as_deref().unwrap_or_default());
        let resync = values::period(&self.route_reconciliation_period);
        Ok(RouteSettings {
            range: range.map_err(|problem| anyhow!("--cluster-cidr: {problem}"))?,
            resync: resync.map_err(|fix| anyhow!("--route-reconciliation-period is not valid. Fix: {fix}"))?,
        })
    }
}
