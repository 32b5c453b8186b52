//! Keeps an upgrade from starting a job that a stock controller may be doing beside Mooring.
//!
//! Two service controllers would undo each other's work. One that takes a stock controller's Lease has no such rival.

use mooring_k8s::{Cluster, ElectionSettings};

use super::flags::Flags;

const WAITING: &str = "Load balancers are left alone, since the last leader was a Mooring that did not manage them. \
    Fix: stop any stock service controller and pass --take-over-load-balancers, or add -service to --controllers";

/// Whether the service controller stays off although `--controllers` has it. It waits for the API server.
pub async fn must_wait(flags: &Flags, cluster: &Cluster, lease: Option<&ElectionSettings>) -> bool {
    let is_new_job = !flags.cloud_provider.descriptor().had_load_balancers_in_first_release();
    let Some(lease) = lease.filter(|_| is_new_job && !flags.take_over_load_balancers) else { return false };
    if !lease.last_leader_awaited_takeover(cluster).await {
        return false;
    }
    if flags.dry_run {
        tracing::warn!("Without --dry-run: {WAITING}");
        return false;
    }
    tracing::warn!("{WAITING}");
    true
}
