//! Released items that newer ones have replaced.

use std::sync::Arc;

use mooring_cloud::{Context, Provider};
use mooring_core::Machine;
use mooring_input::{Diagnostic, Source, gcfg};

use crate::api::Session;
use crate::cloud::Cloud;
use crate::config::{ConfigFile, has_router};
use crate::snapshot::read_listing;

/// Reads and checks the config, and contacts nothing. New code calls [`Cloud::connect`].
pub fn connect(context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Ok(Cloud::connect(context)?.provider)
}

/// Whether the stock controller would manage routes with this config.
pub fn manages_routes(context: &Context) -> Result<bool, Diagnostic> {
    ConfigFile::read(context)?.map_or(Ok(false), |file| has_router(&file.ini))
}

impl Session {
    /// A session with a login of its own, and the sections of `cloud.conf`. It contacts nothing and logs no warning.
    /// New code calls [`Cloud::connect`], whose session is shared.
    pub fn connect(context: &Context) -> Result<(Self, gcfg::Config), Diagnostic> {
        let file = ConfigFile::require(context)?;
        Ok((Self::new(context, file.connection(context, &mut Vec::new())?)?, file.ini))
    }
}

/// The machines in a saved reply, or `None` if the text is not this cloud's.
pub fn read_snapshot(source: &Source, context: &Context) -> Option<Result<Vec<Machine>, Diagnostic>> {
    Some(read_listing(source, context)?.and_then(|listing| listing.into_machines(source)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_released_function_reads_the_config() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = "[Global]\nauth-url = http://127.0.0.1:1/v3\ntoken = t\nregion = east\n[Route]\nrouter-id = r\n";
        std::fs::write(&file, config).unwrap();
        let context = Context { config: Some(file.path().into()), ..Context::default() };

        assert_eq!(connect(&context).unwrap().region().as_deref(), Some("east"));
        assert_eq!((manages_routes(&context), manages_routes(&Context::default())), (Ok(true), Ok(false)));
        let (session, sections) = Session::connect(&context).unwrap();
        assert!(session.region() == Some("east") && sections.section("Route").is_some());
    }
}
