//! Mooring's OpenStack provider.
//!
//! A lookup finds each Node's server in Nova (`locate`), reads the ports and their networks from Neutron
//! (`describe`), and joins the two into a machine (`machine`). Nova alone knows the order of the NICs, and Neutron
//! alone knows their ids and present addresses.

pub mod api;
mod config;
mod describe;
mod empty_cache;
mod locate;
mod machine;
mod neutron;
mod nova;
mod one_by_one;
mod provider;
mod provider_id;
mod server;
mod snapshot;

use std::sync::Arc;

use mooring_cloud::{Context, Provider};
use mooring_input::Diagnostic;

use config::ConfigFile;
pub use provider_id::ProviderId;
pub use snapshot::read_snapshot;

/// Reads and checks the config. It contacts nothing.
pub fn connect(context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    let file = ConfigFile::require(context)?;
    let provider = warning_to(context, |warnings| {
        let networking = file.networking(warnings)?;
        let connection = file.connection(context, warnings)?;
        let site = machine::Site::new(context, connection.region.clone(), networking);
        Ok(provider::OpenStack::new(api::Session::new(context, connection)?, site))
    })?;
    Ok(Arc::new(provider))
}

/// Whether the stock controller would manage routes with this config.
pub fn manages_routes(context: &Context) -> Result<bool, Diagnostic> {
    ConfigFile::read(context)?.map_or(Ok(false), |file| file.has_router())
}

/// Logs the warnings even if reading fails, since a misspelt key often explains a missing one.
fn warning_to<T>(
    context: &Context,
    read: impl FnOnce(&mut Vec<Diagnostic>) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let mut warnings = Vec::new();
    let result = read(&mut warnings);
    warnings.iter().for_each(|warning| context.warn(warning));
    result
}
