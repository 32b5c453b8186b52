//! Released items that newer ones have replaced.

use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Context, Provider};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source};

use crate::descriptor::DESCRIPTOR;
use crate::snapshot::read_listing;

/// Reads and checks the settings, and contacts nothing. New code calls [`DESCRIPTOR`]'s `connect`.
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
        let vars = [("AWS_ACCESS_KEY_ID", "A"), ("AWS_SECRET_ACCESS_KEY", "B"), ("AWS_REGION", "us-west-2")];
        assert_eq!(connect(&crate::testing::context(&vars)).unwrap().region().as_deref(), Some("us-west-2"));
    }
}
