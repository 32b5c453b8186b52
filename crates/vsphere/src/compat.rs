//! Released items that newer ones have replaced.

use std::sync::Arc;

use mooring_cloud::{ConnectOptions, Context, Provider};
use mooring_input::Diagnostic;

use crate::descriptor::DESCRIPTOR;

/// Reads and checks the config, and contacts nothing. New code calls [`DESCRIPTOR`]'s `connect`.
pub fn connect(context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Ok(DESCRIPTOR.connect(context, ConnectOptions::default())?.provider)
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
