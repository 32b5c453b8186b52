//! Mooring's OpenStack provider.

#![allow(dead_code)]
pub mod api;
mod config;
mod provider_id;

use std::sync::Arc;

use mooring_cloud::{Context, Provider};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

pub use provider_id::ProviderId;

pub fn connect(_context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Err(Diagnostic::new("--cloud-provider", "this provider is not built yet", "choose another"))
}

pub fn read_snapshot(_source: &Source, _context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    None
}

/// Whether the stock controller would manage routes with this config.
pub fn manages_routes(context: &Context) -> Result<bool, Diagnostic> {
    config::ConfigFile::read(context)?.map_or(Ok(false), |file| file.has_router())
}
