//! Mooring's AWS provider.
//!
//! [`connect`] settles what the config file, the environment and the profile say. The first lookup finds the region
//! and credentials. From then on a lookup is a few batched `DescribeInstances` calls, translated into machines.

mod clock;
mod config;
mod credentials;
mod ec2;
mod endpoint;
mod identity;
mod imds;
mod instance;
mod labels;
mod lazy;
mod listing;
mod profile;
mod provider;
mod query;
mod region;
mod scope;
mod search;
mod snapshot;
#[cfg(test)]
mod testing;
mod translate;
mod xml;

use std::sync::Arc;

use mooring_cloud::{Context, Provider};
use mooring_input::Diagnostic;

pub use snapshot::read_snapshot;

/// Reads and checks the settings. It contacts nothing.
pub fn connect(context: &Context) -> Result<Arc<dyn Provider>, Diagnostic> {
    Ok(Arc::new(provider::Aws::new(context)?))
}
