use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor};
use mooring_input::Diagnostic;

use crate::provider::Metal;

/// How to connect to bare metal, and what else the binary must know about it.
pub const DESCRIPTOR: &dyn Descriptor = &MetalDescriptor;

struct MetalDescriptor;

impl Descriptor for MetalDescriptor {
    fn name(&self) -> &'static str {
        "metal"
    }

    fn connect(&self, context: &Context, _options: ConnectOptions) -> Result<Connection, Diagnostic> {
        Ok(Connection::new(Arc::new(Metal::new(context)?)))
    }

    fn has_api(&self) -> bool {
        false
    }
}
