//! The providers, by name.

use std::path::PathBuf;
use std::sync::Arc;

use mooring_cloud::{Balancer, Context};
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
    /// Reads the cloud config for the controller. It contacts nothing. A fault in the load balancer settings is no
    /// error, since Nodes must be initialised all the same: each Service is told of it instead.
    pub fn connect(self, context: &Context, with_balancer: bool) -> Result<Cloud, Diagnostic> {
        let mut cloud = self.connect_strictly(context, false)?;
        if with_balancer {
            cloud.balancer = self.balancer(context).unwrap_or_else(|fault| {
                tracing::warn!("No load balancer is made, changed or deleted until this is mended: {fault}");
                Some(mooring_cloud::balancer::misconfigured(&fault))
            });
        }
        Ok(cloud)
    }

    /// Any fault is an error. Load balancer settings are read only if asked for.
    pub fn connect_strictly(self, context: &Context, with_balancer: bool) -> Result<Cloud, Diagnostic> {
        let provider = match self {
            Self::Aws => mooring_aws::connect(context),
            Self::Openstack => mooring_openstack::connect(context),
            Self::Vsphere => mooring_vsphere::connect(context),
            Self::Metal => mooring_metal::connect(context),
        }?;
        Ok(Cloud { provider, balancer: if with_balancer { self.balancer(context)? } else { None } })
    }

    fn balancer(self, context: &Context) -> Result<Option<Arc<dyn Balancer>>, Diagnostic> {
        match self {
            Self::Openstack => mooring_octavia::connect(context),
            Self::Aws | Self::Vsphere | Self::Metal => Ok(None),
        }
    }
}

/// A provider's context with this process's environment.
pub fn context(config: Option<PathBuf>) -> Context {
    let env =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Context { config, env: env.collect(), ..Context::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_load_balancer_setting_stops_the_controller() {
        const GLOBAL: &str = "[Global]\nauth-url = http://127.0.0.1:1/v3\napplication-credential-id = a\n\
                              application-credential-secret = b";
        for (section, line) in [
            ("LoadBalancer", "enabled = perhaps"),
            ("LoadBalancer", "lb-version = v1"),
            ("LoadBalancer", "monitor-max-retries = 11"),
            ("LoadBalancer", "monitor-delay = 5"),
            ("LoadBalancer", "manage-security-groups = sometimes"),
            ("LoadBalancer", "subnet-id"),
            ("LoadBalancerClass \"edge\"", "floating-subnet = ~("),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("{GLOBAL}\n[{section}]\n{line}\n")).unwrap();
            let context = Context { config: Some(file.path().into()), ..Context::default() };
            let balancer = ProviderName::Openstack.connect(&context, true).unwrap().balancer.unwrap();
            let said = balancer.orphans("c", &[]).await.unwrap_err().to_string();
            assert!(said.contains(&format!("{}:6: ", file.path().display())) && said.contains("Fix: "), "{said}");
            assert!(ProviderName::Openstack.connect_strictly(&context, true).is_err(), "{line}");
        }
    }
}
