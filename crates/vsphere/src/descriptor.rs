use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, SavedFormat, StockController, UnsupportedMode};
use mooring_input::{Diagnostic, MIB, Source, gcfg, same_key, yaml};

use crate::config::Config;
use crate::provider::VSphere;
use crate::snapshot::read_snapshot;

/// How to connect to vSphere, and what else the binary must know about it.
pub const DESCRIPTOR: &dyn Descriptor = &VSphereDescriptor;

struct VSphereDescriptor;

impl Descriptor for VSphereDescriptor {
    fn name(&self) -> &'static str {
        "vsphere"
    }

    fn connect(&self, context: &Context, _options: ConnectOptions) -> Result<Connection, Diagnostic> {
        Ok(Connection::new(Arc::new(VSphere::new(context, Config::load(context)?)?)))
    }

    fn saved_format(&self) -> Option<SavedFormat> {
        Some(SavedFormat::new("govc vm.info -json", read_snapshot))
    }

    fn stock_controller(&self) -> StockController {
        let mut stock = StockController::default();
        stock.implies_provider = true;
        stock.secrets_account = Some("vsphere-cloud-controller-manager");
        stock.unsupported_mode = Some(UnsupportedMode::new(
            "vsphere-paravirtual",
            "Mooring talks to vCenter, and not to a Supervisor cluster. Fix: keep the stock controller for this cluster",
        ));
        stock
    }

    fn stock_route_setting(
        &self,
        context: &Context,
        _cluster_cidr: Option<&str>,
    ) -> Result<Option<&'static str>, Diagnostic> {
        let has_routes = context.read_config(MIB)?.as_ref().is_some_and(has_nsx_routes);
        Ok(has_routes.then_some("the route section of the cloud config"))
    }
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
