//! Jobs that a stock controller would do with these flags, and that Mooring cannot. It does not start without them.

use std::fmt;

use anyhow::bail;
use mooring_cloud::Connection;
use mooring_k8s::{Cluster, ElectionSettings};

use super::controller_list::leave_to_stock;
use super::flags::Flags;

const SERVICES_NAMED: usize = 5;

/// A job that the flags ask for.
pub struct MissingJob {
    /// The controller's short name.
    pub controller: &'static str,
    pub problem: String,
    pub fix: String,
}

impl fmt::Display for MissingJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Fix: {}", self.problem, self.fix)
    }
}

pub fn tagging(flags: &Flags) -> anyhow::Result<Option<MissingJob>> {
    Ok(flags.controllers()?.asks_by_name_for("tagging").then(|| MissingJob {
        controller: "tagging",
        problem: "--controllers: Mooring has no tagging controller".to_owned(),
        fix: leave_to_stock("tagging"),
    }))
}

pub fn routes(flags: &Flags, cloud: &Connection) -> anyhow::Result<Option<MissingJob>> {
    if !flags.configure_cloud_routes || !flags.runs("route")? {
        return Ok(None);
    }
    let has_cluster_cidr = flags.cluster_cidr.as_deref().is_some_and(|cidr| !cidr.trim().is_empty());
    let stock = flags.cloud_provider.descriptor().stock_controller();
    let cause = match cloud.route_setting.clone()? {
        Some(setting) => setting,
        None if has_cluster_cidr && stock.routes_follow_cluster_cidr => "--cluster-cidr",
        None => return Ok(None),
    };
    Ok(Some(MissingJob {
        controller: "route",
        problem: format!("with {cause}, the stock controller would manage routes, and Mooring does not"),
        fix: format!(
            "{}. If the pod network needs no cloud routes, pass --configure-cloud-routes=false instead",
            leave_to_stock("route")
        ),
    }))
}

/// A dry run takes no job from anyone, so it only says that a real one would not start.
pub fn refuse(complaint: Option<impl fmt::Display>, is_dry_run: bool) -> anyhow::Result<()> {
    match complaint {
        Some(complaint) if is_dry_run => {
            tracing::warn!("Without --dry-run, Mooring would refuse to start: {complaint}")
        }
        Some(complaint) => bail!("{complaint}"),
        None => {}
    }
    Ok(())
}

/// For a provider with no load balancer controller. It waits for the API server.
///
/// It guards the takeover only. Afterwards a refusal would protect nothing, and would leave new Nodes tainted.
pub async fn check_services(cluster: &Cluster, lease: Option<&ElectionSettings>) -> anyhow::Result<()> {
    let mut services = mooring_controller::preview::services_with_stock_finalizer(cluster).await;
    if services.is_empty() {
        return Ok(());
    }
    if services.len() > SERVICES_NAMED {
        let more = services.drain(SERVICES_NAMED..).count();
        services.push(format!("{more} more"));
    }
    let complaint = format!(
        "Mooring has no load balancer controller for this provider, and a stock controller made the load balancers \
         of these Services: {}. Fix: {}",
        services.join(", "),
        leave_to_stock("service")
    );
    if let Some(lease) = lease
        && lease.mooring_has_led(cluster).await
    {
        tracing::warn!("{complaint}");
        return Ok(());
    }
    refuse(Some(complaint), cluster.is_dry_run())
}
