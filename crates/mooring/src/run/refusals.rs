//! Jobs that a stock controller would do with these flags, and that Mooring cannot. It does not start without them.

use anyhow::bail;
use mooring_cloud::Context;
use mooring_input::{MIB, Source, gcfg, same_key, yaml};
use mooring_k8s::{Cluster, ElectionSettings};

use super::Flags;
use crate::providers::ProviderName;

const SERVICES_NAMED: usize = 5;

pub fn fix(controller: &str) -> String {
    format!(
        "Fix: leave {controller} out of --controllers, as in --controllers=*,-{controller}, and run the stock \
         controller beside Mooring with --controllers={controller} and a Lease and port of its own"
    )
}

pub fn check_routes(flags: &Flags, context: &Context) -> anyhow::Result<()> {
    if !flags.configure_cloud_routes || !flags.runs("route")? {
        return Ok(());
    }
    let cause = match flags.cloud_provider {
        ProviderName::Aws if flags.cluster_cidr.as_deref().is_some_and(|cidr| !cidr.trim().is_empty()) => {
            "--cluster-cidr"
        }
        ProviderName::Openstack if mooring_openstack::manages_routes(context)? => "router-id in the cloud config",
        ProviderName::Vsphere if context.read_config(MIB)?.as_ref().is_some_and(has_nsx_routes) => {
            "the route section of the cloud config"
        }
        _ => return Ok(()),
    };
    bail!(
        "with {cause}, the stock controller would manage routes, and Mooring does not. {}. \
         If the pod network needs no cloud routes, pass --configure-cloud-routes=false instead",
        fix("route")
    )
}

/// A section with no value in it, as templates leave behind, configures nothing.
fn has_nsx_routes(source: &Source) -> bool {
    if let Ok(ini) = gcfg::Config::parse(source) {
        let mut entries = ini.section("Route").into_iter().flat_map(gcfg::Section::entries);
        return entries.any(|entry| entry.text().is_ok_and(|text| !text.is_empty()));
    }
    let Ok(root) = yaml::Node::parse(source) else { return false };
    let sections = root.entries().unwrap_or_default().iter().filter(|entry| same_key(&entry.key, "route"));
    let mut entries = sections.flat_map(|section| section.value.entries().unwrap_or_default());
    entries.any(|entry| !entry.value.is_null() && entry.value.text().is_ok_and(|text| !text.is_empty()))
}

/// For a provider with no load balancer controller. It waits for the API server.
///
/// It guards the takeover only. Afterwards a refusal would protect nothing, and would leave new Nodes tainted.
pub async fn check_services(cluster: &Cluster, lease: Option<&ElectionSettings>) -> anyhow::Result<()> {
    let mut services = mooring_controller::services_with_stock_finalizer(cluster).await;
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
        fix("service")
    );
    if let Some(lease) = lease
        && lease.mooring_has_led(cluster).await
    {
        tracing::warn!("{complaint}");
        return Ok(());
    }
    bail!(complaint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nsx_routes_are_found_in_either_spelling_unless_empty() {
        let has = |text| has_nsx_routes(&Source::new("vsphere.conf", text));
        assert!(has("[Global]\nuser = a\n[Route]\nrouter-path = /infra/tier-1s/a\n"));
        assert!(has("\u{feff}[route]\r\nRouter-Path = \"/infra\"\r\n"));
        assert!(has("global:\n  user: a\nroute:\n  routerPath: /infra/tier-1s/a\n"));
        assert!(!has("[Global]\nuser = route\n[Route]\n; router-path = /infra\n"));
        assert!(!has("route:\n  routerPath: ''\n") && !has("route:\n") && !has("global: {route: a}\n"));
    }
}
