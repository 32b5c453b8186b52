//! The providers, by name.

use std::path::PathBuf;

use mooring_cloud::Context;
use mooring_controller::Cloud;
use mooring_input::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ProviderName {
    Aws,
    Openstack,
    Vsphere,
    Metal,
}

impl ProviderName {
    /// Reads the cloud config. It contacts nothing. Load balancer settings are read only if asked for, so that a
    /// fault in them stops nobody who does not use them.
    pub fn connect(self, context: &Context, with_balancer: bool) -> Result<Cloud, Diagnostic> {
        let provider = match self {
            Self::Aws => mooring_aws::connect(context),
            Self::Openstack => mooring_openstack::connect(context),
            Self::Vsphere => mooring_vsphere::connect(context),
            Self::Metal => mooring_metal::connect(context),
        }?;
        let balancer = match self {
            Self::Openstack if with_balancer => mooring_octavia::connect(context)?,
            _ => None,
        };
        Ok(Cloud { provider, balancer })
    }
}

/// A provider's context with this process's environment.
pub fn context(config: Option<PathBuf>) -> Context {
    let env =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Context { config, env: env.collect(), ..Context::default() }
}
