//! Released items that newer ones have replaced.

use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Context, Provider};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

use crate::descriptor::DESCRIPTOR;
use crate::snapshot::read_listing;

/// Reads and checks the config, and contacts nothing. New code calls [`DESCRIPTOR`]'s `connect`.
pub fn connect(context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Ok(DESCRIPTOR.connect(context, ConnectOptions::default())?.provider)
}

/// The machines in a saved reply, or `None` if the text is not this cloud's.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    Some(read_listing(source, context)?.and_then(|listing| listing.into_machines(source)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connect_gives_the_provider() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[VirtualCenter \"127.0.0.1\"]\nuser = a\npassword = b\n").unwrap();
        let context = Context { config: Some(file.path().into()), ..Context::default() };
        assert!(connect(&context).unwrap().allows_deletion());
        assert!(connect(&Context::default()).is_err());
    }
}
