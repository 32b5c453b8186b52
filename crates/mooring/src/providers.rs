//! The providers, by name. A new cloud adds a Cargo feature and its entry in [`PROVIDERS`], and nothing else.

use std::fmt;
use std::path::PathBuf;

use clap::builder::PossibleValue;
use mooring_cloud::{ConnectOptions, Connection, Context, Descriptor, StockController};
use mooring_input::Diagnostic;

const PROVIDERS: &[ProviderName] = &[
    #[cfg(feature = "aws")]
    ProviderName(mooring_elb::DESCRIPTOR),
    #[cfg(feature = "openstack")]
    ProviderName(mooring_octavia::DESCRIPTOR),
    #[cfg(feature = "vsphere")]
    ProviderName(mooring_vsphere::DESCRIPTOR),
    ProviderName(mooring_metal::DESCRIPTOR),
];

/// A value of `--cloud-provider`.
#[derive(Clone, Copy)]
pub struct ProviderName(&'static dyn Descriptor);

impl ProviderName {
    /// The provider whose providerIDs have this before `://`.
    pub fn of_scheme(scheme: &str) -> Option<Self> {
        PROVIDERS.iter().copied().find(|provider| provider.0.provider_id_scheme().eq_ignore_ascii_case(scheme))
    }

    pub fn named(name: &str) -> Option<Self> {
        all().find(|provider| provider.0.name() == name)
    }

    pub fn descriptor(self) -> &'static dyn Descriptor {
        self.0
    }

    /// Reads the cloud config for the controller. It contacts nothing. A fault in the load balancer settings is no
    /// error, since Nodes must be initialised all the same: each Service is told of it instead.
    pub fn connect(self, context: &Context, options: ConnectOptions) -> Result<Connection, Diagnostic> {
        let connection = self.0.connect(context, options)?;
        if let Some(fault) = &connection.load_balancer_fault {
            tracing::warn!("No load balancer is made, changed or deleted until this is mended: {fault}");
        }
        Ok(connection)
    }

    /// Leaves a fault in the load balancer settings to the caller. Those are read only if asked for.
    pub fn connect_quietly(self, context: &Context, with_balancer: bool) -> Result<Connection, Diagnostic> {
        self.0.connect(context, ConnectOptions::default().with_load_balancers(with_balancer))
    }
}

impl clap::ValueEnum for ProviderName {
    fn value_variants<'a>() -> &'a [Self] {
        PROVIDERS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.0.name()))
    }
}

impl PartialEq for ProviderName {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
    }
}

impl fmt::Debug for ProviderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

pub fn descriptors() -> impl Iterator<Item = &'static dyn Descriptor> {
    PROVIDERS.iter().map(|provider| provider.0)
}

pub fn stock_controllers() -> impl Iterator<Item = StockController> {
    descriptors().map(Descriptor::stock_controller)
}

/// The names of those whose stock binary needs no `--cloud-provider`.
pub fn implied_by_binary() -> Vec<&'static str> {
    descriptors().filter(|cloud| cloud.stock_controller().implies_provider).map(Descriptor::name).collect()
}

pub fn all() -> impl Iterator<Item = ProviderName> {
    PROVIDERS.iter().copied()
}

/// Every name, as in "a, b or c".
pub fn choices() -> String {
    let mut names: Vec<&str> = descriptors().map(Descriptor::name).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last.to_owned() } else { format!("{} or {last}", names.join(", ")) }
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
        let openstack = ProviderName(mooring_octavia::DESCRIPTOR);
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
            let balancer = openstack
                .connect(&context, ConnectOptions::default().with_load_balancers(true))
                .unwrap()
                .load_balancers
                .unwrap();
            let said = balancer.orphans("c", &[]).await.unwrap_err().to_string();
            assert!(said.contains(&format!("{}:6: ", file.path().display())) && said.contains("Fix: "), "{said}");
            let fault = |with_balancer| openstack.connect_quietly(&context, with_balancer).unwrap().load_balancer_fault;
            assert!(fault(true).is_some() && fault(false).is_none(), "{line}");
        }
    }
}
