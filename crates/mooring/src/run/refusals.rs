//! Jobs that a stock controller would do with these flags, and that Mooring cannot. It does not start without them.

use std::fmt;

use anyhow::{anyhow, bail};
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

/// The first job that the flags ask for and that cannot be done on this cloud. An error is a fault in its settings.
pub fn missing_job(flags: &Flags, cloud: &Connection) -> anyhow::Result<Option<MissingJob>> {
    Ok(routes(flags, cloud)?.or(tagging(flags, cloud)?))
}

fn tagging(flags: &Flags, cloud: &Connection) -> anyhow::Result<Option<MissingJob>> {
    if !flags.controllers()?.asks_by_name_for("tagging") {
        return Ok(None);
    }
    let Some(tagger) = &cloud.tagger else {
        let problem = "--controllers: only AWS has a tagging controller".to_owned();
        return Ok(Some(MissingJob { controller: "tagging", problem, fix: "leave tagging out".to_owned() }));
    };
    tagger.check(&flags.tagging.settings()?.tags).map_err(|problem| anyhow!("--tags: {problem}"))?;
    Ok(None)
}

fn routes(flags: &Flags, cloud: &Connection) -> anyhow::Result<Option<MissingJob>> {
    const OTHERWISE: &str = "If the pod network needs no cloud routes, pass --configure-cloud-routes=false instead";
    let follows_cluster_cidr = flags.cloud_provider.descriptor().stock_controller().routes_follow_cluster_cidr;
    if !flags.allows_routes() || (follows_cluster_cidr && !flags.routes.has_cluster_cidr()) {
        return Ok(None);
    }
    let (problem, fix) = match (cloud.route_setting.clone()?, &cloud.routes) {
        (Some(setting), None) => (
            format!("with {setting}, the stock controller would manage routes, and Mooring does not"),
            leave_to_stock("route"),
        ),
        (Some(setting), Some(_)) if !flags.routes.has_cluster_cidr() => (
            format!("with {setting}, routes are asked for, and --cluster-cidr is missing"),
            "pass kube-controller-manager's --cluster-cidr".to_owned(),
        ),
        (None, _) if !follows_cluster_cidr => return Ok(None),
        _ => return flags.routes.settings().map(|_| None),
    };
    Ok(Some(MissingJob { controller: "route", problem, fix: format!("{fix}. {OTHERWISE}") }))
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
