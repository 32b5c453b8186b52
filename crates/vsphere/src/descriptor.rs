use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, SavedFormat, StockController, UnsupportedMode};
use mooring_input::Diagnostic;

use crate::config::Config;
use crate::provider::VSphere;
use crate::snapshot;

/// How to connect to vSphere, and what else the binary must know about it.
pub const DESCRIPTOR: &dyn Descriptor = &VSphereDescriptor;

struct VSphereDescriptor;

impl Descriptor for VSphereDescriptor {
    fn name(&self) -> &'static str {
        "vsphere"
    }

    fn connect(&self, context: &Context, _options: ConnectOptions) -> Result<Connection, Diagnostic> {
        let config = Config::load(context)?;
        let route_setting = config.has_routes.then_some("the route section of the cloud config");
        let address_settings = config.vcenters.iter().flat_map(|vcenter| vcenter.rules.settings()).collect();
        let mut connection = Connection::new(Arc::new(VSphere::new(context, config)?));
        connection.route_setting = Ok(route_setting);
        connection.address_settings = address_settings;
        Ok(connection)
    }

    fn saved_format(&self) -> Option<SavedFormat> {
        Some(snapshot::format())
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
}
