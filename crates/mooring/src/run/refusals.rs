//! Jobs that a stock controller would do with these flags, and that Mooring cannot. It does not start without them.

use anyhow::bail;
use mooring_cloud::Context;
use mooring_k8s::{Cluster, ElectionSettings};

use super::controller_list::leave_to_stock;
use super::flags::Flags;

const SERVICES_NAMED: usize = 5;

pub fn check_routes(flags: &Flags, context: &Context) -> anyhow::Result<()> {
    if !flags.configure_cloud_routes || !flags.runs("route")? {
        return Ok(());
    }
    let cluster_cidr = flags.cluster_cidr.as_deref().filter(|cidr| !cidr.trim().is_empty());
    let Some(cause) = flags.cloud_provider.descriptor().stock_route_setting(context, cluster_cidr)? else {
        return Ok(());
    };
    bail!(
        "with {cause}, the stock controller would manage routes, and Mooring does not. {}. \
         If the pod network needs no cloud routes, pass --configure-cloud-routes=false instead",
        leave_to_stock("route")
    )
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
         of these Services: {}. {}",
        services.join(", "),
        leave_to_stock("service")
    );
    if let Some(lease) = lease
        && lease.mooring_has_led(cluster).await
    {
        tracing::warn!("{complaint}");
        return Ok(());
    }
    bail!(complaint)
}
