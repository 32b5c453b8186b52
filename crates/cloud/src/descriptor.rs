//! What the binary knows about a cloud. It matches on no cloud's name, and asks the cloud's descriptor instead.

use std::time::Duration;

use mooring_input::Diagnostic;

use crate::{Connection, Context, SavedFormat};

/// One kind of cloud. Its crate exports it as `DESCRIPTOR`.
pub trait Descriptor: Sync {
    /// The value of `--cloud-provider`, in lower case.
    fn name(&self) -> &'static str;

    /// What its providerIDs have before `://`.
    fn provider_id_scheme(&self) -> &'static str {
        self.name()
    }

    /// Reads and checks the config, once, and prepares one session.
    ///
    /// It contacts nothing, so that a cloud that is down at start-up is an [`Answer::Unknown`](crate::Answer) to
    /// recover from, not a crash loop.
    fn connect(&self, context: &Context, options: ConnectOptions) -> Result<Connection, Diagnostic>;

    /// Whether Mooring can manage its load balancers, given a config that allows it.
    fn has_load_balancers(&self) -> bool {
        false
    }

    /// False if release 0.1.0 had none, so that a deployment which is upgraded may have left them to another controller.
    fn had_load_balancers_in_first_release(&self) -> bool {
        self.has_load_balancers()
    }

    /// Whether there is an API to ask about machines. Without one, they are known only from files.
    fn has_api(&self) -> bool {
        true
    }

    /// The output of its CLI that `--from` reads.
    fn saved_format(&self) -> Option<SavedFormat> {
        None
    }

    fn stock_controller(&self) -> StockController {
        StockController::default()
    }
}

/// What is wanted of a cloud besides its machines. The settings of the rest are not read, so they cannot be at fault.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ConnectOptions {
    pub load_balancers: bool,
    /// `--service-resync-period`, which bounds how long Services share one read of the cloud.
    pub service_resync: Duration,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self { load_balancers: false, service_resync: Duration::from_secs(60) }
    }
}

impl ConnectOptions {
    #[must_use]
    pub fn with_load_balancers(self, load_balancers: bool) -> Self {
        Self { load_balancers, ..self }
    }

    #[must_use]
    pub fn with_service_resync(self, service_resync: Duration) -> Self {
        Self { service_resync, ..self }
    }
}

/// How the cloud's stock controller is deployed, so that Mooring can start in its place.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StockController {
    /// Boolean flags that only this controller has, and that change nothing in Mooring.
    pub inert_switches: &'static [&'static str],
    /// Likewise, those that take a value.
    pub inert_options: &'static [&'static str],
    /// Whether the binary `NAME-cloud-controller-manager` runs without `--cloud-provider`.
    pub implies_provider: bool,
    /// Whether `--cluster-cidr` alone makes it manage routes.
    pub routes_follow_cluster_cidr: bool,
    /// The ServiceAccount that reads Secrets under `--use-service-account-credentials`.
    pub secrets_account: Option<&'static str>,
    pub unsupported_mode: Option<UnsupportedMode>,
}

/// Another value of `--cloud-provider` that the stock controller takes, and Mooring refuses.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct UnsupportedMode {
    pub name: &'static str,
    /// The reason, with its fix.
    pub refusal: &'static str,
}

impl UnsupportedMode {
    pub fn new(name: &'static str, refusal: &'static str) -> Self {
        Self { name, refusal }
    }
}
