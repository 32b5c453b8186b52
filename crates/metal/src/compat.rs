//! Released items that newer ones have replaced.

use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Context, Provider};
use mooring_input::Diagnostic;

use crate::descriptor::DESCRIPTOR;

/// Reads the inventory, if there is one. New code calls [`DESCRIPTOR`]'s `connect`.
pub fn connect(context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Ok(DESCRIPTOR.connect(context, ConnectOptions::default())?.provider)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connect_gives_the_provider() {
        assert!(!connect(&Context::default()).unwrap().allows_deletion());
    }
}
