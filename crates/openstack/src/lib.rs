//! Mooring's OpenStack provider.

use std::sync::Arc;

use mooring_cloud::{Context, Provider};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

pub fn connect(_context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Err(Diagnostic::new("--cloud-provider", "this provider is not built yet", "choose another"))
}

pub fn read_snapshot(_source: &Source, _context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    None
}
